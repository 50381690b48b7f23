"""Every file operation, on local paths and s3:// URLs alike. A path is a plain string."""

import errno
import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, cast
from urllib.parse import quote

import fsspec

from rise_ray.inputs import InputError
from rise_ray.storage.survey import Survey

READ_AHEAD = 2 << 20  # bytes of a ranged read on S3: seconds of video. s3fs's own 50 MB is most of many a file.
PARTIAL = ".partial"  # ends the name of a local file that is being written
_CONTENT_ADDRESS = re.compile(r"\.content-([0-9a-f]{32})\.\w+$")


def is_remote(path: str) -> bool:
    return "://" in path


def filesystem(path: str) -> fsspec.AbstractFileSystem:
    if not is_remote(path):
        return fsspec.filesystem("file")
    if not path.startswith("s3://"):
        raise InputError(f"{path}: unknown kind of path: use a local path or s3://")
    # Other processes write while this one reads, so a cached listing would be stale. With any concurrency, s3fs
    # asks for a file's size before it fetches the file. Cloudflare R2 refuses an upload whose parts differ in size.
    return fsspec.filesystem("s3", use_listings_cache=False, max_concurrency=1, fixed_upload_size=True)


def resolve(path: str, base: str = "") -> str:
    """The absolute, normalised form of `path`, taken relative to the folder `base`."""
    if not (is_remote(path) or path.startswith(("/", "~"))):
        path = posixpath.join(base, path)
    if is_remote(path):
        scheme, rest = path.split("://", 1)
        return f"{scheme}://{posixpath.normpath(rest)}"
    return os.path.abspath(os.path.expanduser(path))


def resolve_links(path: str) -> str:
    """Return the absolute `path` without symbolic links, for comparing it with another."""
    return path if is_remote(path) else os.path.realpath(path)


def is_same_path(first: str, second: str) -> bool:
    return resolve_links(first) == resolve_links(second)


def join(folder: str, *names: str) -> str:
    return posixpath.join(folder, *names)


def parent(path: str) -> str:
    return posixpath.dirname(path)


def safe_name(identifier: str) -> str:
    """A user's id as one part of a path or of a shard key: no slash and no dot, and distinct for distinct ids."""
    return quote(identifier, safe="").replace(".", "%2E").replace("~", "%7E")


def _surveyed(path: str) -> dict[str, str] | None:
    survey = Survey.current()
    return survey.find(filesystem(path), path) if survey and is_remote(path) else None


def _changed(path: str) -> None:
    if is_remote(path) and (survey := Survey.current()):
        survey.forget()


def _stamp(info: dict[str, Any]) -> str:
    return f"{info['size']}:{info['ETag'] if 'ETag' in info else info['mtime']}"


def get_size(stamp: str) -> int:
    """Return the size in bytes that a stamp from `listing` or `matching` holds."""
    return int(stamp.partition(":")[0])


def _look_up(path: str) -> tuple[str, str]:
    """Its type, `file` or `directory`, and a file's stamp. Both are empty if nothing is there.

    fsspec's own `isfile` takes any error of the server for an absent file.
    """
    if (found := _surveyed(path)) is not None:
        return ("file", found[path]) if path in found else ("directory" if found else "", "")
    try:
        info = filesystem(path).info(path)
    except (FileNotFoundError, NotADirectoryError):
        return "", ""
    return info["type"], _stamp(info) if info["type"] == "file" else ""


def exists(path: str) -> bool:
    return bool(_look_up(path)[0]) if is_remote(path) else os.path.exists(path)


def is_folder(path: str) -> bool:
    return _look_up(path)[0] == "directory" if is_remote(path) else os.path.isdir(path)


def is_file(path: str) -> bool:
    return _look_up(path)[0] == "file" if is_remote(path) else os.path.isfile(path)


def is_content_addressed(path: str) -> bool:
    return _CONTENT_ADDRESS.search(path) is not None


def stamp(path: str) -> str:
    """Changes when the file does: its size, with its ETag or its time of modification.

    A file named NAME.content-HASH.EXT never changes, and need not exist yet.
    """
    if named := _CONTENT_ADDRESS.search(path):
        return named[1]
    if found := _look_up(path)[1]:
        return found
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


