"""A depth-buffer rasterizer for any lens model. Arrays are indexed [x, y], which is the order of COCO RLE."""

import numpy as np

from rise_ray.arrays import Floats, Ints
from rise_ray.jit import jit_kernel
from rise_ray.recordings.calibration import Calibration
from rise_ray.simulation.meshes import FACE_CORNERS

_STRIP_WIDTH_PIXELS = 32  # A strip of rays fits in the CPU cache.


class DepthBuffer:
    """`values` (width, height) has the integer value, a label or a packed colour, of each pixel's nearest face."""

    def __init__(self, calibration: Calibration, rays: Floats, background: Ints) -> None:
        """`rays` is `compute_pixel_rays(calibration)`. `background` (width, height) is infinitely far away."""
        self._calibration = calibration
        self._rays = rays
        self.values = np.array(background, np.int32, order="C")
        self._inverse_depths = np.zeros(calibration.image_size, np.float32)
        self.save_snapshot()

    def draw_blocks(self, corners: Floats, face_values: Ints, object_indices: Ints, object_count: int) -> Ints:
        """Rasterize blocks, and return (object_count, 4): each object's amodal box (x1, y1, x2, y2) in pixels.

        Args:
            corners: (blocks, 8, 3) world coordinates in metres.
            face_values: (blocks, 6) values to write.
            object_indices: (blocks,), each in `range(object_count)`.
            object_count: the number of objects. One that covers no pixel gets the box (width, height, 0, 0).
        """
        boxes = np.tile(np.array([*self._calibration.image_size, 0, 0]), (object_count, 1))
        pixels, _ = self._calibration.project(corners.reshape(-1, 3))
        _rasterize_blocks(
            corners - self._calibration.centre,
            pixels.reshape(-1, 8, 2),
            FACE_CORNERS,
            np.ascontiguousarray(face_values, np.int32),
            object_indices,
            self._rays,
            self._inverse_depths,
            self.values,
            boxes,
        )
        self._dirty_boxes.append(boxes)
        return boxes

    def save_snapshot(self) -> None:
        """Make the current content the state that `restore_snapshot` returns to."""
        self._saved_values = self.values.copy()
        self._saved_inverse_depths = self._inverse_depths.copy()
        self._dirty_boxes: list[Ints] = []

    def restore_snapshot(self) -> None:
        """Undo all drawing since `save_snapshot`. Only the modified regions are copied."""
        while self._dirty_boxes:
            _restore_regions(
                self._dirty_boxes.pop(),
                self._saved_values,
                self._saved_inverse_depths,
                self.values,
                self._inverse_depths,
            )


def compute_pixel_rays(calibration: Calibration) -> Floats:
    """Return the (3, width, height) unit rays of `calibration` in world axes, NaN outside a fisheye's image circle."""
    width, height = calibration.image_size
    rays = np.empty((3, width, height), np.float32)
    for start in range(0, width, _STRIP_WIDTH_PIXELS):
        stop = min(start + _STRIP_WIDTH_PIXELS, width)
        pixels = np.moveaxis(np.mgrid[start:stop, :height], 0, -1).astype(float)
        rays[:, start:stop] = np.moveaxis(calibration.rays(pixels), -1, 0)
    return rays


