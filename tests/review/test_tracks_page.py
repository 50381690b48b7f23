"""The Tracks page in a real browser."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from rise_ray import api
from rise_ray.formats.rigs import Rig
from rise_ray.formats.tracks import Observations
from rise_ray.recordings.manifest import read_manifest
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings
from tests.pipeline.helpers import contents, edited, quick
from tests.review.helpers import on_screen, saving
from tests.review.tracking import IDS, Page, clear_cars, published, questions


def go(page, frame):
    page.keyboard.press("g")
    page.get_by_label("Go to frame").fill(str(frame))
    page.keyboard.press("Enter")
    shows(page, frame)


def shows(page, frame):
    views = page.locator("canvas[data-camera]")
    expect(page.locator(f"canvas[data-camera][data-frame='{frame}']")).to_have_count(views.count())


def press(page, key):
    with saving(page):
        page.keyboard.press(key)


def above(page, site, x, y):
    """Where a place lies in the window, in the bird's-eye view."""
    return on_screen(page.locator("canvas[data-plan]"), (x - site.region.x[0] + 4, site.region.y[1] + 4 - y))


def drag(page, start, end):
    with saving(page):
        page.mouse.move(*start)
        page.mouse.down()
        page.mouse.move(*end, steps=3)
        page.mouse.up()


def select(page, site, row):
    go(page, row.frame[0])
    page.mouse.click(*above(page, site, row.x[0], row.y[0]))
    expect(page.locator(".inspector")).to_contain_text(f"Track {row.track_id[0]}")
    expect(page.get_by_label("length")).to_have_value(f"{row.length[0]:.2f}")


def central(car):
    row = int(np.hypot(car.x, car.y).argmin().clip(12, len(car) - 13))
    return car[row : row + 1]


@pytest.fixture
def site(run):
    return read_manifest(str(run.inputs / "north/manifest.yaml")).intersections[0]


def test_corrections_in_the_page_change_the_shards(run, site, serve, visit):
    before, asked, held_out = published(run.out), questions(run.out, "train"), contents(run.out, "shards/test")
    seen = Observations.read(str(run.out / "observations/north/r0.parquet"))
    grid = np.rint(seen.boxes() * 1000 / (640, 360, 640, 360))
    refs = np.array([ref for question in asked.values() if question.scope == "dynamic" for ref in question.refs])
    named = seen.track_id[(np.abs(grid[:, None] - refs).max(2) <= 1).any(1) & (seen.category == "car")]
    doomed = before[before.track_id == np.bincount(named).argmax()]
    car = next(car for car in clear_cars(before) if car.track_id[0] != doomed.track_id[0])
    row, page = central(car), visit(serve(run.out), "tracks")
    frame = int(row.frame[0])

    select(page, site, row)
    press(page, "Shift+w")
    press(page, "q")
    with saving(page):
        page.get_by_label("length").fill("5.5")
        page.keyboard.press("Enter")
    press(page, "2")
    press(page, "3")
    expect(page.get_by_label("Category")).to_have_value("bus")
    press(page, "Control+z")
    expect(page.get_by_label("Category")).to_have_value("truck")
    go(page, frame + 10)
    later = car[car.frame == frame + 10]
    press(page, "k")
    select(page, site, central(doomed))
    press(page, "Delete")

    run.again()
    after = published(run.out)
    rows = after[after.track_id == car.track_id[0]]
    at = rows[rows.frame == frame]
    assert (at.x[0], at.y[0]) == pytest.approx((row.x[0] + np.cos(row.yaw[0]) / 2, row.y[0] + np.sin(row.yaw[0]) / 2))
    assert np.sin(at.yaw[0] - row.yaw[0]) == pytest.approx(np.sin(np.radians(1)))
    assert set(zip(rows.length, rows.category, strict=True)) == {(5.5, "truck")}
    ends = np.array([at.x[0] - row.x[0], rows.x[rows.frame == frame + 10][0] - later.x[0]])
    assert (rows.x - car.x)[rows.frame == frame + 5] == pytest.approx(ends.mean())
    assert doomed.track_id[0] not in after.track_id
    gone = grid[seen.track_id == doomed.track_id[0]]
    now = np.array([ref for q in questions(run.out, "train").values() if q.scope == "dynamic" for ref in q.refs])
    assert len(now)
    assert np.abs(gone[:, None] - now).max(2).min() > 1
    assert contents(run.out, "shards/test") == held_out


