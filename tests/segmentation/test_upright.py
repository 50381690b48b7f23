import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rise_ray.formats.masks import decode
from rise_ray.inputs import InputError
from rise_ray.recordings.timeline import Picture
from rise_ray.segmentation.region import ImageRegion, image_region
from rise_ray.segmentation.upright import Upright

SIZE = (480, 360)
CAMERAS = {
    "level": {"lens": "pinhole", "focal": 400, "pitch": 20, "roll": 0},
    "steep": {"lens": "pinhole", "focal": 400, "pitch": 55, "roll": 0},
    "on its side": {"lens": "pinhole", "focal": 400, "pitch": 25, "roll": 90},
    "fisheye": {"lens": "fisheye", "focal": 130, "pitch": 88, "roll": 40},
}


def optics(lens, focal, pitch, roll, yaw=0.0):
    """A camera 8 m above (0, -15), facing north."""
    rotation = Rotation.from_euler("zxz", [yaw, 90 + pitch, roll], degrees=True).as_matrix()
    pose = np.eye(4)
    pose[:3] = np.column_stack([rotation, -rotation @ (0, -15, 8)])
    intrinsics = [[focal, 0, 240], [0, focal, 180], [0, 0, 1]]
    return {"image_size": SIZE, "lens": lens, "intrinsics": intrinsics, "world_to_camera": pose.tolist()}


def region_of(site, saved=None, **camera):
    intersection = site(**optics(**camera))
    return image_region(intersection, intersection.cameras[0], saved)


def board(region, x, y):
    """The image's mask of an upright board, 1 m wide and 3 m tall, that faces the camera from (x, y)."""
    across, up = np.array([y + 15, -x, 0]) / np.hypot(y + 15, x) / 2, np.array([0, 0, 3])
    corners = np.array([x, y, 0]) + np.array([-across, across, up + across, up - across])
    edge = np.concatenate([np.linspace(a, b, 8) for a, b in zip(corners, np.roll(corners, -1, 0), strict=True)])
    pixels = region.camera.calibration().project(edge)[0]
    return cv2.fillPoly(np.zeros(SIZE[::-1], np.uint8), [pixels.round().astype(np.int32)], 255) > 0


def warped(upright, mask):
    return upright.warp(Picture(0, 0, np.dstack([mask * np.uint8(255)] * 3))).image[..., 0].astype(np.float32) - 127


def boxes_in(logits):
    stats = cv2.connectedComponentsWithStats((logits > 0).view(np.uint8))[2][1:]
    return np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]).astype(float)


@pytest.mark.parametrize("name", CAMERAS)
def test_things_stand_upright_and_their_masks_return_to_the_image(site, name):
    region = region_of(site, **CAMERAS[name])
    upright, mask = Upright(region), board(region, 2, -6 if name == "steep" else -1)
    logits = warped(upright, mask)
    (box,) = [box for box in boxes_in(logits) if upright.usable(box, 5)]
    x1, y1, x2, y2 = box.astype(int)
    assert y2 - y1 > 1.7 * (x2 - x1)
    assert (logits[y1:y2, x1:x2] > 0).mean() > 0.75
    back = decode(upright.to_image(logits, np.array([0, 0, *upright.size]), box))
    assert (back & mask).sum() / (back | mask).sum() > 0.93


def test_everything_around_a_fisheye_is_usable_in_some_panel_and_seldom_in_two(site):
    region = region_of(site, **CAMERAS["fisheye"])
    upright, counts = Upright(region), []
    for angle in np.radians(np.arange(0, 360, 20)):
        for reach in (2, 6, 11):
            logits = warped(upright, board(region, reach * np.sin(angle), reach * np.cos(angle) - 15))
            counts.append(sum(upright.usable(box, 0) for box in boxes_in(logits)))
    assert min(counts) == 1
    assert np.mean(counts) < 1.25


def test_a_detection_is_watched_even_where_an_earlier_panel_repeats_it(site):
    upright = Upright(region_of(site, **CAMERAS["fisheye"]))
    x, y = upright.places[1, :2]
    assert not upright.watched[y : y + 20, x : x + 9].any()
    assert upright.watched_with(np.array([(x, y, x + 9, y + 20)]))[y : y + 20, x : x + 9].all()


def test_a_tilted_camera_gets_a_panel_below_only_if_the_first_leaves_something_out(site):
    assert len(region_of(site, **CAMERAS["steep"] | {"pitch": 33}).panels) == 1
    ahead, below = region_of(site, **CAMERAS["steep"]).panels
    assert below.focal > 0.4 * ahead.focal


def test_far_outside_and_small_objects_are_not_usable(site):
    region = region_of(site, **CAMERAS["level"])
    upright = Upright(region)
    (near,) = boxes_in(warped(upright, board(region, 0, 10)))
    (outside,) = boxes_in(warped(upright, board(region, 0, 55)))
    assert upright.usable(near, 14)
    assert not upright.usable(near, 100)
    assert not upright.usable(outside, 0)


def test_a_saved_region_outlives_a_corrected_pose_but_not_a_turned_camera(site):
    saved = ImageRegion.model_validate_json(region_of(site, **CAMERAS["level"]).model_dump_json())
    assert region_of(site, saved, **CAMERAS["level"] | {"pitch": 21, "yaw": 1}) is saved
    assert region_of(site, saved, **CAMERAS["level"] | {"pitch": 30}) is not saved


def test_a_camera_that_misses_the_region_is_refused(site):
    with pytest.raises(InputError, match="camera 'c' shows none of the region"):
        region_of(site, **CAMERAS["level"] | {"pitch": -40})


def test_an_uncalibrated_picture_is_left_alone_and_must_have_its_stated_size(flat_region, paint):
    upright, picture = Upright(flat_region), paint(0, {(255, 0, 0): (10, 10, 50, 50)})
    assert np.array_equal(upright.warp(picture).image, picture.image)
    with pytest.raises(InputError, match=r"is 640 x 320 pixels, but image_size is \[320, 160\]"):
        upright.warp(paint(0, {}, size=(640, 320)))
