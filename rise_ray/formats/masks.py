"""Instance masks, as JSON Lines of COCO run lengths."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

import numpy as np
from pycocotools import mask as coco
from pydantic import BeforeValidator, Field, TypeAdapter

from rise_ray.arrays import Bools, Floats
from rise_ray.formats.categories import Category
from rise_ray.formats.lines import read_lines, write_lines
from rise_ray.inputs import ANY_CASE
from rise_ray.recordings.windows import Window

MaskCategory = Annotated[Category, ANY_CASE]


class Rle(TypedDict):
    """COCO's compressed run lengths, in column-major order."""

    size: tuple[int, int]
    """Height, width."""
    counts: str


def _compressed(rle: Any) -> Any:
    """COCO also allows run lengths as a list of numbers."""
    if not (isinstance(rle, dict) and isinstance(counts := rle.get("counts"), list)):
        return rle
    if not (counts and all(isinstance(count, int) and 0 <= count < 2**31 for count in counts)):
        raise ValueError("its counts are no run lengths: write them with pycocotools.mask.encode")
    return rle | {"counts": coco.frPyObjects({"counts": counts, "size": (1, 1)}, 1, 1)["counts"].decode()}


@dataclass(frozen=True, slots=True)
class Mask:
    frame: Annotated[int, Field(ge=0, lt=2**31)]
    id: Annotated[int, Field(ge=0, lt=2**63)]
    """Follows one road user through one view, and means nothing in another."""
    category: MaskCategory
    segmentation: Annotated[Rle, BeforeValidator(_compressed)]


@dataclass(frozen=True)
class ViewMasks:
    """One view's masks in one window."""

    times: Floats
    """(frames,) seconds: the true time of each frame's picture, NaN where the view has none."""
    masks: list[Mask]


@dataclass(frozen=True)
class WindowMasks:
    window: Window
    views: dict[str, ViewMasks]
    """By camera id."""


_MASK = TypeAdapter(Mask)
_FRAME = re.compile(r'"frame"\s*:\s*(\d{1,10})\s*[,}]')


def read_masks(path: str, frames: Container[int] | None = None) -> Iterator[Mask]:
    """With `frames`, only theirs: the other lines are not parsed."""
    if frames is None:
        return read_lines(path, _MASK)

    def wanted(line: str) -> bool:
        found = _FRAME.findall(line)
        return len(found) != 1 or int(found[0]) in frames

    return (mask for mask in read_lines(path, _MASK, wanted) if mask.frame in frames)


def write_masks(path: str, masks: Iterable[Mask]) -> None:
    write_lines(path, _MASK, masks)


def encode(pixels: Bools) -> Rle:
    """Run lengths of a (height, width) mask."""
    rle: Any = coco.encode(np.asfortranarray(pixels).view(np.uint8))
    return Rle(size=(pixels.shape[0], pixels.shape[1]), counts=rle["counts"].decode())


def decode(rle: Rle) -> Bools:
    pixels: Bools = coco.decode(rle).view(np.bool_)
    return pixels


def boxes(masks: Sequence[Mask]) -> Floats:
    """(masks, 4) pixels: x1, y1, x2, y2, with x2 and y2 one past the mask's last pixel."""
    found = np.reshape(coco.toBbox([mask.segmentation for mask in masks]), (-1, 4))
    return np.hstack([found[:, :2], found[:, :2] + found[:, 2:]])


def areas(masks: Sequence[Rle]) -> Floats:
    """(masks,) pixels."""
    return np.array([coco.area(mask) for mask in masks], float)


def shared_pixels(first: Sequence[Rle], second: Sequence[Rle]) -> Floats:
    """(first, second): how many pixels each pair has in common."""
    # Against a "crowd", COCO divides the intersection by the first mask's area alone.
    shares = np.reshape(coco.iou(list(first), list(second), [1] * len(second)), (len(first), len(second)))
    shared: Floats = shares * areas(first)[:, None]
    return shared


def union(masks: Sequence[Rle]) -> Rle:
    return Rle(size=masks[0]["size"], counts=coco.merge(list(masks))["counts"].decode())
