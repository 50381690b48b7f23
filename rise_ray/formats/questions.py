"""Questions, and the clips that they are about. Coordinates lie on a 1000 x 1000 grid over the image."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rise_ray.inputs import Strict

GRID = 1000
CLIP_RATE = 5
"""Frames a second."""
CLIP_FRAMES = 20
OBSERVED_FRAMES = 5
FUTURE_KEY_FRAMES = (9, 14, 19)
ANSWER_FIELDS = {"answer", "credit"}
"""Those of a question that tell its answer."""

Box = tuple[int, int, int, int]
"""x1, y1, x2, y2: the corners of a box, or the ends of a segment."""


class _Question(Strict):
    id: str
    type: str
    scope: Literal["static", "dynamic"]
    text: str
    """`{0}` stands for `refs[0]`."""
    refs: list[Box] = Field(default_factory=list)
    """Boxes in frame 0."""


class ChoiceQuestion(_Question):
    format: Literal["choice"] = "choice"
    options: dict[str, str]
    answer: str
    credit: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=dict)
    """Partial credit for letters adjacent to the answer."""

    @model_validator(mode="after")
    def _letters_are_options(self) -> Self:
        for letter in (self.answer, *self.credit):
            if letter not in self.options:
                raise ValueError(f"{letter!r} is not an option: use one of {', '.join(self.options)}")
        return self


class BoxesQuestion(_Question):
    format: Literal["boxes"] = "boxes"
    answer: list[Box]


class LinesQuestion(_Question):
    format: Literal["lines"] = "lines"
    answer: list[Box]


class FutureBoxesQuestion(_Question):
    format: Literal["future_boxes"] = "future_boxes"
    answer: Annotated[list[Box], Field(min_length=3, max_length=3)]
    """At `FUTURE_KEY_FRAMES`."""


class InteractionsQuestion(_Question):
    format: Literal["interactions"] = "interactions"
    answer: list[Annotated[list[Box], Field(min_length=1, max_length=2)]]
    """Each item is one road user or an unordered pair."""


class TextQuestion(_Question):
    """For training only."""

    format: Literal["text"] = "text"
    answer: str


Question = Annotated[
    ChoiceQuestion | BoxesQuestion | LinesQuestion | FutureBoxesQuestion | InteractionsQuestion | TextQuestion,
    Field(discriminator="format"),
]


class Clip(Strict):
    """One clip in one view with all of its questions: a sample's `KEY.json`."""

    intersection: str
    recording: str
    camera: str
    start: float
    """Seconds: the time of frame 0."""
    questions: list[Question]
