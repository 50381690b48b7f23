"""Recognises footage by its content: under two intersections, or under a new id."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import unquote

from rise_ray.editing.entries import roots
from rise_ray.editing.renaming import Rename, plan_moves
from rise_ray.inputs import InputError
from rise_ray.pipeline.fingerprints import FingerprintStore, InputRecord
from rise_ray.pipeline.threads import map_in_threads
from rise_ray.recordings.manifest import Manifest
from rise_ray.run_metadata import RunMetadata
from rise_ray.storage.cache_key import compute_hash
from rise_ray.storage.run_directory import RunDirectory, encode_id_path

if TYPE_CHECKING:
    from rise_ray.qa.splits import Sides

UNKNOWN_ID = "NEW_ID"


def list_view_names(manifest: Manifest) -> list[str]:
    return [
        encode_id_path(intersection.id, recording.id, camera)
        for intersection, recording in manifest.recordings()
        for camera in recording.views
    ]


def get_footage_hashes(manifest: Manifest, store: FingerprintStore) -> dict[str, str]:
    """By view name, the content hash of the frames, or else of the masks, of each view that `store` has seen."""
    records = {name: _get_view_record(store, name) for name in list_view_names(manifest)}
    return {name: compute_hash(record.file_hashes) for name, record in records.items() if record}


def fingerprint_footage(manifest: Manifest, store: FingerprintStore) -> None:
    map_in_threads(lambda entry: store.fingerprint_views(*entry), manifest.recordings())


def check_split_leakage(manifest: Manifest, splits: Sides, store: FingerprintStore) -> None:
    """Reject a video file or an image sequence that is in both splits. `store` must have seen the footage."""
    if splits.by_clip:
        return
    first_views: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for intersection, recording in manifest.recordings():
        for camera, view in recording.views.items():
            if not view.has_pictures:
                continue
            name = encode_id_path(intersection.id, recording.id, camera)
            for file_hash in store.records[f"frames/{name}"].file_hashes:
                views = first_views[file_hash]
                views.setdefault(
                    splits.intersections[intersection.id], f"{unquote(name)} ({view.video or view.frames})"
                )
                if len(views) > 1:
                    raise InputError(
                        f"{views['train']} is in the training split, and {views['test']} in the test split, but they "
                        "have the same footage: remove one, or give both intersections the same `split`"
                    )


def check_renamed_edits(directory: RunDirectory, stored: RunMetadata, current: RunMetadata, *, prune: bool) -> None:
    """Stop if edits belong to a view that now has another id, since the run would silently go on without them."""
    assert current.manifest
    edit_roots = roots(directory.root, current.manifests)
    edit_counts = {
        rename: count
        for rename in dict.fromkeys(_find_renames(stored, current, includes_withdrawn=not prune))
        if not (prune and rename.new_id == UNKNOWN_ID) and (count := len(plan_moves(edit_roots, rename)))
    }
    if not edit_counts:
        return
    lines = [f"  {rename.format_command(directory.root)}" for rename in _order_renames(list(edit_counts))]
    if any(rename.new_id == UNKNOWN_ID for rename in edit_counts):
        lines.append(f"Fill in each {UNKNOWN_ID}.")
    lines.append("For footage that is withdrawn and not renamed, give --prune instead.")
    raise InputError(
        f"{directory.path('reviews')}: {sum(edit_counts.values()):,} edits belong to footage whose id has changed. "
        "Restore the id, or move the edits to the new one and run again:\n" + "\n".join(lines)
    )


def _get_view_record(store: FingerprintStore, view_name: str) -> InputRecord | None:
    return store.records.get(f"frames/{view_name}") or store.records.get(f"masks/{view_name}")


def _find_renames(stored: RunMetadata, current: RunMetadata, *, includes_withdrawn: bool) -> Iterator[Rename]:
    """`current.footage` has the present views alone, and `stored.footage` all that the directory has had."""
    stored_views = set(list_view_names(stored.manifest)) if stored.manifest else set()
    new_names = defaultdict(list)
    for name, content in current.footage.items():
        if name not in stored_views or stored.footage.get(name) != content:
            new_names[content].append(name)
    if not new_names:
        return
    has_new_views = not current.footage.keys() <= stored_views | stored.footage.keys()
    scopes = _list_scopes(current.footage)
    for name in sorted(stored_views | stored.footage.keys() if includes_withdrawn else stored_views):
        content = stored.footage.get(name, "")
        if current.footage.get(name) == content:
            continue
        old_ids = _split_name(name)
        if content in new_names:
            # Of several views with this footage, take the one whose ids differ least.
            candidates = map(_split_name, new_names[content])
            new_ids = min(candidates, key=lambda ids: sum(old != new for old, new in zip(old_ids, ids, strict=True)))
            yield from _derive_renames(old_ids, new_ids, scopes)
        elif name in stored_views and name not in current.footage and has_new_views:
            intersection, recording, camera = old_ids
            if (intersection, None, None) not in scopes:
                yield Rename(intersection, None, None, UNKNOWN_ID)
            elif (intersection, recording, None) not in scopes:
                yield Rename(intersection, recording, None, UNKNOWN_ID)
            else:
                yield Rename(
                    intersection, recording if (intersection, None, camera) in scopes else None, camera, UNKNOWN_ID
                )


def _derive_renames(old_ids: list[str], new_ids: list[str], scopes: set[tuple[str | None, ...]]) -> Iterator[Rename]:
    intersection, recording, camera = old_ids
    if new_ids[0] != intersection and (intersection, None, None) in scopes:
        # The recording has moved to another intersection, in whose coordinates its edits mean nothing.
        yield Rename(intersection, recording, None, UNKNOWN_ID)
        return
    if new_ids[2] != camera:
        yield Rename(intersection, recording if (new_ids[0], None, camera) in scopes else None, camera, new_ids[2])
    if new_ids[1] != recording:
        yield Rename(intersection, recording, None, new_ids[1])
    if new_ids[0] != intersection:
        yield Rename(intersection, None, None, new_ids[0])


def _order_renames(renames: list[Rename]) -> list[Rename]:
    """Cameras come first, then recordings, then intersections. Ids that are exchanged pass through temporary ones."""
    ordered = []
    for level in range(3):
        group = [
            one for one in renames if level == (0 if one.camera is not None else 1 if one.recording is not None else 2)
        ]
        sources = {(one.intersection, one.camera or one.recording) for one in group}
        if not any((one.intersection, one.new_id) in sources for one in group):
            ordered += group
            continue
        second_steps = []
        for one in group:
            temporary_id = f"{one.camera or one.recording}.renaming"
            ordered.append(replace(one, new_id=temporary_id))
            if one.camera is None:
                second_steps.append(replace(one, recording=temporary_id))
            else:
                second_steps.append(replace(one, camera=temporary_id))
        ordered += second_steps
    return ordered


def _list_scopes(footage: Mapping[str, str]) -> set[tuple[str | None, ...]]:
    """Return the (intersection, recording, camera) patterns that some view matches. None stands for any id."""
    scopes: set[tuple[str | None, ...]] = set()
    for intersection, recording, camera in map(_split_name, footage):
        scopes |= {(intersection, None, None), (intersection, recording, None), (intersection, None, camera)}
    return scopes


def _split_name(view_name: str) -> list[str]:
    return [unquote(part) for part in view_name.split("/")]
