"""MiniCPM-V 4.6 and 4.7: the whole frame, then slices of it. Its language model has recurrent layers."""

from collections.abc import Mapping
from typing import Any

from rise_ray.formats.codecs import Codec


def image_options(image_processor: Any, size: tuple[int, int], pixels: int) -> dict[str, Any]:
    return {"max_slice_nums": max(1, pixels // image_processor.scale_resolution**2 - 1)}


def codec(image_processor: Any, inputs: Mapping[str, Any]) -> Codec:
    return Codec(name="minicpm")
