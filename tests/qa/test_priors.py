"""Priors, Lanelet2 maps, signal logs and signal crops, and the checks of them all."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from rise_ray.formats.priors import Priors, SignalLog
from rise_ray.inputs import InputError
from rise_ray.qa.catalogue import question_types
from rise_ray.qa.checks import check_inputs
from rise_ray.qa.drafts import drafts
from rise_ray.qa.lanelet import read_lanelet_map
from rise_ray.qa.road import Road
from rise_ray.qa.settings import QaSettings
from rise_ray.qa.signals import lit_lamp
from rise_ray.recordings.manifest import Manifest
from tests.qa.stage import PRIORS, SITE, drive, scene_of, tracks_of


def test_the_tianjin_map_and_its_log(shared):
    priors = read_lanelet_map(str(shared / "maps/map_relink_law_save.osm"), (0, 0))
    entering = [lane for lane in priors.lanes if lane.movements]
    assert sorted(Counter(lane.arm for lane in entering).values()) == [2, 2, 3, 3]
    assert (len(priors.lanes), len(priors.stop_lines), len(priors.crosswalks)) == (20, 4, 4)
    assert Road(priors).layout == "crossroads"
    inner_west = min(entering, key=lambda lane: np.hypot(*np.subtract(lane.left[-1], (-4.4, 16))))
    assert inner_west.left[-1] == pytest.approx((-4.4, 16.0), abs=0.1)
    assert (inner_west.movements, inner_west.signal) == (["left", "straight"], "Traffic light 6")
    log = SignalLog.read(str(shared / "maps/TrafficLight_8_2_1.csv"))
    assert log.at("Traffic light 6", np.array([-20, 0, 20, 40, 1e6])).tolist() == ["", "red", "green", "yellow", ""]


def test_the_changchun_map(shared):
    priors = read_lanelet_map(str(shared / "maps/Changchun_Pudong.osm"), (0, 0))
    assert sorted(Counter(lane.arm for lane in priors.lanes if lane.movements).values()) == [2, 2, 2, 3]
    assert (len(priors.lanes), len({lane.arm for lane in priors.lanes})) == (18, 4)


def _map(path, node=lambda x, y: f"lat='{48 + y / 111_195}' lon='{9 + x / 74_625}'/>", stop_line="stop_line"):
    """One lane from the west that turns left. Its right edge is drawn backwards."""
    points = [(-30, 0), (-8, 0), (-30, -3), (-8, -3), (0, 8), (3, 8), (0, 30), (3, 30)]
    ways = [(0, 1), (3, 2), (1, 4), (3, 5), (4, 6), (5, 7), (1, 3)]
    text = "".join(f"<node id='{index}' {node(*point)}" for index, point in enumerate(points))
    for index, (a, b) in enumerate(ways):
        text += f"<way id='{index}'><nd ref='{a}'/><nd ref='{b}'/><tag k='type' v='{stop_line * (index == 6)}'/></way>"
    for left in (0, 2, 4):
        members = f"<member role='left' ref='{left}'/><member role='right' ref='{left + 1}'/>"
        text += f"<relation id='{left}'>{members}<tag k='type' v='lanelet'/></relation>"
    path.write_text(f"<osm>{text}<relation id='9' action='delete'><tag k='type' v='lanelet'/></relation></osm>")
    return str(path)


def test_a_map_lands_in_the_manifests_coordinates(tmp_path):
    entering, leaving = read_lanelet_map(_map(tmp_path / "a.osm"), (48, 9)).lanes
    assert (entering.movements, entering.arm, leaving.arm) == (["left"], "bearing 270", "bearing 0")
    assert np.allclose(entering.right, [(-30, -3), (-8, -3)], atol=0.05)
    assert read_lanelet_map(_map(tmp_path / "a.osm"), None).lanes[0].left[1] == pytest.approx(
        (499_992, 5_316_300), abs=1
    )
    local = _map(tmp_path / "b.osm", lambda x, y: f"><tag k='local_x' v='{x}'/><tag k='local_y' v='{y}'/></node>")
    assert read_lanelet_map(local, None).lanes[0].left == [(-30, 0), (-8, 0)]


def test_western_norway_lies_in_zone_32(tmp_path):
    bergen = _map(tmp_path / "a.osm", lambda x, y: f"lat='{60.39 + y / 111_400}' lon='{5.32 + x / 55_100}'/>")
    assert read_lanelet_map(bergen, None).lanes[0].left[1] == pytest.approx((297_200, 6_700_500), abs=200)


@pytest.mark.parametrize(("governed", "signal"), [(0, "arrow"), (2, "arrow"), (None, None)])
def test_a_lane_takes_its_own_light_where_two_share_a_stop_line(tmp_path, governed, signal):
    path, lights = Path(_map(tmp_path / "a.osm")), ""
    for name in ("arrow", "main"):
        members = f"<member role='ref_line' ref='6'/><member role='refers' ref='{name}'/>"
        lights += f"<way id='{name}'><nd ref='0'/></way>"
        lights += f"<relation id='rule of {name}'>{members}<tag k='subtype' v='traffic_light'/></relation>"
    lanelet, rule = f"<relation id='{governed}'>", "<member role='regulatory_element' ref='rule of arrow'/>"
    path.write_text(path.read_text().replace(lanelet, lanelet + rule).replace("</osm>", f"{lights}</osm>"))
    assert read_lanelet_map(str(path), (48, 9)).lanes[0].signal == signal


def test_bad_maps_are_explained(tmp_path):
    with pytest.raises(InputError, match="add ways with type=stop_line"):
        read_lanelet_map(_map(tmp_path / "a.osm", stop_line="kerb"), (48, 9))
    for text in ("", "<osm>", "<osm/>", "<osm><node id='1' lat='x' lon='0'/></osm>", "<osm><node id='1'/></osm>"):
        (tmp_path / "a.osm").write_text(text)
        with pytest.raises(InputError, match=r"a\.osm: "):
            read_lanelet_map(str(tmp_path / "a.osm"), (48, 9))


def _check(tmp_path, priors=None, log=None, fps=10, **settings):
    (tmp_path / "priors.json").write_text(json.dumps(priors or PRIORS.model_dump()))
    (tmp_path / "log.csv").write_bytes((log or "time,W\n0,red\n9,green\n").encode())
    data = SITE.model_dump() | {"priors": str(tmp_path / "priors.json")}
    data["recordings"][0] |= {"signals": str(tmp_path / "log.csv"), "fps": fps, "views": {"cam": {"video": "unused"}}}
    return check_inputs(Manifest(intersections=[data]), QaSettings(**settings))


FAR_LANE = {"arm": "a", "left": [(900, 0), (950, 0)], "right": [(900, -3), (950, -3)], "movements": ["left"]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"priors": {"lanse": []}}, "priors.json: unknown key 'lanse': did you mean 'lanes'"),
        ({"priors": {"lanes": [FAR_LANE | {"right": [(900, 3), (950, 3)]}]}}, r"lanes\[0\]: its edges are swapped"),
        ({"priors": {"lanes": [FAR_LANE]}}, "outside the region"),
        ({"priors": {"views": {"cma": {}}}}, "views: no camera is 'cma'"),
        ({"priors": {"views": {"cam": {"signal_regions": [{"group": "W", "box": [9, 9, 5, 20]}]}}}}, "is no box"),
        ({"log": "time,W\n0,purple\n9,red\n"}, "log.csv: line 2: W: 'purple': use one of"),
        ({"log": "time,W\n0,R\n"}, "no column holds signal states"),
        ({"log": "time,W\n0,red\n0,green\n"}, "line 3: another row gives other states"),
        ({"log": "time,West\n0,red\n"}, "no column is a signal group of the priors: name them W"),
        ({"log": "time,W\n1700000000,red\n"}, "set signals_offset"),
        ({"fps": 12}, "fps is 12: questions need a multiple of 5"),
        ({"types": ["manoeuvre"]}, "did you mean 'maneuver'"),
        ({"types": ["weather"]}, "set qa.oracle"),
        ({"plugins": ["no_such_plugin"]}, "cannot be imported"),
        ({"plugins": ["json"]}, "has no list TYPES"),
        ({"miner": {"url": "http://127.0.0.1/v1", "model": "m", "api_key_env": "RISE_UNSET"}}, "RISE_UNSET is not set"),
    ],
)
def test_bad_input_is_explained(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        _check(tmp_path, **change)


def test_good_input_passes(tmp_path):
    assert _check(tmp_path) == []
    PRIORS.write(str(tmp_path / "again.json"))
    assert Priors.read(str(tmp_path / "again.json")) == PRIORS


@pytest.mark.parametrize(
    "text",
    [
        "time,W\n0,red\n9.5,yellow\n20,red\n",
        "\ufeffTime , W\r\n\r\n20,RED\r\n9.5, Amber\r\n0,red\r\n,\r\n",
        "time;W;Remarks\n0;red;checked\n9.5;yellow;\n20;red\n",
        "time\tW\n0\tred\n9.5\tyellow\n20\tred\n",
    ],
)
def test_a_log_as_people_save_it(tmp_path, text):
    (tmp_path / "log.csv").write_bytes(text.encode())
    log = SignalLog.read(str(tmp_path / "log.csv"), offset=1)
    assert log.at("W", np.array([0.5, 1, 10.5, 21, 22])).tolist() == ["", "red", "yellow", "red", ""]


def _head(*lamps):
    crop = np.full((36, 12, 3), 20, np.uint8)
    for place, colour in lamps:
        crop[12 * place + 2 : 12 * place + 10, 2:10] = colour
    return crop


def test_crops_are_read_by_colour_and_place():
    red, amber, green = (255, 40, 60), (255, 190, 20), (30, 240, 190)
    assert [lit_lamp(_head(lamp)) for lamp in enumerate((red, amber, green))] == ["red", "yellow", "green"]
    assert lit_lamp(np.rot90(_head((2, green))).copy()) == "green"
    unclear = _head(), _head((2, red)), _head((0, red), (1, amber)), np.full((36, 12, 3), red, np.uint8)
    assert [lit_lamp(crop) for crop in unclear] == [None] * 4


def test_the_manuals_examples_work(tmp_path, monkeypatch):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (Path(__file__).parents[2] / "docs/questions.md").read_text(), re.S)
    (tmp_path / "priors.yaml").write_text(next(text for _, text in blocks if "lanes:" in text))
    assert len(Road(Priors.read(str(tmp_path / "priors.yaml"))).lanes) == 2
    (tmp_path / "my_types.py").write_text(next(text for _, text in blocks if "TYPES" in text))
    monkeypatch.syspath_prepend(tmp_path)
    types = question_types(QaSettings(plugins=["my_types"], types=["coming_speed"]))
    (draft,) = drafts(scene_of(tracks_of(drive(-20, 0, 0, 2, gain=2))), types, "key")
    assert draft.answer == "20 to 40 km/h"
