"""Chooses which questions a split asks, so that no answer can be guessed from how common it is."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from rise_ray.arrays import Bools, Columns, Ints, groups
from rise_ray.formats.questions import GRID
from rise_ray.qa.views import AREAS

_SLACK = 0.015  # share by which a choice's commonest answer may pass an even share
_FEW = 2  # questions an answer that stay where some option never occurs, as in a few seconds of footage
_EMPTY = 0.2  # the largest share of a "find all" type's answers that are empty
_CLIPS_A_REPEAT = 20  # a camera's fixed facts are asked in one more clip for each so many, up to `_REPEATS`
_REPEATS = 3
_AREA_SIZES = {tuple(box): round(GRID / (box[2] - box[0])) for box in AREAS.astype(int).tolist()}


@dataclass(frozen=True, kw_only=True)
class Offers(Columns):
    """One row for each question that could be asked. Texts are numbered, to keep millions of rows small."""

    sample: Ints
    camera: Ints
    type: Ints
    pool: Ints
    """The type with the options that it shows and the size of its search area."""
    look: Ints
    """The wording with the options in their order: all that a blind guesser sees."""
    answer: Ints
    """The option's text. For other formats, 0 is an empty list and 1 anything else."""
    options: Ints
    """How many: 0 for any format but choice."""
    static: Bools
    fixed: Bools
    luck: Ints
    """Breaks ties. It comes from all that the sample offers, most of which is never published: luck that followed
    from a question's own id would be low for the common answers, which are thinned, and so give them away."""

    @classmethod
    def of(cls, clips: Iterable[Mapping[str, Any]], fixed_types: Collection[str]) -> Self:
        """`clips` are plain JSON: making every question into an object would take several times as long."""
        numbers: dict[object, int] = {False: 0, True: 1}

        def number(key: object) -> int:
            return numbers.setdefault(key, len(numbers))

        def row(question: Mapping[str, Any]) -> tuple[int, ...]:
            name, refs, options = question["type"], question["refs"], tuple(question.get("options", {}).values())
            answer = question["options"][question["answer"]] if options else bool(question["answer"])
            size = _AREA_SIZES.get(tuple(refs[-1])) if refs else None
            keys = (name,), (name, frozenset(options), size), (question["text"], options, size), answer
            kinds = question["scope"] == "static", name in fixed_types
            return *map(number, keys), len(options), *kinds

        names = [field.name for field in fields(cls)]
        blocks = [np.empty((0, len(names)), np.int32)]
        for sample, clip in enumerate(clips):
            camera, questions = number((clip["intersection"], clip["camera"])), clip["questions"]
            offered = repr([(question["id"], question["answer"]) for question in questions]).encode()
            luck = np.frombuffer(hashlib.shake_128(offered).digest(4 * len(questions)), "<i4").tolist()
            rows = [(sample, camera, *row(question), own) for question, own in zip(questions, luck, strict=True)]
            blocks.append(np.array(rows, np.int32).reshape(-1, len(names)))
        columns: dict[str, Any] = dict(zip(names, np.concatenate(blocks).T, strict=True))
        return cls(**columns | {name: columns[name] > 0 for name in ("static", "fixed")})


def choose(offers: Offers, per_sample: int) -> Bools:
    """Which offers are asked. Fitting the samples unsettles the balance a little, so it is struck again."""
    if not len(offers):
        return np.zeros(0, bool)
    rows = np.flatnonzero(_seldom_repeated(offers))
    rows = rows[_balanced(offers[rows])]
    rows = rows[_fitting(offers[rows], per_sample)]
    rows = rows[_balanced(offers[rows])]
    static, dynamic = rows[offers.static[rows]], rows[~offers.static[rows]]
    if len(dynamic) >= per_sample - per_sample // 3:  # with less than one sample's worth, too little would be left
        room = np.bincount(offers.sample[dynamic], minlength=offers.sample.max() + 1) // 2
        static = static[_places(offers[static]) < room[offers.sample[static]]]
        static = static[_balanced(offers[static])]
    asked = np.zeros(len(offers), bool)
    asked[static] = asked[dynamic] = True
    return asked


