"""`det_f1`: boxes match at an IoU of 0.5 or more, and counts are pooled over questions."""

from rise_ray.formats.codecs import ReadBox
from rise_ray.formats.questions import BoxesQuestion
from rise_ray.scoring.answers.box_matching import MetricRatios, compute_f1_ratios, count_maximum_matching, is_box_match


def score_boxes(question: BoxesQuestion, boxes: list[ReadBox] | None) -> MetricRatios:
    """Score the predicted `boxes`. None is an unparsed response, which predicts no boxes."""
    predicted = boxes or []
    match_count = count_maximum_matching(question.answer, predicted, is_box_match)
    return compute_f1_ratios("det", match_count, len(question.answer), len(predicted))
