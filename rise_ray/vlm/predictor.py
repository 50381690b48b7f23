"""A local model that answers a sample's questions with its adapter, without it, or in both ways."""

from collections.abc import Sequence
from contextlib import nullcontext

from rise_ray.formats.shards import Sample
from rise_ray.vlm.dataset import scored
from rise_ray.vlm.generation import Answers, answer
from rise_ray.vlm.job import Variant
from rise_ray.vlm.lora import load_adapter
from rise_ray.vlm.model import Model
from rise_ray.vlm.settings import ModelSettings, PredictSettings


class Predictor:
    def __init__(
        self, variant: Variant, model: ModelSettings, settings: PredictSettings, device: str, adapter: str | None = None
    ) -> None:
        self._frames, self._settings = variant.frames, settings
        self._model = Model(variant.source, model, device)
        self._tuned = load_adapter(self._model, adapter) if adapter else None
        self._model.place()

    def answer(self, sample: Sample, tuned: Sequence[bool]) -> list[Answers]:
        """One set of answers for each of `tuned`. They share the vision features."""
        if any(tuned) and self._tuned is None:
            raise ValueError("tuned answers need an adapter")
        prefix, results = self._model.encode(sample.images[: self._frames]), []
        for with_adapter in tuned:
            with nullcontext() if with_adapter or self._tuned is None else self._tuned.disable_adapter():
                results.append(answer(self._model, prefix, scored(sample), self._settings))
        return results
