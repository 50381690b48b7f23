import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from rise_ray.recordings.calibration import Calibration

LENSES = st.sampled_from([("pinhole", 0), ("pinhole", 4), ("pinhole", 5), ("pinhole", 8), ("fisheye", 4)])
SEEDS = st.integers(0, 2**32)


def camera(lens, count, rng, origin=0.0):
    pose = np.eye(4)
    pose[:3, :3] = Rotation.random(random_state=rng).as_matrix()
    pose[:3, 3] = -pose[:3, :3] @ (rng.uniform(-30, 30, 3) + origin)
    fx, fy = rng.uniform(0.95, 1.05, 2) * (1400 if lens == "pinhole" else 800)
    spread = [0.1, 0.02, 0.002, 0.002, 0.005, 0.02, 0.01, 0.002] if lens == "pinhole" else [0.02, 0.002, 1e-4, 1e-5]
    distortion = (rng.uniform(-1, 1, len(spread)) * spread)[:count]
    return Calibration((1920, 1080), lens, np.array([[fx, 0, 950], [0, fy, 545], [0, 0, 1]]), distortion, pose)


@given(LENSES, SEEDS)
def test_projection_agrees_with_opencv(lens, seed):
    rng = np.random.default_rng(seed)
    ours = camera(*lens, rng)
    rotation, translation = ours.world_to_camera[:3, :3], ours.world_to_camera[:3, 3].copy()
    points = (
        np.c_[rng.uniform(-0.7, 0.7, (50, 2)), np.ones(50)] * rng.uniform(2, 90, (50, 1)) - translation
    ) @ rotation
    project = cv2.fisheye.projectPoints if lens[0] == "fisheye" else cv2.projectPoints
    theirs, _ = project(points[:, None], cv2.Rodrigues(rotation)[0], translation, ours.intrinsics, ours.distortion)
    assert ours.project(points)[0] == pytest.approx(theirs[:, 0], abs=1e-3)


@given(LENSES, SEEDS)
def test_rays_undo_projection_in_utm_with_a_sheared_rotation(lens, seed):
    rng = np.random.default_rng(seed)
    ours = camera(*lens, rng, origin=np.array([691e3, 5334e3, 500]))
    ours.world_to_camera[:3] = (np.eye(3) + rng.uniform(-0.05, 0.05, (3, 3))) @ ours.world_to_camera[:3]
    pixels = rng.uniform(0, (1919, 1079), (50, 2))
    found, inside = ours.project(ours.centre + 20 * ours.rays(pixels))
    assert found == pytest.approx(pixels, abs=0.01)
    assert inside.all()
    ground = ours.on_plane(pixels, ours.centre[2] - 8)
    assert np.array_equal(np.isnan(ground[:, 0]), ours.rays(pixels)[:, 2] >= 0)


def test_points_behind_the_camera_or_past_the_lenses_fold_are_not_in_the_image():
    intrinsics = np.array([[1000, 0, 960], [0, 1000, 540], [0, 0, 1.0]])
    barrel = Calibration((1920, 1080), "pinhole", intrinsics, np.array([-0.3, 0, 0, 0]), np.eye(4))
    assert barrel.project(np.array([[0.5, 0, 1], [1.8, 0, 1], [0, 0, -1]]))[1].tolist() == [True, False, False]
