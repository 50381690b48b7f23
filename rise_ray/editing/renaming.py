"""Moves reviewers' edits to the new id of an intersection, a recording or a camera."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

from rise_ray.editing.tracks.edits import TOPIC as TRACK_TOPIC
from rise_ray.storage import files
from rise_ray.storage.run_directory import encode_id_path

_EDIT_PATH = re.compile(r"(?P<topic>tracks|verified|questions|priors|calibration)/(?P<scope>.+)/[0-9a-f]{32}\.json")
_CAMERA_ENTRY = re.compile(
    r"(lens/|click/[^/]*/)(.*)", re.DOTALL
)  # the keys of calibration entries that end in a camera


@dataclass(frozen=True)
class Rename:
    """Gives `new_id` to the camera if there is one, else to the recording if there is one, else to the intersection.

    With both a recording and a camera, the camera is renamed in that recording alone.
    """

    intersection: str
    recording: str | None
    camera: str | None
    new_id: str

    def apply_to_ids(self, ids: Sequence[str]) -> list[str]:
        """`ids` is an intersection, then optionally a recording, a camera and a clip's start."""
        renamed = list(ids)
        index = 2 if self.camera is not None else 1 if self.recording is not None else 0
        if self.covers_scope(ids) and index < len(ids) and (self.camera is None or ids[2] == self.camera):
            renamed[index] = self.new_id
        return renamed

    def covers_scope(self, ids: Sequence[str]) -> bool:
        return ids[0] == self.intersection and (self.recording is None or list(ids[1:2]) == [self.recording])

    def format_command(self, run_directory: str) -> str:
        options = {
            "intersection": self.intersection,
            "recording": self.recording,
            "camera": self.camera,
            "to": self.new_id,
        }
        arguments = [f"--{name}={value}" for name, value in options.items() if value is not None]
        return shlex.join(["rise", "rename-edits", run_directory, *arguments])


@dataclass(frozen=True)
class MovedEdit:
    root: str
    old_path: str
    """Relative to reviews/, like `new_path`."""
    new_path: str
    old_content: bytes
    new_content: bytes


def plan_moves(roots: Sequence[str], rename: Rename) -> list[MovedEdit]:
    """Return the edits below `roots` whose path or content `rename` changes."""
    moves = []
    for root in roots:
        for path, topic, ids in _list_edits(root):
            if not rename.covers_scope(ids):
                continue
            new_path = f"{topic}/{encode_id_path(*rename.apply_to_ids(ids))}/{path.rpartition('/')[2]}"
            old_content = new_content = files.read_bytes(files.join(root, "reviews", path))
            if rename.camera is not None:
                edit = json.loads(old_content)
                if (renamed := _rename_camera(edit, rename.camera, rename.new_id)) != edit:
                    new_content = json.dumps(renamed, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"
            if (new_path, new_content) != (path, old_content):
                moves.append(MovedEdit(root, path, new_path, old_content, new_content))
    return moves


def apply_moves(moves: Sequence[MovedEdit]) -> None:
    """Each original is first copied to reviews/renamed/TIME/. After an interruption, the same rename completes it."""
    archive = f"renamed/{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
    for root in {move.root for move in moves}:
        cache_directory = files.join(root, "work", "reviews")  # holds copies of the edits, by their ids
        for name in files.listing(cache_directory):
            files.remove(files.join(cache_directory, name))
    for move in moves:
        reviews = files.join(move.root, "reviews")
        files.write_bytes(files.join(reviews, archive, move.old_path), move.old_content)
        files.write_bytes(files.join(reviews, move.new_path), move.new_content)
        if move.new_path != move.old_path:
            files.remove(files.join(reviews, move.old_path))


def describe_orphaned_track_edits(root: str, recording_names: Collection[str]) -> list[str]:
    """Return a line for each recording that has track edits and is not among `recording_names`."""
    counts = Counter(encode_id_path(*ids) for _, _, ids in _list_edits(root, TRACK_TOPIC))
    return [
        f"{unquote(name)}: its {count:,} track edits are kept, but no manifest has this recording: if it has a new id, "
        "use `rise rename-edits`"
        for name, count in sorted(counts.items())
        if name not in recording_names
    ]


def _list_edits(root: str, topic: str = "") -> Iterator[tuple[str, str, list[str]]]:
    """Yield each edit's path relative to reviews/, its topic, and the ids of its scope."""
    for name in files.listing(files.join(root, "reviews", topic)):
        if match := _EDIT_PATH.fullmatch(path := files.join(topic, name)):
            yield path, match["topic"], [unquote(part) for part in match["scope"].split("/")]


def _rename_camera(value: Any, old_id: str, new_id: str) -> Any:
    if isinstance(value, list):
        return [_rename_camera(item, old_id, new_id) for item in value]
    if not isinstance(value, dict):
        return value
    renamed = {}
    for key, item in value.items():
        match = _CAMERA_ENTRY.fullmatch(key)
        new_key = match[1] + new_id if match and match[2] == old_id else key
        renamed[new_key] = new_id if (key, item) == ("camera", old_id) else _rename_camera(item, old_id, new_id)
    return renamed
