"""Fits one shape, and a pose at each step, to all masks of a track by iteratively reweighted Gauss-Newton.

`mask_indices`, `poses`, `shape` and `prior` are the attributes of `TrackHypothesis` with the same names.
"""

import math

import numpy as np

from rise_ray.arrays import Floats, Ints
from rise_ray.jit import as_int64, jit_kernel, jit_kernel_without_allocation
from rise_ray.tracking.features.silhouette_planes import SilhouettePlanes
from rise_ray.tracking.features.silhouettes import EDGE_COUNT
from rise_ray.tracking.fitting.banded_solver import BAND_WIDTH, back_substitute, eliminate_poses, solve_corner
from rise_ray.tracking.fitting.motion_prior import add_motion_prior
from rise_ray.tracking.fitting.shape_model import (
    HEIGHT,
    MAXIMUM,
    MEAN,
    MINIMUM,
    POSE_SIZE,
    RESIDUAL,
    SHAPE_SIZE,
    STD_DEV,
    evaluate_support_function,
)
from rise_ray.tracking.fitting.silhouette_loss import (
    MIN_OVERSHOOT_WEIGHT,
    allocate_workspace,
    compute_relative_pose,
    compute_silhouette_score,
    compute_tolerance,
)

_EDGE_WEIGHT = 0.8  # below 1 because the errors of one mask's edges are correlated
_MASKS_PER_PRIOR_WEIGHT = 25  # errors are correlated over time, so the shape prior's weight grows with the mask count
_SHAPE_PRIOR_DEGREES_OF_FREEDOM = 8  # of a Student's t loss
_POSE_DAMPING = (0.3, 0.3, 2.0)  # for x, y and yaw; regularizes a pose that is otherwise unconstrained
_MAX_POSE_UPDATE = (2.0, 2.0, 0.4)  # metres, metres and radians per iteration
_CONVERGED_POSE_UPDATE = 0.01  # metres or radians
_TOLERANCE_DECAY = 0.6  # per iteration


@jit_kernel_without_allocation
def compute_cauchy_weights(
    edge_reliability: Floats, mask: int, tolerance: float, workspace: Floats, weights: Floats
) -> None:
    """Fill `weights` (EDGE_COUNT,) for the residuals of `mask` in `workspace`, at a scale of `tolerance` metres."""
    variance = np.float32(tolerance * tolerance)
    for edge in range(len(weights)):
        residual = workspace[RESIDUAL, edge]
        # Occlusion explains a shape that extends beyond an edge, but not one that ends before it.
        reliability = (
            max(edge_reliability[mask, edge], np.float32(MIN_OVERSHOOT_WEIGHT)) if residual > 0 else np.float32(1)
        )
        weights[edge] = np.float32(_EDGE_WEIGHT) * reliability / (variance + residual * residual)


@jit_kernel_without_allocation
def compute_weighted_dot(weights: Floats, left: Floats, left_row: int, right: Floats, right_row: int) -> float:
    """Return the sum of `weights * left[left_row] * right[right_row]` over the edges."""
    # Four independent accumulators shorten the dependency chain.
    sum_0 = np.float32(0)
    sum_1 = np.float32(0)
    sum_2 = np.float32(0)
    sum_3 = np.float32(0)
    for edge in range(0, EDGE_COUNT, 4):
        sum_0 += weights[edge] * left[left_row, edge] * right[right_row, edge]
        sum_1 += weights[edge + 1] * left[left_row, edge + 1] * right[right_row, edge + 1]
        sum_2 += weights[edge + 2] * left[left_row, edge + 2] * right[right_row, edge + 2]
        sum_3 += weights[edge + 3] * left[left_row, edge + 3] * right[right_row, edge + 3]
    return float(sum_0 + sum_1 + (sum_2 + sum_3))


