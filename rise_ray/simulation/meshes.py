"""Meshes of convex hexahedra, or blocks, and the mesh of each agent type.

They are independent of the tracker's shape model, so that simulated scenes do not favour it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rise_ray.arrays import Columns, Floats
from rise_ray.formats.categories import Category
from rise_ray.formats.tracks import UNIT_CUBOID
from rise_ray.simulation.layout import TravelMode

Colour = tuple[float, float, float]
Interval = tuple[float, float]
Dimensions = tuple[float, float, float]
"""Length, width and height in metres."""

FACE_CORNERS = np.array([(7, 6, 5, 4), (0, 1, 2, 3), (0, 4, 5, 1), (1, 5, 6, 2), (2, 6, 7, 3), (3, 7, 4, 0)])
"""The corner indices of a block's top, bottom, front, right, rear and left faces, anticlockwise from outside."""

_MAX_EDGE_METRES = 3.0  # The rasterizer draws straight edges, but lens distortion visibly bends longer ones.
_BOX_TRUCK_FRACTION = 0.7
_TYRE_COLOUR = (25, 25, 28)
_GLASS_COLOUR = (45, 65, 85)
_SKIN_COLOUR = (205, 160, 130)
_BODY_COLOURS = (
    (235, 235, 235), (175, 180, 185), (50, 52, 58), (190, 35, 35), (35, 70, 160), (40, 115, 75), (225, 180, 40),
    (120, 125, 130), (215, 110, 35),
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class BlockMesh(Columns):
    """One row per block."""

    corners: Floats
    """(blocks, 8, 3) in metres, in the order of `UNIT_CUBOID`."""
    colours: Floats
    """(blocks, 6, 3): RGB for each face of `FACE_CORNERS`."""
    swing_amplitudes: Floats
    """(blocks,): the amplitude in metres at which the bottom corners oscillate along x during walking."""

    def apply_pose(self, translation: Floats, yaw: float = 0.0) -> "BlockMesh":
        """Return a copy rotated by `yaw` radians about z, and then moved by `translation` (3,) metres."""
        cos = np.cos(yaw)
        sin = np.sin(yaw)
        corners = self.corners @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) + translation
        return BlockMesh(corners=corners, colours=self.colours, swing_amplitudes=self.swing_amplitudes)


class BlockSpec(NamedTuple):
    """A block with a horizontal top and bottom. x points forwards, y left and z up.

    `top_x_range`, `top_width` and `top_colour` default to `x_range`, `width` and `colour`.
    """

    z_range: Interval
    x_range: Interval
    width: float
    colour: Colour
    top_x_range: Interval | None = None
    top_width: float | None = None
    top_colour: Colour | None = None
    y_offset: float = 0.0
    swing_amplitude: float = 0.0


def build_mesh(specs: list[BlockSpec], scale: Dimensions = (1, 1, 1)) -> BlockMesh:
    """Build the blocks of `specs`, multiply their coordinates by `scale`, and subdivide the long ones."""
    corners = []
    colours = []
    swing_amplitudes = []
    for spec in specs:
        bottom = (spec.z_range[0], spec.x_range, spec.width)
        top = (spec.z_range[1], spec.top_x_range or spec.x_range, spec.top_width or spec.width)
        unscaled_corners = np.array(
            [
                (x_range[int(unit_x > 0)], spec.y_offset + unit_y * width, z)
                for z, x_range, width in (bottom, top)
                for unit_x, unit_y, _ in UNIT_CUBOID[:4]
            ]
        )
        for block_corners in _subdivide_block(unscaled_corners * scale):
            corners.append(block_corners)
            colours.append([spec.top_colour or spec.colour] + [spec.colour] * 5)
            swing_amplitudes.append(spec.swing_amplitude * scale[0])
    return BlockMesh(
        corners=np.array(corners), colours=np.array(colours, float), swing_amplitudes=np.array(swing_amplitudes)
    )


def _subdivide_block(corners: Floats) -> list[Floats]:
    """Bisect the block `corners` (8, 3) until its length and height are at most `_MAX_EDGE_METRES`."""
    for face, opposite_face in (([0, 1, 4, 5], [3, 2, 7, 6]), ([0, 1, 2, 3], [4, 5, 6, 7])):
        if np.abs(corners[face] - corners[opposite_face]).max() > _MAX_EDGE_METRES:
            midpoints = (corners[face] + corners[opposite_face]) / 2
            first_half = corners.copy()
            first_half[opposite_face] = midpoints
            second_half = corners.copy()
            second_half[face] = midpoints
            return _subdivide_block(first_half) + _subdivide_block(second_half)
    return [corners]


# The builders below use normalized coordinates: each agent fills the cuboid from (-0.5, -0.5, 0) to (0.5, 0.5, 1).
# `variation`, in [0, 1), varies its proportions.


