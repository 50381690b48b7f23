"""From voxel signatures to objects: hypotheses, backbones, their initial cuboids, and the MWIS among them.

A hypothesis is the set of voxels with one signature. A backbone merges the hypotheses that share two local ids with a
seed hypothesis. Support is summed over a segment of consecutive samples: a chance intersection of two road users' masks
does not move rigidly, so it gets a lower weight than the real objects.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from rise_ray.arrays import Floats, Ints
from rise_ray.jit import as_int64, jit_kernel, jit_kernel_without_allocation
from rise_ray.tracking.association.cuboid_initialization import initialize_cuboid
from rise_ray.tracking.association.mwis import solve_mwis
from rise_ray.tracking.association.visibility import VisibilityModel, count_missed_detections
from rise_ray.tracking.features.silhouette_planes import SilhouettePlanes
from rise_ray.tracking.features.voxel_bounds import LAYER_HEIGHTS_METRES
from rise_ray.tracking.features.voxels import BACKGROUND, OCCLUDED
from rise_ray.tracking.features.window_features import VoxelSignatures
from rise_ray.tracking.fitting.gauss_newton import compute_size_prior_cost, compute_track_silhouette_scores, fit_track
from rise_ray.tracking.fitting.shape_model import LENGTH, MEAN, POSE_SIZE, SHAPE_PRIORS, SHAPE_SIZE, YAW, X, Y
from rise_ray.tracking.track_state import MISSED_DETECTION_COST, TrackHypothesis

_SAMPLES_PER_SEGMENT = 3  # the minimum that shows a trajectory's curvature
_SIGNATURE_HASH_BITS = 52
_OCCLUDED_SUPPORT = 0.5  # of a view in which the voxel is occluded; a view in which a mask covers it gives 1
_SEEDS_PER_LOCAL_ID = 2  # in each segment
_MAX_COLUMNS_PER_SAMPLE = 4096  # voxel columns of one backbone
_CATEGORY_VOTE_DISCOUNT_PER_RADIAN = 0.01  # of a mask's angular size; breaks ties
_MIN_MOTION_METRES = 2.0  # within a segment; beyond this, the motion gives a better yaw than the voxels
_FIT_ITERATIONS = 5
_FIT_TOLERANCE_SCALE = 3.0
_REFIT_ITERATIONS = 3
_OBJECT_COST = 0.6  # per sample; exceeds the score of one partly occluded mask
_SIZE_PRIOR_WEIGHT = 0.1  # per sample


class _SignatureHypotheses(NamedTuple):
    """The distinct signatures of each segment, sorted by segment."""

    segment_index: Ints
    local_ids: Ints
    """(hypotheses, views): -1 where no mask covers the voxels."""
    voxel_offsets: Ints
    """(hypotheses + 1,): the index of each hypothesis's first entry in `voxel_rows`."""
    voxel_rows: Ints
    """Row indices into `VoxelSignatures`, grouped by hypothesis."""
    voxel_support: Floats
    """The support, from 0 to 1, of each row of `VoxelSignatures`."""


