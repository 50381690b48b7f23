"""Extends a track backwards and forwards in time, one step at a time, over unassigned masks."""

from dataclasses import replace

import numpy as np

from rise_ray.arrays import Bools, Floats, Ints
from rise_ray.jit import as_int64, jit_kernel, jit_kernel_without_allocation
from rise_ray.tracking.features.silhouette_planes import SilhouettePlanes
from rise_ray.tracking.fitting.gauss_newton import fit_track
from rise_ray.tracking.fitting.shape_model import HEIGHT, POSE_SIZE, YAW, X, Y, evaluate_ground
from rise_ray.tracking.fitting.silhouette_loss import (
    allocate_workspace,
    compute_gate_radius,
    compute_silhouette_score,
    is_ray_near_point,
)
from rise_ray.tracking.local_frame import REGION_MARGIN_METRES
from rise_ray.tracking.track_state import TrackHypothesis

_MAX_GAP_SECONDS = 2.0  # without any mask
_SLIDING_WINDOW_STEPS = 4  # refitted together with each new step
_YAW_RATE_DECAY = 0.8  # per predicted step
_FIT_ITERATIONS = 2
_FIT_ITERATIONS_AFTER_GAP = 4

# The whole track, with its shape, is refitted at geometrically increasing intervals.
_INITIAL_REFIT_INTERVAL_STEPS = 8
_REFIT_INTERVAL_GROWTH = 3

# The score that a mask needs, depending on whether it continues the track's local id in its view.
_MIN_SCORE_SAME_ID = -0.3
_MIN_SCORE_NEW_ID = 0.15
# If no view continues its local id, one mask needs this score, which rises with the length of the gap.
_MIN_SCORE_ALL_IDS_NEW = 0.35
_MIN_SCORE_PER_GAP_SECOND = 0.2

_INTERPOLATED_TOLERANCE_SCALE = 1.2
_PREDICTED_TOLERANCE_SCALE = 1.6
_TOLERANCE_SCALE_PER_GAP_SECOND = 2.0


def extend_track(
    track: TrackHypothesis, planes: SilhouettePlanes, region_half_size: Floats, is_assigned: Bools
) -> TrackHypothesis:
    """Extend both ends of `track` as far as masks match, and mark the added masks in `is_assigned` (masks,)."""
    mask_indices = np.full((planes.step_count, track.mask_indices.shape[1]), -1)
    mask_indices[track.first_step : track.stop_step] = track.mask_indices
    poses = np.zeros((planes.step_count, POSE_SIZE))
    poses[track.first_step : track.stop_step] = track.poses
    end_steps = [track.first_step, track.stop_step - 1]
    can_extend = [True, True]
    refit_interval = _INITIAL_REFIT_INTERVAL_STEPS
    while any(can_extend):
        previous_end_steps = list(end_steps)
        for end, direction in enumerate((-1, 1)):
            if can_extend[end]:
                end_steps[end], can_extend[end] = _extend_one_end(
                    planes,
                    is_assigned,
                    mask_indices,
                    poses,
                    track.shape,
                    track.prior,
                    region_half_size,
                    end_steps[end],
                    end_steps[1 - end],
                    direction,
                    refit_interval,
                )
        if end_steps == previous_end_steps:
            break
        steps = slice(end_steps[0], end_steps[1] + 1)
        track = replace(track, first_step=end_steps[0], mask_indices=mask_indices[steps], poses=poses[steps])
        track = track.fit_to_masks(planes, max_iterations=2)
        poses[steps] = track.poses
        refit_interval *= _REFIT_INTERVAL_GROWTH
    return track


def attach_matching_masks(track: TrackHypothesis, planes: SilhouettePlanes, is_assigned: Bools) -> TrackHypothesis:
    """Attach the unassigned masks that match the poses of `track`, and return it trimmed to them.

    Overwrites `track.mask_indices`, and marks the attached masks in `is_assigned` (masks,).
    """
    _attach_masks(planes, is_assigned, track.first_step, track.mask_indices, track.poses, track.shape, track.prior)
    return track.trim_to_masks()


@jit_kernel_without_allocation
def _find_best_mask(
    planes: SilhouettePlanes,
    is_assigned: Bools,
    step: int,
    view: int,
    current_local_id: int,
    poses: Floats,
    row: int,
    shape: Floats,
    prior: Floats,
    tolerance_scale: float,
    workspace: Floats,
) -> tuple[int, float]:
    """Return the unassigned mask at `step` in `view` that best matches `poses[row]`, or -1, and its score.

    Masks are ranked by their margin over the minimum score, which is lower for a mask with `current_local_id`.
    """
    camera_centres = planes.camera_centres
    centre_rays = planes.centre_ray
    x = poses[row, X]
    y = poses[row, Y]
    dx = x - camera_centres[view, 0]
    dy = y - camera_centres[view, 1]
    dz = evaluate_ground(planes.ground_coefficients, x, y)[0] + shape[HEIGHT] / 2 - camera_centres[view, 2]
    gate_radius = compute_gate_radius(shape) + tolerance_scale  # one metre per unit of scale
    best_mask = -1
    best_score = 0.0
    best_margin = 0.0
    image_index = step * len(camera_centres) + view
    for mask in range(planes.mask_offsets[image_index], planes.mask_offsets[image_index + 1]):
        if not is_assigned[mask] and is_ray_near_point(centre_rays, mask, dx, dy, dz, gate_radius):
            score = compute_silhouette_score(planes, mask, poses, row, shape, prior, tolerance_scale, workspace)
            margin = score - (_MIN_SCORE_SAME_ID if planes.local_id[mask] == current_local_id else _MIN_SCORE_NEW_ID)
            if margin > best_margin:
                best_mask = mask
                best_score = score
                best_margin = margin
    return best_mask, best_score


