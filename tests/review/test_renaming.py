"""Edits follow their footage to a new id, or the run stops."""

import shutil
import uuid

import pytest

from rise_ray import api
from rise_ray.formats.edits import Draft
from rise_ray.formats.shards import read_clips
from rise_ray.formats.tracks import Tracks
from rise_ray.formats.verdicts import Place, Review, Verdict
from rise_ray.inputs import InputError
from rise_ray.qa.review.progress import open_log
from rise_ray.storage.run_directory import RunDirectory
from tests.pipeline.helpers import (
    append_byte,
    contents,
    edited,
    invoke_cli,
    manifests,
    parse_suggested_commands,
    rename_cameras,
    stamps,
)
from tests.review.sites import Person
from tests.review.tracking import Page, clear_cars, published


@pytest.fixture
def reviewed(run):
    """A run in which `north` has a drawn occluder, two deleted tracks and a deleted question, all applied."""
    occluder = {"kind": "occluder", "camera": "cam0", "lines": [[[1, 1], [9, 1], [9, 9]]]}
    Person(run.out, "priors", site="north").save({"pole": occluder})
    run.again()
    page = Page(run.out)
    for car in clear_cars(published(run.out))[:2]:
        page.correct("delete", track=str(car.track_id[0]))
    run.again()
    clip = next(clip for clip in read_clips(f"{run.out}/shards", "train") if clip.camera == "cam0")
    log = open_log(RunDirectory(str(run.out)), Place.at(clip.intersection, clip.recording, clip.camera, clip.start))
    log.add(Draft[Review](id=uuid.uuid4().hex, author="Ada", body=Verdict(subject=clip.questions[0], question=None)))
    run.again()
    run.deleted_question = clip.start, clip.questions[0].type, clip.questions[0].refs
    return run


def read_suggested_commands(run, **options):
    before = stamps(run.out)
    with pytest.raises(InputError, match="rename-edits") as error:
        api.qa(manifests(run.inputs), run.out, **options)
    assert stamps(run.out) == before
    return parse_suggested_commands(error.value)


@pytest.mark.parametrize(
    ("intersection_id", "recording_id", "camera_ids"),
    [
        ("north", "-the morning's", {}),
        ("north", "r0", {"cam0": "cam1", "cam1": "cam0"}),
        ("west/2", "r1", {"cam0": "mast"}),
    ],
)
def test_run_stops_and_its_commands_move_the_edits(reviewed, intersection_id, recording_id, camera_ids):
    track_ids = set(published(reviewed.out).track_id)
    originals = set(contents(reviewed.out, "reviews").values())
    with edited(manifests(reviewed.inputs)[0]) as intersection:
        intersection["id"] = intersection_id
        intersection["recordings"][0]["id"] = recording_id
        rename_cameras(intersection, camera_ids)
    for command in read_suggested_commands(reviewed, prune=True):
        invoke_cli(*command)
    assert reviewed.again()["track"].result.endswith("with 2 edits")
    assert api.status(reviewed.out).unapplied == []
    assert set(Tracks.read(RunDirectory(str(reviewed.out)).tracks(intersection_id, recording_id)).track_id) == track_ids
    clips = [
        one for one in read_clips(f"{reviewed.out}/shards", "train") if one.camera == camera_ids.get("cam0", "cam0")
    ]
    questions = [(clip.start, question.type, question.refs) for clip in clips for question in clip.questions]
    assert reviewed.deleted_question[0] in {clip.start for clip in clips}
    assert reviewed.deleted_question not in questions
    assert originals <= set(contents(reviewed.out, "reviews").values())


def test_new_id_with_new_footage_stops_the_run_unless_pruned(reviewed):
    with edited(manifests(reviewed.inputs)[0]) as intersection:
        intersection["recordings"][0]["id"] = "r1"
    for path in reviewed.inputs.glob("north/*.mp4"):
        append_byte(path)
    shutil.rmtree(reviewed.out / "work")
    (command,) = read_suggested_commands(reviewed)
    assert command[-2:] == ["--recording=r0", "--to=NEW_ID"]
    api.segment(manifests(reviewed.inputs), reviewed.out, prune=True)
    assert any("its 2 track edits are kept" in line for line in api.status(reviewed.out).unapplied)


def test_return_to_an_earlier_id_stops_the_run(run):
    with edited(manifests(run.inputs)[0]) as intersection:
        intersection["recordings"][0]["id"] = "morning"
    run.again()
    Page(run.out, ids=("north", "morning")).mark("verify", 20)
    with edited(manifests(run.inputs)[0]) as intersection:
        intersection["recordings"][0]["id"] = "r0"
    (command,) = read_suggested_commands(run)
    assert command[-2:] == ["--recording=morning", "--to=r0"]


def test_rename_of_an_id_without_edits_is_refused(run):
    with pytest.raises(InputError, match="no edits"):
        api.rename_edits(run.out, "nowhere", "north")
