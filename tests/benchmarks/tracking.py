"""Tracking against the stated baseline on one core: frames a second, accuracy, and memory from one minute to ten.

usage: tracking.py [SCENE_FOLDER...]

A scene has manifest.yaml, masks and truth.parquet. With none named, it takes those beside the checkout, or simulates
four. Our time runs from the mask files to finished tracks, with the rig's refinement and the voxels' projection.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import _baseline
import numpy as np
import psutil
import yaml
from _scenes import figures, scene_folders, tracked

from rise_ray.recordings.manifest import read_manifest
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings

STRIDE = 5  # the baseline is timed on every fifth frame: it treats each frame alone
TARGETS = {"MOTA": 95, "IDF1": 95, "MOTP": 84, "MOTA_all": 88}


def largest_process(manifest):
    """Peak megabytes of the largest Ray worker or driver of `rise track`: resident, and without shared pages.

    Those are libraries, and whatever part of Ray's object store the process has ever touched.
    """
    command = [Path(sys.executable).with_name("rise"), "track", manifest, "--out", f"{manifest}.run"]
    peak = np.zeros(2)
    with psutil.Popen([*command, "--preset", "cpu"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None:
            try:
                workers = [child for child in run.children(recursive=True) if child.name().startswith("ray::")]
                for memory in (process.memory_info() for process in (run, *workers)):
                    peak = np.maximum(peak, (memory.rss, memory.rss - memory.shared))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.05)
    assert run.returncode == 0
    return {"resident": round(peak[0] / 1e6), "own": round(peak[1] / 1e6)}


def memories(folder):
    """For ten minutes, and for the first and the last of them alone. The traffic grows, and ends in a jam."""
    manifest = Path(write_scene(SceneSettings(seconds=600, video=False, drift=0.2), str(folder)))
    data, found = yaml.safe_load(manifest.read_text()), {}
    for name, start, end in (("first_minute", 0, 60), ("last_minute", 540, 600), ("ten_minutes", 0, 600)):
        data["intersections"][0]["recordings"][0].update(start=start, end=end)
        (folder / f"{name}.yaml").write_text(json.dumps(data))
        found[f"megabytes_{name}"] = largest_process(folder / f"{name}.yaml")
    return found


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folders = scene_folders(sys.argv[1:], scratch)
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(cores)})
        tracked(folders[0])  # compiles the kernels
        rows = []
        for folder in folders:
            start = time.perf_counter()
            tracks = tracked(folder).tracks
            rate = (np.ptp(tracks.frame) + 1) / (time.perf_counter() - start)
            baseline = _baseline.track(read_manifest(f"{folder}/manifest.yaml").intersections[0], STRIDE)[1]
            rows.append(figures(folder, tracks) | {"fps": rate, "baseline_fps": baseline, "ratio": rate / baseline})
            print(folder.name, json.dumps({name: round(value, 3) for name, value in rows[-1].items()}), flush=True)
        os.sched_setaffinity(0, cores)
        memory = memories(Path(scratch, "long"))
    mean = {name: round(float(np.mean([row[name] for row in rows])), 3) for name in rows[0]}
    ratio = sum(1 / row["baseline_fps"] for row in rows) / sum(1 / row["fps"] for row in rows)
    accurate = all(mean[name] >= least for name, least in TARGETS.items()) and min(row["MOTA"] for row in rows) >= 90
    print(json.dumps(mean | memory | {"accurate": accurate, "ratio": round(ratio, 1)}))
    return 0 if accurate else 1


if __name__ == "__main__":
    sys.exit(main())
