"""Frames with a fixed grid of objects whose pixels all change in every frame, so no segmenter can skip work."""

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.recordings.manifest import Camera, Intersection
from rise_ray.recordings.timeline import Picture
from rise_ray.segmentation.region import ImageRegion, image_region

FPS = 10
COLUMN_COUNT = 8
ROW_COUNT = 4
COLOURS = ((220, 30, 30), (150, 30, 30))


def build_region(image_size: tuple[int, int]) -> ImageRegion:
    """The region of an uncalibrated camera: its whole image."""
    camera = Camera(id="camera", image_size=image_size)
    recording = {"id": "recording", "fps": FPS, "views": {camera.id: {"video": "unused.mp4"}}}
    extent = {"x": (-30, 30), "y": (-30, 30)}
    return image_region(Intersection(id="grid", region=extent, cameras=[camera], recordings=[recording]), camera)


def build_grid_boxes(object_count: int) -> Floats:
    """(object_count, 4) disjoint boxes, as x1, y1, x2, y2 in fractions of the image."""
    if object_count > COLUMN_COUNT * ROW_COUNT:
        raise ValueError(f"object_count is {object_count}, but the grid has {COLUMN_COUNT * ROW_COUNT} cells")
    rows, columns = np.divmod(np.arange(object_count), COLUMN_COUNT)
    cells = np.column_stack([columns, rows])
    return np.hstack([cells + 0.25, cells + 0.75]) / np.tile([COLUMN_COUNT, ROW_COUNT], 2)


def render_frames(frame_count: int, object_count: int, image_size: tuple[int, int]) -> list[Picture]:
    boxes = (build_grid_boxes(object_count) * np.tile(image_size, 2)).astype(int)
    images = np.full((len(COLOURS), *image_size[::-1], 3), 120, np.uint8)
    for image, colour in zip(images, COLOURS, strict=True):
        for x1, y1, x2, y2 in boxes:
            image[y1:y2, x1:x2] = colour
    return [Picture(index, index / FPS, images[index % len(images)]) for index in range(frame_count)]
