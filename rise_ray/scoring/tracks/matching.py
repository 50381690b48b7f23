"""The sparse bipartite graph of ground-truth and predicted boxes, and maximum-weight matching in it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from rise_ray.arrays import Bools, Columns, Floats, Ints, groups

MIN_MATCH_SIMILARITY = 0.5  # The paper's IoU threshold.
THRESHOLD_TOLERANCE = float(np.finfo(float).eps)  # TrackEval subtracts this from the thresholds of CLEAR and HOTA.


@dataclass(frozen=True, kw_only=True)
class BoxPairs(Columns):
    """Pairs of a ground-truth and a predicted box with the same frame and category, sorted by frame."""

    truth_index: Ints
    predicted_index: Ints
    similarity: Floats
    """In (0, 1]. Pairs with a similarity of 0 are omitted."""


@dataclass(frozen=True)
class MatchingGraph:
    """The frame and track id of each in-scope box of one sequence. Track ids are consecutive from 0."""

    truth_frames: Ints
    truth_ids: Ints
    predicted_frames: Ints
    predicted_ids: Ints
    pairs: BoxPairs

    def group_by_track_pair(self, pairs: BoxPairs) -> tuple[Ints, Ints, Ints]:
        """Find the distinct pairs of tracks in `pairs`.

        Returns their ground-truth ids and predicted ids, both (track pairs,), and the track pair index of each of
        `pairs`.
        """
        predicted_id_count = self.predicted_ids.max(initial=0) + 1
        keys = self.truth_ids[pairs.truth_index] * predicted_id_count + self.predicted_ids[pairs.predicted_index]
        unique_keys, track_pair_indices = np.unique(keys, return_inverse=True)
        return unique_keys // predicted_id_count, unique_keys % predicted_id_count, track_pair_indices


def find_multi_edge_components(left_nodes: Ints, right_nodes: Ints) -> Iterable[Ints]:
    """Return the edge indices of each connected component with more than one edge, sorted by first edge.

    Edge `i` of the bipartite graph joins `left_nodes[i]` and `right_nodes[i]`.
    """
    edges = np.flatnonzero((np.bincount(left_nodes)[left_nodes] > 1) | (np.bincount(right_nodes)[right_nodes] > 1))
    if not len(edges):
        return []
    sources = left_nodes[edges]
    targets = right_nodes[edges] + left_nodes.max() + 1
    graph = coo_array((np.ones(len(sources)), (sources, targets)), shape=(targets.max() + 1,) * 2)
    _, component_labels = connected_components(graph, directed=False)
    components = (edges[indices] for indices in groups(component_labels[sources]).values())
    return sorted(components, key=lambda component: component[0])


def solve_dense_assignment(left_nodes: Ints, right_nodes: Ints, weights: Floats) -> Bools:
    """Return the (edges,) mask of a maximum-weight matching. It builds a dense matrix of `weights`."""
    _, rows = np.unique(left_nodes, return_inverse=True)
    _, columns = np.unique(right_nodes, return_inverse=True)
    weight_matrix = np.zeros((rows.max() + 1, columns.max() + 1))
    weight_matrix[rows, columns] = weights
    is_selected = np.zeros(weight_matrix.shape, bool)
    is_selected[linear_sum_assignment(weight_matrix, maximize=True)] = True
    return is_selected[rows, columns]


def find_maximum_weight_matching(left_nodes: Ints, right_nodes: Ints, weights: Floats) -> Bools:
    """Return the (edges,) mask of a maximum-weight matching in a large, sparse bipartite graph.

    Edge `i` joins `left_nodes[i]` and `right_nodes[i]` with `weights[i]`. Isolated edges, which are the large
    majority, are selected without solving an assignment problem.
    """
    is_selected = np.ones(len(left_nodes), bool)
    for edges in find_multi_edge_components(left_nodes, right_nodes):
        is_selected[edges] = solve_dense_assignment(left_nodes[edges], right_nodes[edges], weights[edges])
    return is_selected