def _on_disk(folder: str, *, deep: bool) -> Iterator[tuple[str, str]]:
    """Each file's relative path and stamp. fsspec's `find` follows no link, and skips folders that it cannot list."""
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                with suppress(FileNotFoundError):  # another process has just renamed it
                    status = entry.stat(follow_symlinks=entry.is_file())  # a broken link is refused when it is read
                    yield entry.name, _stamp({"size": status.st_size, "mtime": status.st_mtime})
            elif deep and entry.name != "lost+found":  # at the top of a volume, and only root may list it
                yield from ((f"{entry.name}/{name}", value) for name, value in _on_disk(entry.path, deep=True))


def listing(folder: str) -> dict[str, str]:
    """The stamp of each file below `folder`, by its sorted path relative to `folder`. Empty if there is no folder."""
    if not is_remote(folder):
        return dict(sorted(_on_disk(resolve(folder), deep=True)))
    root, stamps = folder.rstrip("/"), _surveyed(folder.rstrip("/"))
    if stamps is None:
        found = filesystem(folder).find(folder, detail=True)  # with an empty folder itself, where a server keeps such
        stamps = {f"s3://{name}": _stamp(info) for name, info in found.items() if info["type"] != "directory"}
    # S3 consoles make a folder by writing an empty file whose name ends with a slash.
    return {posixpath.relpath(name, root): stamps[name] for name in sorted(stamps) if not name.endswith("/")}


def as_pattern(path: str) -> str:
    """A folder as the pattern of its files. Any other path as it is."""
    return join(path, "*") if "*" not in path and is_folder(path) else path


def matching(pattern: str) -> dict[str, str]:
    """The stamp of each file that a path names, by its sorted name. `*` in its last part stands for any text."""
    folder, name = posixpath.split(pattern)
    if "*" not in name:
        kind, value = _look_up(pattern)
        return {name: value} if kind == "file" else {}
    fits = re.compile(".*".join(map(re.escape, name.split("*")))).fullmatch
    if not is_folder(folder):
        return {}
    if is_remote(folder):  # by default a listing that fails is an empty one
        found = filesystem(folder).find(folder, maxdepth=1, detail=True, on_error="raise")
        stamps = {posixpath.basename(path): _stamp(info) for path, info in found.items() if not path.endswith("/")}
    else:
        stamps = dict(_on_disk(folder, deep=False))
    return {name: stamps[name] for name in sorted(stamps) if fits(name) and not name.startswith(".")}


def open_file(path: str) -> IO[bytes]:
    """A seekable file, which S3 serves by range."""
    try:
        file = filesystem(path).open(path, "rb", block_size=READ_AHEAD)
        if is_remote(path) and file.details["type"] != "file":  # s3fs opens a folder as an empty file
            raise IsADirectoryError
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError):  # the last is for a bare bucket
        raise InputError(f"{path}: no such file: correct the path") from None
    except PermissionError:
        raise InputError(f"{path}: may not be read: check its permissions, or your credentials") from None
    return cast(IO[bytes], file)


def read_bytes(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


@contextmanager
def create(path: str) -> Iterator[IO[bytes]]:
    """A file to write. It appears at `path` whole when the block ends, or not at all."""
    if is_remote(path):
        upload = filesystem(path).open(path, "wb", autocommit=False)
        try:
            yield upload
            if upload.closed:
                upload.commit()
            else:  # so that a small file takes one request, and not the three of an upload in parts
                upload.autocommit = True
                upload.close()
        except BaseException:
            upload.closed = True
            upload.discard()
            raise
        _changed(path)
        return
    # The leading dot hides an unfinished file from Parquet readers and from shell patterns.
    partial = join(parent(path), f".{uuid.uuid4().hex}{PARTIAL}")
    os.makedirs(parent(path) or ".", exist_ok=True)
    try:
        with open(partial, "wb") as file:
            yield file
        with open(partial, "rb") as file:  # the block may have closed it
            os.fsync(file)  # or a power cut could leave it empty, under a marker that calls it done
        os.replace(partial, path)
    finally:
        remove(partial)


def write_bytes(path: str, content: bytes) -> None:
    with create(path) as file:
        file.write(content)


def copy(source: str, destination: str) -> None:
    with open_file(source) as original, create(destination) as duplicate:
        shutil.copyfileobj(original, duplicate)


def remove(path: str) -> None:
    """Deletes one file, if it is there."""
    with suppress(FileNotFoundError):
        filesystem(path).rm_file(path)
    _changed(path)
