"""The geometric Oracle: from a scene to drafts, and from a draft to a worded question.

Wording, options and their order are hashes of what the question shows anyway, so they owe nothing to the answer.
"""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from rise_ray.formats.questions import Box, Question
from rise_ray.inputs import InputError, explain
from rise_ray.qa.declaration import QuestionType
from rise_ray.qa.scenes import Scene

_PER_OPTION = 3  # drafts of one type and answer that a sample offers: balancing seldom takes more
_PER_LIST_TYPE = 8
_QUESTION: TypeAdapter[Question] = TypeAdapter(Question)


def draw(*parts: object) -> str:
    """Sixteen hex digits that depend on `parts` alone: texts, whole numbers and tuples of them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _shuffled(options: Sequence[str], seed: str) -> list[str]:
    keys = hashlib.shake_128(seed.encode()).digest(4 * len(options))
    return [option for _, option in sorted((keys[n :: len(options)], option) for n, option in enumerate(options))]


class Draft(NamedTuple):
    sample: str
    """Its key."""
    type: QuestionType
    refs: tuple[Box, ...]
    answer: Any
    """None until the model Oracle has answered a type that only it can."""
    among: Hashable = None

    @property
    def id(self) -> str:
        return draw(self.sample, self.type.name, self.refs)

    @property
    def text(self) -> str:
        return self._wording(self.id)

    @property
    def options(self) -> Sequence[str]:
        """Those that a choice shows. The sets are dealt before the answer is looked at, so any of a set's options
        would have brought the same set. It is short if the answer is left over."""
        kind = self.type
        if self.answer not in kind.options:
            raise InputError(f"qa.plugins: the type {kind.name!r} answered {self.answer!r}: use one of {kind.options}")
        if not kind.shown:
            return kind.options
        dealt = _shuffled(kind.options, f"{self.id} shown")
        first = dealt.index(self.answer) // kind.shown * kind.shown
        return dealt[first : first + kind.shown]

    def question(self) -> Question:
        kind, seed = self.type, self.id
        fields = {
            "id": seed,
            "type": kind.name,
            "format": kind.format,
            "scope": kind.scope,
            "text": self._wording(seed),
        }
        try:
            answer = self._choice(seed) if kind.format == "choice" else {"answer": self.answer}
            return _QUESTION.validate_python({**fields, "refs": self.refs, **answer})
        except ValidationError as error:
            raise explain(error, f"qa.plugins: the type {kind.name!r}") from None

    def _wording(self, seed: str) -> str:
        return self.type.wordings[int(seed[:4], 16) % len(self.type.wordings)]

    def _choice(self, seed: str) -> dict[str, Any]:
        shown = _shuffled(self.options, f"{seed} order")
        letters = dict(zip(shown, ascii_uppercase, strict=False))
        credit = self.type.credit.get(self.answer, {})
        return {
            "options": {letter: option for option, letter in letters.items()},
            "answer": letters[self.answer],
            "credit": {letter: credit[option] for option, letter in letters.items() if option in credit},
        }


def drafts(scene: Scene, types: Iterable[QuestionType], sample: str) -> Iterator[Draft]:
    """All that the scene allows. `sample` is the sample's key."""
    for kind in types:
        for fact in kind.facts(scene):
            if fact.answer is not None or kind.oracle == "model":
                yield Draft(sample, kind, tuple(fact.refs), fact.answer, fact.among)


def questions(found: Iterable[Draft]) -> list[Question]:
    return [draft.question() for draft in found if not draft.type.shown or len(draft.options) == draft.type.shown]


def shortlist(found: Iterable[Draft]) -> list[Draft]:
    """A few drafts of each type and answer. Of the search areas that hold the same, only the largest stays."""
    by_type: dict[str, dict[object, Draft]] = defaultdict(dict)
    for draft in found:
        kind, among = draft.type, draft.among
        if among is None and kind.scope == "static" and kind.format in ("boxes", "lines"):
            among = tuple(map(tuple, draft.answer))
        by_type[kind.name].setdefault(draft.refs if among is None else (draft.refs[:-1], among), draft)
    kept = []
    for distinct in by_type.values():
        # An order that followed from a draft's own refs would tell common answers from rare ones, so all refs go in.
        # Python's hash of whole numbers is the same in every process, and far cheaper than the id.
        salt, by_answer = hash(tuple(draft.refs for draft in distinct.values())), defaultdict(list)
        for draft in sorted(distinct.values(), key=lambda draft: hash((salt, draft.refs))):
            by_answer[bool(draft.answer) if isinstance(draft.answer, list) else draft.answer].append(draft)
        for answer, some in by_answer.items():
            kept += some[: _PER_LIST_TYPE if answer is True else _PER_OPTION]
    return kept
