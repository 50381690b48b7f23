"""Quality measures for a fitted track that need no ground truth."""

import math

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rise_ray.arrays import Floats, Ints
from rise_ray.jit import jit_kernel
from rise_ray.tracking.features.silhouette_planes import SilhouettePlanes
from rise_ray.tracking.features.silhouettes import EDGE_COUNT
from rise_ray.tracking.features.window_features import WindowFeatures
from rise_ray.tracking.fitting.shape_model import RESIDUAL, evaluate_support_function
from rise_ray.tracking.fitting.silhouette_loss import allocate_workspace, compute_relative_pose
from rise_ray.tracking.track_state import TrackBatch, TrackHypothesis

_SMOOTHING_SECONDS = 0.3  # about how far the motion prior propagates one frame's observations
_CONFIDENCE_SCORE_SCALE = 0.7  # gives a confidence of about 0.7 for one fully visible mask, and 0.9 for two


def compute_confidence(track: TrackHypothesis, planes: SilhouettePlanes) -> Floats:
    """Return (steps,) values from 0 to 1 that increase with the smoothed sum of the silhouette scores of `track`."""
    step_scores = np.maximum(track.compute_silhouette_scores(planes), 0).sum(1)
    smoothed_scores = gaussian_filter1d(step_scores, _SMOOTHING_SECONDS / planes.step_seconds, mode="nearest")
    confidence: Floats = 1 - np.exp(-smoothed_scores / _CONFIDENCE_SCORE_SCALE)
    return confidence


def compute_box_ious(track: TrackHypothesis, mask_indices: Ints, features: WindowFeatures) -> Floats:
    """Return, for each of `mask_indices` (masks,), the IoU of its box with the box of the projected `track`."""
    batch = TrackBatch.from_tracks([track])
    residuals = compute_pixel_residuals(features.planes, batch, mask_indices, np.zeros_like(mask_indices))
    side_residuals = residuals[:, :: EDGE_COUNT // 4]
    right_bottom = side_residuals[:, :2]
    left_top = side_residuals[:, 2:]
    mask_sizes = features.mask_boxes[mask_indices, 2:] - features.mask_boxes[mask_indices, :2]
    overlap_areas = np.maximum(mask_sizes + np.minimum(right_bottom, 0) + np.minimum(left_top, 0), 0).prod(1)
    projected_areas = np.maximum(mask_sizes + right_bottom + left_top, 0).prod(1)
    ious: Floats = overlap_areas / (mask_sizes.prod(1) + projected_areas - overlap_areas)
    return ious


@jit_kernel
def compute_pixel_residuals(
    planes: SilhouettePlanes, tracks: TrackBatch, mask_indices: Ints, track_indices: Ints
) -> Floats:
    """Return (masks, EDGE_COUNT) pixels by which `track_indices[i]` extends beyond the edges of `mask_indices[i]`."""
    residuals = np.empty((len(mask_indices), EDGE_COUNT))
    workspace = allocate_workspace()
    for index in range(len(mask_indices)):
        mask = mask_indices[index]
        track = track_indices[index]
        offset, ground_slope, yaw = compute_relative_pose(
            planes.camera_centres,
            planes.ground_coefficients,
            planes.view_index[mask],
            planes.time_offset[mask],
            tracks.poses[tracks.row_offsets[track] : tracks.row_offsets[track + 1]],
            planes.step[mask] - tracks.first_steps[track],
            planes.step_seconds,
        )
        evaluate_support_function(
            planes.normals, mask, offset, ground_slope, yaw, tracks.shapes[track], tracks.priors[track], workspace
        )
        metres_per_pixel = planes.pixel_angle[mask] * math.sqrt(offset[0] ** 2 + offset[1] ** 2 + offset[2] ** 2)
        for edge in range(EDGE_COUNT):
            residuals[index, edge] = workspace[RESIDUAL, edge] / metres_per_pixel
    return residuals
