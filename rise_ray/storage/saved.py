"""Files that people type or save: plain, or gzipped where the name ends in .gz."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

from rise_ray.inputs import MAX_YAML_BYTES, InputError, parse_yaml
from rise_ray.storage import files


@contextmanager
def open_saved(path: str) -> Iterator[IO[bytes]]:
    """Its content, unzipped. Text in it that the block cannot decode is refused too."""
    with files.open_file(path) as file:
        try:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if path.lower().endswith(".gz") else file
        except (UnicodeDecodeError, gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(
                f"{path}: cannot be read ({error}): save it whole as UTF-8, gzipped only if its name ends in .gz"
            ) from None


def read_saved(path: str, limit: int = MAX_YAML_BYTES) -> bytes:
    """Refuses more than `limit` bytes, once unzipped, without reading them all."""
    with open_saved(path) as stream:
        content = stream.read(limit + 1)
    if len(content) > limit:
        raise InputError(f"{path}: is larger than {limit >> 20} MB: check that it is the right file, or split it")
    return content


def read_yaml(path: str) -> Any:
    """YAML or JSON, with every scalar but null as text."""
    return parse_yaml(read_saved(path), path)
