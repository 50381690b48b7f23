"""The Calibration page in Chromium."""

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from rise_ray.cli import app
from rise_ray.recordings.manifest import read_manifest
from tests.review.helpers import on_screen, saving
from tests.review.sites import POINTS, UTM, scene, uncalibrate

NEW_SITE = """\
# Filmed on a Tuesday.
intersections:
- id: junction  # by the bakery
  cameras:
  - {id: cam0, image_size: [640, 360]}
  - id: cam1
    image_size: [640, 360]  # not cropped
  recordings:
  - {id: r0, fps: 5, views: {cam0: {video: cam0.mp4}, cam1: {video: cam1.mp4}}}
"""


@pytest.fixture
def site(tmp_path_factory):
    true = uncalibrate(manifest := scene(tmp_path_factory))
    manifest.write_text(NEW_SITE)
    return manifest, true


def click(page, side, pixel):
    page.mouse.click(*on_screen(page.locator(".images .viewer canvas:not(.magnifier)").nth(side), pixel))


def save(page):
    page.keyboard.press("s")
    expect(page.get_by_role("button", name="In the manifest")).to_be_visible()


def test_clicks_on_an_aerial_picture_give_a_manifest_that_passes_the_check(site, serve, visit, tmp_path):
    def above(point):
        return 240 + 10 * point[0], 200 - 10 * point[1]

    (manifest, true), rng = site, np.random.default_rng(0)
    PIL.Image.new("RGB", (480, 400), "grey").save(tmp_path / "aerial.png")
    page = visit(serve(manifest), "calibration")
    expect(page.locator(".points")).to_contain_text("No points yet")
    page.locator("input[type=file]").set_input_files(tmp_path / "aerial.png")
    expect(page.locator(".hint")).to_contain_text("Click two points")
    click(page, 1, above((-20, -15)))
    click(page, 1, above((20, 15)))
    page.get_by_label("Metres between").fill("50 m")
    with saving(page):
        page.keyboard.press("Enter")

    for key, camera in (("1", "cam0"), ("2", "cam1")):
        page.keyboard.press("Escape")
        page.keyboard.press(key)
        expect(page.locator(".caption").first).to_have_text(camera)
        pixels, inside = true[camera].project(POINTS)
        pixels += rng.normal(0.5, 0.3, pixels.shape)
        with saving(page):
            for point, pixel in zip(POINTS[inside], pixels[inside], strict=True):
                click(page, 0, pixel)
                click(page, 1, above(point))
        if camera == "cam0":
            with saving(page):
                for _ in range(5):
                    page.keyboard.press("Shift+ArrowUp")
            expect(page.locator(".solution")).to_contain_text(f"Point {inside.sum()} contradicts the others")
            with saving(page):
                for _ in range(5):
                    page.keyboard.press("Control+z")
            expect(page.locator(".solution")).not_to_contain_text("contradicts")
        expect(page.locator(".metrics")).to_contain_text("root mean square")
        save(page)

    seen = true["cam0"].project(POINTS)[1] | true["cam1"].project(POINTS)[1]
    expect(page.locator(".points tbody tr")).to_have_count(int(seen.sum()))
    assert all(line[line.index("#") :] in manifest.read_text() for line in NEW_SITE.splitlines() if "#" in line)
    for camera in read_manifest(str(manifest)).intersections[0].cameras:
        assert camera.calibration().centre == pytest.approx(true[camera.id].centre, abs=0.7)
    checked = CliRunner().invoke(app, ["check", str(manifest)])
    assert (checked.exit_code, "2 calibrated" in checked.output, "Warning" in checked.output) == (0, True, False)


