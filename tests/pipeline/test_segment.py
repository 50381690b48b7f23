"""Views without masks, through a tiny SAM3 in Ray Data's actors."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.spatial.transform import Rotation

from rise_ray import api
from rise_ray.formats.masks import read_masks
from rise_ray.inputs import InputError
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.fingerprints import FingerprintStore, HashingPolicy
from rise_ray.pipeline.stages.segments import SEGMENTS
from rise_ray.run_metadata import RunMetadata
from rise_ray.storage.run_directory import RunDirectory
from tests.pipeline.helpers import append_byte, edited, manifests, quick, rewritten, stamps
from tests.segmentation.conftest import tiny_sam3  # noqa: F401


@pytest.fixture
def unmasked(inputs):
    """A manifest of two windows, with one view to segment."""
    path = manifests(inputs)[0]
    with edited(path) as site:
        site["recordings"][0]["end"] = 2.4
        del site["recordings"][0]["views"]["cam0"]["masks"]
    return path


@pytest.fixture
def sam3(tiny_sam3):  # noqa: F811
    model = "segmentation.segmenter=sam3", f"segmentation.sam3={tiny_sam3}", "segmentation.min_score=0.01"
    return (*model, "windows.seconds=1.2", "windows.overlap=0.4", "cluster.max_actors=1")


def count_segments_after_change(path, out):
    """Return how many windows of views would be segmented if the file `path` had other content."""
    directory = RunDirectory(str(out))
    content = path.read_bytes()
    try:
        append_byte(path)
        fingerprints = FingerprintStore(directory, HashingPolicy.IF_CHANGED)
        context = RunContext(directory, RunMetadata.read(directory), fingerprints, reads_inputs=True)
        return sum(status.state != "done" for status in context.inspect_stage(SEGMENTS))
    finally:
        path.write_bytes(content)


def test_masks_are_made_again_only_for_their_own_video_model_or_settings(unmasked, sam3, cluster, tmp_path, capsys):
    out = tmp_path / "out"
    summary = api.track(unmasked, out, quick(*sam3))
    assert (summary["segment"].done, summary["track"].done, summary.failures) == (1, 1, {})
    assert " 14 of 14 frames" in capsys.readouterr().err
    assert len(list(out.glob("work/segments/north/r0/cam0/*"))) == 2
    masks = {(mask.frame, mask.id) for mask in read_masks(str(out / "masks/north/r0/cam0.jsonl.gz"))}
    rows = pq.read_table(out / "observations").to_pylist()
    assert masks
    assert {(row["frame"], row["mask_id"]) for row in rows if row["camera"] == "cam0"} <= masks
    inputs, weights = Path(unmasked).parent, Path(quick(*sam3).segmentation.sam3, "model.safetensors")
    changed = inputs / "cam0.mp4", weights, inputs / "cam1.mp4", inputs / "cam0.occluders.png"
    assert [count_segments_after_change(path, out) for path in changed] == [2, 2, 0, 0]

    with edited(unmasked) as site:
        pose = np.array(site["cameras"][0]["world_to_camera"])
        pose[:3] = Rotation.from_euler("y", 1, degrees=True).as_matrix() @ pose[:3]
        site["cameras"][0]["world_to_camera"] = pose.tolist()
    before = stamps(out)
    summary = api.track(unmasked, out, quick(*sam3))
    assert (summary["segment"].kept, summary["track"].done) == (1, 1)
    assert not [name for name in rewritten(out, before) if name.startswith(("masks", "work/segments"))]

    before = stamps(out)
    assert api.segment(unmasked, out, quick(*sam3, "windows.seconds=2.4"))["segment"].done == 1
    assert not {name for name in rewritten(out, before) if name.startswith("work/segments")} & before.keys()


def test_a_model_that_needs_a_gpu_is_refused_without_one(unmasked, sam3, cluster, tmp_path):
    if cluster.start().gpus:
        pytest.skip("this machine has a GPU")
    with pytest.raises(InputError, match="has no GPU"):
        api.segment(unmasked, tmp_path / "out", quick(*sam3, "cluster.require_gpus=true"))


def test_a_misspelt_segmenter_is_refused_before_ray(unmasked, no_workers, tmp_path):
    with pytest.raises(InputError, match=r"segmentation\.sam3"):
        api.segment(unmasked, tmp_path, quick("segmentation.segmenter=sam3", f"segmentation.sam3={tmp_path}/a/b"))
