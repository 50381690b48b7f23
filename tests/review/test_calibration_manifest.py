"""A camera is written into a manifest in whatever style it was typed, and nothing else in it changes."""

import json

import pytest
import yaml

from rise_ray.review.calibration.manifest_text import UnchangeableError, with_values

VALUES = {"lens": "fisheye", "intrinsics": [[1.5, 0], [0, 1e-7]], "distortion": [-0.1, 0], "region": {"x": [-1, 1]}}
BLOCK = """\
# Grüße
cameras:
  - id: 007   # the bridge
    image_size:
      - 4
      - 3  # high
    # about the second
  - id: b
"""
CALIBRATED = """\
cameras:
- id: a
  lens: pinhole  # or is it?
  intrinsics:  # from the vendor
  - [1, 0]  # fx
  # checked twice
  - [0, 1]  # fy
  distortion:
  # the end
- {id: b}
"""
STYLES = {
    "block": BLOCK,
    "windows": "\ufeff" + BLOCK.replace("\n", "\r\n"),
    "calibrated": CALIBRATED,
    "no last line end": "cameras:\n- id: a\n  image_size: [4, 3]",
    "flow": "cameras: [{id: a, image_size: [4, 3], intrinsics: [[1, 0],  # fx\n  [0, 1]]}, {id: b}]  # two\n",
    "json": json.dumps({"cameras": [{"id": "a", "lens": "pinhole", "image_size": [4, 3]}, {"id": "b"}]}, indent=2),
    "aliases": "k: &k [[9]]\nall: &all {lens: pinhole}\ncameras:\n- <<: *all\n  intrinsics: *k\n- intrinsics: *k\n",
}


@pytest.mark.parametrize("style", STYLES)
def test_values_are_set_and_comments_are_kept(style):
    before = STYLES[style]
    after = with_values(before, ("cameras", 0), VALUES, after="image_size")
    expected = yaml.safe_load(before)
    expected["cameras"][0] |= VALUES
    assert (json.loads if style == "json" else yaml.safe_load)(after) == expected
    assert all(line[line.index("#") :] in after for line in before.splitlines() if "#" in line)
    assert after.count("\r\n") == (after.count("\n") if style == "windows" else 0)
    assert with_values(after, ("cameras", 0), VALUES, after="image_size") == after


@pytest.mark.parametrize(
    "text",
    [
        "cameras:\n- intrinsics: &k [[9]]\n- intrinsics: *k\n",
        "cameras:\n- &first {id: a}\n- {<<: *first, id: b}\n",
        "all: &all [{id: a}]\ncameras: *all\n",
    ],
)
def test_a_change_that_would_reach_another_camera_is_refused(text):
    with pytest.raises(UnchangeableError):
        with_values(text, ("cameras", 0), VALUES, after="id")
