"""Converts a simulated intersection to the input formats for map priors and signal logs."""

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.formats.priors import Lane, Point, Priors, SignalHead, SignalLog
from rise_ray.simulation.layout import ARM_LENGTH_METRES, CROSSWALK_WIDTH_METRES, LANE_WIDTH_METRES, IntersectionLayout
from rise_ray.simulation.static_objects import SIGNAL_HEAD_HEIGHT_METRES, SIGNAL_HEAD_WIDTH_METRES, SimulatedSignalHead

_COORDINATE_DECIMALS = 3


def build_priors(layout: IntersectionLayout, signal_heads: list[SimulatedSignalHead], origin: Floats) -> Priors:
    """Return the priors of `layout`, with its centre at `origin` (3,). The lanes exclude cycle lanes."""

    def to_manifest_points(points: Floats) -> list[Point]:
        return [(x, y) for x, y in np.round(points + origin[:2], _COORDINATE_DECIMALS).tolist()]

    lanes = []
    stop_lines = []
    crosswalks = []
    routes_by_lane = layout.build_routes()
    kerb_offset = layout.kerb_offset
    for arm in layout.arms:
        inbound_distances = np.array([ARM_LENGTH_METRES, arm.stop_line_distance])
        outbound_distances = inbound_distances[::-1]
        for lane_number in range(1, layout.lane_count + 1):
            left_offset = (lane_number - 1) * LANE_WIDTH_METRES
            right_offset = lane_number * LANE_WIDTH_METRES
            routes = routes_by_lane[arm.name, "motor", lane_number]
            inbound_lane = Lane(
                arm=arm.name,
                movements=[route.movement for route in routes if route.movement != "crossing"],
                signal=arm.name,
                left=to_manifest_points(arm.to_world(inbound_distances, left_offset)),
                right=to_manifest_points(arm.to_world(inbound_distances, right_offset)),
            )
            outbound_lane = Lane(
                arm=arm.name,
                left=to_manifest_points(arm.to_world(outbound_distances, -left_offset)),
                right=to_manifest_points(arm.to_world(outbound_distances, -right_offset)),
            )
            lanes += [inbound_lane, outbound_lane]
        start, end = to_manifest_points(arm.to_world(arm.stop_line_distance, np.array([0, kerb_offset])))
        stop_lines.append((start, end))
        crosswalk_end = arm.crosswalk_distance + CROSSWALK_WIDTH_METRES
        crosswalk = arm.get_rectangle(arm.crosswalk_distance, crosswalk_end, -kerb_offset, kerb_offset)
        crosswalks.append(to_manifest_points(crosswalk))
    head_priors = [
        SignalHead(
            group=head.arm.name,
            centre=(layout.add_ground_height(head.centre) + origin).tolist(),
            facing=head.arm.angle,
            size=(SIGNAL_HEAD_WIDTH_METRES, SIGNAL_HEAD_HEIGHT_METRES),
        )
        for head in signal_heads
    ]
    return Priors(lanes=lanes, stop_lines=stop_lines, crosswalks=crosswalks, signal_heads=head_priors)


def build_signal_log(layout: IntersectionLayout, duration_seconds: float) -> SignalLog:
    """Return the state of each arm's signal at 0, at every change, and at `duration_seconds`."""
    plan = layout.signal_plan
    times = np.r_[0, plan.get_change_times(0, duration_seconds), duration_seconds]
    states = {arm.name: np.array([plan.get_state(arm.phase, time)[0] for time in times]) for arm in layout.arms}
    return SignalLog(times, states)
