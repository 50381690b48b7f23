import csv

import numpy as np
import pytest

from rise_ray.formats.priors import Priors
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.qa.conflicts import find_conflicts
from rise_ray.qa.events import find_events
from rise_ray.qa.mining import Event, lattice, mine
from rise_ray.qa.passages import find_passages
from rise_ray.qa.road import Road
from rise_ray.qa.traffic import export_traffic
from rise_ray.recordings.timeline import Timeline
from tests.qa.stage import FPS, PRIORS, SITE, drive, signal, tracks_of

RED = signal((-9, "red"))
STARTS = lattice(Timeline(FPS, range(1200), {}))


@pytest.mark.parametrize(
    ("users", "kinds"),
    [
        ([drive(15, -5, 0, 8)], set()),
        ([], set()),
        ([drive(15, -5, 0, 10, gain=-6)], {"hard braking"}),
        ([drive(-25, -5.25, 0, 8)], {"red-light running"}),
        ([drive(45, -5, 180, 8)], {"wrong-way driving"}),
        ([drive(-45, -5.25, 0, 5, drift=1.1)], {"lane change"}),
        ([drive(-3, 0, 0, 3, turn=25)], {"turn"}),
        ([drive(12, -5, 0, 8, gain=-3), drive(35, -5)], {"time to collision"}),
        ([drive(-5, 0, 0, 7), drive(2, -18, 90, 6)], {"post-encroachment time"}),
        ([drive(12, -5, 0, 8), drive(25, -7.5, category="pedestrian")], {"vulnerable road user"}),
        ([drive(15, -5, 0, 10, gain=-6, confidence=0.2)], set()),
    ],
)
def test_events(users, kinds):
    assert {event.kind for event in find_events(tracks_of(*users), FPS, SITE.region, Road(PRIORS), RED)} == kinds


def test_conflicts_are_measured_between_bumpers():
    (rear_end,) = find_conflicts(tracks_of(drive(0, 0, 0, 10, seconds=2), drive(24.5, 0, 0, 4, seconds=2)), 1)
    assert (rear_end.measure, rear_end.seconds) == ("ttc", pytest.approx((20 - 6 * 1.9) / 6))
    (crossing,) = find_conflicts(tracks_of(drive(0, -30, 90, 10), drive(-5, 0, 0, 10)), 1)
    assert (crossing.measure, crossing.first, crossing.second) == ("pet", 1, 0)
    assert crossing.seconds == pytest.approx((30 - 3.15) / 10 - (5 + 3.15) / 10, abs=0.2)


def _mined(events, most, keep=()):
    return mine(STARTS, sorted(events), Observations.empty(), FPS, most, keep)


def test_a_rare_event_beats_a_common_one_and_lies_in_the_clips_future():
    common = [Event(float(time), "hard braking", 0.9, "") for time in range(3, 100, 5)]
    clips = _mined([*common, Event(110.0, "wrong-way driving", 0.6, "a car")], 1)
    assert clips[0].reasons == ["wrong-way driving: a car, at 110.0 s"]
    assert 0.8 < 110 - clips[0].start < 3.8


def test_clips_vary_in_kind():
    events = [Event(10.0 * (1 + index), "ab"[index // 5], 1 - index / 100, "") for index in range(10)]
    assert sorted(clip.reasons[0][0] for clip in _mined(events, 4)) == list("aabb")


def test_clips_lie_on_the_lattice_and_never_overlap():
    rng = np.random.default_rng(0)
    starts = np.array([c.start for c in _mined([Event(t, "turn", rng.random(), "") for t in rng.random(60) * 120], 99)])
    assert len(starts) > 20
    assert np.diff(starts).min() > 3.99
    assert np.allclose(starts / 0.4, np.round(starts / 0.4))
    assert lattice(Timeline(5, range(41, 63), {})).tolist() == [8.4]


def test_reviewed_clips_stay_beyond_the_budget():
    clips = _mined([Event(50.0, "turn", 1, "")], 1, keep=[8.0, 20.4])
    assert [(clip.start, clip.reasons[0]) for clip in clips] == [(8.0, "reviewed"), (20.4, "reviewed")]


def _waits_then_goes():
    waiting, going = drive(-13, -5.25, seconds=5), drive(-13, -5.25, 0, 10, seconds=5)
    going |= {"frame": going["frame"] + 50, "time": going["time"] + 5}
    return {name: np.r_[waiting[name], going[name]] for name in waiting}


def test_a_passage_has_its_arms_its_wait_and_its_signal():
    tracks = tracks_of(_waits_then_goes(), drive(0, 0, 0, 8), drive(0, 9, category="pedestrian"))
    whole, late = find_passages(tracks, FPS, SITE.region, Road(PRIORS), signal((-9, "red"), (4.5, "green")))
    assert (whole.entry, whole.exit, whole.movement, whole.signal) == ("west", "east", "straight", "green")
    assert (whole.waiting_time, whole.line_time) == pytest.approx((5.0, 5.1))
    assert (late.entry, late.exit, late.movement) == (None, "east", None)


def test_without_lanes_arms_go_by_the_compass():
    (passage,) = find_passages(tracks_of(drive(2, -40, 90, 20)), FPS, SITE.region, Road(Priors()), RED)
    assert (passage.entry, passage.exit, passage.movement) == ("south", "north", "straight")


def test_csv_tables_keep_ids_as_text(tmp_path):
    PRIORS.write(str(tmp_path / "priors.json"))
    site = SITE.model_copy(update={"id": '=HYPERLINK("x"), é', "priors": str(tmp_path / "priors.json")})
    tracks = tracks_of(_waits_then_goes(), drive(-40, -5.25, 0, 9, gain=-3))
    flat = SITE.model_copy(update={"region": None}), site.recordings[0], Tracks.empty()
    paths = export_traffic([(site, site.recordings[0], tracks), flat], str(tmp_path))
    tables = {}
    for path in paths:
        with open(path, newline="", encoding="utf-8") as file:
            tables[path.rsplit("/", 1)[1]] = list(csv.DictReader(file))
    assert len(tables["trajectories.csv"]) == len(tracks)
    assert tables["trajectories.csv"][0]["x"] == "-13.0"
    assert tables["passages.csv"][1]["exit"] == ""
    assert [list(row.values()) for row in tables["turning_counts.csv"]] == [
        ["'" + site.id, "r", "0", "west", "east", "straight", "car", "1"]
    ]
    assert [row["measure"] for row in tables["conflicts.csv"]] == ["ttc"]


def test_reviewing_chosen_clips_changes_no_choice():
    random = np.random.default_rng(0)
    events = [Event(time, f"kind {random.integers(3)}", random.random(), "") for time in random.uniform(0, 55, 40)]
    chosen = [clip.start for clip in _mined(events, 6)]
    for keep in (chosen[:1], chosen[-2:], chosen[1::2], chosen):
        assert [clip.start for clip in _mined(events, 6, keep)] == chosen
