"""The state of a track during association, and its score.

Scores and costs share one unit: a fully visible mask that fits has a silhouette score of about 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from rise_ray.arrays import Floats, Ints, ranges
from rise_ray.tracking.association.visibility import VisibilityModel, count_missed_detections
from rise_ray.tracking.features.silhouette_planes import SilhouettePlanes
from rise_ray.tracking.fitting.gauss_newton import compute_size_prior_cost, compute_track_silhouette_scores, fit_track
from rise_ray.tracking.fitting.shape_model import FRONT_SETBACK, POSE_SIZE, REAR_SETBACK, SHAPE_PRIORS, SHAPE_SIZE, YAW

MISSED_DETECTION_COST = 0.35  # per view and step
TRACK_COST = 1.5
_OBSERVED_STEP_COST = 0.12  # makes one track with two masks score higher than two tracks with one mask each
_SIZE_PRIOR_WEIGHT = 0.04  # per step with masks
_MIN_SILHOUETTE_SCORE = -0.3  # limits the effect of one outlier mask on a track's score

# A higher acceleration indicates that the track is following another road user's masks.
_ACCELERATION_SCALE_METRES_PER_SECOND_SQUARED = 8.0
_ACCELERATION_COST_DEADBAND = 0.5


@dataclass(frozen=True, eq=False)
class TrackHypothesis:
    """One row per step. Yaw is ambiguous by 180 degrees until `resolve_headings` has run."""

    first_step: int
    mask_indices: Ints
    """(steps, views): an index into `SilhouettePlanes`, or -1 where the view has no mask of this track."""
    poses: Floats
    """(steps, 3): x and y in metres, and unwrapped yaw in radians."""
    shape: Floats
    """(SHAPE_SIZE,) metres."""
    shape_class: int
    """An index into `SHAPE_PRIORS`."""

    @property
    def stop_step(self) -> int:
        return self.first_step + len(self.poses)

    @property
    def prior(self) -> Floats:
        prior: Floats = SHAPE_PRIORS[self.shape_class]
        return prior

    @property
    def assigned_masks(self) -> Ints:
        """The non-negative entries of `mask_indices`, flattened."""
        return self.mask_indices[self.mask_indices >= 0]

    def slice_rows(self, start: int, stop: int) -> Self:
        """Return the rows from `start` up to `stop`, both relative to `first_step`."""
        return replace(
            self,
            first_step=self.first_step + start,
            mask_indices=self.mask_indices[start:stop],
            poses=self.poses[start:stop],
        )

    def trim_to_masks(self) -> Self:
        """Drop the leading and trailing steps that have no mask."""
        observed_rows = np.flatnonzero((self.mask_indices >= 0).any(1))
        if not len(observed_rows):
            return self.slice_rows(0, 0)
        return self.slice_rows(int(observed_rows[0]), int(observed_rows[-1]) + 1)

    def rotate_half_turns(self, half_turn_count: int) -> Self:
        """Add `half_turn_count` times pi to the yaw. An odd count swaps front and rear, so the solid is unchanged."""
        shape = self.shape.copy()
        if half_turn_count % 2:
            shape[FRONT_SETBACK] = self.shape[REAR_SETBACK]
            shape[REAR_SETBACK] = self.shape[FRONT_SETBACK]
        return replace(self, poses=self.poses + np.pi * half_turn_count * (np.arange(POSE_SIZE) == YAW), shape=shape)

    def upsample_poses(self, factor: int, step_count: int) -> Self:
        """Interpolate to `factor` times the step rate, within a window of `step_count` new steps. Clears the masks."""
        first_step = max((self.first_step - 1) * factor + 1, 0)
        stop_step = min(self.stop_step * factor, step_count)
        padded_poses = np.pad(self.poses, ((1, 1), (0, 0)), "reflect", reflect_type="odd")
        known_steps = np.arange(self.first_step - 1, self.stop_step + 1) * factor
        new_steps = np.arange(first_step, stop_step)
        poses = np.column_stack([np.interp(new_steps, known_steps, column) for column in padded_poses.T])
        mask_indices = np.full((len(poses), self.mask_indices.shape[1]), -1)
        return replace(self, first_step=first_step, mask_indices=mask_indices, poses=poses)

    def fit_to_masks(self, planes: SilhouettePlanes, max_iterations: int, tolerance_scale: float = 1.0) -> Self:
        """Return a copy with the poses and shape optimized by `fit_track`, starting at `tolerance_scale`."""
        poses = self.poses.copy()
        shape = self.shape.copy()
        fit_track(planes, self.mask_indices, poses, shape, self.prior, max_iterations, tolerance_scale, SHAPE_SIZE)
        return replace(self, poses=poses, shape=shape)

    def compute_silhouette_scores(self, planes: SilhouettePlanes) -> Floats:
        """Return (steps, views) scores, with 0 where there is no mask."""
        return compute_track_silhouette_scores(planes, self.mask_indices, self.poses, self.shape, self.prior)

    def compute_step_costs(self, planes: SilhouettePlanes, visibility: VisibilityModel) -> Floats:
        """Return (steps,) costs for missed detections, deviation from the size prior and excessive acceleration."""
        costs = MISSED_DETECTION_COST * count_missed_detections(
            planes, visibility, self.first_step, self.mask_indices, self.poses, self.shape
        )
        observed_step_cost = _OBSERVED_STEP_COST + _SIZE_PRIOR_WEIGHT * compute_size_prior_cost(self.shape, self.prior)
        costs += observed_step_cost * (self.mask_indices.max(1) >= 0)
        second_differences = self.poses[2:, :2] - 2 * self.poses[1:-1, :2] + self.poses[:-2, :2]
        scale_metres = _ACCELERATION_SCALE_METRES_PER_SECOND_SQUARED * planes.step_seconds**2
        acceleration_costs = (second_differences * second_differences).sum(1) / scale_metres**2
        costs[1:-1] += np.maximum(acceleration_costs - _ACCELERATION_COST_DEADBAND, 0)
        return costs

    def compute_score(self, planes: SilhouettePlanes, visibility: VisibilityModel) -> float:
        """Return the sum of the silhouette scores, minus the step costs and `TRACK_COST`."""
        silhouette_score = np.maximum(self.compute_silhouette_scores(planes), _MIN_SILHOUETTE_SCORE).sum()
        return float(silhouette_score - self.compute_step_costs(planes, visibility).sum() - TRACK_COST)


class TrackBatch(NamedTuple):
    """Several tracks in concatenated arrays, which Numba kernels can read."""

    first_steps: Ints
    """(tracks,)."""
    row_offsets: Ints
    """(tracks + 1,): the index of each track's first row in `poses`."""
    poses: Floats
    """(rows, 3)."""
    shapes: Floats
    """(tracks, SHAPE_SIZE)."""
    priors: Floats
    """(tracks, 5, SHAPE_SIZE): each track's entry of `SHAPE_PRIORS`."""

    @classmethod
    def from_tracks(cls, tracks: Sequence[TrackHypothesis]) -> Self:
        return cls(
            np.array([track.first_step for track in tracks], np.int64),
            np.cumsum([0, *(len(track.poses) for track in tracks)]),
            np.concatenate([np.empty((0, POSE_SIZE)), *(track.poses for track in tracks)]),
            np.reshape([track.shape for track in tracks], (-1, SHAPE_SIZE)),
            SHAPE_PRIORS[[track.shape_class for track in tracks]],
        )

    def compute_row_steps(self) -> Ints:
        """Return the step of each row of `poses`."""
        return ranges(self.first_steps, np.diff(self.row_offsets))
