"""`line_f1`: segments match by mean endpoint distance, in either direction, and counts are pooled over questions."""

from math import dist

from rise_ray.formats.codecs import ReadBox
from rise_ray.formats.questions import LinesQuestion
from rise_ray.scoring.answers.box_matching import MetricRatios, compute_f1_ratios, count_maximum_matching

MAX_MEAN_ENDPOINT_DISTANCE_GRID_UNITS = 50


def score_lines(question: LinesQuestion, segments: list[ReadBox] | None) -> MetricRatios:
    """Score the predicted (x1, y1, x2, y2) `segments`. None is an unparsed response, which predicts no segments."""
    predicted = segments or []
    match_count = count_maximum_matching(question.answer, predicted, _is_segment_match)
    return compute_f1_ratios("line", match_count, len(question.answer), len(predicted))


def _is_segment_match(first: ReadBox, second: ReadBox) -> bool:
    forward_distance = dist(first[:2], second[:2]) + dist(first[2:], second[2:])
    reversed_distance = dist(first[:2], second[2:]) + dist(first[2:], second[:2])
    return min(forward_distance, reversed_distance) <= 2 * MAX_MEAN_ENDPOINT_DISTANCE_GRID_UNITS
