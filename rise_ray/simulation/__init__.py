"""Synthetic intersections with exact ground truth, for the demo and the tests.

Entry points:

- `scene.write_scene`: simulates the scene that a `settings.SceneSettings` describes, and writes its files.
- `demo.get_demo_scenes`: the settings of the scenes of `rise demo`.

`world` combines the road (`layout`), the `static_objects` and the `traffic`. `rig` mounts the cameras, whose masks and
videos come from `noisy_segmenter` and `video_renderer`. Both draw `meshes` with the `rasterizer`.
"""
