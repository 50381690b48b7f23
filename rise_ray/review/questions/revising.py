"""From what a person chose, drew or typed to a whole question."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from rise_ray.formats.questions import GRID, Box, Question
from rise_ray.formats.verdicts import answer_boxes
from rise_ray.inputs import InputError, Strict, explain
from rise_ray.qa.declaration import QuestionType
from rise_ray.qa.drafts import Draft, questions

_MOST_TEXT, _MOST_BOXES = 2000, 400  # characters of a wording or a sentence, and boxes of an answer
_BLANKS: dict[str, object] = {"text": "", "future_boxes": [(0, 0, 1, 1)] * 3}
_QUESTION: TypeAdapter[Question] = TypeAdapter(Question)


class Change(Strict):
    text: Annotated[str, Field(max_length=_MOST_TEXT)]
    refs: Annotated[list[Box], Field(max_length=_MOST_BOXES)]
    answer: Any
    """An option's text, or what the format stores."""


def with_answer(kind: QuestionType, question: Question, answer: Any) -> Question:
    """An option of the type that the question did not show takes the place of its old answer."""
    fields = question.model_dump() | {"answer": answer}
    if question.format == "choice":
        options = dict(question.options)
        if answer not in list(options.values()):
            if answer not in kind.options:
                raise InputError(f"{answer!r:.60} is no option of {kind.name}: choose one")
            options[question.answer] = answer
        letters, credit = {text: letter for letter, text in options.items()}, kind.credit.get(answer, {})
        earned = {letter: credit[text] for letter, text in options.items() if text in credit}
        fields |= {"options": options, "answer": letters[answer], "credit": earned}
    try:
        return _QUESTION.validate_python(fields)
    except ValidationError as error:
        raise explain(error, f"The {kind.name} question") from None


def revised(kind: QuestionType, question: Question, change: Change) -> Question:
    if len(change.refs) != len(question.refs):
        raise InputError(f"This question takes {len(question.refs)} refs: draw each")
    if _marks(change.text) != _marks(question.text) or not change.text.strip():
        named = " and ".join(sorted(_marks(question.text))) or "no ref"
        raise InputError(f"The wording must be a sentence that names {named}: correct it")
    reworded = question.model_copy(update={"text": change.text.strip(), "refs": change.refs})
    return sound(with_answer(kind, reworded, change.answer))


def added(kind: QuestionType, sample: str, change: Change) -> Question:
    """With the id and the order of options that the Oracle would have given it. `sample` is the sample's key."""
    refs = tuple(change.refs)
    if len(refs) != len(_marks(kind.wordings[0])):
        raise InputError(f"This question takes {len(_marks(kind.wordings[0]))} refs: draw each")
    answers: Sequence[object] = sorted(kind.options, key=lambda option: option != change.answer)
    answers = answers or [_BLANKS.get(kind.format, [])]
    return revised(kind, questions(Draft(sample, kind, refs, answer) for answer in answers)[0], change)


def sound(question: Question) -> Question:
    """Refuses what no model could be asked, or scored on."""
    drawn = answer_boxes(question)
    segments, boxes = (drawn, question.refs) if question.format == "lines" else ([], [*question.refs, *drawn])
    if len(drawn) > _MOST_BOXES:
        raise InputError(f"An answer holds at most {_MOST_BOXES} boxes or lines: remove some")
    if any(not 0 <= number <= GRID for number in chain(*boxes, *segments)):
        raise InputError("A box or a line reaches beyond the picture: move it inside")
    if any(x1 >= x2 or y1 >= y2 for x1, y1, x2, y2 in boxes) or any(line[:2] == line[2:] for line in segments):
        raise InputError("A box or a line has no extent: draw it again")
    if question.format == "text" and not 0 < len(question.answer.strip()) <= _MOST_TEXT:
        raise InputError(f"The answer must be a sentence of at most {_MOST_TEXT:,} characters: write it")
    return question


def _marks(text: str) -> set[str]:
    return set(re.findall(r"\{\d+\}", text))
