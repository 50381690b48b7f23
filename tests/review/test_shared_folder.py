"""Reviewing a folder that a run is using, or that lies on S3."""

import uuid

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from rise_ray import api
from rise_ray.formats.shards import read_range
from rise_ray.formats.verdicts import Place
from rise_ray.inputs import InputError
from rise_ray.pipeline.tasks import track_edits
from rise_ray.qa.review.docket import Docket
from rise_ray.qa.review.progress import edited, open_log
from rise_ray.qa.review.sheets import Entry, Sheets
from rise_ray.review.app import create_app
from rise_ray.review.workspace import Workspace
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory
from rise_ray.storage.run_lock import acquire_run_lock
from tests.review.helpers import saving
from tests.review.tracking import Page, clear_cars, published, questions


def delete_a_question(client):
    """The first that waits in the test split. Gives its id."""
    overview = client.get("/api/questions/overview", params={"author": "Ada", "count": True}).json()
    where = {"name": overview["samples"][0]["name"], "author": "Ada"}
    shown = client.get("/api/questions/sample", params=where).json()
    subject = next(case["subject"] for case in shown["cases"] if case["stage"] == "new")
    body = {"type": subject["type"], "subject": subject, "question": None}
    draft = {"id": uuid.uuid4().hex, "author": "Ada", "after": shown["heads"], "body": body}
    client.post("/api/questions/sample", params=where, json=draft).raise_for_status()
    return subject["id"]


def test_edits_that_are_saved_during_a_run_reach_the_next(run, monkeypatch):
    """Each at the worst moment: after its stage has read the log, and before it writes its marker."""
    client, page = TestClient(create_app(Workspace(str(run.out), is_run=True))), Page(run.out)
    numbers = [car.track_id[0] for car in clear_cars(published(run.out))[:2]]
    client.get("/api/questions/progress")
    deleted = [delete_a_question(client)]
    page.correct("delete", track=str(numbers[0]))

    def then(function, edit):
        def both(*arguments):
            result = function(*arguments)
            with pytest.raises(InputError, match="another run"), acquire_run_lock(RunDirectory(str(run.out))):
                pass
            edit()
            return result

        return both

    with monkeypatch.context() as patch:
        track_edit = then(track_edits.replay_edits, lambda: page.correct("delete", track=str(numbers[1])))
        patch.setattr(track_edits, "replay_edits", track_edit)
        patch.setattr(Docket, "close", then(Docket.close, lambda: deleted.append(delete_a_question(client))))
        run.again()

    def left():
        tracks, asked = published(run.out).track_id, questions(run.out, "test")
        return [number in tracks for number in numbers], [key in asked for key in deleted]

    assert left() == ([False, True], [False, True])
    stale = {unit.unit: unit.reason for unit in api.status(run.out).units if unit.state == "stale"}
    assert ("track_edits" in stale["tracks/north/r0"], "reviews" in stale["shards"]) == (True, True)
    run.again()
    assert left() == ([False, False], [False, False])


def test_an_edit_whose_sheet_a_run_has_just_replaced_is_to_be_sent_again(asked, monkeypatch):
    name = next(iter(Sheets.read(RunDirectory(str(asked / "out"))).entries))
    monkeypatch.setattr(Entry, "read", lambda *_: read_range(str(asked / "gone"), 0, 1))
    client = TestClient(create_app(Workspace(str(asked / "out"), is_run=True)))
    draft = {"id": "1" * 32, "author": "Ada", "undoes": "0" * 32}
    assert client.post("/api/questions/sample", params={"name": name}, json=draft).status_code == 503


def test_the_questions_page_on_s3(asked, s3, serve, visit):
    for part in ("run.json", "work/sheets"):
        files.filesystem(s3).put(str(asked / "out" / part), f"{s3}/{part}", recursive=True)
    page = visit(serve(s3), "questions")
    doomed = page.locator(".card").get_attribute("data-id")
    with saving(page):
        page.keyboard.press("x")
    folder = RunDirectory(s3)
    (name,) = edited(folder)
    (edit,) = open_log(folder, Place.named(name)).read().edits
    assert (edit.change.subject.id, edit.change.question) == (doomed, None)
    with saving(page):
        page.keyboard.press("Control+z")
    expect(page.locator(".card")).to_have_attribute("data-id", doomed)
