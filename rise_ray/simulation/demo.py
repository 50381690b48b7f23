"""The intersections of `rise demo`."""

from rise_ray.simulation.settings import SceneSettings


def get_demo_scenes() -> list[SceneSettings]:
    """Return the settings of two training scenes and one test scene."""
    defaults = SceneSettings(seconds=20, image_size=(960, 540), drift=0.2, reckless=0.3, vulnerable=1.5).model_dump()
    scene_overrides = [
        {"id": "market-cross", "split": "train", "seed": 1, "layout": "crossroads", "mount": "corners"},
        {"id": "station-tee", "split": "train", "seed": 2, "layout": "tee", "mount": "masts", "cameras": 3},
        {"id": "harbour-skew", "split": "test", "seed": 3, "layout": "skewed", "mount": "corners"},
    ]
    return [SceneSettings.model_validate(defaults | overrides) for overrides in scene_overrides]
