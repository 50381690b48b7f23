"""Frames for a model that runs elsewhere, sized here so that its own processor has nothing left to resize."""

import io
import math
from collections.abc import Sequence

from PIL import Image

from rise_ray.formats.codecs import Codec, Convention

QWEN_CELL = 28  # pixels: Qwen2.5-VL leaves a frame as it is if both sides are multiples of this


def fit_frames(images: Sequence[bytes], convention: Convention, pixels: int) -> tuple[Codec, list[bytes]]:
    """The codec for a clip, and its JPEG files with at most `pixels` pixels each."""
    cell = QWEN_CELL if convention == "qwen2.5-vl" else 1
    width, height = Image.open(io.BytesIO(images[0])).size
    scale = min(1.0, math.sqrt(pixels / (width * height)))
    size = max(1, int(width * scale / cell)) * cell, max(1, int(height * scale / cell)) * cell
    return Codec(name=convention, size=size if cell > 1 else None), [_resized(image, size) for image in images]


def _resized(frame: bytes, size: tuple[int, int]) -> bytes:
    image, buffer = Image.open(io.BytesIO(frame)), io.BytesIO()
    if image.size == size:
        return frame
    image.resize(size, Image.Resampling.BICUBIC).save(buffer, "JPEG", quality=95)
    return buffer.getvalue()
