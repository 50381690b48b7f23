"""Seeded damage to each kind of file that we parse ourselves. It is read, or refused in words that name it."""

import gzip
import json
import random
import re

import numba
import numpy as np
import pytest

from rise_ray.formats import runs
from rise_ray.formats.masks import Mask, boxes, decode, encode
from rise_ray.formats.predictions import read_predictions
from rise_ray.formats.priors import Priors, SignalLog
from rise_ray.inputs import InputError
from rise_ray.recordings.importers.reader import read_calibrations
from rise_ray.recordings.manifest import read_manifest
from rise_ray.recordings.names import guess_time_format, named_times
from rise_ray.segmentation.imported import read_imported

TOKEN = re.compile(rb'[-\w.+]+|"[^"]*"|.', re.DOTALL)
SPARES = [
    *b'0 -1 1e999 nan null [] {} [ ] { } : , " \' ; * & ! % ? ~ \\ \0 \xff [[1]] [0,0,0] {"a":1} "" !!binary'.split(),
    *(b"", b" ", b"\n", b"\t", b"\r", b"9" * 400, b"9" * 5000, b"x" * 200_000, b"[" * 2000, b'"\\ud800"', b"\xc3\xa9"),
]
K, P, R = [9, 0, 4, 0, 9, 3, 0, 0, 1], "9 0 4 1 0 9 3 2 0 0 1 3", [1, 0, 0, 0, 1, 0, 0, 0, 1]
OPENLABEL = {
    "coordinate_systems": {
        "a": {"parent": "b", "pose_wrt_parent": {"euler_angles": [1, 2, 3], "sequence": "ZYX", "translation": R[:3]}},
        "b": {"parent": "c", "pose_wrt_parent": {"quaternion": [0, 0, 0, 1], "translation": R[:3]}},
    },
    "streams": {"a": {"stream_properties": {"intrinsics_pinhole": {"camera_matrix": P.split(), "width_px": 8}}}},
}
TUMTRAF = dict.fromkeys(["intrinsic_camera_matrix", "calibrated_intrinsic_camera_matrix"], K) | {
    "image_width": 8, "image_height": 6, "rotation_matrix": R, "translation_matrix": [1, 2, 3],
}  # fmt: skip
MASKS = [
    {"frame": 0, "id": 1, "category": "car", "segmentation": {"size": [6, 8], "counts": counts}}
    for counts in (encode(np.eye(6, 8, dtype=bool))["counts"], [3, 5, 40])
]
MANIFEST = """\
intersections:
- id: a
  region: {x: [-4, 4], y: [-4, 4]}
  cameras:
  - {id: c, image_size: [8, 6], intrinsics: [[9, 0, 4], [0, 9, 3], [0, 0, 1]], distortion: [0, 0, 0, 0],
     world_to_camera: [[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, -1, 9], [0, 0, 0, 1]], private: [[[0, 0], [5, 0], [5, 5]]]}
  recordings:
  - {id: r, fps: 5, start: 1, views: {c: {masks: manifest.yaml}}}
"""


def checked_masks(path):
    for mask in read_imported(path):
        runs.spot_check_masks([mask], (8, 6), path)
        assert np.isfinite(boxes([mask])).all()
    return True


FILES = {
    "manifest.yaml": (read_manifest, MANIFEST),
    "priors.yaml": (Priors.read, "lanes:\n- {arm: w, left: [[0, 0], [9, 0]], right: [[0, -3], [9, -3]]}"),
    "signals.csv": (SignalLog.read, "sep=;\ntime;a;b\n0;red;green\n9,5;amber;red\n"),
    "signals.csv.gz": (SignalLog.read, gzip.compress(b"time,a\n0,red\n9,green\n", mtime=0)),
    "masks.jsonl": (checked_masks, "\n".join(map(json.dumps, MASKS))),
    "replies.jsonl": (lambda path: list(read_predictions(path)), '{"id": "a", "text": "B", "codec": "gemini"}\n'),
    "projection.txt": (read_calibrations, P),
    "kitti.txt": (read_calibrations, f"P2: {P}\nR0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: {P}\n"),
    "opencv.json": (read_calibrations, json.dumps({"K": K, "D": [0] * 5, "R": R, "T": R[:3], "image_size": [8, 6]})),
    "dair.json": (read_calibrations, json.dumps({"cam_K": K, "width": 8, "height": 6})),
    "tumtraf.json": (read_calibrations, json.dumps(TUMTRAF)),
    "openlabel.json": (read_calibrations, json.dumps({"openlabel": OPENLABEL})),
}  # fmt: skip


