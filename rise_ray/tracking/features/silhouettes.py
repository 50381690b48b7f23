"""Reduces each mask to a discrete oriented polytope: its support in 16 directions, each with a reliability.

Each edge is represented by the plane through the camera centre that is tangent to the mask, so no later stage
depends on the lens model.
"""

import math
from dataclasses import dataclass

import numpy as np

from rise_ray.arrays import Bools, Columns, Floats, Ints
from rise_ray.formats.runs import Runs
from rise_ray.jit import as_int64, jit_kernel, jit_kernel_without_allocation
from rise_ray.tracking.local_frame import LocalView

EDGE_COUNT = 16
_EDGE_COS = np.cos(np.arange(EDGE_COUNT) * 2 * np.pi / EDGE_COUNT).astype(np.float32)
_EDGE_SIN = np.sin(np.arange(EDGE_COUNT) * 2 * np.pi / EDGE_COUNT).astype(np.float32)
_RAY_TABLE_SPACING_PIXELS = 16  # the interpolation error is below 0.1 pixel
_CONTACT_DISTANCE_PIXELS = 4.0  # mask boundaries are noisy, so a neighbour within this distance counts as adjacent
_FAN_PROBE_COUNT = 5  # probe points at the contact distance, 45 degrees apart, centred on the edge's direction
_MAX_GROUND_RANGE_METRES = 300.0  # also the range of a mask above the horizon

# The reliability of an edge that is adjacent to another mask, by the depth of that neighbour.
_NEIGHBOUR_BEHIND_RELIABILITY = 0.7
_NEIGHBOUR_BESIDE_RELIABILITY = 0.15
_NEIGHBOUR_IN_FRONT_RELIABILITY = 0.0
_AMBIGUOUS_DEPTH_FRACTION = 0.08  # of the ground range


@dataclass(frozen=True, kw_only=True)
class SilhouetteSupport(Columns):
    """One row per mask."""

    area: Ints
    """Pixels."""
    box: Floats
    """(masks, 4): x1, y1, x2, y2 in pixels."""
    normals: Floats
    """(masks, 3, EDGE_COUNT): the outward unit normal of each edge's plane."""
    edge_reliability: Floats
    """(masks, EDGE_COUNT): 1 for a true boundary of the road user, down to 0 for one that may be an occlusion."""
    centre_ray: Floats
    """(masks, 3): the unit ray through the centre of `box`. Zero outside the lens's image circle."""
    pixel_angle: Floats
    """Radians per pixel at the mask."""


def extract_silhouettes(runs: Runs, frames: Ints, view: LocalView) -> SilhouetteSupport:
    """Return the silhouettes of the masks in `runs`, in camera coordinates. `frames` (masks,) must be sorted."""
    calibration = view.calibration
    width, height = calibration.image_size
    table_axes = (np.arange(0, side + _RAY_TABLE_SPACING_PIXELS, _RAY_TABLE_SPACING_PIXELS) for side in (width, height))
    ray_table = calibration.camera_rays(np.stack(np.meshgrid(*table_axes), -1).astype(float))
    areas, boxes, support_points = _find_support_points(runs.spans, runs.bounds, height)
    up_vector = calibration.world_to_camera[:3, 2].copy()
    normals, centre_rays, pixel_angles, depression_sines = _compute_tangent_planes(
        support_points, boxes, ray_table, up_vector
    )
    ground_ranges = np.minimum(calibration.centre[2] / np.maximum(depression_sines, 1e-6), _MAX_GROUND_RANGE_METRES)
    reliability = _compute_edge_reliability(
        runs.spans, runs.bounds, frames, boxes, support_points, ground_ranges, view.occluders
    )
    return SilhouetteSupport(
        area=areas,
        box=boxes,
        normals=normals,
        edge_reliability=reliability * normals.any(1),
        centre_ray=centre_rays,
        pixel_angle=pixel_angles,
    )


