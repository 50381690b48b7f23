import pytest

from rise_ray.qa.build import build_recording
from rise_ray.qa.settings import QaSettings
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings
from tests.benchmarks._questions import truth


@pytest.fixture(scope="session")
def filmed(tmp_path_factory):
    """Two small junctions with video, by name, with their true tracks."""
    folder, common = tmp_path_factory.mktemp("filmed"), {"cameras": 2, "image_size": (960, 540), "fps": 5}
    scenes = (
        SceneSettings(id="Main & 5th/é.", seed=3, seconds=12, density=1.5, **common),
        SceneSettings(id="tee", seed=4, seconds=4.4, layout="tee", mount="masts", **common),
    )
    return {scene.id: truth(write_scene(scene, str(folder / scene.layout))).in_region() for scene in scenes}


@pytest.fixture(scope="session")
def build():
    def run(scene, folder, keep=(), **settings):
        inputs = scene.footage, scene.tracks, scene.observations, scene.rig
        return build_recording(*inputs, QaSettings(**settings), str(folder), f"{folder}-replies", keep)

    return run
