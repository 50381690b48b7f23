"""Priors, signal logs and masks as spreadsheets and other tools save them."""

import gzip
import json

import numpy as np
import pytest

from rise_ray.formats.masks import encode, read_masks
from rise_ray.formats.priors import Priors, SignalLog
from rise_ray.inputs import InputError


def saved(path, text):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return str(path)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
@pytest.mark.parametrize(
    "text",
    ["sep=;\rtime;007\r9,5;Green\r0;red\r", 'Exported, 1 May\n\n"007","Time"\nred,0\ngreen,9.5\n'],
    ids=["decimal commas", "title"],
)
def test_a_signal_log(tmp_path, name, text):
    log = SignalLog.read(saved(tmp_path / name, text))
    assert (log.times.tolist(), log.states["007"].tolist()) == ([0, 9.5], ["red", "green"])
    with pytest.raises(InputError, match=r"line [34]: 007: 'rod'"):
        SignalLog.read(saved(tmp_path / name, text.replace("red", "rod")))


def test_gzipped_priors_with_capitals(tmp_path):
    lane = "{arm: no, left: [[0, 0], [9, 0]], right: [[0, -3], [9, -3]], movements: [Left], signal: 007}"
    priors = Priors.read(saved(tmp_path / "a.yaml.gz", f"layout: T-junction\nlanes: [{lane}]"))
    assert (priors.layout, priors.lanes[0].movements, priors.lanes[0].signal) == ("t-junction", ["left"], "007")


def test_masks_with_uncompressed_run_lengths(tmp_path):
    line = {"frame": 3.0, "id": "007", "category": "Bus", "segmentation": {"size": [2, 2], "counts": [0, 1, 2, 1]}}
    (mask,) = read_masks(saved(tmp_path / "a.jsonl", json.dumps(line)))
    assert (mask.frame, mask.id, mask.category, mask.segmentation) == (3, 7, "bus", encode(np.eye(2, dtype=bool)))
