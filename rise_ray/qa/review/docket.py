"""Applies people's edits to the questions that balancing chose, and leaves the sheets for the next review."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from heapq import nsmallest
from typing import Any

from rise_ray.formats.edits import History
from rise_ray.formats.quality import Quality
from rise_ray.formats.questions import Question
from rise_ray.formats.shards import Split
from rise_ray.formats.verdicts import Place, Review
from rise_ray.qa.catalogue import known_types
from rise_ray.qa.drafts import Draft, draw, questions
from rise_ray.qa.parts import Spare
from rise_ray.qa.review.audit import audit_figures
from rise_ray.qa.review.cases import REVIEWED, Case, cases
from rise_ray.qa.review.matching import Finder
from rise_ray.qa.review.progress import Count, edited, open_log, save_counts
from rise_ray.qa.review.sheets import Entry, Sheet, Sheets, declared, digest_of, write_sheets
from rise_ray.qa.settings import QaSettings
from rise_ray.storage.run_directory import RunDirectory, encode_id_path

_LOGS_AT_ONCE = 8  # on S3 each waits for a listing, and then for its files
_CHECKERS = {"all": 0, "reviewed": 1, "checked_twice": 2}


class Docket:
    """Each sample goes through `twins`, then `publish`. `file` follows each recording, and `close` them all."""

    def __init__(self, run: RunDirectory, settings: QaSettings) -> None:
        self._run, self._settings, self._types = run, settings, known_types(settings)
        self._keys = {Place.named(name): key for name, key in edited(run).items()}
        with ThreadPoolExecutor(_LOGS_AT_ONCE) as threads:
            read = threads.map(lambda place: open_log(run, place).read(), self._keys)
            self.histories: dict[Place, History[Review]] = dict(zip(self._keys, read, strict=True))
        self._entries: dict[str, Entry] = {}
        self._counts: dict[str, Count] = {}
        self._unfiled: dict[Place, bytes] = {}
        self._lots: list[tuple[str, str, str]] = []
        self._disagreements = 0
        self._checked: Counter[tuple[Split, int]] = Counter()

    def twins(
        self, place: Place, offers: Sequence[Mapping[str, Any]], masks: Any, spares: Callable[[], Sequence[Spare]]
    ) -> tuple[set[str], list[Question]]:
        """The Oracle's present versions of the reviewed questions: the ids of those among the `offers`, and the others.

        `spares` gives all that the Oracle could ask of this sample.
        """
        offered, spare, others = Finder[str](masks), Finder[Spare](masks), {}
        for offer in offers:
            offered.add(offer["type"], list(map(tuple, offer["refs"])), offer["id"])
        found = [(edit.change.subject, offered.find(edit.change.subject)) for edit in self.histories[place].standing]
        missing = [subject for subject, twin in found if twin is None]
        for one in spares() if missing else ():
            spare.add(one.type, one.refs, one)
        for subject in missing:
            if twin := spare.find(subject):
                # A model has answered only the offers, so what it said of a spare is known from the edit alone.
                draft = Draft(place.key, self._types[twin.type], twin.refs, twin.answer)
                others[twin.type, twin.refs] = [subject] if twin.answer is None else questions([draft])
        return {twin for _, twin in found if twin}, [question for key in sorted(others) for question in others[key]]

    def publish(self, place: Place, split: Split, sheet: Sheet) -> list[Question]:
        """The sample's questions as the dataset asks them."""
        self._unfiled[place] = content = sheet.model_dump_json().encode() + b"\n"
        found = self._count(place, sheet, digest_of(content))
        least, name = _CHECKERS[self._settings.test_questions] * (split == "test"), encode_id_path(*place)
        published = []
        self._disagreements += sum(case.stage == "new" and case.subject.id in sheet.rivals for case in found)
        for case in found:
            question, checkers = case.published, len(case.checkers) * (case.stage in REVIEWED)
            if question and checkers >= least and (split == "train" or question.format != "text"):
                published.append(question)
                self._checked.update((split, times) for times in (1, 2) if checkers >= times)
                if question.format != "text":
                    self._lots.append((draw(self._settings.audit_seed, question.id), name, case.subject.id))
        return published

    def file(self, split: Split) -> None:
        self._entries |= write_sheets(self._run, split, self._unfiled)
        self._unfiled, self._lots = {}, nsmallest(self._settings.audit_size, self._lots)

    def close(self) -> tuple[Quality, list[str]]:
        """Also gives a line for each question whose edits were not applied."""
        for place in self.histories:
            if encode_id_path(*place) not in self._counts:
                self._count(place, None, None)
        save_counts(self._run, self._counts)
        settings = self._settings
        Sheets(
            entries=self._entries,
            types=[declared(kind) for kind in self._types.values()],
            rival="Geometry" if settings.answers == "model" else "The model",
            seed=settings.audit_seed,
            audit=[lot[1:] for lot in self._lots],
        ).write(self._run)
        return self._quality(), [line for count in self._counts.values() for line in count.problems]

    def _count(self, place: Place, sheet: Sheet | None, digest: str | None) -> list[Case]:
        found = cases(sheet, self.histories.get(place, History()))
        source = digest, self._keys.get(place), self._settings.audit_seed
        self._counts[encode_id_path(*place)] = Count.of(place, sheet, found, source)
        return found

    def _quality(self) -> Quality:
        rows = [row for count in self._counts.values() for row in count.rows]
        outcomes = Counter(row[3] for row in rows)
        findings = (one for count in self._counts.values() for one in count.findings)
        return Quality(
            checked={split: count for (split, times), count in self._checked.items() if times == 1},
            checked_twice={split: count for (split, times), count in self._checked.items() if times == 2},
            outcomes={name: outcomes[name] for name in sorted(outcomes) if name},
            disagreements=self._disagreements,
            doubtful=sum(row[2] == "doubtful" for row in rows),
            audit=audit_figures(findings, self._settings.audit_seed),
        )
