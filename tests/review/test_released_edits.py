"""released_edits.txt has edits of every kind as release 0.2.0 wrote them: a path, then its text. Never write it again.

Those to tracks were made on the released run folder of tests/pipeline/.
"""

import json
import shutil
from pathlib import Path

import pytest

from rise_ray import api
from rise_ray.editing import shapes
from rise_ray.editing.entries import Entries
from rise_ray.editing.tracks.edits import corrections_log, marks_log
from rise_ray.editing.tracks.replay import read_roster, replay
from rise_ray.editing.tracks.unedited import Unedited
from rise_ray.editing.tracks.verification import Verifier
from rise_ray.formats.edit_log import Log
from rise_ray.formats.priors import Priors
from rise_ray.formats.verdicts import Place
from rise_ray.qa.review.cases import cases
from rise_ray.qa.review.progress import open_log
from rise_ray.qa.review.sheets import Sheet
from rise_ray.review.calibration import marks
from rise_ray.run_metadata import RunMetadata
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory
from tests.pipeline.helpers import ROOT

IDS = ("north", "r0")
STORED = dict(line.split(" ", 1) for line in Path(__file__).with_name("released_edits.txt").read_text().splitlines())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = RunDirectory(
        str(shutil.copytree(ROOT / "tests/pipeline/released", tmp_path_factory.mktemp("old") / "run"))
    )
    for path, text in STORED.items():
        files.write_bytes(folder.path(path), f"{text}\n".encode())
    api.upgrade_for_review(folder.root)
    return folder


@pytest.fixture(scope="module")
def site(folder):
    return RunMetadata.read(folder).manifest.intersections[0]


@pytest.fixture(scope="module")
def logs(folder):
    return {
        "tracks": corrections_log(folder, IDS),
        "verified": marks_log(folder, IDS),
        "questions": open_log(folder, Place.at(*IDS, "cam0", 0.4)),
        "priors": Log(folder.root, shapes.TOPIC, IDS[:1], shapes.ShapeEdit),
        "calibration": Log(folder.root, marks.TOPIC, IDS[:1], marks.MarkEdit),
    }


def test_every_edit_opens_whole(logs):
    read = {e.id: e.model_dump(mode="json", exclude_unset=True) for log in logs.values() for e in log.read().edits}
    assert read == {Path(path).stem: json.loads(text) for path, text in STORED.items()}


def test_corrections_and_marks_still_apply(folder, site, logs):
    unedited = Unedited.find(folder, IDS)
    corrected = replay(read_roster(folder, site, site.recordings[0], unedited), logs["tracks"].read())
    assert [outcome.problem for outcome in corrected.outcomes] == [None] * 8
    cut, moved, added = edited = [track for track in corrected.roster.living() if track.edited]
    assert [(track.number, track.category) for track in edited] == [(1, "car"), (2, "truck"), (7, "bus")]
    assert (cut.frames, moved.size, moved.is_observable(2), added.rows.y[0]) == (range(2), (5, 2, 1.5), False, -4)
    assert moved.poses[2] == pytest.approx((-17.27, 21.86, 5.59), abs=0.01)
    verified = Verifier(corrected.roster.cameras, unedited.key).frames(corrected.roster, logs["verified"].read())
    assert {frame: mark.state for frame, mark in verified.items()} == {2: "verified"}


def test_verdicts_still_apply(logs):
    history = logs["questions"].read()
    posed = [edit.change.subject for edit in history.standing[2:4]]
    found = cases(Sheet(questions=posed, masks=posed[0].refs, paths=[], rivals={}), history)
    assert [case.outcome for case in found] == ["revised", "deleted", *["added"] * 4]
    assert (found[0].stage, found[0].published.answer, len(found[0].audits)) == ("adjudicated", "B", 1)


def test_shapes_and_clicks_still_apply(site, logs):
    sheet = shapes.Sheet.of(site, Priors(stop_lines=[((1, 2), (3, 4))]), Entries.read([logs["priors"]]))
    assert (set(sheet.shapes), sheet.unapplied) == (
        {"lane", "line", "walk", "region", "head", "layout", "pole", "gap"},
        [],
    )
    found = marks.Marks.of(site, Entries.read([logs["calibration"]]))
    assert (found.names, found.clicks, found.unapplied) == ({"p": "kerb 1"}, {"cam0": {"p": (100.5, 80)}}, {})
