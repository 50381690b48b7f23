"""Priors from a Lanelet2 map of one junction."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from xml.etree import ElementTree

import numpy as np
import shapely

from rise_ray.arrays import Floats
from rise_ray.formats.priors import Priors
from rise_ray.inputs import InputError, validate
from rise_ray.qa.geometry import movement
from rise_ray.storage.saved import read_saved

_ROADS = (None, "road", "main_road", "highway", "bus_lane", "play_street")
_MOST_BYTES = 256 << 20  # a junction's map is under one megabyte, and a town's some tens
_JOINED = 0.3  # metres between the ends of lanelets that follow each other: maps do not always share the nodes
_AT_LINE = 1.0  # metres from a lanelet's end to the stop line that ends it
_PARALLEL = math.radians(30)  # lanes within this angle are on one arm


@dataclass(frozen=True, eq=False)
class _Lanelet:
    left: Floats
    """(points, 2) metres in the direction of travel, like `right`."""
    right: Floats
    signal: str | None = None
    """That of the traffic light among its own regulatory elements."""

    def end(self, which: int) -> Floats:
        """(2, 2): both edges' first points (0) or last points (-1)."""
        return np.array([self.left[which], self.right[which]])

    def yaw(self, which: int) -> float:
        x, y = np.diff(self.left, axis=0)[which] + np.diff(self.right, axis=0)[which]
        return math.atan2(y, x)


