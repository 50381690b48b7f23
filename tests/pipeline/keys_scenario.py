"""A run on SeaweedFS, an S3 server that checks signatures, with a wrong key and then the right one.

usage: python -m tests.pipeline.keys_scenario SCENES FOLDER [OPTIONS]
It leaves a copy of the run in FOLDER/run.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory
from rise_ray.storage.run_lock import acquire_run_lock
from tests.pipeline.helpers import manifests, rise, wait_for
from tests.pipeline.scenario import SECRET, holding_the_secret

OUT = "s3://bucket/run"


def start_seaweed(home):
    """It takes its one user's keys from the environment, as its clients do."""
    os.environ.update(AWS_ENDPOINT_URL="http://127.0.0.1:8333", AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY=SECRET)
    options = f"-ip=127.0.0.1 -dir={home} -volume.max=20 -master.volumeSizeLimitMB=64 -s3"
    subprocess.Popen(["weed", f"-logdir={home}", "server", *options.split()], stderr=subprocess.DEVNULL)

    def is_up():
        with suppress(Exception):
            files.filesystem(OUT).makedirs("s3://bucket", exist_ok=True)
            files.write_bytes("s3://bucket/probe", b"up")
            return True

    wait_for(is_up, pause=1)


def main(scenes, folder, *options):
    start_seaweed(Path(tempfile.mkdtemp(dir=folder)))
    s3, logs = files.filesystem(OUT), tempfile.TemporaryDirectory()
    s3.put(scenes, "s3://bucket/scenes", recursive=True)
    remote = ["qa", *manifests("s3://bucket/scenes"), "--out", OUT, *options]
    for command in (remote, ["qa", *manifests(scenes), "--out", OUT, *options], ["status", OUT]):
        refused = rise(*command, AWS_SECRET_ACCESS_KEY=f"wrong-{SECRET}")
        assert (refused.returncode, "credentials" in refused.stderr) == (2, True), refused.stderr
        assert not [text for text in ("Traceback", SECRET) if text in refused.stdout + refused.stderr]
    with acquire_run_lock(RunDirectory(OUT)):
        assert "another run is using this folder" in rise(*remote).stderr
    assert not files.listing(OUT)  # SeaweedFS keeps the empty folder

    done = rise(*remote, RAY_TMPDIR=logs.name)
    assert done.returncode == 0, done.stdout + done.stderr
    assert SECRET not in done.stdout + done.stderr
    assert not holding_the_secret(logs.name)
    s3.get(OUT, f"{folder}/run", recursive=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
