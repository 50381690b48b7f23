"""One run's questions as reviewers meet them: in queues, by sample."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from threading import Lock
from typing import Any, NamedTuple

from rise_ray.formats.edit_log import Log
from rise_ray.formats.edits import History
from rise_ray.formats.verdicts import Place, Review
from rise_ray.inputs import InputError
from rise_ray.qa.review.audit import audit_figures
from rise_ray.qa.review.cases import Case, Stage, cases
from rise_ray.qa.review.progress import Progress, open_log
from rise_ray.qa.review.sheets import Sheet, Sheets
from rise_ray.storage.run_directory import RunDirectory

_COUNTING = 0.3  # seconds that one request counts for, before it answers with what it has
_OPEN_LOGS = 64


def queue_of(stage: Stage, flagged: bool, checkers: Sequence[str], who: str) -> str:
    """Where a case waits for `who`. Empty if it does not."""
    if stage == "new":
        return "flagged" if flagged else "first"
    if stage == "checked":
        return "" if who in checkers else "second"
    return stage if stage in ("doubtful", "lapsed") else ""


class Opened(NamedTuple):
    """A sample as it stands."""

    place: Place
    sheet: Sheet | None
    history: History[Review]
    cases: list[Case]


class Desk:
    """It lasts as long as the sheets' index does. Threads may share it."""

    def __init__(self, run: RunDirectory) -> None:
        self._run, self.sheets = run, Sheets.read(run)
        self._progress, self._counting = Progress(run, self.sheets), Lock()
        self._patience = 0.0  # the first count only finds the stale samples, since a page may be waiting for it
        self._logs = lru_cache(_OPEN_LOGS)(partial(open_log, run))

    def log(self, name: str) -> Log[Review]:
        """Also of a clip that a job has dropped since the page showed it: an edit brings it back with the next run."""
        if not Place.fits(name):
            raise InputError(f"{name!r:.100} is not the name of a clip: choose one from the list")
        return self._logs(Place.named(name))

    def open(self, name: str) -> Opened:
        history, entry = self.log(name).read(), self.sheets.entries.get(name)
        try:
            sheet = entry.read(self._run) if entry else None
        except InputError as error:  # a run may just have replaced it: the page must send its edit again, not drop it
            raise OSError(str(error)) from None
        return Opened(Place.named(name), sheet, history, cases(sheet, history))

    def count(self) -> int:
        """Takes in new edits. Returns how many samples that leaves for the next call."""
        with self._counting:
            left, self._patience = self._progress.refresh(self._patience), _COUNTING
            if not left:
                self._progress.save()
            return left

    def samples(self, who: str, kind: str | None) -> list[dict[str, Any]]:
        """With the length of each one's queues, as last counted. The benchmark's come first."""
        listed = []
        for name, count in list(self._progress.counts.items()):
            rows = (row for row in count.rows if kind in (None, row[1]) and row[2] != "dismissed")
            waiting = Counter(queue_of(stage, flagged, checkers, who) for _, _, stage, _, flagged, checkers, _ in rows)
            entry = self.sheets.entries.get(name)
            listed.append(
                describe(name)
                | {"split": entry and entry.split, "waiting": waiting, "stale": name in self._progress.stale}
            )
        return sorted(listed, key=lambda sample: sample["split"] != "test")

    def by_type(self) -> dict[str, Counter[str]]:
        """Cases by their stage and, where they are reviewed, by their outcome too."""
        counts = list(self._progress.counts.values())
        table: dict[str, Counter[str]] = defaultdict(Counter)
        for (kind, stage, outcome), number in Counter(row[1:4] for count in counts for row in count.rows).items():
            if stage != "dismissed":
                table[kind].update(dict.fromkeys(filter(None, ("all", stage, outcome)), number))
        return dict(sorted(table.items()))

    def audit_sentences(self) -> list[str]:
        findings = (one for count in list(self._progress.counts.values()) for one in count.findings)
        figures = audit_figures(findings, self.sheets.seed)
        return figures.sentences() if figures else []

    def unaudited(self, who: str) -> list[tuple[str, str]]:
        """The samples and ids of the drawn questions whose labels `who` has not met, as last counted."""

        def met(name: str, identifier: str) -> bool:
            rows = count.rows if (count := self._progress.counts.get(name)) else ()
            return any(row[0] == identifier and (row[2] == "doubtful" or who in row[5] + row[6]) for row in rows)

        return [lot for lot in self.sheets.audit if not met(*lot)]

    def to_audit(self, who: str) -> Iterator[tuple[str, Case]]:
        """In the order of the draw, so that an unfinished audit is a random sample too."""
        for name, identifier in self.unaudited(who):
            for case in self.open(name).cases:
                if case.subject.id == identifier and case.published and not case.was_met(who, self.sheets.seed):
                    yield name, case

    def recount(self, name: str) -> None:
        self._progress.recount(name, self.log(name).key())


def describe(name: str) -> dict[str, Any]:
    place = Place.named(name)
    return place._asdict() | {"name": name, "start": place.seconds}