@jit_kernel
def _rasterize_blocks(
    relative_corners: Floats,
    projected_corners: Floats,
    face_corners: Ints,
    face_values: Ints,
    object_indices: Ints,
    rays: Floats,
    inverse_depths: Floats,
    values: Ints,
    boxes: Ints,
) -> None:
    """Scan-convert the front faces by column, updating `inverse_depths`, `values` and `boxes` in place.

    `relative_corners` (blocks, 8, 3) are metres from the camera centre, and `projected_corners` (blocks, 8, 2) pixels.
    """
    width, height = values.shape
    column_tops = np.empty(width)
    column_bottoms = np.empty(width)
    for block in range(len(relative_corners)):
        points = relative_corners[block]
        pixels = projected_corners[block]
        box = boxes[object_indices[block]]
        for face in range(6):
            a = face_corners[face, 0]
            b = face_corners[face, 1]
            c = face_corners[face, 2]
            d = face_corners[face, 3]
            # The outward normal is the cross product of the face's diagonals, ac and bd.
            ac_x = points[c, 0] - points[a, 0]
            ac_y = points[c, 1] - points[a, 1]
            ac_z = points[c, 2] - points[a, 2]
            bd_x = points[d, 0] - points[b, 0]
            bd_y = points[d, 1] - points[b, 1]
            bd_z = points[d, 2] - points[b, 2]
            normal_x = ac_y * bd_z - ac_z * bd_y
            normal_y = ac_z * bd_x - ac_x * bd_z
            normal_z = ac_x * bd_y - ac_y * bd_x
            plane_offset = normal_x * points[a, 0] + normal_y * points[a, 1] + normal_z * points[a, 2]
            if plane_offset >= 0 or np.isnan(pixels[a, 0] + pixels[b, 0] + pixels[c, 0] + pixels[d, 0]):
                continue
            # On the face's plane, inverse depth is the dot product of the ray and these coefficients.
            coefficient_x = np.float32(normal_x / plane_offset)
            coefficient_y = np.float32(normal_y / plane_offset)
            coefficient_z = np.float32(normal_z / plane_offset)
            start_x = _ceil_to_pixel(min(pixels[a, 0], pixels[b, 0], pixels[c, 0], pixels[d, 0]), width)
            stop_x = _ceil_to_pixel(max(pixels[a, 0], pixels[b, 0], pixels[c, 0], pixels[d, 0]), width)
            for x in range(start_x, stop_x):
                column_tops[x] = height
                column_bottoms[x] = -1.0
            for edge in range(4):
                first = face_corners[face, edge]
                second = face_corners[face, (edge + 1) % 4]
                is_reversed = pixels[first, 0] > pixels[second, 0]
                left = second if is_reversed else first
                right = first if is_reversed else second
                slope = (pixels[right, 1] - pixels[left, 1]) / (pixels[right, 0] - pixels[left, 0])
                for x in range(_ceil_to_pixel(pixels[left, 0], width), _ceil_to_pixel(pixels[right, 0], width)):
                    edge_y = pixels[left, 1] + slope * (x - pixels[left, 0])
                    column_tops[x] = min(column_tops[x], edge_y)
                    column_bottoms[x] = max(column_bottoms[x], edge_y)
            value = face_values[block, face]
            for x in range(start_x, stop_x):
                start_y = _ceil_to_pixel(column_tops[x], height)
                stop_y = _ceil_to_pixel(column_bottoms[x], height)
                if start_y < stop_y:
                    box[0] = min(box[0], x)
                    box[1] = min(box[1], start_y)
                    box[2] = max(box[2], x + 1)
                    box[3] = max(box[3], stop_y)
                # Unsigned indices let Numba omit its negative-index checks.
                for y in range(np.uint64(start_y), np.uint64(stop_y)):
                    inverse_depth = (
                        coefficient_x * rays[0, x, y] + coefficient_y * rays[1, x, y] + coefficient_z * rays[2, x, y]
                    )
                    if inverse_depth > inverse_depths[x, y]:
                        inverse_depths[x, y] = inverse_depth
                        values[x, y] = value


@jit_kernel
def _ceil_to_pixel(coordinate: float, size: int) -> int:
    """Return the index of the first pixel whose centre is at or after `coordinate`, clamped to [0, `size`]."""
    return int(np.ceil(min(max(coordinate, 0.0), size)))


@jit_kernel
def _restore_regions(
    boxes: Ints, saved_values: Ints, saved_inverse_depths: Floats, values: Ints, inverse_depths: Floats
) -> None:
    for box in boxes:
        for x in range(box[0], box[2]):
            for y in range(np.uint64(box[1]), np.uint64(box[3])):
                values[x, y] = saved_values[x, y]
                inverse_depths[x, y] = saved_inverse_depths[x, y]
