"""Jobs on a head and two workers, with their data on a faulty S3, lose an actor, a node and the driver in each stage.

usage: python -m tests.pipeline.kill_scenario SEED SCENES COPY [OPTIONS]
A process dies while S3 holds one of its requests, so each kill falls within a unit of work. The run folder is left in
COPY.
"""

import json
import os
import random
import re
import subprocess
import sys
import threading
from collections import Counter

import psutil

from rise_ray.storage import files
from tests.pipeline.faulty_s3 import faulty, now_and_then
from tests.pipeline.helpers import manifests
from tests.pipeline.scenario import kill_tree, local_cluster, serve_s3

OUT = "s3://bucket/run"
ALL = ("actor", "node", "driver")
KILLS = {  # in the order of the work
    "PUT work/segments/": ALL,
    "PUT work/windows/": ALL,
    "PUT observations/": ("actor",),
    "PUT work/questions/": ALL,
    "PUT shards/index.json": ("driver",),
    r"PUT work/training/.*\.pt": ALL,
    "GET shards/test/": ALL,
    "PUT reports/recordings/": ALL,
    "PUT reports/index.html": ("driver",),
}
FAULTY = 0.01  # the share of requests that fail


class Killer:
    def __init__(self, seed):
        self.left = [(pattern, victim) for pattern, victims in KILLS.items() for victim in victims]
        self.driver_killed = False
        self._chance, self._faults = random.Random(seed), now_and_then(seed, FAULTY)
        self._lock, self._recovered, self._timed_out = threading.Lock(), False, set()

    def __call__(self, request):
        name = f"{request.method} {request.path.removeprefix('/bucket/run/')}"
        with self._lock:
            stage = re.match(r"PUT work/markers/(segments|windows|questions|adapters|predictions|overlays)/", name)
            if stage and stage[1] not in self._timed_out:
                self._timed_out.add(stage[1])
                return "time-out"
            if self.left and not self.driver_killed and re.match(self.left[0][0], name):
                pattern, victim = self.left[0]
                sender = request.sender()
                by_worker = sender.name().startswith("ray::")
                if by_worker and not self._recovered:  # work must go on after each kill, before the next
                    self._recovered = True
                    return None
                if by_worker or KILLS[pattern] == ("driver",):
                    print(f"KILL: the {victim}, at {name}", flush=True)
                    self._kill(victim, sender)
                    self.left, self._recovered = self.left[1:], False
                    return self._chance.choice(["reset", "answer lost"])
            return self._faults(request)

    def _kill(self, victim, sender):
        if victim == "actor":
            sender.kill()
        elif victim == "node":  # another takes its place, as a spot machine's does
            node = next(parent for parent in sender.parents() if "--block" in parent.cmdline())
            command, environment = node.cmdline(), node.environ()
            kill_tree(node)
            subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
        else:
            programs = psutil.process_iter(["cmdline"])
            (driver,) = [p for p in programs if "".join((p.info["cmdline"] or [])[1:2]).endswith("/rise")]
            driver.kill()
            self.driver_killed = True


def markers_written(requests):
    found = (r for r in requests if r.method == "PUT" and "/work/markers/" in r.path and r.fault is None)
    return [(request.path, json.loads(request.body)) for request in found]


def done_twice(requests):
    counts = Counter(path for path, marker in markers_written(requests) if marker["key"])
    return [path for path, count in counts.items() if count > 1]


def main(seed, scenes, copy, *options):
    serve_s3()
    os.environ.update(RAY_health_check_period_ms="1000")  # so that a dead node is missed in seconds
    s3, killer = files.filesystem(OUT), Killer(int(seed))
    s3.mkdir("s3://bucket")
    s3.put(scenes, "s3://bucket/scenes", recursive=True)
    inputs = [*manifests("s3://bucket/scenes"), "--out", OUT, *options]
    with local_cluster() as submit:
        with faulty(killer) as requests:
            for job in (["dataset", *inputs], ["train", OUT], ["benchmark", OUT]):
                while submit(*job):
                    assert killer.driver_killed, "a job failed that had its driver"
                    killer.driver_killed = False
        with faulty() as idle:
            assert submit("pipeline", *inputs) == 0
    s3.get(OUT, copy, recursive=True)
    print(Counter(request.fault for request in requests))
    assert not killer.left
    markers = markers_written(requests)
    assert not [(path, marker["failure"]) for path, marker in markers if marker["failure"]]
    assert not (twice := done_twice(requests)), twice
    assert not markers_written(idle)


if __name__ == "__main__":
    main(*sys.argv[1:])
