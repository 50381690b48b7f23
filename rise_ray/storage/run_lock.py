"""One run at a time in a run folder. A claim dies with its process."""

import fcntl
import logging
import os
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from rise_ray.inputs import InputError
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory
from rise_ray.storage.watchdog import run_watchdog

logger = logging.getLogger(__name__)

HEARTBEAT = 2.0  # seconds between the renewals of a claim on S3
LEASE = 20.0  # seconds without a renewal after which its holder counts as dead: room for slow requests and retries
_PUBLISHED = ("masks", "rigs", "tracks", "observations", "shards", "adapters", "predictions", "reports")


def acquire_run_lock(folder: RunDirectory) -> AbstractContextManager[None]:
    """Holds the folder for the block, or raises an InputError that names the run that does."""
    path, holder = folder.work("claim"), f"process {os.getpid()} on {socket.gethostname()}"
    return (_lease if files.is_remote(path) else _lock)(folder.root, path, holder)


def _refusal(root: str, holder: str) -> InputError:
    return InputError(f"{root}: another run is using this folder ({holder}): wait for it, stop it, or use another")


@contextmanager
def _lock(root: str, path: str, holder: str) -> Iterator[None]:
    try:
        os.makedirs(files.parent(path), exist_ok=True)
        file = open(path, "a+")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"{root}: cannot be written ({error.strerror}): name another folder") from None
    with file:
        file.seek(0)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _refusal(root, file.read()) from None
        file.truncate()
        print(holder, end="", file=file, flush=True)
        yield
        for part in _PUBLISHED:  # what a process that was killed had begun to write
            for partial in Path(root, part).rglob(f".*{files.PARTIAL}"):
                partial.unlink(missing_ok=True)


class _Lease:
    """S3 has no locks. The holder rewrites a file, and a rival watches it change, so no two clocks are compared."""

    def __init__(self, path: str, holder: str) -> None:
        self._path, self._system = path, files.filesystem(path)
        self._name = f"{holder}\n{uuid.uuid4()}\n".encode()
        self._tag = ""

    def write(self, **condition: str) -> str | None:
        """Takes or renews the claim. Gives the name of the run that has it, if that is another."""
        bucket, key, _ = self._system.split_path(self._path)
        body = self._name + uuid.uuid4().bytes.hex().encode()
        try:
            self._tag = self._system.call_s3("put_object", Bucket=bucket, Key=key, Body=body, **condition)["ETag"]
        except OSError:
            if not files.exists(self._path):
                if "IfMatch" in condition:
                    return "one that has since ended"
                raise
            with self._system.open(self._path) as file:
                if file.details["ETag"] == condition.get("IfMatch"):  # so the condition was not what failed
                    raise
                # A write whose answer was lost is tried again, and then fails its own condition.
                if not (found := file.read()).startswith(self._name):
                    return _holder(found)
                self._tag = file.details["ETag"]
        return None

    def renew(self) -> None:
        """A run that was cut off for longer than the lease may have lost the folder, and must then write no more."""
        rival = None
        with suppress(Exception):  # the run's own requests report an outage, and the next beat tries again
            rival = self.write(IfMatch=self._tag)
        if rival:
            raise ConnectionError(f"this run lost touch with S3, and another took over its folder ({rival})")

    def release(self) -> None:
        with suppress(Exception):  # botocore's too, which are no OSErrors. A claim that stays lapses by itself.
            if self._system.cat_file(self._path).startswith(self._name):
                files.remove(self._path)


@contextmanager
def _lease(root: str, path: str, holder: str) -> Iterator[None]:
    lease = _Lease(path, holder)
    try:
        if rival := lease.write(**_await_lapse(root, path)):
            raise _refusal(root, rival)
    except PermissionError as error:
        raise InputError(f"{root}: may not be written ({error}): check its permissions, or your credentials") from None
    except FileNotFoundError:
        raise InputError(f"{root}: no such bucket: create it, or check AWS_ENDPOINT_URL") from None
    try:
        with run_watchdog(lease.renew, HEARTBEAT):
            yield
    finally:
        lease.release()


def _await_lapse(root: str, path: str) -> dict[str, str]:
    """The condition under which a write takes the claim: it is absent, or still as a dead run left it."""
    system, deadline = files.filesystem(path), time.monotonic() + LEASE
    try:
        tag = system.info(path)["ETag"]
        logger.info("%s is locked: waiting up to %g s to see whether its lease is renewed", root, LEASE)
        while time.monotonic() < deadline:
            time.sleep(HEARTBEAT / 2)
            if system.info(path)["ETag"] != tag:
                raise _refusal(root, _holder(system.cat_file(path)))
    except FileNotFoundError:
        return {"IfNoneMatch": "*"}
    return {"IfMatch": tag}


def _holder(claim: bytes) -> str:
    return claim.decode().partition("\n")[0]