def _build_axles(height: float, radius: float, *x_positions: float) -> list[BlockSpec]:
    return [
        BlockSpec((0, height), (x - radius / 2, x + radius / 2), 0.98, _TYRE_COLOUR, (x - radius, x + radius))
        for x in x_positions
    ]


def _build_car(colour: Colour, beltline_z: float, cabin_x_range: Interval, roof_x_range: Interval) -> list[BlockSpec]:
    return [
        *_build_axles(0.2, 0.07, -0.3, 0.31),
        BlockSpec((0.16, 0.4), (-0.5, 0.5), 0.8, colour),
        BlockSpec((0.15, 0.42), (-0.45, 0.43), 1, colour),
        BlockSpec((0.4, beltline_z), (-0.49, 0.48), 0.97, colour, (-0.47, 0.37), 0.92),
        BlockSpec((beltline_z, 1), cabin_x_range, 0.9, _GLASS_COLOUR, roof_x_range, 0.68, colour),
    ]


def _build_saloon(colour: Colour, _: Colour, variation: float) -> list[BlockSpec]:
    return _build_car(colour, 0.6 + 0.06 * variation, (-0.37, 0.2 + 0.05 * variation), (-0.22 + 0.04 * variation, 0.07))


def _build_hatchback(colour: Colour, _: Colour, variation: float) -> list[BlockSpec]:
    return _build_car(
        colour, 0.58 + 0.08 * variation, (-0.47, 0.28 - 0.06 * variation), (-0.36 - 0.07 * variation, 0.09)
    )


def _build_pickup(colour: Colour, _: Colour, variation: float) -> list[BlockSpec]:
    return _build_car(colour, 0.66, (-0.05 - 0.13 * variation, 0.25), (-0.03 - 0.13 * variation, 0.14))


def _build_van(colour: Colour, _: Colour, variation: float) -> list[BlockSpec]:
    return [
        *_build_axles(0.15, 0.06, -0.29, 0.33),
        BlockSpec((0.12, 0.52), (-0.5, 0.5), 1, colour, (-0.5, 0.45)),
        BlockSpec((0.52, 1), (-0.5, 0.12), 1, colour, (-0.49, 0.12), 0.86),
        BlockSpec((0.52, 0.88 + 0.1 * variation), (0.12, 0.36), 0.97, _GLASS_COLOUR, (0.12, 0.22), 0.84, colour),
    ]


def _build_truck(cab_colour: Colour, cargo_colour: Colour, variation: float) -> list[BlockSpec]:
    """Depending on `variation`, build a cargo box that is taller than the cab or an open bed that is lower."""
    is_box_truck = variation < _BOX_TRUCK_FRACTION
    cab_height = 0.74 + 0.2 * variation if is_box_truck else 1.0
    cargo_height = 1.0 if is_box_truck else 0.62
    return [
        *_build_axles(0.22, 0.06, -0.28, 0.36),
        BlockSpec((0.17, 0.3), (-0.47, 0.3), 0.6, _TYRE_COLOUR),
        BlockSpec((0.3, cargo_height), (-0.5, 0.23), 1, cargo_colour),
        BlockSpec((0.14, 0.52), (0.26, 0.5), 0.92, cab_colour),
        BlockSpec((0.52, cab_height), (0.26, 0.5), 0.92, _GLASS_COLOUR, (0.26, 0.46), 0.85, cab_colour),
    ]


def _build_bus(colour: Colour, roof_colour: Colour, variation: float) -> list[BlockSpec]:
    return [
        *_build_axles(0.15, 0.04, -0.25, 0.3),
        BlockSpec((0.1, 0.45), (-0.5, 0.5), 1, colour),
        BlockSpec((0.45, 0.93), (-0.5, 0.5), 1, _GLASS_COLOUR, (-0.49, 0.48), 0.94, colour),
        BlockSpec((0.93, 1), (-0.3 + 0.3 * variation, 0.3 * variation), 0.65, roof_colour),
    ]


def _build_two_wheeler(
    chassis: BlockSpec, rider_colour: Colour, tyre_width: float, shoulder_x: float
) -> list[BlockSpec]:
    wheels = []
    for x in (-0.31, 0.31):
        tip_x_range = (x - 0.08, x + 0.08)
        hub_x_range = (x - 0.19, x + 0.19)
        wheels.append(BlockSpec((0, 0.2), tip_x_range, tyre_width, _TYRE_COLOUR, hub_x_range))
        wheels.append(BlockSpec((0.2, 0.4), hub_x_range, tyre_width, _TYRE_COLOUR, tip_x_range))
    legs = BlockSpec((0.2, 0.56), (-0.03, 0.07), 0.65, _GLASS_COLOUR, (-0.17, 0.02))
    torso = BlockSpec((0.56, 0.86), (-0.17, -0.03), 0.6, rider_colour, (shoulder_x - 0.13, shoulder_x), 0.75)
    arms = BlockSpec((0.58, 0.82), (0.18, 0.24), 1, rider_colour, (shoulder_x - 0.06, shoulder_x), 0.7)
    head = BlockSpec((0.86, 1), (shoulder_x - 0.08, shoulder_x + 0.03), 0.3, _SKIN_COLOUR, top_colour=_TYRE_COLOUR)
    return [*wheels, chassis, legs, torso, arms, head]