@jit_kernel
def _attach_masks(
    planes: SilhouettePlanes,
    is_assigned: Bools,
    first_step: int,
    mask_indices: Ints,
    poses: Floats,
    shape: Floats,
    prior: Floats,
) -> None:
    workspace = allocate_workspace()
    tolerance_scale = _INTERPOLATED_TOLERANCE_SCALE
    for view in range(mask_indices.shape[1]):
        local_id = as_int64(-1)
        for row in range(len(poses)):
            step = first_step + row
            mask, _ = _find_best_mask(
                planes, is_assigned, step, view, local_id, poses, row, shape, prior, tolerance_scale, workspace
            )
            mask_indices[row, view] = mask
            if mask >= 0:
                is_assigned[mask] = True
                local_id = planes.local_id[mask]


@jit_kernel
def _extend_one_end(
    planes: SilhouettePlanes,
    is_assigned: Bools,
    mask_indices: Ints,
    poses: Floats,
    shape: Floats,
    prior: Floats,
    region_half_size: Floats,
    end_step: int,
    opposite_end_step: int,
    direction: int,
    step_budget: int,
) -> tuple[int, bool]:
    """Advance `end_step` in `direction` (-1 or 1), until it has moved `step_budget` steps or the track is lost.

    Returns the new end step, and whether the track can be extended further. `mask_indices` and `poses` have one row for
    each step of the window, and are updated in place.
    """
    view_count = mask_indices.shape[1]
    workspace = allocate_workspace()
    local_ids = np.full(view_count, -1)
    for known_step in range(opposite_end_step, end_step + direction, direction):
        for view in range(view_count):
            if mask_indices[known_step, view] >= 0:
                local_ids[view] = planes.local_id[mask_indices[known_step, view]]
    initial_end_step = end_step
    step = end_step
    while abs(end_step - initial_end_step) < step_budget:
        step += direction
        gap_seconds = (abs(step - end_step) - 1) * planes.step_seconds
        if not 0 <= step < len(poses) or gap_seconds > _MAX_GAP_SECONDS:
            return end_step, False

        # Predict the pose at constant velocity.
        previous_step = step - direction
        reference_step = previous_step - direction if previous_step != opposite_end_step else previous_step
        for axis in range(POSE_SIZE):
            change = poses[previous_step, axis] - poses[reference_step, axis]
            poses[step, axis] = poses[previous_step, axis] + change * (_YAW_RATE_DECAY if axis == YAW else 1)
        if (
            abs(poses[step, X]) > region_half_size[X] + REGION_MARGIN_METRES
            or abs(poses[step, Y]) > region_half_size[Y] + REGION_MARGIN_METRES
        ):
            return end_step, False

        # Match a mask in each view.
        innermost_step = end_step - direction * min(_SLIDING_WINDOW_STEPS - 1, abs(end_step - opposite_end_step))
        start = min(innermost_step, step)
        stop = max(innermost_step, step) + 1
        recent_poses = poses[start:stop]
        row = step - start
        tolerance_scale = _PREDICTED_TOLERANCE_SCALE + _TOLERANCE_SCALE_PER_GAP_SECOND * gap_seconds
        min_confident_score = _MIN_SCORE_ALL_IDS_NEW + _MIN_SCORE_PER_GAP_SECOND * gap_seconds
        has_confident_match = False
        for view in range(view_count):
            local_id = local_ids[view]
            mask, score = _find_best_mask(
                planes, is_assigned, step, view, local_id, recent_poses, row, shape, prior, tolerance_scale, workspace
            )
            mask_indices[step, view] = mask
            has_confident_match |= mask >= 0 and (planes.local_id[mask] == local_id or score > min_confident_score)
        if not has_confident_match:
            mask_indices[step] = -1
            continue

        # Refit the recent poses, and keep the masks that still match. If none does, restore the prediction.
        predicted_poses = recent_poses.copy()
        max_iterations = as_int64(_FIT_ITERATIONS if gap_seconds == 0 else _FIT_ITERATIONS_AFTER_GAP)
        fit_scale = tolerance_scale / _PREDICTED_TOLERANCE_SCALE
        fit_track(planes, mask_indices[start:stop], recent_poses, shape, prior, max_iterations, fit_scale, as_int64(0))
        for view in range(view_count):
            mask = mask_indices[step, view]
            if mask >= 0:
                min_score = _MIN_SCORE_SAME_ID if planes.local_id[mask] == local_ids[view] else _MIN_SCORE_NEW_ID
                if compute_silhouette_score(planes, mask, recent_poses, row, shape, prior, 1.0, workspace) > min_score:
                    is_assigned[mask] = True
                    local_ids[view] = planes.local_id[mask]
                    end_step = step
                else:
                    mask_indices[step, view] = -1
        if end_step != step:
            for index in range(len(recent_poses)):
                for axis in range(POSE_SIZE):
                    recent_poses[index, axis] = predicted_poses[index, axis]
    return end_step, True
