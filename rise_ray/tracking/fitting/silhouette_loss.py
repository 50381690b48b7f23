"""Scores how well one mask matches a shape at a pose. `gauss_newton` minimizes the same Cauchy loss."""

import math

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.jit import jit_kernel, jit_kernel_without_allocation
from rise_ray.tracking.features.silhouette_planes import SilhouettePlanes
from rise_ray.tracking.features.silhouettes import EDGE_COUNT
from rise_ray.tracking.fitting.shape_model import (
    FIXED_PARAMETERS,
    HEIGHT,
    LENGTH,
    RESIDUAL,
    TOLERANCE,
    WORKSPACE_ROW_COUNT,
    YAW,
    X,
    Y,
    evaluate_ground,
    evaluate_support_function,
)

MIN_OVERSHOOT_WEIGHT = 0.02  # for a shape that extends beyond an occluded edge: only enough to break ties
NO_MATCH_SCORE = -9.0

# An edge's score at zero residual. A reliable edge scores 0 at a residual of 1.5 times the tolerance.
_RELIABLE_EDGE_SCORE = 1.2
_OCCLUDED_EDGE_SCORE = 0.2

_GATE_RADIUS_PER_DIAGONAL = 0.6
_GATE_MARGIN_METRES = 0.5


@jit_kernel
def allocate_workspace() -> Floats:
    """Return an uninitialized output buffer for `evaluate_support_function`."""
    return np.empty((WORKSPACE_ROW_COUNT, EDGE_COUNT), np.float32)


@jit_kernel_without_allocation
def estimate_velocity(poses: Floats, row: int, step_seconds: float) -> tuple[float, float, float]:
    """Return the change of x, y and yaw per second at `poses[row]`, by central difference where possible."""
    previous_row = max(row - 1, 0)
    next_row = min(row + 1, len(poses) - 1)
    inverse_seconds = 1 / (max(next_row - previous_row, 1) * step_seconds)
    return (
        (poses[next_row, X] - poses[previous_row, X]) * inverse_seconds,
        (poses[next_row, Y] - poses[previous_row, Y]) * inverse_seconds,
        (poses[next_row, YAW] - poses[previous_row, YAW]) * inverse_seconds,
    )


@jit_kernel_without_allocation
def compute_relative_pose(
    camera_centres: Floats,
    ground_coefficients: Floats,
    view: int,
    time_offset: float,
    poses: Floats,
    row: int,
    step_seconds: float,
) -> tuple[tuple[float, float, float], tuple[float, float], float]:
    """Return `offset`, `ground_slope` and `yaw` for `evaluate_support_function`, relative to the camera of `view`.

    The pose is extrapolated to `time_offset` seconds after `poses[row]`.
    """
    velocity_x, velocity_y, yaw_rate = estimate_velocity(poses, row, step_seconds)
    x = poses[row, X] + velocity_x * time_offset
    y = poses[row, Y] + velocity_y * time_offset
    z, slope_x, slope_y = evaluate_ground(ground_coefficients, x, y)
    offset = (x - camera_centres[view, 0], y - camera_centres[view, 1], z - camera_centres[view, 2])
    return offset, (slope_x, slope_y), poses[row, YAW] + yaw_rate * time_offset


@jit_kernel_without_allocation
def compute_tolerance(offset: tuple[float, float, float], angular_noise: float, prior: Floats) -> float:
    """Return the Cauchy scale in metres: the model error in `prior`, and `angular_noise` radians at range `offset`."""
    squared_range = offset[0] ** 2 + offset[1] ** 2 + offset[2] ** 2
    return math.sqrt(prior[FIXED_PARAMETERS, TOLERANCE] ** 2 + angular_noise * angular_noise * squared_range)


@jit_kernel_without_allocation
def is_ray_near_point(rays: Floats, mask: int, dx: float, dy: float, dz: float, radius: float) -> bool:
    """Return whether `rays[mask]` passes within `radius` metres of the point (`dx`, `dy`, `dz`) from the camera."""
    depth = dx * rays[mask, 0] + dy * rays[mask, 1] + dz * rays[mask, 2]
    return bool(depth > 0 and dx * dx + dy * dy + dz * dz - depth * depth < radius * radius)


@jit_kernel_without_allocation
def compute_gate_radius(shape: Floats) -> float:
    """Return the distance in metres from the centre of `shape` within which its masks' centre rays pass."""
    return float(_GATE_RADIUS_PER_DIAGONAL * math.hypot(shape[LENGTH], shape[HEIGHT]) + _GATE_MARGIN_METRES)


@jit_kernel_without_allocation
def compute_silhouette_score(
    planes: SilhouettePlanes,
    mask: int,
    poses: Floats,
    row: int,
    shape: Floats,
    prior: Floats,
    tolerance_scale: float,
    workspace: Floats,
) -> float:
    """Score `mask` against `shape` at `poses[row]`, with the tolerance multiplied by `tolerance_scale`.

    The score is about 1 for a fully visible mask that fits, 0.2 for a mostly occluded one, and negative for another
    road user's mask. `workspace`, from `allocate_workspace`, is overwritten.
    """
    offset, ground_slope, yaw = compute_relative_pose(
        planes.camera_centres,
        planes.ground_coefficients,
        planes.view_index[mask],
        planes.time_offset[mask],
        poses,
        row,
        planes.step_seconds,
    )
    tolerance = tolerance_scale * compute_tolerance(offset, planes.angular_noise[mask], prior)
    gate_radius = compute_gate_radius(shape) + 2 * tolerance
    if not is_ray_near_point(planes.centre_ray, mask, offset[0], offset[1], offset[2] + shape[HEIGHT] / 2, gate_radius):
        return NO_MATCH_SCORE
    evaluate_support_function(planes.normals, mask, offset, ground_slope, yaw, shape, prior, workspace)
    float32 = np.float32
    edge_reliability = planes.edge_reliability
    inverse_tolerance = float32(1 / tolerance)
    for edge in range(EDGE_COUNT):
        reliability = edge_reliability[mask, edge]
        residual = workspace[RESIDUAL, edge] * inverse_tolerance
        weight = max(reliability, float32(MIN_OVERSHOOT_WEIGHT)) if residual > 0 else float32(1)
        # This series approximates the Cauchy loss, log(1 + residual ** 2), to 1% in the relevant range, and vectorizes.
        fourth_root = np.sqrt(np.sqrt(float32(1) + residual * residual))
        ratio = (fourth_root - float32(1)) / (fourth_root + float32(1))
        loss = weight * ratio * (float32(8) + float32(3.3) * ratio * ratio)
        workspace[RESIDUAL, edge] = reliability * float32(_RELIABLE_EDGE_SCORE - _OCCLUDED_EDGE_SCORE) - loss
    total = 0.0
    for edge in range(EDGE_COUNT):
        total += workspace[RESIDUAL, edge]
    return _OCCLUDED_EDGE_SCORE + total / EDGE_COUNT
