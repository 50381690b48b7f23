"""Renders a top-down texture of the road surface and its markings."""

import cv2
import numpy as np

from rise_ray.arrays import Floats, Image
from rise_ray.simulation.layout import (
    ARM_LENGTH_METRES,
    CROSSWALK_WIDTH_METRES,
    CYCLE_LANE_WIDTH_METRES,
    LANE_WIDTH_METRES,
    PAVEMENT_WIDTH_METRES,
    IntersectionArm,
    IntersectionLayout,
    build_turn_curve,
)
from rise_ray.simulation.meshes import Colour

TEXTURE_HALF_SIZE_METRES = ARM_LENGTH_METRES + 15
TEXTURE_PIXELS_PER_METRE = 12  # A lane marking is two pixels wide.
_ROAD_END_METRES = TEXTURE_HALF_SIZE_METRES - 1
_SUBPIXEL_BITS = 4
_LANE_LINE_HALF_WIDTH_METRES = 0.03
_CENTRE_LINE_HALF_WIDTH_METRES = 0.08
_STOP_LINE_WIDTH_METRES = 0.4
_CROSSWALK_STRIPE_WIDTH_METRES = 0.45
_DASH_LENGTH_METRES = 3
_DASH_PERIOD_METRES = 6
_GRASS_COLOUR = (98, 128, 78)
_PAVEMENT_COLOUR = (168, 165, 158)
_ASPHALT_COLOUR = (88, 88, 92)
_CYCLE_LANE_COLOUR = (135, 88, 82)
_MARKING_COLOUR = (232, 232, 228)
_CENTRE_LINE_COLOUR = (255, 205, 20)


def render_ground_texture(layout: IntersectionLayout) -> Image:
    """Render `layout`. The point (x, y) is at pixel ((x, y) + TEXTURE_HALF_SIZE_METRES) * TEXTURE_PIXELS_PER_METRE."""
    size = round(2 * TEXTURE_HALF_SIZE_METRES * TEXTURE_PIXELS_PER_METRE)
    texture = np.asarray(cv2.merge([np.full((size, size), value, np.uint8) for value in _GRASS_COLOUR]), np.uint8)
    _fill_polygon(texture, _build_road_outline(layout, layout.kerb_offset + PAVEMENT_WIDTH_METRES), _PAVEMENT_COLOUR)
    _fill_polygon(texture, _build_road_outline(layout, layout.kerb_offset), _ASPHALT_COLOUR)
    for arm in layout.arms:
        _draw_markings(texture, layout, arm)
    return texture


def _build_road_outline(layout: IntersectionLayout, half_width: float) -> Floats:
    """Return the (vertices, 2) polygon that extends `half_width` metres to each side of the arms of `layout`."""
    vertices = []
    for arm, next_arm in zip(layout.arms, layout.arms[1:] + layout.arms[:1], strict=True):
        vertices += [arm.to_world(_ROAD_END_METRES, -half_width), arm.to_world(_ROAD_END_METRES, half_width)]
        vertices += list(build_turn_curve(arm, next_arm, half_width))
    return np.array(vertices)


def _draw_markings(texture: Image, layout: IntersectionLayout, arm: IntersectionArm) -> None:
    """Draw the cycle lanes, lane lines, centre line, stop line and crosswalk of `arm` on `texture`."""

    def draw_line(near: float, far: float, offset: float, half_width: float, colour: Colour) -> None:
        _fill_polygon(texture, arm.get_rectangle(near, far, offset - half_width, offset + half_width), colour)

    kerb_offset = layout.kerb_offset
    cycle_lane_offset = kerb_offset - CYCLE_LANE_WIDTH_METRES
    start = arm.stop_line_distance - _STOP_LINE_WIDTH_METRES / 2
    for sign in (-1, 1):
        cycle_lane = arm.get_rectangle(start, _ROAD_END_METRES, sign * cycle_lane_offset, sign * kerb_offset)
        _fill_polygon(texture, cycle_lane, _CYCLE_LANE_COLOUR)
        draw_line(start, _ROAD_END_METRES, sign * cycle_lane_offset, _LANE_LINE_HALF_WIDTH_METRES, _MARKING_COLOUR)
        for offset in sign * LANE_WIDTH_METRES * np.arange(1, layout.lane_count):
            for near in np.arange(start, _ROAD_END_METRES - _DASH_LENGTH_METRES, _DASH_PERIOD_METRES):
                draw_line(near, near + _DASH_LENGTH_METRES, offset, _LANE_LINE_HALF_WIDTH_METRES, _MARKING_COLOUR)
    draw_line(start, _ROAD_END_METRES, 0, _CENTRE_LINE_HALF_WIDTH_METRES, _CENTRE_LINE_COLOUR)
    _fill_polygon(texture, arm.get_rectangle(start, start + _STOP_LINE_WIDTH_METRES, 0, kerb_offset), _MARKING_COLOUR)
    crosswalk_end = arm.crosswalk_distance + CROSSWALK_WIDTH_METRES
    for offset in np.linspace(-kerb_offset, kerb_offset - _CROSSWALK_STRIPE_WIDTH_METRES, round(2 * kerb_offset)):
        stripe = arm.get_rectangle(
            arm.crosswalk_distance, crosswalk_end, offset, offset + _CROSSWALK_STRIPE_WIDTH_METRES
        )
        _fill_polygon(texture, stripe, _MARKING_COLOUR)


def _fill_polygon(texture: Image, vertices: Floats, colour: Colour) -> None:
    """Draw the polygon `vertices` (n, 2), in metres, on `texture` with antialiasing."""
    pixels = (vertices + TEXTURE_HALF_SIZE_METRES) * TEXTURE_PIXELS_PER_METRE
    fixed_point_pixels = np.round(pixels * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.fillPoly(texture, [fixed_point_pixels], colour, cv2.LINE_AA, shift=_SUBPIXEL_BITS)
