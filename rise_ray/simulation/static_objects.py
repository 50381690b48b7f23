"""The static objects beside the road: signal heads, street lamps and trees. Dimensions are in metres."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.formats.priors import SignalState
from rise_ray.simulation.layout import PAVEMENT_WIDTH_METRES, IntersectionArm, IntersectionLayout
from rise_ray.simulation.meshes import BlockMesh, BlockSpec, Colour, build_mesh

SIGNAL_HEAD_WIDTH_METRES = 0.5  # Including the backboard, like the height.
SIGNAL_HEAD_HEIGHT_METRES = 1.4
_LAMP_SPACING_FRACTION = 0.31  # Of the head's height.
_NEAR_SIGNAL_HEIGHT_METRES = 3.4
_FAR_SIGNAL_HEIGHT_METRES = 4.6
_FAR_SIGNAL_SETBACK_METRES = 2.2
_POLE_SETBACK_METRES = 0.25
_STREET_LAMP_DISTANCE_RANGE_METRES = (2, 25)  # From the stop line, like the trees'.
_TREE_DISTANCE_RANGE_METRES = (16, 40)
_TREE_SETBACK_RANGE_METRES = (0.5, 2)
_TREE_PROBABILITY = 0.6
_LAMP_COLOURS: dict[SignalState, Colour] = {"red": (255, 35, 25), "yellow": (255, 205, 20), "green": (25, 240, 110)}
"""From the top lamp to the bottom one."""
_POLE_COLOUR = (125, 130, 135)
_HOUSING_COLOUR = (18, 18, 18)
_TRUNK_COLOUR = (85, 62, 42)
_CROWN_COLOUR = (52, 104, 48)


@dataclass(frozen=True)
class SimulatedSignalHead:
    arm: IntersectionArm
    centre: Floats
    """(3,), with z as the height above the ground."""

    def build_lamp_mesh(self, state: SignalState) -> BlockMesh:
        """Return the lamp that is lit in `state`, just in front of the housing."""
        z = (1 - list(_LAMP_COLOURS).index(state)) * SIGNAL_HEAD_HEIGHT_METRES * _LAMP_SPACING_FRACTION
        lamp = BlockSpec((z - 0.18, z + 0.18), (0.02, 0.06), 0.36, _LAMP_COLOURS[state])
        return build_mesh([lamp]).apply_pose(self.centre, self.arm.angle)


@dataclass(frozen=True)
class StaticObjects:
    signal_heads: list[SimulatedSignalHead]
    meshes: list[BlockMesh]

    @classmethod
    def sample_objects(cls, layout: IntersectionLayout, rng: np.random.Generator) -> Self:
        """Give each arm of `layout` a near-side and a far-side signal, two street lamps, and up to two trees."""
        signal_heads = []
        meshes = []
        pole_offset = layout.kerb_offset + _POLE_SETBACK_METRES
        for arm_index, arm in enumerate(layout.arms):
            near_signal = (arm.to_world(arm.stop_line_distance, pole_offset), _NEAR_SIGNAL_HEIGHT_METRES)
            far_signal = (layout.get_corner(arm_index + 1, _FAR_SIGNAL_SETBACK_METRES), _FAR_SIGNAL_HEIGHT_METRES)
            for base, height in (near_signal, far_signal):
                signal_heads.append(SimulatedSignalHead(arm, np.r_[base, height]))
                meshes.append(_build_signal_pole(height).apply_pose(np.r_[base, 0], arm.angle))
            for sign in (-1, 1):
                distance = arm.stop_line_distance + rng.uniform(*_STREET_LAMP_DISTANCE_RANGE_METRES)
                base = arm.to_world(distance, sign * pole_offset)
                meshes.append(_build_street_lamp().apply_pose(np.r_[base, 0], arm.angle - sign * np.pi / 2))
                if rng.random() < _TREE_PROBABILITY:
                    distance = arm.stop_line_distance + rng.uniform(*_TREE_DISTANCE_RANGE_METRES)
                    tree_offset = layout.kerb_offset + PAVEMENT_WIDTH_METRES + rng.uniform(*_TREE_SETBACK_RANGE_METRES)
                    base = arm.to_world(distance, sign * tree_offset)
                    # Two meshes at different yaws make the crown rounder.
                    meshes += [_sample_tree(rng).apply_pose(np.r_[base, 0], yaw) for yaw in (0, np.pi / 4)]
        return cls(signal_heads, meshes)


def _build_signal_pole(head_centre_z: float) -> BlockMesh:
    bottom = head_centre_z - SIGNAL_HEAD_HEIGHT_METRES / 2
    top = head_centre_z + SIGNAL_HEAD_HEIGHT_METRES / 2
    pole = BlockSpec((0, bottom), (-0.18, -0.04), 0.14, _POLE_COLOUR)
    housing = BlockSpec((bottom, top), (-0.25, 0.02), SIGNAL_HEAD_WIDTH_METRES, _HOUSING_COLOUR)
    return build_mesh([pole, housing])


def _build_street_lamp() -> BlockMesh:
    pole = BlockSpec((0, 8), (-0.12, 0.12), 0.24, _POLE_COLOUR)
    bracket = BlockSpec((7.85, 8), (0, 2), 0.25, _POLE_COLOUR)
    return build_mesh([pole, bracket])


def _sample_tree(rng: np.random.Generator) -> BlockMesh:
    radius = rng.uniform(1.2, 2.0)
    crown_bottom = rng.uniform(2.4, 3.2)
    crown_top = rng.uniform(5.5, 7.5)
    widest_z = 0.6 * crown_bottom + 0.4 * crown_top
    narrow_range = (-0.4 * radius, 0.4 * radius)
    wide_range = (-radius, radius)
    return build_mesh(
        [
            BlockSpec((0, crown_bottom), (-0.15, 0.15), 0.3, _TRUNK_COLOUR),
            BlockSpec((crown_bottom, widest_z), narrow_range, 0.8 * radius, _CROWN_COLOUR, wide_range, 2 * radius),
            BlockSpec((widest_z, crown_top), wide_range, 2 * radius, _CROWN_COLOUR, narrow_range, 0.8 * radius),
        ]
    )
