"""`inter_f1`: two items match if all of their boxes match, in any order. The metric is a mean over questions."""

from collections.abc import Sequence

from rise_ray.formats.codecs import ReadBox
from rise_ray.formats.questions import InteractionsQuestion
from rise_ray.scoring.answers.box_matching import MetricRatios, compute_f1_ratios, count_maximum_matching, is_box_match


def score_interactions(question: InteractionsQuestion, items: list[list[ReadBox]] | None) -> MetricRatios:
    """Score the predicted `items`, each one box or a pair of boxes.

    An empty list scores 1 against an empty answer. None is an unparsed response, which always scores 0.
    """
    expected = question.answer
    predicted = items or []
    zero_division_value = float(items == [] and not expected)
    match_count = count_maximum_matching(expected, predicted, _is_item_match)
    ratios = compute_f1_ratios("inter", match_count, len(expected), len(predicted))
    return {
        metric: (numerator / denominator if denominator else zero_division_value, 1)
        for metric, (numerator, denominator) in ratios.items()
    }


def _is_item_match(first: Sequence[ReadBox], second: Sequence[ReadBox]) -> bool:
    return len(first) == len(second) and (
        all(map(is_box_match, first, second, strict=True))
        or all(map(is_box_match, first, reversed(second), strict=True))
    )