@jit_kernel
def _find_support_points(intervals: Ints, interval_offsets: Ints, image_height: int) -> tuple[Ints, Floats, Floats]:
    """Return each mask's area, its box, and its farthest pixel in each direction (masks, 2, EDGE_COUNT).

    `intervals` and `interval_offsets` are the masks' column-major pixel ranges, as in `VoxelProjection.label_voxels`.
    """
    mask_count = len(interval_offsets) - 1
    areas = np.zeros(mask_count, np.int64)
    boxes = np.zeros((mask_count, 4))
    support_points = np.zeros((mask_count, 2, EDGE_COUNT), np.float32)
    max_projections = np.empty(EDGE_COUNT, np.float32)
    support_x = np.zeros(EDGE_COUNT, np.float32)
    support_y = np.zeros(EDGE_COUNT, np.float32)
    for mask in range(mask_count):
        max_projections[:] = -1e9
        for interval in range(interval_offsets[mask], interval_offsets[mask + 1]):
            start = intervals[interval, 0]
            stop = intervals[interval, 1]
            areas[mask] += stop - start
            while start < stop:
                column = start // image_height
                column_stop = min(stop, (column + 1) * image_height)
                x = np.float32(column)
                top = np.float32(start - column * image_height)
                bottom = np.float32(column_stop - 1 - column * image_height)
                for edge in range(EDGE_COUNT):
                    y = bottom if _EDGE_SIN[edge] > 0 else top
                    projection = x * _EDGE_COS[edge] + y * _EDGE_SIN[edge]
                    is_farther = projection > max_projections[edge]
                    support_x[edge] = x if is_farther else support_x[edge]
                    support_y[edge] = y if is_farther else support_y[edge]
                    max_projections[edge] = projection if is_farther else max_projections[edge]
                start = column_stop
        if areas[mask]:
            for edge in range(EDGE_COUNT):
                support_points[mask, 0, edge] = support_x[edge]
                support_points[mask, 1, edge] = support_y[edge]
            boxes[mask, 0] = support_x[EDGE_COUNT // 2]
            boxes[mask, 1] = support_y[3 * EDGE_COUNT // 4]
            boxes[mask, 2] = support_x[0] + 1
            boxes[mask, 3] = support_y[EDGE_COUNT // 4] + 1
    return areas, boxes, support_points


@jit_kernel_without_allocation
def _interpolate_ray(ray_table: Floats, x: float, y: float, axis: int) -> tuple[float, float, float]:
    """Return component `axis` of the ray through pixel (`x`, `y`), and its derivatives per pixel in x and in y."""
    column = int(max(x, 0.0) / _RAY_TABLE_SPACING_PIXELS)
    row = int(max(y, 0.0) / _RAY_TABLE_SPACING_PIXELS)
    u = x / _RAY_TABLE_SPACING_PIXELS - column
    v = y / _RAY_TABLE_SPACING_PIXELS - row
    top_left = ray_table[row, column, axis]
    u_term = ray_table[row, column + 1, axis] - top_left
    v_term = ray_table[row + 1, column, axis] - top_left
    cross_term = ray_table[row + 1, column + 1, axis] - top_left - u_term - v_term
    return (
        top_left + u * u_term + v * (v_term + u * cross_term),
        (u_term + v * cross_term) / _RAY_TABLE_SPACING_PIXELS,
        (v_term + u * cross_term) / _RAY_TABLE_SPACING_PIXELS,
    )


@jit_kernel
def _compute_tangent_planes(
    support_points: Floats, boxes: Floats, ray_table: Floats, up_vector: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return `normals`, `centre_ray` and `pixel_angle` of `SilhouetteSupport`, and each mask's depression sine.

    That is the sine of the steepest ray's angle below the horizon. `up_vector` (3,) is +z in camera coordinates.
    """
    mask_count = len(support_points)
    normals = np.zeros((mask_count, 3, EDGE_COUNT), np.float32)
    centre_rays = np.zeros((mask_count, 3))
    pixel_angles = np.zeros(mask_count)
    depression_sines = np.zeros(mask_count)
    for mask in range(mask_count):
        for edge in range(EDGE_COUNT):
            cos = _EDGE_COS[edge]
            sin = _EDGE_SIN[edge]
            x = support_points[mask, 0, edge] + 0.5 * cos
            y = support_points[mask, 1, edge] + 0.5 * sin
            ray_x, ray_x_by_x, ray_x_by_y = _interpolate_ray(ray_table, x, y, as_int64(0))
            ray_y, ray_y_by_x, ray_y_by_y = _interpolate_ray(ray_table, x, y, as_int64(1))
            ray_z, ray_z_by_x, ray_z_by_y = _interpolate_ray(ray_table, x, y, as_int64(2))
            tangent_x = cos * ray_x_by_y - sin * ray_x_by_x
            tangent_y = cos * ray_y_by_y - sin * ray_y_by_x
            tangent_z = cos * ray_z_by_y - sin * ray_z_by_x
            normal_x = tangent_y * ray_z - tangent_z * ray_y
            normal_y = tangent_z * ray_x - tangent_x * ray_z
            normal_z = tangent_x * ray_y - tangent_y * ray_x
            norm = math.sqrt(normal_x * normal_x + normal_y * normal_y + normal_z * normal_z)
            if norm > 0:
                normals[mask, 0, edge] = normal_x / norm
                normals[mask, 1, edge] = normal_y / norm
                normals[mask, 2, edge] = normal_z / norm
                pixel_angles[mask] += norm / EDGE_COUNT
                depression_sine = -(ray_x * up_vector[0] + ray_y * up_vector[1] + ray_z * up_vector[2])
                depression_sines[mask] = max(depression_sines[mask], depression_sine)
        centre_x = (boxes[mask, 0] + boxes[mask, 2] - 1) / 2
        centre_y = (boxes[mask, 1] + boxes[mask, 3] - 1) / 2
        for axis in range(3):
            component = _interpolate_ray(ray_table, centre_x, centre_y, axis)[0]
            centre_rays[mask, axis] = 0.0 if math.isnan(component) else component
    return normals, centre_rays, pixel_angles, depression_sines


@jit_kernel_without_allocation
def _contains_pixel(intervals: Ints, start: int, stop: int, pixel_index: int) -> bool:
    """Return whether any of the sorted `intervals[start:stop]` contains `pixel_index`, by binary search."""
    while stop - start > 1:
        middle = (start + stop) // 2
        if intervals[middle, 0] <= pixel_index:
            start = middle
        else:
            stop = middle
    return bool(intervals[start, 0] <= pixel_index < intervals[start, 1])


@jit_kernel
def _compute_edge_reliability(
    intervals: Ints,
    interval_offsets: Ints,
    frames: Ints,
    boxes: Floats,
    support_points: Floats,
    ground_ranges: Floats,
    occluders: Bools,
) -> Floats:
    """Return `SilhouetteSupport.edge_reliability`. `ground_ranges` (masks,), in metres, orders the masks by depth.

    A visible support point of a convex silhouette is the true one unless it is adjacent to the image border, to a
    pixel of `occluders` (height, width), or to a nearer mask.
    """
    height, width = occluders.shape
    reliability = np.ones((len(frames), EDGE_COUNT), np.float32)
    neighbours = np.empty(len(frames), np.int64)
    contact_reliability = np.empty(len(frames))
    frame_start = 0
    for mask in range(len(frames)):
        if frames[mask] != frames[frame_start]:
            frame_start = mask
        neighbour_count = 0
        other = frame_start
        while other < len(frames) and frames[other] == frames[mask]:
            gap_x = max(boxes[other, 0] - boxes[mask, 2], boxes[mask, 0] - boxes[other, 2])
            gap_y = max(boxes[other, 1] - boxes[mask, 3], boxes[mask, 1] - boxes[other, 3])
            if other != mask and max(gap_x, gap_y) <= _CONTACT_DISTANCE_PIXELS:
                relative_depth = ground_ranges[other] / ground_ranges[mask] - 1
                neighbours[neighbour_count] = other
                if relative_depth > _AMBIGUOUS_DEPTH_FRACTION:
                    contact_reliability[neighbour_count] = _NEIGHBOUR_BEHIND_RELIABILITY
                elif relative_depth > -_AMBIGUOUS_DEPTH_FRACTION:
                    contact_reliability[neighbour_count] = _NEIGHBOUR_BESIDE_RELIABILITY
                else:
                    contact_reliability[neighbour_count] = _NEIGHBOUR_IN_FRONT_RELIABILITY
                neighbour_count += 1
            other += 1
        for edge in range(EDGE_COUNT):
            # The last probe point is straight outwards, at half the contact distance.
            for probe in range(_FAN_PROBE_COUNT + 1):
                in_fan = probe < _FAN_PROBE_COUNT
                direction = (edge + EDGE_COUNT + (2 * (probe - _FAN_PROBE_COUNT // 2) if in_fan else 0)) % EDGE_COUNT
                distance = _CONTACT_DISTANCE_PIXELS if in_fan else _CONTACT_DISTANCE_PIXELS / 2
                x = math.floor(support_points[mask, 0, edge] + distance * _EDGE_COS[direction] + 0.5)
                y = math.floor(support_points[mask, 1, edge] + distance * _EDGE_SIN[direction] + 0.5)
                if not (0 <= x < width and 0 <= y < height) or occluders[y, x]:
                    reliability[mask, edge] = 0
                    break
                for index in range(neighbour_count):
                    other = neighbours[index]
                    if (
                        contact_reliability[index] < reliability[mask, edge]
                        and boxes[other, 0] <= x < boxes[other, 2]
                        and boxes[other, 1] <= y < boxes[other, 3]
                        and _contains_pixel(
                            intervals, interval_offsets[other], interval_offsets[other + 1], x * height + y
                        )
                    ):
                        reliability[mask, edge] = contact_reliability[index]
    return reliability
