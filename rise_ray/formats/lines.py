"""JSON Lines files of typed records, plain or gzipped according to their name."""

import gzip
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial

import jiter
from pydantic import TypeAdapter, ValidationError

from rise_ray.inputs import InputError, explain
from rise_ray.storage import files
from rise_ray.storage.saved import open_saved

MAX_LINE = 16 << 20  # characters: the run lengths of a 4K mask that is pure noise take a quarter of this


def read_lines[Record](
    path: str, kind: TypeAdapter[Record], wanted: Callable[[str], bool] | None = None
) -> Iterator[Record]:
    """A line that is not `wanted` is skipped unparsed."""
    with open_saved(path) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8-sig")
        for number, line in enumerate(iter(partial(text.readline, MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise InputError(f"{path}: line {number}: is over {MAX_LINE >> 20} MB: write one record a line")
            if not line.isspace() and (wanted is None or wanted(line)):
                yield _parse(line, kind, path, number)


def _parse[Record](line: str, kind: TypeAdapter[Record], path: str, number: int) -> Record:
    try:
        return kind.validate_python(jiter.from_json(line.rstrip().encode(), catch_duplicate_keys=True))
    except ValidationError as error:
        raise explain(error, f"{path}: line {number}") from None
    except ValueError as error:
        problem = str(error).replace("line 1 ", "")
        raise InputError(f"{path}: line {number}: {problem}: write one whole JSON object a line") from None


def write_lines[Record](path: str, kind: TypeAdapter[Record], records: Iterable[Record]) -> None:
    """The same records always give the same bytes."""
    with (
        files.create(path) as file,
        gzip.GzipFile("", "wb", 3, file, mtime=0) if path.endswith(".gz") else nullcontext(file) as stream,
    ):
        for record in records:
            stream.write(kind.dump_json(record, exclude_none=True) + b"\n")
