"""Whether a recording's views show the same traffic at the same time and place.

Each view's masks are dropped onto the ground, and what moves there is correlated between views over a range of lags.
That finds wrong clocks. Where views do not agree, the mistake whose correction makes them agree is named.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import combinations

import numpy as np

from rise_ray.arrays import Floats, Ints
from rise_ray.inputs import InputError
from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.clocks import SAME_CLOCK, clock_warnings
from rise_ray.recordings.manifest import Intersection, Recording
from rise_ray.recordings.mistakes import Cameras, mistakes
from rise_ray.recordings.motion import RATE, Match, match, motion_map, smoothing
from rise_ray.recordings.plausibility import USUAL_HEIGHTS

SAMPLE_SECONDS = 60.0  # of masks: enough for a few dozen vehicles to pass
_BODY_CENTRE = 0.8  # metres above the road
_AGREED = 0.08  # of a match's score: unrelated views reached 0.06
_SHORTEST = 8.0  # seconds: in less, unrelated views agree by chance
_RAYS_MEET = 0.4  # metres: two rays through one road user's boxes pass about this near each other
_RAY_FRAMES = 60  # in which rays are crossed to find the ground
_GROUND_ERRORS = (0.5, 2.0)  # metres of error in ground_z: from the first it is reported, and from the second refused

_Matches = dict[tuple[str, str], Match]


@dataclass(frozen=True)
class Sightings:
    """One view's masks."""

    frames: Ints
    boxes: Floats
    """(masks, 4) pixels."""

    @property
    def centres(self) -> Floats:
        return (self.boxes[:, :2] + self.boxes[:, 2:] - 1) / 2


def check_views(site: Intersection, recording: Recording, sightings: Mapping[str, Sightings]) -> list[str]:
    """Raises an InputError for swapped views, inverted poses or a wrong ground_z, and returns warnings of the rest.

    `sightings` holds, by camera, the masks of about `SAMPLE_SECONDS` that all views share.
    """
    names = [name for name, seen in sightings.items() if site.camera(name).calibrated and len(seen.frames)]
    if len(names) < 2 or (region := site.region) is None:
        return []
    first = min(int(sightings[name].frames.min()) for name in names)
    steps = {name: np.round((sightings[name].frames - first) * RATE / recording.fps).astype(int) for name in names}
    count = min(max(int(own.max()) for own in steps.values()) + 1, round(2 * SAMPLE_SECONDS * RATE))
    if count < _SHORTEST * RATE:
        return []

    @lru_cache(3 * len(names))  # megabytes each
    def motion(view: str, camera: Calibration, ground_z: float) -> Floats:
        points = camera.on_plane(sightings[view].centres, ground_z + _BODY_CENTRE)
        return motion_map(steps[view], points, count, region, recording.fps)

    @cache
    def compare(a: str, one: Calibration, b: str, other: Calibration, ground_z: float) -> Match | None:
        return match(motion(a, one, ground_z), motion(b, other, ground_z))

    def matches(cameras: Cameras, ground_z: float) -> _Matches:
        pairs = combinations(names, 2)
        return {(a, b): found for a, b in pairs if (found := compare(a, cameras[a], b, cameras[b], ground_z))}

    given = {name: site.camera(name).calibration() for name in names}
    found, warnings = matches(given, site.ground_z), []
    place = f"intersection {site.id!r}, recording {recording.id!r}"
    if suspects := _suspects(names, found):
        rivals = {cause: matches(cameras, site.ground_z) for cause, cameras in mistakes(given, suspects, "masks")}
        ground_z = _ground(given, sightings)
        wrong_ground = (
            f"ground_z is {site.ground_z:g}, but the views' masks meet on a road at z = {ground_z:z.1f}: correct it"
        )
        if abs(ground_z - site.ground_z) > _GROUND_ERRORS[0]:
            rivals[wrong_ground] = matches(given, ground_z)
        cause = max(rivals, key=lambda cause: _total(rivals[cause]))
        if _total(rivals[cause]) - _total(found) > 2 * _AGREED and len(_suspects(names, rivals[cause])) < len(suspects):
            if cause != wrong_ground or abs(ground_z - site.ground_z) > _GROUND_ERRORS[1]:
                raise InputError(f"{place}: {cause}")
            found, warnings = rivals[cause], [cause]
    return warnings + clock_warnings(recording, _lags(names, found))


def _suspects(names: list[str], found: _Matches) -> list[str]:
    scores = {name: [one.score for pair, one in found.items() if name in pair] for name in names}
    return [name for name in names if np.median(scores[name] or 0) < _AGREED]


def _total(found: _Matches) -> float:
    """Without the scores that chance gives, which would add up over many pairs."""
    return sum(one.score for one in found.values() if one.score > _AGREED)


def _ground(cameras: Cameras, sightings: Mapping[str, Sightings]) -> float:
    """The road's height, from the height at which most rays through two views' masks of one frame meet."""
    frames = np.unique(np.concatenate([sightings[name].frames for name in cameras]))
    frames = frames[:: max(1, len(frames) // _RAY_FRAMES)]
    rays, heights = {}, []
    for name, camera in cameras.items():
        rows = np.isin(sightings[name].frames, frames)
        every = camera.rays(sightings[name].centres[rows])
        rays[name] = [every[sightings[name].frames[rows] == frame] for frame in frames]
    for a, b in combinations(cameras, 2):
        base = cameras[b].centre - cameras[a].centre
        for one, other in zip(rays[a], rays[b], strict=True):
            cosine, along_one, along_other = one @ other.T, (one @ base)[:, None], other @ base
            sine_squared = np.maximum(1 - cosine**2, 1e-6)
            reach = (along_one - cosine * along_other) / sine_squared
            meet = (np.abs(np.cross(base, one) @ other.T) < _RAYS_MEET * np.sqrt(sine_squared)) & (reach > 0)
            heights.append((cameras[a].centre[2] + reach * one[:, 2:])[meet])
    lowest = min(camera.centre[2] for camera in cameras.values())
    levels = np.arange(lowest - USUAL_HEIGHTS[1], lowest - USUAL_HEIGHTS[0], 0.1)
    votes = np.histogram(np.concatenate(heights) - _BODY_CENTRE, levels)[0]
    # Rays that meet by chance crowd towards the cameras' height, but form no narrow peak.
    peaks = (smoothing(len(votes), 2) - smoothing(len(votes), 10)) @ votes
    return float(levels[peaks.argmax()] + 0.05)


def _lags(names: list[str], found: _Matches) -> dict[str, float]:
    """Seconds to add to each view's times, such that as many views as possible keep theirs."""
    agreed = {pair: one.lag for pair, one in found.items() if one.score > _AGREED}
    linked = [name for name in names if any(name in pair for pair in agreed)]
    if not linked:
        return {}
    rows = np.array([[(name == b) - (name == a) for name in linked] for a, b in agreed], float)
    lags = np.linalg.lstsq(rows, list(agreed.values()))[0]
    together = np.abs(lags[:, None] - lags) <= SAME_CLOCK
    return dict(zip(linked, (lags - lags[together[together.sum(1).argmax()]].mean()).tolist(), strict=True))
