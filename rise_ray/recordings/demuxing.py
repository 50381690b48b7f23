"""A video file's packets and pictures, whatever its container leaves out."""

import io
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Stream

from rise_ray.inputs import InputError
from rise_ray.storage import files

_PROBES, _PROBE_BYTES = 8, 1 << 19  # places at which an MPEG stream's clock is read, and how much is read at each
_MPEG_STREAMS = ("mpegts", "mpeg")  # transport and program streams: they have no header, and can be read from any byte
_MPEG_CLOCK = 2**33  # ticks after which their clock starts again
_GUESSED = 45_000  # ticks, half a second: where a program stream leaves a time out, FFmpeg's guess may be a little late
_JPEG_START = b"\xff\xd8\xff"
_OPTIONS = {"protocol_whitelist": "none"}  # a file that is a playlist must not make FFmpeg fetch what it lists
_WHOLE_JPEGS = {"max_packet_size": str(1 << 25)}  # bytes: by default, a transport stream's data is cut at 200 kB

type Packet = "av.Packet[Any]"


class UnreadableVideo(InputError):
    """A file from which no picture can be had, as when a recorder died before it wrote an MP4's index."""


@dataclass(frozen=True)
class Demuxer:
    container: InputContainer
    stream: Stream
    decoder: av.VideoCodecContext

    @property
    def unordered(self) -> bool:
        """AVI stores no presentation times, and for H.264 and H.265 FFmpeg cannot work them out."""
        return self.container.format.name == "avi" and self.decoder.name in ("h264", "hevc")

    def packets(self) -> Iterator[Packet]:
        """From where the file was last read or sought."""
        whole = self._whole_packets()
        return _stamped(whole, self.decoder.reorder_depth) if self.unordered else whole

    def decode(self, packets: Iterable[Packet]) -> Iterator[tuple[int | None, av.VideoFrame]]:
        """Pictures with their timestamps. From a damaged one to the next key frame they are smeared, and left out."""
        waiting: deque[int | None] = deque(maxlen=self.decoder.reorder_depth + 1)
        unordered, whole = self.unordered, True
        self.decoder.flush_buffers()
        for packet in chain(packets, [None]):
            if packet is not None:
                waiting.append(packet.pts)
            try:
                frames = self.decoder.decode(packet)
            except av.FFmpegError:
                frames, whole = [], False
            for frame in frames:
                pts = waiting.popleft() if unordered and waiting else frame.pts
                whole = (whole or frame.key_frame) and not frame.is_corrupt
                if whole:
                    yield pts, frame

    def _whole_packets(self) -> Iterator[Packet]:
        """Those that can be decoded: from a key frame on, until one is damaged or the file breaks off."""
        whole = False
        with suppress(av.InvalidDataError):
            for packet in self.container.demux(self.stream):
                whole = (whole or packet.is_keyframe) and not packet.is_corrupt
                if whole and packet.size:
                    yield packet


@contextmanager
def open_demuxer(path: str) -> Iterator[Demuxer]:
    with files.open_file(path) as file:
        if not file.read(1):
            raise UnreadableVideo(f"{path}: is empty: replace it")
        file.seek(0)
        try:
            with av.open(file, "r", container_options=_OPTIONS) as container:
                for video in container.streams.video[:1]:
                    if video.codec_context is None:
                        raise UnreadableVideo(f"{path}: has a codec that FFmpeg does not know: convert it to H.264")
                    yield Demuxer(container, video, video.codec_context)
                    return
                jpegs = _jpeg_stream(container)
            if jpegs is None:
                raise UnreadableVideo(f"{path}: holds no video stream: name a video file")
            file.seek(0)
            with av.open(file, "r", format="mpegts", container_options=_WHOLE_JPEGS) as container:
                yield Demuxer(container, container.streams[jpegs], av.CodecContext.create("mjpeg", "r"))
        except av.FFmpegError as error:
            raise UnreadableVideo(f"{path}: is not a readable video ({error.strerror}): replace it") from None


def _jpeg_stream(container: InputContainer) -> int | None:
    """Its index. Transport streams have no stream type for MJPEG, so it is muxed as data."""
    packets = islice(container.demux(), 100 if container.format.name == "mpegts" else 0)
    return next((packet.stream_index for packet in packets if bytes(packet).startswith(_JPEG_START)), None)


def _stamped(packets: Iterable[Packet], delay: int) -> Iterator[Packet]:
    """Gives the n-th packet the time of the n-th picture, which leaves the decoder `delay` packets later."""
    held: deque[Packet] = deque()
    time, step = 0, 1
    for packet in packets:
        held.append(packet)
        time, step = packet.dts or 0, (packet.dts or 0) - time
        if len(held) > delay:
            held[0].pts = time
            yield held.popleft()
    for count_after, packet in enumerate(held, 1):
        packet.pts = time + count_after * step
        yield packet


def check_clock(path: str, format_name: str, stream_id: int) -> None:
    """Refuses an MPEG stream whose clock goes back, as in files that were joined byte by byte."""
    if format_name not in _MPEG_STREAMS:
        return
    clocks = []
    with files.open_file(path) as file:
        length = file.seek(0, io.SEEK_END)
        for probe in range(_PROBES):
            file.seek(length * probe // _PROBES)
            part = io.BytesIO(file.read(min(_PROBE_BYTES, length // _PROBES)))
            with suppress(av.FFmpegError), av.open(part, "r", format=format_name) as container:
                for stream in (stream for stream in container.streams if stream.id == stream_id):
                    clocks += [packet.dts for packet in islice(container.demux(stream), 100) if packet.dts is not None]
    if ((np.diff(clocks) + _GUESSED) % _MPEG_CLOCK > _MPEG_CLOCK // 2).any():
        raise InputError(
            f"{path}: its timestamps go back, as in files that were joined: name the original files with a pattern, "
            "as in video: part*.ts"
        )
