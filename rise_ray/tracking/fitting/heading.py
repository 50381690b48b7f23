"""Resolves the 180-degree ambiguity in each track's yaw."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rise_ray.arrays import Floats
from rise_ray.tracking.fitting.shape_model import FRONT_SETBACK, PEDESTRIAN, POSE_SIZE, REAR_SETBACK, YAW
from rise_ray.tracking.track_state import TrackHypothesis

_MIN_TRAVEL_METRES = 2.0  # longitudinal travel that determines the heading without other cues
_PEDESTRIAN_SMOOTHING_SECONDS = 0.4
_MIN_WALKING_METRES_PER_SECOND = 0.5

# Another track's pose is in the same lane if it is within these limits.
_LANE_LATERAL_METRES = 1.5
_LANE_LONGITUDINAL_METRES = 30.0
_LANE_MIN_ALIGNMENT_COSINE = 0.9
_LANE_VOTE_WEIGHT = 1.5
_LANE_VOTE_PSEUDOCOUNT = 2


def resolve_headings(tracks: Sequence[TrackHypothesis], step_seconds: float) -> list[TrackHypothesis]:
    """Return `tracks` with yaw pointing forwards: along the motion, or by `_score_stationary_heading` without any."""
    forward_distances = [_compute_forward_distance(track) for track in tracks]
    moving_tracks = [
        track.rotate_half_turns(distance < 0)
        for track, distance in zip(tracks, forward_distances, strict=True)
        if abs(distance) > _MIN_TRAVEL_METRES
    ]
    traffic_poses = np.concatenate([np.empty((0, POSE_SIZE)), *(track.poses for track in moving_tracks)])
    resolved_tracks = []
    for track, distance in zip(tracks, forward_distances, strict=True):
        if track.shape_class == PEDESTRIAN:
            resolved_tracks.append(_align_yaw_with_velocity(track, step_seconds))
        elif abs(distance) > _MIN_TRAVEL_METRES:
            resolved_tracks.append(track.rotate_half_turns(distance < 0))
        else:
            forward_score = distance + _score_stationary_heading(track, traffic_poses)
            resolved_tracks.append(track.rotate_half_turns(forward_score < 0))
    return resolved_tracks


def _compute_forward_distance(track: TrackHypothesis) -> float:
    """Return the signed distance in metres that `track` travels along its yaw direction."""
    return float((np.diff(track.poses[:, :2], axis=0) * _to_unit_vectors(track.poses[1:, YAW])).sum())


def _align_yaw_with_velocity(track: TrackHypothesis, step_seconds: float) -> TrackHypothesis:
    """Set a pedestrian's yaw from the velocity, because the footprint is nearly square. Stops are interpolated."""
    sigma_steps = _PEDESTRIAN_SMOOTHING_SECONDS / step_seconds
    velocity_x, velocity_y = (
        gaussian_filter1d(track.poses[:, :2], sigma_steps, axis=0, order=1, mode="nearest").T / step_seconds
    )
    walking_rows = np.flatnonzero(np.hypot(velocity_x, velocity_y) > _MIN_WALKING_METRES_PER_SECOND)
    if not len(walking_rows):
        return track
    walking_yaw = np.unwrap(np.arctan2(velocity_y, velocity_x)[walking_rows])
    yaw = np.interp(np.arange(len(track.poses)), walking_rows, walking_yaw)
    return replace(track, poses=np.c_[track.poses[:, :2], yaw])


def _to_unit_vectors(angles: Floats) -> Floats:
    return np.stack([np.cos(angles), np.sin(angles)], -1)


def _score_stationary_heading(track: TrackHypothesis, traffic_poses: Floats) -> float:
    """Return a score that is positive if the yaw of the stationary `track` points forwards.

    It sums three cues: the direction of `traffic_poses` (rows, 3) in the same lane, a roof that is set back further at
    the front than at the rear, and facing the intersection's centre, as a waiting vehicle does.
    """
    pose = track.poses.mean(0)
    forward, left = _to_unit_vectors(np.array([pose[YAW], pose[YAW] + np.pi / 2]))
    offsets = traffic_poses[:, :2] - pose[:2]
    alignment = np.cos(traffic_poses[:, YAW] - pose[YAW])
    in_lane = (
        (np.abs(offsets @ left) < _LANE_LATERAL_METRES)
        & (np.abs(offsets @ forward) < _LANE_LONGITUDINAL_METRES)
        & (np.abs(alignment) > _LANE_MIN_ALIGNMENT_COSINE)
    )
    lane_score = _LANE_VOTE_WEIGHT * alignment[in_lane].sum() / (in_lane.sum() + _LANE_VOTE_PSEUDOCOUNT)
    inward_score = -(pose[:2] @ forward) / (np.hypot(*pose[:2]) + 1)
    return float(lane_score + track.shape[FRONT_SETBACK] - track.shape[REAR_SETBACK] + inward_score)
