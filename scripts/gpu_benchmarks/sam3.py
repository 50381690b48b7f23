"""SAM3: the product's segmenter against transformers' video session, with the same six prompts and dtype.

Random weights detect nothing stable. So every network runs in full, and then the detector's and the tracker's masks
are replaced with a fixed grid, which keeps a known number of objects in the session.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from transformers import Sam3VideoConfig, Sam3VideoModel, Sam3VideoProcessor

from rise_ray.hardware import fast_dtype
from rise_ray.recordings.timeline import Picture
from rise_ray.segmentation.segmenter import load_segmenter
from rise_ray.segmentation.settings import SegmentationSettings
from scripts.gpu_benchmarks.measurement import count_flops, get_peak_bytes, read_clock, reset_peak_memory
from scripts.gpu_benchmarks.results import BenchmarkContext, BenchmarkResult, Measurement
from scripts.gpu_benchmarks.synthetic_video import FPS, build_grid_boxes, build_region, render_frames
from tests.segmentation.tiny_models import build_sam3_processor, save_model, write_tiny_sam3

WARM_UP_FRAME_COUNT = 20  # the tracker's memory bank grows over the first frames
TIMED_FRAME_COUNT = 10


def benchmark_sam3(context: BenchmarkContext) -> Iterator[BenchmarkResult]:
    settings = SegmentationSettings(sam3=write_model(context))
    image_size = (1920, 1080) if context.is_full_size else (320, 160)
    warm_up_count = WARM_UP_FRAME_COUNT if context.is_full_size else 1
    timed_count = TIMED_FRAME_COUNT if context.is_full_size else 1
    for object_count in (8, 32) if context.is_full_size else (2,):
        frames = render_frames(warm_up_count + timed_count + 1, object_count, image_size)
        measurements = []
        for segment_frames in (segment_with_product, segment_with_transformers):
            with force_grid_masks(object_count):
                mask_count, measurement = measure_frames(segment_frames, settings, frames, context.device, timed_count)
            if mask_count != object_count:
                raise AssertionError(f"{segment_frames.__name__} ended with {mask_count} masks, not {object_count}")
            measurements.append(measurement)
        yield BenchmarkResult(
            workload=f"SAM3, {object_count} objects",
            unit="frames/s",
            product=measurements[0],
            plain=measurements[1],
            check=f"{object_count} masks in the last frame",
        )


def write_model(context: BenchmarkContext) -> str:
    directory = context.directory / "sam3"
    if not context.is_full_size:
        return write_tiny_sam3(directory)
    torch.manual_seed(0)
    with torch.device(context.device):
        model = Sam3VideoModel(Sam3VideoConfig())
    model.tracker_model.mask_decoder.pred_obj_score_head.proj_out.bias.data.fill_(5)  # no object counts as occluded
    return save_model(directory, model.bfloat16(), build_sam3_processor(model.config.image_size))


def segment_with_product(settings: SegmentationSettings, frames: list[Picture], device: str) -> int:
    """Returns the number of masks in the last frame."""
    region = build_region(frames[0].image.shape[1::-1])
    masks = load_segmenter(settings, device).segment(region, lambda: frames, FPS)
    return sum(mask.frame == frames[-1].frame for mask in masks)


def segment_with_transformers(settings: SegmentationSettings, frames: list[Picture], device: str) -> int:
    """Returns the number of masks in the last frame. Frames are preprocessed first, and masks stay on `device`."""
    dtype = fast_dtype(device) if device == "cuda" else torch.float32
    model = Sam3VideoModel.from_pretrained(settings.sam3, dtype=dtype).to(device)
    model.det_nms_thresh = model.fill_hole_area = 0  # both download a kernel
    processor = Sam3VideoProcessor.from_pretrained(settings.sam3)
    images = [frame.image for frame in frames]
    session = processor.init_video_session(video=images, inference_device=device, dtype=dtype)
    processor.add_text_prompt(session, list(settings.labels))
    for frame in frames:
        outputs = processor.postprocess_outputs(session, model(session, frame_idx=frame.frame))
    return len(outputs["masks"])


def measure_frames(
    segment_frames: Callable[[SegmentationSettings, list[Picture], str], int],
    settings: SegmentationSettings,
    frames: list[Picture],
    device: str,
    timed_count: int,
) -> tuple[int, Measurement]:
    """Call `segment_frames`, time the `timed_count` frames before the last, and count FLOPs in the last."""
    original_forward = Sam3VideoModel.forward
    start_times = []
    measurements = []

    def forward(model: Sam3VideoModel, *arguments: Any, **options: Any) -> Any:
        start_times.append(read_clock(device))
        if len(start_times) < len(frames):
            return original_forward(model, *arguments, **options)
        outputs = []
        measurement = Measurement(
            item_count=timed_count,
            seconds=start_times[-1] - start_times[-1 - timed_count],
            peak_bytes=get_peak_bytes(device),
            flop_count=timed_count
            * count_flops(lambda: outputs.append(original_forward(model, *arguments, **options))),
        )
        measurements.append(measurement)
        return outputs[0]

    reset_peak_memory(device)
    with patch.object(Sam3VideoModel, "forward", forward):
        mask_count = segment_frames(settings, frames, device)
    (measurement,) = measurements
    return mask_count, measurement


@contextmanager
def force_grid_masks(object_count: int) -> Iterator[None]:
    """Make the first prompt detect `object_count` fixed boxes, and the tracker follow them."""
    original_detection = Sam3VideoModel.run_detection
    original_propagation = Sam3VideoModel.run_tracker_propagation
    cached_logits: list[torch.Tensor] = []

    def get_grid_logits(model: Sam3VideoModel) -> torch.Tensor:
        if not cached_logits:
            size = model.low_res_mask_size
            logits = torch.full((object_count, size, size), -10.0)
            for mask, (x1, y1, x2, y2) in zip(logits, (build_grid_boxes(object_count) * size).astype(int), strict=True):
                mask[y1:y2, x1:x2] = 10
            cached_logits.append(logits.to(model.device, model.dtype))
        return cached_logits[0].clone()

    def run_detection(model: Sam3VideoModel, *arguments: Any, **options: Any) -> dict[int, dict[str, torch.Tensor]]:
        first_prompt, *other_prompts = original_detection(model, *arguments, **options)
        logits = get_grid_logits(model)
        grid = {
            "bbox": logits.new_zeros(object_count, 4),
            "mask": logits,
            "scores": logits.new_full([object_count], 0.95),
        }
        empty = {key: values[:0] for key, values in grid.items()}
        return {first_prompt: grid} | dict.fromkeys(other_prompts, empty)

    def run_propagation(model: Sam3VideoModel, *arguments: Any, **options: Any) -> tuple[torch.Tensor, torch.Tensor]:
        logits, scores = original_propagation(model, *arguments, **options)
        if not logits.isfinite().all():
            raise AssertionError("The tracker's mask logits are not finite")
        return get_grid_logits(model) if len(logits) else logits, scores

    with patch.multiple(Sam3VideoModel, run_detection=run_detection, run_tracker_propagation=run_propagation):
        yield
