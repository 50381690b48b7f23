"""The CLEAR MOT counts, from which MOTA, MOTP, precision and recall are computed."""

from dataclasses import dataclass

import numpy as np

from rise_ray.scoring.tracks.matching import (
    MIN_MATCH_SIMILARITY,
    THRESHOLD_TOLERANCE,
    MatchingGraph,
    find_multi_edge_components,
    solve_dense_assignment,
)

_CONTINUITY_BONUS = 1000  # Added to the similarity, so that the previous frame's match outweighs any higher IoU.


@dataclass(frozen=True)
class ClearCounts:
    match_count: int
    id_switch_count: int
    similarity_sum: float
    """Over the matches."""


def compute_clear_counts(graph: MatchingGraph) -> ClearCounts:
    """Match the boxes of `graph` frame by frame, preferring the matches of the previous frame."""
    pairs = graph.pairs[graph.pairs.similarity >= MIN_MATCH_SIMILARITY - THRESHOLD_TOLERANCE]
    truth_ids = graph.truth_ids[pairs.truth_index]
    predicted_ids = graph.predicted_ids[pairs.predicted_index]
    # As in TrackEval, the previous frame is the last one that has both ground-truth and predicted boxes.
    common_frames = np.intersect1d(graph.truth_frames, graph.predicted_frames)
    timesteps = np.searchsorted(common_frames, graph.truth_frames[pairs.truth_index])
    is_matched = np.ones(len(pairs), bool)
    for edges in find_multi_edge_components(pairs.truth_index, pairs.predicted_index):
        timestep = timesteps[edges[0]]
        previous_edges = slice(*np.searchsorted(timesteps, [timestep - 1, timestep]))
        is_same_truth = truth_ids[edges, None] == truth_ids[previous_edges]
        is_same_prediction = predicted_ids[edges, None] == predicted_ids[previous_edges]
        continues_match = (is_same_truth & is_same_prediction & is_matched[previous_edges]).any(1)
        weights = _CONTINUITY_BONUS * continues_match + pairs.similarity[edges]
        is_matched[edges] = solve_dense_assignment(pairs.truth_index[edges], pairs.predicted_index[edges], weights)
    matches = np.flatnonzero(is_matched)[np.argsort(truth_ids[is_matched], kind="stable")]
    is_id_switch = (np.diff(truth_ids[matches]) == 0) & (np.diff(predicted_ids[matches]) != 0)
    return ClearCounts(len(matches), int(is_id_switch.sum()), float(pairs.similarity[matches].sum()))
