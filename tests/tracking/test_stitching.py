import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from rise_ray.formats.masks import Mask, encode
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.tracking.stitching.track_stitching import stitch_windows
from rise_ray.tracking.tracks_2d import build_2d_tracks
from rise_ray.tracking.window_result import WindowResult


def make_track(track_id, frames, x=0.0, speed=0.0, y=0.0, yaw=0.0, length=4.5, category="car"):
    """Return a 10 fps track that is at `x` in frame 0, and moves along +x at `speed` metres per second."""
    frames = np.array(frames)
    ones = np.ones(len(frames))
    return Tracks(
        frame=frames,
        time=frames / 10,
        track_id=np.full(len(frames), track_id),
        category=np.full(len(frames), category),
        x=x + speed * frames / 10,
        y=y * ones,
        z=0.75 * ones,
        length=length * ones,
        width=1.8 * ones,
        height=1.5 * ones,
        yaw=yaw * ones,
        speed=speed * ones,
        views=np.full(len(frames), 2),
        confidence=ones,
    )


def make_window(window_index, *track_tables):
    """Return a window that owns 100 frames. Each track has one mask per frame, with the track's id plus 100."""
    tracks = Tracks.concat([Tracks.empty(), *track_tables])
    observations = Observations(
        frame=tracks.frame,
        track_id=tracks.track_id,
        camera=np.full(len(tracks), "north"),
        mask_id=tracks.track_id + 100,
        category=tracks.category,
        **dict.fromkeys(("x1", "y1", "x2", "y2", "agreement"), tracks.confidence),
    )
    return WindowResult(range(100 * window_index, 100 * window_index + 100), tracks, observations, [])


def stitch_and_concatenate(*windows):
    tracks, observations = zip(*stitch_windows(lambda: windows), strict=True)
    return Tracks.concat(tracks).sorted(), Observations.concat(observations).sorted()


def test_id_size_category_and_heading_are_constant_across_window_boundary():
    earlier = make_window(0, make_track(5, range(115), speed=5), make_track(6, range(115), speed=5, y=3.5))
    later = make_window(
        1,
        make_track(0, range(85, 130), x=0.4, speed=5, yaw=np.pi, length=5, category="truck"),
        make_track(1, range(85, 200), speed=5, y=3.5),
    )
    tracks, observations = stitch_and_concatenate(earlier, later.remap_mask_ids({"north": {100: 105, 101: 106}}))
    track = tracks[tracks.y == 0]
    assert track.frame.tolist() == list(range(130))
    assert (set(track.track_id), set(track.category), set(track.length)) == ({0}, {"car"}, {4.5})
    assert np.cos(track.yaw).min() == pytest.approx(1)
    assert np.abs(np.diff(track.x) - 0.5).max() < 0.05
    assert set(zip(observations.track_id, observations.mask_id, observations.category, strict=True)) == {
        (0, 105, "car"),
        (1, 106, "car"),
    }


def test_stationary_car_occluded_for_entire_window_keeps_its_id():
    tracks, _ = stitch_and_concatenate(
        make_window(0, make_track(0, range(60))), make_window(1), make_window(2, make_track(3, range(240, 300), x=0.2))
    )
    assert set(tracks.track_id) == {0}
    assert tracks.frame.tolist() == list(range(300))
    assert not tracks.views[60:240].any()


@pytest.mark.parametrize(("empty_window_count", "expected_track_count"), [(16, 1), (18, 2), (360, 2)])
def test_stationary_gap_is_limited_to_three_minutes_on_empty_road(empty_window_count, expected_track_count):
    first_window = make_window(0, make_track(0, range(60)))
    last_index = empty_window_count + 1
    last_window = make_window(last_index, make_track(3, range(100 * last_index + 40, 100 * last_index + 100)))
    tracks, _ = stitch_and_concatenate(first_window, *map(make_window, range(1, last_index)), last_window)
    assert len(set(tracks.track_id)) == expected_track_count


def test_memory_is_linear_in_overlap_length():
    window = make_window(0, *(make_track(track_id, range(1500), y=4 * track_id) for track_id in range(10)))
    earlier = replace(window, owned_frames=range(750))
    later = replace(window, owned_frames=range(750, 1500))
    tracemalloc.start()
    tracks, _ = stitch_and_concatenate(earlier, later)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(tracks.track_id)) == 10
    assert peak_bytes < 50e6  # a dense matrix of all row pairs takes 225 MB


def test_stationary_car_gets_new_id_after_another_car_crosses_its_position():
    tracks, _ = stitch_and_concatenate(
        make_window(0, make_track(0, range(60))),
        make_window(1, make_track(1, range(120, 160), x=-140, speed=10)),
        make_window(2, make_track(3, range(240, 300))),
    )
    assert set(tracks.track_id) == {0, 1, 2}


def test_exiting_car_is_not_linked_to_car_entering_in_opposite_lane():
    exiting = make_track(0, range(40, 90), x=-50, speed=10)
    entering = make_track(0, range(110, 150), y=3.2, yaw=np.pi)
    entering = replace(entering, x=39 - (entering.frame - 110.0), speed=entering.speed + 10)
    tracks, _ = stitch_and_concatenate(make_window(0, exiting), make_window(1, entering))
    assert set(tracks.track_id) == {0, 1}


def test_window_result_round_trips_through_npz_with_stable_array_names(tmp_path):
    path = str(tmp_path / "window.npz")
    expected = replace(make_window(1, make_track(2, range(100, 110))), warnings=["a warning"])
    expected.write_npz(path)
    actual = WindowResult.read_npz(path)
    assert actual.owned_frames == range(100, 200)
    assert actual.warnings == ["a warning"]
    np.testing.assert_equal(actual.tracks.columns(), expected.tracks.columns())
    np.testing.assert_equal(actual.observations.columns(), expected.observations.columns())
    with np.load(path) as arrays:
        assert {name.partition(".")[0] for name in arrays} == {"tracks", "observations", "owned", "notes"}


def test_2d_tracks_follow_mask_ids_and_take_majority_category():
    bitmap = np.zeros((20, 30), bool)
    bitmap[4:8, 10:16] = True
    masks = [Mask(frame, 70, category, encode(bitmap)) for frame, category in enumerate(["truck", "car", "car"])]
    oversized_mask = Mask(1, 3, "bus", encode(~bitmap))
    observations = build_2d_tracks("north", [*masks, oversized_mask, Mask(0, 9, "bus", encode(bitmap))], first_id=12)
    assert list(zip(observations.track_id, observations.mask_id, observations.category, strict=True)) == [
        (12, 9, "bus"),
        *[(13, 70, "car")] * 3,
    ]
    assert observations.boxes().tolist() == [[10, 4, 16, 8]] * 4
