"""Every stage on real Ray, and in this process what a second run does after each kind of change."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from rise_ray import api
from rise_ray.formats.masks import read_masks, write_masks
from rise_ray.formats.shards import Index, read_clips
from rise_ray.inputs import InputError
from rise_ray.pipeline.preflight import check_recordings
from rise_ray.recordings.manifest import read_manifest
from rise_ray.run_metadata import RunMetadata
from rise_ray.scoring.tracks.evaluation import evaluate_tracks
from rise_ray.storage.run_directory import RunDirectory
from tests.pipeline.helpers import (
    SITES,
    append_byte,
    contents,
    edited,
    manifests,
    options,
    quick,
    rewritten,
    rise,
    stamps,
)


def undone(out):
    """The kinds of unit that are not done, with the intersection where they have one."""
    units = [unit.unit.split("/") for unit in api.status(out).units if unit.state != "done" and unit.stage != "score"]
    return {"/".join(parts[:2]) if parts[-1] == "r0" else parts[0] for parts in units}


def test_a_run_makes_every_output(finished, scenes):
    out, summary = finished.out, finished.summary
    assert not summary.failures
    assert [t.stage for t in summary.tallies] == ["segment", "track", "qa", "train", "predict", "overlays", "score"]
    assert all(tally.done and not tally.kept for tally in summary.tallies)
    assert str(summary).endswith(f"Report: {out}/reports/index.html")
    assert summary["qa"].result.endswith("(held out: south)")
    assert set(pq.read_table(out / "tracks")["intersection"].to_pylist()) == set(SITES)
    index = Index.read(str(out / "shards"))
    assert (index.intersections("train"), index.intersections("test")) == (["north"], ["south"])
    asked = {q.id for clip in read_clips(str(out / "shards"), "test") for q in clip.questions if q.format != "text"}
    for way in ("zero-shot", "tuned"):
        lines = [line for path in out.glob(f"predictions/*/{way}/*") for line in path.read_text().splitlines()]
        assert sorted(json.loads(line)["id"] for line in lines) == sorted(asked)
    assert list(out.glob("adapters/*/adapter_model.safetensors"))
    assert len(list(out.glob("reports/**/overlay.mp4"))) == 2
    record = json.loads((out / "run.json").read_text())
    assert (record["format_version"], record["settings"]["windows"]["seconds"]) == (1, 4)
    assert not undone(out)


def test_tracks_are_right_and_observations_name_masks(finished, scenes):
    for site, path in zip(SITES, manifests(scenes), strict=True):
        scores = evaluate_tracks(read_manifest(path), str(finished.out / "tracks"), f"{scenes}/{site}/truth.parquet")
        assert scores["vehicles_three_view"]["IDF1"] > 80
        masks = list(read_masks(f"{finished.out}/masks/{site}/r0/cam0.jsonl.gz"))
        given = sorted(read_masks(f"{scenes}/{site}/cam0.masks.jsonl.gz"), key=lambda mask: (mask.frame, mask.id))
        assert masks == given
        rows = [
            row for row in pq.read_table(finished.out / "observations" / site).to_pylist() if row["camera"] == "cam0"
        ]
        assert {(row["frame"], row["mask_id"]) for row in rows} <= {(mask.frame, mask.id) for mask in masks}
        assert rows


def test_a_second_run_does_nothing(out, inputs, model, no_workers):
    before = stamps(out)
    summary = api.run(manifests(inputs), out, quick(model))
    assert all(tally.kept and not tally.done for tally in summary.tallies)
    assert "tuned" in summary.tables
    assert stamps(out) == before


def test_later_stages_need_no_inputs(out, inputs, no_workers):
    shutil.rmtree(inputs)
    before = stamps(out)
    assert [stage(out).tallies[-1].done for stage in (api.train, api.predict)] == [0, 0]
    assert stamps(out) == before
    assert "tuned" in api.score(out).tables
    assert "cannot be read now" in api.status(out).notes[0]


def kinds(*names, sites=SITES):
    return {f"{name}/{site}" for name in names for site in sites}


MODELS = {"adapters", "predictions"}
DATASET = {"shards"} | MODELS


@pytest.mark.parametrize(
    ("setting", "stale"),
    [
        ("cluster.max_actors=1", set()),
        ("segmentation.min_score=0.5", set()),  # no view is segmented
        ("windows.seconds=5", kinds("masks", "tracks", "questions", "overlays") | DATASET),
        ("tracking.voxel=0.5", kinds("tracks", "questions", "overlays") | DATASET),
        ("qa.min_clips=2", kinds("questions") | DATASET),
        ("qa.questions_per_sample=5", DATASET),
        ("qa.blur=false", kinds("questions", "overlays") | DATASET),
        ("qa.split.by=clip", DATASET),
        ("train.rank=4", MODELS),
        ("predict.max_tokens=5", {"predictions"}),
        ("report.overlay_seconds=2", kinds("overlays")),
    ],
)
def test_a_setting_makes_stale_what_depends_on_it(out, model, no_workers, setting, stale):
    folder = RunDirectory.at(str(out))
    RunMetadata.read(folder).model_copy(update={"settings": quick(model, setting)}).write(folder)
    assert undone(out) == stale


@pytest.mark.parametrize(
    ("name", "stale", "reason"),
    [
        ("cam0.mp4", ("masks", "tracks", "questions", "overlays"), "changed: video"),
        ("cam0.masks.jsonl.gz", ("masks", "tracks", "questions", "overlays"), "changed: imported_masks"),
        ("cam0.occluders.png", ("tracks", "questions", "overlays"), "changed: calibration"),
        ("priors.json", ("questions",), "changed: priors"),
    ],
)
def test_a_changed_file_makes_stale_its_own_recording(out, inputs, no_workers, name, stale, reason):
    append_byte(inputs / "south" / name)
    before = stamps(out)
    assert undone(out) == kinds(*stale, sites=["south"]) | {"shards", "predictions"}  # south is held out
    assert f"{stale[0]}/south/r0: stale: {reason}\n" in str(api.status(out))
    assert stamps(out) == before


def test_a_new_model_revision_redoes_models_only(out, model, no_workers):
    config = Path(model.partition("=")[2], "config.json")
    content = config.read_bytes()
    try:
        config.write_bytes(content)
        assert not undone(out)
        append_byte(config)
        assert undone(out) == MODELS
    finally:
        config.write_bytes(content)


def test_a_deleted_output_is_made_again_from_finished_work(out, inputs, model):
    expected = contents(out, "tracks", "masks")
    (out / "tracks/north/r0.parquet").unlink()
    (out / "masks/south/r0/cam1.jsonl.gz").unlink()
    before = stamps(out)
    api.track(manifests(inputs), out, quick(model))
    assert contents(out, "tracks", "masks") == expected
    assert not [name for name in rewritten(out, before) if name.startswith(("work/windows", "work/imports", "rigs"))]


def test_a_removed_recording_leaves_tracks_and_shards(out, inputs, model, no_workers):
    summary = api.qa(manifests(inputs)[:1], out, quick(model), prune=True)
    assert "no longer name 1 recordings (south/r0)" in str(summary)
    assert not [*out.glob("reports/*.html"), *out.glob("reports/recordings/south/*/*")]
    assert not [*out.glob("tracks/south/*"), *out.glob("observations/south/*"), *out.glob("shards/test/*")]
    assert Index.read(str(out / "shards")).intersections("test") == []
    assert len(list(out.glob("masks/south/r0/*"))) == 3


def test_one_bad_recording_stops_no_other_and_is_tried_again(inputs, model, in_process, tmp_path):
    """Its masks are cut short, which only the worker that reads them all can find."""
    out, masks = tmp_path / "new", inputs / "north/cam1.masks.jsonl.gz"
    whole = masks.read_bytes()
    masks.write_bytes(whole[: len(whole) * 9 // 10])
    settings = quick(model, "windows.seconds=8")
    summary = api.qa(manifests(inputs), out, settings)
    assert list(summary.failures) == ["tracks/north/r0"]
    assert str(masks) in summary.failures["tracks/north/r0"]
    assert Index.read(str(out / "shards")).intersections("test") == ["south"]
    assert f"tracks/north/r0: failed: {masks}" in str(api.status(out))

    masks.write_bytes(whole)
    summary = api.qa(manifests(inputs), out, settings)
    assert (summary["track"].done, summary["track"].kept, summary.failures) == (1, 1, {})
    assert Index.read(str(out / "shards")).intersections("train") == ["north"]


def test_a_failed_recording_gives_status_1_and_keeps_no_old_tracks(out, inputs, model):
    (inputs / "north/cam0.mp4").write_bytes(b"not a video")
    result = rise("track", *manifests(inputs), "--out", out, *options(model))
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert f"Failed: tracks/north/r0: {inputs}/north/cam0.mp4" in result.stdout
    assert set(pq.read_table(out / "tracks")["intersection"].to_pylist()) == {"south"}


def test_a_run_with_only_bad_recordings_is_refused_and_removes_no_other(out, inputs, model, no_workers):
    (inputs / "north/cam0.mp4").write_bytes(b"not a video")
    with pytest.raises(InputError, match=r"cam0\.mp4"):
        api.track(manifests(inputs)[0], out, quick(model), prune=True)
    assert (out / "tracks/south/r0.parquet").exists()


def test_masks_alone_and_an_uncalibrated_camera(inputs, in_process, tmp_path):
    with edited(manifests(inputs)[0]) as site:
        del site["cameras"][2]["intrinsics"], site["cameras"][2]["world_to_camera"]
        for view in site["recordings"][0]["views"].values():
            del view["video"]
    summary = api.track(manifests(inputs)[0], tmp_path / "new", quick("windows.seconds=8"))
    tracks, seen = (pq.read_table(tmp_path / "new" / part).to_pydict() for part in ("tracks", "observations"))
    flat = set(np.array(seen["track_id"])[np.array(seen["camera"]) == "cam2"].tolist())
    assert flat
    assert tracks["track_id"]
    assert not flat & set(tracks["track_id"])
    assert summary["track"].result == f"{len(set(tracks['track_id']))} tracks, and {len(flat)} in uncalibrated views"


def test_masks_that_a_run_wrote_can_be_imported_into_it(out, inputs, model):
    path = out / "masks/north/r0/cam0.jsonl.gz"
    with edited(manifests(inputs)[0]) as site:
        site["recordings"][0]["views"]["cam0"]["masks"] = str(path)
    before = stamps(out)
    assert api.segment(manifests(inputs), out, quick(model))["segment"].kept == 2
    assert api.segment(manifests(inputs), out, quick(model, "windows.seconds=5"))["segment"].done == 2
    assert "masks/north/r0/cam0.jsonl.gz" not in rewritten(out, before)


def test_an_area_made_private_leaves_the_report_and_is_never_exported(out, inputs, model, no_workers, tmp_path):
    with edited(manifests(inputs)[1]) as site:
        site["cameras"][0]["private"] = [[[0, 0], [300, 0], [300, 200]]]
    api.track(manifests(inputs), out, quick(model))
    assert not [*out.glob("reports/*.html"), *out.glob("reports/recordings/south/*/*")]
    hosted = quick(model, "predict.hosted=[{url: 'http://127.0.0.1:1/v1', model: m}]")
    for leak in (
        lambda: api.export_release(out, None, "1", __file__, False),
        lambda: api.export_llamafactory(out),
        lambda: api.report(out),
        lambda: api.score(out),
        lambda: api.predict(out, hosted),
    ):
        with pytest.raises(InputError, match=r"is stale .*changed: private"):
            leak()


@pytest.mark.parametrize(("rate", "message"), [(2, "but the pictures end at 8 s"), (0.5, "break off at 4 s")])
def test_masks_numbered_at_another_rate_are_refused(inputs, in_process, tmp_path, rate, message):
    for path in map(str, inputs.glob("north/*.masks.jsonl.gz")):
        kept = [mask for mask in read_masks(path) if mask.frame * rate % 1 == 0]
        write_masks(path, [replace(mask, frame=int(mask.frame * rate)) for mask in kept])
    with pytest.raises(InputError, match=message):
        check_recordings(read_manifest(manifests(inputs)[0]))
    with pytest.raises(InputError, match=message):
        api.track(manifests(inputs)[0], tmp_path / "out", quick())


def test_exports(out, tmp_path):
    (tmp_path / "LICENCE").write_text("Use it freely.")
    release = ("--to", "release", "--version", "1.0", "--licence", tmp_path / "LICENCE")
    for arguments in (("--to", "csv"), ("--to", "openlabel"), ("--to", "llamafactory"), release):
        assert rise("export", out, *arguments).returncode == 0
    assert "south" in (out / "exports/csv/trajectories.csv").read_text()
    assert json.loads((out / "exports/llamafactory/dataset_info.json").read_text())
    assert json.loads((out / "exports/openlabel/south/r0.json").read_text())["openlabel"]["objects"]
    assert (out / "exports/release/1.0/Q.jsonl").exists()


def test_an_export_says_that_its_tracks_are_stale(out, inputs, scenes, capsys):
    api.export_csv(out)
    assert "Warning" not in capsys.readouterr().err
    append_byte(inputs / "south/cam0.occluders.png")
    api.export_csv(out)
    assert "Warning: the tracks may be stale" in capsys.readouterr().err
    shutil.copy2(scenes / "south/cam0.occluders.png", inputs / "south")
    with edited(manifests(inputs)[1]) as site:
        site["ground_z"] = 0.1
    api.export_csv(out)
    assert "Warning: the inputs of 1 of its recordings have changed" in capsys.readouterr().err
