"""Reads and validates cuboids from any tool's Parquet files. Only the columns that scoring uses are required."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rise_ray.arrays import Bools, Ints, groups
from rise_ray.formats.categories import CATEGORIES
from rise_ray.formats.tracks import Tracks
from rise_ray.inputs import InputError, suggest
from rise_ray.storage import files

_SIZE_COLUMNS = ("length", "width", "height")
_REQUIRED_COLUMN_TYPES = {
    "frame": pa.int64(),
    "track_id": pa.string(),
    "category": pa.string(),
    **dict.fromkeys(("x", "y", "z", *_SIZE_COLUMNS, "yaw"), pa.float64()),
}
_OPTIONAL_COLUMN_TYPES = {"observable": pa.bool_(), "intersection": pa.string(), "recording": pa.string()}

RecordingKey = tuple[str, str]
"""(intersection id, recording id). An id is the empty string if the file has no column for it."""


@dataclass(frozen=True, kw_only=True)
class LabelledCuboids(Tracks):
    observable: Bools
    """Whether the cuboid is visible to any camera. True if the file has no such column."""


def read_cuboids(path: str) -> dict[RecordingKey, LabelledCuboids]:
    """Read the cuboids at `path`, a Parquet file or a directory tree of them, sorted by track and frame."""
    table = pa.concat_tables(_read_table(file_path) for file_path in _list_parquet_files(path))
    columns = {name: _convert_to_numpy(table[name]) for name in table.column_names}
    columns["category"] = np.strings.lower(np.strings.strip(columns["category"]))
    for category in set(columns["category"].tolist()) - set(CATEGORIES):
        raise InputError(f"{path}: category: {category!r} is unknown: {suggest(category, CATEGORIES)}")
    original_ids, columns["track_id"] = np.unique(columns["track_id"], return_inverse=True)
    all_cuboids = LabelledCuboids(
        **{field.name: columns.get(field.name, np.zeros(len(table))) for field in fields(LabelledCuboids)}
    )
    cuboids_by_recording = {}
    for key, rows in _group_rows_by_recording(columns):
        cuboids = all_cuboids[rows[np.lexsort((all_cuboids.frame[rows], all_cuboids.track_id[rows]))]]
        for row in np.flatnonzero((np.diff(cuboids.track_id) == 0) & (np.diff(cuboids.frame) == 0)):
            raise InputError(
                f"{path}: track_id {original_ids[cuboids.track_id[row]]} has two boxes in frame {cuboids.frame[row]}: "
                "remove one, or add the columns intersection and recording to distinguish recordings"
            )
        cuboids_by_recording[key] = cuboids
    return cuboids_by_recording


def _list_parquet_files(path: str) -> list[str]:
    if not files.is_folder(path):
        return [path]
    file_paths = [files.join(path, name) for name in files.listing(path) if name.endswith(".parquet")]
    if not file_paths:
        raise InputError(f"{path}: contains no .parquet file: pass a file of cuboids, or a run's tracks directory")
    return file_paths


def _group_rows_by_recording(columns: dict[str, Any]) -> Iterator[tuple[RecordingKey, Ints]]:
    for intersection_id, rows in groups(columns["intersection"]).items():
        for recording_id, indices in groups(columns["recording"][rows]).items():
            yield (intersection_id, recording_id), rows[indices]


def _convert_to_numpy(column: pa.ChunkedArray) -> Any:
    """Convert `column`. Strings are dictionary-encoded first, to avoid creating one Python object per row."""
    if column.type != pa.string():
        return column.to_numpy()
    encoded = column.combine_chunks().dictionary_encode()
    return np.array(encoded.dictionary.to_pylist(), str)[encoded.indices.to_numpy()]


def _read_table(path: str) -> pa.Table:
    """Read the file at `path`, cast and validate its columns, and fill in the missing optional ones."""
    try:
        with files.open_file(path) as file:
            table = pq.ParquetFile(file).read()
    except (pa.ArrowInvalid, OSError) as error:
        raise InputError(f"{path}: is not a Parquet file ({error}): save the cuboids as Parquet") from None
    if missing_columns := [name for name in _REQUIRED_COLUMN_TYPES if name not in table.column_names]:
        raise InputError(
            f"{path}: is missing {', '.join(missing_columns)}: provide the columns {', '.join(_REQUIRED_COLUMN_TYPES)}"
        )
    columns = {}
    for name, column_type in (_REQUIRED_COLUMN_TYPES | _OPTIONAL_COLUMN_TYPES).items():
        if name not in table.column_names:
            columns[name] = pa.repeat(True if name == "observable" else "", len(table))
            continue
        try:
            columns[name] = table[name].cast(column_type)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(f"{path}: {name}: {error}: store it as {column_type}") from None
        is_invalid = columns[name].is_null().to_numpy()
        if column_type == pa.float64():
            values = columns[name].to_numpy()
            is_invalid = ~np.isfinite(values) | ((values <= 0) & (name in _SIZE_COLUMNS))
        if is_invalid.any():
            row = int(is_invalid.argmax())
            raise InputError(
                f"{path}: {name}: row {row} has the invalid value {table[name][row]}: correct or remove the row"
            )
    return pa.table(columns)
