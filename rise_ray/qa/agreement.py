"""When two answers to one question count as the same: as the benchmark would match them."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from rise_ray.formats.questions import Question
from rise_ray.qa.declaration import Format
from rise_ray.qa.geometry import iou


def agree(form: Format, one: Any, other: Any) -> bool:
    """Boxes agree at IoU 0.5, and segments at a mean distance of 50 between their ends. Any two sentences agree."""
    if form in ("choice", "text"):
        return bool(form == "text" or one == other)
    if len(one) != len(other) or not one:
        return len(one) == len(other)
    if form == "future_boxes":
        return bool((iou(np.array(one), np.array(other)) >= 0.5).all())
    same = np.array([[_same_item(form, np.array(a), np.array(b)) for b in other] for a in one])
    return bool(same[linear_sum_assignment(same, maximize=True)].all())


def _same_item(form: Format, a: Any, b: Any) -> bool:
    if form == "lines":
        a, b = a.reshape(2, 2), b.reshape(2, 2)
        return any(np.linalg.norm(a - ends, axis=1).mean() <= 50 for ends in (b, b[::-1]))
    a, b = a.reshape(-1, 4), b.reshape(-1, 4)
    return len(a) == len(b) and any((iou(a, boxes) >= 0.5).all() for boxes in (b, b[::-1]))


def plain_answer(question: Question) -> Any:
    """As an Oracle gives it: an option by its text."""
    return question.options[question.answer] if question.format == "choice" else question.answer


def same_answer(one: Question | None, other: Question | None) -> bool:
    """Of two versions of a question, which may list a pair's refs in either order. None is a deleted one."""
    if one is None or other is None or one == other:
        return one == other
    answer = plain_answer(other)
    if other.format == "choice" and len(one.refs) == len(other.refs) == 2:
        straight, crossed = (iou(np.array(one.refs), np.array(refs)).sum() for refs in (other.refs, other.refs[::-1]))
        if crossed > straight:
            answer = "{0}".join(part.replace("{0}", "{1}") for part in answer.split("{1}"))
    return agree(one.format, plain_answer(one), answer)
