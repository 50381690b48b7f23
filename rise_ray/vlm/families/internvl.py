"""InternVL3 in the layout of transformers: square tiles, with a thumbnail if there are several."""

from collections.abc import Mapping
from typing import Any

from rise_ray.formats.codecs import Codec


def image_options(image_processor: Any, size: tuple[int, int], pixels: int) -> dict[str, Any]:
    tiles = pixels // (image_processor.size["width"] * image_processor.size["height"])
    return {"crop_to_patches": True, "min_patches": 1, "max_patches": max(1, tiles - 1)}


def codec(image_processor: Any, inputs: Mapping[str, Any]) -> Codec:
    return Codec(name="internvl")
