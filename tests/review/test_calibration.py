"""From clicks and typed coordinates to the manifest, without a browser."""

import gzip
import io
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import yaml

from rise_ray import api
from rise_ray.config import Settings
from rise_ray.formats.rigs import Ground, Rig
from rise_ray.formats.tracks import Tracks
from rise_ray.pipeline.preflight import check_recordings
from rise_ray.recordings.manifest import read_manifest
from rise_ray.run_metadata import RunMetadata
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory
from tests.pipeline.helpers import quick
from tests.review.sites import POINTS, UTM, Person, scene, uncalibrate

METRES_A_PIXEL = 0.125


@pytest.fixture
def site(tmp_path_factory):
    """A manifest with no calibration, region or priors, and the true cameras."""
    manifest = scene(tmp_path_factory)
    return manifest, uncalibrate(manifest)


def clicked(true, camera, points=POINTS):
    pixels, inside = true[camera].project(points)
    entries = {f"point/p{index}": {"kind": "point", "name": str(index)} for index in range(len(points))}
    for index in np.flatnonzero(inside):
        pixel = (pixels[index] + 0.5).tolist()
        entries[f"click/p{index}/{camera}"] = {"kind": "click", "image_size": [640, 360], "pixel": pixel}
    return entries


def typed(points):
    return {f"place/p{i}": {"kind": "place", "xy": [x, y], "z": z} for i, (x, y, z) in enumerate(points.tolist())}


def aerial(person, degrees=0, colour="grey"):
    """The points on a picture that is turned against north."""
    PIL.Image.new("RGB", (400, 320), colour).save(content := io.BytesIO(), "TIFF")
    mark = person.client.post("/api/calibration/aerial", content=content.getvalue()).json()
    spots = (POINTS[:, 0] + 1j * POINTS[:, 1]) * np.exp(1j * np.radians(degrees)) / METRES_A_PIXEL
    entries = {
        "aerial": mark,
        "scale": {"kind": "scale", "picture": mark["picture"], "metres_per_pixel": METRES_A_PIXEL},
    }
    for index, spot in enumerate(spots):
        pixel = [200 + spot.real, 160 - spot.imag]
        entries[f"spot/p{index}"] = {"kind": "spot", "picture": mark["picture"], "pixel": pixel}
    return entries


def save(person, camera):
    return person.post("calibration/camera", camera=camera, shown=person.state["cameras"][camera]["key"])


def saved(manifest):
    return read_manifest(str(manifest)).intersections[0]


@pytest.mark.parametrize("remote", [False, True])
def test_a_utm_survey_gives_a_manifest_that_passes_the_check(site, remote, request):
    manifest, true = site
    before = manifest.read_bytes()
    if remote:
        bucket = request.getfixturevalue("s3")
        files.filesystem(bucket).put(str(manifest.parent), f"{bucket}/site", recursive=True)
        manifest = f"{bucket}/site/manifest.yaml"
    ada = Person(manifest, "calibration")
    ada.save(clicked(true, "cam0") | clicked(true, "cam1") | typed(POINTS + UTM))
    copies = [save(ada, camera).json()["copy"] for camera in ("cam0", "cam1")]
    assert files.read_bytes(copies[0]) == before
    after = saved(manifest)
    assert (after.ground_z, after.region.centre) == (250, pytest.approx(UTM[:2], abs=2))
    for camera in after.cameras[:2]:
        assert camera.calibration().centre - UTM == pytest.approx(true[camera.id].centre, abs=0.15)
    assert [camera["saved"] for camera in ada.look()["cameras"].values()] == [True, True, False]
    assert not check_recordings(read_manifest(str(manifest)))


def test_two_surveyed_points_tie_the_aerial_picture_to_their_coordinates(site):
    manifest, true = site
    ada, places = Person(manifest, "calibration"), typed(POINTS + UTM)
    state = ada.save(clicked(true, "cam0") | aerial(ada, degrees=35) | {"place/p0": places["place/p0"]})
    assert ("not tied" in state["notes"][0], state["cameras"]["cam0"]["solution"]) == (True, None)
    state = ada.save({"place/p11": places["place/p11"]})
    assert (state["notes"], state["metresPerPixel"]) == ([], pytest.approx(METRES_A_PIXEL))
    assert np.array([point["place"] for point in state["points"]]) == pytest.approx(POINTS + UTM, abs=1e-3)


