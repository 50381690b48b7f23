"""shards/ and split.json: one dataset from every recording's questions, with the reviewers' edits applied."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import Field

from rise_ray.formats.shards import SPLITS, Split, sample_key
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.footage import check_split_leakage
from rise_ray.pipeline.recording_plan import split_recordings
from rise_ray.pipeline.results import Summary
from rise_ray.pipeline.stage import ResourceSpec, Stage, StageOutcome, Task, TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.questions import QUESTIONS, get_question_edit_logs
from rise_ray.qa.settings import QaSettings
from rise_ray.recordings.manifest import Manifest
from rise_ray.storage import files
from rise_ray.storage.cache_key import CacheKey, compute_hash
from rise_ray.storage.run_directory import RunDirectory, encode_id_path

if TYPE_CHECKING:
    from rise_ray.qa.splits import Sides

_PER_INTERSECTION_KEY_PARTS = {"recordings", "reviews"}
_START_TOLERANCE_SECONDS = 0.001  # a sample's key has its start in milliseconds


@dataclass(frozen=True)
class DatasetInput:
    directory: RunDirectory
    settings: QaSettings
    recording_names: list[str]
    get_splits: Callable[[], Sides]
    intersection_hashes: dict[str, str]
    """By escaped id, a hash of each intersection's recordings and question edits."""


class DatasetMetadata(TaskMetadata):
    train_count: int = Field(default=0, validation_alias="train", serialization_alias="train")
    test_count: int = Field(default=0, validation_alias="test", serialization_alias="test")
    intersection_hashes: dict[str, str] = Field(default={}, validation_alias="sites", serialization_alias="sites")


class ShardStage(Stage[DatasetInput, DatasetMetadata]):
    name = "shards"
    dependencies = (QUESTIONS,)
    resources = ResourceSpec("driver")
    metadata_type = DatasetMetadata
    output_patterns = ("shards/index.json", "shards/README.md", "shards/train/*.tar", "shards/test/*.tar")
    workload = "samples"

    def plan_tasks(self, context: RunContext) -> list[Task[DatasetInput]]:
        from rise_ray.qa import dataset

        tasks = [status.task for status in context.inspect_stage(QUESTIONS) if status.task.name not in context.failures]
        keys = dict(sorted((task.input.recording.name, str(task.key)) for task in tasks))
        edit_logs = get_question_edit_logs(context)
        split_path = context.directory.split
        saved_splits = files.read_bytes(split_path).decode() if files.exists(split_path) else None
        key = CacheKey.from_parts(
            version=dataset.VERSION,
            recordings=keys,
            split=(
                saved_splits,
                {intersection.id: intersection.split for intersection in context.manifest.intersections},
            ),
            qa=context.settings.qa,
            reviews=edit_logs,
        )
        by_intersection = defaultdict(list)
        for entry in sorted([*keys.items(), *edit_logs.items()]):
            by_intersection[entry[0].partition("/")[0]].append(entry)
        hashes = {name: compute_hash(entries) for name, entries in by_intersection.items()}
        task_input = DatasetInput(
            context.directory, context.settings.qa, list(keys), lambda: assign_splits(context), hashes
        )
        return [Task(self.name, key, task_input)]

    def validate_inputs(self, context: RunContext) -> None:
        check_split_leakage(context.manifest, assign_splits(context), context.fingerprints)

    def prepare(self, context: RunContext) -> None:
        from rise_ray.qa.splits import save_new_splits

        if context.settings.qa.split.fold is None:
            save_new_splits(context.directory.split, assign_splits(context).intersections)

    def create_worker(self, device: str) -> Callable[[DatasetInput], TaskOutput[DatasetMetadata]]:
        from rise_ray.pipeline.tasks.shards import write_shards

        return write_shards

    def summarize(self, context: RunContext, outcome: StageOutcome[DatasetMetadata], summary: Summary) -> None:
        metadata = outcome.metadata[self.name]
        splits = assign_splits(context)
        row = summary.add_result(QUESTIONS.label)
        row.result = f"{metadata.train_count:,} training and {metadata.test_count:,} test questions"
        if metadata.test_count and not splits.by_clip:
            held_out = ", ".join(name for name, split in splits.intersections.items() if split == "test")
            row.result += f" (held out: {textwrap.shorten(held_out, 60, placeholder=' ...')})"
        row.notes += filter(None, [splits.advice, *metadata.notes])

    def list_unapplied_edits(self, context: RunContext) -> list[str]:
        from rise_ray.qa.review.progress import unapplied

        return unapplied(context.directory)

    def has_withdrawn_content(self, context: RunContext) -> bool:
        return any(name is None for _, name in match_samples(context, context.manifest))

    def explain_change(self, context: RunContext, *splits: Split) -> str:
        """Return why a result of `splits` may be made again, or empty text. Only applying an edit shows its effect."""
        changing = context.cache_output("changing_splits", lambda: self._find_changing_splits(context))
        names = " or ".join(split for split in splits if split in changing)
        return names and f"it is made again if `rise qa` changes the {names} shards"

    def _find_changing_splits(self, context: RunContext) -> set[Split]:
        """Each split is balanced and packed on its own, so a change to one leaves the other as it is."""
        if not context.reads_inputs:
            return set()
        (status,) = context.inspect_stage(self)
        index = context.read_index()
        if status.marker and status.marker.key == status.task.key:  # a deleted shard comes back byte for byte
            return set()
        if not (
            status.marker and index and set(status.marker.key.diff(status.task.key)) <= _PER_INTERSECTION_KEY_PARTS
        ):
            return set(SPLITS)
        built_hashes = self.read_metadata(status.marker).intersection_hashes
        changed = {name for name, _ in status.task.input.intersection_hashes.items() ^ built_hashes.items()}
        members = {split: set(map(encode_id_path, index.intersections(split))) for split in SPLITS}
        has_new_intersections = bool(changed.difference(*members.values()))
        return {split for split, names in members.items() if has_new_intersections or changed & names}


def assign_splits(context: RunContext) -> Sides:
    from rise_ray.qa.splits import assign_sides

    layouts = QUESTIONS.check_pending_files(context).layouts
    arguments = context.manifest, context.directory.split, context.settings.qa.split, layouts
    return context.cache_input("splits", lambda: assign_sides(*arguments))


def match_samples(context: RunContext, manifest: Manifest) -> Iterator[tuple[str, str | None]]:
    """Yield each sample's key with its recording's name, or with None if `manifest` lacks its view or its frames."""
    from rise_ray.formats.questions import CLIP_RATE, OBSERVED_FRAMES

    views = {}
    for name, intersection in split_recordings(manifest).items():
        recording = intersection.recordings[0]
        for camera in (camera for camera, view in recording.views.items() if view.has_pictures):
            views[sample_key(intersection.id, recording.id, camera, 0).rpartition("_")[0]] = name, recording
    index = context.read_index()
    for entry in (entry for shard in (index.shards if index else ()) for entry in shard.samples):
        view_prefix, _, milliseconds = entry.key.rpartition("_")
        if view_prefix not in views:
            yield entry.key, None
            continue
        name, recording = views[view_prefix]
        start = int(milliseconds) / 1000
        last = start + (OBSERVED_FRAMES - 1) / CLIP_RATE
        is_inside = start >= recording.start - _START_TOLERANCE_SECONDS and (
            recording.end is None or last < recording.end
        )
        yield entry.key, name if is_inside else None


SHARDS = ShardStage()