def find_backbones(
    planes: SilhouettePlanes, visibility: VisibilityModel, signatures: VoxelSignatures, node_limit: int
) -> tuple[list[TrackHypothesis], int]:
    """Return backbones that share no mask, by descending weight, and how many MWIS components reached `node_limit`.

    `planes` and `visibility` must have one step for each sample of `signatures`.
    """
    if not len(signatures.sample_index):
        return [], 0
    hypotheses = _build_hypotheses(planes, signatures)
    first_steps, step_counts, mask_indices, poses, shapes, shape_classes, weights = _fit_candidates(
        planes, visibility, signatures, hypotheses, _select_seed_hypotheses(hypotheses), SHAPE_PRIORS
    )
    candidates = np.argsort(-weights, kind="stable")
    candidates = candidates[weights[candidates] > 0]
    candidate_masks = mask_indices[candidates].reshape(len(candidates), _SAMPLES_PER_SEGMENT * mask_indices.shape[2])
    unique_rows = np.sort(np.unique(np.sort(candidate_masks, 1), axis=0, return_index=True)[1])
    candidates = candidates[unique_rows]
    candidate_masks = candidate_masks[unique_rows]
    rows, columns = np.nonzero(candidate_masks >= 0)
    incidence = csr_array(
        (np.ones(len(rows)), (rows, candidate_masks[rows, columns])), shape=(len(candidates), len(planes.step))
    )
    is_selected, node_limit_count = solve_mwis(weights[candidates], incidence, node_limit)
    backbones = [
        TrackHypothesis(
            first_step=int(first_steps[index]),
            mask_indices=mask_indices[index, : step_counts[index]],
            poses=poses[index, : step_counts[index]],
            shape=shapes[index],
            shape_class=int(shape_classes[index]),
        )
        for index in candidates[is_selected]
    ]
    return backbones, node_limit_count


def _build_hypotheses(planes: SilhouettePlanes, signatures: VoxelSignatures) -> _SignatureHypotheses:
    """Group the rows of `signatures` by segment and by their local ids in all views."""
    segment_indices = signatures.sample_index // _SAMPLES_PER_SEGMENT
    local_ids, sort_keys, support = _hash_signatures(signatures.labels, segment_indices, planes.local_id)
    voxel_rows = np.argsort(sort_keys, kind="stable")
    voxel_offsets = np.flatnonzero(np.diff(sort_keys[voxel_rows], prepend=-1, append=-1))
    first_rows = voxel_rows[voxel_offsets[:-1]]
    return _SignatureHypotheses(segment_indices[first_rows], local_ids[first_rows], voxel_offsets, voxel_rows, support)


@jit_kernel
def _hash_signatures(labels: Ints, segment_indices: Ints, mask_local_ids: Ints) -> tuple[Ints, Ints, Floats]:
    """For each row of `labels` (voxels, views), return its local ids, a sort key and its support.

    The key has the segment index in its high bits, and a hash of the local ids in its low bits.
    """
    local_ids = np.full(labels.shape, -1, np.int32)
    sort_keys = np.empty(len(labels), np.int64)
    support = np.empty(len(labels))
    for voxel in range(len(labels)):
        id_hash = 0
        covered_count = 0
        occluded_count = 0
        background_count = 0
        for view in range(labels.shape[1]):
            label = labels[voxel, view]
            local_ids[voxel, view] = mask_local_ids[label] if label >= 0 else -1
            id_hash = (id_hash * 1_000_003 + local_ids[voxel, view] + 1) & (2**_SIGNATURE_HASH_BITS - 1)
            covered_count += label >= 0
            occluded_count += label == OCCLUDED
            background_count += label == BACKGROUND
        sort_keys[voxel] = segment_indices[voxel] << _SIGNATURE_HASH_BITS | id_hash
        view_count = covered_count + occluded_count + background_count
        support[voxel] = ((covered_count + _OCCLUDED_SUPPORT * occluded_count) / view_count) ** 2
    return local_ids, sort_keys, support


def _select_seed_hypotheses(hypotheses: _SignatureHypotheses) -> Ints:
    """Return the indices of the `hypotheses` that rank in the top `_SEEDS_PER_LOCAL_ID` for any of their local ids."""
    support = np.add.reduceat(hypotheses.voxel_support[hypotheses.voxel_rows], hypotheses.voxel_offsets[:-1])
    rows, views = np.nonzero(hypotheses.local_ids >= 0)
    view_counts = np.bincount(rows)
    scores = (support * view_counts**2)[rows]
    group_keys = hypotheses.local_ids[rows, views] + (hypotheses.segment_index[rows] << 32)
    order = np.lexsort((-scores, group_keys))
    ranks = np.arange(len(order)) - np.searchsorted(group_keys[order], group_keys[order])
    return np.unique(rows[order[ranks < _SEEDS_PER_LOCAL_ID]])


