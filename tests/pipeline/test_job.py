"""Scenarios with servers, nodes and disks of their own: jobs on S3, kills, autoscaling, keys and a full disk."""

import json
import shutil

import pytest

from rise_ray import api
from rise_ray.simulation.demo import get_demo_scenes
from rise_ray.simulation.scene import write_scene
from tests.pipeline.helpers import DATA, contents, edited, manifests, options, quick
from tests.pipeline.scenario import holding_the_secret, play
from tests.segmentation.conftest import tiny_sam3  # noqa: F401

pytestmark = pytest.mark.slow


def test_a_job_takes_the_demo_through_every_stage_and_gives_a_local_run_s_bytes(model, tmp_path):
    paths = sorted(write_scene(scene, str(tmp_path / "scenes" / scene.id)) for scene in get_demo_scenes())
    sets = model, "windows.seconds=30"
    api.qa(paths, tmp_path / "local", quick(*sets))
    play("job", tmp_path / "scenes", tmp_path / "copy", *options(*sets))
    assert contents(tmp_path / "copy", *DATA) == contents(tmp_path / "local", *DATA)
    assert "tuned" in (tmp_path / "copy/reports/index.html").read_text()
    assert not holding_the_secret(tmp_path / "copy")


def test_kills_in_every_stage_change_no_result(inputs, model, tiny_sam3, tmp_path):  # noqa: F811
    with edited(manifests(inputs)[0]) as site:
        whole = site["recordings"][0]
        views = whole["views"] | {"cam0": {"video": whole["views"]["cam0"]["video"]}}
        site["recordings"] += [whole | {"id": f"short{n}", "end": 0.8, "views": views} for n in range(4)]
    sets = [model, "segmentation.segmenter=sam3", f"segmentation.sam3={tiny_sam3}", "segmentation.min_score=0.01"]
    sets += ["train.max_steps=8", "train.epochs=9", "train.checkpoint_seconds=0", "qa.min_clips=2"]
    killed, calm = tmp_path / "killed", tmp_path / "calm"
    play("kill", 0, inputs, killed, *options(*sets, "cluster.max_actors=1"))
    api.run(manifests(inputs), calm, quick(*sets))
    assert contents(killed, *DATA, "predictions") == contents(calm, *DATA, "predictions")
    (resumed,), (whole,) = (
        [json.loads(p.read_text()) for p in o.glob("adapters/*/training.json")] for o in (killed, calm)
    )
    assert resumed["resumed_after_step"] >= 3
    assert resumed["losses"] == pytest.approx(whole["losses"], rel=1e-3)
    assert not holding_the_secret(killed)


def test_a_cluster_grows_from_no_workers(scenes, finished, model, tmp_path):
    play("autoscaler", scenes, tmp_path, *options(model))
    assert contents(tmp_path / "run", "tracks") == contents(finished.out, "tracks")


def test_a_full_disk_loses_no_finished_work(scenes, finished, model, tmp_path):
    play("disk", scenes, finished.out, tmp_path, model)


@pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS's weed on the PATH")
def test_a_server_that_checks_keys(scenes, finished, model, tmp_path):
    play("keys", scenes, tmp_path, *options(model))
    assert contents(tmp_path / "run", *DATA) == contents(finished.out, *DATA)
    assert not holding_the_secret(tmp_path / "run")
