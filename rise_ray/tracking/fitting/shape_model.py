"""The shape that is fitted to masks: a body on wheels with a cabin on top, inscribed in the road user's cuboid.

The shape is convex, so its support function has a closed form. Its priors are symmetric between front and rear.
"""

import math

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.formats.categories import CATEGORIES
from rise_ray.jit import jit_kernel_without_allocation
from rise_ray.tracking.features.silhouettes import EDGE_COUNT

POSE_SIZE = 3
X, Y, YAW = range(POSE_SIZE)
"""Indices into a pose."""

SHAPE_SIZE = 6
LENGTH, WIDTH, HEIGHT, FRONT_SETBACK, REAR_SETBACK, CABIN_HEIGHT = range(SHAPE_SIZE)
"""Indices into a shape, all in metres. A setback is the distance from an end of the cuboid to the roof."""

MEAN, STD_DEV, MINIMUM, MAXIMUM, FIXED_PARAMETERS = range(5)
"""Row indices into a prior. The first four rows have the columns of a shape."""

# Column indices into a prior's FIXED_PARAMETERS row.
CLEARANCE = 0  # metres under the bumpers
OVERHANG_RATIO = 1  # fraction of the length beyond each axle
ROOF_WIDTH_RATIO = 2  # fraction of the width
CORNER_RADIUS_RATIO = 3  # fraction of the width
TOLERANCE = 4  # metres by which a real silhouette may differ from the model's
PIVOT_RATE = 5  # radians per second of yaw without translation

SHAPE_PRIORS = np.array(
    [
        [  # car
            (4.4, 1.8, 1.54, 1.1, 1.1, 0.6),
            (0.5, 0.11, 0.15, 0.6, 0.6, 0.15),
            (2.6, 1.45, 1.2, 0.0, 0.0, 0.2),
            (6.3, 2.2, 2.7, 2.6, 2.6, 1.2),
            (0.25, 0.15, 0.8, 0.15, 0.15, 0.02),
        ],
        [  # truck
            (7.2, 2.3, 3.0, 0.6, 0.6, 0.7),
            (1.5, 0.18, 0.5, 1.0, 1.0, 0.4),
            (5.2, 1.9, 1.9, 0.0, 0.0, 0.1),
            (22.0, 2.7, 4.4, 4.5, 4.5, 2.0),
            (0.35, 0.15, 0.97, 0.05, 0.2, 0.02),
        ],
        [  # bus
            (10.8, 2.5, 3.2, 0.15, 0.15, 0.8),
            (1.6, 0.08, 0.2, 0.3, 0.3, 0.4),
            (6.0, 2.1, 2.4, 0.0, 0.0, 0.1),
            (19.0, 2.7, 4.5, 1.5, 1.5, 2.0),
            (0.3, 0.17, 0.96, 0.07, 0.2, 0.02),
        ],
        [  # motorcycle
            (2.1, 0.75, 1.55, 0.8, 0.8, 0.7),
            (0.2, 0.1, 0.15, 0.2, 0.2, 0.15),
            (1.5, 0.5, 1.1, 0.3, 0.3, 0.3),
            (2.8, 1.1, 2.0, 1.2, 1.2, 1.1),
            (0.25, 0.12, 0.5, 0.5, 0.15, 0.05),
        ],
        [  # bicycle
            (1.75, 0.6, 1.7, 0.7, 0.7, 0.9),
            (0.15, 0.08, 0.15, 0.15, 0.15, 0.15),
            (1.2, 0.4, 1.1, 0.3, 0.3, 0.3),
            (2.4, 0.9, 2.1, 1.0, 1.0, 1.3),
            (0.25, 0.15, 0.5, 0.5, 0.15, 0.1),
        ],
        [  # pedestrian
            (0.5, 0.55, 1.7, 0.12, 0.12, 0.3),
            (0.08, 0.08, 0.12, 0.03, 0.03, 0.05),
            (0.25, 0.3, 0.9, 0.05, 0.05, 0.2),
            (1.0, 1.0, 2.1, 0.2, 0.2, 0.5),
            (0.1, 0.1, 0.5, 0.4, 0.12, 0.8),
        ],
        [  # van
            (5.1, 1.92, 2.05, 0.8, 0.8, 0.8),
            (0.5, 0.1, 0.25, 0.7, 0.7, 0.25),
            (3.8, 1.6, 1.6, 0.0, 0.0, 0.2),
            (6.4, 2.2, 2.8, 2.8, 2.8, 1.5),
            (0.25, 0.15, 0.87, 0.12, 0.15, 0.02),
        ],
    ]
)
"""(shape classes, 5, 6). The shape classes are `CATEGORIES`, followed by vans."""
SHAPE_CLASS_CATEGORIES = (*CATEGORIES, "car")
"""The output category of each shape class. Vans are cars, although segmenters often label them as trucks."""
CAR = CATEGORIES.index("car")
TRUCK = CATEGORIES.index("truck")
PEDESTRIAN = CATEGORIES.index("pedestrian")
VAN = len(CATEGORIES)

WORKSPACE_ROW_COUNT = POSE_SIZE + SHAPE_SIZE + 4
RESIDUAL, SUPPORT_X, SUPPORT_Y, SUPPORT_Z = range(POSE_SIZE + SHAPE_SIZE, WORKSPACE_ROW_COUNT)
"""Row indices into the workspace of `evaluate_support_function`, after the Jacobian's rows for pose and shape."""


