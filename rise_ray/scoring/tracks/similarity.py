"""Bird's-eye similarity of ground-truth and predicted cuboids. It is 0 between different frames or categories."""

import numpy as np
import shapely
from scipy.spatial import KDTree

from rise_ray.arrays import Floats, Ints
from rise_ray.formats.tracks import Tracks
from rise_ray.scoring.tracks.matching import MIN_MATCH_SIMILARITY, BoxPairs

MAX_MATCH_DISTANCE_METRES = 1.0  # For vulnerable road users, whose footprints are too small for a stable IoU.


def compute_footprint_ious(truth: Tracks, predicted: Tracks) -> BoxPairs:
    """Return the overlapping pairs of `truth` and `predicted`, with their oriented bird's-eye IoU as similarity."""
    truth_diagonals = np.hypot(truth.length, truth.width)
    predicted_diagonals = np.hypot(predicted.length, predicted.width)
    search_radius = truth_diagonals.max(initial=0) / 2 + predicted_diagonals.max(initial=0) / 2
    truth_indices, predicted_indices, distances = _find_neighbours(truth, predicted, search_radius)
    can_overlap = 2 * distances < truth_diagonals[truth_indices] + predicted_diagonals[predicted_indices]
    truth_indices = truth_indices[can_overlap]
    predicted_indices = predicted_indices[can_overlap]
    truth_footprints = shapely.polygons(truth[truth_indices].corners()[:, :4, :2])
    predicted_footprints = shapely.polygons(predicted[predicted_indices].corners()[:, :4, :2])
    overlap_areas = shapely.area(shapely.intersection(truth_footprints, predicted_footprints))
    union_areas = shapely.area(truth_footprints) + shapely.area(predicted_footprints) - overlap_areas
    pairs = BoxPairs(
        truth_index=truth_indices, predicted_index=predicted_indices, similarity=overlap_areas / union_areas
    )
    return pairs[overlap_areas > 0]


def compute_distance_similarities(truth: Tracks, predicted: Tracks) -> BoxPairs:
    """Return the nearby pairs of `truth` and `predicted`, with a similarity that is linear in their centre distance.

    It is 1 at a distance of 0, and `MIN_MATCH_SIMILARITY` at `MAX_MATCH_DISTANCE_METRES`.
    """
    search_radius = MAX_MATCH_DISTANCE_METRES / (1 - MIN_MATCH_SIMILARITY)
    truth_indices, predicted_indices, distances = _find_neighbours(truth, predicted, search_radius)
    pairs = BoxPairs(
        truth_index=truth_indices, predicted_index=predicted_indices, similarity=1 - distances / search_radius
    )
    return pairs[distances < search_radius]


def _find_neighbours(truth: Tracks, predicted: Tracks, radius: float) -> tuple[Ints, Ints, Floats]:
    """Find the pairs with the same frame and category whose centres are within `radius` metres.

    Returns their rows in `truth`, their rows in `predicted` and their distances in metres, sorted by frame.
    """
    # The third coordinate separates different frames by more than `radius`.
    truth_tree, predicted_tree = (
        KDTree(np.column_stack([boxes.x, boxes.y, boxes.frame * (radius + 1)])) for boxes in (truth, predicted)
    )
    pairs = truth_tree.sparse_distance_matrix(predicted_tree, radius, output_type="ndarray")
    pairs = pairs[truth.category[pairs["i"]] == predicted.category[pairs["j"]]]
    pairs = pairs[np.lexsort((pairs["j"], pairs["i"], truth.frame[pairs["i"]]))]
    return pairs["i"], pairs["j"], pairs["v"]
