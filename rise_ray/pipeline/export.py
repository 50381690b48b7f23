"""`rise export`: a run directory's tracks or dataset in other tools' formats, by default below its exports/."""

import json
import logging
import os
from typing import cast, get_args
from urllib.parse import unquote

from rise_ray.config import Settings
from rise_ray.editing.drawings import Drawings
from rise_ray.editing.renaming import describe_orphaned_track_edits
from rise_ray.editing.tracks.edits import TOPIC
from rise_ray.formats.codecs import Convention
from rise_ray.formats.edit_log import log_keys
from rise_ray.inputs import InputError, suggest
from rise_ray.pipeline import publication
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.fingerprints import HashingPolicy
from rise_ray.pipeline.guards import check_destinations
from rise_ray.pipeline.recording_plan import RecordingContext, get_edits_key, split_recordings
from rise_ray.pipeline.run_log import configure_console_logging
from rise_ray.pipeline.session import open_context
from rise_ray.pipeline.stages.tracks import TRACKS
from rise_ray.run_metadata import RunMetadata, read_required_metadata
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory

logger = logging.getLogger(__name__)
configure_console_logging()

type Path = str | os.PathLike[str]


def to_csv(folder: Path, out: Path | None = None) -> list[str]:
    """Write the trajectories, passages, turning counts and conflicts, and return the four paths."""
    from rise_ray.formats.tracks import Tracks
    from rise_ray.qa.traffic import TABLE_NAMES, export_traffic

    context = _open_run(folder)
    recordings = _list_exported_recordings(context)
    output_directory = _get_output_directory(context, out, "csv")
    _check_destinations(context, [files.join(output_directory, f"{name}.csv") for name in TABLE_NAMES])
    tables = ((one.intersection, one.recording, Tracks.read(one.directory.tracks(*one.ids))) for one in recordings)
    paths = export_traffic(tables, output_directory)
    if len(files.read_bytes(files.join(output_directory, "turning_counts.csv")).splitlines()) == 1:
        logger.info(
            "Note: no turn is counted, since no track is seen to both enter and leave: passages.csv has them all"
        )
    return paths


def to_openlabel(folder: Path, out: Path | None = None) -> list[str]:
    """Write a file for each recording, and return the paths. An earlier export's file of any other is deleted."""
    from rise_ray.formats.openlabel import write_openlabel
    from rise_ray.formats.rigs import Rig
    from rise_ray.formats.tracks import Tracks

    context = _open_run(folder)
    directory = context.directory
    output_directory = _get_output_directory(context, out, "openlabel")
    recordings = {files.join(output_directory, f"{one.name}.json"): one for one in _list_exported_recordings(context)}
    # A directory that the user names may also hold other runs' exports.
    known_names = context.metadata.list_recording_names()
    names = files.listing(output_directory) if out is None else [f"{name}.json" for name in known_names]
    obsolete = [path for name in names if (path := files.join(output_directory, name)) not in recordings]
    obsolete = list(filter(_is_own_openlabel, obsolete))
    _check_destinations(context, [*recordings, *obsolete])
    for path in obsolete:
        files.remove(path)
    for path, one in recordings.items():
        rig = Rig.read(directory.rig(*one.ids))
        write_openlabel(path, one.intersection, one.recording, rig, Tracks.read(directory.tracks(*one.ids)))
    return list(recordings)


def to_release(
    folder: Path, out: Path | None, version: str, licence: Path, hide_test_answers: bool = False
) -> list[str]:
    """Write a frozen copy of the dataset to `out`/`version`, and return the directories written."""
    from rise_ray.qa.release import export_release

    context = _open_run(folder, allow_shards_alone=True)
    publication.require_publishable_shards(context)
    output_directory = _get_output_directory(context, out, "release")
    _check_destinations(context, [files.join(output_directory, name) for name in (version, f"{version}-answers")])
    return export_release(
        context.directory.shards,
        output_directory,
        version=version,
        licence=os.fspath(licence),
        hide_test_answers=hide_test_answers,
    )


def to_llamafactory(folder: Path, out: Path | None = None, codec: str = "plain") -> str:
    """Write the dataset in LLaMA-Factory's form, and return a message that says how to use it."""
    from rise_ray.reports.llamafactory import OUTPUT_NAMES, export_llamafactory

    if codec not in get_args(Convention):
        raise InputError(f"--codec {codec}: no such codec: {suggest(codec, get_args(Convention))}")
    context = _open_run(folder, allow_shards_alone=True)
    publication.require_publishable_shards(context)
    output_directory = _get_output_directory(context, out, "llamafactory")
    _check_destinations(context, [files.join(output_directory, name) for name in OUTPUT_NAMES])
    return export_llamafactory(
        context.directory.shards, output_directory, cast(Convention, codec), context.settings.model.pixels
    )


def _open_run(path: Path, *, allow_shards_alone: bool = False) -> RunContext:
    directory = RunDirectory.at(os.fspath(path))
    if allow_shards_alone:
        stored = RunMetadata.read(directory) or RunMetadata(settings=Settings())
    else:
        stored = read_required_metadata(directory)
    return open_context(directory, stored, HashingPolicy.NEVER)[0]


def _list_exported_recordings(context: RunContext) -> list[RecordingContext]:
    """Return the calibrated recordings that have tracks, and that the manifests still name."""
    directory = context.directory
    metadata = context.metadata
    manifest = metadata.manifest and Drawings.apply(directory, metadata.manifests, metadata.manifest).manifest
    recordings = context.read_stored_recordings(TRACKS, manifest) if manifest else []
    if not (manifest and recordings):
        raise InputError(f"{directory.root}: holds no tracks: make them with `rise track`")
    edit_logs = log_keys(directory.root, TOPIC)
    for recording in recordings:
        if not recording.tracks_key.includes(get_edits_key(edit_logs.get(recording.name))):
            raise InputError(
                f"{directory.tracks(*recording.ids)}: lacks the latest edits: run `rise track` again first"
            )
    if missing_count := len(split_recordings(manifest)) - len(recordings):
        logger.warning("%d recordings have no tracks and are left out: `rise status` says why", missing_count)
    for line in describe_orphaned_track_edits(directory.root, split_recordings(manifest)):
        logger.warning(line)
    try:
        current_names = split_recordings(publication.read_current_manifest(context))
        if withdrawn := [recording.name for recording in recordings if recording.name not in current_names]:
            logger.warning("the manifests no longer name %s, which is left out", unquote(", ".join(withdrawn)))
        recordings = [recording for recording in recordings if recording.name in current_names]
        if stale_names := {status.task.recording for status in publication.list_stale_tasks(context, TRACKS)}:
            logger.warning(
                "the inputs of %d of its recordings have changed since the run: `rise track` renews them",
                len(stale_names),
            )
    except InputError as error:  # tracks hold no frames, so they may be exported all the same
        logger.warning("the tracks may be stale: %s", error)
    return [recording for recording in recordings if recording.is_calibrated]


def _is_own_openlabel(path: str) -> bool:
    try:
        return (
            files.is_file(path)
            and json.loads(files.read_bytes(path))["openlabel"]["metadata"]["annotator"] == "rise-ray"
        )
    except ValueError, KeyError, TypeError:
        return False


def _check_destinations(context: RunContext, destinations: list[str]) -> None:
    metadata = context.metadata
    check_destinations(
        destinations, [*metadata.manifests, *(metadata.manifest.list_input_paths() if metadata.manifest else ())]
    )


def _get_output_directory(context: RunContext, out: Path | None, format_name: str) -> str:
    return context.directory.path("exports", format_name) if out is None else files.resolve(os.fspath(out))
