"""Cache keys: named hashes of everything that a task's output depends on."""

import hashlib
import json
from dataclasses import dataclass
from typing import Self

from pydantic_core import to_jsonable_python

PART_DIGEST_LENGTH = 16


def compute_hash(*values: object) -> str:
    """Hash JSON-serialisable `values`, such as settings, records and fingerprints, to 32 hexadecimal digits."""
    text = json.dumps(to_jsonable_python(values), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class CacheKey:
    """An ordered sequence of (part name, digest) pairs. The empty key is false, and matches no task.

    The names, their order and the serialised form are stored data: completion markers hold them, and the keys of later
    stages and reviewers' verifications hash them.
    """

    digests: tuple[tuple[str, str], ...] = ()

    @classmethod
    def from_parts(cls, **parts: object) -> Self:
        """Hash each keyword argument separately, so that `diff` can name those that changed."""
        return cls.from_hashes(**{name: compute_hash(value) for name, value in parts.items()})

    @classmethod
    def from_hashes(cls, **hashes: str) -> Self:
        """Build a key from results of `compute_hash`."""
        return cls(tuple((name, digest[:PART_DIGEST_LENGTH]) for name, digest in hashes.items()))

    @classmethod
    def deserialize(cls, text: str) -> Self:
        """The inverse of `str(key)`."""
        return cls(tuple((name, digest) for name, _, digest in (part.partition("=") for part in text.split())))

    def __str__(self) -> str:
        return " ".join(f"{name}={digest}" for name, digest in self.digests)

    def __bool__(self) -> bool:
        return bool(self.digests)

    def __or__(self, other: Self) -> Self:
        """Merge like dictionaries: parts of `other` replace those of the same name, and the rest are appended."""
        return type(self)(tuple((dict(self.digests) | dict(other.digests)).items()))

    def diff(self, other: Self) -> list[str]:
        """Return the sorted names of the parts that differ, or that only one of the keys has."""
        return sorted({name for name, _ in set(self.digests) ^ set(other.digests)})

    def includes(self, other: Self) -> bool:
        """Whether every part of `other` is in this key, with the same digest."""
        return set(other.digests) <= set(self.digests)
