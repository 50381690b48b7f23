"""A case is one question with all that people have said about it. Its stage and outcome follow from those edits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, cast

from rise_ray.formats.edits import Edit, History
from rise_ray.formats.questions import Question
from rise_ray.formats.verdicts import Audit, Review, Verdict
from rise_ray.qa.agreement import same_answer
from rise_ray.qa.review.matching import SAME_BOX, Finder, on_masks, refs_overlap
from rise_ray.qa.review.sheets import Sheet

Stage = Literal["new", "checked", "confirmed", "adjudicated", "doubtful", "lapsed", "dismissed"]
"""`checked` by one person, and `confirmed` by another. The last verdict of a `lapsed` case no longer applies."""
Outcome = Literal["", "accepted", "revised", "deleted", "added"]
REVIEWED: tuple[Stage, ...] = ("checked", "confirmed", "adjudicated")


def person(author: str) -> str:
    """A name, however it was typed."""
    return " ".join(author.casefold().split())


def outcome(verdict: Verdict) -> Outcome:
    if verdict.question is None:
        return "deleted"
    return "added" if verdict.own else "accepted" if verdict.question == verdict.subject else "revised"


def alike(one: Question | None, other: Question) -> bool:
    """Like `same_answer`, but a sentence is only like itself."""
    return one.answer == other.answer if one and one.format == "text" else same_answer(one, other)


@dataclass(eq=False)
class Case:
    subject: Question
    """As the Oracle poses it now, or else as the edits have it."""
    posed: bool
    verdicts: list[Edit[Verdict]] = field(default_factory=list)
    audits: list[Edit[Audit]] = field(default_factory=list)
    stage: Stage = "new"
    ruling: Verdict | None = None
    """The last verdict that applies."""
    checkers: tuple[str, ...] = ()
    """The people who have checked it as it now stands. While it is doubtful, all whose verdicts apply."""
    problem: str = ""
    """Why it is doubtful, or has lapsed."""

    @property
    def question(self) -> Question | None:
        """What stands. None once it is deleted."""
        return self.ruling.question if self.ruling else self.subject

    @property
    def published(self) -> Question | None:
        """What the dataset asks. A doubtful question waits for its adjudication."""
        return self.question if self.stage != "doubtful" and (self.posed or self.ruling) else None

    @property
    def outcome(self) -> Outcome:
        return outcome(self.ruling) if self.ruling and self.stage in REVIEWED else ""

    def was_met(self, who: str, seed: int) -> bool:
        """Whether this person has seen its label, or has answered it in this audit."""
        authors = [edit.author for edit in self.verdicts] + [e.author for e in self.audits if e.change.seed == seed]
        return who in map(person, authors)


def cases(sheet: Sheet | None, history: History[Review]) -> list[Case]:
    """The Oracle's first, in their order. There is no sheet for a clip that has left the run."""
    found = [Case(question, posed=True) for question in (sheet.questions if sheet else ())]
    posed, others = (Finder[Case](sheet.masks if sheet else ()) for _ in range(2))
    for case in found:
        posed.add(case.subject.type, case.subject.refs, case)
    for edit in history.standing:
        subject = edit.change.subject
        if (home := posed.find(subject) or others.find(subject)) is None:
            found.append(home := Case(subject, posed=False))
            others.add(subject.type, subject.refs, home)
        if edit.change.kind == "verdict":
            home.verdicts.append(cast(Edit[Verdict], edit))
        else:
            home.audits.append(cast(Edit[Audit], edit))
    for case in found:
        _settle(case, sheet, cast(History[Verdict], history))
    return found


def _settle(case: Case, sheet: Sheet | None, history: History[Verdict]) -> None:
    if not case.verdicts:
        if not case.posed:
            case.stage, case.problem = "lapsed", _gone(sheet)
        return
    lapses = {edit.id: _lapse(edit.change, case, sheet) for edit in case.verdicts}
    latest = history.latest(case.verdicts)
    case.problem = next(filter(None, (lapses[edit.id] for edit in latest)), "")
    if case.problem:
        case.stage = "lapsed"
        return
    applying = [edit for edit in case.verdicts if not lapses[edit.id]]
    case.stage, case.problem, checks = _stage(latest, applying)
    case.ruling, case.checkers = latest[-1].change, tuple(sorted(_people(checks)))
    if case.stage in REVIEWED and case.question is None and not case.posed:
        case.stage = "dismissed"


def _gone(sheet: Sheet | None) -> str:
    return "the Oracle no longer asks it" if sheet else "its clip is no longer in the run"


def _lapse(verdict: Verdict, case: Case, sheet: Sheet | None) -> str:
    """Why a verdict no longer applies, if it does not."""
    if verdict.own and verdict.question is None:
        return ""
    if sheet is None or not (verdict.own or case.posed):
        return _gone(sheet)
    if verdict.anchors and on_masks(verdict.anchors, sheet.masks) != verdict.anchors:
        return "a road user that it names is no longer there"
    kept_answer = not (verdict.own or verdict.doubt) and alike(verdict.question, verdict.subject)
    if kept_answer and not alike(verdict.subject, case.subject):
        return "the Oracle's answer has changed since it was accepted"
    return ""


def _stage(
    latest: Sequence[Edit[Verdict]], applying: Sequence[Edit[Verdict]]
) -> tuple[Stage, str, Sequence[Edit[Verdict]]]:
    """Also why it is doubtful, and the verdicts that count as checks of it."""
    last = latest[-1].change
    if any(edit.change.question != last.question for edit in latest):
        return "doubtful", f"{_names(latest)} made conflicting edits, each unaware of the other's", applying
    if doubters := [edit for edit in latest if edit.change.doubt]:
        return "doubtful", f"doubted by {_names(doubters)}", applying
    first = max((index for index, edit in enumerate(applying) if edit.change.adjudicates), default=0)
    opinions = list({person(edit.author): edit for edit in applying[first:]}.values())
    if any(edit.change.doubt or not same_answer(edit.change.question, last.question) for edit in opinions):
        return "doubtful", f"{_names(opinions)} disagree", applying
    adjudicated = applying[first].change.adjudicates and _asks_the_same(applying[first].change, last)
    checks = applying if adjudicated else [edit for edit in opinions if _asks_the_same(edit.change, last)]
    return "checked" if len(_people(checks)) == 1 else "adjudicated" if adjudicated else "confirmed", "", checks


def _asks_the_same(verdict: Verdict, later: Verdict) -> bool:
    """Under other words or refs an equal answer means something else. Nobody else has read a new sentence, either."""
    one, other = verdict.question, later.question
    if one is None or other is None or one == other:
        return one == other
    same_words = one.text.split() == other.text.split()
    return same_words and refs_overlap(one, [other.refs])[0] >= SAME_BOX and alike(one, other)


def _people(edits: Sequence[Edit[Verdict]]) -> set[str]:
    return {person(edit.author) for edit in edits}


def _names(edits: Sequence[Edit[Verdict]]) -> str:
    return " and ".join(edit.author for edit in edits)
