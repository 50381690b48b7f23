"""Stored corrections, through the pipeline and `rise evaluate-tracks`."""

import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from rise_ray import api
from rise_ray.cli import app
from rise_ray.editing.tracks.evaluation import evaluate_reviewed
from rise_ray.formats.edit_log import Log
from rise_ray.inputs import InputError
from rise_ray.pipeline.execution.executor import InProcessExecutor
from rise_ray.pipeline.export import to_csv
from rise_ray.run_metadata import read_required_metadata
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory
from tests.pipeline.helpers import contents, edited, manifests, rewritten, stamps
from tests.review.tracking import IDS, Page, clear_cars, published, questions


def track(run):
    return api.track(manifests(run.inputs), run.out, api.recorded_settings(run.out))


def evaluate(out):
    folder = RunDirectory(str(out))
    return evaluate_reviewed(folder, read_required_metadata(folder).manifest)


def name(car):
    return str(car.track_id[0])


def test_edits_are_applied_without_tracking_and_only_to_their_recording(run, monkeypatch):
    car, other, *_ = clear_cars(published(run.out))
    unedited, page = contents(run.out, "work/unedited"), Page(run.out)
    page.correct("relabel", track=name(car), category="truck")
    page.correct("delete", track=name(other))
    assert "tracks/north/r0: stale: changed: track_edits" in str(api.status(run.out))
    with pytest.raises(InputError, match="lacks the latest edits"):
        to_csv(run.out)
    before = stamps(run.out)
    assert track(run)["track"].result.endswith("with 2 edits")
    changed = {"tracks/north/r0.parquet", "observations/north/r0.parquet", "work/markers/tracks/north/r0.json"}
    assert rewritten(run.out, before) == changed
    tracks = published(run.out)
    assert set(tracks.category[tracks.track_id == car.track_id[0]]) == {"truck"}
    assert other.track_id[0] not in tracks.track_id
    assert contents(run.out, "work/unedited") == unedited
    stale = {unit.unit for unit in api.status(run.out).units if unit.state == "stale"}
    assert stale == {"questions/north/r0", "shards"}
    assert to_csv(run.out)

    page.mark("verify", 20)
    page.mark("approve", track=name(car))
    monkeypatch.setattr(InProcessExecutor, "map_tasks", lambda *_: pytest.fail("Ray was asked for"))
    assert track(run)["track"].done == 0


def test_a_track_edit_in_the_test_split_leaves_the_training_shards_alone(run):
    training, held_out = contents(run.out, "shards/train"), questions(run.out, "test")
    page = Page(run.out, ids=("south", "r0"))
    for car in clear_cars(published(run.out, "south"))[:3]:
        page.correct("delete", track=name(car))
    run.again()
    assert questions(run.out, "test") != held_out
    assert contents(run.out, "shards/train") == training


def test_edits_survive_tracking_again_and_one_that_cannot_is_listed(run):
    before, page = published(run.out), Page(run.out)
    car = next(car for car in clear_cars(before) if car.frame[-1] > 80 and car.frame[0] < 50)
    early = min(page.shown["tracks"], key=lambda track: track["last"])
    row = car[car.frame == 70]
    page.correct("move", 70, track=name(car), x=row.x[0] + 0.5, y=row.y[0], yaw=row.yaw[0])
    page.correct("delete", track=early["name"])
    page.mark("verify", 70)
    stored = contents(run.out, "reviews")
    with edited(run.inputs / "north/manifest.yaml") as site:
        site["recordings"][0]["start"] = (early["last"] + 1) / 10
    summary = track(run)
    after = published(run.out)
    (moved,) = np.flatnonzero((after.frame == 70) & np.isclose(after.x, row.x[0] + 0.5) & (after.y == row.y[0]))
    assert after.track_id[moved] != car.track_id[0]
    for listing in (str(summary), str(api.status(run.out))):
        assert "north/r0: delete at" in listing
        assert "no track is where its track was" in listing
    earlier = page.shown["basis"]
    assert page.look()["basis"] != earlier
    with pytest.raises(InputError, match="tracked again"):
        page.correct("delete", 70, track=name(car), basis=earlier)
    assert [bool(edit["problem"]) for edit in page.look()["edits"]] == [False, True]
    assert contents(run.out, "reviews") == stored
    result = evaluate(run.out)
    assert result.frames == 1
    assert result.boxes == (before.frame == 70).sum()
    assert result.figures["all"]["recall"] > 70
    listed = api.status(run.out).unapplied
    shutil.rmtree(run.inputs)
    assert api.status(run.out).unapplied == listed


def test_a_folder_with_no_copy_under_work_keeps_its_unedited_tracks(run):
    marker = run.out / "work/markers/tracks/north/r0.json"
    held = json.loads(marker.read_text())
    marker.write_text(json.dumps(held | {"outputs": [path for path in held["outputs"] if "unedited" not in path]}))
    for part in ("unedited/north", "markers/unedited/north", "windows"):
        shutil.rmtree(run.out / "work" / part)
    metadata_path = run.out / "run.json"
    metadata_path.write_text(json.dumps(json.loads(metadata_path.read_text()) | {"release": "0.1.0"}))
    original, car = (run.out / "tracks/north/r0.parquet").read_bytes(), clear_cars(published(run.out))[0]
    assert track(run)["track"].done == 0
    Page(run.out).correct("delete", track=name(car))
    track(run)
    assert car.track_id[0] not in published(run.out).track_id
    assert (run.out / "work/unedited/north/r0/tracks.parquet").read_bytes() == original
    assert not (run.out / "work/windows").exists()
    shutil.rmtree(run.out / "reviews")
    track(run)
    assert (run.out / "tracks/north/r0.parquet").read_bytes() == original


