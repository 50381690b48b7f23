"""People's edits to questions. Each sample has a log of its own, which gives the camera and the time.

An edit holds its question whole. It is found again by its type and by the overlap of its refs, never by an id.
"""

import re
from itertools import chain
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import unquote

from pydantic import Field

from rise_ray.formats.questions import Box, Question
from rise_ray.formats.shards import sample_key
from rise_ray.inputs import Strict

TOPIC = "questions"
MOST_NOTE = 2000
"""Characters."""


class Place(NamedTuple):
    """A sample, and the scope of its log."""

    intersection: str
    recording: str
    camera: str
    start: str
    """Milliseconds."""

    @classmethod
    def at(cls, intersection: str, recording: str, camera: str, start: float) -> Self:
        return cls(intersection, recording, camera, f"{round(start * 1000):09d}")

    @staticmethod
    def fits(name: str) -> bool:
        return bool(re.fullmatch(r"([\w%-]+/){3}\d{9,12}", name, re.ASCII))

    @classmethod
    def named(cls, name: str) -> Self:
        """From its `encode_id_path`."""
        return cls(*map(unquote, name.split("/")))

    @property
    def key(self) -> str:
        return sample_key(self.intersection, self.recording, self.camera, self.seconds)

    @property
    def seconds(self) -> float:
        return int(self.start) / 1000

    def __str__(self) -> str:
        return f"{self.intersection}/{self.recording}, {self.camera} at {self.seconds:g} s"


class Verdict(Strict):
    """Accepts, revises, deletes or adds a question, or doubts it."""

    kind: Literal["verdict"] = "verdict"
    subject: Question
    """As the Oracle posed it, or as it was first added."""
    question: Question | None
    """What the dataset should ask. None deletes it."""
    own: bool = False
    """It stands whether or not the Oracle poses it: a person added it, or kept it after the Oracle had dropped it."""
    anchors: list[Box] = Field(default_factory=list)
    """Those of an own question's boxes that lay on a mask in frame 0. It applies while they do."""
    doubt: bool = False
    adjudicates: bool = False
    """It overrules all verdicts that it has seen."""
    note: Annotated[str, Field(max_length=MOST_NOTE)] = ""


class Audit(Strict):
    """An answer that was given without sight of the dataset's."""

    kind: Literal["audit"] = "audit"
    seed: int
    subject: Question
    label: Question
    """The dataset's question at that time."""
    question: Question | None
    """With the auditor's answer. None where they could not tell."""


Review = Annotated[Verdict | Audit, Field(discriminator="kind")]


def answer_boxes(question: Question) -> list[Box]:
    """The boxes or segments of its answer."""
    if question.format == "choice" or question.format == "text":
        return []
    return [*chain(*question.answer)] if question.format == "interactions" else question.answer
