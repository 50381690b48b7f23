import os
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import yaml

from rise_ray import api, cli
from rise_ray.config import load_settings
from rise_ray.storage import files

ROOT = Path(__file__).resolve().parents[2]
RISE = str(Path(sys.executable).with_name("rise"))
SITES = ("north", "south")
TRACKS = "masks", "rigs", "tracks", "observations"
DATA = (*TRACKS, "shards")
"""The parts of a run folder that come out the same, byte for byte."""
# Two windows a recording, and the least of everything else.
SETS = (
    "windows.seconds=4",
    "windows.overlap=1.2",
    "qa.min_clips=1",
    "qa.questions_per_sample=6",
    "model.pixels=12544",
    "train.max_steps=2",
    "train.batch_questions=4",
    "predict.max_tokens=4",
    "report.overlay_seconds=1",
)


def quick(*sets):
    return load_settings("cpu", sets=[*SETS, *sets])


def options(*sets):
    return ["--preset", "cpu", *(part for one in (*SETS, *sets) for part in ("--set", one))]


def manifests(folder):
    return [f"{folder}/{site}/manifest.yaml" for site in SITES]


def rise(*arguments, **environment):
    command = [RISE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=600)


@contextmanager
def edited(path):
    """The one intersection of a manifest, which is saved afterwards."""
    data = yaml.safe_load(Path(path).read_text())
    yield data["intersections"][0]
    Path(path).write_text(yaml.safe_dump(data))


def contents(folder, *parts):
    """The bytes of every file below some parts of a run folder."""
    paths = [f"{part}/{name}" for part in parts for name in files.listing(f"{folder}/{part}")]
    assert paths
    return {path: files.read_bytes(f"{folder}/{path}") for path in paths}


def stamps(folder):
    return {name: stamp for name, stamp in files.listing(str(folder)).items() if name != "work/claim"}


def append_byte(path):
    """Change the content of `path` in a way that its readers ignore."""
    with open(path, "ab") as file:
        file.write(b"\0" if str(path).endswith((".gz", ".mp4", ".png")) else b" ")


def list_pending_tasks(run_directory, *stage_labels):
    units = api.status(run_directory).units
    return {unit.unit for unit in units if unit.state != "done" and unit.stage in stage_labels}


def invoke_cli(*arguments):
    """Run a command in this process, and return its exit status. An `InputError` is raised."""
    return cli.app(list(map(str, arguments)), standalone_mode=False)


def rewritten(folder, before):
    """The files of a run folder that are new or written again since `stamps`, other than logs."""
    return {
        name for name, stamp in stamps(folder).items() if before.get(name) != stamp and not name.startswith("logs/")
    }


def wait_for(condition, seconds=300, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return found


def rename_cameras(intersection, new_ids):
    for camera in intersection["cameras"]:
        camera["id"] = new_ids.get(camera["id"], camera["id"])
    recording = intersection["recordings"][0]
    recording["views"] = {new_ids.get(camera, camera): view for camera, view in recording["views"].items()}


def parse_suggested_commands(error):
    """Return the arguments of each `rise` command that the message of `error` lists."""
    return [shlex.split(line)[1:] for line in str(error).splitlines() if line.startswith("  rise ")]
