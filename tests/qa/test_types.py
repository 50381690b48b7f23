"""Each type's right answers and its abstentions, on scripted traffic."""

from dataclasses import replace

import numpy as np
import pytest

from rise_ray.formats.masks import Mask, encode
from rise_ray.formats.priors import Priors
from rise_ray.formats.rigs import Rig, RigCamera
from rise_ray.qa.catalogue import BUILT_IN
from rise_ray.qa.drafts import drafts
from rise_ray.qa.geometry import separation, time_to_collision
from rise_ray.qa.hindsight import look_back
from tests.qa.stage import CAMERA, SITE, answers, ask, drive, observe, scene_of, signal, tracks_of

APPROACH = -25, -5.25, 0, 8


@pytest.mark.parametrize(
    ("name", "user", "expected"),
    [
        ("motion_state", drive(0, 0), "standing still"),
        ("motion_state", drive(0, 0, 0, 3), "moving"),
        ("motion_state", drive(0, 0, 0, 0.6), None),
        ("motion_state", drive(0, 0, 0, 3, confidence=0.3), None),
        ("speed_band", drive(-20, 0, 0, 3), "under 15 km/h"),
        ("speed_band", drive(-20, 0, 0, 6), "15 to 30 km/h"),
        ("speed_band", drive(-20, 0, 0, 10), "over 30 km/h"),
        ("speed_band", drive(-20, 0, 0, 8.4), None),
        ("braking", drive(-20, 0, 0, 8, gain=-2), "slow down by over 5 km/h"),
        ("braking", drive(-20, 0, 0, 8), "keep about the same speed"),
        ("braking", drive(-20, 0, 0, 4, gain=1), "speed up by over 5 km/h"),
        ("braking", drive(-20, 0, 0, 8, gain=-0.5), None),
        ("braking", drive(-20, 0, 0, 8, seconds=3), None),
        ("heading", drive(0, 0, 90, 5), "away from the camera"),
        ("heading", drive(0, 0, -90, 5), "towards the camera"),
        ("heading", drive(0, 0, 0, 5), "across, to the right"),
        ("heading", drive(0, 0, 180, 5), "across, to the left"),
        ("heading", drive(0, 0, 45, 5), None),
        ("image_direction", drive(0, 0, 90, 5), "upwards"),
        ("image_direction", drive(0, 0, 180, 5), "to the left"),
        ("image_direction", drive(0, 0), None),
        ("maneuver", drive(0, 0, 170, 5, turn=20), "turn left"),
        ("maneuver", drive(0, 0, 0, 5, turn=-20), "turn right"),
        ("maneuver", drive(0, 0, 0, 5), "go straight"),
        ("maneuver", drive(0, 0), "stay stopped"),
        ("maneuver", drive(0, 0, 0, 5, turn=7), None),
        ("moving_off", drive(0, 0, gain=1.5), "yes"),
        ("moving_off", drive(0, 0), "no"),
        ("moving_off", drive(0, 0, gain=0.45), None),
        ("travel", drive(-20, 0, 0, 5), "10 to 25 m"),
        ("road_user_kind", drive(0, 0, category="bus"), "a truck or bus"),
        ("lane_change", drive(-35, -5.25, 0, 5, drift=1.15), "yes"),
        ("lane_change", drive(-35, -5.25, 0, 5), "no"),
        ("lane_change", drive(-35, -5.25, 0, 5, drift=0.6), None),
        ("stop_at_line", drive(*APPROACH), "it will be past the line"),
        ("stop_at_line", drive(-28, -5.25, 0, 8, gain=-4), "it will have stopped short"),
        ("stop_at_line", drive(-35, -5.25, 0, 3), "it will still be rolling towards the line"),
        ("stop_at_line", drive(20, -5.25, 0, 3), None),
        ("description", drive(0, 0, 0, 6, turn=20), "It is moving at 15 to 30 km/h, and will turn left and keep"),
    ],
)
def test_one_road_user(name, user, expected):
    assert [answer[: len(expected or "")] for answer in answers(name, user)] == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("changes", "user", "expected"),
    [
        ([(-9, "red")], drive(*APPROACH), ["yes"]),
        ([(-9, "red")], drive(-28, -5.25, 0, 8, gain=-4), ["no"]),
        ([(-9, "yellow"), (3, "red")], drive(*APPROACH), ["no"]),
        ([(-9, "yellow"), (1.6, "red")], drive(*APPROACH), []),
        ([(-9, "green")], drive(*APPROACH), []),
        ([(-9, "")], drive(*APPROACH), []),
    ],
)
def test_running_the_red(changes, user, expected):
    assert answers("red_running", user, signals=signal(*changes)) == expected


WEST_FIRST = drive(-12, 0, 0, 7), drive(2, -20, 90, 6)
SIDE_BY_SIDE = drive(-20, -5.25, 0, 8), drive(-19, -1.75, 0, 8)
RUNNING_UP = drive(-20, -5.25, 0, 8, gain=-3), drive(3, -5.25)


