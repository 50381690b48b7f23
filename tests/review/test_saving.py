"""What the page calls saved is stored, and what is not stored is never called saved."""

import subprocess

from playwright.sync_api import expect

from rise_ray.storage import files
from tests.pipeline.helpers import RISE
from tests.review.helpers import saving


def accept(page):
    expect(page.locator(".card")).to_be_visible()
    page.keyboard.press("a")


def stored(run):
    return list((run.out / "reviews").rglob("*.json"))


def test_killing_the_server_loses_no_saved_edit(run, visit):
    with subprocess.Popen([RISE, "review", run.out], stdout=subprocess.PIPE, text=True) as server:
        try:
            page = visit(server.stdout.readline().strip(), "questions")
            with saving(page):
                accept(page)
        finally:
            server.kill()
    assert len(stored(run)) == 1
    accept(page)
    expect(page.locator("#saved")).to_contain_text("1 not saved")
    page.close()
    page.errors.clear()
    assert len(stored(run)) == 1


def test_an_edit_waits_out_a_full_disk_and_is_stored_once(run, serve, visit, monkeypatch):
    def full(path):
        raise OSError(28, "No space left on device")

    page = visit(serve(run.out), "questions")
    with monkeypatch.context() as patch:
        patch.setattr(files, "create", full)
        accept(page)
        expect(page.locator("#saved")).to_contain_text("No space left")
        assert not stored(run)
    expect(page.locator("#saved")).to_have_text("Saved")
    assert len(stored(run)) == 1
    page.errors.clear()
