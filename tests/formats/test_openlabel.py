import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rise_ray.formats.openlabel import write_openlabel
from rise_ray.formats.rigs import Rig
from rise_ray.formats.tracks import UNIT_CUBOID, Tracks
from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.importers.reader import read_calibrations
from rise_ray.recordings.manifest import read_manifest
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings


@pytest.fixture(scope="module", params=[("corners", 1), ("fisheye", 1), ("corners", 0)], ids=str)
def exported(request, tmp_path_factory):
    (mount, density), folder = request.param, tmp_path_factory.mktemp("scene")
    small = {"seconds": 0.3, "cameras": 1, "image_size": (320, 180), "video": False, "origin": (6e5, 5e6, 300)}
    site = read_manifest(write_scene(SceneSettings(mount=mount, density=density, **small), str(folder))).intersections[
        0
    ]
    tracks = Tracks.read(f"{folder}/truth.parquet")
    write_openlabel(f"{folder}/labels.json", site, site.recordings[0], Rig.of(site), tracks)
    return folder / "labels.json", site.cameras[0].calibration(), tracks


def test_cuboids_and_cameras_survive(exported):
    path, camera, tracks = exported
    labels = json.loads(path.read_text())["openlabel"]
    for frame, number, category, corners in zip(
        tracks.frame, tracks.track_id, tracks.category, tracks.corners(), strict=True
    ):
        values = labels["frames"][str(frame)]["objects"][str(number)]["object_data"]["cuboid"][0]["val"]
        assert Rotation.from_quat(values[3:7]).apply(UNIT_CUBOID * values[7:]) + values[:3] == pytest.approx(
            corners, abs=0.002
        )
        assert labels["objects"][str(number)]["type"] == category
    (found,) = read_calibrations(str(path))
    again = Calibration(found.image_size, found.lens, found.intrinsics, found.distortion, found.world_to_camera)
    pixels = np.array([[160.0, 90], [100, 120]])
    assert again.project(camera.centre + 9 * camera.rays(pixels))[0] == pytest.approx(pixels, abs=0.01)


def test_the_reference_library_accepts_it_and_finds_the_camera(exported):
    core, scl = (
        pytest.importorskip(f"vcd.{name}", reason="needs `pip install --no-deps vcd`") for name in ("core", "scl")
    )
    path, camera, tracks = exported
    labels = core.OpenLABEL()
    labels.load_from_file(str(path), validation=True)
    assert labels.get_num_objects() == len(set(tracks.track_id))
    assert scl.Scene(labels).get_transform("world", "cam0")[0] == pytest.approx(camera.world_to_camera, abs=1e-4)
    if camera.lens == "fisheye":  # the library writes OpenCV's fisheye model, but cannot project with it
        return
    local = np.array([[2.0], [1], [9], [1]])
    pixel = scl.Scene(labels).get_camera("cam0").project_points3d(local)[0][:2, 0]
    assert pixel == pytest.approx(camera.project(np.linalg.solve(camera.world_to_camera, local)[:3, 0])[0], abs=0.01)
