"""Works through a log of corrections, and sets aside those in conflict."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

from rise_ray.editing.tracks.cameras import Cameras
from rise_ray.editing.tracks.edits import Correction, Delete, Merge, Move, Observe, Reverse, Split, describe, time_of
from rise_ray.editing.tracks.roster import Roster
from rise_ray.editing.tracks.unedited import Unedited
from rise_ray.formats.edits import Edit, History
from rise_ray.formats.rigs import Rig
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.recordings.manifest import Intersection, Recording
from rise_ray.storage.run_directory import RunDirectory


@dataclass(frozen=True)
class Outcome:
    edit: Edit[Correction]
    named: tuple[str, ...]
    """The tracks that it concerns."""
    problem: str | None = None
    """Why it is not applied."""
    rivals: tuple[Edit[Correction], ...] = ()
    """The edits with which it is in conflict."""

    def __str__(self) -> str:
        edit = self.edit
        return f"{describe(edit.change)} (by {edit.author}, {edit.time:%Y-%m-%d %H:%M} UTC): {self.problem}"


@dataclass(frozen=True)
class Corrected:
    roster: Roster
    outcomes: list[Outcome]
    """Of each edit that stands, in order, but for those of a conflict that a later edit has settled."""

    @property
    def unapplied(self) -> list[str]:
        return [str(outcome) for outcome in self.outcomes if outcome.problem]

    def rivals(self, identifier: str | None) -> set[str]:
        """The ids of the edits with which one is in conflict."""
        return {rival.id for outcome in self.outcomes if outcome.edit.id == identifier for rival in outcome.rivals}


def read_roster(folder: RunDirectory, site: Intersection, recording: Recording, unedited: Unedited) -> Roster:
    calibrated = any(site.camera(camera).calibrated for camera in recording.views)
    rig = Rig.read(folder.rig(site.id, recording.id)) if calibrated else Rig.of(site)
    tables = Tracks.read(unedited.tracks), Observations.read(unedited.observations)
    return Roster.of(Cameras.of(site, recording, rig), *tables)


def replay(unedited: Roster, history: History[Correction]) -> Corrected:
    """A conflict is settled by withdrawing one side. If the other was withdrawn at the same time, it stays open."""
    kept: dict[str, set[str]] = {}
    for withdrawal in _simultaneous_withdrawals(history):
        kept[withdrawal.id] = _replay(unedited, history.shown_to(withdrawal), kept).rivals(withdrawal.undoes)
    return _replay(unedited, history, kept)


def _simultaneous_withdrawals(history: History[Correction]) -> list[Edit[Correction]]:
    """In order, those that were made out of each other's sight, each in view of the edit that the other takes back."""
    edits, found = history.edits, set()
    ranks = {edit.id: rank for rank, edit in enumerate(edits) if edit.body is not None}
    targets = {rank: ranks[edit.undoes] for rank, edit in enumerate(edits) if edit.undoes in ranks}
    for later, target in targets.items():
        for earlier in filter(targets.__contains__, range(target, later)):
            in_view = history.saw(edits[earlier], edits[target]) and history.saw(edits[later], edits[targets[earlier]])
            if in_view and history.apart(edits[earlier], edits[later]):
                found |= {earlier, later}
    return [edits[rank] for rank in sorted(found)]


def _standing(history: History[Correction], kept: Mapping[str, set[str]]) -> list[Edit[Correction]]:
    """`kept` has, by withdrawal, the edits that it was to leave standing. It is void if others took them all back."""

    def void(withdrawal: Edit[Correction]) -> bool:
        meant = kept.get(withdrawal.id)
        return bool(meant and meant <= {edit.undoes for edit in history.in_force if history.apart(edit, withdrawal)})

    undone = {edit.undoes for edit in history.in_force if not void(edit)}
    return [edit for edit in history.edits if edit.body is not None and edit.id not in undone]


def _replay(unedited: Roster, history: History[Correction], kept: Mapping[str, set[str]]) -> Corrected:
    standing, withheld = _standing(history, kept), dict[str, Outcome | None]()
    while True:
        roster, outcomes = unedited, {}
        for edit in standing:
            if edit.id not in withheld:
                roster = roster.after(edit.id, edit.change)
                outcomes[edit.id] = Outcome(edit, roster.named, roster.problem)
        conflicts = _conflicts(history, list(outcomes.values()))
        if not conflicts:
            listed = (outcomes.get(edit.id) or withheld[edit.id] for edit in standing)
            return Corrected(roster, [outcome for outcome in listed if outcome])
        withheld |= conflicts


def _conflicts(history: History[Correction], outcomes: list[Outcome]) -> dict[str, Outcome | None]:
    """By id, each edit that is in a conflict. None where the conflict has been settled."""
    by_track = defaultdict(list)
    for outcome in outcomes:
        for name in outcome.named:
            by_track[name].append(outcome.edit)
    rivals: defaultdict[str, dict[str, Edit[Correction]]] = defaultdict(dict)
    for edits in by_track.values():
        for first, second, settled in _clashes(history, edits):
            rivals[first.id] |= {} if settled else {second.id: second}
            rivals[second.id] |= {} if settled else {first.id: first}

    def withheld(outcome: Outcome) -> Outcome | None:
        others = tuple(rivals[outcome.edit.id].values())
        authors = ", ".join(dict.fromkeys(other.author for other in others))
        return (
            Outcome(outcome.edit, outcome.named, f"it is in conflict with an edit by {authors}", others)
            if others
            else None
        )

    return {outcome.edit.id: withheld(outcome) for outcome in outcomes if outcome.edit.id in rivals}


def _clashes(
    history: History[Correction], edits: list[Edit[Correction]]
) -> Iterator[tuple[Edit[Correction], Edit[Correction], bool]]:
    """Of one track's edits, the pairs that contradict each other unseen, and whether a third has overruled both."""
    if all(map(history.saw, edits[1:], edits, strict=False)):
        return
    for first, second in combinations(edits, 2):
        a, b = first.change, second.change
        if _contradict(a, b) and not history.saw(second, first):
            overrulers = (e for e in edits if _subject(e.change) == _subject(a) == _subject(b) != "identity")
            yield first, second, any(history.saw(e, first) and history.saw(e, second) for e in overrulers)


def _subject(change: Correction) -> object:
    if isinstance(change, Move | Observe):
        return change.kind, time_of(change)
    return "identity" if isinstance(change, Merge | Split | Delete) else change.kind


def _contradict(a: Correction, b: Correction) -> bool:
    if a.kind == b.kind and not isinstance(a, Merge | Split):
        return _subject(a) == _subject(b) and _value(a) != _value(b)
    kinds = {a.kind, b.kind}
    if "delete" in kinds or kinds == {"move", "reverse"}:
        return True
    return "identity" in (_subject(a), _subject(b)) and not kinds & {"move", "observe"}


def _value(change: Correction) -> object:
    return None if isinstance(change, Reverse) else change.model_dump(exclude={"track", "holds"})
