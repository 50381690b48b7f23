"""The open segmenter against DETR-50 and SAM 2.1 tiny as transformers runs them, in float32 on every whole frame.

Random weights detect nothing. So both networks run in full, and then the detections are replaced with a fixed grid of
boxes, and each mask with its whole box.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import torch
import transformers
from transformers.image_transforms import corners_to_center_format
from transformers.models.sam2.modeling_sam2 import Sam2MaskDecoder

from rise_ray.segmentation.segmenter import load_segmenter
from rise_ray.segmentation.settings import SegmentationSettings
from rise_ray.segmentation.upright import Upright
from scripts.gpu_benchmarks.measurement import count_flops, measure_call
from scripts.gpu_benchmarks.results import BenchmarkContext, BenchmarkResult, Measurement
from scripts.gpu_benchmarks.synthetic_video import FPS, build_grid_boxes, build_region, render_frames
from tests.benchmarks import segmentation as segmentation_benchmark
from tests.segmentation.tiny_models import save_model, write_tiny_detector, write_tiny_sam2

COCO_LABEL_COUNT = 91


def benchmark_open_segmenter(context: BenchmarkContext) -> Iterator[BenchmarkResult]:
    settings = write_models(context)
    image_size = (1920, 1080) if context.is_full_size else (320, 160)
    object_count = 16 if context.is_full_size else 2
    frames = render_frames(50 if context.is_full_size else 3, object_count, image_size)
    region = build_region(image_size)

    def measure_segmenter(count_masks: Callable[[int], int]) -> Measurement:
        """`count_masks` segments the given number of frames, and returns the number of masks."""

        def segment_frames() -> None:
            if (mask_count := count_masks(len(frames))) != object_count * len(frames):
                raise AssertionError(f"Expected {object_count} masks in each of {len(frames)} frames, got {mask_count}")

        flops_per_frame = count_flops(lambda: count_masks(1))  # also the warm-up
        measurement = measure_call(context.device, segment_frames, len(frames))
        return replace(measurement, flop_count=flops_per_frame * len(frames))

    def measure_product() -> Measurement:
        segmenter = load_segmenter(settings, context.device)
        return measure_segmenter(lambda count: len(segmenter.segment(region, lambda: frames[:count], FPS)))

    def measure_plain() -> Measurement:
        upright = Upright(region)
        with patch.object(segmentation_benchmark, "SETTINGS", settings):
            plain = segmentation_benchmark.PlainWay(context.device)
            plain.detector.requires_grad_(False)
            plain.sam.requires_grad_(False)
            return measure_segmenter(lambda count: sum(len(plain.masks(upright, frame)) for frame in frames[:count]))

    with force_grid_detections(object_count):
        yield BenchmarkResult(
            workload=f"Open segmenter, {object_count} objects",
            unit="frames/s",
            product=measure_product(),
            plain=measure_plain(),
            check=f"{object_count} masks per frame",
        )


def write_models(context: BenchmarkContext) -> SegmentationSettings:
    """Label 0 of the detector is `car`."""
    detector_directory = context.directory / "detr"
    sam2_directory = context.directory / "sam2"
    if context.is_full_size:
        torch.manual_seed(0)
        labels = dict(enumerate(["car", *(f"label_{index}" for index in range(1, COCO_LABEL_COUNT))]))
        detector = transformers.DetrForObjectDetection(transformers.DetrConfig(id2label=labels))
        save_model(detector_directory, detector, transformers.DetrImageProcessor())
        save_model(sam2_directory, transformers.Sam2Model(transformers.Sam2Config()), transformers.Sam2ImageProcessor())
    else:
        write_tiny_detector(detector_directory, "detr")
        write_tiny_sam2(sam2_directory)
    return SegmentationSettings(segmenter="open", detector=str(detector_directory), sam2=str(sam2_directory))


@contextmanager
def force_grid_detections(object_count: int) -> Iterator[None]:
    original_detect = transformers.DetrForObjectDetection.forward
    original_decode = Sam2MaskDecoder.forward
    boxes = corners_to_center_format(torch.from_numpy(build_grid_boxes(object_count)))

    def detect_grid(*arguments: Any, **options: Any) -> Any:
        outputs = original_detect(*arguments, **options)
        outputs.logits.zero_()
        outputs.logits[:, :object_count, 0] = 10
        outputs.pred_boxes[:, :object_count] = boxes.to(outputs.pred_boxes)
        return outputs

    def decode_full_masks(*arguments: Any, **options: Any) -> tuple[Any, ...]:
        logits, *other_outputs = original_decode(*arguments, **options)
        return torch.ones_like(logits), *other_outputs

    with (
        patch.object(transformers.DetrForObjectDetection, "forward", detect_grid),
        patch.object(Sam2MaskDecoder, "forward", decode_full_masks),
    ):
        yield
