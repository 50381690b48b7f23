"""The true-positive count of IDF1."""

import numpy as np

from rise_ray.scoring.tracks.matching import MIN_MATCH_SIMILARITY, MatchingGraph, find_maximum_weight_matching


def count_identity_matches(graph: MatchingGraph) -> int:
    """Count the boxes of `graph` that match under the best one-to-one assignment of entire tracks."""
    pairs = graph.pairs[graph.pairs.similarity >= MIN_MATCH_SIMILARITY]
    truth_ids, predicted_ids, track_pair_indices = graph.group_by_track_pair(pairs)
    match_counts = np.bincount(track_pair_indices)
    return int(match_counts[find_maximum_weight_matching(truth_ids, predicted_ids, match_counts.astype(float))].sum())
