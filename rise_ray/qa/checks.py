"""Finds bad input to the question stage before any work starts, and counts the calls that models will get."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from rise_ray.formats.priors import SignalLog
from rise_ray.formats.questions import CLIP_FRAMES, CLIP_RATE
from rise_ray.inputs import InputError, suggest
from rise_ray.qa import costs, mining
from rise_ray.qa.catalogue import question_types
from rise_ray.qa.road import Road
from rise_ray.qa.settings import QaSettings
from rise_ray.recordings.manifest import Intersection, Manifest, Recording
from rise_ray.recordings.timeline import Timeline

_REQUESTS = 16  # intersections that are read at once: on S3, each file takes tens of milliseconds


class Findings(NamedTuple):
    notes: list[str]
    """For the user."""
    layouts: dict[str, str]
    """By intersection. Empty text where the priors tell none."""


def has_questions(recording: Recording) -> bool:
    return any(view.has_pictures for view in recording.views.values())


def check_inputs(manifest: Manifest, settings: QaSettings) -> list[str]:
    """Raises `InputError`, or gives notes for the user."""
    return check_plan(manifest, settings) + check_files(manifest.intersections, settings).notes


def check_plan(manifest: Manifest, settings: QaSettings) -> list[str]:
    """The part of `check_inputs` that opens no file."""
    question_types(settings)
    for endpoint in filter(None, (settings.oracle, settings.miner)):
        endpoint.api_key()
    notes = []
    for site, recording in manifest.recordings():
        name = f"intersection {site.id!r}, recording {recording.id!r}"
        if not has_questions(recording):
            notes.append(f"{name}: no view has pictures, so it gives no questions")
        elif recording.fps % CLIP_RATE:
            raise InputError(f"{name}: fps is {recording.fps:g}: questions need a multiple of 5, such as 10")
    return notes


def check_files(sites: Sequence[Intersection], settings: QaSettings) -> Findings:
    """The rest: priors, signal logs, and the lengths of the videos that models will see."""
    with ThreadPoolExecutor(_REQUESTS) as threads:
        found = list(threads.map(_check_site, sites))
        asked = [(site, recording) for site in sites for recording in site.recordings if has_questions(recording)]
        calls = list(threads.map(partial(_calls, settings), asked)) if settings.oracle or settings.miner else []
    notes = [note for own, _ in found for note in own]
    uses = (("The model Oracle", settings.oracle), ("The miner", settings.miner))
    notes += [
        f"{who} will get {sum(own, costs.Cost())}, at {endpoint.url}. Cached replies are free."
        for (who, endpoint), own in zip(uses, zip(*calls, strict=True), strict=False)
        if endpoint
    ]
    return Findings(notes, {site.id: layout for site, (_, layout) in zip(sites, found, strict=True)})


def _check_site(site: Intersection) -> tuple[list[str], str]:
    road = Road.of(site)
    _check_priors(site, road)
    logs = dict.fromkeys((one.signals, one.signals_offset) for one in site.recordings if one.signals)
    return [note for path, offset in logs for note in _check_log(path, offset, road)], road.layout or ""


def _check_priors(site: Intersection, road: Road) -> None:
    cameras = [camera.id for camera in site.cameras]
    for name, drawn in road.priors.views.items():
        if name not in cameras:
            raise InputError(f"{site.priors}: views: no camera is {name!r}: {suggest(name, cameras)}")
        width, height = site.camera(name).image_size
        for index, region in enumerate(drawn.signal_regions or ()):
            x1, y1, x2, y2 = region.box
            if not (0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height):
                raise InputError(
                    f"{site.priors}: views.{name}.signal_regions[{index}].box: is no box in the {width} x {height} "
                    "image: write it as [x1, y1, x2, y2] in pixels"
                )
    if site.region and road.lanes:
        (west, east), (south, north) = site.region.x, site.region.y
        ends = [lane.edges(0)[0] for lane in road.lanes if lane.enters]
        if ends and not any(west < x < east and south < y < north for x, y in ends):
            raise InputError(
                f"{site.priors}: its lanes end near ({ends[0][0]:.0f}, {ends[0][1]:.0f}), outside the region of "
                f"{site.id!r}: give them in the manifest's coordinates, or set map_origin for a Lanelet2 map"
            )


def _check_log(path: str, offset: float, road: Road) -> list[str]:
    log, priors = SignalLog.read(path, offset), road.priors
    regions = [region for drawn in priors.views.values() for region in drawn.signal_regions or ()]
    groups = {lane.signal for lane in road.lanes if lane.signal}
    groups |= {head.group for head in priors.signal_heads} | {region.group for region in regions}
    if groups and not groups & set(log.states):
        raise InputError(f"{path}: no column is a signal group of the priors: name them {', '.join(sorted(groups))}")
    if log.times[0] > 86_400 * 365:
        raise InputError(f"{path}: its times are not the recording's: set signals_offset to minus the footage's start")
    if not groups:
        return [f"{path}: is not used, as no priors name a signal group"]
    missing = sorted(groups - set(log.states))
    return (
        [f"{path}: has no column for {', '.join(missing)}: read from the pictures, if any show it"] if missing else []
    )


def _calls(settings: QaSettings, entry: tuple[Intersection, Recording]) -> tuple[costs.Cost, costs.Cost]:
    """The Oracle's and the miner's."""
    site, recording = entry
    timeline = Timeline.open(recording, dict.fromkeys(recording.views, range(0)))
    tiles = math.ceil(len(mining.lattice(timeline)) * mining.LATTICE / CLIP_FRAMES)
    sizes = [site.camera(name).image_size for name, view in recording.views.items() if view.has_pictures]
    clips = min(tiles, mining.budget(timeline, settings))
    return sum((costs.of_oracle(size, clips) for size in sizes), costs.Cost()), costs.of_miner(sizes[0], tiles)
