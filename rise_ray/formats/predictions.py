"""Predictions: a model's raw replies, as JSON Lines."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ConfigDict, TypeAdapter, model_validator

from rise_ray.formats.codecs import Codec
from rise_ray.formats.lines import read_lines, write_lines
from rise_ray.formats.questions import OBSERVED_FRAMES
from rise_ray.inputs import Strict


class Prediction(Strict):
    """Other tools write these too, so other keys are let through."""

    model_config = ConfigDict(extra="ignore")

    id: str
    """The question's."""
    text: str | None = None
    """The reply, untouched. Null is no reply."""
    codec: Annotated[Codec | None, BeforeValidator(lambda v: {"name": v} if isinstance(v, str) else v)] = None
    """What the prompt was written with, or just its name. None means plain."""
    failure: str | None = None
    """Why the call failed. The question is then left out of the scores, and counted as failed."""

    @model_validator(mode="after")
    def _has_a_reply(self) -> Self:
        if "text" not in self.model_fields_set and self.failure is None:
            raise ValueError('text is missing: write the reply as in {"id": "...", "text": "B"}')
        return self


class Contestant(Strict):
    """One model in one setting, and where its predictions are: a row of the benchmark's tables."""

    model: str
    tuned: bool = False
    frames: int = OBSERVED_FRAMES
    """How many frames it was shown."""
    split: Literal["held-out", "clip-random"] = "held-out"
    """How the dataset that it was tuned on and asked about was split."""
    variant: str = ""
    """Whatever else tells it from the others, such as `thinking`."""
    paths: list[str]
    shards: str | None = None
    """The folder of the dataset that it was asked about. None is the one that is being scored."""

    @property
    def name(self) -> str:
        frames = "" if self.frames == OBSERVED_FRAMES else f"{self.frames} frame{'s' * (self.frames != 1)}"
        split = "" if self.split == "held-out" else self.split
        return ", ".join(
            filter(None, (self.model, "tuned" if self.tuned else "zero-shot", self.variant, frames, split))
        )


_PREDICTION = TypeAdapter(Prediction)


def read_predictions(path: str) -> Iterator[Prediction]:
    return read_lines(path, _PREDICTION)


def write_predictions(path: str, predictions: Iterable[Prediction]) -> None:
    write_lines(path, _PREDICTION, predictions)
