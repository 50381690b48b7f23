"""The dataset as the report sees it: its questions, their counts and the balance of their answers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from rise_ray.formats.quality import Quality
from rise_ray.formats.questions import Clip, Question
from rise_ray.formats.shards import SPLITS, Entry, Index, Shard, Split, read_clips, read_sample
from rise_ray.inputs import Strict

_ITEMS = ("none", "one", "two", "three or more")


@dataclass(frozen=True)
class Dataset:
    """Every question of the shards, and none of their pictures."""

    folder: str
    index: Index
    clips: dict[Split, list[Clip]]

    @classmethod
    def read(cls, folder: str) -> Self:
        return cls(folder, Index.read(folder), {split: list(read_clips(folder, split)) for split in SPLITS})

    def questions(self, split: Split) -> list[Question]:
        return [question for clip in self.clips[split] for question in clip.questions]

    def locate(self, question: Question) -> tuple[Clip, bytes]:
        """The question's clip, and its frame 0 as a JPEG file."""
        sample = read_sample(self.folder, *self._places[question.id])
        return sample.clip, sample.images[0]

    @cached_property
    def _places(self) -> dict[str, tuple[Shard, Entry]]:
        places = [(shard, entry) for split in SPLITS for shard in self.index.of(split) for entry in shard.samples]
        clips = [clip for split in SPLITS for clip in self.clips[split]]
        return {question.id: place for place, clip in zip(places, clips, strict=True) for question in clip.questions}


class SplitCounts(Strict):
    intersections: list[str]
    samples: int
    questions: int
    static: int


class TypeCounts(Strict):
    type: str
    format: str
    scope: str
    questions: dict[Split, int]
    answers: dict[str, int]
    """Over both splits, commonest first: by the right option's text, or by how many items the answer holds."""


class DatasetCounts(Strict):
    splits: dict[Split, SplitCounts]
    types: list[TypeCounts]
    """Static ones first."""
    letters: dict[str, tuple[int, float]]
    """How often each letter is right, and how often it would be if right options took their places at random."""
    quality: Quality | None = None

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        splits, by_type = {}, defaultdict[tuple[str, str, str], list[tuple[Split, Question]]](list)
        for split in SPLITS:
            questions = dataset.questions(split)
            splits[split] = SplitCounts(
                intersections=dataset.index.intersections(split),
                samples=len(dataset.clips[split]),
                questions=len(questions),
                static=sum(question.scope == "static" for question in questions),
            )
            for question in questions:
                by_type[question.type, question.format, question.scope].append((split, question))
        types = [
            TypeCounts(
                type=name,
                format=form,
                scope=scope,
                questions={side: sum(split == side for split, _ in asked) for side in SPLITS},
                answers=dict(Counter(filter(None, (answer_class(question) for _, question in asked))).most_common()),
            )
            for (name, form, scope), asked in sorted(by_type.items(), key=lambda t: (t[0][2] != "static", t[0]))
        ]
        letters = _letters(question for asked in by_type.values() for _, question in asked)
        return cls(splits=splits, types=types, letters=letters, quality=dataset.index.quality)


def answer_class(question: Question) -> str | None:
    if question.format == "choice":
        return re.sub(r"\{(\d{1,3})\}", lambda ref: f"ref {int(ref[1]) + 1}", question.options[question.answer])
    if question.format in ("text", "future_boxes"):
        return None
    return _ITEMS[min(len(question.answer), len(_ITEMS) - 1)]


def _letters(questions: Iterable[Question]) -> dict[str, tuple[int, float]]:
    right, expected = Counter[str](), defaultdict[str, float](float)
    for question in questions:
        if question.format == "choice":
            right[question.answer] += 1
            for letter in question.options:
                expected[letter] += 1 / len(question.options)
    return {letter: (right[letter], expected[letter]) for letter in sorted(expected)}