def test_a_mistyped_utm_coordinate_is_named_and_does_no_harm(site):
    places = POINTS + UTM
    places[4, 1] /= 10
    state = Person(site[0], "calibration").save(clicked(site[1], "cam0") | typed(places))
    assert "are not used: 4." in state["notes"][0]
    assert state["cameras"]["cam0"]["solution"]["centre"] - UTM == pytest.approx(site[1]["cam0"].centre, abs=0.15)


def test_a_new_camera_is_kept_in_the_coordinates_of_the_calibrated_ones(tmp_path_factory):
    true = uncalibrate(manifest := scene(tmp_path_factory), slice(1))
    ada, before = Person(manifest, "calibration"), saved(manifest)
    state = ada.save(clicked(true, "cam0") | aerial(ada, degrees=35))
    assert state["cameras"]["cam0"]["strangers"] == ["the camera 'cam1'", "the camera 'cam2'", "the priors' file"]
    clicks = ada.save(clicked(true, "cam1"))["cameras"]["cam1"]["clicks"]
    taken = dict(zip(clicks, ada.post("priors/lift", list(clicks.values()), camera="cam1").json(), strict=True))
    state = ada.save({f"place/{point}": {"kind": "place", "xy": taken[point][:2]} for point in list(taken)[::4]})
    assert (state["cameras"]["cam0"]["strangers"], save(ada, "cam0").status_code) == ([], 200)
    after = saved(manifest)
    assert after.cameras[0].calibration().centre == pytest.approx(true["cam0"].centre, abs=0.15)
    assert (after.region, after.cameras[1:]) == (before.region, before.cameras[1:])


def test_a_lens_that_the_manifest_knows_is_kept_to_the_digit(tmp_path_factory):
    before = saved(manifest := scene(tmp_path_factory)).cameras[0]
    ada = Person(manifest, "calibration")
    ada.save(clicked({"cam0": before.calibration()}, "cam0") | typed(np.add(POINTS, (0.5, 0, 0))))
    assert save(ada, "cam0").status_code == 200
    after = saved(manifest).cameras[0]
    assert after.model_copy(update={"world_to_camera": before.world_to_camera}) == before
    assert after.calibration().centre - before.calibration().centre == pytest.approx((0.5, 0, 0), abs=1e-3)


def test_the_wrong_kind_of_lens_is_pointed_out(tmp_path_factory):
    true = uncalibrate(manifest := scene(tmp_path_factory, "fisheye"))
    ada = Person(manifest, "calibration")
    assert "A fisheye lens fits" in ada.save(clicked(true, "cam0") | typed(POINTS))["cameras"]["cam0"]["advice"][0]
    ada.save({"lens/cam0": {"kind": "lens", "lens": "fisheye"}})
    assert (save(ada, "cam0").status_code, saved(manifest).cameras[0].lens) == (200, "fisheye")
    refused = ada.send(body={"entries": {"lens/cam0": {"kind": "lens", "lens": "fisheye", "distortion": [0] * 5}}})
    assert "give 4 for a fisheye" in refused.json()["error"]


def test_nothing_that_a_person_has_not_seen_is_saved_or_replaced(site):
    manifest, true = site
    ada = Person(manifest, "calibration")
    ada.save(clicked(true, "cam0") | typed(POINTS))
    bob = Person(manifest, "calibration", "Bob")
    bob.save(typed(POINTS * 1.01))
    assert "has just changed" in save(ada, "cam0").json()["error"]
    state = ada.save({"place/p3": {"kind": "place", "xy": [1, 2]}})
    assert [rival["by"][:3] for rival in state["conflicts"]["place/p3"]["rivals"]] == ["Bob", "Ada"]
    assert not saved(manifest).cameras[0].calibrated


