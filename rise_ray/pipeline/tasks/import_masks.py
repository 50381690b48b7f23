"""Validates a view's imported masks, and writes them in sorted chunks."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator

from rise_ray.formats.masks import Mask, read_masks, write_masks
from rise_ray.formats.runs import check_masks
from rise_ray.inputs import InputError
from rise_ray.pipeline.recording_plan import RecordingPlan
from rise_ray.pipeline.stage import TaskOutput
from rise_ray.pipeline.stages.imports import IMPORTS, ImportInput, ImportMetadata
from rise_ray.recordings.manifest import MAX_SECONDS
from rise_ray.segmentation.imported import read_imported

CHUNK_FRAMES = 300  # about one window
MAX_BUFFERED_MASKS = 10_000  # a few megabytes


def import_view(task_input: ImportInput) -> TaskOutput[ImportMetadata]:
    recording = task_input.recording
    source = recording.recording.views[task_input.camera].masks
    assert source
    paths = []
    boundary_frames = set()
    last_frame_mask_count = 0
    for index, masks in sort_into_chunks(read_imported(source)):
        check_masks(masks, recording.intersection.camera(task_input.camera).image_size, source)
        if index * CHUNK_FRAMES > MAX_SECONDS * recording.recording.fps:
            raise InputError(f"{source}: frame {masks[0].frame} is too late for a recording: count frames from 0")
        last_frame_mask_count = sum(mask.frame == masks[-1].frame for mask in masks)
        paths.append(_get_chunk_path(recording, task_input.camera, index))
        write_masks(paths[-1], masks)
        boundary_frames |= {mask.frame for mask in masks[:1] + masks[-1:]}
    frames = min(boundary_frames, default=0), max(boundary_frames, default=-1) + 1
    return TaskOutput(paths, ImportMetadata(frames=frames, last_frame_mask_count=last_frame_mask_count))


def sort_into_chunks(masks: Iterable[Mask]) -> Iterator[tuple[int, list[Mask]]]:
    """Sort masks of any order and number, spilling to a temporary file. Chunk 0 is yielded even if it is empty."""
    buffered: defaultdict[int, list[Mask]] = defaultdict(list)
    spill_offsets: defaultdict[int, list[int]] = defaultdict(list)
    with tempfile.TemporaryFile() as spill:
        for count, mask in enumerate(masks, 1):
            buffered[mask.frame // CHUNK_FRAMES].append(mask)
            while buffered and count % MAX_BUFFERED_MASKS == 0:
                index, chunk = buffered.popitem()
                spill_offsets[index].append(spill.tell())
                pickle.dump(chunk, spill)
        for index in sorted({0, *buffered, *spill_offsets}):
            chunk = buffered.pop(index, [])
            for offset in spill_offsets[index]:
                spill.seek(offset)
                chunk += pickle.load(spill)
            yield index, sorted(chunk, key=lambda mask: (mask.frame, mask.id))


def read_imported_frames(recording: RecordingPlan, camera: str, frames: range) -> Iterator[Mask]:
    chunk_paths = list_chunk_paths(recording, camera)
    for index in range(frames.start // CHUNK_FRAMES, (frames.stop - 1) // CHUNK_FRAMES + 1):
        if (path := _get_chunk_path(recording, camera, index)) in chunk_paths:
            yield from (mask for mask in read_masks(path) if mask.frame in frames)


def list_chunk_paths(recording: RecordingPlan, camera: str) -> list[str]:
    marker = recording.directory.markers.read(recording.get_task_name(IMPORTS.name, camera))
    assert marker
    return [recording.directory.path(path) for path in marker.outputs]


def _get_chunk_path(recording: RecordingPlan, camera: str, index: int) -> str:
    return recording.directory.work(recording.get_task_name(IMPORTS.name, camera), f"{index:06d}.jsonl.gz")
