"""Fingerprints of input files, which change with their content and not with their location or modification time.

A stamp is a file's size with its modification time or ETag, and costs no read. An input's fingerprint is the stamp that
its present content had when the run directory first saw it. When the stamp changes, a content hash tells whether the
content is one that was seen before. So an unchanged input is never opened, and a copied one is read once.
"""

import copy
import json
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum, auto

from pydantic import BaseModel, TypeAdapter, ValidationError

from rise_ray.inputs import InputError
from rise_ray.recordings.manifest import Camera, Intersection, Recording, View
from rise_ray.storage import files
from rise_ray.storage.cache_key import compute_hash
from rise_ray.storage.content_hash import hash_file, select_evenly
from rise_ray.storage.run_directory import RunDirectory, encode_id_path

MAX_SAMPLED_FILES = 64  # of an image sequence or a recording in many files; the others count by their size


class HashingPolicy(Enum):
    ALWAYS = auto()
    """For a run: also hash an input that is new, so that it is recognised later."""
    IF_CHANGED = auto()
    """For `rise status`: hash only to find out whether a known input has changed."""
    NEVER = auto()
    """For the publication check: an input that is missing counts as unchanged, and one with a new stamp is an error."""


class InputRecord(BaseModel):
    stamp: str
    """A hash of the stamps that the input's files last had."""
    content_id: str
    file_hashes: list[str]
    """Of a video's files. Any other input has one hash for all its files."""
    fingerprints: dict[str, str]
    """By content id, for every content that the input has had."""


_RECORDS = TypeAdapter(dict[str, InputRecord])


