"""Answers test questions through an OpenAI-compatible endpoint."""

from rise_ray.formats.predictions import write_predictions
from rise_ray.pipeline.stage import TaskOutput
from rise_ray.pipeline.stages.predictions import PredictionInput, PredictionMetadata
from rise_ray.vlm.hosted import ask
from rise_ray.vlm.settings import Hosted


def predict_with_hosted_model(task_input: PredictionInput[Hosted]) -> TaskOutput[PredictionMetadata]:
    directory = task_input.directory
    settings = task_input.settings
    samples = (sample.read(directory.shards) for sample in task_input.samples)
    responses = list(
        ask(
            task_input.target.model,
            directory.work("replies"),
            samples,
            settings.model.pixels,
            settings.predict.max_tokens,
        )
    )
    write_predictions(task_input.path, (prediction for prediction, _ in responses))
    causes = [prediction.failure for prediction, _ in responses if prediction.failure]
    failure = f"{len(causes)} of {len(responses)} questions failed: {causes[0]}" if causes else None
    metadata = PredictionMetadata(truncated_count=sum(is_truncated for _, is_truncated in responses))
    return TaskOutput([task_input.path], metadata, failure)
