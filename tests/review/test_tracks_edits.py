"""Corrections, worked through in memory on one junction's real tracks."""

import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from rise_ray.editing.tracks.anchors import NotFound
from rise_ray.editing.tracks.edits import Correction
from rise_ray.editing.tracks.replay import read_roster, replay
from rise_ray.editing.tracks.roster import Roster
from rise_ray.editing.tracks.tables import tables
from rise_ray.editing.tracks.unedited import Unedited
from rise_ray.editing.tracks.verification import sample
from rise_ray.formats.categories import CATEGORIES
from rise_ray.formats.edits import Edit, History
from rise_ray.formats.masks import decode, read_masks
from rise_ray.formats.runs import read_runs
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.review.tracks import drafting, requests
from rise_ray.review.tracks.doubts import doubts
from rise_ray.review.tracks.masks import MaskShelf, outlines
from rise_ray.run_metadata import read_required_metadata
from rise_ray.storage.run_directory import RunDirectory
from rise_ray.tracking.tracks_2d import build_2d_tracks

REQUEST = TypeAdapter(requests.Correct)
IDS = ("north", "r0")


class Junction:
    def __init__(self, out):
        self.folder = RunDirectory(str(out))
        self.site = read_required_metadata(self.folder).manifest.intersections[0]
        self.roster = read_roster(self.folder, self.site, self.site.recordings[0], Unedited.find(self.folder, IDS))
        self.masks = {c.id: list(read_masks(self.folder.masks(*IDS, c.id))) for c in self.site.cameras}
        self.tracks, self.seen = self.tables(self.roster)
        cars = [t for t in self.roster.everyone() if t.category == "car" and len(t.frames) >= 40]
        self.car = max(cars, key=lambda t: np.minimum(t.base.speed, 5).mean() * t.base.views.mean())
        """It drives, in plain view."""
        self.other = next(car for car in cars if car is not self.car)

    def tables(self, roster):
        def masks(camera, frames):
            return [mask for mask in self.masks[camera] if mask.frame in frames]

        return tables(roster.cameras, list(roster.living()), masks)

    def tracked_as(self, tracks=None, seen=None, cameras=None):
        tracks, seen = self.tracks if tracks is None else tracks, self.seen if seen is None else seen
        return Roster.of(cameras or self.roster.cameras, tracks.sorted(), seen.sorted())

    def without(self, *numbers):
        return self.tracked_as(*(table[~np.isin(table.track_id, numbers)] for table in (self.tracks, self.seen)))


class Reviewer:
    """Makes edits as the page does, and passes each through its stored form."""

    def __init__(self, roster, name="Ada", edits=()):
        self.unedited, self.name, self.edits = roster, name, list(edits)

    @property
    def roster(self):
        return replay(self.unedited, History(self.edits)).roster

    def do(self, kind, frame=0, verified=(), **fields):
        request = REQUEST.validate_python({"kind": kind, "basis": "", "frame": frame, **fields})
        return self._store(body=drafting.correction(self.roster, request, list(verified)))

    def undo(self, identifier):
        return self._store(undoes=identifier)

    def shift(self, track, frame, dx=0.0, dy=0.0, turn=0.0, **more):
        row = drafting.nearest_row(self.roster.get(track), frame)
        return self.do("move", frame, track=track, x=row.x[0] + dx, y=row.y[0] + dy, yaw=row.yaw[0] + turn, **more)

    def _store(self, **content):
        time = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(seconds=len(self.edits))
        edit = Edit[Correction](
            id=uuid.uuid4().hex, author=self.name, time=time, after=History(self.edits).heads, **content
        )
        self.edits.append(Edit[Correction].model_validate_json(edit.model_dump_json()))
        return edit.id


@pytest.fixture(scope="module")
def junction(asked):
    return Junction(asked / "out")


@pytest.fixture
def ada(junction):
    return Reviewer(junction.roster)


def problems(roster, edits):
    return [outcome.problem for outcome in replay(roster, History(edits)).outcomes]


