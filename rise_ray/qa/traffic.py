"""Tables for traffic engineers, as CSV: trajectories, passages, turning counts and conflicts."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack

from rise_ray.formats.tracks import Tracks
from rise_ray.qa.conflicts import find_conflicts
from rise_ray.qa.passages import Passage, find_passages
from rise_ray.qa.road import Road
from rise_ray.qa.signals import SignalStates
from rise_ray.recordings.manifest import Intersection, Recording
from rise_ray.storage import files

_INTERVAL = 900  # seconds: turning counts are customarily given by the quarter of an hour
_CONFLICT_RATE = 10  # frames a second at which conflicts are sought, at most
_TRAJECTORY = ("time", "frame", "track_id", "category", "x", "y", "z", "length", "width", "height", "yaw", "speed")
_HEADERS = {
    "trajectories": (*_TRAJECTORY, "confidence"),
    "passages": Passage._fields,
    "turning_counts": ("interval_start", "entry", "exit", "movement", "category", "count"),
    "conflicts": ("time", "measure", "seconds", "first", "second", "x", "y", "first_category", "second_category"),
}
TABLE_NAMES = tuple(_HEADERS)


def export_traffic(recordings: Iterable[tuple[Intersection, Recording, Tracks]], out: str) -> list[str]:
    """Writes one file for each table into the folder `out`, and gives their paths."""
    paths = {name: files.join(out, f"{name}.csv") for name in _HEADERS}
    with ExitStack() as stack:
        writers = {}
        for name, header in _HEADERS.items():
            text = io.TextIOWrapper(stack.enter_context(files.create(paths[name])), "utf-8", newline="")
            stack.callback(text.detach)
            writers[name] = csv.writer(text)
            writers[name].writerow(["intersection", "recording", *header])
        for site, recording, tracks in recordings:
            ids = _cell(site.id), _cell(recording.id)
            for name, rows in _tables(site, recording, tracks):
                writers[name].writerows([*ids, *map(_cell, row)] for row in rows)
    return list(paths.values())


def _tables(
    site: Intersection, recording: Recording, tracks: Tracks
) -> Iterator[tuple[str, Iterable[Sequence[object]]]]:
    if site.region is None:
        return
    columns = tracks.columns()
    yield "trajectories", zip(*(columns[name].tolist() for name in _HEADERS["trajectories"]), strict=True)
    passages = list(find_passages(tracks, recording.fps, site.region, Road.of(site), SignalStates(recording)))
    yield "passages", passages
    counts = Counter(
        (int((p.line_time or p.first_time) // _INTERVAL * _INTERVAL), p.entry, p.exit, p.movement, p.category)
        for p in passages
        if p.movement
    )
    yield "turning_counts", [(*key, count) for key, count in sorted(counts.items())]
    kinds = dict(zip(tracks.track_id.tolist(), tracks.category.tolist(), strict=True))
    conflicts = find_conflicts(tracks, max(1, round(recording.fps / _CONFLICT_RATE)))
    yield "conflicts", [(*found, kinds[found.first], kinds[found.second]) for found in conflicts]


def _cell(value: object) -> object:
    """A spreadsheet would run a text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return round(value, 3) if isinstance(value, float) else value
