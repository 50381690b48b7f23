"""Checks, before any write, that keep a command from deleting or replacing what it did not write."""

import fnmatch
import os
import textwrap
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from rise_ray.inputs import InputError
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.output_files import is_output_path, list_output_files
from rise_ray.pipeline.recording_plan import split_recordings
from rise_ray.pipeline.stage import AnyStage, collect_dependencies
from rise_ray.pipeline.stages.masks import MASKS
from rise_ray.pipeline.stages.scenes import SCENES
from rise_ray.pipeline.stages.shards import SHARDS
from rise_ray.pipeline.threads import map_in_threads
from rise_ray.recordings.manifest import Manifest
from rise_ray.run_metadata import RunMetadata
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory

MAX_LISTED_CHARACTERS = 300


def check_foreign_files(context: RunContext, stored: RunMetadata | None, stages: Sequence[AnyStage]) -> list[str]:
    """Reject a directory without run.json in which one of `stages` would replace a file, now or in a later command.

    Returns the user's files under masks/, which are allowed since they may be inputs.
    """
    dataset_stages = collect_dependencies(SHARDS)
    if stored is not None:  # then only a directory that was given its shards has files that are not its own
        stages = dataset_stages if stored.manifest is None and context.reads_inputs else []
    elif not context.reads_inputs and SCENES not in stages:
        stages = [stage for stage in stages if stage not in dataset_stages]
    foreign_masks = []
    for stage in stages:
        if not (paths := list_output_files(context.directory, stage)):
            continue
        markers = map_in_threads(context.markers.read, context.markers.list_task_names(stage.name))
        foreign_paths = sorted(paths.keys() - {path for marker in markers if marker for path in marker.outputs})
        if stage is MASKS:
            foreign_masks = foreign_paths
        elif foreign_paths:
            raise InputError(
                f"{context.directory.root}: has files that no run here wrote, and that a run would replace "
                f"({_join_names(foreign_paths)}): move them, or name another directory"
            )
    return foreign_masks


def find_protected_paths(context: RunContext, known_paths: Iterable[str], stages: Sequence[AnyStage]) -> list[str]:
    """Return the user's files under masks/: those of `known_paths` that still exist, and the manifest's inputs there.

    Rejects an input that lies where any of `stages` writes, unless it is a view's masks at that view's own path.
    """
    directory = context.directory
    manifest = context.metadata.manifest
    assert manifest
    protected = {path for path in known_paths if files.exists(directory.path(path))}
    for path in list_inner_inputs(directory, manifest, context.metadata.manifests):
        if is_output_path(MASKS, path):
            protected.add(path)
        elif path.startswith("work/") or any(is_output_path(stage, path) for stage in stages):
            raise InputError(
                f"{directory.path(path)}: is an input, but lies where the run writes: move it, or name another --out"
            )
    for intersection, recording in manifest.recordings() if protected else ():
        for camera, view in recording.views.items():
            output = directory.masks(intersection.id, recording.id, camera)
            is_own_input = view.masks is not None and files.is_same_path(view.masks, output)
            if output.removeprefix(f"{directory.root}/") in protected and not is_own_input:
                raise InputError(
                    f"{output}: is or was an input, and the masks of camera {camera!r} would replace it: move it out "
                    "of masks/, or name another --out"
                )
    return sorted(protected)


def list_inner_inputs(directory: RunDirectory, manifest: Manifest, manifest_paths: Sequence[str]) -> list[str]:
    """Return the inputs inside `directory`, as paths relative to it. Either may be named through symbolic links."""
    root = directory.root
    prefixes = {f"{root}/": "", f"{files.resolve_links(root)}/": ""}
    if not files.is_remote(root):
        prefixes |= {
            f"{os.path.realpath(path)}/": f"{path.name}/" for path in Path(root).glob("*") if path.is_symlink()
        }
    paths = [*manifest_paths, *manifest.list_input_paths()]
    inner_paths = {
        replacement + path.removeprefix(prefix)
        for path in (*paths, *map(files.resolve_links, paths))
        for prefix, replacement in prefixes.items()
        if path.startswith(prefix)
    }
    for intersection, recording in manifest.recordings():
        for camera, view in recording.views.items():
            output = directory.masks(intersection.id, recording.id, camera)
            if view.masks and files.is_same_path(view.masks, output):
                inner_paths.add(output.removeprefix(f"{root}/"))
    return sorted(inner_paths)


def check_destinations(destinations: Iterable[str], input_paths: Iterable[str]) -> None:
    """Reject an output file or directory that is, contains or lies in one of `input_paths`, which may be patterns."""
    inputs = [files.resolve_links(path) for path in input_paths]
    exact_inputs = set(inputs)
    for destination in map(files.resolve_links, destinations):
        if not files.exists(destination):
            continue
        for path in inputs:
            is_match = "*" in path and fnmatch.fnmatchcase(destination, path.replace("[", "[[]"))
            if (
                is_match
                or path.startswith(f"{destination}/")
                or not exact_inputs.isdisjoint([destination, files.parent(destination)])
            ):
                raise InputError(
                    f"{destination}: is or holds an input, which would be replaced: name another directory"
                )


def find_withdrawn_recordings(
    context: RunContext, previous: RunMetadata | None, stages: Sequence[AnyStage]
) -> list[str]:
    """Return the recordings of earlier commands that have published outputs, and that the manifests do not name."""
    assert context.metadata.manifest
    current_names = split_recordings(context.metadata.manifest)
    earlier_names = previous.list_recording_names() if previous else set()
    withdrawn = set()
    for stage in stages:
        patterns = stage.output_patterns
        if stage.is_prunable and any(
            "{recording}" in pattern and not pattern.startswith("work/") for pattern in patterns
        ):
            names = set(filter(None, list_output_files(context.directory, stage).values())) - current_names.keys()
            # Any other file, such as a backup beside a recording's tracks, is the user's own.
            withdrawn |= {
                name for name in names if name in earlier_names or context.markers.read(f"{stage.name}/{name}")
            }
    return sorted(withdrawn)


def check_omitted_manifests(stored: RunMetadata, current: RunMetadata, withdrawn: Collection[str]) -> None:
    """Removing a recording from its manifest is deliberate. Leaving a manifest off the command line may be a slip."""
    current_paths = set(map(files.resolve_links, current.manifests))
    omitted = [path for path in stored.manifests if files.resolve_links(path) not in current_paths]
    if withdrawn and omitted:
        raise InputError(
            f"the last run also had {_join_names(omitted)}. Without it, the tracks, questions and overlays of "
            f"{_join_names(map(unquote, withdrawn))} would be deleted, and the adapters retrained: name every "
            "manifest, or give --prune to withdraw these recordings"
        )


def _join_names(names: Iterable[str]) -> str:
    first, *others = names
    return first + textwrap.shorten(", ".join(["", *others]), MAX_LISTED_CHARACTERS, placeholder=" ...")
