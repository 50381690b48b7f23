"""Qwen2.5-VL: whole frames at any size, and boxes in pixels of the resized frame."""

from collections.abc import Mapping
from typing import Any

from rise_ray.formats.codecs import Codec


def image_options(image_processor: Any, size: tuple[int, int], pixels: int) -> dict[str, Any]:
    """Despite their names, both limits are areas."""
    return {"size": {"shortest_edge": min(pixels, image_processor.size["shortest_edge"]), "longest_edge": pixels}}


def codec(image_processor: Any, inputs: Mapping[str, Any]) -> Codec:
    _, height, width = (inputs["image_grid_thw"][0] * image_processor.patch_size).tolist()
    return Codec(name="qwen2.5-vl", size=(width, height))
