"""released/ holds files of a run folder of format version 1, as release 0.1.0 wrote them. Never write them again."""

import shutil
from pathlib import Path

import pytest

from rise_ray import api
from rise_ray.formats.masks import read_masks
from rise_ray.formats.rigs import Rig
from rise_ray.formats.shards import Index, read_split
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.qa.splits import assign_sides
from rise_ray.run_metadata import RunMetadata
from rise_ray.storage.run_directory import RunDirectory


@pytest.fixture
def folder(tmp_path):
    return RunDirectory(str(shutil.copytree(Path(__file__).with_name("released"), tmp_path / "run")))


def test_the_record_and_the_split_open(folder):
    record = RunMetadata.read(folder)
    assert (record.settings.qa.questions_per_sample, record.settings.segmentation.segmenter) == (8, "open")
    sites = [site.model_copy(update={"split": None, "priors": None}) for site in record.manifest.intersections]
    unsplit = record.manifest.model_copy(update={"intersections": sites})
    assert assign_sides(unsplit, folder.split, record.settings.qa.split).intersections == {
        "north": "train",
        "south": "test",
    }


def test_the_shards_open(folder):
    index = Index.read(folder.shards)
    assert (index.questions("train"), index.intersections("test")) == (8, ["south"])
    samples = list(read_split(folder.shards, "test"))
    assert {len(sample.images) for sample in samples} == {5}
    assert sum(len(sample.clip.questions) for sample in samples) == 8


def test_masks_rig_tracks_and_markers_open(folder):
    tracks, seen = Tracks.read(folder.tracks("north", "r0")), Observations.read(folder.observations("north", "r0"))
    assert set(seen.track_id) == set(tracks.track_id) != set()
    assert list(Rig.read(folder.rig("north", "r0")).cameras) == ["cam0", "cam1"]
    assert {mask.segmentation["size"] for mask in read_masks(folder.masks("north", "r0", "cam1"))} == {(144, 256)}
    assert {unit.unit: unit.state for unit in api.status(folder.root).units}["tracks/north/r0"] == "done"
