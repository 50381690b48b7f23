"""Inspects the model stages of a directory that has shards, under any settings."""

from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.fingerprints import FingerprintStore, HashingPolicy
from rise_ray.pipeline.stages.adapters import ADAPTERS
from rise_ray.pipeline.stages.predictions import LOCAL_PREDICTIONS, list_evaluated_models
from rise_ray.run_metadata import RunMetadata


def create_context(directory, settings):
    fingerprints = FingerprintStore(directory, HashingPolicy.IF_CHANGED)
    return RunContext(directory, RunMetadata(settings=settings), fingerprints, reads_inputs=False)


def list_models(directory, settings):
    return list_evaluated_models(create_context(directory, settings))


def list_pending_models(directory, settings):
    context = create_context(directory, settings)
    statuses = context.inspect_stage(ADAPTERS) + context.inspect_stage(LOCAL_PREDICTIONS)
    return [status.task.name for status in statuses if status.state != "done"]
