"""Array types, and a base for tables held as one array a column."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Texts = NDArray[np.str_]
Image = NDArray[np.uint8]
"""(height, width, 3), RGB."""


@dataclass(frozen=True, kw_only=True)
class Columns:
    """A table whose fields are arrays of one length."""

    def columns(self) -> dict[str, NDArray[Any]]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(**{name: column[rows] for name, column in self.columns().items()})

    @classmethod
    def concat(cls, tables: Sequence[Self]) -> Self:
        """The rows of one table or more, in order."""
        return cls(**{f.name: np.concatenate([getattr(table, f.name) for table in tables]) for f in fields(cls)})


def groups(keys: NDArray[Any]) -> dict[Any, Ints]:
    """The row numbers of each distinct key, in ascending order of key and of row."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts)[1:], strict=True))


def ranges(starts: Ints, counts: Ints) -> Ints:
    """`counts[i]` successive numbers from each `starts[i]`, end to end."""
    numbers: Ints = np.arange(counts.sum()) + (starts - np.cumsum(counts) + counts).repeat(counts)
    return numbers


def equal_pairs(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """`np.nonzero(first[:, None] == second)`, in memory that grows with the pairs found."""
    order = np.argsort(second, kind="stable")
    starts = np.searchsorted(second[order], first)
    counts = np.searchsorted(second[order], first, "right") - starts
    return np.arange(len(first)).repeat(counts), order[ranges(starts, counts)]