@jit_kernel
def build_normal_equations(
    planes: SilhouettePlanes,
    mask_indices: Ints,
    poses: Floats,
    shape: Floats,
    prior: Floats,
    tolerance_scale: float,
    shared_count: int,
) -> tuple[Floats, Floats, Floats]:
    """Return the `band`, `border` and `corner` of `banded_solver`, with `shared_count` shared unknowns.

    The shape parameters are the first shared unknowns, and the entries of any others are zero. If `shared_count` is 0,
    the shape is constant.
    """
    band = np.zeros((POSE_SIZE * len(poses), BAND_WIDTH))
    border = np.zeros((POSE_SIZE * len(poses), shared_count + 1))
    corner = np.zeros((shared_count, shared_count + 1))
    workspace = allocate_workspace()
    weights = np.empty(EDGE_COUNT, np.float32)
    # Reading these fields once avoids reference counting in the loop.
    normals = planes.normals
    edge_reliability = planes.edge_reliability
    camera_centres = planes.camera_centres
    ground_coefficients = planes.ground_coefficients
    time_offsets = planes.time_offset
    angular_noise = planes.angular_noise
    free_shape_count = min(shared_count, SHAPE_SIZE)
    mask_count = 0
    for row in range(len(poses)):
        for view in range(mask_indices.shape[1]):
            mask = mask_indices[row, view]
            if mask < 0:
                continue
            mask_count += 1
            offset, ground_slope, yaw = compute_relative_pose(
                camera_centres, ground_coefficients, view, time_offsets[mask], poses, row, planes.step_seconds
            )
            evaluate_support_function(normals, mask, offset, ground_slope, yaw, shape, prior, workspace)
            tolerance = tolerance_scale * compute_tolerance(offset, angular_noise[mask], prior)
            compute_cauchy_weights(edge_reliability, mask, tolerance, workspace, weights)
            for i in range(POSE_SIZE + free_shape_count):
                gradient = compute_weighted_dot(weights, workspace, i, workspace, as_int64(RESIDUAL))
                if i < POSE_SIZE:
                    border[POSE_SIZE * row + i, shared_count] += gradient
                else:
                    corner[i - POSE_SIZE, shared_count] += gradient
                for j in range(i + 1):
                    hessian_entry = compute_weighted_dot(weights, workspace, i, workspace, j)
                    if i < POSE_SIZE:
                        band[POSE_SIZE * row + i, i - j] += hessian_entry
                    elif j < POSE_SIZE:
                        border[POSE_SIZE * row + j, i - POSE_SIZE] += hessian_entry
                    else:
                        corner[i - POSE_SIZE, j - POSE_SIZE] += hessian_entry
        for axis in range(POSE_SIZE):
            band[POSE_SIZE * row + axis, 0] += _POSE_DAMPING[axis]
    add_motion_prior(band, border, poses, shape, prior, planes.step_seconds)
    for i in range(free_shape_count):
        for j in range(i):
            corner[j, i] = corner[i, j]
        deviation = shape[i] - prior[MEAN, i]
        variance = prior[STD_DEV, i] ** 2 + deviation * deviation / _SHAPE_PRIOR_DEGREES_OF_FREEDOM
        prior_weight = (1 + mask_count / _MASKS_PER_PRIOR_WEIGHT) / variance
        corner[i, i] += prior_weight
        corner[i, shared_count] += prior_weight * deviation
    return band, border, corner


@jit_kernel
def fit_track(
    planes: SilhouettePlanes,
    mask_indices: Ints,
    poses: Floats,
    shape: Floats,
    prior: Floats,
    max_iterations: int,
    tolerance_scale: float,
    free_shape_count: int,
) -> None:
    """Optimize `poses` in place, and also `shape` if `free_shape_count` is `SHAPE_SIZE` rather than 0.

    The Cauchy scale is multiplied by `tolerance_scale`, which decays to 1 over the iterations.
    """
    for _ in range(max_iterations):
        band, border, corner = build_normal_equations(
            planes, mask_indices, poses, shape, prior, tolerance_scale, free_shape_count
        )
        eliminate_poses(band, border, corner)
        shape_update = solve_corner(corner)
        for i in range(free_shape_count):
            shape_update[i] = min(max(shape[i] + shape_update[i], prior[MINIMUM, i]), prior[MAXIMUM, i]) - shape[i]
            shape[i] += shape_update[i]
        pose_update = back_substitute(band, border, shape_update)
        largest_update = 0.0
        for row in range(len(poses)):
            for axis in range(POSE_SIZE):
                update = min(max(pose_update[POSE_SIZE * row + axis], -_MAX_POSE_UPDATE[axis]), _MAX_POSE_UPDATE[axis])
                poses[row, axis] += update
                largest_update = max(largest_update, abs(update))
        if tolerance_scale == 1 and largest_update < _CONVERGED_POSE_UPDATE:
            break
        tolerance_scale = max(1.0, _TOLERANCE_DECAY * tolerance_scale)


@jit_kernel
def compute_track_silhouette_scores(
    planes: SilhouettePlanes, mask_indices: Ints, poses: Floats, shape: Floats, prior: Floats
) -> Floats:
    """Return the silhouette score of each entry of `mask_indices` (steps, views), with 0 where there is no mask."""
    scores = np.zeros(mask_indices.shape)
    workspace = allocate_workspace()
    for row in range(len(poses)):
        for view in range(mask_indices.shape[1]):
            mask = mask_indices[row, view]
            if mask >= 0:
                scores[row, view] = compute_silhouette_score(planes, mask, poses, row, shape, prior, 1.0, workspace)
    return scores


@jit_kernel_without_allocation
def compute_size_prior_cost(shape: Floats, prior: Floats) -> float:
    """Return the negative log-likelihood of the length, width and height of `shape` under `prior`, 0 at its mean."""
    cost = 0.0
    for i in range(HEIGHT + 1):
        z_score = (shape[i] - prior[MEAN, i]) / prior[STD_DEV, i]
        cost += _SHAPE_PRIOR_DEGREES_OF_FREEDOM / 2 * math.log(1 + z_score**2 / _SHAPE_PRIOR_DEGREES_OF_FREEDOM)
    return cost
