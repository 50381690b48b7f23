import os
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rise_ray.config import ClusterSettings
from rise_ray.inputs import InputError
from rise_ray.pipeline.execution import cluster as cluster_module
from rise_ray.pipeline.execution import ray_executor
from rise_ray.pipeline.execution.autoscaling import ClusterResources, ResourceRequirement
from rise_ray.pipeline.execution.executor import ActorPoolSpec
from rise_ray.pipeline.execution.ray_executor import WORKER_DIED, RayExecutor, size_pools
from rise_ray.pipeline.failures import TaskFailure
from rise_ray.storage.watchdog import run_watchdog


def hazards(scratch):
    """A function that fails as its unit says. It is made here so that Ray sends it by value."""

    def work(unit):
        if unit == "bad":
            raise InputError("correct it")
        if unit == "full":
            with open("/dev/full", "w") as disk:
                disk.write("more")
        if unit == "fatal" or (unit == "once" and not (scratch / "died").exists()):
            (scratch / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return unit.upper()

    return work


def test_a_task_s_failure_stops_no_other(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(ray_executor, "MAX_RETRIES", 1)
    results = dict(RayExecutor(cluster).map_tasks(hazards(tmp_path), ["bad", "full", "once", "fine"]))
    assert "No space left on device" in results.pop("full").cause
    assert results == {"bad": TaskFailure("correct it", is_input_error=True), "once": "ONCE", "fine": "FINE"}


def test_a_killed_actor_s_unit_is_tried_again_but_not_for_ever(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(ray_executor, "MAX_RETRIES", 1)
    work = hazards(tmp_path)
    results = RayExecutor(cluster).map_actors(
        [ActorPoolSpec(lambda device: work)], ["once", "bad", "fine", "fatal"], ClusterSettings()
    )
    expected = {
        "once": "ONCE",
        "bad": TaskFailure("correct it", True),
        "fine": "FINE",
        "fatal": TaskFailure(WORKER_DIED),
    }
    assert dict(results) == expected


def test_an_actor_whose_gpu_has_faulted_is_replaced(cluster, tmp_path):
    def work(unit):
        import torch

        faulted = tmp_path / "faulted"
        if not faulted.exists():
            faulted.write_text(str(os.getpid()))
        if faulted.read_text() == str(os.getpid()):
            raise torch.AcceleratorError("CUDA error: uncorrectable ECC error encountered")
        return unit.upper()

    results = RayExecutor(cluster).map_actors(
        [ActorPoolSpec(lambda device: work)], ["a", "b"], ClusterSettings(max_actors=1)
    )
    assert dict(results) == {"a": "A", "b": "B"}


def test_an_actor_that_dies_while_it_starts_costs_no_unit(cluster, tmp_path):
    work, driver = hazards(tmp_path), os.getpid()

    def arrive():
        if os.getpid() != driver:
            work("once")
        return lambda device: work

    class Fatal:
        def __reduce__(self):
            return arrive, ()

    assert dict(RayExecutor(cluster).map_actors([ActorPoolSpec(Fatal())], ["a", "b"], ClusterSettings())) == {
        "a": "A",
        "b": "B",
    }
    assert (tmp_path / "died").exists()


def test_a_worker_that_cannot_see_the_run_folder_does_nothing(cluster, tmp_path):
    elsewhere = RayExecutor(cluster, str(tmp_path / "gone/run.json"))
    ((_, result),) = elsewhere.map_tasks(lambda path: path.touch(), [tmp_path / "made"])
    assert "cannot see this directory" in result.cause
    assert not (tmp_path / "made").exists()


def test_a_stage_that_has_lost_its_nodes_for_good_ends_with_a_message(cluster, monkeypatch):
    import ray

    monkeypatch.setattr(cluster_module, "NODE_LOSS_TIMEOUT_SECONDS", 0.2)
    waiting = ray.remote(resources={"lost": 1})(lambda: None).remote()

    def stage():
        with (
            run_watchdog(cluster.check_requirement, 0.05),
            cluster.require_resources(ResourceRequirement("CPU", 1, "")),
        ):
            monkeypatch.setattr(ray, "cluster_resources", dict)
            ray.get(waiting, timeout=60)

    with pytest.raises(ConnectionError, match="has lost the CPUs"):
        stage()
    ray.cancel(waiting)


def test_a_model_that_needs_a_gpu_waits_for_one_when_all_are_lost():
    ((_, size),) = size_pools([ActorPoolSpec(str, uses_gpu=True)], 9, ClusterResources(4, 0, 4), ClusterSettings())
    assert (size.initial_actors, size.gpus) == (1, 1)


@given(st.integers(1, 5000), st.integers(1, 500), st.integers(0, 64), st.sampled_from([1, 0.5, 0.3]), st.booleans())
def test_chained_pools_always_fit_the_cluster(units, cpus, gpus, share, model):
    settings = ClusterSettings(require_gpus=False, gpus_per_actor=share)
    pools = [ActorPoolSpec(str, uses_gpu=model), ActorPoolSpec(str)]
    served, sizes = zip(*size_pools(pools, units, ClusterResources(cpus, gpus, cpus), settings), strict=True)
    assert [pool for some in served for pool in some] == pools
    assert all(1 <= size.initial_actors <= size.max_actors == units and size.threads >= 1 for size in sizes)
    assert sum(size.cpus > 0 for size in sizes) == 1  # so that no pool can starve another
    assert sum(size.initial_actors * size.cpus for size in sizes) <= cpus
    assert sum(size.initial_actors * size.gpus for size in sizes) <= gpus
    assert sizes[0].initial_actors == min(units, gpus * int(1 / share) if model and gpus else cpus)
