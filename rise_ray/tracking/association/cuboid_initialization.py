"""The paper's voxel objective: the footprint that maximizes the enclosed support minus a cost for its area."""

import math

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.jit import jit_kernel
from rise_ray.tracking.fitting.shape_model import LENGTH, MEAN, STD_DEV, WIDTH

_YAW_CANDIDATE_COUNT = 8  # over 180 degrees; the silhouette fit refines the result
_CELL_COST = 0.3  # the paper's lambda, for a voxel column whose maximum support is 1
_MAX_GRID_SIDE_CELLS = 48  # covers a bus and its surroundings
_TIE_BREAK_COST_PER_SQUARE_METRE = 1e-3  # favours the centroid


@jit_kernel
def initialize_cuboid(
    positions: Floats, support: Floats, spacing_metres: float, prior: Floats
) -> tuple[float, float, float, float]:
    """Return x, y, yaw and length for voxel columns at `positions` (columns, 2), in metres, with `support` (columns,).

    The width is fixed at the mean of `prior`. The length is its mean, or one standard deviation more or less.
    """
    total_support = 0.0
    centroid_x = 0.0
    centroid_y = 0.0
    for column in range(len(support)):
        total_support += support[column]
        centroid_x += support[column] * positions[column, 0]
        centroid_y += support[column] * positions[column, 1]
    centroid_x /= total_support
    centroid_y /= total_support
    squared_radius = 0.0
    for column in range(len(support)):
        squared_distance = (positions[column, 0] - centroid_x) ** 2 + (positions[column, 1] - centroid_y) ** 2
        squared_radius = max(squared_radius, squared_distance)
    search_radius = max(math.sqrt(squared_radius), prior[MEAN, LENGTH] / 2 + prior[STD_DEV, LENGTH])
    half_side = min(int(search_radius / spacing_metres) + 2, _MAX_GRID_SIDE_CELLS // 2)
    grid_side = 2 * half_side
    width_cells = max(1, round(prior[MEAN, WIDTH] / spacing_metres))
    integral_image = np.empty((grid_side + 1, grid_side + 1))
    best_score = -1e9
    best_cuboid = (centroid_x, centroid_y, 0.0, prior[MEAN, LENGTH])
    for yaw_index in range(_YAW_CANDIDATE_COUNT):
        yaw = yaw_index * math.pi / _YAW_CANDIDATE_COUNT
        cos = math.cos(yaw)
        sin = math.sin(yaw)
        integral_image[:] = 0
        for column in range(len(support)):
            dx = (positions[column, 0] - centroid_x) / spacing_metres
            dy = (positions[column, 1] - centroid_y) / spacing_metres
            grid_x = dx * cos + dy * sin + half_side
            grid_y = dy * cos - dx * sin + half_side
            if 0 <= grid_x < grid_side and 0 <= grid_y < grid_side:
                integral_image[int(grid_x) + 1, int(grid_y) + 1] += support[column]
        for i in range(1, grid_side + 1):
            row_sum = 0.0
            for j in range(1, grid_side + 1):
                row_sum += integral_image[i, j]
                integral_image[i, j] = row_sum + integral_image[i - 1, j]
        for z_score in (-1, 0, 1):
            length = prior[MEAN, LENGTH] + z_score * prior[STD_DEV, LENGTH]
            length_cells = min(grid_side, max(1, round(length / spacing_metres)))
            for i in range(grid_side - length_cells + 1):
                for j in range(grid_side - width_cells + 1):
                    enclosed_support = (
                        integral_image[i + length_cells, j + width_cells]
                        - integral_image[i, j + width_cells]
                        - integral_image[i + length_cells, j]
                        + integral_image[i, j]
                    )
                    forward = (i + length_cells / 2 - half_side) * spacing_metres
                    left = (j + width_cells / 2 - half_side) * spacing_metres
                    tie_break_cost = _TIE_BREAK_COST_PER_SQUARE_METRE * (forward * forward + left * left)
                    score = enclosed_support - _CELL_COST * length_cells * width_cells - tie_break_cost
                    if score > best_score:
                        best_score = score
                        x = centroid_x + forward * cos - left * sin
                        y = centroid_y + forward * sin + left * cos
                        best_cuboid = (x, y, yaw, length_cells * spacing_metres)
    return best_cuboid
