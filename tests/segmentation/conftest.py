"""Devices, tiny random-weight models and synthetic frames."""

from contextlib import nullcontext

import numpy as np
import pytest

from rise_ray.recordings.manifest import Camera, Intersection
from rise_ray.recordings.timeline import Picture
from rise_ray.segmentation.region import image_region


@pytest.fixture(params=["cpu", "cuda", pytest.param("pretend", marks=pytest.mark.slow)])
def device(request):
    """Each of torch's devices, and a stand-in for a GPU."""
    import torch

    from tests.segmentation.pretend_cuda import pretend_cuda

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    with pretend_cuda() if request.param == "pretend" else nullcontext():
        yield "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture(scope="session")
def site():
    """Makes an intersection with one camera."""

    def make(**camera):
        recordings = [{"id": "r", "fps": 5, "views": {"c": {"video": "unused.mp4"}}}]
        region = {"x": (-30, 30), "y": (-30, 30)}
        return Intersection(id="i", region=region, cameras=[Camera(id="c", **camera)], recordings=recordings)

    return make


@pytest.fixture(scope="session")
def flat_region(site):
    """The region of an uncalibrated camera of 320 x 160 pixels."""
    intersection = site(image_size=(320, 160))
    return image_region(intersection, intersection.cameras[0])


@pytest.fixture(scope="session")
def paint():
    """Makes a picture of a noisy grey road, with a box of each given colour."""

    def make(frame, boxes, fps=5, size=(320, 160)):
        image = np.random.default_rng(frame).integers(117, 124, (size[1], size[0], 3), np.uint8)
        for colour, box in boxes.items():
            x1, y1, x2, y2 = np.maximum(np.round(box), 0).astype(int)
            image[y1:y2, x1:x2] = colour
        return Picture(frame, frame / fps, image)

    return make


@pytest.fixture(scope="session")
def tiny_sam3(tmp_path_factory):
    from tests.segmentation.tiny_models import write_tiny_sam3

    return write_tiny_sam3(tmp_path_factory.mktemp("sam3"))


@pytest.fixture(scope="session")
def tiny_sam2(tmp_path_factory):
    from tests.segmentation.tiny_models import write_tiny_sam2

    return write_tiny_sam2(tmp_path_factory.mktemp("sam2"))


@pytest.fixture(scope="session")
def tiny_detector(tmp_path_factory):
    """A function from a detector family to the directory of its tiny model."""
    from tests.segmentation.tiny_models import write_tiny_detector

    return lambda family: write_tiny_detector(tmp_path_factory.mktemp(family), family)