def unnumbered(table):
    """Each track's rows, whatever its number."""
    columns = [column.tolist() for name, column in table.columns().items() if name != "track_id"]
    rows = list(zip(*columns, strict=True))
    return sorted(sorted(rows[at] for at in np.flatnonzero(table.track_id == n)) for n in set(table.track_id))


def test_a_correction_is_interpolated_between_edited_frames_and_fades_outside(junction, ada):
    car = junction.car
    first = car.frames.start
    ada.shift(car.name, first + 10, dx=1)
    row = car.base[20:21]
    ada.do("move", first + 20, track=car.name, x=row.x[0] + 3, y=row.y[0], yaw=row.yaw[0] + 0.2)
    rows = ada.roster.get(car.name).rows
    assert (rows.x - car.base.x)[10:21] == pytest.approx(np.linspace(1, 3, 11))
    assert np.sin(rows.yaw - car.base.yaw)[15] == pytest.approx(np.sin(0.1))
    assert rows.confidence[10:21].tolist() == [1] * 11
    assert rows.speed[15] == pytest.approx(np.hypot(rows.x[16] - rows.x[14], rows.y[16] - rows.y[14]) / 0.2)
    far = np.hypot(car.base.x - row.x, car.base.y - row.y) > 2.2 * row.length
    assert far[21:].any()
    assert (rows.x == car.base.x)[21:][far[21:]].all()


def test_correcting_a_road_user_that_stands_does_not_set_it_moving(junction):
    car = junction.car
    parked = replace(car.base[np.full(30, 20)], frame=np.arange(30), time=np.arange(30) / 10, speed=np.zeros(30))
    ada = Reviewer(junction.tracked_as(parked, Observations.empty()))
    ada.shift(car.name, 12, dy=0.8)
    rows = ada.roster.get(car.name).rows
    assert rows.y == pytest.approx(parked.y + 0.8)
    assert rows.speed.max() < 1e-6


def test_a_correction_stops_at_verified_frames(junction, ada):
    car, first = junction.car, junction.car.frames.start
    ada.shift(car.name, first + 20, dx=1, verified=[first, first + 18, first + 23])
    moved = np.flatnonzero(np.abs(ada.roster.get(car.name).rows.x - car.base.x) > 1e-9)
    assert moved.tolist() == [19, 20, 21, 22]


def test_size_category_and_front_hold_for_the_whole_track(junction, ada):
    car = junction.car
    ada.do("resize", track=car.name, size=(6, 2.2, 2.5))
    ada.do("relabel", track=car.name, category="truck")
    ada.do("reverse", track=car.name)
    rows, seen = (table[table.track_id == car.number] for table in junction.tables(ada.roster))
    assert set(zip(rows.length, rows.width, rows.height, rows.category, strict=True)) == {(6, 2.2, 2.5, "truck")}
    assert rows.z - rows.height / 2 == pytest.approx(car.base.z - car.base.height / 2)
    assert np.cos(rows.yaw - car.base.yaw) == pytest.approx(-1)
    assert set(seen.category) == {"truck"}
    turned = replace(junction.tracks, yaw=junction.tracks.yaw + np.pi)  # the tracker now has it right by itself
    again = replay(junction.tracked_as(turned), History(ada.edits)).roster
    assert np.cos(again.get(car.name).rows.yaw - car.base.yaw) == pytest.approx(-1)


