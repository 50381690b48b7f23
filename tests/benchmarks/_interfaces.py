"""Each command through each interface, on an input and on ten times as much, beside the floor of merely reading it.

usage: _interfaces.py [command] [python] [s3] [job]
`job` starts cluster/local.sh. S3 is moto, in a process that shares the cores. The vision-language model is tiny, so
that what surrounds it shows: training.py and scoring.py time a real one. The browser has its own scripts.
"""

import gzip
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import av
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from rise_ray import api, cli
from rise_ray.config import load_settings
from rise_ray.formats.shards import Index
from rise_ray.pipeline.execution.cluster import Cluster
from rise_ray.run_metadata import RunMetadata
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory
from tests.vlm.tiny import write_model

ROOT, BIN = Path(__file__).resolve().parents[2], Path(sys.executable).parent
SCENE = SceneSettings(seed=4711, layout="wye", drift=0.2, image_size=(1280, 720))
SIZES = (1, 10)
QUESTIONS = 5_000  # in the smaller file to score: about the paper's benchmark
RAW_SECONDS = 0.5  # of one view, in the smaller input to segment
VIDEOS = {f"cam{number}.mp4" for number in range(SCENE.cameras)}
MODEL_SETS = "qa.min_clips=1", "model.pixels=12544", "train.max_steps=null", "predict.max_tokens=16"
figures = {}


@contextmanager
def timed(what, column):
    start = time.monotonic()
    yield
    figures.setdefault(what, {})[column] = seconds = round(time.monotonic() - start, 2)
    print(f"{what}, {column}: {seconds} s", file=sys.__stderr__, flush=True)


