"""A junction as recorders and people leave it, from its manifest to its shards and exports."""

import gzip
import io
import json
import random
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import PIL.Image
import pytest
import webdataset

from rise_ray import api
from rise_ray.pipeline.export import to_openlabel
from tests.pipeline.helpers import edited, manifests, quick

CAMERAS = {"../../up": ("ts", Fraction(25, 2)), "né e.1": ("mkv", 25), "_no/007": ("mp4", Fraction(30000, 1001))}
GAP = (0.5, 1.5)  # seconds that the second camera lost
LEVELS = 25  # of grey a second


def film(path, rate, gap):
    """Each picture's grey level is its time."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "qp": "0"})
        stream.codec_context.width, stream.codec_context.height, stream.codec_context.pix_fmt = 640, 360, "yuvj420p"
        for number in (n for n in range(int(8 * rate)) if not gap[0] < n / rate < gap[1]):
            planes = np.full((540, 640), 128, np.uint8)
            planes[:360] = round(LEVELS * number / rate)
            frame = av.VideoFrame.from_ndarray(planes, "yuvj420p")
            frame.pts, frame.time_base = number + 500, 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def test_odd_ids_rates_and_a_gap_give_true_5_hz_clips_inside_the_run_folder(inputs, in_process, tmp_path):
    path, out = Path(manifests(inputs)[1]), tmp_path / "a/b/out"
    with edited(path) as site:
        site["id"], site["recordings"][0]["id"], views = "..", "/2024-05-01", site["recordings"][0]["views"]
        for camera, (name, (extension, rate)) in zip(site["cameras"], CAMERAS.items(), strict=True):
            film(path.parent / f"a.{extension}", rate, GAP if extension == "mkv" else (0, 0))
            views[name] = views.pop(camera["id"]) | {"video": f"a.{extension}"}
            masks, camera["id"] = path.parent / views[name]["masks"], name
            lines = gzip.decompress(masks.read_bytes()).replace(b'"car"', b'"Car"').splitlines()
            random.Random(0).shuffle(lines)
            masks.write_bytes(gzip.compress("\ufeff".encode() + b"\r\n".join(lines)))
    before = set(tmp_path.rglob("*"))
    assert not api.qa(path, out, quick()).failures
    (labels,) = to_openlabel(out)
    assert set(json.loads(Path(labels).read_text())["openlabel"]["streams"]) == set(CAMERAS)
    assert all(out in new.parents for new in set(tmp_path.rglob("*")) - before if new.is_file())

    seen = set()
    for sample in webdataset.WebDataset(list(map(str, out.glob("shards/test/*.tar"))), shardshuffle=False):
        clip = json.loads(sample["json"])
        times = [np.median(PIL.Image.open(io.BytesIO(sample[f"{k}.jpg"]))) / LEVELS for k in range(5)]
        assert times == pytest.approx(clip["start"] + np.arange(5) / 5, abs=0.09)
        assert clip["camera"] != "né e.1" or clip["start"] >= GAP[1] - 0.1
        seen.add(clip["camera"])
    assert seen == set(CAMERAS)
