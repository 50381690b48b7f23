"""Estimates static occluders: pixels onto which road users repeatedly project, but which masks almost never cover."""

from collections.abc import Sequence

import cv2
import numpy as np

from rise_ray.arrays import Bools, Floats
from rise_ray.formats.masks import Mask
from rise_ray.formats.rigs import Ground
from rise_ray.formats.runs import read_runs
from rise_ray.formats.tracks import cuboid_corners
from rise_ray.tracking.features.window_features import MAX_MASK_AREA_FRACTION
from rise_ray.tracking.fitting.shape_model import HEIGHT, WIDTH, YAW
from rise_ray.tracking.local_frame import LocalView
from rise_ray.tracking.track_state import TrackBatch

# The inner cuboid is the part of a cuboid that any vehicle fills.
_INNER_SIZE_FRACTIONS = np.array([0.8, 0.7, 0.55])  # of the length, width and height
_INNER_CENTRE_HEIGHT_FRACTION = 0.45

_MIN_TRAVEL_METRES = 2.0
_MIN_VEHICLE_WIDTH_METRES = 1.3  # cyclists and pedestrians do not fill their inner cuboid
_MIN_EXPECTED_COUNT = 3  # projections of a vehicle onto a pixel
_MAX_COVERED_FRACTION = 0.12  # of those projections; noisy mask boundaries sometimes cover an occluded pixel
_DILATION_KERNEL_PIXELS = 5  # makes an occluder adjacent to the masks that it truncates


def select_moving_vehicle_rows(tracks: TrackBatch) -> Bools:
    """Return which rows of `tracks.poses` are moving vehicles. A stationary one repeats its fit error in each frame."""
    first_positions = tracks.poses[tracks.row_offsets[:-1], :2]
    last_positions = tracks.poses[tracks.row_offsets[1:] - 1, :2]
    is_moving = np.linalg.norm(last_positions - first_positions, axis=1) > _MIN_TRAVEL_METRES
    is_vehicle = tracks.shapes[:, WIDTH] > _MIN_VEHICLE_WIDTH_METRES
    is_selected: Bools = (is_moving & is_vehicle).repeat(np.diff(tracks.row_offsets))
    return is_selected


def compute_inner_cuboids(tracks: TrackBatch, ground: Ground) -> Floats:
    """Return the corners (rows, 8, 3), in metres, of the inner cuboid on `ground` for each row of `tracks.poses`."""
    sizes = tracks.shapes[:, : HEIGHT + 1].repeat(np.diff(tracks.row_offsets), 0)
    centres = np.c_[tracks.poses[:, :2], _INNER_CENTRE_HEIGHT_FRACTION * sizes[:, HEIGHT]]
    corners = cuboid_corners(centres, sizes * _INNER_SIZE_FRACTIONS, tracks.poses[:, YAW])
    corners[..., 2] += ground.height(corners[..., 0], corners[..., 1])
    return corners


def estimate_occluder_mask(view: LocalView, corners: Floats, masks: Sequence[Mask]) -> Bools:
    """Return the (height, width) occluders of `view`, from inner cuboids' `corners` and `masks` of the same frames."""
    width, height = view.calibration.image_size
    expected_counts = np.zeros((height, width), np.uint16)
    image_points, in_image = view.calibration.project(corners)
    is_drawable = in_image.any(1) & (np.abs(image_points) < 2 * max(width, height)).all((1, 2))
    for points in image_points[is_drawable].round().astype(np.int32):
        top_left = np.maximum(points.min(0), 0)
        patch = expected_counts[top_left[1] : points[:, 1].max() + 1, top_left[0] : points[:, 0].max() + 1]
        patch += cv2.fillConvexPoly(np.zeros_like(patch), cv2.convexHull(points - top_left), 1).astype(np.uint16)
    runs = read_runs(masks, (width, height), f"camera {view.camera_id}")
    is_valid = runs.areas() < MAX_MASK_AREA_FRACTION * width * height
    starts, stops = runs.spans[is_valid.repeat(np.diff(runs.bounds))].T
    count_changes = np.bincount(starts, minlength=width * height + 1) - np.bincount(stops, minlength=width * height + 1)
    covered_counts = np.cumsum(count_changes[:-1]).reshape(width, height).T
    is_occluded = (expected_counts >= _MIN_EXPECTED_COUNT) & (covered_counts <= _MAX_COVERED_FRACTION * expected_counts)
    kernel = np.ones((_DILATION_KERNEL_PIXELS, _DILATION_KERNEL_PIXELS), np.uint8)
    occluders: Bools = cv2.dilate(is_occluded.astype(np.uint8), kernel) > 0
    return occluders
