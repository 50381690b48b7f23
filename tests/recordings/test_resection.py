"""Cameras from clicks: how near they come to the truth, and when the points are refused."""

from dataclasses import replace

import numpy as np
import pytest

from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.resection import Optics, UndeterminedError, resect
from tests.recordings.clicks import SIZE, clicks

LENSES = pytest.mark.parametrize("lens", ["pinhole", "fisheye"])


@LENSES
def test_a_simulated_camera_is_recovered_from_noisy_clicks_on_a_flat_road(lens):
    cases = [(case := clicks(lens, seed), case.solve()) for seed in range(6)]
    errors = np.array([case.errors(found.calibration) for case, found in cases])
    assert (np.median(errors, 0) < (0.3, 1.0, 2.5, 0.15)).all()
    assert not any(found.outliers.any() for _, found in cases)
    assert (errors[:, 0] < [3 * found.position_deviation for _, found in cases]).all()


@LENSES
def test_wrong_points_are_pointed_out_and_do_no_harm(lens):
    for seed in range(3):
        found = (case := clicks(lens, seed, wrong=2)).solve()
        assert np.flatnonzero(found.outliers).tolist() == [0, 1]
        assert case.errors(found.calibration)[3] < 0.25


def test_two_points_that_are_swapped_are_both_pointed_out():
    case = clicks("pinhole", 1)
    case.pixels[[3, 7]] = case.pixels[[7, 3]]
    assert np.flatnonzero(case.solve().outliers).tolist() == [3, 7]


@LENSES
def test_a_known_lens_is_kept_and_needs_four_points(lens):
    case = clicks(lens, 0)
    points = np.array([(-8, -8, 0), (8, -8, 0), (8, 8, 0), (-8, 8, 0.0)])
    found = replace(case, points=points, pixels=case.true.project(points)[0]).solve(known=True).calibration
    assert np.array_equal(found.intrinsics, case.true.intrinsics)
    assert np.array_equal(found.distortion, case.true.distortion)
    assert found.centre == pytest.approx(case.true.centre, abs=1e-3)


def test_utm_coordinates_with_heights_lose_nothing():
    case, origin = clicks("pinhole", 2), np.array([513_000, 5_403_000, 250])
    case.points[:3, 2] = 2, 4, 6
    case.pixels[:3] = case.true.project(case.points[:3])[0]
    near, far = case.solve().calibration, replace(case, points=case.points + origin).solve().calibration
    assert far.centre - origin == pytest.approx(near.centre, abs=1e-3)
    assert case.errors(near)[0] < 0.4


def _camera(focal, distortion, pitch, height):
    down, ahead = np.sin(np.radians(pitch)), np.cos(np.radians(pitch))
    turn = np.array([(1, 0, 0), (0, -down, -ahead), (0, ahead, -down)])
    pose = np.vstack([np.c_[turn, -turn @ (0, 0, height)], (0, 0, 0, 1)])
    return Calibration(SIZE, "pinhole", np.array([[focal, 0, 960], [0, focal, 540], [0, 0, 1.0]]), distortion, pose)


def _spread(camera, box=(100, 300, 1820, 1000)):
    rng = np.random.default_rng(0)
    pixels = np.stack(np.meshgrid(np.linspace(*box[::2], 4), np.linspace(*box[1::2], 3)), -1).reshape(-1, 2)
    return camera.on_plane(pixels, 0), pixels + rng.normal(0, 1, pixels.shape)


@pytest.mark.parametrize(("focal", "k1", "k2", "pitch"), [(5000, 0, 0, 10), (1100, -0.38, 0.14, 25), (600, 0, 0, 45)])
def test_long_wide_and_strongly_distorted_lenses(focal, k1, k2, pitch):
    true = _camera(focal, np.array([k1, k2, 0, 0]), pitch, 10)
    found = resect(*_spread(true), Optics(SIZE))
    assert not found.outliers.any()
    assert found.calibration.intrinsics[0, 0] == pytest.approx(focal, rel=0.03)
    assert found.calibration.distortion[0] == pytest.approx(k1, abs=0.04)


def test_the_solved_lens_has_a_ray_for_every_pixel():
    true = _camera(1000, np.array([-0.35, 0.0, 0, 0]), 30, 10)
    found = resect(*_spread(true, (500, 300, 1420, 800)), Optics(SIZE)).calibration
    assert np.isfinite(found.rays(np.array([(0, 0), SIZE], float))).all()


def test_points_that_do_not_determine_a_camera_say_why():
    true = _camera(1000, np.zeros(4), 25, 8)
    line = np.linspace((-8, 12, 0), (10, 40, 0), 8)
    points, pixels = _spread(true)
    but_one = np.vstack([line, (-10, 30, 0)])
    refused = {
        "5 of at least 6": (points[:5], pixels[:5]),
        "the points lie on one line": (line, true.project(line)[0]),
        "all points but one": (but_one, true.project(but_one)[0]),
        "mirrored": (points[:, [1, 0, 2]], pixels),
        "not degrees": (points / 1e5, pixels),
        "the focal length from the distance": _spread(_camera(1000, np.zeros(4), 90, 30)),
        "no camera fits": (points, np.random.default_rng(0).permutation(pixels)),
    }
    for reason, case in refused.items():
        with pytest.raises(UndeterminedError, match=reason):
            resect(*case, Optics(SIZE))
    with pytest.raises(UndeterminedError):
        resect(points, np.zeros_like(pixels), Optics(SIZE))
