import numpy as np

from rise_ray.formats.masks import Mask, encode
from rise_ray.recordings.windows import WindowSettings, plan_windows
from rise_ray.segmentation.joining import join_windows

WINDOWS = plan_windows(range(30), 5, WindowSettings(seconds=2, overlap=0.8))


def mask(frame, number, lane, width=10):
    pixels = np.zeros((40, 50), bool)
    pixels[10 * lane : 10 * lane + 8, frame : frame + width] = True
    return Mask(frame, number, "car", encode(pixels))


def test_ids_last_across_windows_that_number_objects_differently():
    lives = {0: range(30), 1: range(5, 21), 2: range(23, 30)}
    windows = [
        (w, [mask(k, (lane + i) % 3, lane, 10 + i) for k in w.frames for lane in lives if k in lives[lane]])
        for i, w in enumerate(WINDOWS)
    ]
    joined = list(join_windows(windows))
    assert [part.ids for part in joined] == [{0: 1, 1: 2}, {1: 1, 2: 2}, {2: 1, 0: 2, 1: 3}]
    frames = [[mask.frame for part in joined for mask in part.masks if mask.id == lane + 1] for lane in lives]
    assert frames == [list(life) for life in lives.values()]


def test_two_objects_never_take_one_id():
    first, second = WINDOWS[:2]
    halves = [mask(8, 0, 0), *(mask(frame, 1, 0) for frame in (9, 10, 11)), mask(15, 0, 2), mask(15, 1, 0)]
    _, joined = join_windows([(first, [mask(frame, 5, 0) for frame in first.frames]), (second, halves)])
    assert joined.ids == {0: 2, 1: 1}


def test_an_empty_window_ends_all_ids():
    windows = [(w, [] if i == 1 else [mask(frame, 1, 0) for frame in w.frames]) for i, w in enumerate(WINDOWS)]
    assert [part.ids for part in join_windows(windows)] == [{1: 1}, {}, {1: 2}]
