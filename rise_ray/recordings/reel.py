"""A view's video, which a recorder may have cut into many files."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from rise_ray.arrays import Floats, Image, groups
from rise_ray.inputs import InputError
from rise_ray.recordings.demuxing import UnreadableVideo
from rise_ray.recordings.names import named_times, numbers
from rise_ray.recordings.pictures import Size, check_size
from rise_ray.recordings.video import Video
from rise_ray.storage import files

_NAME_PRECISION = 1.0  # seconds: a file whose name puts it this near the end of the one before follows straight on
_COARSEST_NAME = 60.0  # seconds: timestamps that stray further from the times in the names are of different clocks
_MARGIN = 1e-4  # seconds: more than rounding, and less than any two pictures are apart


@dataclass(frozen=True)
class Reel:
    """Its times are seconds from its first picture."""

    path: str
    """One file, or a pattern with `*`."""
    began: datetime | None
    """Where the files' names tell."""
    videos: list[Video]
    starts: list[float]
    notes: list[str]

    @classmethod
    def open(cls, path: str, time_format: str | None) -> Self:
        """Files are placed by their timestamps if those run on, else by `time_format`, else end to end."""
        folder, names = files.parent(path), sorted(files.matching(path), key=numbers)
        named = named_times(folder, names, time_format) if time_format else {}
        names, videos, notes = list(named.values()) or names, [], []
        if not names:
            raise InputError(f"{path}: no such file: correct the path")
        for name in names:
            try:
                videos.append(Video.open(files.join(folder, name)))
            except UnreadableVideo:
                if not videos or name != names[-1]:
                    raise
                notes.append(f"{files.join(folder, name)}: the last file holds no readable picture, and is left out")
            check_size(videos[-1].path, videos[-1].size, videos[0].size)
        starts = [video.clock - videos[0].clock for video in videos]
        by_name = [(moment - min(named)).total_seconds() for moment in named]
        runs_on = all(before.clock + before.last < after.clock for before, after in pairwise(videos))
        if named and not (runs_on and all(abs(a - b) < _COARSEST_NAME for a, b in zip(starts, by_name, strict=False))):
            starts = _by_name(videos, by_name)
        elif not runs_on:
            _check_numbered(path, names)
            starts = list(accumulate((video.last + video.period for video in videos[:-1]), initial=0.0))
        return cls(path, min(named, default=None), videos, starts, notes)

    @property
    def size(self) -> Size:
        return self.videos[0].size

    @property
    def last(self) -> float:
        return self.starts[-1] + self.videos[-1].last

    def times(self, first: float, last: float) -> Floats:
        """The sorted times of every picture from `first` to `last`, and of some around them."""
        found: list[Floats] = [np.empty(0)]
        for video, start, stop in zip(self.videos, self.starts, [*self.starts[1:], np.inf], strict=True):
            if start <= last and first <= start + video.last:
                times = video.times(first - start, last - start) + start
                found.append(times[times < stop - _MARGIN])
        return np.concatenate(found)

    def pictures(self, times: Floats, size: Size | None = None) -> Iterator[Image | None]:
        for index, rows in groups(np.searchsorted(self.starts, times + _MARGIN) - 1).items():
            yield from self.videos[index].pictures(times[rows] - self.starts[index], size)


def _by_name(videos: list[Video], named: list[float]) -> list[float]:
    starts = [0.0]
    for before, time in zip(videos[:-1], named[1:], strict=False):
        end = starts[-1] + before.last + before.period
        starts.append(end if abs(time - end) < _NAME_PRECISION else time)
    return starts


def _check_numbered(path: str, names: list[str]) -> None:
    """Laid end to end, the files after a missing one would all be early."""
    for before, after in pairwise(names):
        one, other = numbers(before), numbers(after)
        if len(one) != len(other) or sorted(b - a for a, b in zip(one, other, strict=True) if a != b) != [1]:
            raise InputError(
                f"{path}: {after!r} is not numbered straight after {before!r}, so when it starts is unknown: add the "
                "missing files, or give a time_format for the times in their names"
            )
