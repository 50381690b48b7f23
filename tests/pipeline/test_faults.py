"""The quick, seeded subset of test_job.py's faults, on one node."""

import random
import re
import threading

import pytest

from rise_ray import api
from rise_ray.formats.shards import SPLITS, read_split
from rise_ray.inputs import InputError
from rise_ray.storage import files
from tests.pipeline.faulty_s3 import faulty, now_and_then
from tests.pipeline.helpers import DATA, contents, manifests, quick, rewritten, stamps
from tests.pipeline.kill_scenario import done_twice

SEED = 8


@pytest.fixture(scope="module")
def survivor(scenes, model, cluster, s3_server):
    """A run with every input and output on a faulty S3, which lost workers as it tracked, published and asked."""
    root, chance, faults = "s3://survivor", random.Random(SEED), now_and_then(SEED, 0.01)
    files.filesystem(root).mkdir(root)
    files.filesystem(root).put(str(scenes), f"{root}/scenes", recursive=True)
    left = {"work/windows": chance.randrange(4), "work/questions": chance.randrange(4), "observations": 0}
    lock = threading.Lock()

    def decide(request):
        with lock:
            if request.method == "PUT" and (found := re.match(f"/survivor/run/({'|'.join(left)})/", request.path)):
                left[found[1]] -= 1
                if left[found[1]] == -1:
                    request.sender().kill()
                    return "reset"
            return faults(request)

    with faulty(decide) as requests:
        summary = api.qa(manifests(f"{root}/scenes"), f"{root}/run", quick(model))
    assert max(left.values()) < -1
    assert not summary.failures
    assert not done_twice(requests)
    return manifests(f"{root}/scenes"), f"{root}/run"


def test_killed_workers_and_failed_requests_change_no_byte(survivor, finished):
    assert contents(survivor[1], *DATA) == contents(finished.out, *DATA)


@pytest.mark.parametrize("command", [api.segment, api.track, api.qa, api.run, api.pilot])
def test_what_may_not_be_read_is_refused_by_name(scenes, s3, no_workers, command):
    for inputs in (scenes, s3):
        with faulty(lambda request: "denied"), pytest.raises(InputError, match=f"{s3}.*: may not be read.*credentials"):
            command(manifests(inputs), s3, quick())


def test_a_reader_sees_the_old_dataset_until_the_new_one_is_whole(survivor, model, no_workers):
    inputs, out = survivor

    def dataset():
        return [sample for split in SPLITS for sample in read_split(f"{out}/shards", split)]

    old, shards, before = dataset(), contents(out, "shards"), stamps(out)
    for name in ("/shards/test/", "/shards/index.json"):

        def outage(request, name=name):
            return "denied" if request.method == "PUT" and name in request.path else None

        with faulty(outage), pytest.raises(PermissionError):
            api.qa(inputs, out, quick(model, "qa.questions_per_sample=3"))
        assert dataset() == old
    api.qa(inputs, out, quick(model, "qa.questions_per_sample=3"))
    assert dataset() != old
    api.qa(inputs, out, quick(model))
    assert contents(out, "shards") == shards
    assert not [name for name in rewritten(out, before) if not name.startswith("work/bundles/")]
