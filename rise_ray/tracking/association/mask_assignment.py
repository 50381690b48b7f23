"""Assigns each mask to the best-scoring track, with a penalty for switching tracks along a local id."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rise_ray.arrays import Floats, Ints
from rise_ray.jit import jit_kernel
from rise_ray.tracking.features.silhouette_planes import SilhouettePlanes
from rise_ray.tracking.fitting.shape_model import HEIGHT, X, Y, evaluate_ground
from rise_ray.tracking.fitting.silhouette_loss import (
    NO_MATCH_SCORE,
    allocate_workspace,
    compute_gate_radius,
    compute_silhouette_score,
    is_ray_near_point,
)
from rise_ray.tracking.track_state import TrackBatch, TrackHypothesis

_CANDIDATES_PER_MASK = 3
_MIN_CANDIDATE_SCORE = -2.0
_GATE_MARGIN_METRES = 0.5
_UNASSIGNED_SCORE = -0.25
_SECOND_MASK_COST = 0.3  # for a track's second mask in one image: split masks are rarer than adjacent road users
_TRACK_SWITCH_COST_SECONDS = 0.3  # seconds at a score of 1 that a local id must gain by switching tracks
_UNASSIGNED_SWITCH_DIVISOR = 3  # a switch to or from "unassigned" is this many times cheaper


class MaskAssignment(NamedTuple):
    """One entry per mask."""

    track_index: Ints
    """-1 for an unassigned mask."""
    score: Floats
    alternative_track_index: Ints
    """The best track other than `track_index`, or -1."""
    alternative_score: Floats


def assign_masks(
    tracks: Sequence[TrackHypothesis], planes: SilhouettePlanes
) -> tuple[list[TrackHypothesis], MaskAssignment]:
    """Return `tracks` with new `mask_indices`, and the assignment of every mask in `planes`.

    If a track is assigned several masks of one image, its `mask_indices` holds the best-scoring one.
    """
    batch = TrackBatch.from_tracks(tracks)
    candidates, scores = _find_candidate_tracks(planes, batch)
    mask_order = np.argsort(planes.local_id, kind="stable")
    switch_cost = _TRACK_SWITCH_COST_SECONDS / planes.step_seconds
    selected_columns = _decode_viterbi(mask_order, planes.local_id, candidates, scores, switch_cost)
    alternative_columns = (selected_columns == 0).astype(int)
    masks = np.arange(len(selected_columns))
    assignment = MaskAssignment(
        track_index=candidates[masks, selected_columns],
        score=scores[masks, selected_columns],
        alternative_track_index=candidates[masks, alternative_columns],
        alternative_score=scores[masks, alternative_columns],
    )
    assigned_masks = np.flatnonzero(assignment.track_index >= 0)
    assigned_masks = assigned_masks[np.argsort(-assignment.score[assigned_masks], kind="stable")]
    step_to_row_offsets = batch.row_offsets[:-1] - batch.first_steps
    rows = step_to_row_offsets[assignment.track_index[assigned_masks]] + planes.step[assigned_masks]
    view_count = len(planes.camera_centres)
    flat_indices, best_entries = np.unique(rows * view_count + planes.view_index[assigned_masks], return_index=True)
    mask_indices = np.full((len(batch.poses), view_count), -1)
    mask_indices.ravel()[flat_indices] = assigned_masks[best_entries]
    masks_per_track = np.split(mask_indices, batch.row_offsets[1:])[:-1]
    updated_tracks = [
        replace(track, mask_indices=track_masks) for track, track_masks in zip(tracks, masks_per_track, strict=True)
    ]
    return updated_tracks, assignment


@jit_kernel
def _find_candidate_tracks(planes: SilhouettePlanes, tracks: TrackBatch) -> tuple[Ints, Floats]:
    """Return each mask's best track indices and their scores, both (masks, _CANDIDATES_PER_MASK + 1).

    Columns are sorted by descending score and padded with index -1. The last column represents "unassigned".
    """
    candidates = np.full((len(planes.step), _CANDIDATES_PER_MASK + 1), -1)
    scores = np.full(candidates.shape, NO_MATCH_SCORE)
    scores[:, _CANDIDATES_PER_MASK] = _UNASSIGNED_SCORE
    silhouette_scores = np.empty(len(planes.step))
    workspace = allocate_workspace()
    camera_centres = planes.camera_centres
    mask_offsets = planes.mask_offsets
    centre_rays = planes.centre_ray
    for track in range(len(tracks.first_steps)):
        poses = tracks.poses[tracks.row_offsets[track] : tracks.row_offsets[track + 1]]
        shape = tracks.shapes[track]
        prior = tracks.priors[track]
        gate_radius = compute_gate_radius(shape) + _GATE_MARGIN_METRES
        for row in range(len(poses)):
            x = poses[row, X]
            y = poses[row, Y]
            z = evaluate_ground(planes.ground_coefficients, x, y)[0] + shape[HEIGHT] / 2
            for view in range(len(camera_centres)):
                image_index = (tracks.first_steps[track] + row) * len(camera_centres) + view
                dx = x - camera_centres[view, 0]
                dy = y - camera_centres[view, 1]
                dz = z - camera_centres[view, 2]
                best_score = NO_MATCH_SCORE
                for mask in range(mask_offsets[image_index], mask_offsets[image_index + 1]):
                    silhouette_scores[mask] = NO_MATCH_SCORE
                    if is_ray_near_point(centre_rays, mask, dx, dy, dz, gate_radius):
                        silhouette_scores[mask] = compute_silhouette_score(
                            planes, mask, poses, row, shape, prior, 1.0, workspace
                        )
                        best_score = max(best_score, silhouette_scores[mask])
                for mask in range(mask_offsets[image_index], mask_offsets[image_index + 1]):
                    score = silhouette_scores[mask]
                    if score < best_score:
                        score -= _SECOND_MASK_COST
                    rank = _CANDIDATES_PER_MASK - 1
                    if score > max(scores[mask, rank], _MIN_CANDIDATE_SCORE):
                        while rank and score > scores[mask, rank - 1]:
                            candidates[mask, rank] = candidates[mask, rank - 1]
                            scores[mask, rank] = scores[mask, rank - 1]
                            rank -= 1
                        candidates[mask, rank] = track
                        scores[mask, rank] = score
    return candidates, scores


@jit_kernel
def _decode_viterbi(mask_order: Ints, local_ids: Ints, candidates: Ints, scores: Floats, switch_cost: float) -> Ints:
    """Return each mask's selected column of `candidates`. `mask_order` sorts the masks by local id and then time."""
    path_scores = scores.copy()
    backpointers = np.zeros(candidates.shape, np.int64)
    for index in range(1, len(mask_order)):
        mask = mask_order[index]
        previous_mask = mask_order[index - 1]
        for column in range(_CANDIDATES_PER_MASK + 1):
            best_score = -np.inf
            for previous_column in range(_CANDIDATES_PER_MASK + 1):
                previous_track = candidates[previous_mask, previous_column]
                track = candidates[mask, column]
                if track == previous_track or local_ids[mask] != local_ids[previous_mask]:
                    cost = 0.0
                elif min(track, previous_track) >= 0:
                    cost = switch_cost
                else:
                    cost = switch_cost / _UNASSIGNED_SWITCH_DIVISOR
                score = path_scores[previous_mask, previous_column] - cost
                if score > best_score:
                    best_score = score
                    backpointers[mask, column] = previous_column
            path_scores[mask, column] += best_score
    selected_columns = np.zeros(len(mask_order), np.int64)
    for index in range(len(mask_order) - 1, -1, -1):
        mask = mask_order[index]
        if index == len(mask_order) - 1:
            selected_columns[mask] = path_scores[mask].argmax()
        else:
            next_mask = mask_order[index + 1]
            selected_columns[mask] = backpointers[next_mask, selected_columns[next_mask]]
    return selected_columns
