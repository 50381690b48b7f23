"""Many look-ups on S3 for the price of a few listings."""

import threading
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

SPREAD = 8  # a folder is listed once look-ups have gone to this many of its children: fewer are better listed apart
LOOK_UPS_A_PAGE = 32  # between the pages of a long listing, which bounds the waste in a bucket full of other files

_thread = threading.local()


@dataclass
class _Folder:
    children: set[str] = field(default_factory=set)
    """Those that look-ups have gone to."""
    wait: float = 0
    """Look-ups before its next page."""
    resume: dict[str, str] = field(default_factory=dict)
    stamps: dict[str, str] = field(default_factory=dict)
    """By URL."""
    names: list[str] | None = None
    """The sorted URLs, once it is listed to its end."""


class Survey:
    """Lists the folders that look-ups crowd into, and answers later look-ups from those listings.

    It relies on no order of keys, which not every S3 server keeps.
    """

    def __init__(self) -> None:
        self._folders: defaultdict[str, _Folder] = defaultdict(_Folder)
        self._lock = threading.Lock()

    def join(self) -> None:
        """For the rest of this thread's life."""
        _thread.survey = self

    @staticmethod
    def current() -> "Survey | None":
        return getattr(_thread, "survey", None)

    def forget(self) -> None:
        with self._lock:
            self._folders.clear()

    def find(self, system: Any, path: str) -> dict[str, str] | None:
        """By URL, the stamp of the file at `path` and of each below it. None if the server must be asked."""
        parts = path.removeprefix("s3://").split("/")
        above = [f"s3://{'/'.join(parts[:depth])}/" for depth in range(1, len(parts))]
        with self._lock:
            for name in above:
                if (names := (folder := self._folders[name]).names) is not None:
                    after = (names[at] for at in range(bisect_left(names, f"{path}/"), len(names)))
                    below = takewhile(lambda url: url.startswith(f"{path}/"), after)
                    return {url: folder.stamps[url] for url in (path, *below) if url in folder.stamps}
            for name, child in zip(above, parts[1:], strict=True):
                folder = self._folders[name]
                folder.children.add(child)
                folder.wait -= 1
                if len(folder.children) >= SPREAD and folder.wait <= 0:
                    _list_page(system, name, folder)
        return None


def _list_page(system: Any, name: str, folder: _Folder) -> None:
    bucket, _, prefix = name.removeprefix("s3://").partition("/")
    try:
        page = system.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, **folder.resume)
    except (PermissionError, FileNotFoundError):  # a policy that allows reads and no listing, or no such bucket
        folder.wait = float("inf")
        return
    for found in page.get("Contents", ()):
        folder.stamps[f"s3://{bucket}/{found['Key']}"] = f"{found['Size']}:{found['ETag']}"
    folder.wait = LOOK_UPS_A_PAGE
    if page["IsTruncated"]:
        folder.resume = {"ContinuationToken": page["NextContinuationToken"]}
    else:
        folder.names = sorted(folder.stamps)