def hold(offers: Offers, asked: Bools, reviewed: Bools, spares: Ints, per_sample: int) -> Bools:
    """Adds the reviewed offers. Each that was not asked displaces an unreviewed one with the same answer, if it can.

    `spares` counts each sample's reviewed questions that are no offers. They take places too.
    """
    if not len(offers) or not ((forced := reviewed & ~asked).any() or spares.any()):
        return asked
    _, kinds = np.unique(np.column_stack([offers.pool, offers.answer]), axis=0, return_inverse=True)
    rows, crowded = np.flatnonzero(asked & ~reviewed), np.isin(offers.sample, offers.sample[forced])
    displaced = np.bincount(kinds[forced], minlength=kinds.max() + 1)[kinds[rows]]
    rows = rows[_ranks([kinds[rows]], [1 - crowded[rows], offers.luck[rows]]) >= displaced]
    room = per_sample - spares - np.bincount(offers.sample[reviewed], minlength=len(spares))
    held = reviewed.copy()
    held[rows[_places(offers[rows]) < room[offers.sample[rows]]]] = True
    return held


def _ranks(keys: list[Ints], order: list[Ints]) -> Ints:
    """Each row's place among the rows that have the same `keys`, when they are sorted by `order`."""
    rows = np.lexsort([*order[::-1], *keys])
    starts = np.r_[True, np.any([np.diff(key[rows]) != 0 for key in keys], 0)][: len(rows)]
    ranks, places = np.empty(len(rows), int), np.arange(len(rows))
    ranks[rows] = places - np.maximum.accumulate(np.where(starts, places, 0))
    return ranks


def _seldom_repeated(offers: Offers) -> Bools:
    """Gives each fixed type to the few clips of a camera that can ask the most of it."""
    keep = ~offers.fixed
    for rows in groups(offers.camera).values():
        repeats = min(_REPEATS, 1 + len(np.unique(offers.sample[rows])) // _CLIPS_A_REPEAT)
        rows = rows[offers.fixed[rows]]
        for some in groups(offers.type[rows]).values():
            samples, firsts, counts = np.unique(offers.sample[rows[some]], return_index=True, return_counts=True)
            hosts = samples[np.lexsort((offers.luck[rows[some]][firsts], -counts))[:repeats]]
            keep[rows[some]] = np.isin(offers.sample[rows[some]], hosts)
    return keep


def _balanced(offers: Offers) -> Bools:
    """Thins the commoner answers of each pool, evenly over the samples.

    It first keeps the questions that have a look-alike for every other answer, as no guesser can gain on those.
    """
    spread = _ranks([offers.sample, offers.pool, offers.answer], [offers.luck])
    alike = _ranks([offers.look, offers.answer], [spread, offers.luck])
    _, sets, sizes = np.unique(
        offers.look.astype(np.int64) * len(offers) + alike, return_inverse=True, return_counts=True
    )
    ranks, keep = _ranks([offers.pool, offers.answer], [-sizes[sets], spread, offers.luck]), np.zeros(len(offers), bool)
    for rows in groups(offers.pool).values():
        answers = offers.answer[rows]
        if options := offers.options[rows[0]]:
            keep[rows] = ranks[rows] < _quota(np.unique(answers, return_counts=True)[1], options)
        else:
            keep[rows] = (answers > 0) | (ranks[rows] < int(answers.sum() * _EMPTY / (1 - _EMPTY)))
    return keep


def _quota(counts: Ints, options: int) -> int:
    """The most questions that one answer may have. None, if it is the only answer that occurs."""
    quotas = np.arange(1, counts.max() + 1)
    even = quotas <= np.minimum(quotas[:, None], counts).sum(1) * (1 / options + _SLACK)
    return int(quotas[even].max(initial=_FEW if len(counts) < options else 0)) if len(counts) > 1 else 0


def _places(offers: Offers) -> Ints:
    """Each offer's place in its sample, which takes its types in turn, and each type's answers in turn."""
    within_answer = _ranks([offers.sample, offers.type, offers.answer], [offers.luck])
    turn = _ranks([offers.sample, offers.type], [within_answer, offers.luck])
    return _ranks([offers.sample], [turn, offers.luck])


def _fitting(offers: Offers, per_sample: int) -> Bools:
    """Fills each sample, with up to a third of its places for static questions."""
    keep: Bools = ~offers.static
    keep[offers.static] = _places(offers[offers.static]) < per_sample // 3
    keep[keep] = _places(offers[keep]) < per_sample
    return keep
