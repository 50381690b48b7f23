"""The motion prior: low acceleration, low side slip, yaw changes only in motion, and exactly zero speed at a stop."""

import math

from rise_ray.arrays import Floats
from rise_ray.jit import as_int64, jit_kernel_without_allocation
from rise_ray.tracking.fitting.shape_model import FIXED_PARAMETERS, LENGTH, PIVOT_RATE, POSE_SIZE, YAW, X, Y

_ACCELERATION_METRES_PER_SECOND_SQUARED = 2.0  # ordinary braking and cornering
_YAW_ACCELERATION_RADIANS_PER_SECOND_SQUARED = 0.5
_SIDE_SLIP_METRES_PER_SECOND = 0.25  # at the rear axle
_REAR_AXLE_LENGTH_FRACTION = 0.3  # behind the centre
_CURVATURE_RADIANS_PER_METRE = 0.12  # a tight turn
_NOISE_SPEED_METRES_PER_SECOND = 0.35  # slower motion is pulled towards zero
_ZERO_SPEED_WEIGHT = 4.0


@jit_kernel_without_allocation
def _add_first_difference(band: Floats, border: Floats, poses: Floats, row: int, axis: int, weight: float) -> None:
    """Penalize the squared first difference of `poses[:, axis]` that ends at `row`, with `weight`."""
    i = POSE_SIZE * row + axis
    difference = poses[row, axis] - poses[row - 1, axis]
    band[i, 0] += weight
    band[i - POSE_SIZE, 0] += weight
    band[i, POSE_SIZE] -= weight
    border[i, -1] += weight * difference
    border[i - POSE_SIZE, -1] -= weight * difference


@jit_kernel_without_allocation
def _add_second_difference(band: Floats, border: Floats, poses: Floats, row: int, axis: int, weight: float) -> None:
    """Penalize the squared second difference of `poses[:, axis]` that ends at `row`, with `weight`."""
    i = POSE_SIZE * row + axis
    difference = poses[row, axis] - 2 * poses[row - 1, axis] + poses[row - 2, axis]
    band[i, 0] += weight
    band[i - POSE_SIZE, 0] += 4 * weight
    band[i - 2 * POSE_SIZE, 0] += weight
    band[i, POSE_SIZE] -= 2 * weight
    band[i - POSE_SIZE, POSE_SIZE] -= 2 * weight
    band[i, 2 * POSE_SIZE] += weight
    border[i, -1] += weight * difference
    border[i - POSE_SIZE, -1] -= 2 * weight * difference
    border[i - 2 * POSE_SIZE, -1] += weight * difference


@jit_kernel_without_allocation
def add_motion_prior(
    band: Floats, border: Floats, poses: Floats, shape: Floats, prior: Floats, step_seconds: float
) -> None:
    """Add the prior on `poses` (steps, 3), `step_seconds` apart, to the normal equations in `band` and `border`."""
    pivot_rate = prior[FIXED_PARAMETERS, PIVOT_RATE]
    noise_distance = _NOISE_SPEED_METRES_PER_SECOND * step_seconds
    acceleration_weight = 1 / (_ACCELERATION_METRES_PER_SECOND_SQUARED * step_seconds**2) ** 2
    yaw_acceleration = _YAW_ACCELERATION_RADIANS_PER_SECOND_SQUARED + 2 * pivot_rate
    yaw_acceleration_weight = 1 / (yaw_acceleration * step_seconds**2) ** 2
    slip_scale = (_SIDE_SLIP_METRES_PER_SECOND + pivot_rate) * step_seconds
    for row in range(1, len(poses)):
        dx = poses[row, X] - poses[row - 1, X]
        dy = poses[row, Y] - poses[row - 1, Y]
        yaw_change = poses[row, YAW] - poses[row - 1, YAW]
        distance = math.sqrt(dx * dx + dy * dy)
        zero_speed_weight = _ZERO_SPEED_WEIGHT * (noise_distance / (noise_distance**2 + distance * distance)) ** 2
        yaw_change_weight = 1 / (pivot_rate * step_seconds + _CURVATURE_RADIANS_PER_METRE * distance) ** 2
        _add_first_difference(band, border, poses, row, as_int64(X), zero_speed_weight)
        _add_first_difference(band, border, poses, row, as_int64(Y), zero_speed_weight)
        _add_first_difference(band, border, poses, row, as_int64(YAW), yaw_change_weight)
        if row > 1:
            _add_second_difference(band, border, poses, row, as_int64(X), acceleration_weight)
            _add_second_difference(band, border, poses, row, as_int64(Y), acceleration_weight)
            _add_second_difference(band, border, poses, row, as_int64(YAW), yaw_acceleration_weight)

        # The nonholonomic constraint: the rear axle does not move sideways. The rear is opposite to the motion.
        cos = math.cos(poses[row, YAW] - yaw_change / 2)
        sin = math.sin(poses[row, YAW] - yaw_change / 2)
        forward_distance = dx * cos + dy * sin
        axle_offset = math.copysign(_REAR_AXLE_LENGTH_FRACTION * shape[LENGTH], forward_distance)
        slip = dy * cos - dx * sin - axle_offset * yaw_change
        slip_weight = 1 / (slip_scale * slip_scale + slip * slip / 4)
        jacobian = (sin, -cos, axle_offset - forward_distance / 2, -sin, cos, -axle_offset - forward_distance / 2)
        for j in range(2 * POSE_SIZE):
            i = POSE_SIZE * (row - 1) + j
            border[i, -1] += slip_weight * slip * jacobian[j]
            for k in range(j + 1):
                band[i, j - k] += slip_weight * jacobian[j] * jacobian[k]
