"""The open segmenter against the plain way: both models, as transformers runs them in float32, on every upright frame.

Usage: segmentation.py [MANIFEST] [--frames N] [--plain-every N] [--device cuda] [--equal]

Ours segments the first frames of every view of the manifest's first recording. The plain way is slow, so it is timed
and compared on every few of those frames. Both keep the detections that the same rules allow, inside the same region.
Without a manifest, it uses the roundabout footage beside the checkout, or else a simulated junction.

`dtype` in the result is that of our backbones. To stand in for a CPU with AVX2 alone, set ONEDNN_MAX_CPU_ISA=AVX2,
MKL_ENABLE_INSTRUCTIONS=AVX2 and ATEN_CPU_CAPABILITY=avx2, which hold both sides to it.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import torch
from pycocotools import mask as coco
from scipy.optimize import linear_sum_assignment
from transformers import AutoImageProcessor, AutoModelForObjectDetection, Sam2Model, Sam2Processor

from rise_ray.hardware import use_onednn
from rise_ray.recordings.manifest import read_manifest
from rise_ray.recordings.timeline import Timeline
from rise_ray.segmentation import precision
from rise_ray.segmentation.detections import Detections, worth_a_mask
from rise_ray.segmentation.region import image_region
from rise_ray.segmentation.segmenter import load_segmenter
from rise_ray.segmentation.settings import SegmentationSettings, label_categories
from rise_ray.segmentation.sightings import Sighting, one_mask_each
from rise_ray.segmentation.upright import Upright
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings

ROUNDABOUT = Path(__file__).resolve().parents[3] / "shared" / "roundabout" / "short.yaml"
SETTINGS = SegmentationSettings(segmenter="open")
MIN_IOU, MIN_AGREEMENT = 0.5, 0.9


class PlainWay:
    def __init__(self, device):
        self.device = device
        self.detector = AutoModelForObjectDetection.from_pretrained(SETTINGS.detector).to(device).eval()
        self.detector_processor = AutoImageProcessor.from_pretrained(SETTINGS.detector)
        self.sam = Sam2Model.from_pretrained(SETTINGS.sam2).to(device).eval()
        self.sam_processor = Sam2Processor.from_pretrained(SETTINGS.sam2)
        self.categories = label_categories(self.detector.config.id2label, SETTINGS.labels)

    @torch.inference_mode()
    def masks(self, upright, picture):
        image = upright.warp(picture).image
        found = Detections.concat([self.detect(image[strip]).lowered(strip[0].start) for strip in upright.strips])
        found = worth_a_mask(found, upright, SETTINGS.min_size)
        if not len(found):
            return []
        inputs = self.sam_processor(images=image, input_boxes=[found.boxes.tolist()], return_tensors="pt")
        logits = self.sam(**inputs.to(self.device), multimask_output=False).pred_masks[0, :, 0].cpu().numpy()
        whole = np.array([0, 0, *upright.size])
        sightings = [
            Sighting(box=box, category=category, score=score, mask=upright.to_image(cells, whole, box))
            for box, category, score, cells in zip(found.boxes, found.categories, found.scores, logits, strict=True)
        ]
        return [sighting.mask for sighting in one_mask_each(sightings)]

    def detect(self, image):
        outputs = self.detector(**self.detector_processor(images=image, return_tensors="pt").to(self.device))
        (found,) = self.detector_processor.post_process_object_detection(outputs, SETTINGS.min_score, [image.shape[:2]])
        categories = np.array([self.categories.get(label, "") for label in found["labels"].tolist()], str)
        boxes, scores = found["boxes"].cpu().numpy(), found["scores"].cpu().numpy()
        return Detections(boxes=boxes, scores=scores, categories=categories)[categories != ""]


def matched_ious(ours, theirs):
    ious = np.reshape(coco.iou(ours, theirs, [0] * len(theirs)), (len(ours), len(theirs)))
    ious = ious[linear_sum_assignment((ious >= MIN_IOU) * (1 + ious), maximize=True)]
    return ious[ious >= MIN_IOU]


def measure(manifest, frame_count, plain_every, device, equal):
    site, recording = next(read_manifest(manifest).recordings())
    timeline = Timeline.open(recording)
    frames = timeline.frames[:frame_count]
    if equal:
        precision.backbone_dtype = lambda _: torch.float32
    dtype = str(precision.backbone_dtype(device)).removeprefix("torch.")
    vectors = torch.backends.cpu.get_cpu_capability() if device == "cpu" else device
    print(f"On {vectors}, our backbones run in {dtype} and the plain way in float32", file=sys.stderr)
    segmenter, plain, total = load_segmenter(SETTINGS, device), PlainWay(device), Counter()
    for model in (plain.detector, plain.sam) if equal and device == "cpu" else ():
        use_onednn(model.requires_grad_(False))
    for camera, view in timeline.views.items():
        region = image_region(site, site.camera(camera))
        upright, count = Upright(region), Counter(frames=int(np.isfinite(view.times(frames)).sum()))
        if not total:  # neither pays for its first call
            segmenter.segment(region, partial(view.pictures, frames[:1]), recording.fps)
            plain.masks(upright, next(view.pictures(frames)))
        start = time.perf_counter()
        masks = segmenter.segment(region, partial(view.pictures, frames), recording.fps)
        count["seconds"] = time.perf_counter() - start
        for picture in view.pictures(frames[plain_every // 2 :: plain_every]):
            start = time.perf_counter()
            theirs = plain.masks(upright, picture)
            count.update(plain_seconds=time.perf_counter() - start, plain_frames=1, plain_masks=len(theirs))
            ours = [mask.segmentation for mask in masks if mask.frame == picture.frame]
            ious = matched_ious(ours, theirs)
            count.update(masks=len(ours), matched=len(ious), iou=float(ious.sum()))
        print(camera, {key: round(value, 1) for key, value in count.items()}, file=sys.stderr)
        total.update(count)
    if not total["matched"]:
        sys.exit(f"{manifest}: the two ways share no mask, so nothing can be compared: name footage with traffic")
    ours, theirs = total["seconds"] / total["frames"], total["plain_seconds"] / total["plain_frames"]
    return {
        "frames": total["frames"],
        "plain_frames": total["plain_frames"],
        "plain_masks": total["plain_masks"],
        "seconds_per_frame": round(ours, 3),
        "plain_seconds_per_frame": round(theirs, 3),
        "recall": round(total["matched"] / total["plain_masks"], 3),
        "precision": round(total["matched"] / total["masks"], 3),
        "mean_iou": round(total["iou"] / total["matched"], 3),
        "dtype": dtype,
        "instructions": vectors,
        "ratio": round(theirs / ours, 2),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", nargs="?", default=str(ROUNDABOUT) if ROUNDABOUT.exists() else None)
    parser.add_argument("--frames", type=int, default=22, help="of each view")
    parser.add_argument("--plain-every", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--equal", action="store_true", help="both sides in float32, with the same kernels")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        manifest = args.manifest or write_scene(SceneSettings(fps=5, seconds=args.frames / 5), folder)
        print(f"Footage: {args.manifest or 'a simulated junction'}", file=sys.stderr)
        result = measure(manifest, args.frames, args.plain_every, args.device, args.equal)
    print(json.dumps(result))
    sys.exit(min(result["recall"], result["precision"]) < MIN_AGREEMENT)


if __name__ == "__main__":
    main()
