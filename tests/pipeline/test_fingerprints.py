"""Work follows the content of its inputs, and the pinned revisions of its models."""

import os
import random
import shutil

import pytest

from rise_ray import api
from rise_ray.config import load_settings
from rise_ray.inputs import InputError
from rise_ray.pipeline.fingerprints import FingerprintStore, HashingPolicy
from rise_ray.recordings.manifest import View
from rise_ray.storage import content_hash, files
from rise_ray.storage.run_directory import RunDirectory
from tests.golden import definition
from tests.golden.conftest import golden_root, hub_directory, tiny, tiny_sam3  # noqa: F401
from tests.model_hub import publish_model
from tests.pipeline.helpers import contents, edited, list_pending_tasks, manifests, quick

NEW_COMMIT = "3" * 40


def count_executed_tasks(summary):
    return sum(result.done for result in summary.tallies)


def test_touched_copied_and_uploaded_inputs_keep_all_work(out, inputs, s3, tmp_path, no_workers):
    for path in inputs.rglob("*"):
        os.utime(path)
    assert not list_pending_tasks(out, "segment", "track", "qa", "shards", "train", "predict", "overlays")
    assert not count_executed_tasks(api.run(manifests(inputs), out))
    copy = shutil.copytree(inputs, tmp_path / "copy", copy_function=shutil.copy)
    files.filesystem(s3).put(str(inputs), f"{s3}/inputs", recursive=True)
    shutil.rmtree(inputs)
    for location in (copy, f"{s3}/inputs"):
        assert not count_executed_tasks(api.run(manifests(location), out))


def test_moved_inputs_are_opened_at_their_new_paths(out, inputs, tmp_path):
    assert not api.qa(manifests(inputs), out, quick("qa.min_clips=2")).failures
    expected = contents(out, "shards")
    shutil.rmtree(out / "work/questions")
    summary = api.qa(manifests(shutil.move(inputs, tmp_path / "moved")), out)
    assert summary["qa"].done == 2
    assert contents(out, "shards") == expected


@pytest.mark.parametrize(("name", "is_sampled"), [("a.mp4", True), ("masks.jsonl", False), ("priors.osm", False)])
def test_one_changed_byte_of_a_large_file_is_found_unless_it_is_sampled(tmp_path, monkeypatch, name, is_sampled):
    monkeypatch.setattr(content_hash, "MAX_UNSAMPLED_BYTES", 1000)
    monkeypatch.setattr(content_hash, "SAMPLE_BLOCK_BYTES", 10)
    store = FingerprintStore(RunDirectory(str(tmp_path)), HashingPolicy.ALWAYS)
    original = random.Random(0).randbytes(10_000)

    def get_fingerprint(changed_offset, modification_time):
        content = bytearray(original)
        if changed_offset is not None:
            content[changed_offset] ^= 1
        path = tmp_path / name
        path.write_bytes(content)
        os.utime(path, (modification_time, modification_time))
        return (
            store.fingerprint_frames("slot", View(video=str(path)))
            if is_sampled
            else store.fingerprint_file("slot", str(path))
        )

    first = get_fingerprint(None, 1)
    assert len({first, get_fingerprint(0, 2), get_fingerprint(-1, 1)}) == 3
    assert (get_fingerprint(100, 4) == first) == is_sampled
    assert get_fingerprint(None, 5) == first


@pytest.mark.parametrize("splits", [("train", "test"), (None, None)])
def test_same_footage_in_both_splits_is_refused(inputs, tmp_path, no_workers, splits):
    copy = shutil.copytree(inputs / "north", inputs / "copy", copy_function=shutil.copy) / "manifest.yaml"
    paths = [manifests(inputs)[0], copy]
    for path, name, split in zip(paths, ("north", "copy"), splits, strict=True):
        with edited(path) as intersection:
            intersection.update(id=name, split=split)
    for command in (api.check, lambda paths: api.qa(paths, tmp_path / "out", quick())):
        with pytest.raises(InputError, match="same footage"):
            command(paths)
    for path in paths:
        with edited(path) as intersection:
            intersection["split"] = "train"
    assert "copy: ok" in str(api.check(paths))


def test_new_hub_commit_changes_nothing_until_it_is_requested(golden_root, hub_directory, in_process):  # noqa: F811
    paths = definition.get_manifest_paths(golden_root)
    run = golden_root / "run"
    api.run(paths, run)
    for name in (definition.SEGMENTER_NAME, definition.MODEL_NAME):
        source = next(hub_directory.glob(f"models--{name.replace('/', '--')}/snapshots/*"))
        publish_model(hub_directory, name, NEW_COMMIT, source)
        for weights in source.with_name(NEW_COMMIT).glob("*.safetensors"):
            weights.write_text("loading this commit fails")
    assert not count_executed_tasks(api.run(paths, run, definition.load_golden_settings()))

    shutil.rmtree(run / "work/segments")
    shutil.rmtree(run / "masks/north/r1")
    shutil.rmtree(run / "predictions")
    summary = api.run(paths, run)
    assert (summary["segment"].done, summary["train"].kept, summary.failures) == (1, 1, {})

    latest = load_settings(api.recorded_settings(run), sets=[f"revisions={{{definition.SEGMENTER_NAME}: main}}"])
    assert list(api.segment(paths, run, latest).failures) == ["masks/north/r1"]
    assert api.recorded_settings(run).revisions == {
        definition.SEGMENTER_NAME: NEW_COMMIT,
        definition.MODEL_NAME: definition.MODEL_COMMIT,
    }