def test_a_damaged_edit_stops_the_run_before_anything_is_replaced(run):
    identifier = Page(run.out).correct("delete", track=name(clear_cars(published(run.out))[0]))
    (run.out / f"reviews/tracks/north/r0/{identifier}.json").write_text("{")
    before = stamps(run.out)
    with pytest.raises(InputError, match=identifier):
        track(run)
    assert stamps(run.out) == before


def test_two_people_on_s3_see_their_conflict(run, s3):
    files.filesystem(s3).put(str(run.out), f"{s3}/out", recursive=True)
    car, ada, ben = clear_cars(published(run.out))[0], Page(f"{s3}/out"), Page(f"{s3}/out", "Ben")
    hers, his = ada.correct("delete", track=name(car)), ben.correct("relabel", track=name(car), category="bus")
    for page in (ada, ben):
        assert [(edit["author"], len(edit["rivals"])) for edit in page.look()["edits"]] == [("Ada", 1), ("Ben", 1)]
    assert sum("in conflict" in line for line in api.status(f"{s3}/out").unapplied) == 2
    ada.withdraw(his)
    with pytest.raises(InputError, match="just settled"):
        ben.withdraw(hers)
    assert [(edit["id"], edit["problem"]) for edit in ben.look()["edits"]] == [(hers, None)]


def test_two_servers_that_store_opposite_choices_show_the_conflict_again(run, monkeypatch):
    car, ada, ben = clear_cars(published(run.out))[0], Page(run.out), Page(run.out, "Ben")
    hers, his = ada.correct("delete", track=name(car)), ben.correct("relabel", track=name(car), category="bus")
    ada.look()
    add = Log.add

    def overtaken(log, draft):
        monkeypatch.undo()
        ben.withdraw(hers)
        return add(log, draft)

    monkeypatch.setattr(Log, "add", overtaken)
    ada.withdraw(his)
    assert [edit["rivals"] for edit in ada.shown["edits"]] == [[his], [hers]]
    ada.withdraw(his)
    assert [(edit["id"], edit["problem"]) for edit in ben.look()["edits"]] == [(hers, None)]


def test_only_verified_frames_are_scored_and_unobservable_vehicles_are_ignored(run):
    with pytest.raises(InputError, match="no verified frames"):
        evaluate(run.out)
    tracks, page = published(run.out), Page(run.out)
    inside = tracks[(np.abs(tracks.x) < 30) & (np.abs(tracks.y) < 30)]
    phantom, hidden, mislabelled = [car for car in clear_cars(inside) if {40, 45} <= set(car.frame)][:3]
    boxes = int(np.isin(tracks.frame, (40, 45)).sum())
    for frame in (40, 45):
        page.mark("verify", frame)
    result = evaluate(run.out)
    assert (result.frames, result.boxes, result.untouched, result.figures["all"]["MOTA"]) == (2, boxes, 100, 100)
    in_scope = result.figures["all"]["boxes"]

    page.correct("delete", track=name(phantom))
    page.correct("observe", 40, track=name(hidden), observable=False)
    page.correct("relabel", track=name(mislabelled), category="truck")
    page.mark("verify", 40)
    assert "edited since: 45" in str(evaluate(run.out))
    page.mark("verify", 45)
    page.mark("verify", 50)
    page.mark("unverify", 50)
    track(run)
    printed = CliRunner().invoke(app, ["evaluate-tracks", str(run.out), "--json"])
    result = json.loads(printed.stdout)
    assert [result["all"][count] for count in ("boxes", "FP", "FN", "IDS")] == [in_scope - 4, 4, 2, 0]
    review = result["review"]
    assert (review["frames"], review["boxes"], review["unobservable"], review["notes"]) == (2, boxes - 4, 2, [])
    assert review["untouched"] == pytest.approx(100 * (boxes - 6) / (boxes - 4))

    page.correct("relabel", track=name(mislabelled), category="car")
    page.correct("split", 43, track=name(mislabelled))
    for frame in (40, 45):
        page.mark("verify", frame)
    figures = evaluate(run.out).figures["all"]
    assert (figures["FN"], figures["IDF1"] < figures["F1"]) == (0, True)


def test_voxels_lie_under_their_tracks(run):
    shown = Page(run.out).service.frame(IDS, 50)
    cuboids = {one["track"]: one for one in shown["cuboids"] if one["length"] > 3}
    voxels = {one["track"]: np.reshape(one["places"], (-1, 2)) for one in shown["voxels"] if one["track"] in cuboids}
    assert len(voxels) >= 3
    off = [np.hypot(*(places.mean(0) - (cuboids[n]["x"], cuboids[n]["y"]))) for n, places in voxels.items()]
    assert np.median(off) < 1