def call(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


rise = partial(call, BIN / "rise")


def write_inputs(scene):
    write_scene(SCENE, str(scene))
    site = yaml.safe_load((scene / "manifest.yaml").read_text())["intersections"][0]
    truth, model = pq.read_table(scene / "truth.parquet").to_pylist(), write_model(scene.parent / "tiny")

    def manifest(name, *sites):
        (scene / name).write_text(json.dumps({"intersections": sites}))
        return scene / name

    for size in SIZES:
        recordings = [site["recordings"][0] | {"id": f"r{number}"} for number in range(size)]
        manifest(f"{size}.yaml", site | {"recordings": recordings})
        rows = [row | {"intersection": SCENE.id, "recording": one["id"]} for one in recordings for row in truth]
        pq.write_table(pa.Table.from_pylist(rows), scene / f"{size}.parquet")
        raw = {"id": "raw", "fps": 10, "end": size * RAW_SECONDS, "views": {"cam0": {"video": "cam0.mp4"}}}
        manifest(f"raw{size}.yaml", site | {"recordings": [raw]})
        short = [one | {"end": 6} for one in recordings]
        sides = [site | {"id": split, "split": split, "recordings": short} for split in ("train", "test")]
        settings = load_settings("cpu", sets=[*MODEL_SETS, f"model.name={model}"])
        assert not api.qa(manifest(f"sides{size}.yaml", *sides), scene.parent / f"dataset{size}", settings).failures


def floors(scene):
    with timed("Floor: parse the masks", "python 1"):
        for path in scene.glob("*.jsonl.gz"):
            assert [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    with timed("Floor: decode the videos", "python 1"):
        for path in scene.glob("*.mp4"):
            with av.open(path) as container:
                assert sum(1 for _ in container.decode(video=0)) == SCENE.frame_count


def commands(scene, out, size):
    """Those that need no Ray start with a space, and are not submitted as jobs."""
    manifest = f"{scene}/{size}.yaml"
    stage = [manifest, "--out", out, "--preset", "cpu"]
    return {
        " check": ["check", manifest],
        "segment": ["segment", f"{scene}/raw{size}.yaml", "--out", f"{out}-raw", "--preset", "cpu"],
        "track": ["track", *stage],
        "qa": ["qa", *stage],
        "qa, with nothing to do": ["qa", *stage],
        "report": ["report", out],
        " status": ["status", out],
        " evaluate-tracks": ["evaluate-tracks", manifest, f"{out}/tracks", f"{scene}/{size}.parquet"],
        " export csv": ["export", out, "--to", "csv"],
        " export openlabel": ["export", out, "--to", "openlabel"],
        " export release": ["export", out, "--to", "release", "--version", "1", "--licence", manifest],
        " export llamafactory": ["export", out, "--to", "llamafactory"],
        **{name: [name, f"{out}-model"] for name in ("train", "predict", "score", "benchmark")},
    }


def time_commands(interface, run, folder, root):
    for size in SIZES:
        out, dataset = f"{root}/{interface}{size}", folder / f"dataset{size}"
        for name in files.listing(f"{dataset}/shards"):
            files.write_bytes(f"{out}-model/shards/{name}", (dataset / "shards" / name).read_bytes())
        RunMetadata(settings=api.recorded_settings(dataset)).write(RunDirectory.at(f"{out}-model"))
        for what, arguments in commands(f"{root}/scene", out, size).items():
            if interface != "job" or not what.startswith(" "):
                with timed(what.strip(), f"{interface} {size}"):
                    run(*arguments)


def by_command(folder):
    with timed("--help", "command 1"):
        rise("--help")
    time_commands("command", rise, folder, folder)
    for size in SIZES:
        asked, replies = write_questions(folder / "command1" / "shards", QUESTIONS * size, folder)
        with timed("score --questions", f"command {size}"):
            rise("score", "--questions", asked, "--predictions", replies)
        with timed("Floor: parse the questions", f"python {size}"):
            assert [json.loads(line) for path in (asked, replies) for line in path.open()]
        videos = folder / f"videos{size}"
        for number in range(size):
            shutil.copytree(folder / "scene", videos / str(number), ignore=lambda _, names: set(names) - VIDEOS)
        with timed("init", f"command {size}"):
            rise("init", videos)


def write_questions(shards, count, folder):
    import webdataset

    urls = [f"{shards}/{shard.path}" for shard in Index.read(str(shards)).shards]
    clips = [json.loads(sample["json"]) for sample in webdataset.WebDataset(urls, shardshuffle=False)]
    pool = [question for clip in clips for question in clip["questions"] if question["format"] != "text"]
    questions = [pool[number % len(pool)] | {"id": str(number)} for number in range(count)]
    replies = [{"id": q["id"], "text": json.dumps(q["answer"]).strip('"')} for q in questions]
    for name, rows in (("Q", questions), ("P", replies)):
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder / "Q.jsonl", folder / "P.jsonl"


def by_function(folder):
    """In a process whose Ray is already up, as in a notebook."""

    def run(*arguments):
        with open(os.devnull, "w") as quiet, redirect_stderr(quiet), redirect_stdout(quiet):
            assert not cli.app(list(arguments), standalone_mode=False)

    with Cluster("local") as cluster:
        cluster.start()
        time_commands("python", run, folder, folder)


def on_s3(folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    os.environ.update(AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}", AWS_EC2_METADATA_DISABLED="true")
    os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test", AWS_DEFAULT_REGION="us-east-1")
    with subprocess.Popen([BIN / "moto_server", "-p", str(port)], stderr=subprocess.DEVNULL, stdout=2) as server:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.1)
            files.filesystem("s3://bench").mkdir("s3://bench")
            files.filesystem("s3://bench").put(f"{folder}/scene", "s3://bench/scene", recursive=True)
            time_commands("s3", rise, folder, "s3://bench")
        finally:
            server.terminate()


def as_job(folder):
    os.environ["PATH"] = f"{BIN}:{os.environ['PATH']}"
    with subprocess.Popen([ROOT / "cluster/local.sh"], stdout=subprocess.PIPE, text=True) as cluster:
        try:
            client = cluster.stdout.readline().split()[-1]
            submit = ["bash", "-c", 'source "$0" && exec "$@"', client, "ray", "job", "submit"]
            submit += ["--runtime-env", ROOT / "jobs/runtime-env.yaml", "--"]
            with timed("Floor: a job that does nothing", "job 1"):
                call(*submit, "true")
            time_commands("job", partial(call, *submit, "rise"), folder, folder)
        finally:
            cluster.terminate()


def main(folder, names):
    write_inputs(folder / "scene")  # which also compiles the kernels
    floors(folder / "scene")
    interfaces = {"command": by_command, "python": by_function, "s3": on_s3, "job": as_job}
    for name in names or interfaces:
        interfaces[name](folder)
    print(json.dumps(figures))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:])