SURVEYS = {
    "P1, 12.5, 30, 2": None,
    "Junction survey\nsep=;\n\nPoint;Northing;Easting;Elevation;Code\nP1;30;12,5;2;7": None,
    "Z (m)\tX (m)\tY (m)\tName\n2\t12.5\t30\tP1": None,
    "No.,Code,Point,E,N,H\n1,7,P1,12.5,30,2": None,
    '"P1","12,5","30","2"': None,
    "Point Easting [m] Northing [m] Height [m]\nP1 12.5 30 2": None,
    "Name;X;Y;Z\nP1;0,012.5;0.030,0;2": None,
    "P1, 12.5, 30, 2\nTotal, 12.5, 30, 2\nMean (m), 12.5, 30, 2\nCount: 1": None,
    "No.;Point;E;N;H\nSub-total;;1;2;3\n1;P1;12,5;30;2\n2;MAX.;12,5;30;2\nGRAND TOTAL:;1;12,5;30;2": None,
    "Total station, 1, 2\nTotal station, 3, 4": "another point is named Total station",
    "Total, 12.5, 30, 2": "There is no point here",
    "a&amp;b, 1, 2\nP1, 12.5, 30, 2": "Line 1: write a name",
    "x, y, z\n12, 30, 2": "Line 2: write a name",
    "Point, X, Y, Code\nP1, 12.5, 30, 7": "unclear what 7 is",
    "P1,12,5,30,2": "unclear what 2 is",
    "Point name East North Height\nP1 12.5 30 2": "part the columns with commas",
    "Point, Lat, Lon\nP1, 48.1, 11.5": "latitudes",
}


def test_a_survey_is_read_by_its_heading_or_refused(site, serve, visit):
    read = """async (text) => {
        const { parseSurveyTable } = await import("./calibration/table-parser.js");
        try { return parseSurveyTable(text); } catch (error) { return error.message; }
    }"""
    page = visit(serve(site[0]), "calibration")
    for text, problem in SURVEYS.items():
        found = page.evaluate(read, text)
        assert problem in found if problem else found == [{"name": "P1", "xy": [12.5, 30], "z": 2}], text


def test_it_opens_on_the_camera_to_do_and_a_refused_edit_is_not_hidden_by_the_next(tmp_path_factory, serve, visit):
    uncalibrate(manifest := scene(tmp_path_factory), slice(1, 2))
    page = visit(serve(manifest), "calibration")
    expect(page.locator(".caption").first).to_have_text("cam1")
    expect(page.locator(".images .empty")).to_contain_text("in a calibrated view")
    page.evaluate("""async () => {
        const { EditLog } = await import("./edit-queue.js");
        const log = new EditLog("calibration", { intersection: "junction" });
        const point = { kind: "point", name: "1" };
        await Promise.allSettled(["wrong/a", "point/a"].map((key) => log.saveEdit({ entries: { [key]: point } })));
    }""")
    expect(page.locator("#saved")).to_have_text("Not saved: 1 refused")
    page.errors.clear()


def test_a_survey_is_pasted_or_typed_and_bad_numbers_are_refused(site, serve, visit):
    manifest, true = site
    pixels, inside = true["cam0"].project(POINTS)
    pixels, points = pixels[inside][:8] + 0.5, POINTS[inside][:8] + UTM
    page = visit(serve(manifest), "calibration")
    page.keyboard.press("l")
    survey = page.get_by_label("Surveyed points")
    for text, problem in {
        "513001.5, 5403002.5, 250.1": "Line 1: write a name",
        "a, 1, 2\n\nb, 1": "Line 3",
        "a, 1, 2\na, 3, 4": "another point is named a",
    }.items():
        survey.fill(text)
        page.keyboard.press("Control+Enter")
        expect(page.locator("dialog .error")).to_contain_text(problem)
    rows = [f'"<b>{index}";{y};{x};{z};kerb'.replace(".", ",") for index, (x, y, z) in enumerate(points[1:])]
    survey.fill("\r\n".join(["Point;Northing;Easting;Height;Code", *rows, ";;;;"]))
    with saving(page):
        page.keyboard.press("Control+Enter")
    with saving(page):
        for pixel in pixels[1:]:
            click(page, 0, pixel)
            page.keyboard.press("n")
        click(page, 0, pixels[0])
    page.keyboard.press("t")
    page.keyboard.type("12,5 3")
    page.keyboard.press("Enter")
    expect(page.locator("#toasts")).to_contain_text("write it as x, y")
    page.keyboard.press("t")
    page.keyboard.type(" ".join(f"{value:.3f}" for value in points[0]))
    with saving(page):
        page.keyboard.press("Enter")
    expect(page.locator(".points tbody tr").first).to_contain_text("<b>0")
    expect(page.locator(".points tbody .success")).to_have_count(len(points))
    save(page)
    after = read_manifest(str(manifest)).intersections[0]
    assert after.cameras[0].calibration().centre - UTM == pytest.approx(true["cam0"].centre, abs=0.5)
    assert after.ground_z == UTM[2]
