"""Masks as runs of column-major pixel numbers, read straight from COCO's text with no mask decoded."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from rise_ray.arrays import Ints
from rise_ray.formats.masks import Mask
from rise_ray.inputs import InputError

_LONGEST_NUMBER = 7  # characters of five bits each: enough for any image
_WHOLE_NUMBERS = re.compile("[0-o]*[0-O]")  # what pycocotools can read without leaving the text
_SPOT_CHECKS = 20  # masks that are read in full without compiling: a tool that writes one wrongly writes all so

_Parser = Callable[[Ints, Ints, int], tuple[Ints, Ints, int]]


class Runs(NamedTuple):
    spans: Ints
    """(runs, 2): a run's first pixel, and the one after its last. A pixel's number is x * height + y."""
    bounds: Ints
    """(masks + 1,): mask i has the runs from bounds[i] to bounds[i + 1], in rising order."""

    def areas(self) -> Ints:
        """(masks,) pixels."""
        return np.diff(np.append(0, np.cumsum(self.spans[:, 1] - self.spans[:, 0]))[self.bounds])


def read_runs(masks: Sequence[Mask], image_size: tuple[int, int], source: str) -> Runs:
    """Every run lies inside the image, so kernels may trust them."""
    return _read(masks, image_size, source, _compiled_parse())


def check_masks(masks: Sequence[Mask], image_size: tuple[int, int], source: str) -> None:
    read_runs(masks, image_size, source)
    _check_ids(masks, source)


def spot_check_masks(masks: Sequence[Mask], image_size: tuple[int, int], source: str) -> None:
    """Makes their boxes safe to take, in less time than Numba needs to load. Only some are read in full."""
    odd = (
        mask
        for mask in masks
        if mask.segmentation["size"] != image_size[::-1] or not _WHOLE_NUMBERS.fullmatch(mask.segmentation["counts"])
    )
    _read([*islice(odd, 1), *masks[:: len(masks) // _SPOT_CHECKS + 1]], image_size, source, _parse)
    _check_ids(masks, source)


def _read(masks: Sequence[Mask], image_size: tuple[int, int], source: str, parse: _Parser) -> Runs:
    width, height = image_size
    for mask in masks:
        if mask.segmentation["size"] != (height, width):
            raise InputError(
                f"{source}: frame {mask.frame}, id {mask.id}: segmentation.size is {list(mask.segmentation['size'])}, "
                f"but the camera's [height, width] is [{height}, {width}]: make the masks at the camera's image_size"
            )
    texts = [mask.segmentation["counts"].encode() for mask in masks]
    ends = np.cumsum([len(text) for text in texts], dtype=np.int64)
    spans, bounds, broken = parse(np.frombuffer(b"".join(texts), np.uint8), ends, width * height)
    if broken >= 0:
        raise InputError(
            f"{source}: frame {masks[broken].frame}, id {masks[broken].id}: segmentation.counts is not the run "
            "lengths of a whole image: write it with pycocotools.mask.encode"
        )
    return Runs(spans, bounds)


def _check_ids(masks: Sequence[Mask], source: str) -> None:
    seen = set()
    for mask in masks:
        if (mask.frame, mask.id) in seen:
            raise InputError(f"{source}: frame {mask.frame} has the id {mask.id} twice: give each mask its own id")
        seen.add((mask.frame, mask.id))


@cache
def _compiled_parse() -> _Parser:
    from rise_ray.jit import jit_kernel

    return jit_kernel(_parse)


def _parse(text: Ints, ends: Ints, pixels: int) -> tuple[Ints, Ints, int]:
    """The runs, their bounds, and the first broken mask or -1.

    Lengths alternate between background and mask. Each is a signed number in groups of five bits, lowest first,
    and from the fourth on it is the difference from the length two before.
    """
    spans = np.empty((len(text) // 2 + 1, 2), np.int32)
    bounds = np.zeros(len(ends) + 1, np.int64)
    at, runs = 0, 0
    for mask in range(len(ends)):
        count, pixel, last, before_last = 0, 0, 0, 0
        while at < ends[mask]:
            length, groups, code = 0, 0, 32
            while code & 32:
                if at == ends[mask] or groups == _LONGEST_NUMBER or not 48 <= text[at] < 112:
                    return spans, bounds, mask
                code = int(text[at]) - 48
                length |= (code & 31) << (5 * groups)
                at, groups = at + 1, groups + 1
            if code & 16:
                length -= 1 << (5 * groups)
            if count > 2:
                length += before_last
            if not 0 <= length <= pixels - pixel:
                return spans, bounds, mask
            if count & 1 and length:
                spans[runs, 0], spans[runs, 1] = pixel, pixel + length
                runs += 1
            count, pixel, last, before_last = count + 1, pixel + length, length, last
        if pixel != pixels:
            return spans, bounds, mask
        bounds[mask + 1] = runs
    return spans[:runs], bounds, -1
