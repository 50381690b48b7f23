"""work/sheets/: what there is to review. A sample's sheet holds the Oracle's questions before any edit."""

import hashlib
from dataclasses import fields
from typing import Any, Literal, Self

from pydantic import Field, ValidationError

from rise_ray.formats.questions import Box, Question
from rise_ray.formats.shards import Split, read_range
from rise_ray.formats.verdicts import Place
from rise_ray.inputs import InputError, Strict
from rise_ray.qa.declaration import QuestionType
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory, encode_id_path

_INDEX = "index.json"


class Sheet(Strict):
    questions: list[Question]
    """Those that balancing chose, and those that people have reviewed."""
    masks: list[Box]
    """The boxes of all masks in frame 0."""
    paths: list[list[Box]]
    """Each clearly seen road user's box in the 20 frames. It is all zeros where there is no mask."""
    rivals: dict[str, Any]
    """By question's id: the other Oracle's answer, where it differs."""


class Entry(Strict):
    split: Split
    digest: str
    file: str
    offset: int
    """Bytes, like `size`."""
    size: int

    def read(self, run: RunDirectory) -> Sheet:
        return Sheet.model_validate_json(read_range(run.work("sheets", self.file), self.offset, self.size))


class Sheets(Strict):
    """The index. A sample goes by its name, which is that of its log."""

    format_version: Literal[1] = 1
    entries: dict[str, Entry] = Field(default_factory=dict)
    types: list[dict[str, Any]] = Field(default_factory=list)
    """Their declarations, so that reviewers need no plugin."""
    rival: str = ""
    """The Oracle whose answers do not stand."""
    seed: int = 0
    audit: list[tuple[str, str]] = Field(default_factory=list)
    """The samples and ids of the questions that were drawn, in the order of the draw."""

    def kind(self, name: str) -> QuestionType:
        for declared in self.types:
            if declared["name"] == name:
                return QuestionType(**declared, facts=lambda _: ())
        raise InputError(f"This run has no question type {name!r}: choose another")

    @staticmethod
    def path(run: RunDirectory) -> str:
        return run.work("sheets", _INDEX)

    @classmethod
    def read(cls, run: RunDirectory) -> Self:
        try:
            return cls.model_validate_json(files.read_bytes(cls.path(run)))
        except ValidationError:
            raise InputError(f"{cls.path(run)}: is damaged, or of another release: delete it and run again") from None

    def outputs(self, run: RunDirectory) -> list[str]:
        return [run.work("sheets", name) for name in (_INDEX, *sorted({entry.file for entry in self.entries.values()}))]

    def write(self, run: RunDirectory) -> None:
        files.write_bytes(self.path(run), self.model_dump_json().encode())


def declared(kind: QuestionType) -> dict[str, Any]:
    return {field.name: getattr(kind, field.name) for field in fields(kind) if field.name != "facts"}


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def write_sheets(run: RunDirectory, split: Split, sheets: dict[Place, bytes]) -> dict[str, Entry]:
    """Into one file that is named by its content, so that an app that is open never reads a mixture."""
    digests = [digest_of(sheet) for sheet in sheets.values()]
    file, entries, offset = f"{digest_of(''.join(digests).encode())}.jsonl", {}, 0
    for (place, sheet), digest in zip(sheets.items(), digests, strict=True):
        entries[encode_id_path(*place)] = Entry(split=split, digest=digest, file=file, offset=offset, size=len(sheet))
        offset += len(sheet)
    if sheets and not files.exists(path := run.work("sheets", file)):
        files.write_bytes(path, b"".join(sheets.values()))
    return entries
