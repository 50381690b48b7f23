"""`rise track` on two cores against one, and its and `rise qa`'s memory and idle time from 100 recordings to 1,000.

usage: scaling.py [s3://BUCKET/FOLDER]
Start-up is taken out by timing a few recordings and more, and subtracting. Given a new folder on S3, it measures only
memory and idle time, with the inputs and the run there.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import yaml

from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings
from rise_ray.storage import files

SECONDS, FEW, MORE = 60, 2, 10
CLIP = SceneSettings(seconds=4.4, fps=5, cameras=1, image_size=(640, 360))
CITY_FILES = "cam0.mp4", "cam0.masks.jsonl.gz", "priors.json", "signals.csv"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Of the driver, like its memory."""
    peak_mb: float


def repeated(path, count):
    """A manifest with `count` copies of a scene's recording."""
    site = yaml.safe_load(Path(path).read_text())["intersections"][0]
    site["recordings"] = [site["recordings"][0] | {"id": f"r{number}"} for number in range(count)]
    copy = Path(path).with_name(f"{count}.yaml")
    copy.write_text(json.dumps({"intersections": [site]}))
    return copy


def city(scene, folder, count):
    """A manifest of `count` intersections, each with files of its own for one uncalibrated camera, priors and a log."""
    sites, contents = [], {name: files.read_bytes(f"{scene}/{name}") for name in CITY_FILES}
    for number in range(count):
        video, masks, priors, signals = paths = [f"{number}/{name}" for name in CITY_FILES]
        for path, content in zip(paths, contents.values(), strict=True):
            # Trailing zeros make each video distinct, since the same footage may not lie in both splits.
            files.write_bytes(f"{folder}/{path}", content + bytes(number) if path == video else content)
        recording = {
            "id": "r0",
            "fps": CLIP.fps,
            "signals": signals,
            "views": {"cam0": {"video": video, "masks": masks}},
        }
        camera = {"id": "cam0", "image_size": CLIP.image_size}
        sites.append({"id": str(number), "priors": priors, "cameras": [camera], "recordings": [recording]})
    files.write_bytes(f"{folder}/manifest.yaml", json.dumps({"intersections": sites}).encode())
    return f"{folder}/manifest.yaml"


def track(manifest, out, cores=2, stage="track"):
    allowed, start, peak, used = sorted(os.sched_getaffinity(0))[:cores], time.monotonic(), 0, 0.0
    rise = Path(sys.executable).with_name("rise")
    command = [rise, stage, manifest, "--out", out, "--preset", "cpu", "--set", f"cluster.cpus={cores}"]
    with tempfile.TemporaryFile("w+") as log:
        with psutil.Popen(
            command, preexec_fn=lambda: os.sched_setaffinity(0, allowed), stdout=log, stderr=log
        ) as driver:
            while driver.poll() is None:
                peak, used = max(peak, driver.memory_info().rss), sum(driver.cpu_times()[:2])
                time.sleep(0.05)
        log.seek(0)
        assert driver.returncode == 0, log.read()
    return Cost(time.monotonic() - start, used, peak / 1e6)


def tracks(out):
    return [path.read_bytes() for path in sorted(out.glob("tracks/*/*"))]


def cores(scratch):
    scene = write_scene(SceneSettings(seconds=SECONDS, video=False), f"{scratch}/scene")
    track(scene, scratch / "warm")  # compiles the kernels
    rates = {}
    for count in (1, 2):
        few, more = (track(repeated(scene, n), scratch / f"{count}-{n}", count).seconds for n in (FEW, MORE))
        rates[f"frames_per_second_on_{count}"] = (MORE - FEW) * SECONDS * SceneSettings().fps / (more - few)
    assert tracks(scratch / f"1-{MORE}") == tracks(scratch / f"2-{MORE}") != []
    return rates | {"ratio": rates["frames_per_second_on_2"] / rates["frames_per_second_on_1"]}


def recordings(scratch, root):
    write_scene(CLIP, f"{scratch}/small")
    figures = {}
    for count in (100, 1000):
        arguments = city(f"{scratch}/small", f"{root}/in-{count}", count), f"{root}/out-{count}"
        for stage in ("track", "qa"):
            name, (busy, idle) = f"{stage}_{count}", (track(*arguments, stage=stage) for _ in range(2))
            figures |= {f"{name}_driver_mb": busy.peak_mb, f"{name}_seconds": busy.seconds}
            figures |= {f"{name}_idle_seconds": idle.seconds, f"{name}_idle_cpu_seconds": idle.cpu_seconds}
    return figures


def main(scratch, root=None):
    figures = recordings(scratch, root or scratch) | ({} if root else cores(scratch))
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), *sys.argv[1:])