@pytest.mark.parametrize(
    ("name", "users", "expected"),
    [
        ("passes_first", WEST_FIRST, ["the one at {0}"]),
        ("passes_first", (drive(-20, 0, 0, 6), drive(2, -12, 90, 7)), ["the one at {1}"]),
        ("passes_first", (drive(-14, 0, 0, 7), drive(0, -14, 90, 7)), []),
        ("passes_first", SIDE_BY_SIDE, []),
        ("faster", (drive(-12, 0, 0, 3), drive(2, -9, 90, 6)), ["the one at {1}"]),
        ("faster", SIDE_BY_SIDE, []),
        ("closing_gap", RUNNING_UP, ["shrink by over 3 m"]),
        ("closing_gap", SIDE_BY_SIDE, ["stay within 3 m of what it is"]),
        ("conflict_risk", RUNNING_UP, ["yes"]),
        ("conflict_risk", SIDE_BY_SIDE, ["no"]),
        ("distance", (drive(0, 0), drive(12, 0)), ["8 to 16 m"]),
        ("distance", (drive(0, 0), drive(8.5, 0)), []),
    ],
)
def test_two_road_users(name, users, expected):
    assert answers(name, *users) == expected


def test_a_follower_interacts_with_its_leader_and_not_with_the_next_lane():
    scene = scene_of(tracks_of(drive(-10, -5.25, 0, 8), drive(-5, -1.75, 0, 8), drive(2, -5.25, 0, 8)))
    follower, beside, leader = (sighting.ref for sighting in scene.sightings)
    whole = next(area for area, members in scene.areas if len(members) == 3)
    assert [d.answer for d in ask(scene, "interacting_pairs") if d.refs[0] == whole] == [[[follower, leader]]]
    found = {d.refs[0]: d.answer for d in ask(scene, "interacts_with") if d.refs[1] == whole}
    assert found == {follower: [[leader]], beside: [], leader: [[follower]]}


def test_interactions_are_not_asked_around_a_track_that_is_lost():
    assert answers("interacting_pairs", drive(-5, -5.25, 0, 8), drive(0, -1.75, 0, 8, seconds=2)) == []


def test_future_boxes_are_the_masks_and_not_the_cuboids():
    tracks = tracks_of(drive(-20, 0, 0, 8))
    seen = observe(tracks)
    seen = replace(seen, x2=seen.x2 - 20)
    (draft,) = ask(scene_of(tracks, seen), "future_boxes")
    assert np.abs(draft.answer - seen.boxes()[[18, 28, 38]] * 1000 / [1920, 1440, 1920, 1440]).max() <= 0.5
    hidden_at_the_end = replace(seen, agreement=np.where(seen.frame == 38, 0.3, 1))
    assert ask(scene_of(tracks, hidden_at_the_end), "future_boxes") == []


def _covering(found, point):
    return [d for d in found if d.refs[0][0] < point[0] < d.refs[0][2] and d.refs[0][1] < point[1] < d.refs[0][3]]


@pytest.mark.parametrize("flaw", ["untracked", "doubtful", "hidden", "tiny", "unsegmented"])
def test_no_search_area_holds_what_is_not_sure(flaw):
    tracks = tracks_of(drive(-15, 0), drive(13, -3, confidence=0.2 if flaw == "doubtful" else 1))
    seen, masks = observe(tracks), None
    second, (x1, y1, x2, y2) = seen.track_id == 1, seen.boxes()[-1].astype(int)
    centre = (x1 + x2) / 2 / 1.92, (y1 + y2) / 2 / 1.44
    assert _covering(ask(scene_of(replace(tracks, confidence=np.ones(len(tracks))), seen), "vehicles"), centre)
    if flaw == "untracked":
        pixels = np.zeros((1440, 1920), bool)
        pixels[y1:y2, x1:x2] = True
        tracks, masks = tracks[tracks.track_id == 0], {0: [Mask(0, 7, "car", encode(pixels))]}
    if flaw in ("untracked", "unsegmented"):
        seen = seen[~second]
    if flaw == "hidden":
        seen = replace(seen, agreement=np.where(second, 0.3, 1))
    if flaw == "tiny":
        middle = {"x1": (x1 + x2) / 2 - 5, "x2": (x1 + x2) / 2 + 5, "y1": (y1 + y2) / 2 - 5, "y2": (y1 + y2) / 2 + 5}
        seen = replace(seen, **{name: np.where(second, value, getattr(seen, name)) for name, value in middle.items()})
    scene = scene_of(tracks, seen, masks=masks)
    found = ask(scene, "vehicles")
    assert len(scene.sightings) == 1
    assert [scene.sightings[0].ref] in [draft.answer for draft in found]
    assert _covering(found, centre) == []


def test_people_and_vehicles_are_found_apart():
    scene = scene_of(tracks_of(drive(-5, -12), drive(0, -12, category="bicycle"), drive(9, -12, category="bus")))
    car, cyclist, bus = (sighting.ref for sighting in scene.sightings)
    assert [car, bus] in [draft.answer for draft in ask(scene, "vehicles")]
    assert {tuple(draft.answer) for draft in ask(scene, "vulnerable_users")} == {(), (cyclist,)}
    assert {draft.answer[:5] for draft in ask(scene, "traffic_density")} == {"empty", "light", "dense"}


