"""What the page is told of a sample."""

from collections.abc import Iterator
from typing import Any

from rise_ray.formats.questions import Question
from rise_ray.qa.review.cases import Case, alike, outcome
from rise_ray.qa.review.progress import is_flagged
from rise_ray.qa.review.sheets import Sheet, Sheets
from rise_ray.review.questions.desk import Opened, queue_of
from rise_ray.review.questions.revising import with_answer


def cards(opened: Opened, sheets: Sheets, who: str) -> dict[str, Any]:
    sheet = opened.sheet
    return {
        "heads": opened.history.heads,
        "masks": sheet.masks if sheet else [],
        "paths": sheet.paths if sheet else [],
        "cases": [_card(case, sheet, sheets, who) for case in opened.cases if case.stage != "dismissed"],
    }


def _card(case: Case, sheet: Sheet | None, sheets: Sheets, who: str) -> dict[str, Any]:
    ruling, flagged = case.ruling, is_flagged(case, sheet, sheets.seed)
    orphan = case.verdicts and not (case.posed or ruling)
    return {
        "id": case.subject.id,
        # What the next verdict is about. It stays the same while the Oracle's answer does.
        "subject": ruling.subject if ruling and alike(ruling.subject, case.subject) else case.subject,
        "own": ruling.own if ruling else not case.posed,
        "question": case.verdicts[-1].change.question if orphan else case.question,
        "stage": case.stage,
        "outcome": case.outcome,
        "flagged": flagged,
        "queue": queue_of(case.stage, flagged, case.checkers, who),
        "problem": case.problem,
        "versions": list(_versions(case, sheet, sheets)),
    }


def _versions(case: Case, sheet: Sheet | None, sheets: Sheets) -> Iterator[dict[str, Any]]:
    """Each answer that anyone has given."""

    def version(by: str, did: str, question: Question | None, **more: object) -> dict[str, Any]:
        return {"by": by, "did": did, "question": question, **more}

    subject = case.subject
    if case.posed:
        yield version("The Oracle", "answered", subject)
    if sheet and subject.id in sheet.rivals:
        yield version(
            sheets.rival, "disagrees", with_answer(sheets.kind(subject.type), subject, sheet.rivals[subject.id])
        )
    for audit in case.audits:
        if audit.change.question:
            yield version(audit.author, "answered in the audit", audit.change.question, time=audit.time)
    for edit in case.verdicts:
        verdict = edit.change
        did = "doubted" if verdict.doubt else outcome(verdict)
        yield version(edit.author, did, verdict.question, time=edit.time, note=verdict.note)
