"""Reads completion markers. A task writes its outputs atomically, and the runner then writes its marker."""

import hashlib
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, ValidationError

from rise_ray.storage import files
from rise_ray.storage.cache_key import CacheKey
from rise_ray.storage.survey import Survey

State = Literal["done", "stale", "missing", "failed"]
_BUNDLE_LOCK = threading.Lock()  # without it, every planning thread would download the same bundle


class CompletionMarker(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    key: Annotated[CacheKey, PlainValidator(lambda key: CacheKey.deserialize(str(key))), PlainSerializer(str)]
    """Empty while the task's outputs are being replaced."""
    outputs: list[str] = []
    """Paths relative to the run directory."""
    metadata: dict[str, Any] = Field(default={}, validation_alias="facts", serialization_alias="facts")
    """What later stages and summaries need to know without opening the outputs."""
    failure: str | None = None

    @property
    def is_committed(self) -> bool:
        return bool(self.key) and self.failure is None


class TaskState(NamedTuple):
    state: State
    reason: str
    marker: CompletionMarker | None


@dataclass(frozen=True)
class MarkerStore:
    """One marker for each task. A task's name is a path, such as `tracks/main-and-5th/morning`."""

    root: str
    """The run directory."""
    overrides: Mapping[str, CompletionMarker] = field(default_factory=dict)
    """By task name, markers of a migration that has not been written yet."""

    def read(self, task_name: str) -> CompletionMarker | None:
        """Return None if the marker is absent or damaged, so that the task runs again."""
        if task_name in self.overrides:
            return self.overrides[task_name]
        path = self.get_path(task_name)
        content = None
        try:
            if Survey.current() and files.is_remote(path):
                with _BUNDLE_LOCK:
                    bundle = read_bundle(self.get_bundle_path(task_name))
                content = bundle.get(files.stamp(path)) if bundle else None
            return CompletionMarker.model_validate_json(content or files.filesystem(path).cat_file(path))
        except (FileNotFoundError, ValidationError):
            return None

    def get_state(self, task_name: str, key: CacheKey | None = None) -> TaskState:
        """Compare the task's marker with `key`, and check that its outputs exist. None accepts any key."""
        marker = self.read(task_name)
        if marker is None:
            return TaskState("missing", "", None)
        if marker.failure is not None:
            return TaskState("failed", marker.failure, marker)
        if not marker.key:
            return TaskState("missing", "it was started and has not finished", marker)
        if key is not None and marker.key != key:
            return TaskState("stale", f"changed: {', '.join(marker.key.diff(key))}", marker)
        for output in marker.outputs:
            if not files.exists(files.join(self.root, output)):
                return TaskState("missing", f"{output} was deleted", marker)
        return TaskState("done", "", marker)

    def read_if_done(self, task_name: str, key: CacheKey | None = None) -> CompletionMarker | None:
        state, _, marker = self.get_state(task_name, key)
        return marker if state == "done" else None

    def list_task_names(self, prefix: str) -> list[str]:
        """Return `prefix` itself and the names below it, as far as they have markers."""
        names = files.listing(files.join(self.root, "work", "markers", prefix))
        own_name = [prefix] if files.exists(self.get_path(prefix)) else []
        return own_name + [f"{prefix}/{name.removesuffix('.json')}" for name in names if name.endswith(".json")]

    def get_path(self, task_name: str) -> str:
        return files.join(self.root, "work", "markers", f"{task_name}.json")

    def get_bundle_path(self, task_name: str) -> str:
        """On S3, one file has copies of all of a stage's markers, so that planning need not download each."""
        return files.join(self.root, "work", "bundles", f"{task_name.partition('/')[0]}.jsonl")


@lru_cache(maxsize=16)
def read_bundle(path: str) -> dict[str, bytes]:
    """Index the bundle's markers by size and ETag, so that an outdated copy never matches the current marker.

    S3's ETag is the MD5 digest of an object that was written in one request, unless the bucket encrypts with KMS.
    """
    try:
        lines = files.filesystem(path).cat_file(path).splitlines()
    except FileNotFoundError:
        return {}
    return {f'{len(line)}:"{hashlib.md5(line, usedforsecurity=False).hexdigest()}"': line for line in lines}
