"""Brings a run directory of release 0.3.0 or earlier up to date. Nothing else knows how those differ.

Planning writes nothing, so `rise status` and exports see the result too. The runner writes it before a command's work.
"""

import itertools
import json
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from rise_ray.editing.tracks.unedited import Unedited
from rise_ray.formats.shards import Index
from rise_ray.inputs import InputError
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.fingerprints import HashingPolicy
from rise_ray.pipeline.footage import get_footage_hashes
from rise_ray.pipeline.guards import list_inner_inputs
from rise_ray.pipeline.output_files import is_output_path
from rise_ray.pipeline.stages.adapters import ADAPTERS, describe_recipe
from rise_ray.pipeline.stages.clip_split_ablation import DIRECTORY_NAME
from rise_ray.pipeline.stages.masks import MASKS
from rise_ray.pipeline.stages.predictions import LOCAL_PREDICTIONS, get_adapter_part
from rise_ray.pipeline.stages.tracks import TRACKS
from rise_ray.pipeline.stages.unedited_tracks import UNEDITED_TRACKS
from rise_ray.pipeline.threads import map_in_threads
from rise_ray.recordings.manifest import Intersection, Recording
from rise_ray.run_metadata import RunMetadata
from rise_ray.storage import files
from rise_ray.storage.cache_key import CacheKey, compute_hash
from rise_ray.storage.completion_markers import CompletionMarker
from rise_ray.storage.model_hub import is_local_model, iterate_hub_commits, list_cached_commits
from rise_ray.storage.run_directory import RunDirectory
from rise_ray.vlm.access import FAMILIES, Source
from rise_ray.vlm.dataset import validation_intersections
from rise_ray.vlm.job import RECORD_NAME
from rise_ray.vlm.settings import TrainSettings

logger = logging.getLogger(__name__)

OLD_RELEASES = ("0.1.0", "0.2.0", "0.3.0")


@dataclass
class Migration:
    metadata: RunMetadata
    markers: dict[str, dict[str, CompletionMarker]] = field(default_factory=dict)
    """To write, by run directory and task name."""
    copies: list[tuple[str, str]] = field(default_factory=list)
    """The source and destination of each file to copy."""
    is_complete: bool = True
    """False if a model's commit was not found. run.json then keeps its release, so the next command tries again."""


def plan_migration(context: RunContext) -> Migration:
    """`context` has the stored metadata, and reads no inputs."""
    migration = Migration(context.metadata)
    if context.metadata.release not in OLD_RELEASES:
        return migration
    _record_inputs(context)
    migration.is_complete = _pin_revisions(context)
    plan_unedited_copies(context, migration)
    for directory in (context.directory, RunDirectory(context.directory.path(DIRECTORY_NAME))):
        _update_adapter_keys(directory, migration)
    if any(name.endswith(".pt") for name in files.listing(context.directory.work("training"))):
        with suppress(InputError):  # without the model, the command cannot resume training either
            _copy_checkpoints(context, migration)
    migration.metadata = context.metadata
    return migration


def plan_unedited_copies(context: RunContext, migration: Migration) -> None:
    """Release 0.1.0 had no edits, and so kept no copy of the unedited tracks under work/."""
    directory = context.directory
    manifest = context.metadata.manifest
    if context.metadata.release != "0.1.0" or manifest is None:
        return
    for recording in context.read_stored_recordings(TRACKS, manifest):
        name = recording.get_task_name(UNEDITED_TRACKS.name)
        marker = context.markers.read_if_done(recording.get_task_name(TRACKS.name))
        if marker and context.markers.read(name) is None:
            unedited = Unedited.at(directory, recording.ids, marker.key)
            migration.copies.append((directory.tracks(*recording.ids), unedited.tracks))
            migration.copies.append((directory.observations(*recording.ids), unedited.observations))
            paths = [unedited.tracks, unedited.observations]
            if recording.is_calibrated:
                paths.append(directory.rig(*recording.ids))
            outputs = [path.removeprefix(f"{directory.root}/") for path in paths]
            migration.markers.setdefault(directory.root, {})[name] = marker.model_copy(update={"outputs": outputs})


def _record_inputs(context: RunContext) -> None:
    """Hash each input where run.json says it is, so that it is recognised if this command names a copy or a new id."""
    metadata = context.metadata
    if metadata.manifest is None or metadata.footage:
        return
    store = context.fingerprints

    def fingerprint_recording(entry: tuple[Intersection, Recording]) -> None:
        with suppress(InputError):  # files that are gone are fingerprinted where the manifests now put them
            store.fingerprint_views(*entry)
            store.fingerprint_priors(*entry)
            for camera in entry[0].cameras:
                store.fingerprint_occluders(entry[0], camera)

    if store.policy is HashingPolicy.ALWAYS:
        map_in_threads(fingerprint_recording, metadata.manifest.recordings())
    # Earlier releases listed an input under masks/ among the outputs of its marker.
    inner_inputs = list_inner_inputs(context.directory, metadata.manifest, metadata.manifests)
    changes = {
        "footage": get_footage_hashes(metadata.manifest, context.fingerprints),
        "protected_paths": [path for path in inner_inputs if is_output_path(MASKS, path)],
    }
    context.metadata = metadata.model_copy(update=changes)


