"""reviews/: one immutable file an edit, at TOPIC/SCOPE/ID.json. Writers never meet, so nothing is locked."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from threading import Lock

from pydantic import ValidationError

from rise_ray.formats.edits import Draft, Edit, History
from rise_ray.inputs import InputError, explain
from rise_ray.storage import files
from rise_ray.storage.cache_key import compute_hash
from rise_ray.storage.run_directory import encode_id_path

_NAME = re.compile(r"[0-9a-f]{32}\.json")
_REQUESTS = 32  # files that are fetched from S3 at once
_LOOSE = 200  # edits that are read one by one before they are worth packing


class Log[Body]:
    """The edits of one topic in one scope, as in `Log(folder.root, "tracks", (intersection, recording), Edit[Move])`.

    Keep it: each `read` fetches only what is new. Threads may share it.
    """

    def __init__(self, root: str, topic: str, scope: Sequence[str], kind: type[Edit[Body]]) -> None:
        self.folder = files.join(root, "reviews", topic, encode_id_path(*scope))
        # A cache of the files, which opens a long log with one read.
        self._pack = files.join(root, "work", "reviews", topic, f"{encode_id_path(*scope)}.jsonl")
        self._kind, self._lock = kind, Lock()
        self._edits: dict[str, Edit[Body]] = {}
        self._history: History[Body] = History()

    def read(self) -> History[Body]:
        """The same object for as long as no edit is added."""
        with self._lock:
            ids = set(self._ids())
            if ids != self._edits.keys():
                if len(ids - self._edits.keys()) > _LOOSE:
                    self._edits |= self._unpack()
                new = sorted(ids - self._edits.keys())
                self._edits = {one: edit for one, edit in self._edits.items() if one in ids} | self._fetch(new)
                self._history = History(self._edits.values())
                if len(new) > _LOOSE:
                    self._repack()
            return self._history

    def add(self, draft: Draft[Body]) -> Edit[Body]:
        """Returns once the edit would outlive a power cut."""
        path = self._path(draft.id)
        if files.exists(path):
            return self._fetch([draft.id])[draft.id]
        edit = self._kind.model_validate(dict(draft) | {"time": datetime.now(UTC)})
        with files.create(path) as file:
            file.write(edit.model_dump_json().encode() + b"\n")
            if not files.is_remote(path):
                file.flush()
                os.fsync(file.fileno())
        if not files.is_remote(path):
            os.fsync(folder := os.open(self.folder, os.O_RDONLY))
            os.close(folder)
        return edit

    def key(self) -> str | None:
        """Changes with every edit, and is None where there are none. Opens no file."""
        ids = self._ids()
        return compute_hash(sorted(ids)) if ids else None

    def _ids(self) -> list[str]:
        try:
            paths = files.filesystem(self.folder).ls(self.folder, detail=False)
        except FileNotFoundError:
            return []
        return [name[:-5] for path in paths if _NAME.fullmatch(name := path.rpartition("/")[2])]

    def _path(self, identifier: str) -> str:
        return files.join(self.folder, f"{identifier}.json")

    def _fetch(self, ids: list[str]) -> dict[str, Edit[Body]]:
        def fetch(path: str) -> Edit[Body]:
            try:
                return self._kind.model_validate_json(system.cat_file(path))
            except ValidationError as error:
                raise explain(error, path) from None

        system = files.filesystem(self.folder)
        with ThreadPoolExecutor(_REQUESTS) as pool:
            edits = (pool.map if files.is_remote(self.folder) else map)(fetch, map(self._path, ids))
            return dict(zip(ids, edits, strict=True))

    def _unpack(self) -> dict[str, Edit[Body]]:
        try:
            lines = files.filesystem(self._pack).cat_file(self._pack).splitlines()
            return {edit.id: edit for edit in map(self._kind.model_validate_json, lines)}
        except (FileNotFoundError, ValidationError):
            return {}

    def _repack(self) -> None:
        with suppress(OSError):  # someone who may only read the run goes without the cache
            files.write_bytes(self._pack, "\n".join(edit.model_dump_json() for edit in self._edits.values()).encode())


def log_keys(root: str, topic: str) -> dict[str, str]:
    """`Log.key` of each of a topic's logs, by the `encode_id_path` its scope, from one listing."""
    ids, folder = defaultdict(list), files.join(root, "reviews", topic)
    # A listing stamps each file, which on a disk takes many times as long as naming them.
    walk = os.walk(folder, onerror=_refuse_unless_absent, followlinks=True)
    named = (f"{at[len(folder) + 1 :]}/{name}" for at, _, names in walk for name in names)
    for path in files.listing(folder) if files.is_remote(folder) else named:
        scope, _, name = path.rpartition("/")
        if _NAME.fullmatch(name):
            ids[scope].append(name[:-5])
    return {scope: compute_hash(sorted(found)) for scope, found in ids.items()}


def _refuse_unless_absent(error: OSError) -> None:
    """`os.walk` would take a folder that it cannot list for one without edits."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise InputError(f"{error.filename}: its edits cannot be read ({error.strerror}): check its permissions")
