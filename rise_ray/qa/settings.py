"""Settings of the question dataset."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from rise_ray.chat import Endpoint
from rise_ray.inputs import Strict


class SplitSettings(Strict):
    by: Literal["intersection", "clip"] = "intersection"
    """`clip` is the paper's ablation, which flatters a model: moments go to either side at random."""
    fold: int | None = Field(default=None, ge=0)
    """Holds out this fold of the intersections, whatever split.json and the manifests say."""
    folds: int = Field(default=5, ge=2)

    @model_validator(mode="after")
    def _fold_exists(self) -> Self:
        if self.fold is not None and (self.fold >= self.folds or self.by == "clip"):
            raise ValueError(f"fold needs `by: intersection` and a number from 0 to {self.folds - 1}")
        return self


OF_NO_PART: dict[str, Any] = {
    **dict.fromkeys(("split", "questions_per_sample", "test_questions", "audit_size", "audit_seed"), True),
    **{endpoint: {"api_key_env", "concurrency", "retries", "timeout"} for endpoint in ("oracle", "miner")},
}
"""The settings that no recording's part depends on."""


class QaSettings(Strict):
    clips_per_hour: int = Field(default=120, ge=1, le=900)
    """The budget of 4 s moments, each of which gives a sample in every view."""
    min_clips: int = Field(default=8, ge=1)
    """The budget of a short recording."""
    questions_per_sample: int = Field(default=60, ge=1)
    """The most that a sample holds. Up to a third of its questions are static."""
    types: list[str] | None = None
    """The question types to ask. By default, all."""
    plugins: list[str] = Field(default_factory=list)
    """Importable modules, each with a list `TYPES` of more question types."""
    blur: bool = True
    """Blurs heads and number plates. A camera's `private` polygons are blanked in any case."""
    oracle: Endpoint | None = None
    """The model Oracle. It answers what geometry cannot, and checks what geometry answers."""
    answers: Literal["geometry", "model"] = "geometry"
    """Whose answer stands where both Oracles have one. `model` is the paper's way."""
    miner: Endpoint | None = None
    """A light multimodal model, whose scores of the candidate clips are added to those from the tracks."""
    split: SplitSettings = SplitSettings()
    test_questions: Literal["all", "reviewed", "checked_twice"] = "all"
    """Limits the test split to the questions that one person, or two, have checked in `rise review`."""
    audit_size: int = Field(default=200, ge=1, le=100_000)
    """Questions that are drawn for the audit: 200 measure an accuracy of 95% to within 3 points."""
    audit_seed: int = 0
    """Another seed starts a new audit, and leaves the answers to the old one out of the dataset card."""

    @model_validator(mode="after")
    def _has_its_oracle(self) -> Self:
        if self.answers == "model" and self.oracle is None:
            raise ValueError("`answers: model` needs a model: set qa.oracle.url and qa.oracle.model")
        return self
