"""A pilot's settings, and the projection of the whole job from its times and sizes."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rise_ray.config import Settings, change
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.failures import TaskFailure
from rise_ray.pipeline.recording_plan import split_recordings
from rise_ray.pipeline.results import Summary
from rise_ray.pipeline.stage import AnyStage
from rise_ray.pipeline.threads import map_in_threads
from rise_ray.qa.mining import CLIP_SECONDS
from rise_ray.recordings.manifest import Intersection, Manifest
from rise_ray.recordings.timeline import Timeline
from rise_ray.scoring.table_format import format_table
from rise_ray.segmentation.imported import read_imported
from rise_ray.storage import files

PILOT_STEPS = 4  # of training: the first also includes warming up
NOTICE = "This is a pilot on seconds of footage. Its scores mean nothing."


@dataclass(frozen=True)
class _RecordingDuration:
    intersection: Intersection
    """With this recording alone."""
    seconds: float


def get_pilot_settings(settings: Settings) -> Settings:
    max_steps = min(PILOT_STEPS, settings.train.max_steps or PILOT_STEPS)
    return change(settings, {"train": {"max_steps": max_steps}, "report": {"notice": NOTICE}}, "--pilot")


def project_full_run(
    context: RunContext, stages: Sequence[AnyStage], manifest: Manifest, settings: Settings, summary: Summary
) -> str:
    """Return a table of the hours and storage that `manifest` needs, in proportion to the pilot `context`'s."""
    full = []
    for intersection, seconds in context.executor.map_tasks(
        _measure_duration, list(split_recordings(manifest).values())
    ):
        if isinstance(seconds, TaskFailure):
            summary.notes.append(
                f"{intersection.id}/{intersection.recordings[0].id} will fail, and is left out: {seconds.cause}"
            )
        else:
            full.append(_RecordingDuration(intersection, seconds))
    sampled = [
        _RecordingDuration(one.intersection, len(one.open_timeline().frames) / one.recording.fps)
        for one in context.all_recordings
        if one.name not in context.failed_recordings
    ]
    scales = _compute_scales(full, sampled, settings)
    hours = defaultdict[str, float](float)
    gigabytes = defaultdict[str, float](float)
    counted_paths: set[str] = set()
    for stage in stages:
        markers = (status.marker for status in context.inspect_stage(stage) if status.marker)
        paths = {context.directory.path(path) for marker in markers for path in marker.outputs} - counted_paths
        counted_paths |= paths
        size = sum(map(files.get_size, map_in_threads(files.stamp, filter(files.exists, paths))))
        hours[stage.label] += stage.project_seconds(context, settings, scales) / 3600
        gigabytes[stage.label] += size * scales[stage.workload] / 1e9
    rows = [[label, f"{hours[label]:,.2f}", f"{gigabytes[label]:,.3f}"] for label in hours]
    return (
        f"Projected for {sum(one.seconds for one in full) / 3600:,.2f} hours of recordings, "
        f"from {sum(one.seconds for one in sampled):g} s. Hours are those of one worker like the pilot's.\n"
        f"Busier traffic takes longer than these seconds did.\n{format_table(['stage', 'hours', 'GB'], rows)}"
    )


def _compute_scales(
    full: Sequence[_RecordingDuration], sampled: Sequence[_RecordingDuration], settings: Settings
) -> dict[str, float]:
    """Return, for each `Workload`, how many times larger `full` is than `sampled`."""

    def compute_ratio(measure: Callable[[_RecordingDuration], float]) -> float:
        return sum(map(measure, full)) / (sum(map(measure, sampled)) or math.inf)

    def count_segmented_seconds(one: _RecordingDuration) -> float:
        return one.seconds * sum(not view.masks for view in one.intersection.recordings[0].views.values())

    def count_samples(one: _RecordingDuration) -> float:
        clip_budget = max(settings.qa.min_clips, settings.qa.clips_per_hour * one.seconds / 3600)
        view_count = sum(view.has_pictures for view in one.intersection.recordings[0].views.values())
        return view_count * min(clip_budget, one.seconds // CLIP_SECONDS)

    overlap_factor = 1 + settings.windows.overlap / settings.windows.seconds
    duration_ratio = compute_ratio(lambda one: one.seconds)
    return {
        "constant": 1.0,
        "recordings": compute_ratio(lambda one: 1),
        "seconds": duration_ratio,
        "windowed_seconds": duration_ratio * overlap_factor,
        "segmented_seconds": compute_ratio(count_segmented_seconds) * overlap_factor,
        "samples": compute_ratio(count_samples),
    }


def _measure_duration(intersection: Intersection) -> float:
    """Return the seconds of its one recording."""
    recording = intersection.recordings[0]
    mask_frames = {
        camera: range(1 + max((mask.frame for mask in read_imported(view.masks)), default=-1))
        for camera, view in recording.views.items()
        if view.masks and not view.has_pictures
    }
    return len(Timeline.open(recording, mask_frames).frames) / recording.fps
