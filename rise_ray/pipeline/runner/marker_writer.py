"""Writes and deletes completion markers, with the outputs that they list."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rise_ray.storage import files
from rise_ray.storage.cache_key import CacheKey
from rise_ray.storage.completion_markers import CompletionMarker, MarkerStore, read_bundle


@dataclass(frozen=True)
class MarkerWriter:
    store: MarkerStore
    protected_paths: frozenset[str] = frozenset()
    """Relative paths that are never deleted, whatever a marker lists."""

    def invalidate(self, task_name: str) -> CompletionMarker | None:
        """Call it before replacing any output, so that a crash cannot leave new files under an old key.

        Returns the earlier marker.
        """
        if (marker := self.store.read(task_name)) and marker.key:
            self.write(task_name, CompletionMarker(key=CacheKey(), outputs=marker.outputs))
        return marker

    def commit(
        self,
        task_name: str,
        key: CacheKey,
        paths: Iterable[str] = (),
        metadata: dict[str, Any] | None = None,
        failure: str | None = None,
    ) -> CompletionMarker:
        """Write the marker of a task that wrote `paths`. Unless it failed, delete its other, earlier outputs."""
        outputs = [path.removeprefix(self.store.root).lstrip("/") for path in paths]
        earlier_outputs = sorted(set(self._read_outputs(task_name)) - set(outputs))
        if failure is None:
            self.delete_files(earlier_outputs)
        else:
            outputs += earlier_outputs
        return self.write(
            task_name, CompletionMarker(key=key, outputs=outputs, metadata=metadata or {}, failure=failure)
        )

    def delete(self, task_name: str) -> None:
        """Delete the task's outputs, then its marker."""
        self.delete_files(self._read_outputs(task_name))
        files.remove(self.store.get_path(task_name))

    def delete_files(self, relative_paths: Iterable[str]) -> None:
        for path in relative_paths:
            if path not in self.protected_paths:
                files.remove(files.join(self.store.root, path))

    def write(self, task_name: str, marker: CompletionMarker) -> CompletionMarker:
        files.write_bytes(self.store.get_path(task_name), marker.model_dump_json().encode())
        return marker

    def write_bundle(self, stage_name: str, markers: Iterable[CompletionMarker]) -> None:
        """On S3, copy a stage's markers into one file, so that the next plan need not download each."""
        if files.is_remote(self.store.root):
            path = self.store.get_bundle_path(stage_name)
            lines = sorted({marker.model_dump_json().encode() for marker in markers})
            if not set(lines) <= set(read_bundle(path).values()):
                files.write_bytes(path, b"\n".join(lines))
                read_bundle.cache_clear()

    def _read_outputs(self, task_name: str) -> list[str]:
        marker = self.store.read(task_name)
        return marker.outputs if marker else []
