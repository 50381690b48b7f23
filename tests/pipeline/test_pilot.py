import json

import pyarrow.parquet as pq

from rise_ray import api
from tests.pipeline.helpers import edited, manifests, quick


def test_a_pilot_tries_every_stage_on_seconds_and_projects_the_rest(inputs, model, in_process, tmp_path):
    with edited(manifests(inputs)[0]) as site:
        site["recordings"] += [site["recordings"][0] | {"id": f"r{number}"} for number in range(1, 44)]
    summary = api.pilot(
        manifests(inputs),
        tmp_path / "out",
        quick(model, "windows.seconds=30", "train.max_steps=null", "train.epochs=9"),
    )
    out = tmp_path / "out/pilot"
    assert not summary.failures
    assert list(out.parent.iterdir()) == [out]
    tracks = pq.read_table(out / "tracks").to_pydict()
    assert (set(tracks["recording"]), max(tracks["time"])) == ({"r0"}, 5.8)
    assert json.loads(next(out.glob("adapters/*/training.json")).read_text())["steps"] == 4
    assert summary["predict"].done
    assert summary.tables.startswith("Projected for 0.10 hours of recordings, from 12 s.")  # 45 of 8 s
    rows = {line.split()[0]: [float(cell) for cell in line.split()[1:]] for line in summary.tables.splitlines()[-8:]}
    assert list(rows) == ["segment", "track", "qa", "shards", "train", "predict", "overlays", "score"]
    made = sum(path.stat().st_size for path in out.glob("masks/*/*/*"))
    # 30 times the footage, in masks/ and again in work/, as imported chunks
    assert rows["segment"][1] == round(made * 30 * 2 / 1e9, 3)
