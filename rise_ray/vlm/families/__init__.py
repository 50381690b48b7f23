"""What differs between model families: how frames meet the pixel budget, and how boxes are written.

Each family is a module here with the two functions of `Family`, and a line in `access.FAMILIES`.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, Protocol

from rise_ray.formats.codecs import Codec


class Family(Protocol):
    def image_options(self, image_processor: Any, size: tuple[int, int], pixels: int) -> dict[str, Any]:
        """The processor's arguments that keep a frame of this width and height within `pixels`."""

    def codec(self, image_processor: Any, inputs: Mapping[str, Any]) -> Codec:
        """`inputs` is what the processor made of a clip's frames."""


def family(name: str) -> Family:
    return import_module(f"{__name__}.{name}")
