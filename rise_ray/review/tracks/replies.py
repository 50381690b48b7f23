"""What the page is sent. Pixels count from the image's corner, as a canvas's do."""

from dataclasses import replace
from typing import Any

import numpy as np

from rise_ray.editing.tracks.edits import summary, time_of
from rise_ray.editing.tracks.tables import tables
from rise_ray.editing.tracks.track import Track
from rise_ray.editing.tracks.verification import PROBLEMS, sample
from rise_ray.formats.runs import read_runs
from rise_ray.formats.tracks import Tracks
from rise_ray.reports.overlay import cuboids_at
from rise_ray.review.tracks.desk import Desk, State
from rise_ray.review.tracks.masks import outlines
from rise_ray.review.tracks.voxels import NO_TRACK

Json = dict[str, Any]

_CUBOID = ("x", "y", "yaw", "length", "width", "height")
_EDGE_POINTS = {"pinhole": 3, "fisheye": 6}  # along one edge, which the lens bends
_PIXELS = 20  # that a metre takes in a usual view
_FARTHEST = 1e5  # pixels: a canvas draws no line to a point much beyond


def overview(desk: Desk, state: State) -> Json:
    """All that the page needs apart from single frames."""
    frames, cameras, roster = desk.timeline.frames, desk.cameras, state.roster
    places = {camera: calibration.centre[:2].tolist() for camera, calibration in cameras.calibrations.items()}
    return {
        "basis": desk.basis,
        "version": state.version,
        "stamp": stamp(state),
        "heads": {"corrections": state.corrections.heads, "marks": state.marks.heads},
        "frames": (frames.start, frames.stop),
        "region": desk.site.region if places else None,
        "voxel": desk.voxel,
        "cameras": {c: {"place": places.get(c), "pictures": v.has_pictures} for c, v in desk.recording.views.items()},
        "traffic": desk.traffic,
        "tracks": [_outline(track) for track in roster.living()],
        "queue": [
            {"track": name, "done": name in roster.changes or name in state.approved, **doubt._asdict()}
            for name, doubt in desk.doubts.items()
        ],
        "sample": sample(desk.ids, frames, cameras.fps) if places else [],
        "verified": {
            frame: {"author": mark.author, "problem": PROBLEMS.get(mark.state), "earlier": mark.state == "earlier"}
            for frame, mark in state.verified.items()
        },
        "edits": [
            {
                "id": outcome.edit.id,
                "author": outcome.edit.author,
                "time": outcome.edit.time,
                "summary": summary(outcome.edit.change),
                "frame": cameras.frame(time_of(outcome.edit.change)),
                "tracks": outcome.named,
                "problem": outcome.problem,
                "rivals": [rival.id for rival in outcome.rivals],
            }
            for outcome in state.corrected.outcomes
        ],
    }


def _outline(track: Track) -> Json:
    """`start` and `end` are metres, or in one camera the bottom of its box in units of about as much."""
    rows, seen = track.rows, track.seen
    ends = [
        ((seen.x1[at] + seen.x2[at]) / 2 / _PIXELS, seen.y2[at] / _PIXELS) if track.flat else (rows.x[at], rows.y[at])
        for at in (0, -1)
    ]
    return {
        "name": track.name,
        "number": track.number,
        "category": track.category,
        "first": track.frames.start,
        "last": track.frames[-1],
        "flat": track.flat,
        "camera": str(seen.camera[0]) if track.flat else None,
        **{name: (float(x), float(y)) for name, (x, y) in zip(("start", "end"), ends, strict=True)},
    }


def stamp(state: State) -> str:
    """Changes whenever the overview does."""
    return "-".join([state.version, *state.marks.heads])


def path(track: Track) -> Json:
    rows = track.rows
    return {
        **{name: getattr(rows, name).round(4).tolist() for name in ("x", "y", "yaw", "confidence")},
        **{name: float(getattr(rows, name)[0]) for name in ("length", "width", "height") if len(rows)},
        "edited": sorted(track.poses),
        "observable": sorted(track.observable.items()),
    }


def frame(desk: Desk, state: State, index: int) -> Json:
    tracks = {track.number: track for track in state.roster.living() if index in track.frames}
    masks = {camera: shelf.frame(index) for camera, shelf in desk.masks.items()}
    cuboids, seen = tables(desk.cameras, list(tracks.values()), lambda camera, _: masks[camera], index)
    owners = dict(
        zip(zip(seen.camera.tolist(), seen.mask_id.tolist(), strict=True), seen.track_id.tolist(), strict=True)
    )
    near = Tracks.concat([Tracks.empty(), *(t.rows[t.around(index, 1)] for _, t in sorted(tracks.items()))])
    lines, views, labels = wires(desk, near, index), {}, {}
    for camera, own in masks.items():
        size = desk.site.camera(camera).image_size
        runs, numbers = read_runs(own, size, camera), [owners.get((camera, mask.id), NO_TRACK) for mask in own]
        if camera in lines:
            labels[camera] = runs, np.array(numbers, int)
        views[camera] = {
            "seen": not np.isnan(desk.time(camera, index)),
            "masks": [
                {"track": _name(tracks, number), "rings": [ring.tolist() for ring in outlines(runs, row, size[1])]}
                for row, number in enumerate(numbers)
            ],
        }
    columns = {name: getattr(cuboids, name).tolist() for name in (*_CUBOID, "speed", "confidence", "views")}
    return {
        "version": state.version,
        "views": views,
        "cuboids": [
            {
                "track": tracks[number].name,
                "observable": tracks[number].is_observable(index),
                "wires": {camera: found[row] for camera, found in lines.items() if found[row]},
                **{name: values[row] for name, values in columns.items()},
            }
            for row, number in enumerate(cuboids.track_id.tolist())
        ],
        "voxels": [
            {"track": _name(tracks, number), "places": places.round(2).ravel().tolist()}
            for number, places in (desk.voxels.labelled(labels) if labels else {}).items()
        ],
    }


def preview(desk: Desk, track: Track, row: Tracks) -> Json:
    """The wires of `row`, as if it were the track's."""
    index = int(row.frame[0])
    near = track.rows[track.around(index, 1)] if index in track.frames else row
    rows = Tracks.concat([near[near.frame < index], replace(row, track_id=near.track_id[:1]), near[near.frame > index]])
    return {camera: found[0] for camera, found in wires(desk, rows, index).items() if found[0]}


def wires(desk: Desk, near: Tracks, index: int) -> dict[str, list[list[list[float]] | None]]:
    """For each view that saw the frame, each cuboid's edges as x, y, x, y..., or None if it is out of the image.

    `near` also has the rows before and after, since a cuboid is drawn where it was when the picture was taken.
    """
    found = {}
    for camera, calibration in desk.cameras.calibrations.items():
        time = desk.time(camera, index) + desk.cameras.rig.cameras[camera].time_offset
        if not np.isnan(time):
            edges = cuboids_at(near, index, time * desk.cameras.fps - index).edges(_EDGE_POINTS[calibration.lens])
            pixels, inside = calibration.project(edges)
            pixels = np.where(np.abs(pixels) < _FARTHEST, pixels + 0.5, np.nan).round(1)
            found[camera] = [
                wire.reshape(len(wire), -1).tolist() if shown.any() else None
                for wire, shown in zip(pixels, inside, strict=True)
            ]
    return found


def _name(tracks: dict[int, Track], number: int) -> str | None:
    return None if number == NO_TRACK else tracks[number].name
