"""HOTA: the geometric mean of detection and association accuracy, averaged over similarity thresholds."""

from collections.abc import Sequence

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.scoring.tracks.matching import THRESHOLD_TOLERANCE, MatchingGraph, find_maximum_weight_matching

_SIMILARITY_THRESHOLDS = np.arange(0.05, 0.99, 0.05)


def compute_hota(graphs: Sequence[MatchingGraph]) -> float:
    """Return HOTA in [0, 1], pooled over `graphs`."""
    box_count = sum(len(graph.truth_ids) + len(graph.predicted_ids) for graph in graphs)
    match_counts, association_sums = np.sum([_compute_association(graph) for graph in graphs], 0).T
    # Detection accuracy is match_counts / (box_count - match_counts), and association accuracy is
    # association_sums / match_counts, so match_counts cancels in their product.
    return float(np.mean(np.sqrt(association_sums / np.maximum(box_count - match_counts, 1))))


def _compute_association(graph: MatchingGraph) -> Floats:
    """Return (thresholds, 2): the match count of `graph`, and the sum over matches of their tracks' Jaccard index."""
    pairs = graph.pairs
    similarity = pairs.similarity
    truth_ids, predicted_ids, track_pair_indices = graph.group_by_track_pair(pairs)
    length_sums = np.bincount(graph.truth_ids)[truth_ids] + np.bincount(graph.predicted_ids)[predicted_ids]
    similarity_sums = (
        np.bincount(pairs.truth_index, similarity)[pairs.truth_index]
        + np.bincount(pairs.predicted_index, similarity)[pairs.predicted_index]
    )
    soft_match_counts = np.bincount(track_pair_indices, similarity / (similarity_sums - similarity))
    alignment_scores = soft_match_counts / (length_sums - soft_match_counts)
    weights = alignment_scores[track_pair_indices] * similarity
    is_matched = find_maximum_weight_matching(pairs.truth_index, pairs.predicted_index, weights)
    match_counts = np.array(
        [
            np.bincount(
                track_pair_indices[is_matched & (similarity >= threshold - THRESHOLD_TOLERANCE)],
                minlength=len(truth_ids),
            )
            for threshold in _SIMILARITY_THRESHOLDS
        ]
    )
    return np.column_stack([match_counts.sum(1), (match_counts * match_counts / (length_sums - match_counts)).sum(1)])
