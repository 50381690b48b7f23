"""Key frames, reuse and ids, on painted boxes. The models' stand-ins find colours; test_models.py has real ones."""

from collections import defaultdict

import numpy as np
import pytest

from rise_ray.formats.masks import boxes
from rise_ray.segmentation import open_segmenter
from rise_ray.segmentation.detections import Detections
from rise_ray.segmentation.outliner import Outline
from rise_ray.segmentation.settings import SegmentationSettings

RED, BLUE, POLE = (220, 30, 30), (30, 30, 220), (10, 10, 10)


class Models:
    def __init__(self):
        self.detected, self.outlined = 0, 0
        self.labels = lambda: [("car", 0.9)]

    def detect(self, picture, min_score):
        found = []
        for colour in (RED, BLUE):
            y, x = np.nonzero((picture == colour).all(-1))
            if len(x):
                found += [((x.min(), y.min(), x.max() + 1, y.max() + 1), *label) for label in self.labels()]
        self.detected += 1
        corners, categories, scores = ([row[column] for row in found] for column in range(3))
        return Detections(boxes=np.reshape(corners, (-1, 4)), scores=np.array(scores), categories=np.array(categories))

    def outline(self, picture, wanted):
        self.outlined += len(wanted)
        logits = (np.ptp(picture, axis=-1) > 100) - np.float32(0.5)
        return [Outline(np.array([0, 0, 320, 160]), logits, picture) for _ in wanted]


@pytest.fixture
def models(monkeypatch):
    models = Models()
    monkeypatch.setattr(open_segmenter, "Detector", lambda *_: models)
    monkeypatch.setattr(open_segmenter, "Outliner", lambda *_: models)
    return models


@pytest.fixture
def follow(models, flat_region, paint):
    """Segments the scene that `at(seconds)` describes. Gives each id's masks."""

    def follow(at, frames, fps=5):
        segmenter = open_segmenter.OpenSegmenter(SegmentationSettings(segmenter="open"), "cpu")
        masks = segmenter.segment(flat_region, lambda: (paint(k, at(k / fps), fps) for k in frames), fps)
        assert [(mask.frame, mask.id) for mask in masks] == sorted({(mask.frame, mask.id) for mask in masks})
        tracks = defaultdict(list)
        for mask in masks:
            tracks[mask.id].append(mask)
        return list(tracks.values())

    return follow


def car(x, y=60):
    return x, y, x + 30, y + 16


def frames_of(track):
    return [mask.frame for mask in track]


def test_an_id_lasts_behind_an_obstacle_where_there_is_no_mask(follow):
    (track,) = follow(lambda t: {RED: car(50 * t), POLE: (110, 0, 190, 160)}, range(28))
    assert {0, 27} <= set(frames_of(track))
    assert not {11, 12, 13, 14, 15} & set(frames_of(track))


def test_two_cars_that_pass_behind_an_obstacle_keep_their_own_ids(follow):
    tracks = follow(lambda t: {RED: car(50 * t), BLUE: car(280 - 50 * t, 70), POLE: (120, 0, 190, 160)}, range(28))
    assert [np.sign(np.diff(boxes(track)[[0, -1], 0])).item() for track in tracks] == [1, -1]
    assert all(len(set(boxes(track)[:, 1])) == 1 for track in tracks)


def test_a_car_that_arrives_where_another_left_is_another(follow):
    tracks = follow(lambda t: {RED: car(200 + 60 * t)} if t < 2.4 else {RED: car(470 - 60 * t)}, range(25))
    assert len(tracks) == 2


def test_a_stopped_car_keeps_its_id_while_a_bus_hides_it_and_costs_little(follow, models):
    def at(t):
        return {RED: car(40 * min(t, 2) + 40 * max(t - 18, 0)), POLE: (60, 0, 200, 160) if 6 < t < 12 else (0, 0, 0, 0)}

    (track,) = follow(at, range(100))
    assert frames_of(track) == [*range(31), *range(60, 100)]
    assert models.detected < 30
    assert models.outlined < 25


@pytest.mark.parametrize("fps", [0.5, 1, 2])
def test_ids_last_at_low_frame_rates(follow, fps):
    tracks = follow(lambda t: {RED: car(20 * t), BLUE: car(100, 120)}, range(7), fps)
    assert [frames_of(track) for track in tracks] == [list(range(7))] * 2


def test_an_empty_road_is_looked_at_every_five_seconds(follow, models):
    assert follow(lambda t: {}, range(100)) == []
    assert models.detected == 4


def test_a_window_without_pictures_has_no_masks(follow):
    assert follow(lambda t: {}, []) == []


def test_frames_between_key_frames_get_masks_of_their_own(follow, models):
    (track,) = follow(lambda t: {RED: car(10 + 60 * t)}, range(1, 60), fps=30)
    assert models.detected == 21
    assert np.allclose(boxes(track), [car(10 + 2 * frame) for frame in range(1, 60)])


@pytest.mark.parametrize("fps", [10, 15])
def test_at_ordinary_rates_every_frame_is_a_key_frame(follow, models, fps):
    follow(lambda t: {RED: car(10 + 60 * t)}, range(12), fps)
    assert models.detected == 12


def test_a_vehicle_has_one_mask_and_the_category_that_it_is_most_often_given(follow, models):
    models.labels = lambda: [("truck", 0.9), ("car", 0.95 if models.detected % 3 == 0 else 0.8)]
    (track,) = follow(lambda t: {RED: car(50 * t)}, range(10))
    assert [mask.category for mask in track] == ["truck"] * 10


def test_weak_detections_carry_an_id_on_but_start_none(follow, models):
    models.labels = lambda: [("car", 0.6 if models.detected in (4, 5) else 0.9)]
    (track,) = follow(lambda t: {RED: car(50 * t)}, range(10))
    assert frames_of(track) == list(range(10))
    models.labels = lambda: [("car", 0.6)]
    assert follow(lambda t: {RED: car(50 * t)}, range(10)) == []
