import numpy as np
import pytest

from rise_ray.formats.masks import Mask, encode
from rise_ray.qa.privacy import Privacy, lost_masks
from rise_ray.recordings.manifest import Camera
from tests.qa.stage import ask, drive, scene_of, tracks_of

NOISE = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
FLAT = Camera(id="c", image_size=(640, 480))
LENS = {"intrinsics": [[500, 0, 320], [0, 500, 240], [0, 0, 1]]}


def _mask(category, x1, y1, x2, y2, frame=0):
    pixels = np.zeros((480, 640), bool)
    pixels[y1:y2, x1:x2] = True
    return Mask(frame, 1, category, encode(pixels))


def _sharp(image, x1, y1, x2, y2):
    return bool(np.abs(np.diff(image[y1:y2, x1:x2].astype(int), axis=1)).mean() > 20)


def test_heads_and_plate_zones_are_blurred_and_nothing_else():
    masks = [
        _mask("pedestrian", 50, 100, 100, 300),
        _mask("car", 300, 200, 550, 380),
        _mask("pedestrian", 200, 20, 212, 60),
    ]
    image = Privacy(FLAT).apply(NOISE.copy(), masks)
    head, legs, plate, roof = (50, 100, 100, 140), (50, 220, 100, 300), (300, 300, 550, 380), (300, 200, 550, 250)
    assert [_sharp(image, *zone) for zone in (head, legs, plate, roof)] == [False, True, False, True]
    assert (image[:80] == NOISE[:80]).all(), "the far pedestrian is too small to recognise"
    assert (Privacy(FLAT, blur=False).apply(NOISE.copy(), masks) == NOISE).all()


def test_a_person_seen_from_the_chest_up_is_blurred_down_to_the_chin():
    assert not _sharp(Privacy(FLAT).apply(NOISE.copy(), [_mask("pedestrian", 50, 100, 110, 170)]), 50, 135, 110, 150)


@pytest.mark.parametrize(
    ("rotation", "sharp"),
    [
        ([[1, 0, 0], [0, 0, -1], [0, 1, 0]], [False, True]),
        ([[-1, 0, 0], [0, 0, 1], [0, 1, 0]], [True, False]),
        ([[1, 0, 0], [0, -1, 0], [0, 0, -1]], [False, False]),
    ],
    ids=["upright", "upside down", "looking down"],
)
def test_the_head_is_where_the_calibration_says_up_is(rotation, sharp):
    pose = [*([*row, 0] for row in rotation), [0, 0, 0, 1]]
    camera = Camera(id="c", image_size=(640, 480), world_to_camera=pose, **LENS)
    image = Privacy(camera).apply(NOISE.copy(), [_mask("pedestrian", 300, 140, 350, 340)])
    assert [_sharp(image, 300, 140, 350, 170), _sharp(image, 300, 310, 350, 340)] == sharp


def test_a_head_stays_blurred_when_its_mask_drops_out():
    masks = {frame: [_mask("pedestrian", 50 + 20 * frame, 100, 100 + 20 * frame, 300, frame)] for frame in (0, 1, 9)}
    assert not _sharp(Privacy(FLAT).apply(NOISE.copy(), [], lost_masks(masks, 5, 10)), 150, 100, 200, 140)
    assert lost_masks(masks, 9, 10) == lost_masks(masks, 40, 10) == []


def test_nothing_in_a_private_polygon_is_asked_about():
    tracks, left = tracks_of(drive(-20, -2), drive(10, -5, 180, 8)), [[(0, 0), (900, 0), (900, 1440), (0, 1440)]]
    whole, blanked = scene_of(tracks), scene_of(tracks, private=left)
    parked, coming = (sighting.ref for sighting in whole.sightings)
    assert [sighting.ref for sighting in blanked.sightings] == [coming]
    assert any(parked in draft.answer for draft in ask(whole, "vehicles"))
    x, y = np.reshape(parked, (2, 2)).mean(0)
    assert not any(x1 < x < x2 and y1 < y < y2 for (x1, y1, x2, y2), _ in blanked.areas)
    for name in ("future_boxes", "stop_lines"):
        assert (bool(ask(whole, name)), ask(blanked, name)) == (True, [])


def test_a_signal_head_under_a_small_private_polygon_is_not_asked_about():
    (draft,) = ask(scene_of(tracks_of()), "signal_state")
    x1, y1, x2, y2 = np.add(draft.refs[0], (-1, -1, 1, 1)) * (1.92, 1.44, 1.92, 1.44)
    assert ask(scene_of(tracks_of(), private=[[(x1, y1), (x2, y1), (x2, y2), (x1, y2)]]), "signal_state") == []


def test_private_polygons_are_blanked_at_any_scale_even_without_blur():
    camera = Camera(id="c", image_size=(640, 480), private=[[(100, 100), (300, 100), (300, 200), (100, 200)]])
    image = Privacy(camera, blur=False).apply(NOISE[::2, ::2].copy(), [])
    assert (image[50:100, 50:150] == 128).all()
    assert _sharp(image, 160, 50, 300, 100)


def _untouched(image, x1, y1, x2, y2):
    return (image[y1:y2, x1:x2] == NOISE[y1:y2, x1:x2]).all(-1).mean()


@pytest.mark.parametrize(
    ("category", "box", "detail"),
    [
        ("pedestrian", (100, 100, 123, 132), (100, 100, 123, 132)),
        ("pedestrian", (100, 466, 112, 480), (100, 466, 112, 480)),
        ("car", (100, 0, 400, 110), (210, 2, 290, 24)),
        ("car", (100, 0, 220, 30), (130, 2, 180, 14)),
        ("truck", (100, 0, 300, 190), (170, 2, 230, 20)),
    ],
    ids=["a head above a roof", "a head at the border", "a cut car", "a bumper alone", "a cut truck"],
)
def test_a_part_of_a_road_user_is_blurred(category, box, detail):
    assert _untouched(Privacy(FLAT).apply(NOISE.copy(), [_mask(category, *box)]), *detail) < 0.01


@pytest.mark.parametrize(
    ("category", "box"), [("pedestrian", (300, 200, 310, 232)), ("car", (300, 200, 350, 230))], ids=["head", "plate"]
)
@pytest.mark.parametrize(("height", "untouched"), [(4, 0), (20, 1)], ids=["near", "far"])
def test_the_range_tells_a_near_part_from_a_far_whole(category, box, height, untouched):
    tilt = np.array([[1, 0, 0], [0, -0.6, -0.8], [0, 0.8, -0.6]])
    pose = np.vstack([np.c_[tilt, -tilt @ (0, 0, 100 + height)], [0, 0, 0, 1]]).tolist()
    camera = Camera(id="c", image_size=(640, 480), world_to_camera=pose, **LENS)
    image = Privacy(camera, ground_z=100).apply(NOISE.copy(), [_mask(category, *box)])
    assert _untouched(image, *box) == pytest.approx(untouched, abs=0.01)


def test_a_motorcycle_seen_from_the_side_keeps_its_middle():
    image = Privacy(FLAT).apply(NOISE.copy(), [_mask("motorcycle", 100, 100, 300, 270)])
    head, rear, front, engine = (170, 100, 230, 135), (100, 160, 150, 250), (250, 160, 300, 250), (175, 175, 225, 270)
    assert [round(_untouched(image, *zone), 2) for zone in (head, rear, front, engine)] == [0, 0, 0, 1]
    from_behind = 100, 100, 170, 270
    assert _untouched(Privacy(FLAT).apply(NOISE.copy(), [_mask("motorcycle", *from_behind)]), *from_behind) < 0.01
