"""Matches the tracklets of one road user across window boundaries."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from rise_ray.arrays import Floats, equal_pairs, groups
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.tracking.window_result import WindowResult

# Two cuboids match in position within a gate that grows with their length and, across a gap, with the distance driven.
_POSITION_GATE_METRES = 0.5
_POSITION_GATE_PER_LENGTH = 0.35
_POSITION_GATE_PER_TRAVEL = 0.15

_MAX_NORMALIZED_DISTANCE = 2.0  # in position gates; beyond this, shared masks are ignored
_MIN_AFFINITY_PER_FRAME = 0.3  # over the frames that the shorter of two tracks has in the overlap
_STATIONARY_METRES_PER_SECOND = 1.0
_MAX_STATIONARY_GAP_SECONDS = 180.0  # longer than a red light
_MAX_MOVING_GAP_SECONDS = 5.0

# A row's contribution to `Tracklet.weight` grows with its speed, from this offset up to this limit.
_WEIGHT_SPEED_OFFSET_METRES_PER_SECOND = 0.1
_WEIGHT_SPEED_LIMIT_METRES_PER_SECOND = 2.0
_MIN_TRACKLET_WEIGHT = 1e-3

type _TrackletKey = tuple[int, int]
"""A window index and a track id."""


@dataclass(eq=False)
class Tracklet:
    """A summary of one track within the frames that its window owns."""

    window_index: int
    track_id: int
    """The id within its window."""
    endpoints: Tracks
    """Its first row and its last row."""
    weight: float
    """The reliability of its size and category. It grows with the number of views and with speed."""
    path_length_metres: float
    predecessor: Self | None = None
    boundary_offset: Floats | None = None
    """(3,): its x, y and yaw minus those of `predecessor`, if both have a cuboid at the window boundary."""


def link_tracklets(windows: Iterable[WindowResult]) -> Iterator[Tracklet]:
    """Yield the tracklets of all `windows` in order, with their predecessors. At most two windows are in memory."""
    previous_window = None
    open_tracklets: dict[_TrackletKey, Tracklet] = {}  # those that may still get a successor
    for window_index, window in enumerate(windows):
        owned_rows = window.tracks[np.isin(window.tracks.frame, window.owned_frames)]
        tracklets = {
            track_id: _summarize_tracklet(window_index, track_id, owned_rows[row_indices])
            for track_id, row_indices in groups(owned_rows.track_id).items()
        }
        if previous_window is not None:
            open_ids = [track_id for index, track_id in open_tracklets if index == window_index - 1]
            for earlier_id, later_id in _match_in_overlap(previous_window, window, open_ids, list(tracklets)):
                tracklets[later_id].predecessor = open_tracklets.pop((window_index - 1, earlier_id))
                tracklets[later_id].boundary_offset = _compute_boundary_offset(
                    previous_window.tracks, earlier_id, window.tracks, later_id, window.owned_frames.start
                )
        _link_across_gaps(tracklets.values(), open_tracklets, owned_rows)
        open_tracklets = {
            key: tracklet
            for key, tracklet in open_tracklets.items()
            if not _was_stop_position_reoccupied(tracklet, owned_rows, window.owned_frames.stop)
            and owned_rows.time.max(initial=0) - tracklet.endpoints.time[1] < _MAX_STATIONARY_GAP_SECONDS
        }
        open_tracklets |= {(window_index, track_id): tracklet for track_id, tracklet in tracklets.items()}
        previous_window = window
        yield from tracklets.values()


def _link_across_gaps(
    tracklets: Iterable[Tracklet], open_tracklets: dict[_TrackletKey, Tracklet], owned_rows: Tracks
) -> None:
    """Link the `tracklets` that were occluded throughout the overlap, removing their matches from `open_tracklets`."""
    keys = list(open_tracklets)
    last_rows = Tracks.concat([Tracks.empty(), *(tracklet.endpoints for tracklet in open_tracklets.values())])[1::2]
    for tracklet in sorted(tracklets, key=lambda tracklet: tracklet.endpoints.frame[0]):
        if tracklet.predecessor is None and open_tracklets:
            is_open = [key in open_tracklets for key in keys]
            distances = np.where(is_open, _compute_gap_distances(last_rows, tracklet.endpoints[:1]), np.inf)
            best_key = keys[distances.argmin()]
            first_frame = tracklet.endpoints.frame[0]
            if distances.min() < 1 and not _was_stop_position_reoccupied(
                open_tracklets[best_key], owned_rows, first_frame
            ):
                tracklet.predecessor = open_tracklets.pop(best_key)


def _summarize_tracklet(window_index: int, track_id: int, rows: Tracks) -> Tracklet:
    speed_factors = _WEIGHT_SPEED_OFFSET_METRES_PER_SECOND + np.minimum(
        rows.speed, _WEIGHT_SPEED_LIMIT_METRES_PER_SECOND
    )
    return Tracklet(
        window_index=window_index,
        track_id=track_id,
        endpoints=rows[np.array([0, -1])],
        weight=float((rows.views**2 * speed_factors).sum()) + _MIN_TRACKLET_WEIGHT,
        path_length_metres=float(np.hypot(*np.diff([rows.x, rows.y])).sum()),
    )


def _match_in_overlap(
    earlier_window: WindowResult, later_window: WindowResult, earlier_ids: list[int], later_ids: list[int]
) -> Iterator[tuple[int, int]]:
    """Yield one-to-one matches between `earlier_ids` and `later_ids`, from the frames that both windows contain.

    The affinity counts shared masks and close positions. Positions also match while a road user is occluded.
    """
    earlier = earlier_window.tracks
    later = later_window.tracks
    is_earlier_candidate = np.isin(earlier.frame, later.frame) & np.isin(earlier.track_id, earlier_ids)
    is_later_candidate = np.isin(later.frame, earlier.frame) & np.isin(later.track_id, later_ids)
    earlier = earlier[is_earlier_candidate]
    later = later[is_later_candidate]
    row_ids, matrix_rows, earlier_frame_counts = np.unique(earlier.track_id, return_inverse=True, return_counts=True)
    column_ids, matrix_columns, later_frame_counts = np.unique(later.track_id, return_inverse=True, return_counts=True)
    i, j = equal_pairs(earlier.frame, later.frame)
    gates = _POSITION_GATE_METRES + _POSITION_GATE_PER_LENGTH * np.minimum(earlier.length[i], later.length[j])
    distances = np.hypot(earlier.x[i] - later.x[j], earlier.y[i] - later.y[j]) / gates
    is_close = distances < _MAX_NORMALIZED_DISTANCE
    i = i[is_close]
    j = j[is_close]
    shared_mask_counts = _count_shared_masks(earlier_window.observations, later_window.observations)
    pair_keys = zip(earlier.frame[i].tolist(), earlier.track_id[i].tolist(), later.track_id[j].tolist(), strict=True)
    pair_affinities = np.maximum(1 - distances[is_close], 0) + [shared_mask_counts[key] for key in pair_keys]
    affinity = np.zeros((len(row_ids), len(column_ids)))
    np.add.at(affinity, (matrix_rows[i], matrix_columns[j]), pair_affinities)
    affinity[affinity < _MIN_AFFINITY_PER_FRAME * np.minimum(earlier_frame_counts[:, None], later_frame_counts)] = 0
    for row, column in zip(*linear_sum_assignment(-affinity), strict=True):
        if affinity[row, column]:
            yield int(row_ids[row]), int(column_ids[column])


def _count_shared_masks(earlier: Observations, later: Observations) -> Counter[tuple[int, int, int]]:
    """Count the masks that are in both tables, by frame, track id in `earlier` and track id in `later`."""
    earlier_track_ids = _index_track_ids_by_mask(earlier[np.isin(earlier.frame, later.frame)])
    later_track_ids = _index_track_ids_by_mask(later[np.isin(later.frame, earlier.frame)])
    return Counter(
        (key[0], track_id, later_track_ids[key])
        for key, track_id in earlier_track_ids.items()
        if key in later_track_ids
    )


def _index_track_ids_by_mask(observations: Observations) -> dict[tuple[int, str, int], int]:
    """Map the frame, camera id and mask id of each of `observations` to its track id."""
    keys = zip(observations.frame.tolist(), observations.camera.tolist(), observations.mask_id.tolist(), strict=True)
    return dict(zip(keys, observations.track_id.tolist(), strict=True))


def _compute_boundary_offset(
    earlier_tracks: Tracks, earlier_id: int, later_tracks: Tracks, later_id: int, boundary_frame: int
) -> Floats | None:
    """Return `Tracklet.boundary_offset` at `boundary_frame`, with the yaw difference taken modulo pi."""
    earlier = earlier_tracks[(earlier_tracks.track_id == earlier_id) & (earlier_tracks.frame == boundary_frame)]
    later = later_tracks[(later_tracks.track_id == later_id) & (later_tracks.frame == boundary_frame)]
    if not (len(earlier) and len(later)):
        return None
    yaw_offset = (later.yaw - earlier.yaw + np.pi / 2) % np.pi - np.pi / 2
    return np.concatenate([later.x - earlier.x, later.y - earlier.y, yaw_offset])


def _compute_gap_distances(last_rows: Tracks, first_row: Tracks) -> Floats:
    """Return a normalized distance for each of `last_rows`: below 1 if it may continue at the single `first_row`."""
    gap_seconds = first_row.time - last_rows.time
    mean_speeds = (last_rows.speed + first_row.speed) / 2
    # Vectors in the ground plane are complex numbers here.
    mean_velocities = sum(rows.speed * np.exp(1j * rows.yaw) for rows in (last_rows, first_row)) / 2
    expected_travel = mean_velocities * np.minimum(gap_seconds, _MAX_MOVING_GAP_SECONDS)
    actual_travel = first_row.x - last_rows.x + 1j * (first_row.y - last_rows.y)
    errors = np.abs(actual_travel - expected_travel) + np.abs(first_row.length - last_rows.length) / 2
    gates = (
        _POSITION_GATE_METRES
        + _POSITION_GATE_PER_LENGTH * last_rows.length
        + _POSITION_GATE_PER_TRAVEL * np.abs(expected_travel)
    )
    is_moving = mean_speeds > _STATIONARY_METRES_PER_SECOND
    max_gap_seconds = np.where(is_moving, _MAX_MOVING_GAP_SECONDS, _MAX_STATIONARY_GAP_SECONDS)
    is_feasible = (last_rows.category == first_row.category) & (gap_seconds <= max_gap_seconds)
    return np.where(is_feasible, errors / gates, np.inf)


def _was_stop_position_reoccupied(tracklet: Tracklet, rows: Tracks, stop_frame: int) -> bool:
    """Return whether `tracklet` ended stationary, and any of `rows` before `stop_frame` is at its last position."""
    last_row = tracklet.endpoints[1:]
    is_close = np.hypot(rows.x - last_row.x, rows.y - last_row.y) < last_row.width / 2
    return bool(last_row.speed.item() < _STATIONARY_METRES_PER_SECOND and (is_close & (rows.frame < stop_frame)).any())
