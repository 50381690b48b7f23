"""`choice`, `static_choice` and `dynamic_choice`: mean credit."""

from rise_ray.formats.questions import ChoiceQuestion
from rise_ray.scoring.answers.box_matching import MetricRatios


def score_choice(question: ChoiceQuestion, letter: str | None) -> MetricRatios:
    """Score the chosen `letter`: 1 if correct, otherwise its partial credit. None is an unparsed response."""
    if letter is None:
        credit = 0.0
    elif letter == question.answer:
        credit = 1.0
    else:
        credit = question.credit.get(letter, 0.0)
    return {"choice": (credit, 1), f"{question.scope}_choice": (credit, 1)}
