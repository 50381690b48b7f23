"""Training and prediction on a real Ray cluster."""

import json
import os
import signal
import threading
import time

import psutil
import pytest
import torch
from safetensors.torch import load

from rise_ray import api
from rise_ray.config import load_settings
from rise_ray.formats.predictions import read_predictions
from rise_ray.inputs import InputError
from rise_ray.pipeline.stages.adapters import get_adapter_name
from rise_ray.pipeline.tasks import training
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory
from rise_ray.vlm.job import Job, variants
from rise_ray.vlm.training import Trainer
from tests.vlm.contexts import list_models, list_pending_models
from tests.vlm.tiny import PIXELS, write_dataset


def settings_for(path, *sets):
    small = ["train.batch_questions=4", "train.clips_per_step=2", "predict.max_tokens=3", "model.precision=float32"]
    return load_settings("cpu", sets=[f"model.name={path}", f"model.pixels={PIXELS}", *small, *sets])


def weights(adapter):
    tensors = load(files.read_bytes(files.join(adapter, "adapter_model.safetensors")))
    return torch.cat([tensor.flatten() for _, tensor in sorted(tensors.items())])


def test_train_and_predict_on_s3_redo_only_what_changed(tiny, cluster, s3):
    folder, settings = RunDirectory.at(f"{s3}/run"), settings_for(tiny(), "cluster.max_actors=1")
    write_dataset(folder.shards, {"a": [5, 4]}, {"c": [7, 2]})
    handler = signal.getsignal(signal.SIGINT)
    assert api.train(folder.root, settings)["train"].done == 1
    assert signal.getsignal(signal.SIGINT) is handler
    tally = api.predict(folder.root, settings)["predict"]
    assert (tally.done, tally.failures) == (4, {})
    zero_shot, tuned = list_models(folder, settings)
    assert (zero_shot.tuned, tuned.tuned, tuned.split) == (False, True, "held-out")
    replies = [prediction for path in tuned.paths for prediction in read_predictions(path)]
    assert len({reply.id for reply in replies if reply.text is not None}) == 8  # one question is for training only
    assert not files.listing(folder.work("training"))

    def stale(*sets):
        units = [name.split("/") for name in list_pending_models(folder, settings_for(tiny(), *sets))]
        return {parts[2] if parts[0] == "predictions" else "adapter" for parts in units}

    assert api.train(folder.root, settings)["train"].kept == 1
    assert api.predict(folder.root, settings)["predict"].kept == 4
    assert stale("train.workers=2", "train.cache_gib=1", "predict.batch_questions=2") == set()
    assert stale("predict.max_tokens=5") == {"zero-shot", "tuned"}
    assert stale("train.seed=1") == {"adapter", "tuned"}
    assert stale("model.pixels=9999") == {"adapter", "zero-shot", "tuned"}
    reseeded = settings_for(tiny(), "train.seed=1")
    assert "run `rise train`" in api.predict(folder.root, reseeded)["predict"].notes[0]
    assert list_models(folder, reseeded) == [zero_shot]
    write_dataset(folder.shards, {"a": [5, 4]}, {"c": [3]})
    assert stale() == {"zero-shot", "tuned"}
    assert list_models(folder, settings) == []


