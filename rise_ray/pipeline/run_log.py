"""Sends the `rise_ray` logger to standard error, and each command's records to a file in the run directory."""

import logging
import os
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import IO, Self

from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory

UPLOAD_INTERVAL_SECONDS = 30.0
_PACKAGE_LOGGER = logging.getLogger("rise_ray")


class _ConsoleHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, since a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno == logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def configure_console_logging() -> None:
    """Does nothing if the `rise_ray` logger has a handler, so a program can install its own first."""
    _PACKAGE_LOGGER.setLevel(logging.DEBUG)
    if not _PACKAGE_LOGGER.handlers:
        _PACKAGE_LOGGER.addHandler(_ConsoleHandler(logging.INFO))
        _PACKAGE_LOGGER.propagate = False


class RunLog(logging.Handler):
    """One command's log file. Records are buffered until `create_file`, so a command with no work leaves no file."""

    def __init__(self, directory: RunDirectory, command: str) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        self.path = directory.path("logs", f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}-{command}.log")
        self._buffer: list[bytes] = []
        self._file: IO[bytes] | None = None
        self._upload_time = 0.0

    def __enter__(self) -> Self:
        _PACKAGE_LOGGER.addHandler(self)
        return self

    def __exit__(self, error_type: type[BaseException] | None, error: BaseException | None, *_: object) -> None:
        if error:
            _PACKAGE_LOGGER.debug("The command stopped", exc_info=error)
        _PACKAGE_LOGGER.removeHandler(self)
        if self._file:
            self._upload()
            self._file.close()

    def create_file(self) -> None:
        """S3 cannot append, so there the log is a temporary file that is uploaded now and then."""
        if files.is_remote(self.path):
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        else:
            os.makedirs(files.parent(self.path), exist_ok=True)
            self._file = open(self.path, "ab", buffering=0)  # noqa: SIM115
        self._file.writelines(self._buffer)

    def delete_file(self) -> None:
        if self._file:
            self._file.close()
            self._file = None
            files.remove(self.path)

    def emit(self, record: logging.LogRecord) -> None:
        line = f"{self.format(record)}\n".encode(errors="backslashreplace")
        if self._file is None:
            self._buffer.append(line)
            return
        with suppress(OSError):  # a full disk fails the tasks, with their own message
            self._file.write(line)
        if time.monotonic() - self._upload_time > UPLOAD_INTERVAL_SECONDS:
            self._upload()

    def _upload(self) -> None:
        self._upload_time = time.monotonic()
        if self._file and files.is_remote(self.path):
            self._file.seek(0)
            content = self._file.read()
            with suppress(Exception):  # the run's own requests report an outage, and the next upload retries
                files.write_bytes(self.path, content)