def test_the_mouse_moves_turns_and_adds_and_tracks_split_and_merge(run, site, serve, visit):
    car, page, server = clear_cars(published(run.out))[0], visit(serve(run.out), "tracks"), Page(run.out)
    row, rig = central(car), Rig.read(str(run.out / "rigs/north/r0.json"))
    frame, name, centre = int(row.frame[0]), str(row.track_id[0]), np.r_[row.x, row.y, row.z]

    def cuboid(track, frame):
        server.look()
        return next(one for one in server.service.frame(IDS, frame)["cuboids"] if one["track"] == track)

    select(page, site, row)
    camera = next(camera for camera in site.cameras if rig.calibration(camera).project(centre)[1])
    canvas = page.locator(f"canvas[data-camera={camera.id}]")
    pixels = rig.calibration(camera).project(np.array([centre, centre + np.array([1.5, -1, 0])]))[0] + 0.5
    drag(page, *(on_screen(canvas, pixel) for pixel in pixels))
    moved = cuboid(name, frame)
    assert (moved["x"], moved["y"]) == pytest.approx((centre[0] + 1.5, centre[1] - 1), abs=0.3)

    middle = np.array(above(page, site, moved["x"], moved["y"]))
    metre, ahead = (
        above(page, site, moved["x"] + 1, 0)[0] - middle[0],
        np.array([np.cos(row.yaw[0]), -np.sin(row.yaw[0])]),
    )
    drag(page, middle + ahead * (metre * row.length[0] / 2 + 18), middle + np.array([0, -60]))
    assert cuboid(name, frame)["yaw"] == pytest.approx(np.pi / 2, abs=0.05)

    press(page, "x")
    number = max(track["number"] for track in server.look()["tracks"])
    expect(page.locator(".inspector")).to_contain_text(f"Track {number}")
    page.keyboard.press("m")
    expect(page.locator(".inspector")).to_contain_text(f"Merge {name} (car")
    press(page, "Enter")
    merged = next(track for track in server.look()["tracks"] if track["number"] == number)
    assert (merged["first"], merged["last"]) == (car.frame[0], car.frame[-1])

    go(page, 20)
    for key in "n3":
        page.keyboard.press(key)
    with saving(page):
        page.mouse.click(*above(page, site, 2, 3))
    expect(page.get_by_label("Category")).to_have_value("bus")
    go(page, 30)
    expect(page.locator(".state")).to_contain_text("Not in this frame")
    drag(page, above(page, site, 2, 3), above(page, site, 8, 3))
    added = next(track for track in server.look()["tracks"] if track["number"] == number + 1)
    assert (added["first"], added["last"]) == (20, 30)
    assert cuboid(added["name"], 25)["x"] == pytest.approx(5, abs=0.4)


def test_the_queue_the_sample_and_a_conflict(run, site, serve, visit):
    server, link = Page(run.out), serve(run.out)
    page, (clip,), queue = visit(link, "tracks", name="<b>Ada</b>"), server.shown["sample"], server.shown["queue"]
    page.keyboard.press("ArrowDown")
    expect(page.locator(".inspector")).to_contain_text(f"Track {queue[0]['track']}")
    shows(page, queue[0]["frame"])
    press(page, "Enter")
    expect(page.locator(".inspector")).to_contain_text(f"Track {queue[1]['track']}")
    expect(page.get_by_role("tab", name="Queue")).to_contain_text(str(len(queue) - 1))
    page.keyboard.press("Escape")

    row = central(clear_cars(published(run.out))[0])
    select(page, site, row)
    press(page, "u")
    expect(page.get_by_role("button", name="Unobservable")).to_have_attribute("aria-pressed", "true")
    go(page, clip[0])
    for frame in clip[1:3]:
        press(page, "v")
        shows(page, frame)
    page.keyboard.press("[")
    expect(page.locator(".verification")).to_have_text("Verified by <b>Ada</b>")
    expect(page.get_by_role("tab", name="Sample")).to_contain_text("2/20")
    assert list(server.look()["verified"]) == clip[:2]

    ben = Page(run.out, "Ben")
    press(page, "2")
    ben.correct("relabel", track=str(row.track_id[0]), category="bus")
    expect(page.get_by_role("tab", name="Edits")).to_contain_text("2 not applied")
    expect(page.get_by_label("Category")).to_have_value("car")
    with saving(page):
        page.locator("li", has_text="relabel as bus").get_by_role("button", name="Keep this").click()
    expect(page.get_by_label("Category")).to_have_value("bus")
    assert not any(edit["problem"] for edit in ben.look()["edits"])


def test_views_that_lack_something_say_so(in_process, serve, visit, tmp_path):
    scene = SceneSettings(id="north", seconds=3, fps=5, mount="fisheye", image_size=(480, 480))
    write_scene(scene, str(tmp_path / "in"))
    with edited(tmp_path / "in/manifest.yaml") as site:
        views = site["recordings"][0]["views"]
        del views["cam1"]["video"], site["cameras"][2]["intrinsics"], site["cameras"][2]["world_to_camera"]
        views["cam3"]["offset"] = 0.6
    api.track(tmp_path / "in/manifest.yaml", tmp_path / "out", quick("tracking.refine_rig=false"))
    link = serve(tmp_path / "out")
    page = visit(link, "tracks")
    captions = ["cam0", "cam1 · masks only", "cam2 · no calibration", "cam3 · not seen in this frame"]
    expect(page.locator(".views .caption")).to_have_text(captions)
    go(page, 8)
    expect(page.locator(".views .caption").last).to_have_text("cam3")

    seen = Observations.read(str(tmp_path / "out/observations/north/r0.parquet"))
    seen = seen[(seen.camera == "cam2") & (seen.frame == 8)]
    smallest = int((seen.x2 - seen.x1 + seen.y2 - seen.y1).argmin())
    page.mouse.click(*on_screen(page.locator("canvas[data-camera=cam2]"), seen.boxes()[smallest].reshape(2, 2).mean(0)))
    expect(page.locator(".state")).to_have_text("2D track in cam2")
    press(page, "Delete")

    shutil.rmtree(tmp_path / "out/work/markers")
    expect(visit(serve(tmp_path / "out"), "tracks").locator(".empty")).to_contain_text("no tracks yet")
