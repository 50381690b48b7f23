"""The open segmenter's models, through transformers' real classes."""

from functools import partial

import numpy as np
import pytest
import torch
from transformers import AutoImageProcessor, AutoModelForObjectDetection, Sam2Model

from rise_ray.formats.masks import boxes
from rise_ray.formats.runs import check_masks
from rise_ray.recordings.manifest import read_manifest
from rise_ray.recordings.timeline import Timeline
from rise_ray.segmentation import detector, outliner, precision
from rise_ray.segmentation.region import image_region
from rise_ray.segmentation.segmenter import load_segmenter
from rise_ray.segmentation.settings import DEFAULT_LABELS, SegmentationSettings

RED = (220, 30, 30)


@pytest.mark.parametrize("family", ["detr", "rt_detr", "yolos"])
def test_a_tuned_detector_finds_what_the_stock_one_does(tiny_detector, paint, device, family, monkeypatch):
    folder, image = tiny_detector(family), paint(0, {RED: (40, 40, 200, 120)}).image
    processor, model = AutoImageProcessor.from_pretrained(folder), AutoModelForObjectDetection.from_pretrained(folder)
    with torch.no_grad():
        outputs = model(**processor(images=image, return_tensors="pt"))
    (stock,) = processor.post_process_object_detection(outputs, threshold=0, target_sizes=[(160, 320)])
    labels = DEFAULT_LABELS | {"kite": "bus"}
    for dtype, tolerance in ((torch.float32, 1e-3), (torch.bfloat16, 0.05)):
        monkeypatch.setattr(precision, "backbone_dtype", lambda _, dtype=dtype: dtype)
        found = detector.Detector(folder, labels, device).detect(image, 0)
        assert np.allclose(np.sort(found.scores), np.sort(stock["scores"]), atol=tolerance)
        assert set(found.categories) <= {"car", "motorcycle", "bus"}
        assert found.boxes.shape == stock["boxes"].shape


def test_every_batch_norm_of_a_resnet_is_folded(tiny_detector):
    model = detector.Detector(tiny_detector("detr"), DEFAULT_LABELS, "cpu")._model
    assert not [name for name, _ in model.named_buffers() if "running_mean" in name]


def test_a_sheet_has_the_position_codes_of_the_corner_of_a_whole_input(tiny_sam2, monkeypatch, tmp_path):
    stock = Sam2Model.from_pretrained(tiny_sam2)
    torch.nn.init.normal_(stock.vision_encoder.backbone.pos_embed)
    stock.save_pretrained(tmp_path)
    AutoImageProcessor.from_pretrained(tiny_sam2).save_pretrained(tmp_path)
    monkeypatch.setattr(precision, "backbone_dtype", lambda _: torch.float32)
    ours = outliner.Outliner(str(tmp_path), "cpu")._model.vision_encoder.backbone._get_pos_embed((56, 56))
    assert torch.allclose(ours, stock.vision_encoder.backbone._get_pos_embed((256, 256))[:, :56, :56], atol=1e-6)


def test_boxes_of_any_size_and_place_get_outlines_around_them(tiny_sam2, paint, device):
    wanted = np.array([(0, 0, 9, 9), (20, 30, 300, 150), (310, 150, 330, 170), *[(50, 50, 90, 70)] * 4], float)
    outlines = outliner.Outliner(tiny_sam2, device).outline(paint(0, {RED: wanted[-1]}).image, wanted)
    assert [len(outline.logits) for outline in outlines] == [28, 56, 28, 28, 28, 28, 28]
    for box, outline in zip(wanted, outlines, strict=True):
        assert (outline.extent[:2] < box[:2]).all()
        assert (outline.extent[2:] > box[2:]).all()
        assert np.isfinite(outline.logits).all()
    assert tuple(outlines[-1].colours[14, 14]) == RED


def test_the_segmenter_runs_on_models_from_folders(tiny_detector, tiny_sam2, flat_region, paint, device):
    settings = SegmentationSettings(
        segmenter="open",
        detector=tiny_detector("yolos"),
        sam2=tiny_sam2,
        min_score=0.01,
        labels={"car": "car", "kite": "car", "motorbike": "car"},
    )
    pictures = [paint(frame, {RED: (8 * frame, 40, 8 * frame + 90, 120)}, fps=20) for frame in range(5)]
    masks = load_segmenter(settings, device).segment(flat_region, lambda: pictures, 20)
    check_masks(masks, (320, 160), "masks")
    assert {mask.frame for mask in masks} == set(range(5))


def test_real_weights_follow_cars_through_real_fisheye_frames(shared):
    site, recording = next(read_manifest(str(shared / "roundabout" / "manifest.yaml")).recordings())
    pictures = partial(Timeline.open(recording).views["NE"].pictures, range(49, 52))
    segmenter = load_segmenter(SegmentationSettings(segmenter="open"), "cpu")
    masks = segmenter.segment(image_region(site, site.camera("NE")), pictures, 5)
    for point in ((742, 238), (392, 412)):  # a dark van and a red pickup, at frame 50
        on_it = [
            mask
            for mask, box in zip(masks, boxes(masks), strict=True)
            if (box[:2] < point).all() and (point < box[2:]).all()
        ]
        assert [mask.frame for mask in on_it] == [49, 50, 51]
        assert len({mask.id for mask in on_it}) == 1
