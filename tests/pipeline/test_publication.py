"""No frame leaves a run directory unless the manifests on disk allow it."""

import json
import shutil

import numpy as np
import PIL.Image
import pytest
import yaml

from rise_ray import api
from rise_ray.inputs import InputError
from rise_ray.pipeline.execution.executor import InProcessExecutor
from rise_ray.pipeline.stages.shards import SHARDS
from rise_ray.storage import files
from tests.pipeline.helpers import append_byte, contents, edited, invoke_cli, manifests, quick, stamps

WHOLE_IMAGE = [[[0, 0], [640, 0], [640, 360], [0, 360]]]
HOSTED = "predict.hosted=[{url: 'http://127.0.0.1:1/v1', model: m}]"


def make_private(inputs, index=1):
    with edited(manifests(inputs)[index]) as intersection:
        for camera in intersection["cameras"]:
            camera["private"] = WHOLE_IMAGE


def list_shard_publishers(out, model):
    return [
        lambda: api.export_release(out, None, "1", __file__),
        lambda: api.export_llamafactory(out),
        lambda: api.predict(out, quick(model, HOSTED)),
    ]


def count_dataset_frames(out):
    return (out / "reports/index.html").read_text().count('<image href="data:image/jpeg')


@pytest.fixture
def joint_manifest(out, inputs):
    """One manifest with both intersections, as the run's only one. Calling it withdraws `south`."""
    path = inputs / "joint.yaml"
    intersections = [one.model_dump(mode="json") for one in api.check(manifests(inputs)).manifest.intersections]
    path.write_text(yaml.safe_dump({"intersections": intersections}))
    assert not any(result.done for result in api.run(path, out).tallies[:-1])

    def withdraw():
        path.write_text(yaml.safe_dump({"intersections": intersections[:1]}))
        return path

    return withdraw


def hide_video_and_add_polygon(out, inputs):
    (inputs / "north/cam0.mp4").unlink()
    make_private(inputs)


def delete_work_and_add_polygon(out, inputs):
    shutil.rmtree(out / "work")
    make_private(inputs)


def remove_view(out, inputs):
    with edited(manifests(inputs)[1]) as intersection:
        del intersection["recordings"][0]["views"]["cam0"]


def trim_recording(out, inputs):
    with edited(manifests(inputs)[1]) as intersection:
        intersection["recordings"][0]["end"] = 0.5


@pytest.mark.parametrize(
    "change",
    [
        hide_video_and_add_polygon,
        delete_work_and_add_polygon,
        remove_view,
        trim_recording,
        lambda out, inputs: (inputs / "south/manifest.yaml").unlink(),
        lambda out, inputs: (inputs / "south/manifest.yaml").write_text("intersections: ["),
        lambda out, inputs: append_byte(inputs / "south/cam0.mp4"),
    ],
)
def test_shards_are_not_published_after_a_change(out, inputs, model, no_workers, change):
    change(out, inputs)
    before = stamps(out)
    for publish in list_shard_publishers(out, model):
        with pytest.raises(InputError):
            publish()
    assert stamps(out) == before


def test_publication_check_needs_no_media(out, inputs):
    for path in [*inputs.glob("*/*.mp4"), *inputs.glob("*/*.gz")]:
        path.unlink()
    assert api.export_release(out, None, "1", __file__)


def test_report_applies_a_polygon_that_was_added_after_tracking(out, inputs):
    shutil.rmtree(out / "shards")
    still_path = out / "reports/recordings/south/r0/overlay.jpg"

    def get_dominant_colour_fraction():
        pixels = np.asarray(PIL.Image.open(still_path).convert("L"))
        return np.mean(np.abs(pixels - np.median(pixels)) < 3)

    before = get_dominant_colour_fraction()
    make_private(inputs)
    assert api.report(out)["overlays"].done == 1
    assert before < 0.5 < get_dominant_colour_fraction()


def test_report_is_refused_without_manifests_and_score_leaves_the_frames_out(out, inputs, no_workers):
    assert count_dataset_frames(out)
    shutil.rmtree(inputs)
    with pytest.raises(InputError, match="manifests cannot be read"):
        api.report(out)
    assert "tuned" in api.score(out).tables
    assert "data:image/jpeg" not in (out / "reports/index.html").read_text()


@pytest.mark.parametrize("change", [remove_view, trim_recording])
def test_report_drops_a_recording_that_has_lost_a_view_or_some_seconds(out, inputs, change):
    change(out, inputs)
    api.report(out)
    assert not list(out.glob("reports/recordings/south/*/*"))
    assert not count_dataset_frames(out)


@pytest.mark.parametrize("runs_track_first", [False, True])
def test_withdrawn_recording_leaves_the_report_and_the_exports(out, joint_manifest, tmp_path, runs_track_first):
    foreign_path = tmp_path / "labels/elsewhere/r0.json"
    api.export_openlabel(out)
    files.copy(api.export_openlabel(out, tmp_path / "labels")[0], str(foreign_path))
    path = joint_manifest()
    if runs_track_first:
        api.track(path, out)
    api.report(out)
    api.export_csv(out)
    for directory in (None, tmp_path / "labels"):
        api.export_openlabel(out, directory)
    assert not count_dataset_frames(out)
    published = contents(out, "reports", "exports") | contents(tmp_path, "labels")
    assert [name for name in published if "south" in name] == []
    assert b"south" not in published["exports/csv/trajectories.csv"]
    assert json.loads(published["reports/scores.json"])["benchmark"] is None
    assert foreign_path.exists()


def interrupt(*_):
    raise KeyboardInterrupt


def test_report_drops_a_view_whose_withdrawal_was_interrupted(out, inputs, monkeypatch):
    remove_view(out, inputs)
    with monkeypatch.context() as patch:
        patch.setattr(InProcessExecutor, "map_tasks", interrupt)
        with pytest.raises(KeyboardInterrupt):
            api.track(manifests(inputs), out)
    api.report(out)
    assert not list(out.glob("reports/recordings/south/*/*"))


def test_withdrawal_deletes_the_report_before_later_stages_run(out, joint_manifest, monkeypatch):
    monkeypatch.setattr(SHARDS, "prepare", interrupt)
    with pytest.raises(KeyboardInterrupt):
        api.run(joint_manifest(), out)
    assert not (out / "reports/index.html").exists()


def test_withdrawal_needs_no_work_directory(out, joint_manifest):
    shutil.rmtree(out / "work")
    api.track(joint_manifest(), out)
    assert {name.split("/")[0] for name in stamps(out) if "south" in name} == {"masks"}
    assert not (out / "reports/index.html").exists()


def test_omitted_manifest_is_refused_unless_pruned(out, inputs, no_workers):
    before = stamps(out)
    for command in ("segment", "track", "qa", "run"):
        with pytest.raises(InputError, match=r"south/manifest\.yaml.*south/r0.*--prune"):
            invoke_cli(command, manifests(inputs)[0], "--out", out)
    assert stamps(out) == before
    assert not invoke_cli("track", manifests(inputs)[0], "--out", out, "--prune")
    assert not list(out.glob("tracks/south/*"))
