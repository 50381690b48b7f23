"""What one recording gives the dataset: pictures, and more questions than will be asked, on no side yet."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from rise_ray.arrays import Floats
from rise_ray.formats.questions import GRID, Box, Clip
from rise_ray.formats.shards import INDEX_NAME, Index
from rise_ray.inputs import Strict
from rise_ray.qa.mining import MinedClip
from rise_ray.qa.model_oracle import Flag
from rise_ray.storage import files

_RECORD = "part.json"
_LINES = _CLIPS, _USERS, _SPARES = "clips.jsonl", "users.jsonl", "spares.jsonl"
"""Each has a line for every sample."""


class Spare(NamedTuple):
    """A question that the Oracle could ask. A reviewed one is found among these, though it is no longer offered."""

    type: str
    refs: tuple[Box, ...]
    answer: Any
    """None where a model would have to give it."""


class Offering(NamedTuple):
    """Of one sample."""

    clip: Clip
    masks: Floats
    """(n, 4) on the grid: the boxes of all masks in frame 0."""
    paths: Floats
    """(n, 20, 4) on the grid: the clearly seen road users' boxes, NaN where they have no mask."""
    spares: Sequence[tuple[str, tuple[Box, ...], Any]]


_SPARES_OF_CLIP = TypeAdapter(list[Spare])


class Part(Strict):
    """Its folder also holds the clips, and the pictures as shards without questions."""

    format_version: Literal[1] = 1
    intersection: str
    recording: str
    layout: str = ""
    blurred: bool
    moments: list[MinedClip]
    samples: int
    questions: int
    flags: list[Flag]
    notes: list[str]

    def outputs(self, folder: str) -> list[str]:
        pictures = [shard.path for shard in Index.read(folder).shards]
        return [files.join(folder, name) for name in (_RECORD, *_LINES, INDEX_NAME, *pictures)]

    @classmethod
    def read(cls, folder: str) -> Self:
        return cls.model_validate_json(files.read_bytes(files.join(folder, _RECORD)))

    def write(self, folder: str) -> None:
        files.write_bytes(files.join(folder, _RECORD), self.model_dump_json(indent=1).encode())


def write_offerings(folder: str, offerings: Iterable[Offering]) -> list[int]:
    """Gives the number of questions in each."""
    counts = []
    with ExitStack() as stack:
        outputs = [stack.enter_context(files.create(files.join(folder, name))) for name in _LINES]
        for clip, masks, paths, spares in offerings:
            counts.append(len(clip.questions))
            for file, record in zip(
                outputs, (clip, {"masks": _whole(masks), "paths": _whole(paths)}, spares), strict=True
            ):
                file.write(to_json(record, fallback=lambda number: number.tolist()) + b"\n")  # a plugin may use NumPy's
    return counts


def _whole(boxes: Floats) -> Any:
    return np.fmin(np.fmax(boxes, 0), GRID).round().astype(int).tolist()


def read_records(folder: str) -> Iterator[dict[str, Any]]:
    """The clips as plain JSON, with their `masks` and `paths`, for a reader that wants few of their questions."""
    with files.open_file(files.join(folder, _CLIPS)) as clips, files.open_file(files.join(folder, _USERS)) as users:
        yield from (from_json(clip) | from_json(more) for clip, more in zip(clips, users, strict=True))


def read_spares(folder: str) -> Iterator[partial[list[Spare]]]:
    """For each clip, a function that parses its spares."""
    with files.open_file(files.join(folder, _SPARES)) as file:
        yield from (partial(_SPARES_OF_CLIP.validate_json, line) for line in file)
