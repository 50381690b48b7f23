"""Input past each limit of docs/inputs.md is refused by the commands, under a cap on memory and time."""

import gzip
import json
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest

CAPPED = """
import json, resource, sys, time
from typer.testing import CliRunner
import rise_ray.pipeline.preflight, rise_ray.qa.checks, rise_ray.scoring.answers.evaluation
from rise_ray import cli
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (700 << 20),) * 2)
for command in json.loads(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 6, resource.RLIM_INFINITY))
    result = CliRunner().invoke(cli.app, command)
    print(json.dumps([type(result.exception).__name__, f"{result.exception} {result.stderr}"]))
"""
CAMERA = {
    "id": "a",
    "image_size": [64, 48],
    "intrinsics": [[50, 0, 32], [0, 50, 24], [0, 0, 1]],
    "world_to_camera": [[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, -1, 9], [0, 0, 0, 1]],
}


def manifest(side=80, camera=CAMERA, cameras=2, masks="few.jsonl", recording=(), **site):
    views = {name: {"masks": masks} for name in ("0", "1")}
    site = {
        "id": "site",
        "region": {"x": [-side / 2, side / 2], "y": [-side / 2, side / 2]},
        "cameras": [camera | {"id": str(number)} for number in range(cameras)],
        "recordings": [{"id": "r", "fps": 5, "views": views, **dict(recording)}],
    } | site
    return json.dumps({"intersections": [site]})


def mask(number):
    segmentation = {"size": [48, 64], "counts": [0, 48 * 64]}
    return json.dumps({"frame": 0, "id": number, "category": "car", "segmentation": segmentation}) + "\n"


def bomb(text):
    """Gigabytes of it, in a file of megabytes."""
    return gzip.compress(text.encode()) * (2 * 2**30 // len(text))


@pytest.mark.skipif(sys.platform != "linux", reason="reads its memory from /proc")
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    (tmp_path / "few.jsonl").write_text(mask(0))
    (tmp_path / "crowd.jsonl.gz").write_bytes(bomb("".join(map(mask, range(10_000)))))
    (tmp_path / "spaces.gz").write_bytes(bomb(" " * 2**20))
    (tmp_path / "map.osm.gz").symlink_to("spaces.gz")
    (tmp_path / "ids").mkdir()
    (tmp_path / "ids/categories.yaml").write_text("default: car")
    PIL.Image.fromarray(np.arange(48 * 64, dtype=np.uint16).reshape(48, 64)).save(tmp_path / "ids/0.png")
    manifests = [
        ("nested over 32 deep", "a: " + "[\n" * 1_000_000),
        ("those of its aliases", "- &0 [a]\n" + "".join(f"- &{n + 1} [*{n}, *{n}, *{n}]\n" for n in range(60))),
        ("over 1,000,000 values", "intersections: &a [*a]"),
        ("within 400 m", manifest(side=401)),
        ("the limit is 4,000,000", manifest(side=400), "--set", "tracking.voxel=0.2"),
        ("at most 16 items", manifest(cameras=17)),
        ("less than or equal to 16384", manifest(camera=CAMERA | {"image_size": [16_385, 48]})),
        ("too long to name a file", manifest(id="x" * 201)),
        ("less than or equal to 120", manifest(recording={"fps": 121})),
        ("less than or equal to 2678400", manifest(recording={"end": 32 * 86_400})),
        ("crowd.jsonl.gz: frame 0 has over 1,000 masks", manifest(masks="crowd.jsonl.gz")),
        ("ids: frame 0 has over 1,000 masks", manifest(masks="ids")),
        ("line 1: is over 16 MB", manifest(masks="spaces.gz")),
        ("map.osm.gz: is larger than 256 MB", manifest(priors="map.osm.gz")),
        ("spaces.gz: is larger than 16 MB", manifest(priors="spaces.gz")),
        ("spaces.gz: is larger than 16 MB", manifest(recording={"signals": "spaces.gz"})),
        ("spaces.gz: is larger than 16 MB", manifest(), "--config", "spaces.gz"),
    ]
    cases = [("spaces.gz: is larger than 16 MB", ["check", "spaces.gz"])]
    for index, (message, text, *options) in enumerate(manifests):
        (tmp_path / f"{index}.yaml").write_text(text)
        cases.append((message, ["check", f"{index}.yaml", *options]))
    question = {"id": "q", "type": "t", "format": "boxes", "scope": "static", "text": "Where?", "answer": []}
    (tmp_path / "Q.jsonl").write_text(json.dumps(question))
    (tmp_path / "P.jsonl").write_text(json.dumps({"id": "q", "text": "[1," * 1_000_000}))
    score = ["score", "--questions", "Q.jsonl", "--predictions"]
    cases += [("line 1: is over 16 MB", [*score, "spaces.gz"]), ("over 20,000 characters", [*score, "P.jsonl"])]

    command = [sys.executable, "-c", CAPPED, json.dumps([arguments for _, arguments in cases])]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    kinds, messages = zip(*map(json.loads, result.stdout.splitlines()), strict=True)
    assert [(words, said) for (words, _), said in zip(cases, messages, strict=True) if words not in said] == []
    assert set(kinds[:-1]) == {"InputError"}  # one long reply stops no scoring
