import subprocess
import sys

import pytest

from rise_ray.inputs import InputError
from rise_ray.storage import run_lock
from rise_ray.storage.run_directory import RunDirectory
from rise_ray.storage.run_lock import acquire_run_lock

HOLDER = """
import sys, time
from rise_ray.storage import run_directory, run_lock
run_lock.HEARTBEAT = 0.05
with run_lock.acquire_run_lock(run_directory.RunDirectory(sys.argv[1])):
    print("held", flush=True)
    time.sleep(600)
"""


@pytest.fixture(params=["local", "s3"])
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setattr(run_lock, "HEARTBEAT", 0.05)
    return RunDirectory(str(tmp_path) if request.param == "local" else request.getfixturevalue("s3") + "/run")


def test_a_live_run_s_claim_refuses_another_and_a_dead_run_s_does_not(folder, monkeypatch):
    with subprocess.Popen([sys.executable, "-c", HOLDER, folder.root], stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"held\n"
            with pytest.raises(InputError, match=f"another run is using this folder .process {holder.pid} "):
                acquire_run_lock(folder).__enter__()
        finally:
            holder.kill()
    monkeypatch.setattr(run_lock, "HEARTBEAT", 0.5)  # so that a last renewal in flight lands before the first look
    monkeypatch.setattr(run_lock, "LEASE", 0.3)
    with acquire_run_lock(folder):
        pass


def test_a_run_that_raises_frees_the_folder(folder):
    with pytest.raises(ZeroDivisionError), acquire_run_lock(folder):
        print(1 / 0)
    with acquire_run_lock(folder):
        pass


def test_of_two_runs_that_start_together_on_s3_one_is_refused(s3, monkeypatch):
    monkeypatch.setattr(run_lock, "_await_lapse", lambda root, path: {"IfNoneMatch": "*"})  # both saw no claim
    with acquire_run_lock(RunDirectory(s3)), pytest.raises(InputError, match="another run"):
        acquire_run_lock(RunDirectory(s3)).__enter__()


def test_a_folder_that_cannot_be_made_is_refused(tmp_path, s3):
    (tmp_path / "file").touch()
    for root, message in ((f"{tmp_path}/file/run", "cannot be written"), (f"{s3}-gone/run", "no such bucket")):
        with pytest.raises(InputError, match=message):
            acquire_run_lock(RunDirectory(root)).__enter__()
