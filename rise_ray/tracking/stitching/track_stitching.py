"""Joins a recording's windows into tracks with one id, size, category and forward direction, by streaming them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from rise_ray.arrays import Floats, groups
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.tracking.stitching.window_matching import Tracklet, link_tracklets
from rise_ray.tracking.window_result import WindowResult

_BLEND_SECONDS = 1.5  # on each side of a window boundary, over which the two windows' pose difference is spread


@dataclass(frozen=True)
class _ResolvedTracklet:
    """A tracklet with the attributes of its complete track."""

    tracklet: Tracklet
    successor: Tracklet | None
    track_id: int
    category: str
    size: Floats
    """(3,): length, width and height in metres."""
    yaw_correction: float
    """0 or pi radians."""


def stitch_windows(load_windows: Callable[[], Iterable[WindowResult]]) -> Iterator[tuple[Tracks, Observations]]:
    """Yield the final tracks and observations, one window at a time. Track ids count up from 0.

    `load_windows` is called twice. It must return a recording's windows in order, with recording-wide mask ids.
    """
    tracklets_by_window = _resolve_tracks(load_windows())
    last_rows: dict[int, Tracks] = {}
    for window_index, window in enumerate(load_windows()):
        tracks = window.tracks[np.isin(window.tracks.frame, window.owned_frames)]
        observations = window.observations[np.isin(window.observations.frame, window.owned_frames)]
        track_indices = groups(tracks.track_id)
        observation_indices = groups(observations.track_id)
        track_tables = [Tracks.empty()]
        observation_tables = [Observations.empty()]
        for resolved in tracklets_by_window.pop(window_index, []):
            window_track_id = resolved.tracklet.track_id
            rows = _apply_track_attributes(tracks[track_indices[window_track_id]], resolved)
            if resolved.tracklet.predecessor:
                track_tables.append(_interpolate_gap(last_rows.pop(resolved.track_id), rows[:1]))
            if resolved.successor:
                last_rows[resolved.track_id] = rows[np.array([-1])]
            track_tables.append(rows)
            observed = observations[observation_indices.get(window_track_id, slice(0))]
            track_ids = np.full(len(observed), resolved.track_id)
            categories = np.full(len(observed), resolved.category)
            observation_tables.append(replace(observed, track_id=track_ids, category=categories))
        yield Tracks.concat(track_tables), Observations.concat(observation_tables)


def _resolve_tracks(windows: Iterable[WindowResult]) -> dict[int, list[_ResolvedTracklet]]:
    """Link the tracklets of `windows`, number the tracks by first frame, and group the tracklets by window index."""
    tracks_by_last_tracklet: dict[Tracklet, list[Tracklet]] = {}
    for tracklet in link_tracklets(windows):
        predecessors = tracks_by_last_tracklet.pop(tracklet.predecessor) if tracklet.predecessor else []
        predecessors.append(tracklet)
        tracks_by_last_tracklet[tracklet] = predecessors
    tracks = sorted(
        tracks_by_last_tracklet.values(), key=lambda track: (track[0].endpoints.frame[0], track[0].track_id)
    )
    tracklets_by_window: defaultdict[int, list[_ResolvedTracklet]] = defaultdict(list)
    for track_id, tracklets in enumerate(tracks):
        for resolved in _resolve_track_attributes(tracklets, track_id):
            tracklets_by_window[resolved.tracklet.window_index].append(resolved)
    return tracklets_by_window


def _resolve_track_attributes(tracklets: list[Tracklet], track_id: int) -> Iterator[_ResolvedTracklet]:
    """Choose one category, size and forward direction for the consecutive `tracklets` of a track, by weighted vote."""
    endpoints = Tracks.concat([tracklet.endpoints for tracklet in tracklets])
    first_rows = endpoints[::2]
    last_rows = endpoints[1::2]
    weights = np.array([tracklet.weight for tracklet in tracklets])
    category_votes = Counter[str]()
    for tracklet_category, weight in zip(first_rows.category.tolist(), weights, strict=True):
        category_votes[tracklet_category] += weight
    category = category_votes.most_common(1)[0][0]
    sizes = np.c_[first_rows.length, first_rows.width, first_rows.height]
    size = np.average(sizes, 0, weights * (first_rows.category == category))
    half_turns = np.append(0, np.cumsum(np.cos(first_rows.yaw[1:] - last_rows.yaw[:-1]) < 0)) % 2
    # Keep the direction with the greater total path length, because motion is the most reliable cue.
    half_turns ^= np.bincount(half_turns, [tracklet.path_length_metres for tracklet in tracklets]).argmax()
    for tracklet, successor, half_turn in zip(tracklets, [*tracklets[1:], None], half_turns, strict=True):
        yield _ResolvedTracklet(tracklet, successor, track_id, category, size, np.pi * half_turn)


def _apply_track_attributes(rows: Tracks, resolved: _ResolvedTracklet) -> Tracks:
    """Return a tracklet's `rows` with the attributes in `resolved`, and with poses blended at window boundaries."""
    pose_shifts = np.zeros((3, len(rows)))
    boundaries = ((resolved.tracklet, rows.time[0], -0.5), (resolved.successor, rows.time[-1], 0.5))
    for later_tracklet, boundary_time, offset_fraction in boundaries:
        if later_tracklet and later_tracklet.boundary_offset is not None:
            blend_weights = np.maximum(1 - np.abs(rows.time - boundary_time) / _BLEND_SECONDS, 0)
            pose_shifts += offset_fraction * later_tracklet.boundary_offset[:, None] * blend_weights
    length, width, height = resolved.size[:, None] * np.ones(len(rows))
    return replace(
        rows,
        track_id=np.full(len(rows), resolved.track_id),
        category=np.full(len(rows), resolved.category),
        x=rows.x + pose_shifts[0],
        y=rows.y + pose_shifts[1],
        z=rows.z + (height - rows.height) / 2,
        length=length,
        width=width,
        height=height,
        yaw=np.angle(np.exp(1j * (rows.yaw + pose_shifts[2] + resolved.yaw_correction))),
    )


def _interpolate_gap(before: Tracks, after: Tracks) -> Tracks:
    """Return a row with no views and zero confidence for each frame between the single rows `before` and `after`."""
    endpoints = Tracks.concat([before, after])
    frames = np.arange(before.frame[0] + 1, after.frame[0])
    time, x, y, z, yaw = (
        np.interp(frames, endpoints.frame, column)
        for column in (endpoints.time, endpoints.x, endpoints.y, endpoints.z, np.unwrap(endpoints.yaw))
    )
    speed = np.hypot(after.x - before.x, after.y - before.y) / (after.time - before.time)
    template_row = replace(before, speed=speed, views=np.zeros(1, np.int64), confidence=np.zeros(1))
    rows = template_row[np.zeros_like(frames)]
    return replace(rows, frame=frames, time=time, x=x, y=y, z=z, yaw=np.angle(np.exp(1j * yaw)))
