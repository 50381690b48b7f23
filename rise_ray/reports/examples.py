"""Questions drawn on their frame 0: one of each type, and each model's worst."""

import io
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise, zip_longest
from statistics import fmean
from typing import Any, Literal

import numpy as np
import PIL.Image

from rise_ray.formats.codecs import ReadBox
from rise_ray.formats.questions import GRID, Clip, Question
from rise_ray.formats.shards import SPLITS
from rise_ray.qa.footage import jpeg
from rise_ray.reports.dataset import Dataset
from rise_ray.reports.drawing import crop_around, fitted
from rise_ray.scoring.answers.evaluation import PRIMARY_METRIC_BY_FORMAT, ScoredPredictions, ScoredResponse

Role = Literal["ref", "truth", "reply"]

_WORST_CASES = 6  # for each model: two rows of the page
_PICTURE_SIDE = 560  # pixels: a card's width, with some to spare
_SMALLEST_CROP = 0.35  # of the frame's side: leaves a small road user its surroundings
_MOST_SHAPES = 60  # of one reply: a model that loops writes hundreds


@dataclass(frozen=True)
class Shape:
    role: Role
    corners: ReadBox
    """Pixels of the example's picture."""
    is_line: bool
    label: str = ""


@dataclass(frozen=True)
class Example:
    clip: Clip
    question: Question
    picture: bytes
    """A JPEG file: the part of frame 0 that holds the refs and the answer."""
    size: tuple[int, int]
    shapes: list[Shape]
    outcome: ScoredResponse | None

    def words(self, text: str) -> list[str | int]:
        """`text` in pieces, with each ref as its number, from 1."""
        refs = {f"{{{index}}}": index + 1 for index in range(len(self.question.refs))}
        return [refs.get(piece, piece) for piece in re.split(r"(\{\d+\})", text)]


def type_examples(dataset: Dataset) -> list[Example]:
    """One of each type, from the training split and with an answer that is not empty, where there is such a one."""
    by_type: dict[str, list[Question]] = {}
    for split in reversed(SPLITS):
        by_type |= _by_type(dataset.questions(split))
    chosen = [[question for question in questions if question.answer] or questions for questions in by_type.values()]
    middles = [questions[len(questions) // 2] for questions in chosen]
    return [
        _example(dataset, question, None) for question in sorted(middles, key=lambda q: (q.scope != "static", q.type))
    ]


def worst_cases(dataset: Dataset, results: ScoredPredictions) -> list[Example]:
    """The lowest scores, taken in turn from each type, starting with the weakest. Read replies come before unread."""

    def score(question: Question) -> float:
        outcome = results.responses[question.id]
        part, whole = outcome.ratios[PRIMARY_METRIC_BY_FORMAT[question.format]]
        return part / whole if whole else float(outcome.parsed_answer is not None)

    def rank(question: Question) -> tuple[float, bool, float]:
        outcome = results.responses[question.id]
        return score(question), outcome.parsed_answer is None, -outcome.ratios.get("c_ade", (0, 1))[0]

    by_type = _by_type([question for question in dataset.questions("test") if question.id in results.responses])
    weakest = sorted(by_type.values(), key=lambda questions: fmean(map(score, questions)))
    queues = [sorted((question for question in questions if score(question) < 1), key=rank) for questions in weakest]
    turns = filter(None, chain.from_iterable(zip_longest(*queues)))
    return [_example(dataset, question, results.responses[question.id]) for question in islice(turns, _WORST_CASES)]


def _by_type(questions: Sequence[Question]) -> dict[str, list[Question]]:
    found = defaultdict(list)
    for question in questions:
        found[question.type].append(question)
    return found


def _example(dataset: Dataset, question: Question, outcome: ScoredResponse | None) -> Example:
    clip, frame = dataset.locate(question)
    given = [Shape("ref", box, False, str(index + 1)) for index, box in enumerate(question.refs)]
    given += _shapes("truth", question, question.answer)
    replied = (
        _shapes("reply", question, outcome.parsed_answer)[:_MOST_SHAPES] if outcome and outcome.parsed_answer else []
    )
    corner, side = crop_around(np.reshape([shape.corners for shape in given + replied], (-1, 2)) / GRID, _SMALLEST_CROP)
    with PIL.Image.open(io.BytesIO(frame)) as whole:
        x1, y1, x2, y2 = np.r_[corner, corner + side].clip(0, 1) * np.tile(whole.size, 2)
        size = fitted((max(round(x2 - x1), 1), max(round(y2 - y1), 1)), _PICTURE_SIDE, _PICTURE_SIDE)
        picture = jpeg(np.asarray(whole.convert("RGB").resize(size, box=(x1, y1, x2, y2))))

    def placed(shape: Shape) -> Shape:
        corners = ((np.reshape(shape.corners, (2, 2)) / GRID - corner) * size / side).round(1).ravel()
        return Shape(shape.role, tuple(corners.tolist()), shape.is_line, shape.label)

    return Example(clip, question, picture, size, [placed(shape) for shape in given[::-1] + replied], outcome)


def _shapes(role: Role, question: Question, answer: Any) -> list[Shape]:
    """Lines join the boxes of a pair, and those of one road user at the key frames."""
    if question.format in ("choice", "text"):
        return []
    items = {"future_boxes": [answer], "interactions": answer}.get(question.format) or [[box] for box in answer]
    centres = [[((x1 + x2) / 2, (y1 + y2) / 2) for x1, y1, x2, y2 in item] for item in items]
    links = [Shape(role, (*first, *second), True) for item in centres for first, second in pairwise(item)]
    return [Shape(role, box, question.format == "lines") for item in items for box in item] + links
