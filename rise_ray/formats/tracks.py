"""3D tracks, and the observations that say which mask is which track, as Parquet."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from rise_ray.arrays import Columns, Floats, Ints, Texts
from rise_ray.storage import files

if TYPE_CHECKING:
    import pyarrow as pa

UNIT_CUBOID = np.array(
    [(x, y, z) for z in (-0.5, 0.5) for x, y in ((0.5, 0.5), (0.5, -0.5), (-0.5, -0.5), (-0.5, 0.5))]
)
"""Corners 0 to 3 are the bottom's front left, front right, rear right and rear left; 4 to 7 lie above them."""
_EDGES = np.array(
    [(0, 1), (1, 2), (2, 3), (3, 0), (4, 5), (5, 6), (6, 7), (7, 4), (0, 4), (1, 5), (2, 6), (3, 7), (0, 5), (1, 4)]
)


def cuboid_corners(centres: Floats, sizes: Floats, yaw: Floats) -> Floats:
    """(n, 8, 3) from (n, 3), (n, 3) and (n,)."""
    along, across, up = np.moveaxis(UNIT_CUBOID * sizes[:, None], -1, 0)
    cos, sin = np.cos(yaw)[:, None], np.sin(yaw)[:, None]
    corners: Floats = np.stack([cos * along - sin * across, sin * along + cos * across, up], -1) + centres[:, None]
    return corners


@dataclass(frozen=True, kw_only=True)
class _RecordingTable(Columns):
    """Rows of one recording. Its file adds the columns `intersection` and `recording`."""

    frame: Ints
    track_id: Ints

    _DTYPES: ClassVar[dict[object, type]] = {Ints: np.int64, Floats: np.float64, Texts: np.str_}

    @classmethod
    def empty(cls) -> Self:
        return cls(**{field.name: np.empty(0, cls._DTYPES[field.type]) for field in fields(cls)})

    @classmethod
    def from_arrow(cls, table: "pa.Table") -> Self:
        return cls(**{f.name: table[f.name].to_numpy().astype(cls._DTYPES[f.type]) for f in fields(cls)})

    @classmethod
    def read(cls, path: str) -> Self:
        """The rows come `sorted`, whatever the file's order."""
        import pyarrow.parquet as pq

        with files.open_file(path) as file:
            return cls.from_arrow(pq.ParquetFile(file).read()).sorted()

    def sorted(self) -> Self:
        """By track, then frame."""
        return self[np.lexsort((self.frame, self.track_id))]

    @classmethod
    @contextmanager
    def writer(cls, path: str, intersection: str, recording: str) -> Iterator[Callable[[Self], None]]:
        """Gives a function that appends rows. The file appears, whole, at the end."""
        import pyarrow.parquet as pq

        schema = cls.empty()._to_arrow(intersection, recording).schema
        with files.create(path) as file, pq.ParquetWriter(file, schema) as parquet:
            yield lambda rows: parquet.write_table(rows._to_arrow(intersection, recording))

    def write(self, path: str, intersection: str, recording: str) -> None:
        with self.writer(path, intersection, recording) as append:
            append(self)

    def _to_arrow(self, intersection: str, recording: str) -> "pa.Table":
        import pyarrow as pa

        names = {"intersection": pa.repeat(intersection, len(self)), "recording": pa.repeat(recording, len(self))}
        columns = {f.name: pa.array(getattr(self, f.name).astype(self._DTYPES[f.type])) for f in fields(self)}
        return pa.table(names | columns)


@dataclass(frozen=True, kw_only=True)
class Tracks(_RecordingTable):
    """One row a cuboid, in the manifest's coordinates. A track skips no frame."""

    time: Floats
    """Seconds: frame / fps."""
    category: Texts
    x: Floats
    """Metres, like y and z: the cuboid's centre."""
    y: Floats
    z: Floats
    length: Floats
    width: Floats
    height: Floats
    yaw: Floats
    """Radians, anticlockwise from +x, along the length, pointing forwards."""
    speed: Floats
    """Metres a second."""
    views: Ints
    """How many views have a mask of this track in this frame: 0 while it is hidden."""
    confidence: Floats
    """From 0 to 1: how firmly the masks around this frame fix the cuboid."""

    def corners(self) -> Floats:
        """(rows, 8, 3) metres, in the order of `UNIT_CUBOID`."""
        return cuboid_corners(np.c_[self.x, self.y, self.z], np.c_[self.length, self.width, self.height], self.yaw)

    def edges(self, points: int) -> Floats:
        """(rows, 14, points, 3) metres: points along each edge, which a lens bends. The last two cross the front."""
        ends = self.corners()[:, _EDGES]
        return np.linspace(ends[:, :, 0], ends[:, :, 1], points, axis=2)


@dataclass(frozen=True, kw_only=True)
class Observations(_RecordingTable):
    """One row a mask that belongs to a track. A road user that a pole cuts in two may have two rows in one view.

    An uncalibrated camera's tracks have ids of their own, and no cuboids.
    """

    camera: Texts
    mask_id: Ints
    category: Texts
    """The track's category, whatever the mask's."""
    x1: Floats
    """Pixels, like y1, x2 and y2: the mask's box."""
    y1: Floats
    x2: Floats
    y2: Floats
    agreement: Floats
    """IoU of the mask's box with that of the fitted shape's outline: low where the road user is partly hidden or
    the mask is faulty, and NaN in an uncalibrated camera."""

    def boxes(self) -> Floats:
        """(rows, 4) pixels."""
        return np.column_stack([self.x1, self.y1, self.x2, self.y2])
