"""The Priors page in Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect

from rise_ray import api
from rise_ray.editing.drawings import Drawings
from rise_ray.formats.shards import read_clips
from rise_ray.qa.road import Road
from rise_ray.recordings.manifest import read_manifest
from rise_ray.recordings.occluders import read_occluders
from rise_ray.storage.run_directory import RunDirectory
from tests.pipeline.helpers import edited
from tests.review.helpers import on_screen, saving
from tests.review.sites import Person, scene, uncalibrate

MARKUP = "<img src=x onerror=alert(1)>"
STOP_LINES = "qa.types=[stop_lines]"


def at(page, pixel):
    return on_screen(page.locator(".priors > .viewer canvas").first, pixel)


def click(page, *pixels):
    for pixel in pixels:
        page.mouse.click(*at(page, pixel))


def drag(page, start, end):
    page.mouse.move(*at(page, start))
    page.mouse.down()
    page.mouse.move(*at(page, end), steps=2)
    page.mouse.up()


def press(page, *keys):
    """The last key makes an edit."""
    with saving(page):
        for key in keys:
            page.keyboard.press(key)


def states(run):
    return {
        (unit.stage, unit.unit.split("/")[1])
        for unit in api.status(run.out).units
        if unit.state == "stale" and "/" in unit.unit
    }


def test_drawings_change_the_shards_and_redo_only_what_depends_on_them(run, serve, visit):
    # Under `rise calibrate`, every stop line but one is deleted. Under `rise review`, that one is drawn again.
    beside = Person(run.inputs / "south/manifest.yaml", "priors", "Bob", "south")
    beside.save(
        dict.fromkeys([key for key, shape in beside.state["shapes"].items() if shape["kind"] == "stop_line"][1:])
    )
    page = visit(serve(run.out), "priors")
    page.get_by_label("Intersection").select_option("south")
    expect(page.locator(".shapes")).to_contain_text("Stop lines · 1")
    page.wait_for_selector("body[data-ready]")
    page.get_by_text("Stop line 1").click()
    press(page, "Delete")
    ends = np.array([(150, 250), (240, 240)])
    page.keyboard.press("s")
    with saving(page):
        click(page, *ends)
    assert states(run) == {("qa", "south")}

    summary = run.again(STOP_LINES)
    assert (summary["segment"].done, summary["track"].done, states(run)) == (0, 0, set())
    clips = [clip for clip in read_clips(str(run.out / "shards"), "test") if clip.camera == "cam0"]
    answers = {tuple(line) for clip in clips for question in clip.questions for line in question.answer}
    assert list(answers) == [pytest.approx((ends * 1000 / (640, 360)).ravel(), abs=3)]

    page.reload()
    expect(page.locator(".shapes")).to_contain_text("Stop lines · 1")
    page.wait_for_selector("body[data-ready]")
    page.keyboard.press("o")
    click(page, (100, 200), (300, 200), (300, 300), (100, 300))
    press(page, "Enter")
    assert {stage for stage, site in states(run) if site == "south"} >= {"track", "qa"}
    summary = run.again(STOP_LINES)
    assert (summary["segment"].done, summary["track"].done, summary["track"].kept) == (0, 1, 1)
    clips = [clip for clip in read_clips(str(run.out / "shards"), "test") if clip.camera == "cam0"]
    assert not any(question.answer for clip in clips for question in clip.questions)


def test_each_kind_is_drawn_and_corrected_on_a_site_that_has_had_no_run(tmp_path_factory, tmp_path, serve, visit):
    manifest = scene(tmp_path_factory)
    camera = uncalibrate(manifest, slice(2, 3))["cam0"]
    with edited(manifest) as site:
        del site["priors"]

    def pixel(x, y):
        return camera.project(np.array([x, y, 0.0]))[0] + 0.5

    def drawn():
        drawings = Drawings.apply(RunDirectory(str(tmp_path)), [str(manifest)], read_manifest(str(manifest)))
        return drawings.manifest.intersections[0]

    page = visit(serve(manifest), "priors")
    expect(page.locator(".shapes")).to_contain_text("Nothing is drawn yet")
    page.keyboard.press("l")  # the right edge first, and then the left one backwards
    click(page, pixel(-12, -4), pixel(-3, -4))
    page.keyboard.press("Enter")
    click(page, pixel(-3, 0), pixel(0, 9))
    page.keyboard.press("Backspace")
    click(page, pixel(-12, 0))
    press(page, "Enter")
    press(page, "a")
    page.keyboard.press("t")
    page.keyboard.type(MARKUP)
    press(page, "Enter")
    expect(page.locator(".shapes li")).to_have_text([f"{MARKUP}: left, straight"])
    page.keyboard.press("v")
    with saving(page):
        drag(page, pixel(-3, 0), pixel(1, 0))
    press(page, "i")
    press(page, "Control+z")
    (lane,) = Road.of(drawn()).priors.lanes
    assert np.array([lane.left, lane.right]) == pytest.approx(
        np.array([[(-12, 0), (1, 0)], [(-12, -4), (-3, -4)]]), abs=0.2
    )
    assert (lane.arm, lane.movements) == (MARKUP, ["left", "straight"])

    page.keyboard.press("3")
    expect(page.get_by_role("button", name="Lane")).to_be_disabled()
    page.keyboard.press("c")
    with saving(page):
        click(page, (100, 200), (200, 200), (180, 260), (100, 200))
    page.keyboard.press("g")
    with saving(page):
        drag(page, (300, 50), (312, 80))
    press(page, "Shift+ArrowRight")
    page.keyboard.press("o")
    click(page, (400, 100), (440, 100), (440, 140), (400, 140))
    press(page, "Enter")
    site = drawn()
    own = Road.of(site).priors.views["cam2"]
    assert np.array(own.crosswalks) == pytest.approx(np.array([[(100, 200), (200, 200), (180, 260)]]), abs=1)
    assert [region.box for region in own.signal_regions] == [pytest.approx((305, 50, 317, 80), abs=1)]
    assert read_occluders(site.cameras[2])[102:138, 402:438].all()

    # Bob has not seen that Ada moves the region once more.
    bob = Person(manifest, "priors", "Bob")
    click(page, (0, 0))
    page.keyboard.press("v")
    click(page, (310, 65))
    press(page, "ArrowDown")
    bob.save({key: None for key, shape in bob.state["shapes"].items() if shape["kind"] == "signal_region"})
    with saving(page):
        page.get_by_role("button", name="Keep Ada").click()
    expect(page.locator(".notice")).to_have_count(0)
    assert Road.of(drawn()).priors.views["cam2"].signal_regions[0].box == pytest.approx((305, 51, 317, 81), abs=1)
