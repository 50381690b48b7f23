"""Reading a window's tracking features, with the voxel look-up in torch against the same in Numba on one CPU core.

This is the only part that uses `rise_ray.tracking`.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from rise_ray.formats.masks import ViewMasks, WindowMasks, read_masks
from rise_ray.formats.rigs import Rig
from rise_ray.recordings.manifest import read_manifest
from rise_ray.recordings.windows import Window
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings
from rise_ray.tracking.features.window_features import FeatureExtractor
from rise_ray.tracking.settings import TrackingSettings
from scripts.gpu_benchmarks.measurement import measure_call
from scripts.gpu_benchmarks.results import BenchmarkContext, BenchmarkResult


def benchmark_voxel_lookup(context: BenchmarkContext) -> Iterator[BenchmarkResult]:
    scene = SceneSettings(
        video=False,
        occluders="unmarked",
        seconds=10 if context.is_full_size else 0.5,
        image_size=(1920, 1080) if context.is_full_size else (320, 180),
    )
    (intersection,) = read_manifest(write_scene(scene, str(context.directory / "scene"))).intersections
    frames = range(scene.frame_count)
    views = {
        camera: ViewMasks(np.array(frames) / scene.fps, list(read_masks(view.masks)))
        for camera, view in intersection.recordings[0].views.items()
    }
    masks = WindowMasks(Window(frames, frames, scene.fps), views)
    torch_device = "cuda" if context.is_full_size else "cpu:0"  # exactly "cpu" selects Numba

    for voxel_size in (0.4, 0.2) if context.is_full_size else (0.4,):
        labels = []
        measurements = []
        for device in (torch_device, "cpu"):
            extractor = FeatureExtractor(intersection, Rig.of(intersection), TrackingSettings(voxel=voxel_size), device)
            labels.append(extractor.extract_features(masks).signatures.labels)  # also the warm-up
            measurements.append(
                measure_call(device, partial(extractor.extract_features, masks), len(frames), repeat_count=5)
            )
        if not labels[0].size or not np.array_equal(*labels):
            raise AssertionError(f"At {voxel_size} m, the labels of torch and Numba are empty or differ")
        yield BenchmarkResult(
            workload=f"Voxel look-up, {voxel_size} m",
            unit="four-view frames/s",
            product=measurements[0],
            plain=measurements[1],
            check="equal labels",
        )
