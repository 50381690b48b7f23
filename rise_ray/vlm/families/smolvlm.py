"""SmolVLM, SmolVLM2 and Idefics3: square tiles, then the whole frame as one more."""

import math
from collections.abc import Mapping
from typing import Any

from rise_ray.formats.codecs import Codec

MOST_TILES_ACROSS = 6  # the vocabulary has row and column tokens for no more


def image_options(image_processor: Any, size: tuple[int, int], pixels: int) -> dict[str, Any]:
    side = image_processor.max_image_size["longest_edge"]
    for across in range(min(MOST_TILES_ACROSS, math.ceil(max(size) / side)), 1, -1):
        if (across * math.ceil(across * min(size) / max(size)) + 1) * side**2 <= pixels:
            return {"do_image_splitting": True, "size": {"longest_edge": across * side}}
    # The frame is still resized to one tile. `do_resize` is an enlargement before that.
    return {"do_image_splitting": False, "do_resize": False}


def codec(image_processor: Any, inputs: Mapping[str, Any]) -> Codec:
    return Codec()
