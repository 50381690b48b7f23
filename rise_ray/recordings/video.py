"""One video file, read by presentation time."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain, count, takewhile
from typing import Self

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from rise_ray.arrays import Floats, Image
from rise_ray.inputs import InputError
from rise_ray.recordings.demuxing import Demuxer, Packet, UnreadableVideo, check_clock, open_demuxer
from rise_ray.recordings.pictures import Size, check_size

_SEEK_GAP = 4.0  # seconds: over a longer gap, seeking is cheaper than decoding through it
_SAME_TIME = 1e-6  # seconds
_REORDERING = 1.0  # seconds: more than a picture is ever shown after its place in the file
_TAIL = 2.0  # seconds at a file's end from which the pace of its pictures is taken


@dataclass(frozen=True)
class Video:
    """Its times are presentation times, in seconds from its first picture."""

    path: str
    size: Size
    """Once it is turned as its metadata says, which is how players and OpenCV show it."""
    quarter_turns: int
    first_pts: int
    tick: Fraction
    """Seconds a unit of presentation time."""
    last: float = 0.0
    period: float = 0.0
    """Seconds from one picture to the next, near its end."""

    @classmethod
    def open(cls, path: str) -> Self:
        """Reads little more than the two ends of the file."""
        with open_demuxer(path) as demuxer:
            container, stream = demuxer.container, demuxer.stream
            pts, frame = next(demuxer.decode(demuxer.packets()), (None, None))
            if frame is None:
                raise UnreadableVideo(f"{path}: holds no picture that can be decoded: replace it")
            if pts is None or stream.time_base is None:
                raise InputError(f"{path}: has no timestamps: put the stream in an MP4 or MKV file, at its true rate")
            check_clock(path, container.format.name, stream.id)
            turns, duration = round(frame.rotation / 90) % 4, (container.duration or 0) / av.time_base
            size = (frame.height, frame.width) if turns % 2 else (frame.width, frame.height)
            video = cls(path, size, turns, pts, Fraction(stream.time_base.numerator, stream.time_base.denominator))
        tail = video.times(duration - _TAIL, np.inf)
        if not len(tail):
            raise UnreadableVideo(f"{path}: holds no whole picture: replace it")
        return replace(video, last=float(tail[-1]), period=float(np.median(np.diff(tail))) if len(tail) > 1 else 0.0)

    @property
    def clock(self) -> float:
        """The timestamp of its first picture, in seconds."""
        return float(self.first_pts * self.tick)

    def times(self, first: float, last: float) -> Floats:
        """The sorted times of every picture from `first` to `last`, and of some around them. Decodes nothing."""
        times = []
        with open_demuxer(self.path) as demuxer:
            for packet in self._packets(demuxer, first):
                if packet.dts is not None and self._time(packet.dts) > last:
                    break
                if packet.pts is not None and packet.pts >= self.first_pts:
                    times.append(self._time(packet.pts))
        return np.unique(times)

    def pictures(self, times: Floats, size: Size | None = None) -> Iterator[Image | None]:
        """The pictures at rising times that `times()` gave, scaled to `size`. None for one that is damaged."""
        order, converter = -1 if self.quarter_turns % 2 else 1, VideoReformatter()
        width, height = (size or self.size)[::order]
        with open_demuxer(self.path) as demuxer:
            frames: Iterator[tuple[int | None, av.VideoFrame]] = iter(())
            frame, reached, asked = None, -np.inf, -np.inf
            for time in times:
                if time - max(reached, asked) > _SEEK_GAP:
                    frames = demuxer.decode(self._packets(demuxer, time))
                asked = time
                while reached < time - _SAME_TIME and (decoded := next(frames, None)):
                    pts, frame = decoded
                    reached = reached if pts is None else self._time(pts)
                if frame is None or abs(reached - time) > _SAME_TIME:
                    yield None
                    continue
                found = (frame.height, frame.width) if order < 0 else (frame.width, frame.height)
                check_size(f"{self.path}: the picture at {time:.1f} s", found, self.size)
                rgb = converter.reformat(frame, width, height, "rgb24", interpolation="AREA" if size else "BILINEAR")
                yield np.ascontiguousarray(np.rot90(rgb.to_ndarray(), self.quarter_turns), np.uint8)

    def _time(self, pts: int) -> float:
        return (pts - self.first_pts) * self.tick.numerator / self.tick.denominator

    def _packets(self, demuxer: Demuxer, time: float) -> Iterator[Packet]:
        """Packets from a key frame at or before `time`. Seeks can land late or fail, so each next try aims earlier."""
        time -= _REORDERING * demuxer.unordered
        earlier = takewhile(lambda target: target > 0, (time + 1 - 2**step for step in count()))
        targets = [self.first_pts + int(target / self.tick) for target in (*earlier, -1.0)]
        for target in (*targets, demuxer.stream.start_time or 0):  # some formats reach their start only from before it
            with suppress(av.error.PermissionError):  # FFmpeg's -1, for a place that the file does not reach
                demuxer.container.seek(target, stream=demuxer.stream)
                packets = demuxer.packets()
                key = next(packets, None)
                if key is not None and key.pts is not None and self._time(key.pts) <= max(time, 0):
                    return chain([key], packets)
        raise InputError(f"{self.path}: has no key frame to seek to: encode it again")