def damaged(content, rng):
    tokens = TOKEN.findall(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(tokens))
        tokens[at : at + rng.choice([0, 1, 1, 1, 5])] = [rng.choice(rng.choice([SPARES, tokens]))]
    return b"".join(tokens)


@pytest.mark.parametrize("rounds", [100, pytest.param(3000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path, name, rounds):
    (read, clean), path, rng, refusals = FILES[name], tmp_path / name, random.Random(0), []
    path.write_bytes(clean := clean if isinstance(clean, bytes) else clean.encode())
    assert read(str(path))
    for _ in range(rounds):
        path.write_bytes(damaged(clean, rng))
        try:
            read(str(path))
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert [message[:200] for message in refusals if name not in message] == []


def test_any_name_has_a_time_or_is_refused():
    rng = random.Random(0)
    pieces = ["2024", "05", "01", "12", "00", "59", "-", "_", "%", "%s", "(", "\\", "1714564800", "9" * 30, "é", "²"]
    outcomes = set()
    for _ in range(3000):
        stem = rng.choice(["", "20240501_1200", "a"]) + "".join(rng.choices(pieces, k=rng.randrange(1, 5)))
        if time_format := guess_time_format(stem):
            try:
                outcomes.add(len(named_times("folder", [f"{stem}.jpg"], time_format)))
            except InputError as error:
                outcomes.add(repr(f"{stem}.jpg") in str(error))
    assert outcomes == {1}


def test_the_compiled_run_length_reader_stays_in_bounds_and_agrees_with_pycocotools():
    """The kernel is compiled here with the checks of NUMBA_BOUNDSCHECK=1, which a cached kernel would not get."""
    parse, rng, read = numba.njit(boundscheck=True)(runs._parse), random.Random(0), 0
    noise = np.random.default_rng(0).random((6, 8))
    clean = [encode(noise < share)["counts"].encode() for share in np.linspace(0, 1, 30)]
    extremes = [b"", b"0" * 99, b"o" * 9, b"oooooo?", b"ooooooO", b"PPPPPP@", b"`1", b"0`1", b"01" * 24, b"\0", b"\xff"]
    for _ in range(20_000):
        texts = []
        for text in rng.choices(clean, k=rng.randrange(4)):
            at, cut = rng.randrange(20), rng.randrange(3)
            new = rng.choice([bytes(rng.choices(range(44, 116), k=rng.randrange(3))), rng.choice(extremes)])
            texts.append(rng.choice([text, text[:at] + new + text[at + cut :], new]))
        ends = np.cumsum([len(text) for text in texts], dtype=np.int64)
        spans, bounds, broken = parse(np.frombuffer(b"".join(texts), np.uint8), ends, 48)
        for index, text in enumerate(texts[: len(texts) if broken < 0 else broken]):
            own, pixels = spans[bounds[index] : bounds[index + 1]], np.zeros(48, bool)
            assert (np.diff([0, *own.ravel(), 48]) >= 0).all()
            for first, stop in own:
                pixels[first:stop] = True
            assert np.array_equal(pixels, decode({"size": (6, 8), "counts": text}).T.ravel())
            read += text not in clean
    assert read > 20  # some damage gives another whole mask


def test_the_spot_check_refuses_a_cut_off_mask_wherever_it_lies():
    whole = encode(np.eye(6, 8, dtype=bool))
    masks = [Mask(0, number, "car", whole) for number in range(99)]
    masks[37] = Mask(0, 37, "car", whole | {"counts": whole["counts"] + "o"})
    with pytest.raises(InputError, match=r"frame 0, id 37: segmentation\.counts"):
        runs.spot_check_masks(masks, (8, 6), "masks")
