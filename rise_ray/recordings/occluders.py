"""The pixels of a camera's image in which something static hides the road."""

from collections.abc import Iterable, Sequence

import numpy as np

from rise_ray.arrays import Bools
from rise_ray.inputs import InputError
from rise_ray.recordings.manifest import Camera
from rise_ray.recordings.pictures import open_picture

Outline = Sequence[tuple[float, float]]
"""Pixels from the image's top left corner."""


def read_occluders(camera: Camera) -> Bools | None:
    """(height, width), or None where the manifest marks none."""
    if camera.occluders is None:
        return None
    picture = open_picture(camera.occluders)
    width, height = picture.size
    if (width, height) != camera.image_size:
        raise InputError(
            f"{camera.occluders}: is {width} x {height} pixels, but camera {camera.id!r} has the image_size "
            f"{camera.image_size[0]} x {camera.image_size[1]}: draw the occluders on one of its frames"
        )
    red, green, blue, alpha = map(np.asarray, picture.convert("RGBA").split())
    # On a transparent layer, what was painted is what is opaque, even in black.
    hidden: Bools = (red | green | blue if alpha.all() else alpha) > 0
    return hidden


def repainted(camera: Camera, hiding: Iterable[Outline], clearing: Iterable[Outline]) -> Bools:
    """(height, width): the manifest's occluders less `clearing`, and with `hiding`. A pixel goes by its centre."""
    import shapely

    marked = read_occluders(camera)
    hidden = np.zeros(camera.image_size[::-1], bool) if marked is None else marked
    for outlines, value in ((clearing, False), (hiding, True)):
        for outline in outlines:
            bounds = np.clip([np.floor(np.min(outline, 0)), np.ceil(np.max(outline, 0))], 0, camera.image_size)
            (x1, y1), (x2, y2) = bounds.astype(int)
            y, x = np.ogrid[y1:y2, x1:x2]
            hidden[y1:y2, x1:x2][shapely.contains_xy(shapely.Polygon(outline), x + 0.5, y + 0.5)] = value
    return hidden
