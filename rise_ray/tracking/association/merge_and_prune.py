"""Merges the tracklets of one road user, and prunes tracks whose score is not positive."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rise_ray.arrays import Bools, Floats, Ints
from rise_ray.jit import jit_kernel, jit_kernel_without_allocation
from rise_ray.tracking.association.mask_assignment import MaskAssignment
from rise_ray.tracking.association.visibility import VisibilityModel, compute_birth_death_cost
from rise_ray.tracking.features.silhouette_planes import SilhouettePlanes
from rise_ray.tracking.fitting.shape_model import LENGTH, POSE_SIZE, WIDTH, YAW, X, Y
from rise_ray.tracking.track_state import TRACK_COST, TrackBatch, TrackHypothesis

# Values of `_compute_separation`.
_COLLISION_SEPARATION = 0.7  # below 1, to allow for fitting errors
_MAX_MERGE_SEPARATION = 1.3
_DISTANT_SEPARATION = 2.0

_COLLISION_COST = 0.8  # per step, for the lower-scoring track
_MAX_CONFLICTING_MASK_FRACTION = 0.5  # of the masks of the tracklet that has fewer
_MERGE_SCORE_TOLERANCE = 0.1  # per mask of the tracklet that has fewer

# Limits for merging two tracklets across a gap.
_MAX_MOVING_GAP_SECONDS = 5.0  # a stationary road user has no limit
_STATIONARY_METRES_PER_SECOND = 1.0
_VELOCITY_ESTIMATE_STEPS = 3
_POSITION_GATE_METRES = 1.0
_POSITION_GATE_PER_LENGTH = 0.4
_POSITION_GATE_PER_TRAVEL = 0.15
_VELOCITY_GATE_METRES_PER_SECOND = 4.0
_GAP_ACCELERATION_METRES_PER_SECOND_SQUARED = 2.5


def prune_tracks(
    tracks: Sequence[TrackHypothesis], planes: SilhouettePlanes, visibility: VisibilityModel, assignment: MaskAssignment
) -> list[TrackHypothesis]:
    """Trim each of `tracks` to its best-scoring range of steps, and drop it if that range does not cover its costs.

    A mask contributes only its margin over its alternative track in `assignment`, unless that track has been dropped.
    Tracks are evaluated in ascending order of total silhouette score.
    """
    total_scores = np.array([np.maximum(assignment.score[track.assigned_masks], 0).sum() for track in tracks])
    is_active = np.ones(len(tracks) + 1, bool)
    is_active[-1] = False  # for track index -1, which means "unassigned"
    batch = TrackBatch.from_tracks(tracks)
    retained_tracks = {}
    for index in np.argsort(total_scores, kind="stable").tolist():
        track = tracks[index]
        masks = track.mask_indices
        has_alternative = is_active[assignment.alternative_track_index[masks]]
        alternative_scores = np.maximum(assignment.alternative_score[masks], 0) * has_alternative
        margins = np.maximum(assignment.score[masks] - alternative_scores, 0) * (masks >= 0)
        step_scores = margins.sum(1) - track.compute_step_costs(planes, visibility)
        is_obstacle = is_active[:-1] & (total_scores > total_scores[index])
        step_scores -= _COLLISION_COST * _detect_collisions(batch, index, is_obstacle)
        start, stop, range_score = _find_best_row_range(step_scores)
        trimmed = track.slice_rows(start, stop).trim_to_masks()
        score = range_score - TRACK_COST
        is_active[index] = score > 0 and score > compute_birth_death_cost(
            planes, visibility, trimmed.first_step, trimmed.mask_indices, trimmed.poses, trimmed.shape
        )
        if is_active[index]:
            retained_tracks[index] = trimmed
    return [retained_tracks[index] for index in sorted(retained_tracks)]


def _find_best_row_range(step_scores: Floats) -> tuple[int, int, float]:
    """Return start, stop and sum of the best range of `step_scores` that starts at 0 or at the lowest prefix sum."""
    prefix_sums = np.append(0, np.cumsum(step_scores))
    start = int(prefix_sums.argmin())
    stop = start + int(prefix_sums[start:].argmax())
    if prefix_sums[stop] - prefix_sums[start] >= prefix_sums.max():
        return start, stop, float(prefix_sums[stop] - prefix_sums[start])
    return 0, int(prefix_sums.argmax()), float(prefix_sums.max())


def merge_tracklets(
    tracks: Sequence[TrackHypothesis],
    planes: SilhouettePlanes,
    visibility: VisibilityModel,
    rejected_pairs: set[tuple[bytes, bytes]],
) -> list[TrackHypothesis]:
    """Merge pairs of `tracks`, closest first, if their joint fit outscores the separate fits, within a tolerance.

    `rejected_pairs` caches the failed merges between calls, and is updated in place.
    """
    merged_tracks = dict(enumerate(tracks))
    group_ids = list(range(len(tracks)))
    distances = _compute_merge_distances(TrackBatch.from_tracks(tracks), planes.step_seconds)
    pairs = np.argwhere(distances < 1)
    for i, j in pairs[np.argsort(distances[pairs[:, 0], pairs[:, 1]], kind="stable")].tolist():
        target_id = group_ids[i]
        source_id = group_ids[j]
        if target_id == source_id:
            continue
        primary, secondary = sorted(
            (merged_tracks[target_id], merged_tracks[source_id]), key=lambda track: -len(track.assigned_masks)
        )
        pair_key = (primary.mask_indices.tobytes(), secondary.mask_indices.tobytes())
        if pair_key in rejected_pairs:
            continue
        combined = _combine_tracks(primary, secondary)
        # Two masks in one image indicate two road users, unless this is as brief as a split mask.
        secondary_mask_count = len(secondary.assigned_masks)
        conflict_count = len(primary.assigned_masks) + secondary_mask_count - len(combined.assigned_masks)
        if conflict_count < _MAX_CONFLICTING_MASK_FRACTION * secondary_mask_count:
            combined = combined.fit_to_masks(planes, max_iterations=6, tolerance_scale=3.0)
            separate_score = primary.compute_score(planes, visibility) + secondary.compute_score(planes, visibility)
            min_score = separate_score - _MERGE_SCORE_TOLERANCE * secondary_mask_count
            if combined.compute_score(planes, visibility) > min_score:
                del merged_tracks[source_id]
                merged_tracks[target_id] = combined
                group_ids = [target_id if group_id == source_id else group_id for group_id in group_ids]
                continue
        rejected_pairs.add(pair_key)
    return list(merged_tracks.values())


def _combine_tracks(primary: TrackHypothesis, secondary: TrackHypothesis) -> TrackHypothesis:
    """Return a track that spans both, with any gap interpolated. `primary` takes precedence where they overlap."""
    nearest_step = min(max(secondary.first_step, primary.first_step), primary.stop_step - 1)
    secondary_row = min(max(nearest_step - secondary.first_step, 0), len(secondary.poses) - 1)
    yaw_difference = primary.poses[nearest_step - primary.first_step, YAW] - secondary.poses[secondary_row, YAW]
    secondary = secondary.rotate_half_turns(round(yaw_difference / math.pi))
    first_step = min(primary.first_step, secondary.first_step)
    step_count = max(primary.stop_step, secondary.stop_step) - first_step
    mask_indices = np.full((step_count, primary.mask_indices.shape[1]), -1)
    known_poses = np.full((step_count, POSE_SIZE), np.nan)
    for track in (secondary, primary):
        rows = slice(track.first_step - first_step, track.stop_step - first_step)
        known_poses[rows] = track.poses
        mask_indices[rows] = np.where(track.mask_indices >= 0, track.mask_indices, mask_indices[rows])
    known_rows = np.flatnonzero(~np.isnan(known_poses[:, X]))
    poses = np.column_stack(
        [np.interp(np.arange(step_count), known_rows, column) for column in known_poses[known_rows].T]
    )
    return replace(primary, first_step=first_step, mask_indices=mask_indices, poses=poses)


@jit_kernel_without_allocation
def _compute_separation(tracks: TrackBatch, track_a: int, track_b: int, step: int) -> float:
    """Return the separating-axis ratio of two footprints at `step`: 0 for equal centres, below 1 if they overlap."""
    poses = tracks.poses
    shapes = tracks.shapes
    row_a = tracks.row_offsets[track_a] + step - tracks.first_steps[track_a]
    row_b = tracks.row_offsets[track_b] + step - tracks.first_steps[track_b]
    dx = poses[row_b, X] - poses[row_a, X]
    dy = poses[row_b, Y] - poses[row_a, Y]
    if dx * dx + dy * dy > (shapes[track_a, LENGTH] + shapes[track_b, LENGTH]) ** 2:
        return _DISTANT_SEPARATION
    relative_cos = abs(math.cos(poses[row_b, YAW] - poses[row_a, YAW]))
    relative_sin = abs(math.sin(poses[row_b, YAW] - poses[row_a, YAW]))
    separation = 0.0
    for track, other, row in ((track_a, track_b, row_a), (track_b, track_a, row_b)):
        cos = math.cos(poses[row, YAW])
        sin = math.sin(poses[row, YAW])
        other_length = shapes[other, LENGTH]
        other_width = shapes[other, WIDTH]
        total_length = shapes[track, LENGTH] + relative_cos * other_length + relative_sin * other_width
        total_width = shapes[track, WIDTH] + relative_sin * other_length + relative_cos * other_width
        longitudinal = 2 * abs(dx * cos + dy * sin) / total_length
        lateral = 2 * abs(dy * cos - dx * sin) / total_width
        separation = max(separation, longitudinal, lateral)
    return separation


@jit_kernel_without_allocation
def _get_stop_step(first_steps: Ints, row_offsets: Ints, track: int) -> int:
    return int(first_steps[track] + row_offsets[track + 1] - row_offsets[track])


@jit_kernel
def _detect_collisions(tracks: TrackBatch, track: int, is_obstacle: Bools) -> Bools:
    """Return, for each step of `track`, whether it collides with a track that is marked in `is_obstacle` (tracks,)."""
    first_step = tracks.first_steps[track]
    stop_step = _get_stop_step(tracks.first_steps, tracks.row_offsets, track)
    collides = np.zeros(stop_step - first_step, np.bool_)
    for other in range(len(is_obstacle)):
        if is_obstacle[other]:
            other_stop_step = _get_stop_step(tracks.first_steps, tracks.row_offsets, other)
            for step in range(max(first_step, tracks.first_steps[other]), min(stop_step, other_stop_step)):
                collides[step - first_step] |= _compute_separation(tracks, track, other, step) < _COLLISION_SEPARATION
    return collides


@jit_kernel
def _compute_merge_distances(tracks: TrackBatch, step_seconds: float) -> Floats:
    """Return (tracks, tracks) normalized distances, which are below 1 where two tracks may be one road user.

    Each pair has one entry, at [earlier, later], and the other is infinite. Tracks that overlap in time are compared by
    their mean separation, and others by the continuity of position and velocity across the gap.
    """
    track_count = len(tracks.first_steps)
    poses = tracks.poses
    first_steps = tracks.first_steps
    row_offsets = tracks.row_offsets
    distances = np.full((track_count, track_count), np.inf)
    for earlier in range(track_count):
        for later in range(track_count):
            start_step = first_steps[later]
            if first_steps[earlier] > start_step or (first_steps[earlier] == start_step and earlier >= later):
                continue
            stop_step = min(
                _get_stop_step(first_steps, row_offsets, earlier), _get_stop_step(first_steps, row_offsets, later)
            )
            if stop_step > start_step:
                total_separation = 0.0
                for step in range(start_step, stop_step):
                    total_separation += _compute_separation(tracks, earlier, later, step)
                distances[earlier, later] = total_separation / (stop_step - start_step) / _MAX_MERGE_SEPARATION
                continue
            exit_row = row_offsets[earlier + 1] - 1
            entry_row = row_offsets[later]
            gap_seconds = (start_step - stop_step + 1) * step_seconds
            travel_seconds = min(gap_seconds, _MAX_MOVING_GAP_SECONDS)
            exit_steps = min(_VELOCITY_ESTIMATE_STEPS, exit_row - row_offsets[earlier])
            entry_steps = min(_VELOCITY_ESTIMATE_STEPS, row_offsets[later + 1] - 1 - entry_row)
            exit_seconds = max(exit_steps, 1) * step_seconds
            entry_seconds = max(entry_steps, 1) * step_seconds
            squared_position_error = 0.0
            squared_speed_sum = 0.0
            squared_velocity_change = 0.0
            for axis in range(2):
                exit_velocity = (poses[exit_row, axis] - poses[exit_row - exit_steps, axis]) / exit_seconds
                entry_velocity = (poses[entry_row + entry_steps, axis] - poses[entry_row, axis]) / entry_seconds
                expected_travel = (exit_velocity + entry_velocity) / 2 * travel_seconds
                squared_position_error += (poses[entry_row, axis] - poses[exit_row, axis] - expected_travel) ** 2
                squared_speed_sum += exit_velocity * exit_velocity + entry_velocity * entry_velocity
                squared_velocity_change += (entry_velocity - exit_velocity) ** 2
            if gap_seconds <= _MAX_MOVING_GAP_SECONDS or squared_speed_sum < _STATIONARY_METRES_PER_SECOND**2:
                position_gate = (
                    _POSITION_GATE_METRES
                    + _POSITION_GATE_PER_LENGTH * tracks.shapes[earlier, LENGTH]
                    + _POSITION_GATE_PER_TRAVEL * math.sqrt(squared_speed_sum) * travel_seconds
                )
                velocity_gate = (
                    _VELOCITY_GATE_METRES_PER_SECOND + _GAP_ACCELERATION_METRES_PER_SECOND_SQUARED * gap_seconds
                )
                distances[earlier, later] = max(
                    math.sqrt(squared_position_error) / position_gate,
                    math.sqrt(squared_velocity_change) / velocity_gate,
                )
    return distances
