"""work/questions/: each recording's redacted frames and candidate questions."""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import Field

from rise_ray.config import Settings
from rise_ray.formats.verdicts import Place
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.recording_plan import RecordingContext
from rise_ray.pipeline.stage import Stage, Task, TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.tracks import TRACKS
from rise_ray.pipeline.threads import map_in_threads
from rise_ray.qa.settings import OF_NO_PART
from rise_ray.recordings.manifest import Intersection
from rise_ray.storage.cache_key import CacheKey

if TYPE_CHECKING:
    from rise_ray.qa.checks import Findings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class QuestionInput:
    recording: RecordingContext
    reviewed_starts: list[float]
    """The start, in seconds, of each clip that has edits. Mining keeps these clips."""


class QuestionMetadata(TaskMetadata):
    layout: str = ""
    clips: list[float] = Field(default_factory=list)
    """The start of each clip, in seconds."""


class QuestionStage(Stage[QuestionInput, QuestionMetadata]):
    name = "questions"
    label = "qa"
    title = "Writing questions"
    dependencies = (TRACKS,)
    metadata_type = QuestionMetadata
    output_patterns = ("work/questions/{recording}/*",)
    workload = "samples"

    def plan_tasks(self, context: RunContext) -> list[Task[QuestionInput]]:
        tasks = context.cache_input(self.name, lambda: self._plan_all_recordings(context))
        return [tasks[recording.name] for recording in context.get_recordings(self) if recording.name in tasks]

    def validate_inputs(self, context: RunContext) -> None:
        from rise_ray.qa.checks import check_plan

        for note in check_plan(context.manifest, context.settings.qa) + self.check_pending_files(context).notes:
            logger.info("Note: %s", note)

    def check_pending_files(self, context: RunContext) -> Findings:
        """Open the priors and signal logs of the recordings that have work left. Markers have the others' layouts."""
        from rise_ray.qa.checks import Findings, check_files

        def check() -> Findings:
            layouts = {}
            pending = defaultdict(list)
            for status in context.inspect_stage(self):
                recording = status.task.input.recording
                if status.state == "done" and status.marker:
                    layouts[recording.intersection.id] = self.read_metadata(status.marker).layout
                else:
                    pending[recording.intersection.id].append(recording.recording)
            intersections = [
                intersection.model_copy(update={"recordings": pending[intersection.id]})
                for intersection in context.manifest.intersections
                if intersection.id in pending
            ]
            findings = check_files(intersections, context.settings.qa)
            return Findings(findings.notes, layouts | findings.layouts)

        return context.cache_input("question_files", check)

    def create_worker(self, device: str) -> Callable[[QuestionInput], TaskOutput[QuestionMetadata]]:
        from rise_ray.pipeline.tasks.questions import write_recording_questions

        return write_recording_questions

    def _plan_all_recordings(self, context: RunContext) -> dict[str, Task[QuestionInput]]:
        from rise_ray.qa import build
        from rise_ray.qa.catalogue import plugin_digests
        from rise_ray.qa.checks import has_questions

        settings = context.settings
        settings_key = CacheKey.from_parts(
            qa=settings.qa.model_dump(exclude=OF_NO_PART), plugins=plugin_digests(settings.qa)
        )
        reviewed_starts = defaultdict(set)
        for sample in map(Place.named, get_question_edit_logs(context)):
            reviewed_starts[sample.intersection, sample.recording].add(sample.seconds)

        def plan_recording(recording: RecordingContext) -> Task[QuestionInput]:
            intersection = recording.intersection
            fingerprints = context.fingerprints.fingerprint_priors(intersection, recording.recording)
            key = CacheKey.from_parts(
                version=build.VERSION,
                tracks=str(recording.tracks_key),
                priors=(fingerprints, intersection.map_origin, recording.recording.signals_offset),
            )
            key |= get_redaction_key(intersection, settings) | settings_key
            name = recording.get_task_name(self.name)
            starts = sorted(reviewed_starts.get(recording.ids, ()))
            if starts:
                # A result that has every reviewed clip stays valid: mining would select the same clips again.
                marker = context.markers.read(name)
                is_valid = marker and marker.key.includes(key) and set(starts) <= set(self.read_metadata(marker).clips)
                key = marker.key if marker and is_valid else key | CacheKey.from_parts(reviewed_clips=starts)
            return Task(name, key, QuestionInput(recording, starts), recording.name, invalidates=("shards",))

        recordings = [recording for recording in context.all_recordings if has_questions(recording.recording)]
        return {task.input.recording.name: task for task in map_in_threads(plan_recording, recordings)}


def get_redaction_key(intersection: Intersection, settings: Settings) -> CacheKey:
    """The part of a key that says how the intersection's frames were redacted."""
    polygons = [camera.private for camera in intersection.cameras]
    return CacheKey.from_parts(private=polygons if settings.qa.blur else [*polygons, "not blurred"])


def get_question_edit_logs(context: RunContext) -> dict[str, str]:
    """Return the key of each sample's edit log, by the sample's name, as it was when the command started."""
    from rise_ray.qa.review.progress import edited

    return context.cache_input("question_edits", lambda: edited(context.directory))


QUESTIONS = QuestionStage()
