import shutil
from types import SimpleNamespace

import pytest

from rise_ray import api
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings
from tests.pipeline.helpers import SITES, manifests, quick
from tests.vlm.tiny import write_model


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A folder with two short simulated junctions: one to train on, and one held out."""
    folder = tmp_path_factory.mktemp("scenes")
    for seed, (site, split) in enumerate(zip(SITES, ("train", "test"), strict=True)):
        scene = SceneSettings(id=site, split=split, seed=seed, seconds=8, fps=5, cameras=3, image_size=(640, 360))
        write_scene(scene, str(folder / site))
    return folder


@pytest.fixture
def inputs(scenes, tmp_path):
    """A copy of the scenes to spoil. It keeps the files' times, so a finished run is as true of it."""
    return shutil.copytree(scenes, tmp_path / "inputs")


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return f"model.name={write_model(tmp_path_factory.mktemp('models') / 'tiny')}"


@pytest.fixture(scope="session")
def finished(scenes, model, cluster, tmp_path_factory):
    """Every stage, run once on two CPUs with a tiny model."""
    out = tmp_path_factory.mktemp("finished")
    return SimpleNamespace(out=out, summary=api.run(manifests(scenes), out, quick(model)))


@pytest.fixture
def out(finished, inputs, model, tmp_path, in_process):
    """A copy of the finished run, which records the copy of its inputs. Later commands use the in-process executor."""
    copy = shutil.copytree(finished.out, tmp_path / "out")
    api.run(manifests(inputs), copy, quick(model))
    return copy
