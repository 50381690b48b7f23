"""Qwen3-VL: frames as in Qwen2.5-VL, and boxes from 0 to 1000."""

from collections.abc import Mapping
from typing import Any

from rise_ray.formats.codecs import Codec
from rise_ray.vlm.families.qwen2_5_vl import image_options

__all__ = ["codec", "image_options"]


def codec(image_processor: Any, inputs: Mapping[str, Any]) -> Codec:
    return Codec(name="qwen3-vl")