@jit_kernel_without_allocation
def _collect_backbone_columns(
    signatures: VoxelSignatures,
    hypotheses: _SignatureHypotheses,
    seed: int,
    column_positions: Floats,
    column_support: Floats,
    column_counts: Ints,
) -> None:
    """Collect the voxel columns of the hypotheses that share at least two local ids with hypothesis `seed`.

    For each sample of the segment, fills the first `column_counts[sample]` entries of `column_positions`
    (samples, columns, 2) and `column_support` (samples, columns).
    """
    local_ids = hypotheses.local_ids
    segment_indices = hypotheses.segment_index
    voxel_positions = signatures.positions
    sample_indices = signatures.sample_index
    for sample in range(_SAMPLES_PER_SEGMENT):
        column_counts[sample] = 0
    seed_id_count = 0
    for view in range(local_ids.shape[1]):
        seed_id_count += local_ids[seed, view] >= 0
    other = seed
    while other > 0 and segment_indices[other - 1] == segment_indices[seed]:
        other -= 1
    while other < len(segment_indices) and segment_indices[other] == segment_indices[seed]:
        shared_id_count = 0
        for view in range(local_ids.shape[1]):
            shared_id_count += (local_ids[other, view] == local_ids[seed, view]) & (local_ids[seed, view] >= 0)
        if shared_id_count >= 2:
            weight = (shared_id_count / seed_id_count) ** 3 / len(LAYER_HEIGHTS_METRES)
            for index in range(hypotheses.voxel_offsets[other], hypotheses.voxel_offsets[other + 1]):
                voxel = hypotheses.voxel_rows[index]
                sample = sample_indices[voxel] % _SAMPLES_PER_SEGMENT
                count = column_counts[sample]
                if (
                    count
                    and column_positions[sample, count - 1, 0] == voxel_positions[voxel, 0]
                    and column_positions[sample, count - 1, 1] == voxel_positions[voxel, 1]
                ):
                    column_support[sample, count - 1] += weight * hypotheses.voxel_support[voxel]
                elif count < column_support.shape[1]:
                    column_positions[sample, count, 0] = voxel_positions[voxel, 0]
                    column_positions[sample, count, 1] = voxel_positions[voxel, 1]
                    column_support[sample, count] = weight * hypotheses.voxel_support[voxel]
                    column_counts[sample] += 1
        other += 1


