from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

_BITS = 2 ** np.arange(12)
_OPTIONS = {
    "libx264": {"g": "12", "bf": "2", "x264-params": "scenecut=0:b-adapt=0:threads=1"},
    "libx265": {"x265-params": "log-level=none:pools=none:frame-threads=1:keyint=12:scenecut=0", "preset": "ultrafast"},
    "mpeg4": {"g": "12", "bf": "2"},
    "mpeg2video": {"g": "12", "bf": "2"},
    "mjpeg": {},
}


class Stamps:
    """Pictures of 96 x 64 pixels whose top half spells a number."""

    @staticmethod
    def draw(number):
        image = np.full((64, 96, 3), 20, np.uint8)
        image[:32] += (200 * (number & _BITS > 0)).repeat(8).astype(np.uint8)[:, None]
        return image

    @staticmethod
    def read(image):
        return int(_BITS @ (image[image.shape[0] // 4].reshape(12, -1).mean(1) > 128))

    def video(self, path, numbers, rate=25, codec="libx264", clock=0, rotation=0, options=None, encoder=None):
        """The picture with the number n is shown at (n + clock) / rate seconds."""
        # FFmpeg has no AVI tag for H.265, so its packets go into a stream that is declared H.264 and renamed after.
        renamed = codec == "libx265" and str(path).endswith(".avi")
        with av.open(str(path), "w", container_options=options or {}) as container:
            stream = container.add_stream("libx264" if renamed else codec, Fraction(rate))
            context = av.CodecContext.create(codec, "w") if renamed else stream.codec_context
            context.options = _OPTIONS[codec] | (encoder or {})
            for one in (context, stream.codec_context):
                one.width, one.height = (64, 96) if rotation % 180 else (96, 64)
                one.pix_fmt, one.time_base = "yuvj420p" if codec == "mjpeg" else "yuv420p", 1 / Fraction(rate)
            if rotation:
                stream.set_display_rotation(rotation)
            packets = []
            for number in numbers:
                frame = av.VideoFrame.from_ndarray(np.rot90(self.draw(number), -rotation // 90).copy())
                frame.pts, frame.time_base = number + clock, 1 / Fraction(rate)
                packets += context.encode(frame) if renamed else stream.encode(frame)
            for packet in packets + (context.encode() if renamed else stream.encode()):
                packet.stream = stream
                container.mux(packet)
        if renamed:
            Path(path).write_bytes(Path(path).read_bytes().replace(b"H264", b"H265", 2))
        return str(path)


@pytest.fixture
def stamps():
    return Stamps()
