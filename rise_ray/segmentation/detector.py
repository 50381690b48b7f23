"""Any object detector of transformers, with its labels mapped to categories."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from rise_ray.arrays import Image
from rise_ray.formats.categories import Category
from rise_ray.segmentation.detections import Detections
from rise_ray.segmentation.folding import fold_batch_norms
from rise_ray.segmentation.precision import speed_up
from rise_ray.segmentation.settings import label_categories

_FINE_LAYERS = 5  # a ResNet's stem and first block: in 8 bits they would add as much error as all the rest


class Detector:
    def __init__(self, name: str, labels: Mapping[str, Category], device: str, revision: str = "main") -> None:
        self._processor = AutoImageProcessor.from_pretrained(name, revision=revision)
        self._model = (
            AutoModelForObjectDetection.from_pretrained(name, revision=revision, dtype=torch.float32).to(device).eval()
        )
        self._categories = label_categories(self._model.config.id2label, labels)
        strip = self._processor(images=np.zeros((32, 256, 3), np.uint8), return_tensors="pt")  # a cheap picture
        fold_batch_norms(self._model, strip.to(device))
        base = self._model.base_model
        speed_up(self._model, getattr(base, "backbone", None), device, _coarse_layers(base))

    def detect(self, picture: Image, min_score: float) -> Detections:
        device = self._model.device
        inputs = self._processor(images=picture, device=device, return_tensors="pt").to(device)
        with torch.no_grad():
            outputs = self._model(**inputs)
        (found,) = self._processor.post_process_object_detection(
            outputs, threshold=min_score, target_sizes=[picture.shape[:2]]
        )
        categories = np.array([self._categories.get(label, "") for label in found["labels"].tolist()], str)
        boxes, scores = (found[key].cpu().numpy() for key in ("boxes", "scores"))
        return Detections(boxes=boxes, scores=scores, categories=categories)[categories != ""]


def _coarse_layers(model: Any) -> set[torch.nn.Module]:
    """Those that DETR can have in 8 bits and keep its detections. No other detector has been shown to."""
    if model.config.model_type != "detr":
        return set()
    convolutions = [layer for layer in model.backbone.modules() if isinstance(layer, torch.nn.Conv2d)]
    return {*convolutions[_FINE_LAYERS:], *(part for layer in model.encoder.layers for part in layer.mlp.modules())}