@jit_kernel
def _fit_candidates(
    planes: SilhouettePlanes,
    visibility: VisibilityModel,
    signatures: VoxelSignatures,
    hypotheses: _SignatureHypotheses,
    seeds: Ints,
    priors: Floats,
) -> tuple[Ints, Ints, Ints, Floats, Floats, Ints, Floats]:
    """Build the backbone of each of `seeds`, fit it to its masks, drop outlier masks, and compute its MWIS weight.

    Returns arrays with one row per seed: first step, step count, mask indices, poses, shape, shape class and weight.
    Mask indices and poses are padded to `_SAMPLES_PER_SEGMENT` steps. A rejected backbone has weight 0.
    """
    seed_count = len(seeds)
    view_count = len(planes.camera_centres)
    first_steps = np.zeros(seed_count, np.int64)
    step_counts = np.zeros(seed_count, np.int64)
    all_mask_indices = np.full((seed_count, _SAMPLES_PER_SEGMENT, view_count), -1)
    all_poses = np.zeros((seed_count, _SAMPLES_PER_SEGMENT, POSE_SIZE))
    shapes = np.zeros((seed_count, SHAPE_SIZE))
    shape_classes = np.zeros(seed_count, np.int64)
    weights = np.zeros(seed_count)
    category_votes = np.zeros(len(priors))
    column_positions = np.empty((_SAMPLES_PER_SEGMENT, _MAX_COLUMNS_PER_SAMPLE, 2))
    column_support = np.empty((_SAMPLES_PER_SEGMENT, _MAX_COLUMNS_PER_SAMPLE))
    column_counts = np.zeros(_SAMPLES_PER_SEGMENT, np.int64)
    for index in range(seed_count):
        seed = seeds[index]
        _collect_backbone_columns(signatures, hypotheses, seed, column_positions, column_support, column_counts)

        # Use consecutive samples that have voxels. If only the middle sample has none, use the last.
        if column_counts[0] and (column_counts[1] or not column_counts[2]):
            first_sample = 0
        else:
            first_sample = 1 if column_counts[1] else 2
        for sample in range(first_sample, _SAMPLES_PER_SEGMENT):
            if not column_counts[sample]:
                break
            step_counts[index] += 1
        step_count = step_counts[index]
        first_step = hypotheses.segment_index[seed] * _SAMPLES_PER_SEGMENT + first_sample
        first_steps[index] = first_step
        mask_indices = all_mask_indices[index, :step_count]
        poses = all_poses[index, :step_count]
        shape = shapes[index]

        category_votes[:] = 0
        first_mask = planes.mask_offsets[first_step * view_count]
        for mask in range(first_mask, planes.mask_offsets[(first_step + step_count) * view_count]):
            if planes.local_id[mask] == hypotheses.local_ids[seed, planes.view_index[mask]]:
                mask_indices[planes.step[mask] - first_step, planes.view_index[mask]] = mask
                vote = 1 - _CATEGORY_VOTE_DISCOUNT_PER_RADIAN * planes.angular_size[mask]
                category_votes[planes.category[mask]] += vote
        shape_classes[index] = category_votes.argmax()
        prior = priors[shape_classes[index]]

        for parameter in range(SHAPE_SIZE):
            shape[parameter] = prior[MEAN, parameter]
        for row in range(step_count):
            sample = first_sample + row
            count = column_counts[sample]
            poses[row, X], poses[row, Y], poses[row, YAW], shape[LENGTH] = initialize_cuboid(
                column_positions[sample, :count], column_support[sample, :count], signatures.spacing_metres, prior
            )
        dx = poses[-1, X] - poses[0, X]
        dy = poses[-1, Y] - poses[0, Y]
        poses[:, YAW] = math.atan2(dy, dx) if math.hypot(dx, dy) > _MIN_MOTION_METRES else poses[step_count // 2, YAW]
        free_shape_count = as_int64(SHAPE_SIZE)
        fit_track(
            planes, mask_indices, poses, shape, prior, as_int64(_FIT_ITERATIONS), _FIT_TOLERANCE_SCALE, free_shape_count
        )

        scores = compute_track_silhouette_scores(planes, mask_indices, poses, shape, prior)
        outlier_count = 0
        max_inlier_count = 0
        for row in range(step_count):
            inlier_count = 0
            for view in range(view_count):
                if scores[row, view] < 0:
                    mask_indices[row, view] = -1
                    outlier_count += 1
                inlier_count += mask_indices[row, view] >= 0
            max_inlier_count = max(max_inlier_count, inlier_count)
        if max_inlier_count < 2:
            continue
        if outlier_count:
            fit_track(planes, mask_indices, poses, shape, prior, as_int64(_REFIT_ITERATIONS), 1.0, free_shape_count)
            scores = compute_track_silhouette_scores(planes, mask_indices, poses, shape, prior)
        miss_count = count_missed_detections(planes, visibility, first_step, mask_indices, poses, shape).sum()
        sample_cost = _OBJECT_COST + _SIZE_PRIOR_WEIGHT * compute_size_prior_cost(shape, prior)
        weights[index] = scores.sum() - MISSED_DETECTION_COST * miss_count - step_count * sample_cost
    return first_steps, step_counts, all_mask_indices, all_poses, shapes, shape_classes, weights
