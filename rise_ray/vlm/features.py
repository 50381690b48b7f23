"""The vision side's output for each sample, computed once and kept on the worker's disk."""

import io
import shutil
import tempfile

import torch

from rise_ray.formats.questions import Question
from rise_ray.vlm.dataset import Stored
from rise_ray.vlm.model import Model, Prefix

DISK_SHARE = 0.5  # of the free space at the start, for all of a node's workers: Ray spills objects to the same disk


class Features:
    """A full cache takes nothing more: samples come in random order, so no entry is worth more than another."""

    def __init__(self, model: Model, shards: str, frames: int, limit: float) -> None:
        """`limit` is in bytes."""
        self._model, self._shards, self._frames = model, shards, frames
        self._limit, self._reserve = limit, (1 - DISK_SHARE) * _free_bytes()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  (it has no name, so a killed worker leaves nothing)
        self._spans: dict[str, tuple[int, int]] = {}
        self.encoded = 0
        """How many times the vision side has run."""

    def close(self) -> None:
        self._file.close()

    def get(self, stored: Stored) -> tuple[Prefix, list[Question]]:
        if span := self._spans.get(stored.entry.key):
            self._file.seek(span[0])
            kept: tuple[Prefix, list[Question]] = torch.load(io.BytesIO(self._file.read(span[1])), weights_only=False)
            return kept
        sample = stored.read(self._shards)
        made = self._model.encode(sample.images[: self._frames]), sample.clip.questions
        self.encoded += 1
        buffer = io.BytesIO()
        torch.save(made, buffer)
        end = self._file.seek(0, io.SEEK_END)
        if buffer.tell() <= min(self._limit - end, _free_bytes() - self._reserve):
            self._spans[stored.entry.key] = end, self._file.write(buffer.getbuffer())
        return made


def _free_bytes() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free
