"""Where each output lies in a run folder."""

from dataclasses import dataclass
from typing import Self

from rise_ray.storage import files
from rise_ray.storage.completion_markers import MarkerStore


def encode_id_path(*ids: str) -> str:
    """Users' ids as a relative path, one part for each."""
    return "/".join(map(files.safe_name, ids))


@dataclass(frozen=True)
class RunDirectory:
    root: str
    """An absolute path, or an s3:// URL."""

    @classmethod
    def at(cls, path: str) -> Self:
        return cls(files.resolve(path))

    def path(self, *names: str) -> str:
        return files.join(self.root, *names)

    def work(self, *names: str) -> str:
        """For caches, checkpoints and partial results."""
        return self.path("work", *names)

    def masks(self, intersection: str, recording: str, camera: str) -> str:
        return self.path("masks", f"{encode_id_path(intersection, recording, camera)}.jsonl.gz")

    def tracks(self, intersection: str, recording: str) -> str:
        return self.path("tracks", _table_name(intersection, recording))

    def observations(self, intersection: str, recording: str) -> str:
        return self.path("observations", _table_name(intersection, recording))

    def rig(self, intersection: str, recording: str) -> str:
        return self.path("rigs", f"{encode_id_path(intersection, recording)}.json")

    @property
    def markers(self) -> MarkerStore:
        return MarkerStore(self.root)

    @property
    def metadata_path(self) -> str:
        return self.path("run.json")

    @property
    def split(self) -> str:
        return self.path("split.json")

    @property
    def shards(self) -> str:
        return self.path("shards")

    @property
    def adapters(self) -> str:
        return self.path("adapters")

    @property
    def predictions(self) -> str:
        return self.path("predictions")

    @property
    def reports(self) -> str:
        return self.path("reports")


def _table_name(intersection: str, recording: str) -> str:
    """Parquet readers skip files and folders whose names start with an underscore."""
    parts = encode_id_path(intersection, recording).split("/")
    return "/".join(f"%5F{part[1:]}" if part.startswith("_") else part for part in parts) + ".parquet"