def read_lanelet_map(path: str, origin: tuple[float, float] | None) -> Priors:
    """`origin` is the latitude and longitude of x = y = 0, as Lanelet2's UtmProjector takes it.

    A lane enters if it ends at a stop line, and leaves if it is reached from one and leads nowhere.
    """
    try:
        root = ElementTree.fromstring(read_saved(path, _MOST_BYTES))
        ways = _ways(root, origin)
        relations = [(relation, _tags(relation), _members(relation)) for relation in _live(root, "relation")]
        names = {way.attrib["id"]: _tags(way).get("name", way.attrib["id"]) for way in _live(root, "way")}
        lights, signals = {}, defaultdict(set)  # names: by the regulatory element's id, and by the stop line's
        for relation, tags, members in relations:
            if tags.get("subtype") == "traffic_light" and "refers" in members:
                lights[relation.attrib["id"]] = name = names[members["refers"]]
                if "ref_line" in members:
                    signals[members["ref_line"]].add(name)
        drawn = []
        for relation, tags, members in relations:
            if tags.get("type") == "lanelet":
                rules = [member.attrib["ref"] for member in relation.findall("member[@role='regulatory_element']")]
                signal = _only({lights[rule] for rule in rules if rule in lights})
                lanelet = _aligned(ways[members["left"]], ways[members["right"]])
                drawn.append((tags.get("subtype"), replace(lanelet, signal=signal)))
    except (ElementTree.ParseError, KeyError, ValueError, IndexError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: is not a whole Lanelet2 map ({problem}): save it again as OSM XML") from None
    stops = {
        way.attrib["id"]: ways[way.attrib["id"]]
        for way in _live(root, "way")
        if _tags(way).get("type") == "stop_line" or way.attrib["id"] in signals
    }
    lanes = _lanes([lanelet for subtype, lanelet in drawn if subtype in _ROADS], stops, signals)
    if not lanes:
        raise InputError(f"{path}: no lanelet ends at a stop line and leads on: add ways with type=stop_line")
    crosswalks = [np.vstack([one.left, one.right[::-1]]).tolist() for subtype, one in drawn if subtype == "crosswalk"]
    stop_lines = [line[[0, -1]].tolist() for line in stops.values()]
    return validate(Priors, {"lanes": lanes, "stop_lines": stop_lines, "crosswalks": crosswalks}, path)


def _only(names: set[str]) -> str | None:
    return min(names) if len(names) == 1 else None


def _live(root: ElementTree.Element, kind: str) -> list[ElementTree.Element]:
    """JOSM keeps deleted elements in the file."""
    return [element for element in root.findall(kind) if element.get("action") != "delete"]


def _tags(element: ElementTree.Element) -> dict[str, str]:
    return {tag.attrib["k"]: tag.attrib["v"] for tag in element.findall("tag")}


def _members(relation: ElementTree.Element) -> dict[str, str]:
    return {member.attrib["role"]: member.attrib["ref"] for member in relation.findall("member")}


def _ways(root: ElementTree.Element, origin: tuple[float, float] | None) -> dict[str, Floats]:
    nodes = _live(root, "node")
    tags = [_tags(node) for node in nodes]
    if all("local_x" in found for found in tags):  # as Autoware's tools write them
        points = np.array([(found["local_x"], found["local_y"]) for found in tags], float)
    else:
        from pyproj import Proj

        latitudes, longitudes = np.array([(node.attrib["lat"], node.attrib["lon"]) for node in nodes], float).T
        latitude, longitude = origin or (latitudes[0], longitudes[0])
        in_norway = 56 <= latitude < 64 and 3 <= longitude < 6  # zone 32 is widened to take in its west coast
        zone = 32 if in_norway else int((longitude + 180) // 6) % 60 + 1
        project = Proj(proj="utm", zone=zone, south=latitude < 0, ellps="WGS84")
        points = np.column_stack(project(longitudes, latitudes)) - (project(longitude, latitude) if origin else 0)
    rows = {node.attrib["id"]: row for row, node in enumerate(nodes)}
    return {
        way.attrib["id"]: points[[rows[nd.attrib["ref"]] for nd in way.findall("nd")]] for way in _live(root, "way")
    }


def _aligned(left: Floats, right: Floats) -> _Lanelet:
    """A way may be drawn in either direction: only which edge is the left one gives the direction of travel."""
    if (left[-1] - left[0]) @ (right[-1] - right[0]) < 0:
        right = right[::-1]
    if shapely.LinearRing(np.vstack([left, right[::-1]])).is_ccw:
        left, right = left[::-1], right[::-1]
    return _Lanelet(left, right)


def _lanes(lanelets: list[_Lanelet], stops: dict[str, Floats], signals: dict[str, set[str]]) -> list[dict[str, object]]:
    after: dict[_Lanelet, list[_Lanelet]] = defaultdict(list)
    before: dict[_Lanelet, list[_Lanelet]] = defaultdict(list)
    starts = np.reshape([lanelet.end(0) for lanelet in lanelets], (-1, 2, 2))
    for lanelet in lanelets:
        for index in np.flatnonzero(np.abs(starts - lanelet.end(-1)).max((1, 2)) < _JOINED):
            after[lanelet].append(lanelets[index])
            before[lanelets[index]].append(lanelet)

    def chain(last: _Lanelet) -> _Lanelet:
        """With the lanelets before it, back to a fork, a merge or a bend."""
        parts = [last]
        while len(before[parts[0]]) == 1 and len(after[previous := before[parts[0]][0]]) == 1 and previous not in parts:
            if previous in lines or abs(_turn(previous.yaw(0), last.yaw(-1))) > _PARALLEL:
                break
            parts.insert(0, previous)
        left, right = ([parts[0].end(0)[side]] for side in (0, 1))
        return _Lanelet(np.vstack(left + [p.left[1:] for p in parts]), np.vstack(right + [p.right[1:] for p in parts]))

    arms: list[float] = []

    def arm(outwards: float) -> str:
        if all(abs(_turn(known, outwards)) > _PARALLEL for known in arms):
            arms.append(outwards)
        bearing = min(arms, key=lambda known: abs(_turn(known, outwards)))
        return f"bearing {round(90 - math.degrees(bearing)) % 360}"

    lines = {
        lanelet: name
        for lanelet in lanelets
        for name, line in stops.items()
        if shapely.LineString(line).distance(shapely.Point(lanelet.end(-1).mean(0))) < _AT_LINE
    }
    lanes: list[dict[str, object]] = []
    leaving: dict[_Lanelet, _Lanelet] = {}
    for lanelet, line in lines.items():
        reached = list(after[lanelet])
        for one in reached:
            reached += [following for following in after[one] if following not in reached]
        exits = {one: chain(one) for one in reached if not after[one]}
        turns = [_turn(lanelet.yaw(-1), one.yaw(0)) for one in exits.values()]
        if movements := sorted(set(map(movement, turns)) - {"u-turn"}):
            # A turning lane may have a light of its own at a shared line. A map may give it to the lanelets beyond.
            beyond = {one.signal for one in after[lanelet] if one.signal}
            signal = lanelet.signal or _only(beyond or signals.get(line, set()))
            described = {"arm": arm(lanelet.yaw(-1) + math.pi), "movements": movements, "signal": signal}
            lanes.append(described | _edges(chain(lanelet)))
            leaving |= exits
    return lanes + [{"arm": arm(one.yaw(0))} | _edges(one) for one in leaving.values()]


def _edges(lanelet: _Lanelet) -> dict[str, object]:
    return {"left": lanelet.left.tolist(), "right": lanelet.right.tolist()}


def _turn(before: float, after: float) -> float:
    return math.remainder(after - before, math.tau)
