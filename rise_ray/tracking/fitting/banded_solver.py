"""Solves bordered banded normal equations: a band for a track's poses, and a border for its shared unknowns.

With n pose unknowns and m shared unknowns, the system is stored in three arrays:

- `band` (n, BAND_WIDTH): `band[i, k]` is entry (i, i - k) of the pose block.
- `border` (n, m + 1): the block that couples poses to shared unknowns, then the poses' gradient.
- `corner` (m, m + 1): the block of the shared unknowns, then their gradient.
"""

import math

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.jit import jit_kernel, jit_kernel_without_allocation

BAND_WIDTH = 7  # the motion prior couples each pose to the pose two steps earlier
_MIN_PIVOT = 1e-9


@jit_kernel_without_allocation
def eliminate_poses(band: Floats, border: Floats, corner: Floats) -> None:
    """In place, Cholesky-factor `band`, forward-substitute `border`, and reduce `corner` to the Schur complement."""
    column_count = border.shape[1]
    for i in range(len(band)):
        max_offset = min(BAND_WIDTH - 1, i)
        for k in range(max_offset, 0, -1):
            value = band[i, k]
            for j in range(k + 1, max_offset + 1):
                value -= band[i, j] * band[i - k, j - k]
            band[i, k] = value * band[i - k, 0]
        value = band[i, 0]
        for k in range(1, max_offset + 1):
            value -= band[i, k] * band[i, k]
        band[i, 0] = 1 / math.sqrt(max(value, _MIN_PIVOT))  # the diagonal is stored as its reciprocal
        for column in range(column_count):
            value = border[i, column]
            for k in range(1, max_offset + 1):
                value -= band[i, k] * border[i - k, column]
            border[i, column] = value * band[i, 0]
        for row in range(column_count - 1):
            for column in range(column_count):
                corner[row, column] -= border[i, row] * border[i, column]


@jit_kernel
def solve_corner(corner: Floats) -> Floats:
    """Return the Newton update (m,) of the shared unknowns. `corner` must be positive definite, and is overwritten."""
    unknown_count = len(corner)
    for pivot in range(unknown_count):
        for row in range(unknown_count):
            if row != pivot:
                factor = corner[row, pivot] / corner[pivot, pivot]
                for column in range(pivot, unknown_count + 1):
                    corner[row, column] -= factor * corner[pivot, column]
    update = np.empty(unknown_count)
    for row in range(unknown_count):
        update[row] = -corner[row, unknown_count] / corner[row, row]
    return update


@jit_kernel
def back_substitute(band: Floats, border: Floats, shared_update: Floats) -> Floats:
    """Return the Newton update (n,) of the poses, given `shared_update` (m,). Call `eliminate_poses` first."""
    update = np.empty(len(band))
    for i in range(len(band) - 1, -1, -1):
        value = -border[i, len(shared_update)]
        for column in range(len(shared_update)):
            value -= border[i, column] * shared_update[column]
        for k in range(1, min(BAND_WIDTH, len(band) - i)):
            value -= band[i + k, k] * update[i + k]
        update[i] = value * band[i, 0]
    return update
