"""Logs in which each edit sets or deletes some named entries, as those of priors and of calibration do."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Self

from pydantic import Field, StringConstraints

from rise_ray.formats.edit_log import Log
from rise_ray.formats.edits import Edit, History
from rise_ray.inputs import Strict
from rise_ray.storage import files

Key = Annotated[str, StringConstraints(min_length=1, max_length=300)]


class Changes[Value](Strict):
    """An edit's body."""

    entries: Annotated[dict[Key, Value | None], Field(min_length=1, max_length=2000)]
    """None deletes."""


@dataclass(frozen=True)
class Entry[Value]:
    value: Value | None
    by: str
    """Who set it, and when."""


@dataclass
class Entries[Value]:
    """What a log amounts to."""

    heads: list[str]
    agreed: dict[str, Entry[Value]] = field(default_factory=dict)
    """In the order of their first edits. A disputed entry has the value, if any, that all its rivals had seen."""
    disputed: dict[str, list[Entry[Value]]] = field(default_factory=dict)
    """Different values, each set without sight of the others."""

    @classmethod
    def read(cls, logs: Iterable[Log[Changes[Value]]]) -> Self:
        history = History({edit.id: edit for log in logs for edit in log.read().edits}.values())
        edits: dict[str, list[Edit[Changes[Value]]]] = defaultdict(list)
        for edit in history.standing:
            for key in edit.change.entries:
                edits[key].append(edit)
        found = cls(history.heads)
        for key, left in edits.items():
            while rivals := history.latest(left):
                entries = [Entry(e.change.entries[key], f"{e.author}, {e.time:%Y-%m-%d %H:%M} UTC") for e in rivals]
                if all(entry.value == entries[-1].value for entry in entries):
                    found.agreed[key] = entries[-1]
                    break
                found.disputed.setdefault(key, entries)
                left = [edit for edit in left if all(history.saw(rival, edit) for rival in rivals)]
        return found


def roots(root: str, manifests: Sequence[str]) -> list[str]:
    """The folders whose reviews/ count for a run: its own, then those in which `rise calibrate` keeps its edits."""
    return list(dict.fromkeys([root, *map(files.parent, manifests)]))
