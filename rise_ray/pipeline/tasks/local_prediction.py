"""Answers test questions with a local model."""

import gc
import time
from collections.abc import Sequence

from rise_ray.formats.predictions import write_predictions
from rise_ray.pipeline.stage import TaskOutput
from rise_ray.pipeline.stages.predictions import PredictionInput, PredictionMetadata
from rise_ray.vlm.job import Variant
from rise_ray.vlm.predictor import Predictor


class LocalPredictionWorker:
    """Holds one model at a time. Tasks come model by model, so it loads each once."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._predictors: dict[Variant, Predictor] = {}

    def __call__(self, task_input: PredictionInput[Variant]) -> TaskOutput[PredictionMetadata]:
        return self.predict_together([task_input])[0]

    def predict_together(self, inputs: Sequence[PredictionInput[Variant]]) -> list[TaskOutput[PredictionMetadata]]:
        """`inputs` have the same model and samples, and differ in whether the adapter is on."""
        first = inputs[0]
        predictor = self._predictors.get(first.target.model) or self._load_predictor(first)
        start_time = time.monotonic()
        uses_adapter = [task_input.target.row.tuned for task_input in inputs]
        by_sample = [predictor.answer(sample.read(first.directory.shards), uses_adapter) for sample in first.samples]
        seconds = (time.monotonic() - start_time) / len(inputs)
        outputs = []
        for task_input, results in zip(inputs, zip(*by_sample, strict=True), strict=True):
            write_predictions(task_input.path, (prediction for result in results for prediction in result.predictions))
            metadata = PredictionMetadata(seconds=seconds, truncated_count=sum(result.cut for result in results))
            outputs.append(TaskOutput([task_input.path], metadata))
        return outputs

    def _load_predictor(self, task_input: PredictionInput[Variant]) -> Predictor:
        if self._predictors:
            self._predictors.clear()
            gc.collect()  # a model's modules refer to each other, and two models may not fit the device
        target = task_input.target
        settings = task_input.settings
        predictor = Predictor(target.model, settings.model, settings.predict, self._device, target.adapter_path)
        self._predictors[target.model] = predictor
        return predictor
