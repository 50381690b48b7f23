"""Chooses a recording's clips: risky, rare and varied, and never overlapping."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.formats.questions import CLIP_FRAMES, CLIP_RATE, OBSERVED_FRAMES
from rise_ray.formats.tracks import Observations
from rise_ray.inputs import Strict
from rise_ray.qa.settings import QaSettings
from rise_ray.recordings.timeline import Timeline

LATTICE = 2
"""Clips start at every second frame of 5 Hz: on multiples of 0.4 s."""
CLIP_SECONDS = CLIP_FRAMES / CLIP_RATE
_EVENT_SPAN = (1.4, 3.2)  # seconds into a clip: the event is still to come in frame 4, and is over by frame 19
_TRAFFIC_WORTH = 0.3  # of the busiest clip, beside one severe event of a common kind
_REPEAT_WORTH = 0.7  # what is left of a kind's worth each time that a clip is kept for it


class Event(NamedTuple):
    time: float
    kind: str
    severity: float
    """From 0 to 1."""
    detail: str


class MinedClip(Strict):
    start: float
    score: float
    reasons: list[str]


def budget(timeline: Timeline, settings: QaSettings) -> int:
    hours = len(timeline.frames) / timeline.fps / 3600
    return max(settings.min_clips, math.ceil(hours * settings.clips_per_hour))


def lattice(timeline: Timeline) -> Floats:
    """The start, in seconds, of every clip that fits into the recording."""
    step = round(timeline.fps / CLIP_RATE)
    first, last = math.ceil(timeline.frames.start / step / LATTICE), (timeline.frames.stop - 1) // step
    return np.arange(first * LATTICE, last - CLIP_FRAMES + 2, LATTICE) / CLIP_RATE


def candidates(timeline: Timeline, cameras: Sequence[str]) -> Floats:
    """The clips of the lattice whose observed frames some camera has."""
    starts = lattice(timeline)
    steps = np.round(starts * CLIP_RATE).astype(int)[:, None] + np.arange(OBSERVED_FRAMES)
    frames, cells = np.unique(steps * round(timeline.fps / CLIP_RATE), return_inverse=True)
    seen = np.zeros(len(starts), bool)
    for camera in cameras:
        seen |= ~np.isnan(timeline.views[camera].times(frames.tolist()))[cells.reshape(steps.shape)].any(1)
        if seen.all():
            break
    return starts[seen]


def mine(
    starts: Floats, events: Sequence[Event], observations: Observations, fps: float, most: int, keep: Sequence[float]
) -> list[MinedClip]:
    """At most `most` of `starts`, but all that are in `keep`. `events` are in order of time."""
    kinds = sorted({event.kind for event in events})
    spans = np.searchsorted([event.time for event in events], starts[:, None] + _EVENT_SPAN)
    severities = np.zeros((len(starts), len(kinds)))
    for row, (first, stop) in enumerate(spans.tolist()):
        for event in events[first:stop]:
            column = kinds.index(event.kind)
            severities[row, column] += (1 - severities[row, column]) * event.severity
    rarity = 1 + np.log(max(len(starts), 1) / np.maximum(np.count_nonzero(severities, axis=0), 1))
    edges = np.searchsorted(np.sort(observations.frame), (starts[:, None] + (0, CLIP_SECONDS)) * fps - 0.5)
    traffic = np.diff(edges)[:, 0] / np.diff(edges).max(initial=1)

    clips: list[MinedClip] = []
    worth, free = rarity.copy(), np.ones(len(starts), bool)
    reviewed = np.isin(np.round(starts * CLIP_RATE), np.round(np.array(keep) * CLIP_RATE))
    for start in starts[reviewed]:
        free &= np.abs(starts - start) > CLIP_SECONDS - 0.1
    pinned = reviewed.copy()
    # A reviewed clip takes its turn by its score, so that reviewing the chosen clips changes no choice.
    while (possible := pinned | (free & (len(clips) + pinned.sum() < most))).any():
        scores = severities @ worth + _TRAFFIC_WORTH * traffic
        row = int(np.argmax(np.where(possible, scores, -1)))
        reasons, pinned[row] = ["reviewed"] if reviewed[row] else [], False
        free &= np.abs(starts - starts[row]) > CLIP_SECONDS - 0.1
        worth *= 1 - (1 - _REPEAT_WORTH) * severities[row]
        worst = {event.kind: event for event in sorted(events[slice(*spans[row])], key=lambda event: event.severity)}
        reasons += [f"{e.kind}: {e.detail}, at {e.time:.1f} s" for e in worst.values()][::-1] or ["ordinary traffic"]
        score = severities[row] @ rarity + _TRAFFIC_WORTH * traffic[row]
        clips.append(MinedClip(start=float(starts[row]), score=round(float(score), 3), reasons=reasons))
    return sorted(clips, key=lambda clip: clip.start)
