"""A view's masks, frame by frame, from a file that can only be read from its start."""

import gzip
import re
import zlib
from collections import defaultdict
from functools import lru_cache
from itertools import groupby
from threading import Lock

import cv2
import numpy as np
from pydantic import TypeAdapter

from rise_ray.arrays import Ints
from rise_ray.formats.masks import Mask
from rise_ray.formats.runs import Runs
from rise_ray.inputs import InputError
from rise_ray.storage import files

_BLOCK = 20  # frames that are packed together
_FRAME = re.compile(rb'"frame"\s*:\s*(\d+)')
_MASK = TypeAdapter(Mask)
_SMOOTHING = 0.7  # pixels by which an outline may leave its mask's edge


class MaskShelf:
    """Reads the file once, when it is first needed, and keeps it packed in blocks of about the file's size in all."""

    def __init__(self, path: str) -> None:
        self._path, self._lock = path, Lock()
        self._blocks: dict[int, list[bytes]] | None = None
        self._unpacked = lru_cache(maxsize=4)(self._unpack)

    def frame(self, frame: int) -> list[Mask]:
        return [_MASK.validate_json(line) for line in self._unpacked(frame // _BLOCK).get(frame, ())]

    def _unpack(self, block: int) -> dict[int, list[bytes]]:
        with self._lock:
            if self._blocks is None:
                self._blocks = self._read()
        lines = defaultdict(list)
        for line in b"".join(map(zlib.decompress, self._blocks.get(block, ()))).splitlines():
            lines[_frame_of(line)].append(line)
        return lines

    def _read(self) -> dict[int, list[bytes]]:
        blocks = defaultdict(list)
        try:
            with files.open_file(self._path) as file:
                for block, lines in groupby(gzip.GzipFile(fileobj=file), lambda line: _frame_of(line) // _BLOCK):
                    blocks[block].append(zlib.compress(b"".join(lines), 1))
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{self._path}: cannot be read ({error}): delete it, and run `rise track`") from None
        return blocks


def _frame_of(line: bytes) -> int:
    found = _FRAME.search(line)
    return int(found[1]) if found else -1


def outlines(runs: Runs, index: int, height: int) -> list[Ints]:
    """The rings around one mask and its holes, each as x, y, x, y... in pixels."""
    spans = runs.spans[runs.bounds[index] : runs.bounds[index + 1]]
    if not len(spans):
        return []
    x, y = np.divmod(spans - (0, 1), height)  # of each run's first and last pixel
    left, right = int(x[0, 0]), int(x[-1, 1]) + 1
    top, bottom = (0, height) if (x[:, 0] != x[:, 1]).any() else (int(y.min()), int(y.max()) + 1)
    ends = ((x - left) * (bottom - top) + y - top + (0, 1)).ravel()
    lengths = np.diff(np.concatenate([[0], ends, [(right - left) * (bottom - top)]]))
    columns = (np.arange(len(lengths)) & 1).astype(np.uint8).repeat(lengths).reshape(right - left, -1)
    rings, _ = cv2.findContours(columns, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(top, left))
    return [cv2.approxPolyDP(ring, _SMOOTHING, True)[:, 0, ::-1].astype(int).ravel() for ring in rings]
