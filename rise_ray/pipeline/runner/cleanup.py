"""Deletes the outputs of withdrawn and failed recordings, and outputs that may show what is now private.

Files are found by each stage's `output_patterns`, so they are deleted even where work/ and its markers are gone.
"""

from collections.abc import Collection, Sequence

from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.migration import Migration
from rise_ray.pipeline.output_files import list_output_files
from rise_ray.pipeline.runner.marker_writer import MarkerWriter
from rise_ray.pipeline.stage import AnyStage
from rise_ray.storage import files
from rise_ray.storage.completion_markers import MarkerStore


def create_writer(context: RunContext) -> MarkerWriter:
    return MarkerWriter(context.directory.markers, frozenset(context.metadata.protected_paths))


def delete_recording_outputs(context: RunContext, stage: AnyStage, recording_names: Collection[str]) -> None:
    writer = create_writer(context)
    for name in recording_names:
        writer.delete(f"{stage.name}/{name}")
    outputs = list_output_files(context.directory, stage)
    writer.delete_files(path for path, recording in outputs.items() if recording in recording_names)


def delete_stage_outputs(context: RunContext, stage: AnyStage) -> None:
    writer = create_writer(context)
    for name in context.markers.list_task_names(stage.name):
        writer.delete(name)
    writer.delete_files(list_output_files(context.directory, stage))


def delete_withdrawn_outputs(
    context: RunContext, stages: Sequence[AnyStage], rebuilt_stages: Sequence[AnyStage], withdrawn: Collection[str]
) -> None:
    """Remove the recordings `withdrawn` from `stages`. Those in `rebuilt_stages` replace their combined outputs later.

    The last stage goes first, so that after an interruption the tracks remain to show that the work is unfinished.
    """
    for stage in reversed(stages):
        if stage.shows_frames:
            _delete_dependent_outputs(context, stage, stages)
        if stage.is_prunable:
            delete_recording_outputs(context, stage, withdrawn)
        if stage not in rebuilt_stages and stage.has_withdrawn_content(context):
            delete_stage_outputs(context, stage)
    context.clear_output_cache()


def list_unverified_outputs(context: RunContext, stage: AnyStage) -> list[str]:
    """Return the files of `stage` that no finished, up-to-date task accounts for."""
    if not (paths := list_output_files(context.directory, stage)):
        return []
    statuses = context.inspect_stage(stage)
    verified = {
        path for status in statuses if status.state == "done" and status.marker for path in status.marker.outputs
    }
    return [path for path in paths if path not in verified]


def delete_unverified_outputs(
    context: RunContext, stage: AnyStage, stages: Sequence[AnyStage], paths: list[str]
) -> None:
    """Delete `paths` of `stage`, after all outputs of those among `stages` that embed them."""
    _delete_dependent_outputs(context, stage, stages)
    create_writer(context).delete_files(paths)
    context.clear_output_cache()


def write_migration(migration: Migration) -> None:
    for source, destination in migration.copies:
        files.copy(source, destination)
    for root, markers in migration.markers.items():
        for task_name, marker in markers.items():
            MarkerWriter(MarkerStore(root)).write(task_name, marker)
    migration.markers.clear()
    migration.copies.clear()


def _delete_dependent_outputs(context: RunContext, stage: AnyStage, stages: Sequence[AnyStage]) -> None:
    for dependent in stages:
        if stage in dependent.dependencies:
            delete_stage_outputs(context, dependent)
