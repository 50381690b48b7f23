"""Initializes tracks from a single view, taking depth from the ground plane and the category's size prior."""

from collections.abc import Iterator

import numpy as np

from rise_ray.arrays import Bools, Floats, Ints
from rise_ray.tracking.features.silhouette_planes import SilhouettePlanes
from rise_ray.tracking.fitting.shape_model import HEIGHT, MEAN, SHAPE_PRIORS
from rise_ray.tracking.local_frame import REGION_MARGIN_METRES
from rise_ray.tracking.track_state import TrackHypothesis

# The length of a seed, in consecutive steps of one local id.
_MIN_SEED_STEPS = 3
_MAX_SEED_STEPS = 5

_NO_INTERSECTION_RANGE_METRES = 1e6  # for a ray that does not reach the height of the road user's centre
_STATIONARY_YAW_CANDIDATE_COUNT = 4  # over 180 degrees
_MIN_MOTION_METRES_PER_SECOND = 1.5  # above this speed, the motion gives the yaw
_MIN_MEAN_SILHOUETTE_SCORE = 0.25


def generate_single_view_seeds(
    planes: SilhouettePlanes, region_half_size: Floats, is_assigned: Bools, is_attempted: Bools
) -> Iterator[TrackHypothesis]:
    """Yield short tracks over unassigned masks, starting with the largest and least occluded masks.

    The caller may update `is_assigned` (masks,) between items. Masks that are tried are marked in `is_attempted`
    (masks,), and later calls skip them.
    """
    positions = _estimate_ground_positions(planes)
    has_ray = (planes.pixel_angle > 0) & planes.centre_ray.any(1)  # false outside the lens's image circle
    in_region = (np.abs(positions) < region_half_size + REGION_MARGIN_METRES).all(1)
    free_masks = np.flatnonzero(has_ray & ~is_assigned & ~is_attempted & in_region)
    free_masks = free_masks[np.argsort(planes.local_id[free_masks], kind="stable")]
    is_boundary = (np.diff(planes.local_id[free_masks]) != 0) | (np.diff(planes.step[free_masks]) != 1)
    size_pixels = planes.angular_size / np.where(has_ray, planes.pixel_angle, 1)
    mask_quality = planes.edge_reliability.mean(1) ** 2 * np.sqrt(size_pixels)
    candidates = []
    for sequence in np.split(free_masks, np.flatnonzero(is_boundary) + 1):
        if len(sequence) >= _MIN_SEED_STEPS:
            step_count = min(len(sequence), _MAX_SEED_STEPS)
            quality_sums = np.convolve(mask_quality[sequence], np.ones(step_count), "valid")
            candidates.append((quality_sums.max(), sequence[quality_sums.argmax() :][:step_count]))
    for _, masks in sorted(candidates, key=lambda candidate: -candidate[0]):
        if not is_assigned[masks].any():
            is_attempted[masks] = True
            seed = _fit_seed(planes, masks, positions[masks])
            if seed.compute_silhouette_scores(planes).sum() > _MIN_MEAN_SILHOUETTE_SCORE * len(masks):
                yield seed


def _estimate_ground_positions(planes: SilhouettePlanes) -> Floats:
    """Return (masks, 2) metres: where each centre ray reaches half the mean height of the mask's category."""
    camera_centres = planes.camera_centres[planes.view_index]
    dz = SHAPE_PRIORS[planes.category, MEAN, HEIGHT] / 2 + planes.ground_coefficients[0] - camera_centres[:, 2]
    ray_z = planes.centre_ray[:, 2]
    distances = np.divide(dz, ray_z, out=np.full(len(dz), _NO_INTERSECTION_RANGE_METRES), where=dz * ray_z > 0)
    positions: Floats = camera_centres[:, :2] + planes.centre_ray[:, :2] * distances[:, None]
    return positions


def _fit_seed(planes: SilhouettePlanes, masks: Ints, positions: Floats) -> TrackHypothesis:
    """Fit a track to consecutive `masks` of one view from `positions` (masks, 2), keeping the best initial yaw."""
    mask_indices = np.full((len(masks), len(planes.camera_centres)), -1)
    mask_indices[:, planes.view_index[masks[0]]] = masks
    first_step = int(planes.step[masks[0]])
    shape_class = int(np.bincount(planes.category[masks]).argmax())
    velocity_x, velocity_y = (positions[-1] - positions[0]) / ((len(masks) - 1) * planes.step_seconds)
    is_moving = np.hypot(velocity_x, velocity_y) > _MIN_MOTION_METRES_PER_SECOND
    yaw_offsets = (
        np.arange(1 if is_moving else _STATIONARY_YAW_CANDIDATE_COUNT) * np.pi / _STATIONARY_YAW_CANDIDATE_COUNT
    )
    fitted_tracks = []
    for yaw in yaw_offsets + np.arctan2(velocity_y, velocity_x):
        poses = np.c_[positions, [yaw] * len(masks)]
        track = TrackHypothesis(first_step, mask_indices, poses, SHAPE_PRIORS[shape_class, MEAN], shape_class)
        fitted_tracks.append(track.fit_to_masks(planes, max_iterations=8, tolerance_scale=5.0))
    return max(fitted_tracks, key=lambda track: track.compute_silhouette_scores(planes).sum())
