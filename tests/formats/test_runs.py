import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from rise_ray.formats.masks import Mask, encode
from rise_ray.formats.runs import check_masks, read_runs
from rise_ray.inputs import InputError


def painted(runs, mask, size):
    pixels = np.zeros(size[0] * size[1], bool)
    for first, stop in runs.spans[runs.bounds[mask] : runs.bounds[mask + 1]]:
        pixels[first:stop] = True
    return pixels.reshape(size).T


@given(arrays(bool, (3, 23, 17)))
def test_runs_paint_the_masks_that_pycocotools_encoded(pictures):
    runs = read_runs([Mask(0, index, "car", encode(p)) for index, p in enumerate(pictures)], (17, 23), "masks")
    assert all(np.array_equal(painted(runs, index, (17, 23)), p) for index, p in enumerate(pictures))
    assert runs.areas().tolist() == pictures.sum((1, 2)).tolist()


@settings(max_examples=500)
@given(st.integers(0, 30), st.integers(0, 3), st.text(st.characters(min_codepoint=40, max_codepoint=130), max_size=9))
def test_damaged_text_is_refused_or_stays_inside_the_image(at, cut, inserted):
    text = encode(np.random.default_rng(0).random((6, 8)) < 0.4)["counts"]
    mask = Mask(3, 7, "car", {"size": (6, 8), "counts": text[:at] + inserted + text[at + cut :]})
    try:
        ends = read_runs([mask], (8, 6), "north.jsonl").spans.ravel()
    except InputError as error:
        assert "north.jsonl: frame 3, id 7: segmentation.counts" in str(error)  # noqa: PT017
    else:
        assert (np.diff([0, *ends, 48]) >= 0).all()


def test_another_size_and_repeated_ids_are_named():
    mask = Mask(3, 7, "car", encode(np.ones((6, 8), bool)))
    with pytest.raises(InputError, match=r"segmentation.size is \[6, 8\]"):
        check_masks([mask], (6, 8), "masks")
    with pytest.raises(InputError, match="frame 3 has the id 7 twice"):
        check_masks([mask, mask], (8, 6), "masks")