def test_a_missed_road_user_can_be_drawn_and_takes_its_masks(junction):
    car, missing = junction.car, junction.without(junction.car.number)
    ada, base = Reviewer(missing), junction.car.base
    added = ada.do("add", int(base.frame[15]), category="car", x=base.x[15], y=base.y[15])
    ada.do("resize", track=added, size=(base.length[0], base.width[0], base.height[0]))
    for row in (15, 25, 5, 20, 10):
        ada.do("move", int(base.frame[row]), track=added, x=base.x[row], y=base.y[row], yaw=base.yaw[row])
    number = ada.roster.get(added).number
    rows, seen = (table[table.track_id == number] for table in junction.tables(ada.roster))
    assert rows.frame.tolist() == base.frame[5:26].tolist()
    assert rows.time == pytest.approx(rows.frame / 10)
    assert np.hypot(rows.x - base.x[5:26], rows.y - base.y[5:26]).max() < 0.4
    assert rows.speed == pytest.approx(base.speed[5:26], abs=1)
    own, found = (set(zip(t.frame, t.camera, t.mask_id, strict=True)) for t in (car.seen, seen))
    assert found <= own
    assert len(found) > 0.7 * np.isin(car.seen.frame, rows.frame).sum()
    assert rows.views.sum() == len(seen)
    assert problems(junction.roster, ada.edits)[0] == "another track is now in that place"


def test_a_cuboid_that_is_moved_away_lets_go_of_its_masks(junction, ada):
    car = junction.car
    frame = int(car.base.frame[car.base.views.argmax()])
    ada.shift(car.name, frame, dx=-8 * np.sin(car.base.yaw[0]), dy=8 * np.cos(car.base.yaw[0]))
    rows, _ = junction.tables(ada.roster)
    assert rows.views[(rows.track_id == car.number) & (rows.frame == frame)] < car.base.views.max()


def test_merging_bridges_the_gap_and_the_result_can_be_split(junction):
    car, first = junction.car, junction.car.frames.start

    def broken(table):
        table = table[(table.track_id != car.number) | (table.frame < first + 15) | (table.frame >= first + 20)]
        return replace(
            table, track_id=np.where((table.track_id == car.number) & (table.frame > first + 15), 999, table.track_id)
        )

    ada = Reviewer(junction.tracked_as(broken(junction.tracks), broken(junction.seen)))
    ada.shift("999", first + 30, dx=0.3)
    ada.do("merge", track=car.name, other="999")
    rows = ada.roster.get(car.name).rows
    assert rows.frame.tolist() == list(car.frames)
    assert np.hypot(rows.x - car.base.x, rows.y - car.base.y).max() < 0.5
    assert rows.x[30] == pytest.approx(car.base.x[30] + 0.3)
    later = ada.do("split", first + 17, track=car.name)
    ada.do("relabel", track=later, category="bus")
    tracks, seen = junction.tables(ada.roster)
    assert tracks.frame[tracks.track_id == car.number].tolist() == list(range(first, first + 17))
    assert tracks.frame[tracks.track_id == 1000].tolist() == list(range(first + 17, car.frames.stop))
    assert set(seen.category[seen.track_id == 1000]) == {"bus"}
    assert 999 not in {*tracks.track_id, *seen.track_id}
    assert problems(junction.roster, ada.edits) == [None] * 4  # also once the tracker joins them by itself


def random_edits(reviewer, random, count):
    for _ in range(count):
        track, other = random.choice(list(reviewer.roster.living()), 2, replace=False)
        frame, name = int(random.choice(track.frames)), track.name
        row = drafting.nearest_row(track, frame)
        choices = {
            "move": {"x": row.x[0] + random.normal(), "y": row.y[0] + random.normal(), "yaw": random.normal()},
            "resize": {"size": random.uniform(1, 5, 3).tolist()},
            "relabel": {"category": str(random.choice(CATEGORIES))},
            "merge": {"other": other.name},
            "observe": {"observable": False},
            "split": {},
            "delete": {},
            "reverse": {},
        }
        kind = str(random.choice([*choices, "add", "lengthen"]))
        try:
            if kind == "add":
                reviewer.do("add", frame, category="car", x=random.uniform(-8, 8), y=random.uniform(-8, 8))
            elif kind == "lengthen":
                reviewer.shift(name, track.frames[-1] + 4, dx=0.5)
            else:
                reviewer.do(kind, frame, track=name, **choices[kind])
        except NotFound:
            continue
        if reviewer.roster.problem:
            reviewer.edits.pop()


