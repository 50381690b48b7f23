"""Ray's own autoscaler, with a head that does no work and no workers. Its nodes are processes, with make-believe GPUs.

usage: python -m tests.pipeline.autoscaler_scenario SCENES FOLDER [OPTIONS]
It leaves a run in FOLDER/run.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from rise_ray.config import ClusterSettings
from rise_ray.inputs import InputError
from rise_ray.pipeline.execution.autoscaling import ResourceRequirement
from rise_ray.pipeline.execution.cluster import Cluster
from rise_ray.pipeline.execution.executor import ActorPoolSpec
from rise_ray.pipeline.execution.ray_executor import RayExecutor
from tests.pipeline.helpers import RISE, manifests, wait_for

ADDRESS, HEAD = "127.0.0.1:6379", "f" * 51 + "00000"
CONFIG = {
    "cluster_name": "test",
    "max_workers": 3,
    "idle_timeout_minutes": 60,
    "provider": {
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "gcs_address": ADDRESS,
        "launch_multiple": True,
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    },
    "auth": {},
    "file_mounts": {},
    "cluster_synced_files": [],
    **{f"{step}_commands": [] for step in ("initialization", "setup", "head_setup", "worker_setup")},
    **{f"{node}_start_ray_commands": [] for node in ("head", "worker")},
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "gpu": {"resources": {"CPU": 1, "GPU": 1}, "node_config": {}, "min_workers": 0, "max_workers": 3},
    },
}


def start_head(home):
    (home / "ray_bootstrap_config.yaml").write_text(json.dumps(CONFIG))
    os.environ.update(
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(),
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="disabled://",
    )
    fake = {"RAY_FAKE_CLUSTER": "1", "RAY_CLOUD_INSTANCE_ID": HEAD, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD}
    environment = os.environ | fake | {"HOME": str(home), "RAY_enable_autoscaler_v2": "1"}
    command = ["ray", "start", "--head", "--num-cpus=0", "--include-dashboard=false", f"--temp-dir={home}/ray"]
    subprocess.run([*command, f"--autoscaling-config={home}/ray_bootstrap_config.yaml"], env=environment, check=True)


def check_pools(cluster, folder):
    """Half a GPU an actor. No unit ends before six actors are at work, which takes all three nodes."""

    def on_gpu(device):
        def work(unit):
            import ray

            (folder / f"actor-{os.getpid()}").touch()
            wait_for(lambda: len(list(folder.glob("actor-*"))) == 6, pause=0.5)
            if unit == 11:  # the last can end only if the CPU's stage runs while the GPUs' does
                wait_for((folder / "solved").exists, pause=0.5)
            return device, ray.get_runtime_context().get_node_id(), os.environ["CUDA_VISIBLE_DEVICES"], os.getpid()

        return work

    def on_cpu(device):
        return lambda place: (folder / "solved").touch() or (device, *place)

    pools = ActorPoolSpec(on_gpu, uses_gpu=True), ActorPoolSpec(on_cpu)
    results = [
        result for _, result in RayExecutor(cluster).map_actors(pools, range(12), ClusterSettings(gpus_per_actor=0.5))
    ]
    assert [result[:2] for result in results] == [("cpu", "cuda")] * 12, results
    assert (len({result[2:4] for result in results}), len(set(results))) == (3, 6)


def main(scenes, folder, *options):
    start_head(Path(tempfile.mkdtemp()))
    with Cluster(ADDRESS) as cluster:
        with (
            pytest.raises(InputError, match="too many"),
            cluster.require_resources(ResourceRequirement("GPU", 4, "too many")),
        ):
            pass
        assert cluster.start().cpus == 0
        check_pools(cluster, Path(folder))
    command = [RISE, "track", *manifests(scenes), "--out", f"{folder}/run", "--address", ADDRESS, *options]
    subprocess.run(command, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
