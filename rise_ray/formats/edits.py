"""People's edits, and how they are ordered.

An edit names the edits that its author's page had shown. So of two edits, either one was made in view of the other and
may overrule it, or neither was: if those two concern one thing, they are in conflict. Clocks decide nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from heapq import heapify, heappop, heappush
from typing import Annotated, Any, Self

from pydantic import AwareDatetime, Field, StringConstraints, model_validator

from rise_ray.inputs import Strict, readable

FORMAT_VERSION = 1

EditId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
Author = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class Draft[Body](Strict):
    """What a page sends."""

    id: EditId
    """Random, and chosen by the page, so that sending it twice stores it once."""
    author: Author
    after: Annotated[tuple[EditId, ...], Field(max_length=1000)] = ()
    """The log's heads as the page had shown them."""
    undoes: EditId | None = None
    """An edit to take back. To redo one, undo its undoing."""
    body: Body | None = None

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if (self.undoes is None) == (self.body is None):
            raise ValueError("an edit has either a body or an edit that it undoes")
        return self


class Edit[Body](Draft[Body]):
    """One file of reviews/."""

    format_version: Annotated[int, readable(FORMAT_VERSION)] = FORMAT_VERSION
    time: AwareDatetime

    @property
    def change(self) -> Body:
        """The body of an edit that is not an undoing, as those of `History.standing` are."""
        assert self.body is not None
        return self.body


class History[Body]:
    """A log's edits at one moment."""

    def __init__(self, edits: Iterable[Edit[Body]] = ()) -> None:
        self.edits = _in_order(list(edits))
        """Each after all that it has seen, and otherwise by time."""

    @cached_property
    def heads(self) -> list[str]:
        """The edits that no other has seen. A page that shows this history sends them as its next edit's `after`."""
        seen = {parent for edit in self.edits for parent in _parents(edit)}
        return [edit.id for edit in self.edits if edit.id not in seen]

    @cached_property
    def in_force(self) -> list[Edit[Body]]:
        """In order, those that are not undone, undoings too."""
        undone: set[str | None] = set()
        for edit in reversed(self.edits):
            if edit.id not in undone:
                undone.add(edit.undoes)
        return [edit for edit in self.edits if edit.id not in undone]

    @cached_property
    def standing(self) -> list[Edit[Body]]:
        """In order, those with a body that are not undone."""
        return [edit for edit in self.in_force if edit.body is not None]

    def shown_to(self, draft: Draft[Any]) -> "History[Body]":
        """As its author's page had it."""
        heads = [edit for edit in self.edits if edit.id in _parents(draft)]
        seen = [edit for edit in self.edits if any(head is edit or self.saw(head, edit) for head in heads)]
        return self if len(seen) == len(self.edits) else History(seen)

    def saw(self, later: Edit[Body], earlier: Edit[Body]) -> bool:
        """Whether `later` was made in view of `earlier`."""
        chain, clock = self._clocks[earlier.id]
        return later.id != earlier.id and self._clocks[later.id][1].get(chain, 0) >= clock[chain]

    def apart(self, one: Edit[Body], other: Edit[Body]) -> bool:
        """Whether each was made out of the other's sight."""
        return one.id != other.id and not self.saw(one, other) and not self.saw(other, one)

    def latest(self, edits: Sequence[Edit[Body]]) -> list[Edit[Body]]:
        """Of edits to one thing, given in order, those that none of the others has seen. Several are a conflict."""
        found: list[Edit[Body]] = []
        for edit in reversed(edits):
            if not any(self.saw(later, edit) for later in found):
                found.append(edit)
        return found[::-1]

    @cached_property
    def _clocks(self) -> dict[str, tuple[int, dict[int, int]]]:
        """Vector clocks. Edits are strung into chains, each in view of the one before: about one for each person.

        By edit: its chain, and for each chain the number of edits that it has seen there, itself included.
        """
        clocks: dict[str, tuple[int, dict[int, int]]] = {}
        lengths: dict[int, int] = {}
        for edit in self.edits:
            clock: dict[int, int] = {}
            for parent in _parents(edit):
                for chain, count in clocks[parent][1].items() if parent in clocks else ():
                    clock[chain] = max(count, clock.get(chain, 0))
            own = next((chain for chain, count in clock.items() if count == lengths[chain]), len(lengths))
            clock[own] = lengths[own] = lengths.get(own, 0) + 1
            clocks[edit.id] = own, clock
        return clocks


def _parents(edit: Draft[Any]) -> Sequence[str]:
    return edit.after if edit.undoes is None else (*edit.after, edit.undoes)


def _in_order[Body](edits: list[Edit[Body]]) -> list[Edit[Body]]:
    edits.sort(key=lambda edit: (edit.time, edit.id))
    ranks = {edit.id: rank for rank, edit in enumerate(edits)}
    waits, children = [0] * len(edits), defaultdict(list)
    for rank, edit in enumerate(edits):
        for parent in _parents(edit):
            if parent in ranks:
                waits[rank] += 1
                children[ranks[parent]].append(rank)
    ready, order = [rank for rank, count in enumerate(waits) if not count], []
    heapify(ready)
    while ready:
        order.append(rank := heappop(ready))
        for child in children.get(rank, ()):
            waits[child] -= 1
            if not waits[child]:
                heappush(ready, child)
    # Only files that were changed by hand can wait for each other. They are kept too.
    return [edits[rank] for rank in order + [rank for rank, count in enumerate(waits) if count]]