def renumbered(junction, random, noise=0.0):
    """The tracks under other numbers, each a little displaced, and the earlier number of each."""
    numbers = random.permutation(junction.roster.next_number)
    shifts = random.normal(0, noise, (len(numbers), 2))[junction.tracks.track_id] * junction.tracks.width[:, None]
    tracks = replace(junction.tracks, x=junction.tracks.x + shifts[:, 0], y=junction.tracks.y + shifts[:, 1])
    tables_ = (replace(table, track_id=numbers[table.track_id]) for table in (tracks, junction.seen))
    return junction.tracked_as(*tables_), {str(new): str(old) for old, new in enumerate(numbers)}


@settings(max_examples=12)
@given(seed=st.integers(0, 2**32))
def test_any_edits_give_the_same_tables_after_renumbering(junction, seed):
    random, ada = np.random.default_rng(seed), Reviewer(junction.roster)
    random_edits(ada, random, 12)
    again = replay(renumbered(junction, random)[0], History(ada.edits))
    assert not again.unapplied
    expected = junction.tables(ada.roster)
    assert [*map(unnumbered, junction.tables(again.roster))] == [*map(unnumbered, expected)]
    tracks, seen = expected
    assert (np.diff(tracks.frame)[np.diff(tracks.track_id) == 0] == 1).all()
    assert len(set(zip(seen.frame, seen.camera, seen.mask_id, strict=True))) == len(seen)


@settings(max_examples=12)
@given(seed=st.integers(0, 2**32))
def test_an_edit_finds_its_own_road_user_or_none(junction, seed):
    random, ada = np.random.default_rng(seed), Reviewer(junction.roster)
    names = [t.name for t in junction.roster.everyone() if junction.roster.cameras.in_sight(t.base).any()]
    names = random.choice(names, 10, replace=False).tolist()
    for name in names:
        if random.random() < 0.5:
            ada.do("delete", track=name)
        else:
            ada.do("observe", int(random.choice(junction.roster.get(name).frames)), track=name, observable=False)
    roster, earlier = renumbered(junction, random, noise=0.04)
    lost = set(names[:3])
    roster = replace(
        roster, unedited={new: track for new, track in roster.unedited.items() if earlier[new] not in lost}
    )
    found = [[earlier[name] for name in outcome.named] for outcome in replay(roster, History(ada.edits)).outcomes]
    assert found[:3] == [[]] * 3
    assert all(named in ([], [name]) for named, name in zip(found, names, strict=True))
    assert sum(map(len, found)) >= 5


def test_deleting_a_duplicate_never_deletes_what_it_duplicated(junction):
    car = junction.car
    twin = replace(car.base, track_id=np.full(len(car.base), 999), x=car.base.x + 0.15)
    ada = Reviewer(junction.tracked_as(Tracks.concat([junction.tracks, twin])))
    ada.do("delete", track="999")
    assert [track.name for track in ada.roster.everyone() if track.deleted] == ["999"]
    assert problems(junction.roster, ada.edits) == ["no track is where its track was"]


def test_deleting_a_fragment_never_deletes_the_track_that_it_grew_into(junction):
    car = junction.car
    ada = Reviewer(junction.tracked_as(car.base[:10], car.seen[:0]))
    ada.do("delete", track=car.name)
    (problem,) = problems(junction.roster, ada.edits)
    assert problem.startswith("its track now goes on for")


def test_an_edit_does_not_follow_a_track_onto_another_road_user(junction, ada):
    car, other = junction.car, junction.other
    ada.do("relabel", track=car.name, category="bus")
    swapped = Tracks.concat([car.base[:-8], other.base[np.full(8, 20)]])
    swapped = replace(swapped, frame=car.base.frame, time=car.base.time, track_id=car.base.track_id)
    assert problems(junction.tracked_as(swapped, car.seen), ada.edits) == ["no track is where its track was"]