def _build_motorcycle(colour: Colour, rider_colour: Colour, variation: float) -> list[BlockSpec]:
    chassis = BlockSpec((0.15, 0.55), (-0.25, 0.2), 0.5, colour, (-0.42, 0.33))
    return _build_two_wheeler(chassis, rider_colour, 0.2, 0.08 * variation)


def _build_bicycle(colour: Colour, rider_colour: Colour, variation: float) -> list[BlockSpec]:
    chassis = BlockSpec((0.2, 0.5), (-0.1, 0), 0.08, colour, (-0.16, 0.24))
    return _build_two_wheeler(chassis, rider_colour, 0.08, 0.14 * variation)


def _build_pedestrian(torso_colour: Colour, leg_colour: Colour, variation: float) -> list[BlockSpec]:
    legs = [
        BlockSpec((0, 0.5), (-0.14, 0.14), 0.28, leg_colour, y_offset=0.17 * sign, swing_amplitude=0.36 * sign)
        for sign in (-1, 1)
    ]
    arms = [
        BlockSpec((0.45, 0.82), (-0.1, 0.1), 0.16, torso_colour, y_offset=0.42 * sign, swing_amplitude=-0.25 * sign)
        for sign in (-1, 1)
    ]
    torso = BlockSpec((0.48, 0.85), (-0.22 - 0.2 * variation, 0.22), 0.62, torso_colour, top_width=0.72)
    head = BlockSpec((0.85, 1), (-0.16, 0.18), 0.3, _SKIN_COLOUR, top_colour=_TYRE_COLOUR)
    return [*legs, *arms, torso, head]


@dataclass(frozen=True)
class AgentType:
    category: Category
    mode: TravelMode
    arrival_weight: float
    """Multiplies the arrival rate of `mode`."""
    min_size: Dimensions
    max_size: Dimensions
    free_speed_range: Interval
    """In metres per second."""
    max_acceleration: float
    """In metres per second squared."""
    build_blocks: Callable[[Colour, Colour, float], list[BlockSpec]]
    """Takes a primary colour, a secondary colour and a variation in [0, 1)."""

    def sample_body(self, rng: np.random.Generator) -> tuple[Dimensions, BlockMesh]:
        """Return a random size, and a mesh of that size whose footprint is centred on the origin."""
        # The first term is shared by the three dimensions, which correlates them.
        fractions = 0.6 * rng.random() + 0.4 * rng.random(3)
        length, width, height = (self.min_size + fractions * np.subtract(self.max_size, self.min_size)).tolist()
        size = (length, width, height)
        primary_colour, secondary_colour = (_BODY_COLOURS[index] for index in rng.integers(len(_BODY_COLOURS), size=2))
        return size, build_mesh(self.build_blocks(primary_colour, secondary_colour, rng.random()), size)


AGENT_TYPES = (
    AgentType("car", "motor", 0.32, (4.2, 1.7, 1.35), (5.1, 1.95, 1.55), (10, 15), 2.2, _build_saloon),
    AgentType("car", "motor", 0.39, (3.3, 1.55, 1.4), (5.0, 2.0, 1.9), (10, 15), 2.0, _build_hatchback),
    AgentType("car", "motor", 0.05, (5.0, 1.8, 1.7), (5.8, 2.05, 1.95), (10, 14), 1.9, _build_pickup),
    AgentType("car", "motor", 0.11, (4.4, 1.8, 1.8), (6.0, 2.1, 2.6), (9, 14), 1.7, _build_van),
    AgentType("truck", "motor", 0.08, (6.2, 2.2, 2.7), (10.0, 2.55, 3.8), (8, 12), 1.2, _build_truck),
    AgentType("bus", "motor", 0.05, (9.5, 2.4, 2.9), (12.2, 2.55, 3.4), (8, 12), 1.1, _build_bus),
    AgentType("motorcycle", "motor", 0.06, (1.8, 0.7, 1.45), (2.3, 0.9, 1.7), (10, 16), 2.8, _build_motorcycle),
    AgentType("bicycle", "cycle", 1.0, (1.6, 0.55, 1.55), (1.9, 0.7, 1.85), (3.5, 6.5), 1.0, _build_bicycle),
    AgentType("pedestrian", "foot", 1.0, (0.5, 0.48, 1.5), (0.7, 0.62, 1.95), (1.1, 1.7), 1.2, _build_pedestrian),
)
