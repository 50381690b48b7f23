"""`rise status` against what the next run does."""

import os
import uuid

import pytest

from rise_ray import api
from rise_ray.formats.edits import Draft
from rise_ray.formats.shards import read_clips
from rise_ray.formats.verdicts import Place, Review, Verdict
from rise_ray.qa.review.progress import open_log
from rise_ray.storage.run_directory import RunDirectory
from tests.pipeline.helpers import append_byte, list_pending_tasks, manifests, quick


def kinds(units):
    return {unit.split("/")[2] if unit.startswith("predictions") else "adapter" for unit in units}


@pytest.mark.parametrize(("split", "redone"), [("test", {"zero-shot", "tuned"}), ("train", {"adapter", "tuned"})])
def test_an_edit_makes_stale_what_its_own_split_feeds(out, inputs, model, no_workers, split, redone):
    folder, settings = RunDirectory.at(str(out)), quick(model)
    clip = next(read_clips(folder.shards, split))
    log = open_log(folder, Place.at(clip.intersection, clip.recording, clip.camera, clip.start))
    deletion = Verdict(subject=clip.questions[0], question=None)
    log.add(Draft[Review](id=uuid.uuid4().hex, author="Ada", after=[], body=deletion))
    foretold = list_pending_tasks(out, "train", "predict")
    assert (kinds(foretold), list_pending_tasks(out, "shards", "score")) == (redone, {"shards", "report"})
    api.qa(manifests(inputs), out, settings)
    assert list_pending_tasks(out, "train", "predict") == foretold


def test_a_held_out_recording_and_a_deleted_shard_leave_the_adapter(out, inputs, no_workers):
    next(out.glob("shards/train/*.tar")).unlink()
    assert list_pending_tasks(out, "shards", "train", "predict") == {"shards"}
    append_byte(inputs / "south/priors.json")
    assert kinds(list_pending_tasks(out, "train", "predict")) == {"zero-shot", "tuned"}


def test_the_report_is_stale_after_new_predictions(out, no_workers):
    assert not list_pending_tasks(out, "score")
    os.utime(next(out.glob("predictions/*/tuned/*")))
    assert "report: stale: changed: predictions" in str(api.status(out))
    assert str(api.status(out)).endswith(f"Next: `rise report {out}`")
    assert api.report(out)["score"].done == 1
    assert not api.status(out).next
