"""The pipeline: every stage, in the order in which it runs."""

from rise_ray.pipeline.stage import AnyStage
from rise_ray.pipeline.stages import (
    adapters,
    clip_split_ablation,
    imports,
    masks,
    overlays,
    predictions,
    questions,
    regions,
    report,
    rigs,
    segments,
    shards,
    tracks,
    unedited_tracks,
    windows,
)

STAGES: list[AnyStage] = [
    regions.REGIONS,
    imports.IMPORTS,
    segments.RIG_SEGMENTS,
    rigs.RIGS,
    windows.WINDOWS,
    segments.SEGMENTS,
    masks.MASKS,
    unedited_tracks.UNEDITED_TRACKS,
    tracks.TRACKS,
    questions.QUESTIONS,
    shards.SHARDS,
    adapters.ADAPTERS,
    predictions.LOCAL_PREDICTIONS,
    predictions.HOSTED_PREDICTIONS,
    clip_split_ablation.CLIP_SPLIT,
    clip_split_ablation.ABLATION_ADAPTERS,
    clip_split_ablation.ABLATION_PREDICTIONS,
    overlays.OVERLAYS,
    report.REPORT,
]
