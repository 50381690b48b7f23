"""The paper's tables from one command."""

import json

import pytest

from rise_ray import api
from rise_ray.formats.shards import read_clips, read_split
from rise_ray.inputs import InputError
from rise_ray.pipeline.execution.executor import InProcessExecutor
from rise_ray.pipeline.session import run_stages
from rise_ray.pipeline.stages.clip_split_ablation import CLIP_SPLIT, list_ablation_models
from rise_ray.run_metadata import RunMetadata
from rise_ray.storage.run_directory import RunDirectory
from tests.vlm.contexts import create_context
from tests.vlm.test_stages import settings_for
from tests.vlm.tiny import write_dataset

MOMENTS = [2] * 8
STAGES = ("train", "predict", "ablation", "score")


@pytest.fixture
def dealt(tiny):
    """Deals a run's samples, and neither tunes nor asks."""
    request = RunMetadata(settings=settings_for(tiny()))
    return lambda folder: run_stages(folder, [CLIP_SPLIT], request, InProcessExecutor(), command="test")["ablation"]


def test_the_other_split_trains_on_held_out_sites_and_asks_what_neither_model_has_seen(dealt, s3):
    folder = RunDirectory.at(f"{s3}/run")
    write_dataset(folder.shards, {"a": MOMENTS}, {"c": MOMENTS})
    assert not dealt(folder).notes
    own = {split: list(read_split(folder.shards, split)) for split in ("train", "test")}
    trained, asked = (list(read_split(folder.path("clip-random/shards"), split)) for split in own)
    assert asked
    assert all(sample in own["test"] and sample not in trained for sample in asked)
    assert all(sample in trained or sample in asked for sample in own["test"])
    assert {sample.clip.intersection for sample in trained} == {"a", "c"}
    assert len(list(read_clips(folder.path("clip-random/shards"), "train"))) == len(trained)


def test_one_moment_gives_a_note_and_a_split_by_clip_is_refused(dealt, tmp_path):
    folder = RunDirectory.at(str(tmp_path))
    write_dataset(folder.shards, {"a": MOMENTS}, {"c": [2]})
    assert "too few moments" in dealt(folder).notes[0]
    write_dataset(folder.shards, {"a": MOMENTS}, {"a": [2]})
    with pytest.raises(InputError, match="holds no intersection out"):
        dealt(folder)


def test_one_command_gives_every_table_and_score_keeps_them(tiny, in_process, tmp_path):
    write_dataset(tmp_path / "shards", {"a": MOMENTS}, {"c": MOMENTS})
    summary = api.benchmark(tmp_path, settings_for(tiny(), "train.max_steps=1", "cluster.max_actors=1"))
    benchmark = json.loads((tmp_path / "reports/scores.json").read_text())["benchmark"]
    assert not summary.failures
    assert [len(benchmark[table]) for table in ("models", "tuning", "frames", "splits")] == [4, 2, 2, 1]
    assert benchmark["splits"][0]["questions"] == 2 * len(list(read_clips(f"{tmp_path}/clip-random/shards", "test")))
    assert "Clip-random against held-out" in summary.tables
    assert api.score(tmp_path).tables == summary.tables
    assert not any(tally.done for tally in api.benchmark(tmp_path).tallies)
    assert not list(tmp_path.glob("clip-random/predictions/*/zero-shot"))
    units = api.status(tmp_path).units
    assert {(unit.stage, unit.state) for unit in units} == {(stage, "done") for stage in STAGES}

    for path in tmp_path.glob("predictions/*/tuned/000.jsonl"):
        path.unlink()
    assert "Clip-random against held-out" not in api.score(tmp_path).tables

    write_dataset(tmp_path / "shards", {"a": MOMENTS}, {"c": MOMENTS[1:]})
    assert list_ablation_models(create_context(RunDirectory.at(str(tmp_path)), api.recorded_settings(tmp_path))) == []