def _pin_revisions(context: RunContext) -> bool:
    """Find the commits that the stored results came from, which keys hold only as hashes. True if all were found."""
    settings = context.settings
    searches: list[tuple[list[str], Callable[[Sequence[str]], bool]]] = []
    manifest = context.metadata.manifest
    views = [view for _, recording in manifest.recordings() for view in recording.views.values()] if manifest else []
    mask_keys = _read_keys(context, MASKS.name) if any(not view.masks for view in views) else []
    if mask_keys := [key for key in mask_keys if not key.includes(CacheKey.from_parts(segmenter_weights={}))]:
        searches.append((settings.segmentation.model_names, partial(_is_segmenter_revision, mask_keys)))
    if model_keys := _read_keys(context, ADAPTERS.name) + _read_keys(context, LOCAL_PREDICTIONS.name):
        searches += [([name], partial(_is_model_revision, model_keys, name)) for name in settings.model.names]
    revisions = dict(settings.revisions)
    is_complete = True
    for names, is_match in searches:
        if not (any(map(is_local_model, names)) or all(name in revisions for name in names)):
            commits = _find_commits(names, is_match)
            revisions |= commits
            if not commits:
                is_complete = False
                logger.warning(
                    "no commit of %s matches the stored results: give one with --set revisions", " and ".join(names)
                )
    context.metadata = context.metadata.model_copy(
        update={"settings": settings.model_copy(update={"revisions": revisions})}
    )
    return is_complete


def _is_segmenter_revision(keys: Sequence[CacheKey], commits: Sequence[str]) -> bool:
    part = CacheKey.from_parts(segmenter_weights=" ".join(commits))
    return any(key.includes(part) for key in keys)


def _is_model_revision(keys: Sequence[CacheKey], name: str, commits: Sequence[str]) -> bool:
    parts = (CacheKey.from_parts(model=Source(name, family, commits[0])) for family in set(FAMILIES.values()))
    return any(key.includes(part) for part in parts for key in keys)


def _find_commits(names: Sequence[str], is_match: Callable[[Sequence[str]], bool]) -> dict[str, str]:
    """Try the commits in this machine's cache, and then those on the hub."""
    sources: list[Callable[[str], Iterable[str]]] = [list_cached_commits, iterate_hub_commits]
    for list_commits in sources:
        if commits := next(filter(is_match, itertools.product(*map(list_commits, names))), None):
            return dict(zip(names, commits, strict=True))
    return {}


def _read_keys(context: RunContext, stage_name: str) -> list[CacheKey]:
    markers = map_in_threads(context.markers.read, context.markers.list_task_names(stage_name))
    return [marker.key for marker in markers if marker and marker.key]


def _get_old_recipe_key(recipe: dict[str, object]) -> CacheKey:
    """Earlier releases left `train.spell_choices` out of an adapter's key unless it was set."""
    return CacheKey.from_parts(
        settings={name: value for name, value in recipe.items() if name != "spell_choices" or value}
    )


def _update_adapter_keys(directory: RunDirectory, migration: Migration) -> None:
    """Each adapter's own record has the settings that it was trained with, which need not be those of run.json."""
    store = directory.markers
    updates = migration.markers.setdefault(directory.root, {})
    for name in store.list_task_names(ADAPTERS.name):
        if not (marker := store.read_if_done(name)):
            continue
        record = json.loads(files.read_bytes(directory.path(name, RECORD_NAME)))
        settings = TrainSettings.model_validate(record["settings"])
        recipe = describe_recipe(settings, sorted(set(settings.validation or record["validation_intersections"])))
        old_key = marker.key | _get_old_recipe_key(recipe)
        new_key = marker.key | CacheKey.from_parts(settings=recipe)
        if marker.key == old_key:
            updates[name] = marker.model_copy(update={"key": new_key})
        for part_name in store.list_task_names(f"{LOCAL_PREDICTIONS.name}/{name.partition('/')[2]}/tuned"):
            if (part := store.read(part_name)) and part.key.includes(get_adapter_part(old_key)):
                updates[part_name] = part.model_copy(update={"key": part.key | get_adapter_part(new_key)})


def _copy_checkpoints(context: RunContext, migration: Migration) -> None:
    """The checkpoint of interrupted training is named by its adapter's key."""
    for task in ADAPTERS.plan_tasks(context):
        job = task.input.job
        recipe = describe_recipe(job.train, validation_intersections(Index.read(job.shards), job.train))
        old_path = files.join(job.scratch, f"{compute_hash(str(task.key | _get_old_recipe_key(recipe)))}.pt")
        new_path = files.join(job.scratch, f"{job.key}.pt")
        if files.exists(old_path) and not files.exists(new_path):
            migration.copies.append((old_path, new_path))
