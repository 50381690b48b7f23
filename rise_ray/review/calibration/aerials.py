"""Aerial pictures, kept in reviews/ under their content's hash, in a form that every browser shows."""

import hashlib
import io
from collections.abc import Sequence

import PIL.Image
import PIL.ImageOps

from rise_ray.inputs import InputError
from rise_ray.review.calibration.marks import Aerial
from rise_ray.storage import files

MAX_BYTES = 200 << 20
_MAX_SIDE = 8192  # pixels: 400 m at 5 cm a pixel, and as much as a browser draws smoothly
_QUALITY = 92


def store_aerial(root: str, content: bytes) -> Aerial:
    try:
        picture = PIL.Image.open(io.BytesIO(content))
        if max(picture.size) > _MAX_SIDE:
            raise PIL.Image.DecompressionBombError
        PIL.ImageOps.exif_transpose(picture, in_place=True)
        picture.convert("RGB").save(jpeg := io.BytesIO(), "JPEG", quality=_QUALITY, subsampling=0)
    except PIL.Image.DecompressionBombError:
        raise InputError(f"That picture is over {_MAX_SIDE} pixels across: crop it to the intersection") from None
    except OSError, SyntaxError, ValueError:
        raise InputError("That file is not a readable picture: save it as JPEG, PNG or TIFF") from None
    aerial = Aerial(kind="aerial", picture=hashlib.sha256(content).hexdigest()[:32], size=picture.size)
    if not files.exists(path := _path(root, aerial.picture)):
        files.write_bytes(path, jpeg.getvalue())
    return aerial


def read_aerial(roots: Sequence[str], picture: str) -> bytes:
    paths = [_path(root, picture) for root in roots]
    if path := next(filter(files.exists, paths), None):
        return files.read_bytes(path)
    raise InputError(f"{paths[0]} is missing: open the same aerial picture again")


def _path(root: str, picture: str) -> str:
    return files.join(root, "reviews", "aerials", f"{picture}.jpg")
