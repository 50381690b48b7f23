"""Samples read a second by `ShardStream`, against `ray.data.read_webdataset`, from local shards.

Both hand one process every sample's JPEG files and parsed questions. Ours also shuffles. Ray's start is not timed,
and each side has the best of three epochs.
"""

import json
import logging
import tempfile
import time
import zlib
from dataclasses import replace

import ray.data
from _clips import simulated_samples

from rise_ray.formats.questions import OBSERVED_FRAMES
from rise_ray.formats.shards import Index, write_shard
from rise_ray.pipeline.execution.cluster import Cluster
from rise_ray.vlm.stream import ShardStream

SHARDS, SAMPLES_PER_SHARD = 16, 100


def ours(folder, index):
    return ((sample.key, sample.images, sample.clip.questions) for sample in ShardStream(folder))


def theirs(folder, index):
    dataset = ray.data.read_webdataset([f"{folder}/{shard.path}" for shard in index.shards], decoder=None)
    for row in dataset.iter_rows():
        images = [row[f"{frame}.jpg"] for frame in range(OBSERVED_FRAMES)]
        yield row["__key__"], images, json.loads(row["json"])["questions"]


def epoch(samples):
    start = time.perf_counter()
    seen = [(key, [zlib.crc32(image[-256:]) for image in images], len(asked)) for key, images, asked in samples]
    return time.perf_counter() - start, sorted(seen)


def main(folder):
    views = simulated_samples(f"{folder}/scene")
    groups = (
        [replace(views[number % len(views)], key=f"{shard}_{number}") for number in range(SAMPLES_PER_SHARD)]
        for shard in range(SHARDS)
    )
    index = Index(shards=[write_shard(folder, "train", samples) for samples in groups])
    index.write(folder)
    seconds, seen = min(epoch(ours(folder, index)) for _ in range(3))
    with Cluster("local") as cluster:
        cluster.start()
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        ray.data.DataContext.get_current().enable_progress_bars = False
        ray_seconds, ray_seen = min(epoch(theirs(folder, index)) for _ in range(3))
    assert seen == ray_seen
    assert len({key for key, _, _ in seen}) == len(seen) == SHARDS * SAMPLES_PER_SHARD
    rates = {"samples_per_second": len(seen) / seconds, "ray_samples_per_second": len(seen) / ray_seconds}
    megabytes = sum(shard.size for shard in index.shards) / 1e6
    print(json.dumps({"megabytes": megabytes, **rates, "ratio": ray_seconds / seconds}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