class FingerprintStore:
    """`slot` names an input by its role, as in `frames/INTERSECTION/RECORDING/CAMERA`."""

    def __init__(self, directory: RunDirectory, policy: HashingPolicy) -> None:
        self.policy = policy
        self._path = directory.work("fingerprints.json")
        self.records: dict[str, InputRecord] = {}
        with suppress(FileNotFoundError, NotADirectoryError, ValidationError):
            self.records = _RECORDS.validate_json(files.filesystem(self._path).cat_file(self._path))
        self._has_changes = False
        self._view_cache: dict[tuple[str, View], tuple[str, str | None]] = {}

    def copy_without_hashing(self) -> FingerprintStore:
        store = copy.copy(self)
        store.policy = HashingPolicy.NEVER
        return store

    def save(self) -> None:
        if self._has_changes:
            files.write_bytes(self._path, _RECORDS.dump_json(dict(sorted(self.records.items()))))
            self._has_changes = False

    def fingerprint_views(
        self, intersection: Intersection, recording: Recording
    ) -> tuple[dict[str, str], dict[str, str]]:
        """Return, by camera, the fingerprints of the recording's frames and of its imported masks."""
        frames = {}
        masks = {}
        for camera, view in recording.views.items():
            view_name = encode_id_path(intersection.id, recording.id, camera)
            if (view_name, view) not in self._view_cache:  # an image sequence takes long to list
                self._view_cache[view_name, view] = (
                    self.fingerprint_frames(f"frames/{view_name}", view),
                    view.masks and self.fingerprint_masks(f"masks/{view_name}", view.masks),
                )
            frames[camera], mask_fingerprint = self._view_cache[view_name, view]
            if mask_fingerprint:
                masks[camera] = mask_fingerprint
        return frames, masks

    def fingerprint_occluders(self, intersection: Intersection, camera: Camera) -> str | None:
        return self.fingerprint_file(f"occluders/{encode_id_path(intersection.id, camera.id)}", camera.occluders)

    def fingerprint_priors(self, intersection: Intersection, recording: Recording) -> list[str | None]:
        """Return the fingerprints of the priors and of the signal log."""
        return [
            self.fingerprint_file(f"priors/{encode_id_path(intersection.id)}", intersection.priors),
            self.fingerprint_file(f"signals/{encode_id_path(intersection.id, recording.id)}", recording.signals),
        ]

    def fingerprint_frames(self, slot: str, view: View) -> str:
        """Return a `compute_hash` digest of the view's video or images, and of how their times are read."""
        pattern = view.get_frame_pattern()
        timing = view.frame_rate or view.time_format
        if pattern is None:
            return compute_hash({}, timing)
        stamps = files.matching(pattern)
        # File names matter only where they give the frames' times.
        identity = (timing, list(stamps)) if timing else None
        initial = compute_hash(stamps, timing)
        return self._resolve(slot, pattern, stamps, initial, identity, allow_sampling=True, per_file=bool(view.video))

    def fingerprint_masks(self, slot: str, path: str) -> str:
        """Return a `compute_hash` digest of a mask file, or of a directory of PNG files."""
        if files.is_folder(path):
            stamps = files.listing(path)
            return self._resolve(slot, f"{path}/*", stamps, compute_hash(json.dumps(stamps)), list(stamps))
        stamps = self._stamp_file(path)
        return self._resolve(slot, path, stamps, compute_hash(*stamps.values()))

    def fingerprint_file(self, slot: str, path: str | None) -> str | None:
        if path is None or files.is_content_addressed(path):
            return path and files.stamp(path)
        stamps = self._stamp_file(path)
        return self._resolve(slot, path, stamps, "".join(stamps.values()))

    def fingerprint_model(self, slot: str, directory: str) -> str:
        """Hidden files, such as those of `.git`, are not part of a model."""
        all_stamps = files.listing(directory)
        stamps = {name: stamp for name, stamp in all_stamps.items() if "/." not in f"/{name}"}
        return self._resolve(slot, f"{directory}/*", stamps, json.dumps(all_stamps), list(stamps), allow_sampling=True)

    def _stamp_file(self, path: str) -> dict[str, str]:
        try:
            return {path.rpartition("/")[2]: files.stamp(path)}
        except FileNotFoundError:
            return {}

    def _resolve(
        self,
        slot: str,
        pattern: str,
        stamps: Mapping[str, str],
        initial: str,
        identity: object = None,
        *,
        allow_sampling: bool = False,
        per_file: bool = False,
    ) -> str:
        """Return the fingerprint of the files `stamps`, whose names are relative to the parent of `pattern`.

        `initial` is the fingerprint if the content is new. `identity` is what else the content's meaning depends on.
        """
        record = self.records.get(slot)
        stamp = compute_hash(stamps, identity)
        if record and (record.stamp == stamp or (not stamps and self.policy is HashingPolicy.NEVER)):
            return record.fingerprints[record.content_id]
        if not stamps:
            raise InputError(f"{pattern}: no such file: restore it, or correct the path")
        if record is None and self.policy is not HashingPolicy.ALWAYS:
            return initial
        if self.policy is HashingPolicy.NEVER:
            raise InputError(f"{pattern}: has been modified or moved since the last run")
        sizes = {name: files.get_size(file_stamp) for name, file_stamp in stamps.items()}
        names = select_evenly(list(sizes), MAX_SAMPLED_FILES) if allow_sampling else list(sizes)
        try:
            hashes = [
                hash_file(files.join(files.parent(pattern), name), sizes[name], allow_sampling=allow_sampling)
                for name in names
            ]
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(
                f"{pattern}: may not be read ({error}): check its permissions, or your credentials"
            ) from None
        content_hash = compute_hash(hashes, list(sizes.values()))
        content_id = compute_hash(content_hash, identity)
        fingerprints = dict(record.fingerprints) if record else {}
        # Two contents can have the same stamp, as files from one archive do.
        fingerprints.setdefault(content_id, content_id if initial in fingerprints.values() else initial)
        file_hashes = hashes if per_file else [content_hash]
        self.records[slot] = InputRecord(
            stamp=stamp, content_id=content_id, file_hashes=file_hashes, fingerprints=fingerprints
        )
        self._has_changes = True
        return fingerprints[content_id]
