"""The Questions page's requests. Those of the audit never answer with a label."""

from itertools import islice
from threading import Lock
from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import Field
from pydantic_core import to_json

from rise_ray.formats.edits import Draft
from rise_ray.formats.questions import ANSWER_FIELDS, Question
from rise_ray.formats.verdicts import MOST_NOTE, Audit, Review, Verdict
from rise_ray.inputs import InputError, Strict
from rise_ray.qa.review.cases import person
from rise_ray.qa.review.matching import Finder, anchors
from rise_ray.qa.review.sheets import Sheets
from rise_ray.review.questions.cards import cards
from rise_ray.review.questions.desk import Desk, Opened, describe
from rise_ray.review.questions.revising import Change, added, revised, sound, with_answer
from rise_ray.review.workspace import Workspace
from rise_ray.storage import files


class Decision(Strict):
    """A verdict as the page sends it: on the question that it showed, whatever a run has made of that since."""

    type: str
    subject: Question | None = None
    """None adds a question."""
    question: Question | None = None
    change: Change | None = None
    own: bool = False
    doubt: bool = False
    adjudicates: bool = False
    note: Annotated[str, Field(max_length=MOST_NOTE)] = ""


class BlindAnswer(Strict):
    id: str
    answer: Any
    """None where the auditor cannot tell."""


def routes(workspace: Workspace) -> APIRouter:
    router, lock = APIRouter(), Lock()
    desks: dict[str, Desk] = {}

    def desk() -> Desk:
        """A job may write new sheets at any time."""
        stamp = files.stamp(Sheets.path(workspace.folder))
        with lock:
            if stamp not in desks:
                desks.clear()
                desks[stamp] = Desk(workspace.folder)
            return desks[stamp]

    @router.get("/overview")
    def overview(author: str, kind: str | None = None, count: bool = False) -> Response:
        """Without `count` it lists no log, and gives the queues as they were last counted."""
        if not files.exists(Sheets.path(workspace.folder)):
            return _json(None)
        now, who = desk(), person(author)
        uncounted, sheets = now.count() if count else None, now.sheets
        audit = {"drawn": len(sheets.audit), "left": len(now.unaudited(who))}
        return _json({"uncounted": uncounted, "types": sheets.types, "audit": audit, "samples": now.samples(who, kind)})

    @router.get("/progress")
    def progress() -> Response:
        now = desk()
        return _json({"uncounted": now.count(), "types": now.by_type(), "audit": now.audit_sentences()})

    @router.get("/sample")
    def sample(name: str, author: str) -> Response:
        now = desk()
        return _json(cards(now.open(name), now.sheets, person(author)))

    @router.post("/sample")
    def decide(name: str, draft: Draft[Decision]) -> Response:
        now = desk()
        opened = now.open(name)
        # A draft that is sent again is stored already, and would be refused as a second copy of what it added.
        if all(edit.id != draft.id for edit in opened.history.edits):
            now.log(name).add(_carrying(draft, _verdict(draft.body, name, opened, now.sheets) if draft.body else None))
        return sample(name, draft.author)

    @router.get("/audit")
    def audit(author: str) -> Response:
        """The next few questions, so that the page can fetch their frames ahead."""
        now, who = desk(), person(author)
        coming = [
            {"sample": describe(name), "id": case.subject.id, "question": question.model_dump(exclude=ANSWER_FIELDS)}
            for name, case in islice(now.to_audit(who), 2)
            if (question := case.published)
        ]
        return _json({"left": len(now.unaudited(who)) if coming else 0, "coming": coming})

    @router.post("/audit")
    def answer(name: str, draft: Draft[BlindAnswer]) -> Response:
        now = desk()
        now.log(name).add(_carrying(draft, _audit(draft.body, now.open(name), now.sheets) if draft.body else None))
        now.recount(name)
        return audit(draft.author)

    return router


def _json(content: object) -> Response:
    """Many times quicker than FastAPI's own encoder."""
    return Response(to_json(content), media_type="application/json")


def _carrying(draft: Draft[Any], body: Review | None) -> Draft[Review]:
    return Draft[Review](**dict(draft) | {"body": body})


def _verdict(decision: Decision, name: str, opened: Opened, sheets: Sheets) -> Verdict:
    subject, question, change = decision.subject, decision.question, decision.change
    own, masks = decision.own or subject is None, opened.sheet.masks if opened.sheet else []
    if subject is None and change:
        subject = question = _new(decision.type, change, name, opened, sheets)
    elif question and change:
        question = revised(sheets.kind(question.type), question, change)
    if subject is None or (question and (question.type, question.format) != (subject.type, subject.format)):
        raise InputError("An edit must keep its question's type: delete the question and add another")
    if own and question and opened.sheet is None:
        raise InputError("Its clip is no longer in the run: bring back the recording, or dismiss the edit")
    return Verdict(
        subject=subject,
        question=question,
        own=own,
        anchors=anchors(question, masks) if own and question else [],
        doubt=decision.doubt,
        adjudicates=decision.adjudicates,
        note=decision.note,
    )


def _new(kind: str, change: Change, name: str, opened: Opened, sheets: Sheets) -> Question:
    question = added(sheets.kind(kind), opened.place.key, change)
    if question.format == "text" and name in sheets.entries and sheets.entries[name].split == "test":
        raise InputError("Open-ended questions are for training only: choose another type")
    there = Finder[bool](opened.sheet.masks if opened.sheet else ())
    for case in opened.cases:
        there.add(case.subject.type, case.subject.refs, case.stage != "dismissed")
    if there.find(question):
        raise InputError("This clip has that question already: revise it, or accept it again if it was deleted")
    return question


def _audit(given: BlindAnswer, opened: Opened, sheets: Sheets) -> Audit:
    for case in opened.cases:
        if case.subject.id == given.id and (label := case.question):
            told = None if given.answer is None else sound(with_answer(sheets.kind(label.type), label, given.answer))
            return Audit(seed=sheets.seed, subject=case.subject, label=label, question=told)
    raise InputError("This question has left the dataset since it was shown: load the page again")