def test_a_new_origin_keeps_identities_and_lists_places(junction, ada):
    car, cameras = junction.car, junction.roster.cameras
    ada.do("relabel", track=car.name, category="bus")
    ada.shift(car.name, car.frames[20], dx=0.2)
    back = np.eye(4)
    back[0, 3] = -15
    poses = {name: replace(c, world_to_camera=c.world_to_camera @ back) for name, c in cameras.calibrations.items()}
    moved = junction.tracked_as(
        replace(junction.tracks, x=junction.tracks.x + 15), cameras=replace(cameras, calibrations=poses)
    )
    relabel, move = problems(moved, ada.edits)
    assert relabel is None
    assert move.startswith("the calibration has changed")


def test_edits_to_an_added_track_are_listed_once_it_is_taken_back(junction, ada):
    added = ada.do("add", 30, category="bus", x=0, y=0)
    ada.shift(added, 35, dx=2)
    undoing = ada.undo(added)
    assert problems(junction.roster, ada.edits) == ["no track is where its track was"]
    ada.undo(undoing)
    assert ada.roster.get(added).frames == range(30, 36)


ACTS = {
    "truck": lambda who, car, other: who.do("relabel", track=car.name, category="truck"),
    "bus": lambda who, car, other: who.do("relabel", track=car.name, category="bus"),
    "delete": lambda who, car, other: who.do("delete", track=car.name),
    "delete other": lambda who, car, other: who.do("delete", track=other.name),
    "left": lambda who, car, other: who.shift(car.name, car.frames[10], dx=-1),
    "right": lambda who, car, other: who.shift(car.name, car.frames[10], dx=1),
    "later": lambda who, car, other: who.shift(car.name, car.frames[20], dx=1),
    "reverse": lambda who, car, other: who.do("reverse", track=car.name),
    "resize": lambda who, car, other: who.do("resize", track=car.name, size=(5, 2, 2)),
    "merge": lambda who, car, other: who.do("merge", track=car.name, other=other.name),
    "split": lambda who, car, other: who.do("split", car.frames[30], track=car.name),
}


@pytest.mark.parametrize(
    ("first", "second", "conflict"),
    [
        ("truck", "bus", True),
        ("left", "right", True),
        ("delete", "left", True),
        ("left", "delete", True),
        ("delete other", "merge", True),
        ("split", "merge", True),
        ("reverse", "left", True),
        ("truck", "truck", False),
        ("delete", "delete", False),
        ("left", "later", False),
        ("left", "resize", False),
        ("split", "left", False),
        ("truck", "delete other", False),
    ],
)
def test_edits_made_out_of_each_others_sight(junction, ada, first, second, conflict):
    ben = Reviewer(junction.roster, "Ben")
    ACTS[first](ada, junction.car, junction.other)
    ACTS[second](ben, junction.car, junction.other)
    both = [*ada.edits, ben.edits[0].model_copy(update={"time": datetime.now(UTC)})]
    if not conflict:
        assert problems(junction.roster, both) == [None, None]
        return
    assert problems(junction.roster, both) == [f"it is in conflict with an edit by {name}" for name in ("Ben", "Ada")]
    judge = Reviewer(junction.roster, "Cy", both)
    assert not judge.roster.changes
    judge.undo(both[0].id)
    assert problems(junction.roster, judge.edits) == [None]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("kept", [(0, 1), (1, 1), (0, 2), (2, 2), (0, 1, 2)])
def test_simultaneous_choices_leave_the_conflict_open_unless_they_agree(junction, kept, order):
    def keep(side, edits):
        judge = Reviewer(junction.roster, "Cy", edits)
        for rival in [*ids[:side], *ids[side + 1 :]][::order]:
            judge.undo(rival)
        return judge.edits[len(edits) :]

    def listed(edits):
        return {one.edit.id: len(one.rivals) for one in replay(junction.roster, History(edits)).outcomes}

    sides = [Reviewer(junction.roster) for _ in range(max(kept) + 1)]
    ids = [ACTS[act](who, junction.car, None) for who, act in zip(sides, ("truck", "bus", "delete"), strict=False)]
    conflict = [who.edits[0] for who in sides]
    raced = [*conflict, *(edit for side in kept for edit in keep(side, conflict))]
    if len(set(kept)) > 1:
        assert all(listed(raced)[ids[side]] for side in kept)
        raced += keep(kept[0], raced)
    assert listed(raced) == {ids[kept[0]]: 0}
    last = Reviewer(junction.roster, "Di", raced)
    last.undo(ids[kept[0]])
    assert not listed(last.edits)


