"""Negative evidence: views in which a track should be visible, but which have no mask at its position.

`first_step`, `mask_indices`, `poses` and `shape` are the attributes of `TrackHypothesis` with the same names.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from rise_ray.arrays import Bools, Floats, Ints
from rise_ray.jit import jit_kernel
from rise_ray.tracking.features.silhouette_planes import SilhouettePlanes
from rise_ray.tracking.features.silhouettes import EDGE_COUNT
from rise_ray.tracking.features.window_features import WindowFeatures
from rise_ray.tracking.fitting.shape_model import HEIGHT, LENGTH, WIDTH, X, Y, evaluate_ground
from rise_ray.tracking.fitting.silhouette_loss import is_ray_near_point

_DETECTABLE_SIZE_QUANTILE = 0.1  # of a view's mask sizes; the segmenter may miss smaller road users
_MIN_DETECTABLE_SIZE_RATIO = 0.8  # a missed detection's weight rises from 0 at this ratio to 1 at this ratio plus 1
_SILHOUETTE_AREA_RATIO = 0.4  # a typical silhouette's area, relative to (length + width) * height
_GATE_RADIUS_PER_MASK_SIZE = 3
_COVERAGE_MARGIN_METRES = 0.1
_EXTRAPOLATION_SECONDS = 1.0  # beyond either end of a track
_STATIONARY_RADIUS_METRES = 1.0
_MIN_VELOCITY_STEPS = 3


class VisibilityModel(NamedTuple):
    """Where and when each view is expected to detect a road user."""

    has_image: Bools
    """(steps, views)."""
    visible_cells: Bools
    """(views, x, y): see `WindowFeatures`."""
    cell_size_metres: float
    detectable_size: Floats
    """(views,) radians: the smallest angular size that the segmenter reliably detects."""
    region_half_size: Floats
    """(2,) metres."""

    @classmethod
    def from_features(cls, features: WindowFeatures, stride: int) -> Self:
        """Build the model for `features.planes.subsample_steps(stride)`."""
        planes = features.planes
        detectable_sizes = []
        for view in range(len(planes.camera_centres)):
            sizes = planes.angular_size[(planes.view_index == view) & (planes.angular_size > 0)]
            detectable_sizes.append(np.quantile(sizes, _DETECTABLE_SIZE_QUANTILE) if len(sizes) else np.inf)
        return cls(
            has_image=np.take_along_axis(features.has_image, planes.select_frames(stride)[0], 0),
            visible_cells=features.visible_cells,
            cell_size_metres=features.signatures.spacing_metres,
            detectable_size=np.array(detectable_sizes),
            region_half_size=features.region_half_size,
        )


@jit_kernel
def count_missed_detections(
    planes: SilhouettePlanes,
    visibility: VisibilityModel,
    first_step: int,
    mask_indices: Ints,
    poses: Floats,
    shape: Floats,
) -> Floats:
    """Return (steps,) counts of the views in which no mask covers the track's centre, weighted by apparent size."""
    miss_counts = np.zeros(len(poses))
    view_count = mask_indices.shape[1]
    normals = planes.normals
    centre_rays = planes.centre_ray
    angular_sizes = planes.angular_size
    mask_offsets = planes.mask_offsets
    visible_cells = visibility.visible_cells
    size_metres = math.sqrt(_SILHOUETTE_AREA_RATIO * (shape[LENGTH] + shape[WIDTH]) * shape[HEIGHT])
    for row in range(len(poses)):
        step = first_step + row
        x = poses[row, X]
        y = poses[row, Y]
        cell_x = round(x / visibility.cell_size_metres) + visible_cells.shape[1] // 2
        cell_y = round(y / visibility.cell_size_metres) + visible_cells.shape[2] // 2
        if not (0 <= cell_x < visible_cells.shape[1] and 0 <= cell_y < visible_cells.shape[2]):
            continue
        z = evaluate_ground(planes.ground_coefficients, x, y)[0] + shape[HEIGHT] / 2
        for view in range(view_count):
            if mask_indices[row, view] >= 0:
                continue
            if not (visibility.has_image[step, view] and visible_cells[view, cell_x, cell_y]):
                continue
            dx = x - planes.camera_centres[view, 0]
            dy = y - planes.camera_centres[view, 1]
            dz = z - planes.camera_centres[view, 2]
            distance = math.sqrt(dx * dx + dy * dy + dz * dz)
            is_covered = False
            image_index = step * view_count + view
            for mask in range(mask_offsets[image_index], mask_offsets[image_index + 1]):
                gate_radius = _GATE_RADIUS_PER_MASK_SIZE * angular_sizes[mask] * distance
                if is_ray_near_point(centre_rays, mask, dx, dy, dz, gate_radius):
                    distance_outside = -1.0
                    for edge in range(EDGE_COUNT):
                        plane_distance = (
                            normals[mask, 0, edge] * dx + normals[mask, 1, edge] * dy + normals[mask, 2, edge] * dz
                        )
                        distance_outside = max(distance_outside, plane_distance)
                    is_covered |= distance_outside < _COVERAGE_MARGIN_METRES
            if not is_covered:
                size_ratio = size_metres / distance / visibility.detectable_size[view]
                miss_counts[row] += min(max(size_ratio - _MIN_DETECTABLE_SIZE_RATIO, 0.0), 1.0)
    return miss_counts


@jit_kernel
def compute_birth_death_cost(
    planes: SilhouettePlanes,
    visibility: VisibilityModel,
    first_step: int,
    mask_indices: Ints,
    poses: Floats,
    shape: Floats,
) -> float:
    """Count the steps beyond both ends of the track at which its extrapolated position has a missed detection.

    False positives start and end in visible areas, and real road users do not. A track that is stationary at one end is
    extrapolated for as many steps as it was stationary, and for at least `_EXTRAPOLATION_SECONDS`.
    """
    cost = 0.0
    last_row = len(poses) - 1
    extrapolation_steps = _EXTRAPOLATION_SECONDS / planes.step_seconds
    for end_row, direction in ((0, -1), (last_row, 1)):
        stationary_steps = 0
        while stationary_steps < last_row:
            row = end_row - direction * stationary_steps
            distance = math.hypot(poses[row, X] - poses[end_row, X], poses[row, Y] - poses[end_row, Y])
            if not distance < _STATIONARY_RADIUS_METRES:
                break
            stationary_steps += 1
        velocity_steps = min(max(stationary_steps, _MIN_VELOCITY_STEPS), last_row)
        remaining_steps = first_step if direction < 0 else len(visibility.has_image) - first_step - len(poses)
        positions = np.empty((min(max(stationary_steps, round(extrapolation_steps)), remaining_steps), 2))
        start_step = first_step - len(positions) if direction < 0 else first_step + len(poses)
        for index in range(len(positions)):
            factor = min(abs(start_step + index - first_step - end_row), extrapolation_steps) / max(velocity_steps, 1)
            for axis in range(2):
                displacement = poses[end_row, axis] - poses[end_row - direction * velocity_steps, axis]
                positions[index, axis] = poses[end_row, axis] + factor * displacement
        no_masks = np.full((len(positions), mask_indices.shape[1]), -1)
        for miss_count in count_missed_detections(planes, visibility, start_step, no_masks, positions, shape):
            cost += min(miss_count, 1.0)
    return cost
