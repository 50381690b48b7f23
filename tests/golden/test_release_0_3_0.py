"""Comparisons with release 0.3.0, which wrote release_0_3_0.json and release_0_3_0.tar.xz. Never regenerate them.

The archive has simulated inputs and their run directory, with a segmented view, an adapter, and edits to priors,
tracks and questions. The JSON file has that run's values before any edit.
"""

import json
import shutil

import pytest

from rise_ray import api
from rise_ray.formats.shards import read_split
from rise_ray.inputs import InputError
from rise_ray.storage.cache_key import CacheKey, compute_hash
from tests.golden import definition
from tests.golden.definition import collect_values, get_manifest_paths, load_golden_settings
from tests.model_hub import publish_model
from tests.pipeline.helpers import (
    contents,
    edited,
    invoke_cli,
    parse_suggested_commands,
    rename_cameras,
    rewritten,
    rise,
    stamps,
)

RESULT_DIRECTORIES = ("masks", "rigs", "tracks", "observations", "shards", "adapters", "predictions", "reviews")
MIGRATED_KEY_PARTS = {"adapters": ["settings"], "tuned": ["adapter"]}
"""Release 0.3.0 left `train.spell_choices` out of an adapter's key."""


def list_executed_stages(summary):
    return [result.stage for result in summary.tallies if result.done]


def test_new_run_has_the_golden_keys_shards_and_question_ids(golden_root, in_process):
    summary = api.run(get_manifest_paths(golden_root), golden_root / "new", load_golden_settings())
    assert not summary.failures
    actual = collect_values(golden_root / "new")
    expected = json.loads(definition.VALUES_PATH.read_text())
    assert actual["question_ids"] == expected["question_ids"]
    assert actual["shard_checksums"] == expected["shard_checksums"]
    assert actual["marker_keys"].keys() == expected["marker_keys"].keys()
    for name, text in expected["marker_keys"].items():
        migrated = [part for word, parts in MIGRATED_KEY_PARTS.items() if word in name.split("/") for part in parts]
        assert CacheKey.deserialize(actual["marker_keys"][name]).diff(CacheKey.deserialize(text)) == migrated, name
        assert migrated or actual["marker_keys"][name] == text


def test_old_run_directory_opens_whole_without_a_write(golden_root, no_workers):
    run = golden_root / "run"
    before = stamps(run)
    status = api.status(run)
    assert {unit.state for unit in status.units} == {"done"}
    assert {unit.stage for unit in status.units} >= {"segment", "train", "predict", "score"}
    assert not status.notes + status.unapplied
    assert api.evaluate_reviewed_tracks(run).frames == 1
    assert {len(sample.images) for sample in read_split(str(run / "shards"), "test")} == {5}
    assert api.export_llamafactory(run, golden_root / "export")
    assert stamps(run) == before


@pytest.mark.parametrize("first_command", ["run", "train", "report"])
def test_old_run_directory_is_up_to_date(golden_root, no_workers, first_command):
    run = golden_root / "run"
    results = contents(run, *RESULT_DIRECTORIES)
    if first_command != "run":
        assert not list_executed_stages(getattr(api, first_command)(run))
    summary = api.run(get_manifest_paths(golden_root), run)
    assert not list_executed_stages(summary)
    assert summary["track"].result.endswith("with 2 edits")
    assert contents(run, *RESULT_DIRECTORIES) == results
    before = stamps(run)
    api.run(get_manifest_paths(golden_root), run)
    assert not rewritten(run, before)


def test_upgrade_with_copied_inputs_repeats_nothing(golden_root, no_workers):
    shutil.copytree(golden_root / "inputs", golden_root / "copy/inputs", copy_function=shutil.copy)
    assert not list_executed_stages(api.run(get_manifest_paths(golden_root / "copy"), golden_root / "run"))


def test_upgrade_pins_the_commits_that_made_the_results(golden_root, hub_directory, no_workers):
    commits = {definition.SEGMENTER_NAME: definition.SEGMENTER_COMMIT, definition.MODEL_NAME: definition.MODEL_COMMIT}
    for name, commit in commits.items():
        publish_model(hub_directory, name, "0" * 40, next(hub_directory.glob(f"*/snapshots/{commit}")))
    assert not list_executed_stages(api.run(get_manifest_paths(golden_root), golden_root / "run"))
    assert api.recorded_settings(golden_root / "run").revisions == commits


def test_upgrade_keeps_the_checkpoint_of_interrupted_training(golden_root, no_workers):
    marker_path = golden_root / "run/work/markers/adapters/tiny-vlm.json"
    checkpoint_directory = golden_root / "run/work/training/tiny-vlm"
    checkpoint_directory.mkdir(parents=True)
    (checkpoint_directory / f"{compute_hash(json.loads(marker_path.read_text())['key'])}.pt").write_text("state")
    api.qa(get_manifest_paths(golden_root), golden_root / "run")
    new_name = f"{compute_hash(json.loads(marker_path.read_text())['key'])}.pt"
    assert (checkpoint_directory / new_name).read_text() == "state"
    assert len(list(checkpoint_directory.iterdir())) == 2


def test_old_run_directory_opens_from_the_command_line(golden_root, hub_directory):
    result = rise("status", golden_root / "run", "--json", HF_HUB_CACHE=str(hub_directory), HF_HUB_OFFLINE="1")
    assert {unit["state"] for unit in json.loads(result.stdout)["units"]} == {"done"}


def test_upgrade_keeps_an_adapter_whose_settings_a_later_command_reset(golden_root, no_workers):
    path = golden_root / "run/run.json"
    path.write_text(path.read_text().replace('"max_steps": 2', '"max_steps": 40'))
    api.qa(get_manifest_paths(golden_root), golden_root / "run")
    assert api.train(golden_root / "run", load_golden_settings())["train"].kept == 1


def test_upgrade_looks_for_a_commit_again_if_it_was_not_found(golden_root, hub_directory, no_workers):
    snapshot = next(hub_directory.glob(f"*/snapshots/{definition.SEGMENTER_COMMIT}"))
    moved = shutil.move(snapshot, golden_root / "snapshot")
    api.train(golden_root / "run")
    for commit in (definition.SEGMENTER_COMMIT, "0" * 40):
        publish_model(hub_directory, definition.SEGMENTER_NAME, commit, moved)
    assert not list_executed_stages(api.run(get_manifest_paths(golden_root), golden_root / "run"))


def test_exchanged_cameras_are_mapped_once_in_an_old_run_directory(golden_root, in_process):
    paths = get_manifest_paths(golden_root)
    with edited(paths[0]) as intersection:
        rename_cameras(intersection, {"cam0": "cam1", "cam1": "cam0"})
    with pytest.raises(InputError) as error:
        api.segment(paths, golden_root / "run")
    for command in parse_suggested_commands(error.value):
        invoke_cli(*command)
    assert api.track(paths, golden_root / "run")["track"].result.endswith("with 2 edits")