def test_a_later_edit_in_sight_of_both_settles_a_conflict(junction, ada):
    ben = Reviewer(junction.roster, "Ben")
    ACTS["truck"](ada, junction.car, None)
    ACTS["bus"](ben, junction.car, None)
    judge = Reviewer(junction.roster, "Cy", [*ada.edits, *ben.edits])
    ACTS["bus"](judge, junction.car, None)
    assert problems(junction.roster, judge.edits) == [None]
    assert judge.roster.get(junction.car.name).category == "bus"


def test_tracks_in_an_uncalibrated_camera_have_identities_and_no_cuboids(junction):
    seen = build_2d_tracks("cam0", junction.masks["cam0"], 0)
    roster = junction.tracked_as(Tracks.empty(), seen, replace(junction.roster.cameras, calibrations={}))
    ada, track = Reviewer(roster), max(roster.everyone(), key=lambda track: len(track.seen))
    later = ada.do("split", track.frames[20], track=track.name)
    ada.do("relabel", track=later, category="bus")
    ada.do("merge", track=later, other=track.name)
    with pytest.raises(NotFound, match="no cuboid"):
        ada.do("resize", track=later, size=(1, 1, 1))
    shifted = junction.tracked_as(Tracks.empty(), replace(seen, track_id=seen.track_id + 7), roster.cameras)
    corrected = replay(shifted, History(ada.edits))
    assert not corrected.unapplied
    merged = corrected.roster.get(later).observations()
    assert (merged.frame.tolist(), set(merged.category)) == (track.seen.frame.tolist(), {"bus"})


def test_the_queue_starts_with_a_phantom(junction):
    car = junction.car
    row = int(np.hypot(car.base.x, car.base.y).argmin().clip(15, len(car.base) - 20))
    phantom = replace(car.base[row : row + 6], track_id=np.full(6, 999), x=car.base.x[row : row + 6] + 1)
    roster = junction.tracked_as(Tracks.concat([junction.tracks, phantom]))
    queue = doubts(list(roster.everyone()), junction.site.region, range(100), 10)
    assert next(iter(queue)) == "999"
    assert queue["999"].frame in phantom.frame
    assert queue.keys() == roster.unedited.keys()


def test_the_sample_is_seeded_clips_of_ten_seconds_at_two_frames_a_second():
    clips = sample(IDS, range(100, 36_000), 10)
    assert [(clip[0] // 3000, clip[-1] // 3000) for clip in clips] == [(at, at) for at in range(12)]
    assert all(clip == list(range(clip[0], clip[0] + 100, 5)) for clip in clips)
    assert len({clip[0] % 3000 for clip in clips}) > 6
    assert sample(IDS, range(100, 36_000), 10) == clips != sample(("north", "r1"), range(100, 36_000), 10)
    assert sample(IDS, range(100, 18_000), 10) == clips[:6]
    assert sample(IDS, range(3, 25), 5) == [[3, 5, 8, 10, 13, 15, 18, 20, 23]]


def test_the_shelf_gives_each_frames_masks_and_their_outlines(junction):
    import cv2

    shelf = MaskShelf(junction.folder.masks(*IDS, "cam0"))
    for frame in (57, 3, 99, 5000):
        assert shelf.frame(frame) == [mask for mask in junction.masks["cam0"] if mask.frame == frame]
    masks = shelf.frame(57)
    runs = read_runs(masks, (640, 360), "cam0")
    largest = int(runs.areas().argmax())
    drawn = (
        cv2.fillPoly(np.zeros((360, 640), np.uint8), [r.reshape(-1, 2) for r in outlines(runs, largest, 360)], 1) > 0
    )
    pixels = decode(masks[largest].segmentation)
    assert (drawn & pixels).sum() / (drawn | pixels).sum() > 0.9
