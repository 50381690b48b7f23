"""Masks made elsewhere: a file in our own format, or a folder of id PNGs as SAM's tools write them.

In a folder, `00012.png` is frame 12, and a pixel's value or palette index is an id, with 0 for none. With one folder
an object, `003/00012.png` is id 3's mask in that frame. `categories.yaml` gives each id's category, or a `default`.
"""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import PIL.Image
from pydantic import RootModel

from rise_ray.arrays import Ints
from rise_ray.formats.categories import CATEGORIES, Category
from rise_ray.formats.masks import Mask, MaskCategory, encode, read_masks
from rise_ray.inputs import InputError, validate
from rise_ray.storage import files
from rise_ray.storage.saved import read_yaml

MAX_MASKS = 1000  # in one frame of one view: several times a jammed junction's
_CATEGORY_FILES = ("categories.yaml", "categories.yml", "categories.json")
_NAME = re.compile(r"(?:(?P<id>\d{1,18})/)?[^\d/]*(?P<frame>\d{1,9})\.png", re.IGNORECASE | re.ASCII)
_KEY = re.compile(r"(?P<id>\d{1,18})|default", re.IGNORECASE | re.ASCII)


class _Categories(RootModel[dict[str, MaskCategory] | None]):
    pass


def read_imported(path: str) -> Iterator[Mask]:
    counts = Counter[int]()
    for mask in _read_folder(path) if files.is_folder(path) else read_masks(path):
        counts[mask.frame] += 1
        _check_count(path, mask.frame, counts[mask.frame])
        yield mask


def _check_count(path: str, frame: int, count: int) -> None:
    if count > MAX_MASKS:
        raise InputError(f"{path}: frame {frame} has over {MAX_MASKS:,} masks: keep the {MAX_MASKS:,} surest at most")


def _read_folder(folder: str) -> Iterator[Mask]:
    names = [name for name in files.listing(folder) if not re.search(r"(^|/)\.", name)]
    listed = [name for name in _CATEGORY_FILES if name in names]
    if len(listed) > 1:
        raise InputError(f"{folder}: {listed[0]} and {listed[1]} both give categories: keep one")
    path = files.join(folder, (listed or _CATEGORY_FILES)[0])
    categories = _read_categories(path) if listed else {}
    for frame, pictures in sorted(_frames(folder, names).items()):
        for owner, name in sorted(pictures.items(), key=lambda item: item[0] or 0):
            ids = _read_ids(files.join(folder, name), binary=owner is not None)
            values = np.unique(ids[ids != 0]).tolist()
            _check_count(folder, frame, len(values))
            for value in values:
                number = value if owner is None else owner
                if not (category := categories.get(number, categories.get(None))):
                    raise InputError(
                        f"{path}: {'lists no category for' if listed else 'is missing, and must give the category of'} "
                        f"id {number} (in {name}), which decides whether a head or a plate is blurred: add a line such "
                        f"as `{number}: pedestrian`, or `default: car` if every id that is not listed is a car. "
                        f"The categories are {', '.join(CATEGORIES)}"
                    )
                yield Mask(frame, number, category, encode(ids == value))


def _read_categories(path: str) -> dict[int | None, Category]:
    """By id, and under None the category of all other ids."""
    categories: dict[int | None, Category] = {}
    for key, category in (validate(_Categories, read_yaml(path), path).root or {}).items():
        if not (match := _KEY.fullmatch(key.strip())):
            raise InputError(f"{path}: {key!r} is not an id: write lines such as `3: bus` and `default: car`")
        if categories.setdefault(int(match["id"]) if match["id"] else None, category) != category:
            raise InputError(f"{path}: {key!r} is given two categories: keep one")
    return categories


def _frames(folder: str, names: list[str]) -> dict[int, dict[int | None, str]]:
    """By frame, the picture of each object, or under None the picture of all."""
    frames: defaultdict[int, dict[int | None, str]] = defaultdict(dict)
    for name in (name for name in names if name.lower().endswith(".png")):
        if not (match := _NAME.fullmatch(name)):
            raise InputError(
                f"{folder}: {name!r} is not named by a frame number: name the folder that holds one view's "
                "00000.png, 00001.png and so on, or its 001/00000.png for each object"
            )
        owner = int(match["id"]) if match["id"] else None
        if (other := frames[int(match["frame"])].setdefault(owner, name)) != name:
            raise InputError(f"{folder}: {other!r} and {name!r} are the same frame: remove one")
    if not frames:
        raise InputError(f"{folder}: holds no PNG files: name a folder of id PNGs, or a .jsonl.gz file of masks")
    return frames


def _read_ids(path: str, binary: bool) -> Ints:
    """(height, width), column-major like run lengths."""
    try:
        with PIL.Image.open(io.BytesIO(files.read_bytes(path))) as picture:
            ids = np.array(picture.convert("RGB") if len(picture.getbands()) > 1 else picture)
    except (OSError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise InputError(f"{path}: is not a readable PNG ({error}): replace it") from None
    if ids.ndim == 3:
        if not binary and (ids != ids[..., :1]).any():
            raise InputError(f"{path}: is in full colour, which has no ids: save it with a palette, or in grey levels")
        ids = ids.max(-1)
    return np.asfortranarray(ids != 0 if binary else ids, np.int32)
