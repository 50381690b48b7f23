"""The audit: people answer random questions with the labels hidden, which measures both the labels and the people."""

import math
from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

from rise_ray.formats.quality import AuditFigures
from rise_ray.qa.agreement import same_answer
from rise_ray.qa.review.cases import Case, person

_Z = 1.959964  # standard deviations that hold 95%


class Finding(NamedTuple):
    """What the audit found on one question."""

    right: bool | None
    """None where nobody could tell."""
    pairs: int
    agreeing: int
    options: int
    """How many a choice shows. 0 for other formats."""


def finding(case: Case, seed: int) -> Finding | None:
    """A label is right only if it was so when it was audited, and still is: mending what an audit found gains nothing.

    Each person's first answer counts, as a later one may follow from having seen the label.
    """
    if not case.audits or not (case.posed or case.ruling):
        return None
    firsts = {person(edit.author): edit for edit in reversed(case.audits) if edit.change.seed == seed}
    if not firsts:
        return None
    told = [edit.change for edit in case.audits if edit in firsts.values() and edit.change.question]
    if not told:
        return Finding(None, 0, 0, 0)
    label, answer = told[0].label, told[0].question
    pairs = [same_answer(one.question, other.question) for one, other in combinations(told, 2)]
    right = same_answer(answer, label) and same_answer(answer, case.question)
    return Finding(right, len(pairs), sum(pairs), len(label.options) if label.format == "choice" else 0)


def audit_figures(findings: Iterable[Finding], seed: int) -> AuditFigures | None:
    if not (found := list(findings)):
        return None
    marks, choices = [one.right for one in found if one.right is not None], [one for one in found if one.options]
    pairs, chance = sum(one.pairs for one in choices), sum(one.pairs / one.options for one in choices)
    return AuditFigures(
        seed=seed,
        answered=len(marks),
        right=sum(marks),
        interval=_wilson(sum(marks), len(marks)),
        unanswered=len(found) - len(marks),
        pairs=sum(one.pairs for one in found),
        agreeing=sum(one.agreeing for one in found),
        kappa=(sum(one.agreeing for one in choices) - chance) / (pairs - chance) if pairs else None,
    )


def _wilson(right: int, count: int) -> tuple[float, float]:
    """SciPy has it too, but `scipy.stats` takes most of a second to import."""
    if not count:
        return 0.0, 1.0
    middle, half = right + _Z**2 / 2, _Z * math.sqrt(right * (count - right) / count + _Z**2 / 4)
    return max((middle - half) / (count + _Z**2), 0.0), min((middle + half) / (count + _Z**2), 1.0)
