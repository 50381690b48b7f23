"""Fills Numba's cache, by simulating and tracking one small scene."""

import tempfile

from rise_ray import api
from rise_ray.config import load_settings
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        scene = SceneSettings(seconds=8, fps=5, image_size=(640, 360), occluders="unmarked")
        manifest_path = write_scene(scene, f"{directory}/scene")
        settings = load_settings("cpu", sets=["windows.seconds=4", "qa.min_clips=1"])
        summary = api.qa(manifest_path, f"{directory}/run", settings, address="in-process")
        assert not summary.failures, summary
