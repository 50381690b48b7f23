"""WebDataset shards, and the index that defines the dataset.

They are plain tar files, so `tarfile` writes and reads them: importing `webdataset` would load torch.
"""

import hashlib
import io
import re
import tarfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from typing import IO, Literal, Self

from pydantic import ValidationError

from rise_ray.formats.quality import Quality
from rise_ray.formats.questions import ANSWER_FIELDS, Clip
from rise_ray.inputs import InputError, Strict, explain
from rise_ray.storage import files

INDEX_NAME = "index.json"
Split = Literal["train", "test"]
SPLITS: tuple[Split, ...] = ("train", "test")
_REQUESTS = 16  # ranges that are read at once on S3, where each takes tens of milliseconds


@dataclass(frozen=True)
class Sample:
    key: str
    images: list[bytes]
    """The observed frames, as JPEG files."""
    clip: Clip


class Entry(Strict):
    """What the index knows of one sample."""

    key: str
    intersection: str
    questions: int
    offset: int
    """Bytes into the shard, like `size`."""
    size: int
    clip_offset: int
    """Where its JSON lies in the shard, like `clip_size`."""
    clip_size: int


class Shard(Strict):
    split: Split
    path: str
    """Relative to the shards' folder. It ends with the checksum's first digits, so other content has another name."""
    sha256: str
    size: int
    """Bytes."""
    samples: list[Entry]


class Index(Strict):
    format_version: Literal[1] = 1
    shards: list[Shard]
    quality: Quality | None = None

    def of(self, split: Split) -> list[Shard]:
        return [shard for shard in self.shards if shard.split == split]

    def intersections(self, split: Split) -> list[str]:
        return sorted({entry.intersection for shard in self.of(split) for entry in shard.samples})

    def questions(self, split: Split) -> int:
        return sum(entry.questions for shard in self.of(split) for entry in shard.samples)

    def checksum(self, split: Split) -> str:
        """Of one split's content: nothing in the other split changes it."""
        return hashlib.sha256("".join(shard.sha256 for shard in self.of(split)).encode()).hexdigest()

    @classmethod
    def read(cls, folder: str) -> Self:
        path = files.join(folder, INDEX_NAME)
        if not files.exists(path):
            raise InputError(f"{path}: there is no dataset here: make one with `rise qa`")
        try:
            return cls.model_validate_json(files.read_bytes(path))
        except ValidationError as error:
            raise explain(error, path) from None

    def write(self, folder: str) -> None:
        """Publishes the dataset, then removes the shards that it does not name."""
        files.write_bytes(files.join(folder, INDEX_NAME), self.model_dump_json().encode())
        named = {shard.path for shard in self.shards}
        for name in files.listing(folder):
            if re.fullmatch(r"(train|test)/[\w-]+-[0-9a-f]{16}\.tar", name) and name not in named:
                files.remove(files.join(folder, name))


def _slug(identifier: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", identifier)[:24].strip("-") or "x"


def sample_key(intersection: str, recording: str, camera: str, start: float) -> str:
    """Readable, fit to be a file's name, and distinct for distinct ids."""
    ids = (intersection, recording, camera)
    digest = hashlib.sha256("/".join(map(files.safe_name, ids)).encode()).hexdigest()
    return "_".join([*map(_slug, ids), digest[:8], f"{round(start * 1000):09d}"])


def write_shard(folder: str, split: Split, samples: Iterable[Sample], answers: bool = True) -> Shard:
    """Writes one or more samples below the shards' folder. The same samples give the same name and bytes."""
    withheld = None if answers else {"questions": {"__all__": ANSWER_FIELDS}}
    pieces: list[bytes] = []  # the pictures are not copied into one buffer, which would double the memory
    entries, size = [], 0
    for sample in samples:
        offset, clip = size, sample.clip
        members = {f"{frame}.jpg": image for frame, image in enumerate(sample.images)}
        text = clip.model_dump_json(exclude=withheld).encode()
        for extension, content in (members | {"json": text}).items():
            member = tarfile.TarInfo(f"{sample.key}.{extension}")
            member.size = len(content)
            pieces += member.tobuf(tarfile.PAX_FORMAT), content, bytes(-len(content) % tarfile.BLOCKSIZE)
            size += sum(map(len, pieces[-3:]))
        place = {"offset": offset, "size": size - offset, "clip_size": len(text)}
        place["clip_offset"] = size - len(text) - len(pieces[-1])
        entries.append(Entry(key=sample.key, intersection=clip.intersection, questions=len(clip.questions), **place))
    end = 2 * tarfile.BLOCKSIZE
    pieces.append(bytes(end + -(size + end) % tarfile.RECORDSIZE))
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    path = f"{split}/{_slug(entries[0].intersection)}-{digest.hexdigest()[:16]}.tar"
    with files.create(files.join(folder, path)) as file:
        file.writelines(pieces)
    return Shard(split=split, path=path, sha256=digest.hexdigest(), size=size + len(pieces[-1]), samples=entries)


def _damaged(path: str) -> InputError:
    return InputError(f"{path}: the shard is damaged or has no answers: copy it again, or delete it and run `rise qa`")


def _samples(file: IO[bytes], path: str) -> Iterator[Sample]:
    images: list[bytes] = []
    try:
        with tarfile.open(fileobj=file, mode="r:") as tar:
            for member in tar:
                key, _, extension = member.name.partition(".")
                content = (tar.extractfile(member) or io.BytesIO()).read()
                if extension != "json":
                    images.append(content)
                    continue
                yield Sample(key, images, Clip.model_validate_json(content))
                images = []
    except (tarfile.TarError, ValidationError):
        raise _damaged(path) from None


def read_shard(path: str) -> Iterator[Sample]:
    with files.open_file(path) as file:
        yield from _samples(file, path)


def read_range(path: str, offset: int, size: int) -> bytes:
    try:
        content: bytes = files.filesystem(path).cat_file(path, start=offset, end=offset + size)
    except FileNotFoundError:
        content = b""
    if len(content) < size:
        raise InputError(f"{path}: the shard is missing or cut short: copy it again, or delete it and run `rise qa`")
    return content


def read_sample(folder: str, shard: Shard, entry: Entry) -> Sample:
    """One sample, by a single ranged read."""
    path = files.resolve(shard.path, folder)
    for sample in _samples(io.BytesIO(read_range(path, entry.offset, entry.size)), path):
        return sample
    raise _damaged(path)


def read_split(folder: str, split: Split) -> Iterator[Sample]:
    """Every sample of one split, in the index's order."""
    for shard in Index.read(folder).of(split):
        yield from (read_sample(folder, shard, entry) for entry in shard.samples)


def read_clips(folder: str, split: Split) -> Iterator[Clip]:
    """Like `read_split`, but it reads no picture."""
    with ThreadPoolExecutor(_REQUESTS) as threads:
        for shard in Index.read(folder).of(split):
            path = files.resolve(shard.path, folder)
            offsets, sizes = [e.clip_offset for e in shard.samples], [e.clip_size for e in shard.samples]
            each = threads.map if files.is_remote(path) else map
            try:
                yield from map(Clip.model_validate_json, each(read_range, repeat(path), offsets, sizes))
            except ValidationError:
                raise _damaged(path) from None
