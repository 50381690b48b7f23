"""Where each sample's review stands. The counts are cached, so only samples with new edits are ever read."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from pydantic import TypeAdapter, ValidationError

from rise_ray.formats.edit_log import Log, log_keys
from rise_ray.formats.edits import Edit, History
from rise_ray.formats.verdicts import TOPIC, Place, Review
from rise_ray.qa.review.audit import Finding, finding
from rise_ray.qa.review.cases import Case, Outcome, Stage, cases, person
from rise_ray.qa.review.sheets import Sheet, Sheets
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory

_CACHE = "progress-2.json"  # raise it when its format changes, or the same edits would count differently
_WORTH_SAVING = 20  # samples that were counted again


def is_flagged(case: Case, sheet: Sheet | None, seed: int) -> bool:
    """Whether the other Oracle disagrees, or an auditor does."""
    audited = finding(case, seed)
    return bool((sheet and case.subject.id in sheet.rivals) or (audited and audited.right is False))


class Count(NamedTuple):
    """Of one sample."""

    source: tuple[str | None, str | None, int]
    """What it was made from: the sheet's digest, the log's key and the audit's seed."""
    rows: list[tuple[str, str, Stage, Outcome, bool, tuple[str, ...], tuple[str, ...]]]
    """For each case: its id, type, stage and outcome, whether it is flagged, who checked it, and who audited it."""
    findings: list[Finding]
    problems: list[str]
    """A line for each case whose edits are not applied."""

    @classmethod
    def of(
        cls, place: Place, sheet: Sheet | None, found: Sequence[Case], source: tuple[str | None, str | None, int]
    ) -> Self:
        count, seed = cls(source, [], [], []), source[2]
        for case in found:
            subject, audited = case.subject, finding(case, seed)
            flagged = is_flagged(case, sheet, seed)
            auditors = tuple(person(edit.author) for edit in case.audits if edit.change.seed == seed)
            count.rows.append((subject.id, subject.type, case.stage, case.outcome, flagged, case.checkers, auditors))
            count.findings.extend([audited] if audited else ())
            if case.problem:
                last = (case.verdicts or case.audits)[-1]
                edit = f"the {subject.type} question, edited by {last.author} on {last.time:%Y-%m-%d %H:%M} UTC"
                count.problems.append(f"{place}: {edit}: {case.problem}")
        return count


_COUNTS = TypeAdapter(dict[str, Count])


def open_log(run: RunDirectory, place: Place) -> Log[Review]:
    return Log(run.root, TOPIC, place, Edit[Review])


def edited(run: RunDirectory) -> dict[str, str]:
    """By sample's name, the key of each log."""
    return {name: key for name, key in log_keys(run.root, TOPIC).items() if Place.fits(name)}


def save_counts(run: RunDirectory, counts: dict[str, Count]) -> None:
    files.write_bytes(run.work("sheets", _CACHE), _COUNTS.dump_json(counts))


class Progress:
    def __init__(self, run: RunDirectory, sheets: Sheets) -> None:
        self._run, self._sheets, self._unsaved = run, sheets, 0
        self.counts: dict[str, Count] = {}
        """By sample's name."""
        self.stale: set[str] = set()
        """The samples that `refresh` had no time for."""
        with suppress(FileNotFoundError, ValidationError):
            self.counts = _COUNTS.validate_json(files.filesystem(run.root).cat_file(run.work("sheets", _CACHE)))

    def refresh(self, seconds: float = math.inf) -> int:
        """Counts the samples that have changed, for so long. Returns how many are left."""
        keys, deadline = edited(self._run), time.monotonic() + seconds
        names = dict.fromkeys([*self._sheets.entries, *keys])
        self.counts = {name: self.counts[name] for name in names if name in self.counts}
        stale = [n for n in names if n not in self.counts or self.counts[n].source != self._source(n, keys.get(n))]
        self.stale = set(stale)
        for name in sorted(stale, key=keys.__contains__):  # those without edits are quick, and hold the first pass
            self.recount(name, keys.get(name))
            if time.monotonic() > deadline:
                break
        return len(self.stale)

    def recount(self, name: str, key: str | None) -> None:
        """`key` is the log's, taken before this call."""
        place, entry = Place.named(name), self._sheets.entries.get(name)
        sheet = entry.read(self._run) if entry else None
        found = cases(sheet, open_log(self._run, place).read() if key else History())
        self.counts[name] = Count.of(place, sheet, found, self._source(name, key))
        self.stale.discard(name)
        self._unsaved += 1

    def save(self) -> None:
        if self._unsaved >= _WORTH_SAVING:
            self._unsaved = 0
            with suppress(OSError):  # someone who may only read the run goes without the cache
                save_counts(self._run, dict(self.counts))

    def _source(self, name: str, key: str | None) -> tuple[str | None, str | None, int]:
        entry = self._sheets.entries.get(name)
        return entry.digest if entry else None, key, self._sheets.seed


def unapplied(run: RunDirectory) -> list[str]:
    """A line for each question whose edits are doubtful, in conflict or no longer apply. It writes nothing."""
    if not files.exists(Sheets.path(run)):
        return []
    progress = Progress(run, Sheets.read(run))
    progress.refresh()
    return [line for count in progress.counts.values() for line in count.problems]