def test_clicks_on_an_earlier_aerial_picture_are_listed_and_not_used(site):
    ada = Person(site[0], "calibration")
    ada.save(clicked(site[1], "cam0") | aerial(ada))
    state = ada.save({"aerial": aerial(ada, colour="red")["aerial"]})
    assert (len(state["unapplied"]), state["cameras"]["cam0"]["solution"]) == (len(POINTS) + 1, None)
    ada.undo()
    assert ada.state["cameras"]["cam0"]["solution"]["centre"] == pytest.approx(site[1]["cam0"].centre, abs=0.15)
    assert "not a readable picture" in ada.client.post("/api/calibration/aerial", content=b"%PDF").json()["error"]


def test_a_linked_manifest_stays_linked_and_a_zipped_one_is_left_alone(site):
    manifest, true = site
    link, zipped = manifest.with_name("link.yaml"), manifest.with_name("zipped.yaml.gz")
    zipped.write_bytes(content := gzip.compress(manifest.read_bytes()))
    link.symlink_to(manifest)
    manifest.chmod(0o640)
    (ada := Person(link, "calibration")).save(clicked(true, "cam0") | typed(POINTS))
    assert Path(save(ada, "cam0").json()["copy"]).stat().st_mode == manifest.stat().st_mode == 0o100640
    assert (link.is_symlink(), saved(manifest).cameras[0].calibrated) == (True, True)
    lines = save(Person(zipped, "calibration"), "cam0").json()["error"].split("\n\n")[1]
    assert yaml.safe_load(lines)["world_to_camera"] == list(map(list, saved(manifest).cameras[0].world_to_camera))
    assert zipped.read_bytes() == content


def test_on_a_run_priors_go_through_the_refined_rig_until_a_camera_is_calibrated_again(tmp_path_factory, tmp_path):
    def height():
        return Person(tmp_path, "priors").post("priors/lift", [[320, 250]], camera="cam1").json()[0][2]

    manifest, folder = scene(tmp_path_factory), RunDirectory(str(tmp_path))
    before = saved(manifest)
    RunMetadata(manifests=[str(manifest)], manifest=read_manifest(str(manifest)), settings=Settings()).write(folder)
    raised = Ground(origin=(0, 0), coefficients=(0.4, 0, 0, 0, 0, 0))
    Rig(cameras=Rig.of(before).cameras, ground=raised).write(folder.rig(before.id, "r0"))
    assert height() == pytest.approx(0.4)

    Person(manifest, "calibration", "Bob").save(clicked({"cam0": before.cameras[0].calibration()}, "cam0"))
    (ada := Person(tmp_path, "calibration")).save(typed(POINTS * 1.01))
    assert save(ada, "cam0").json()["copy"].startswith(str(tmp_path / "reviews"))
    assert saved(manifest).cameras[0].calibration().centre == pytest.approx(
        before.cameras[0].calibration().centre * 1.01, abs=1e-3
    )
    assert height() == pytest.approx(0, abs=1e-3)

    manifest.unlink()
    assert "cannot be read from here" in save(ada, "cam0").json()["error"]


@pytest.mark.slow
def test_a_new_site_is_tracked_with_cameras_from_noisy_clicks(run, tmp_path):
    manifest, rng = run.inputs / "south/manifest.yaml", np.random.default_rng(0)
    true, ada = uncalibrate(manifest), Person(manifest, "calibration", site="south")
    for camera in true:
        entries = clicked(true, camera)
        for mark in entries.values():
            if "pixel" in mark:
                mark["pixel"] = rng.normal(mark["pixel"], 0.5).tolist()
        ada.save(entries | typed(POINTS + UTM))
        assert save(ada, camera).status_code == 200
    assert not api.track(manifest, tmp_path / "new", quick("windows.seconds=30")).failures
    old, new = (Tracks.read(str(out / "tracks/south/r0.parquet")) for out in (run.out, tmp_path / "new"))
    gaps = np.hypot(old.x[:, None] - new.x + UTM[0], old.y[:, None] - new.y + UTM[1])
    assert np.median(np.where(old.frame[:, None] == new.frame, gaps, np.inf).min(1)) < 0.3
