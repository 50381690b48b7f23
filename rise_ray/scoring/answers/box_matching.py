"""Box IoU, bipartite matching and F1 terms for the answer metrics.

Pure Python: an answer has few boxes, and importing NumPy would slow the start of `rise score`.
"""

from collections.abc import Callable, Sequence

from rise_ray.formats.codecs import ReadBox

MIN_IOU = 0.5

MetricRatios = dict[str, tuple[float, float]]
"""One question's (numerator, denominator) by metric. A metric is the sum of numerators over the sum of denominators."""


def compute_iou(first: ReadBox, second: ReadBox) -> float:
    """Return the IoU of the (x1, y1, x2, y2) boxes `first` and `second`. It is 0 if either has inverted corners."""
    overlap_width = min(first[2], second[2]) - max(first[0], second[0])
    overlap_height = min(first[3], second[3]) - max(first[1], second[1])
    if overlap_width <= 0 or overlap_height <= 0:
        return 0.0
    overlap_area = overlap_width * overlap_height
    area_sum = (first[2] - first[0]) * (first[3] - first[1]) + (second[2] - second[0]) * (second[3] - second[1])
    return overlap_area / (area_sum - overlap_area)


def is_box_match(first: ReadBox, second: ReadBox) -> bool:
    return compute_iou(first, second) >= MIN_IOU


def count_maximum_matching[Expected, Predicted](
    expected: Sequence[Expected], predicted: Sequence[Predicted], is_match: Callable[[Expected, Predicted], bool]
) -> int:
    """Return the size of a maximum one-to-one matching of `expected` to `predicted`, by augmenting paths."""
    adjacency = [[index for index, other in enumerate(predicted) if is_match(item, other)] for item in expected]
    expected_by_predicted: dict[int, int] = {}

    def augment_path(expected_index: int, visited: set[int]) -> bool:
        # Unmatched predictions come first, which keeps the paths short.
        for index in sorted(adjacency[expected_index], key=expected_by_predicted.__contains__):
            if index not in visited:
                visited.add(index)
                if index not in expected_by_predicted or augment_path(expected_by_predicted[index], visited):
                    expected_by_predicted[index] = expected_index
                    return True
        return False

    return sum(augment_path(expected_index, set()) for expected_index in range(len(expected)))


def compute_f1_ratios(prefix: str, match_count: int, expected_count: int, predicted_count: int) -> MetricRatios:
    """Return the ratios of the metrics `{prefix}_f1`, `{prefix}_precision` and `{prefix}_recall`."""
    return {
        f"{prefix}_f1": (2 * match_count, expected_count + predicted_count),
        f"{prefix}_precision": (match_count, predicted_count),
        f"{prefix}_recall": (match_count, expected_count),
    }
