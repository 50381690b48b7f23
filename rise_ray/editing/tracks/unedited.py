"""The tracker's own output, which lies under work/ and which no edit changes."""

from dataclasses import dataclass
from typing import Self

from rise_ray.storage.cache_key import CacheKey
from rise_ray.storage.run_directory import RunDirectory, encode_id_path

STAGE_NAME = "unedited"


@dataclass(frozen=True)
class Unedited:
    key: CacheKey
    tracks: str
    """A path, like `observations`."""
    observations: str

    @classmethod
    def at(cls, directory: RunDirectory, ids: tuple[str, str], key: CacheKey) -> Self:
        """Where the tracker writes it."""
        parent = directory.work(STAGE_NAME, encode_id_path(*ids))
        return cls(key, f"{parent}/tracks.parquet", f"{parent}/observations.parquet")

    @classmethod
    def find(cls, directory: RunDirectory, ids: tuple[str, str]) -> Self | None:
        """None until tracking has finished."""
        marker = directory.markers.read_if_done(f"{STAGE_NAME}/{encode_id_path(*ids)}")
        return cls.at(directory, ids, marker.key) if marker else None