def test_two_workers_with_one_killed_give_the_adapter_of_one_worker(tiny, cluster, tmp_path):
    folder = RunDirectory.at(str(tmp_path / "run"))
    settings = settings_for(tiny(), "train.workers=2", "train.checkpoint_seconds=0", "train.epochs=8")
    write_dataset(folder.shards, {"a": [5, 4]}, {"c": [1]})  # the last step of an epoch leaves a worker idle
    listening = []

    def kill_a_worker():
        deadline = time.monotonic() + 300
        while not list(tmp_path.glob("run/work/training/*/*.pt")) and time.monotonic() < deadline:
            time.sleep(0.005)
        workers = [p for p in psutil.Process().children(recursive=True) if p.name().startswith("ray::RayTrainW")]
        listening.extend(c.laddr.ip for p in workers for c in p.net_connections() if c.status == psutil.CONN_LISTEN)
        os.kill(workers[-1].pid, signal.SIGKILL)

    threading.Thread(target=kill_a_worker, daemon=True).start()
    assert api.train(folder.root, settings)["train"].done == 1
    (variant,) = variants(settings.model)
    alone, adapter = str(tmp_path / "alone"), folder.path(get_adapter_name(variant))
    paths = {"shards": folder.shards, "adapter": alone, "scratch": alone}
    Trainer(Job(variant=variant, model=settings.model, train=settings.train, key="alone", **paths), "cpu").run()

    record = json.loads(files.read_bytes(files.join(adapter, "training.json")))
    assert (record["workers"], record["questions_trained"]) == (2, 72)
    assert 0 < record["resumed_after_step"] < record["steps"]
    assert (weights(adapter) - weights(alone)).norm() < 1e-4 * weights(alone).norm()
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}


def test_more_workers_than_the_cluster_can_have_are_refused(tiny, cluster, tmp_path):
    folder = RunDirectory.at(str(tmp_path))
    write_dataset(folder.shards, {"a": [1]}, {"c": [1]})
    with pytest.raises(InputError, match=r"train\.workers: is 64, but the cluster can have only"):
        api.train(folder.root, settings_for(tiny(), "train.workers=64"))


def test_an_empty_split_is_refused_before_ray_starts(tiny, no_workers, tmp_path):
    folder = RunDirectory.at(str(tmp_path))
    write_dataset(folder.shards, {}, {"c": [1]})
    with pytest.raises(InputError, match="no training questions"):
        api.train(folder.root, settings_for(tiny()))
    write_dataset(folder.shards, {"a": [1]}, {})
    with pytest.raises(InputError, match="no test questions"):
        api.predict(folder.root, settings_for(tiny()))


def test_a_workers_refusal_reaches_the_user_and_other_errors_are_recorded(tiny, cluster, tmp_path, monkeypatch):
    from rise_ray.pipeline.execution import ray_train

    folder, settings = RunDirectory.at(str(tmp_path)), settings_for(tiny())
    write_dataset(folder.shards, {"a": [1]}, {"c": [1]})

    def failing(error):
        def work(config):
            raise error

        return work

    monkeypatch.setattr(ray_train, "MAX_RETRIES", 0)
    monkeypatch.setattr(ray_train, "_train_on_worker", failing(InputError("model.pixels: lower it")))
    with pytest.raises(InputError, match=r"^model\.pixels: lower it$"):
        api.train(folder.root, settings)
    monkeypatch.setattr(ray_train, "_train_on_worker", failing(OSError("No space left")))
    ((unit, cause),) = api.train(folder.root, settings)["train"].failures.items()
    assert cause == folder.markers.read(unit).failure == "OSError: No space left"


@pytest.mark.slow
def test_training_waits_for_a_busy_cluster_and_ctrl_c_is_no_success(tiny, cluster, tmp_path, monkeypatch):
    import ray

    from rise_ray.pipeline.execution import ray_train

    folder, held, said = RunDirectory.at(str(tmp_path)), ray.util.placement_group([{"CPU": 2}]), []
    write_dataset(folder.shards, {"a": [1]}, {"c": [1]})
    ray.get(held.ready())

    def say(line):
        said.append(line)
        ray.util.remove_placement_group(held)

    def work(config):
        os.kill(driver, signal.SIGINT)
        time.sleep(60)

    driver = os.getpid()
    monkeypatch.setenv("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", "1")
    monkeypatch.setattr(training.logger, "info", lambda message, *arguments: say(message % arguments))
    for name, value in {"MAX_RETRIES": 0, "_train_on_worker": work}.items():
        monkeypatch.setattr(ray_train, name, value)
    with pytest.raises(KeyboardInterrupt):
        api.train(folder.root, settings_for(tiny()))
    assert said[0].endswith("waiting for CPUs that other work holds")
