"""Writes an index that splits the run's samples by clip."""

import posixpath
from collections.abc import Iterator

from rise_ray.formats.shards import INDEX_NAME, SPLITS, Entry, Index, Shard, Split, read_clips
from rise_ray.pipeline.stage import TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.clip_split_ablation import DIRECTORY_NAME
from rise_ray.qa.splits import Sides
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory


def write_clip_split_index(directory: RunDirectory) -> TaskOutput[TaskMetadata]:
    output_directory = RunDirectory(directory.path(DIRECTORY_NAME)).shards
    Index(shards=list(_reassign_splits(directory.shards, output_directory))).write(output_directory)
    return TaskOutput([files.join(output_directory, INDEX_NAME)], TaskMetadata())


def _reassign_splits(shard_directory: str, output_directory: str) -> Iterator[Shard]:
    """A training intersection's test clips are left out, since the held-out model has been trained on them."""
    assignment = Sides(intersections={}, by_clip=True)
    relative_directory = posixpath.relpath(shard_directory, output_directory)
    index = Index.read(shard_directory)
    for old_split in SPLITS:
        clips = read_clips(shard_directory, old_split)
        for shard in index.of(old_split):
            entries: dict[Split, list[Entry]] = {}
            for entry, clip in zip(shard.samples, clips, strict=False):
                entries.setdefault(assignment.of(clip.intersection, clip.recording, clip.start), []).append(entry)
            for new_split, samples in entries.items():
                if new_split in ("train", old_split):
                    path = posixpath.join(relative_directory, shard.path)
                    yield shard.model_copy(update={"split": new_split, "path": path, "samples": samples})
