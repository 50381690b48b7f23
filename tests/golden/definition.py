"""The inputs and settings of the golden run, and the values that are compared with release 0.3.0's."""

import json
from pathlib import Path

from rise_ray.config import load_settings
from rise_ray.formats.shards import SPLITS, Index, read_clips

ARCHIVE_PATH = Path(__file__).with_name("release_0_3_0.tar.xz")
VALUES_PATH = Path(__file__).with_name("release_0_3_0.json")
RECORDED_ROOT = "/golden"
"""The directory that the paths in the archive's run.json start with."""
INTERSECTION_IDS = ("north", "south")
SEGMENTER_NAME = "tests/tiny-sam3"
SEGMENTER_COMMIT = "1" * 40
MODEL_NAME = "tests/tiny-vlm"
MODEL_COMMIT = "2" * 40
SETTING_OVERRIDES = (
    "segmentation.segmenter=sam3",
    f"segmentation.sam3={SEGMENTER_NAME}",
    "segmentation.min_score=0.01",
    "windows.seconds=4",
    "windows.overlap=1.2",
    "qa.min_clips=1",
    "qa.questions_per_sample=8",
    f"model.name={MODEL_NAME}",
    "model.pixels=12544",
    "train.max_steps=2",
    "train.batch_questions=4",
    "predict.max_tokens=4",
    "report.overlay_seconds=0.4",
)


def load_golden_settings():
    return load_settings("cpu", sets=SETTING_OVERRIDES)


def get_manifest_paths(root):
    return [f"{root}/inputs/{intersection_id}/manifest.yaml" for intersection_id in INTERSECTION_IDS]


def collect_values(run_directory):
    """Return the marker keys, shard checksums and question ids of `run_directory`."""
    marker_directory = Path(run_directory, "work/markers")
    marker_keys = {
        str(path.relative_to(marker_directory).with_suffix("")): json.loads(path.read_text())["key"]
        for path in sorted(marker_directory.rglob("*.json"))
    }
    del marker_keys["report"]  # it hashes the modification times of other outputs
    shard_directory = f"{run_directory}/shards"
    return {
        "marker_keys": marker_keys,
        "shard_checksums": {shard.path: shard.sha256 for shard in Index.read(shard_directory).shards},
        "question_ids": {
            split: [question.id for clip in read_clips(shard_directory, split) for question in clip.questions]
            for split in SPLITS
        },
    }
