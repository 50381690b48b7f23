"""Picture files, and folders of pictures that are named by their times or numbered."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np
import PIL.Image
import PIL.ImageOps

from rise_ray.arrays import Floats, Image
from rise_ray.inputs import InputError
from rise_ray.recordings.names import counted, named_times
from rise_ray.storage import files

PICTURE_EXTENSIONS = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")

Size = tuple[int, int]
"""Width and height, in pixels."""


def open_picture(path: str) -> PIL.Image.Image:
    """Turned as its EXIF orientation says, which is how viewers and OpenCV show it."""
    content = files.read_bytes(path)
    try:
        picture = PIL.Image.open(io.BytesIO(content))
        PIL.ImageOps.exif_transpose(picture, in_place=True)
    except PIL.UnidentifiedImageError:
        raise InputError(f"{path}: is not a picture: replace or remove it") from None
    except (OSError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise InputError(f"{path}: is not a readable picture ({error}): replace or remove it") from None
    return picture


def is_picture(name: str) -> bool:
    return name.lower().endswith(PICTURE_EXTENSIONS) and not name.startswith(".")


@dataclass(frozen=True, eq=False)
class FrameFolder:
    """Its times are seconds from its first picture."""

    path: str
    size: Size
    began: datetime | None
    """Where the pictures' names tell."""
    names: list[str]
    stamps: Floats
    """(pictures,) rising."""

    @classmethod
    def open(cls, path: str, time_format: str | None, frame_rate: float | None = None) -> Self:
        """`path` is the folder, or a pattern with `*` for some of its files. Give `time_format` or `frame_rate`."""
        pattern = files.as_pattern(path)
        path, names, began = files.parent(pattern), list(filter(is_picture, files.matching(pattern))), None
        if not names:
            raise InputError(f"{path}: holds no pictures ({', '.join(PICTURE_EXTENSIONS)}): correct the path")
        if time_format:
            timed = named_times(path, names, time_format)
            names, began = list(timed.values()), min(timed)
            stamps = np.array([(moment - began).total_seconds() for moment in timed])
        else:
            numbered = counted(path, names)
            names, first = list(numbered.values()), min(numbered)
            stamps = np.array([number - first for number in numbered], float) / frame_rate
        return cls(path, open_picture(files.join(path, names[0])).size, began, names, stamps)

    @property
    def last(self) -> float:
        return float(self.stamps[-1])

    def times(self, first: float, last: float) -> Floats:
        return self.stamps[np.searchsorted(self.stamps, first) : np.searchsorted(self.stamps, last, "right")]

    def pictures(self, times: Floats, size: Size | None = None) -> Iterator[Image | None]:
        for index in np.searchsorted(self.stamps, times):
            path = files.join(self.path, self.names[index])
            picture = open_picture(path)
            check_size(path, picture.size, self.size)
            if picture.mode == "I;16":  # converting it would clip, and not scale
                picture = picture.point(lambda level: level / 256)
            yield np.array(picture.convert("RGB").resize(size or self.size, PIL.Image.Resampling.BOX))


def check_size(source: str, size: Size, first: Size) -> None:
    if size != first:
        raise InputError(
            f"{source}: is {size[0]} x {size[1]} pixels, but the view began at {first[0]} x {first[1]}: make one "
            "camera and one recording for each size"
        )
