"""Extracts one window's features, and solves it."""

import copy

from rise_ray.formats.rigs import Rig
from rise_ray.pipeline.stage import TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.windows import WindowInput
from rise_ray.pipeline.tasks.masks import read_window_masks
from rise_ray.tracking.features.window_features import FeatureExtractor
from rise_ray.tracking.window import solve_window


class WindowFeatureWorker:
    """Keeps the voxel projections of the last recording's rig."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._extractors: dict[str, FeatureExtractor] = {}

    def __call__(self, task_input: WindowInput) -> WindowInput:
        recording = task_input.recording
        if recording.name not in self._extractors:
            rig = Rig.read(recording.directory.rig(*recording.ids))
            extractor = FeatureExtractor(recording.intersection, rig, recording.settings.tracking, self._device)
            self._extractors = {recording.name: extractor}
        features = self._extractors[recording.name].extract_features(read_window_masks(recording, task_input.window))
        return copy.replace(task_input, features=features)


def write_window_tracks(task_input: WindowInput) -> TaskOutput[TaskMetadata]:
    assert task_input.features is not None
    path = task_input.get_path()
    solve_window(task_input.features, task_input.recording.settings.tracking).write_npz(path)
    return TaskOutput([path], TaskMetadata())