@jit_kernel_without_allocation
def evaluate_ground(coefficients: Floats, x: float, y: float) -> tuple[float, float, float]:
    """Return the height in metres of the quadratic surface `coefficients` (6,) at (`x`, `y`), and its two slopes."""
    height = (
        coefficients[0]
        + x * (coefficients[1] + coefficients[3] * x + coefficients[4] * y)
        + y * (coefficients[2] + coefficients[5] * y)
    )
    slope_x = coefficients[1] + 2 * coefficients[3] * x + coefficients[4] * y
    slope_y = coefficients[2] + coefficients[4] * x + 2 * coefficients[5] * y
    return height, slope_x, slope_y


@jit_kernel_without_allocation
def evaluate_support_function(
    normals: Floats,
    mask: int,
    offset: tuple[float, float, float],
    ground_slope: tuple[float, float],
    yaw: float,
    shape: Floats,
    prior: Floats,
    workspace: Floats,
) -> None:
    """Fill `workspace` (WORKSPACE_ROW_COUNT, EDGE_COUNT) with the Jacobian, residual and support point of each edge.

    A residual is the distance in metres by which `shape` extends beyond the plane with normal `normals[mask, :, edge]`.
    The support point is in the road user's frame: x forwards, y left, z up. `offset` is the vector in metres from the
    camera centre to the ground below the shape's centre.
    """
    if workspace.shape[1] != EDGE_COUNT:  # proves to the compiler that the rows do not alias
        return
    float32 = np.float32  # with 16 float32 lanes, the loop compiles to a few SIMD instructions
    zero = float32(0)
    half = float32(0.5)
    cos = float32(math.cos(yaw))
    sin = float32(math.sin(yaw))
    dx = float32(offset[0])
    dy = float32(offset[1])
    dz = float32(offset[2])
    slope_x = float32(ground_slope[0])
    slope_y = float32(ground_slope[1])
    length = float32(shape[LENGTH])
    width = float32(shape[WIDTH])
    height = float32(shape[HEIGHT])
    front_setback = float32(shape[FRONT_SETBACK])
    rear_setback = float32(shape[REAR_SETBACK])
    cabin_height = float32(shape[CABIN_HEIGHT])
    clearance = float32(prior[FIXED_PARAMETERS, CLEARANCE])
    overhang_ratio = float32(prior[FIXED_PARAMETERS, OVERHANG_RATIO])
    roof_width_ratio = float32(prior[FIXED_PARAMETERS, ROOF_WIDTH_RATIO])
    corner_radius = float32(prior[FIXED_PARAMETERS, CORNER_RADIUS_RATIO] * min(shape[WIDTH], shape[LENGTH]))
    inverse_squared_range = float32(1) / (dx * dx + dy * dy + dz * dz)
    for edge in range(EDGE_COUNT):
        normal_x = normals[mask, 0, edge]
        normal_y = normals[mask, 1, edge]
        normal_z = normals[mask, 2, edge]
        gradient_x = normal_x + normal_z * slope_x
        gradient_y = normal_y + normal_z * slope_y
        forward = gradient_x * cos + gradient_y * sin
        left = gradient_y * cos - gradient_x * sin
        abs_forward = abs(forward)
        abs_left = abs(left)
        points_up = normal_z > zero
        horizontal_norm = np.sqrt(forward * forward + left * left) + float32(1e-6)

        # The support point is a corner of the body, or an outer point: a roof corner above, a wheel contact below.
        body_x = half * length - corner_radius * (float32(1) - abs_forward / horizontal_norm)
        body_y = half * width - corner_radius * (float32(1) - abs_left / horizontal_norm)
        body_z = height - cabin_height if points_up else clearance
        setback = front_setback if forward > zero else rear_setback
        outer_x = body_x - setback if points_up else (half - overhang_ratio) * length
        outer_y = body_y * roof_width_ratio if points_up else body_y
        outer_z = height if points_up else zero
        outer_support = abs_forward * outer_x + abs_left * outer_y + normal_z * outer_z
        is_outer = outer_support > abs_forward * body_x + abs_left * body_y + normal_z * body_z
        is_roof = is_outer & points_up
        x = outer_x if is_outer else body_x
        y = outer_y if is_outer else body_y
        z = outer_z if is_outer else body_z
        x = x if forward > zero else -x
        y = y if left > zero else -y
        residual = normal_x * dx + normal_y * dy + normal_z * (dz + z) + forward * x + left * y

        # The error is angular. Without the range terms, the fit would reduce it by moving shapes towards the camera.
        workspace[X, edge] = gradient_x - residual * dx * inverse_squared_range
        workspace[Y, edge] = gradient_y - residual * dy * inverse_squared_range
        workspace[YAW, edge] = left * x - forward * y
        workspace[RESIDUAL, edge] = residual
        workspace[POSE_SIZE + LENGTH, edge] = abs_forward * (half - overhang_ratio if is_outer & ~points_up else half)
        workspace[POSE_SIZE + WIDTH, edge] = abs_left * (half * roof_width_ratio if is_roof else half)
        workspace[POSE_SIZE + HEIGHT, edge] = normal_z if points_up else zero
        workspace[POSE_SIZE + FRONT_SETBACK, edge] = -abs_forward if is_roof & (forward > zero) else zero
        workspace[POSE_SIZE + REAR_SETBACK, edge] = -abs_forward if is_roof & (forward <= zero) else zero
        workspace[POSE_SIZE + CABIN_HEIGHT, edge] = -normal_z if points_up & ~is_outer else zero
        workspace[SUPPORT_X, edge] = x
        workspace[SUPPORT_Y, edge] = y
        workspace[SUPPORT_Z, edge] = z