def _on_grid(*points):
    pixels = SITE.cameras[0].calibration().project(np.array(points, float))[0]
    return pytest.approx((pixels * 1000 / [1920, 1440]).ravel().tolist(), abs=1)


def test_the_junctions_fixed_facts():
    assert answers("layout") == ["a crossroads, with four arms"]
    assert answers("lane_count") == ["two"]
    assert answers("lane_movement") == ["turning left only", "turning right or going straight"]
    assert list(answers("stop_lines")[0][0]) == _on_grid((-10, 0, 0), (-10, -7, 0))
    assert sorted(map(list, answers("lane_edges")[0]), key=lambda ends: ends[1]) == [
        _on_grid((-20, 0, 0), (-10, 0, 0)),
        _on_grid((-20, -3.5, 0), (-10, -3.5, 0)),
    ]
    assert len(answers("crosswalks")[0]) == 1
    assert len(answers("signal_heads")[0]) == 1, "the other head faces away"
    assert answers("signal_state", signals=signal((-9, "yellow"))) == ["yellow"]
    assert answers("signal_state", signals=signal((-9, "yellow"), (0.1, "red"))) == []


def test_a_marking_under_traffic_is_not_asked_about():
    buses = drive(-12, -1.75, category="bus"), drive(-12, -5.25, category="bus")
    assert answers("stop_lines", *buses) == answers("lane_count", *buses) == answers("lane_movement", *buses) == []


def test_priors_are_not_drawn_through_a_rig_that_needed_a_large_correction():
    pose = np.array(CAMERA["world_to_camera"])
    pose[0, 3] += 0.8
    rig = Rig(cameras={"cam": RigCamera(world_to_camera=pose.tolist())}, ground=Rig.of(SITE).ground)
    assert answers("signal_heads", rig=rig) == answers("stop_lines", rig=rig) == []


def test_an_uncalibrated_camera_asks_what_boxes_can_answer():
    drawn = {"stop_lines": [[(192, 144), (960, 720)]], "signal_regions": [{"group": "W", "box": (960, 144, 979, 201)}]}
    tracks = tracks_of(drive(-20, 0, 0, 8), drive(10, -10))
    scene = scene_of(tracks, calibrated=False, priors=Priors.model_validate({"views": {"cam": drawn}}))
    assert {draft.type.name for draft in drafts(scene, BUILT_IN, "key") if draft.type.oracle == "geometry"} == {
        *("stop_lines", "signal_heads", "signal_state", "vehicles", "vulnerable_users", "traffic_density"),
        *("motion_state", "image_direction", "future_boxes"),
    }
    assert [draft.answer for draft in ask(scene, "motion_state")] == ["moving", "standing still"]
    assert ask(scene, "stop_lines")[0].answer == [(100, 100, 500, 500)]


def test_a_2d_track_that_jumps_has_no_future():
    tracks = tracks_of(drive(-20, 0, 0, 8))
    seen = observe(tracks)
    jump = np.where(seen.frame > 20, 200, 0)
    assert (
        ask(scene_of(tracks, replace(seen, y1=seen.y1 + jump, y2=seen.y2 + jump), calibrated=False), "future_boxes")
        == []
    )


def test_footprints_meet_where_arithmetic_says():
    car = np.array([0, 0, 0, 4, 2, 10.0])
    assert time_to_collision(car, np.array([24, 0, 0, 4, 2, 5.0])) == pytest.approx(4)
    assert time_to_collision(car, np.array([23, -20, np.pi / 2, 4, 2, 10.0])) == pytest.approx(2)
    assert time_to_collision(car, np.array([24, 2.5, np.pi, 4, 2, 10.0])) == np.inf
    assert separation(car, np.array([5, 0, np.pi / 2, 4, 2, 0])) == pytest.approx(2)


def test_every_type_has_several_wordings_that_use_all_of_its_refs():
    assert len(BUILT_IN) >= 24
    for kind in BUILT_IN:
        assert len(set(kind.wordings)) >= 3
        assert len({("{0}" in wording, "{1}" in wording) for wording in kind.wordings}) == 1, kind.name


def test_the_seconds_before_a_clip_expose_faulty_2d_masks():
    moving = np.array([100.0, 100, 160, 140]) + np.arange(26)[:, None] * (4, 0, 4, 0)
    whole, parked, phantom, entering, split, lost = boxes = np.array([moving] * 6)
    parked[:] = phantom[:] = moving[0]
    phantom[:12] = entering[:12] = lost[-3:] = np.nan
    split[-4:, 2] -= 30
    hindsight = look_back(boxes)
    assert hindsight.suspect.tolist() == [False, False, True, False, True, False]
    assert hindsight.lost.tolist() == [whole[-1].tolist()]
