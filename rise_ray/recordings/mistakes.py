"""The mistakes that leave a rig plausible, so that only comparing its views shows them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from rise_ray.recordings.calibration import Calibration

Cameras = dict[str, Calibration]


def inverted(camera: Calibration) -> Calibration:
    return replace(camera, world_to_camera=np.linalg.inv(camera.world_to_camera))


def mistakes(given: Mapping[str, Calibration], suspects: Sequence[str], witness: str) -> Iterator[tuple[str, Cameras]]:
    """Each message, and the calibrations that the views would have if it were right. `witness` is what shows it."""
    for a, b in combinations(suspects, 2):
        if given[a].image_size == given[b].image_size:
            cause = f"views: {a!r} and {b!r} seem swapped, since each one's {witness} fit the other's calibration"
            yield f"{cause}: exchange their files", {**given, a: given[b], b: given[a]}
    inverses = {name: inverted(given[name]) for name in suspects}
    for group in (suspects, *([name] for name in suspects)):
        cause = f"camera {', '.join(map(repr, group))}: by the {witness}, world_to_camera maps the camera to the world"
        yield f"{cause}: invert it", {**given, **{name: inverses[name] for name in group}}
