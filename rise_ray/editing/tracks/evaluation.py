"""Scores a run's unedited tracks against the frames that reviewers have verified."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rise_ray.editing.tracks.edits import corrections_log, marks_log
from rise_ray.editing.tracks.replay import read_roster, replay
from rise_ray.editing.tracks.roster import Roster
from rise_ray.editing.tracks.unedited import Unedited
from rise_ray.editing.tracks.verification import CLIP_SECONDS, PROBLEMS, Verified, Verifier, same_cuboids
from rise_ray.formats.tracks import Tracks
from rise_ray.inputs import InputError
from rise_ray.recordings.manifest import Manifest
from rise_ray.scoring.tracks.cuboid_reader import LabelledCuboids
from rise_ray.scoring.tracks.evaluation import EvaluationSequence, TrackMetrics, format_track_metrics, score_sequences
from rise_ray.storage.run_directory import RunDirectory, encode_id_path


@dataclass(frozen=True)
class Evaluation:
    figures: dict[str, TrackMetrics]
    """By scope."""
    clips: int
    frames: int
    boxes: int
    """Verified and observable."""
    unobservable: int
    untouched: float | None
    """The percentage of `boxes` that the tracker gave exactly as they were verified."""
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        review = {name: value for name, value in vars(self).items() if name != "figures"}
        return {**self.figures, "review": review}

    def __str__(self) -> str:
        lines = [
            "These are the unedited tracks, on verified frames only.",
            f"Clips: {self.clips:,}. Frames: {self.frames:,}. Boxes: {self.boxes:,}. "
            f"Unobservable, and so ignored: {self.unobservable:,}.",
        ]
        if self.untouched is not None:
            lines.append(f"Untouched boxes: {self.untouched:.1f}%. They agree with the truth by construction.")
        return "\n".join([format_track_metrics(self.figures), "", *lines, *(f"Note: {note}" for note in self.notes)])


def evaluate_reviewed(folder: RunDirectory, manifest: Manifest | None) -> Evaluation:
    scenes, notes, counts = [], [], Counter[str]()
    for site, recording in manifest.recordings() if manifest else ():
        ids = site.id, recording.id
        marks = marks_log(folder, ids).read()
        if not marks.standing:
            continue
        unedited = Unedited.find(folder, ids)
        if unedited is None:
            notes.append(f"{encode_id_path(*ids)}: is left out, since it has no tracks: run `rise track`")
            continue
        roster = read_roster(folder, site, recording, unedited)
        corrected = replay(roster, corrections_log(folder, ids).read()).roster
        marked = Verifier(roster.cameras, unedited.key).frames(corrected, marks)
        for state, problem in PROBLEMS.items():
            if frames := [str(frame) for frame, mark in marked.items() if mark.state == state]:
                notes.append(
                    f"{encode_id_path(*ids)}: verify these frames again, which were {problem}: {', '.join(frames)}"
                )
        for clip in _clips({f: mark for f, mark in marked.items() if mark.state not in PROBLEMS}, recording.fps):
            truth, found = _truth(roster, clip), _found(roster, list(clip))
            scenes.append(EvaluationSequence(site, recording, truth, found))
            counts.update(frames=len(clip), boxes=int(truth.observable.sum()), all=len(truth))
            for frame in clip:
                true, own = truth[truth.observable & (truth.frame == frame)], found[found.frame == frame]
                counts["untouched"] += int(
                    (same_cuboids(true, own) & (true.category[:, None] == own.category)).any(1).sum()
                )
    if not scenes:
        advice = f"{folder.root}: has no verified frames: verify some on the Tracks page of `rise review`"
        raise InputError("\n".join([advice, *notes]))
    boxes = counts["boxes"]
    untouched = 100 * counts["untouched"] / boxes if boxes else None
    return Evaluation(
        score_sequences(scenes), len(scenes), counts["frames"], boxes, counts["all"] - boxes, untouched, notes
    )


def _clips(frames: dict[int, Verified], fps: float) -> Iterator[dict[int, Verified]]:
    """Identities are compared within a clip: frames that lie close together, and whose boxes' names agree."""
    for basis in dict.fromkeys(mark.basis for mark in frames.values()):
        own = np.array([frame for frame, mark in frames.items() if mark.basis == basis])
        for clip in np.split(own, np.flatnonzero(np.diff(own) > CLIP_SECONDS * fps) + 1):
            yield {frame: frames[frame] for frame in clip.tolist()}


def _truth(roster: Roster, clip: dict[int, Verified]) -> LabelledCuboids:
    boxes = [box for mark in clip.values() for box in mark.boxes]
    rows = Tracks.concat([roster.cameras.rows(mark.boxes, frame) for frame, mark in clip.items()])
    numbers = np.unique(np.array([box.name for box in boxes], str), return_inverse=True)[1]
    rows = replace(rows, track_id=numbers, category=np.array([box.category for box in boxes], str))
    return LabelledCuboids(**rows.columns(), observable=np.array([box.observable for box in boxes], bool)).sorted()


def _found(roster: Roster, frames: list[int]) -> Tracks:
    near = [one.base for one in roster.living() if one.frames.start <= frames[-1] and one.frames.stop > frames[0]]
    return Tracks.concat([Tracks.empty(), *(rows[np.isin(rows.frame, frames)] for rows in near)])
