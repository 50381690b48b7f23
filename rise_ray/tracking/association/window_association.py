"""Finds a window's tracks: seeds them with backbones, then iterates assignment, pruning, merging and extension."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from rise_ray.arrays import Bools
from rise_ray.tracking.association.backbones import find_backbones
from rise_ray.tracking.association.mask_assignment import assign_masks
from rise_ray.tracking.association.merge_and_prune import merge_tracklets, prune_tracks
from rise_ray.tracking.association.single_view_initialization import generate_single_view_seeds
from rise_ray.tracking.association.track_extension import attach_matching_masks, extend_track
from rise_ray.tracking.association.visibility import VisibilityModel
from rise_ray.tracking.features.silhouette_planes import SilhouettePlanes
from rise_ray.tracking.features.window_features import WindowFeatures
from rise_ray.tracking.fitting.shape_model import (
    CAR,
    FRONT_SETBACK,
    HEIGHT,
    LENGTH,
    MAXIMUM,
    MEAN,
    MINIMUM,
    SHAPE_PRIORS,
    TRUCK,
    VAN,
)
from rise_ray.tracking.frame_sampling import compute_strides
from rise_ray.tracking.settings import TrackingSettings
from rise_ray.tracking.track_state import TrackHypothesis

_ITERATION_COUNT = 3  # a fourth iteration changes almost nothing
_MAX_ASSIGNED_MASK_FRACTION = 0.3  # a backbone with this fraction of its masks already assigned seeds no track
_MIN_CATEGORY_VOTE_FRACTION = 0.2
_CATEGORY_VOTE_SCORE = 0.25  # per mask that is labelled with the track's category

# A car or truck with a height in this range is also fitted as a van.
_MIN_VAN_HEIGHT_METRES = SHAPE_PRIORS[VAN, MINIMUM, HEIGHT] + 0.2
_MAX_VAN_HEIGHT_METRES = 3.0


def associate_masks(features: WindowFeatures, settings: TrackingSettings) -> tuple[list[TrackHypothesis], int]:
    """Return the tracks at the association step rate, and how many MWIS components reached `settings.mwis_nodes`."""
    strides = compute_strides(features.window.fps)
    sample_planes, sample_masks = features.planes.subsample_steps(strides.sample)
    backbones, node_limit_count = find_backbones(
        sample_planes, VisibilityModel.from_features(features, strides.sample), features.signatures, settings.mwis_nodes
    )
    planes, step_masks = features.planes.subsample_steps(strides.step)
    visibility = VisibilityModel.from_features(features, strides.step)
    sample_to_step_mask = np.argsort(step_masks)[np.searchsorted(np.sort(step_masks), sample_masks)]
    is_assigned = np.zeros(len(planes.step), bool)
    is_attempted = np.zeros(len(planes.step), bool)
    steps_per_sample = strides.sample // strides.step
    # This must be lazy: each extended seed updates `is_assigned` before the next backbone is tested.
    seeds = (
        attach_matching_masks(backbone.upsample_poses(steps_per_sample, planes.step_count), planes, is_assigned)
        for backbone in backbones
        if is_assigned[sample_to_step_mask[backbone.assigned_masks]].mean() < _MAX_ASSIGNED_MASK_FRACTION
    )
    tracks = _extend_tracks(seeds, planes, visibility, is_assigned)
    rejected_pairs: set[tuple[bytes, bytes]] = set()
    for _ in range(_ITERATION_COUNT):
        tracks = _reassign_and_prune(tracks, planes, visibility, is_assigned)
        tracks = merge_tracklets(tracks, planes, visibility, rejected_pairs)
        tracks = [_select_shape_class(track, planes, visibility) for track in tracks]
        tracks = _extend_tracks(tracks, planes, visibility, is_assigned)
        single_view_seeds = generate_single_view_seeds(planes, visibility.region_half_size, is_assigned, is_attempted)
        tracks += _extend_tracks(single_view_seeds, planes, visibility, is_assigned)
    tracks = _reassign_and_prune(tracks, planes, visibility, is_assigned)
    tracks = merge_tracklets(tracks, planes, visibility, rejected_pairs)
    return _reassign_and_prune(tracks, planes, visibility, is_assigned), node_limit_count


def _extend_tracks(
    seeds: Iterable[TrackHypothesis], planes: SilhouettePlanes, visibility: VisibilityModel, is_assigned: Bools
) -> list[TrackHypothesis]:
    """Extend the non-empty `seeds` in order, marking their masks in `is_assigned`."""
    tracks = []
    for seed in seeds:
        if len(seed.poses):
            is_assigned[seed.assigned_masks] = True
            tracks.append(extend_track(seed, planes, visibility.region_half_size, is_assigned))
    return tracks


def _reassign_and_prune(
    tracks: list[TrackHypothesis], planes: SilhouettePlanes, visibility: VisibilityModel, is_assigned: Bools
) -> list[TrackHypothesis]:
    """Reassign all masks, prune `tracks`, and refit the remaining ones. Overwrites `is_assigned` (masks,)."""
    tracks, assignment = assign_masks(tracks, planes)
    tracks = prune_tracks(tracks, planes, visibility, assignment)
    tracks, assignment = assign_masks(tracks, planes)
    is_assigned[:] = assignment.track_index >= 0
    return [
        track.trim_to_masks().fit_to_masks(planes, max_iterations=3) for track in tracks if len(track.assigned_masks)
    ]


def _select_shape_class(
    track: TrackHypothesis, planes: SilhouettePlanes, visibility: VisibilityModel
) -> TrackHypothesis:
    """Refit `track` with each shape class that enough of its masks vote for, and return the best-scoring result."""
    votes = np.bincount(planes.category[track.assigned_masks], minlength=len(SHAPE_PRIORS))
    is_candidate = votes > _MIN_CATEGORY_VOTE_FRACTION * votes.sum()
    has_van_height = _MIN_VAN_HEIGHT_METRES < track.shape[HEIGHT] < _MAX_VAN_HEIGHT_METRES
    is_candidate[VAN] = (is_candidate[TRUCK] or is_candidate[CAR]) and has_van_height
    is_candidate[VAN] |= is_candidate[TRUCK] and track.shape[LENGTH] < SHAPE_PRIORS[VAN, MAXIMUM, LENGTH]
    votes[VAN] = votes[CAR] + votes[TRUCK]
    candidates = [track]
    for shape_class in np.flatnonzero(is_candidate).tolist():
        if shape_class != track.shape_class:
            prior = SHAPE_PRIORS[shape_class]
            cuboid_size = np.clip(track.shape, prior[MINIMUM], prior[MAXIMUM])[:FRONT_SETBACK]
            shape = np.append(cuboid_size, prior[MEAN, FRONT_SETBACK:])
            candidate = replace(track, shape_class=shape_class, shape=shape)
            candidates.append(candidate.fit_to_masks(planes, max_iterations=8, tolerance_scale=4.0))
    if len(candidates) == 1:
        return track
    return max(
        candidates,
        key=lambda candidate: (
            candidate.compute_score(planes, visibility) + _CATEGORY_VOTE_SCORE * votes[candidate.shape_class]
        ),
    )
