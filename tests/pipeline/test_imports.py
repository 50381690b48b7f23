import random
import tracemalloc

import pytest

from rise_ray import api
from rise_ray.formats.masks import Mask
from rise_ray.inputs import InputError
from rise_ray.pipeline.tasks import import_masks
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings
from tests.pipeline.helpers import quick


def mask(frame, number=0):
    return Mask(frame, number, "car", {"size": (1, 1), "counts": f"{frame:0300d}"})


def test_masks_in_any_order_come_out_sorted(monkeypatch):
    monkeypatch.setattr(import_masks, "MAX_BUFFERED_MASKS", 70)
    masks = [mask(frame, number) for frame in range(400, 1300, 3) for number in range(2)]
    chunks = dict(import_masks.sort_into_chunks(random.Random(0).sample(masks, len(masks))))
    assert list(chunks) == [0, 1, 2, 3, 4]
    assert [one for chunk in chunks.values() for one in chunk] == masks
    assert all(one.frame // import_masks.CHUNK_FRAMES == index for index, chunk in chunks.items() for one in chunk)


def test_memory_does_not_grow_with_the_recording(monkeypatch):
    monkeypatch.setattr(import_masks, "MAX_BUFFERED_MASKS", 500)

    def peak(frames):
        tracemalloc.start()
        try:
            assert sum(len(chunk) for _, chunk in import_masks.sort_into_chunks(map(mask, range(frames)))) == frames
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(10_000) < 1.5 * peak(1_000)


def test_a_recording_of_empty_masks_alone_is_refused(in_process, tmp_path):
    path = write_scene(SceneSettings(seconds=1, density=0, faults=0, image_size=(64, 36), video=False), str(tmp_path))
    with pytest.raises(InputError, match="no mask lies between"):
        api.track(path, tmp_path / "out", quick())


def test_a_knocked_camera_is_named_in_the_summary(in_process, tmp_path):
    path = write_scene(SceneSettings(seconds=20, knocked=3, video=False), str(tmp_path))
    assert "camera 'cam0' has moved" in str(api.track(path, tmp_path / "out", quick("windows.seconds=30")))
