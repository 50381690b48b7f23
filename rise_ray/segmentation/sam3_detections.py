"""Which of SAM3's detections enter its session, where each object costs a pass of the tracker in every frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from rise_ray.arrays import Floats
from rise_ray.formats.categories import Category
from rise_ray.segmentation.sightings import KINDS
from rise_ray.segmentation.upright import Upright

Found = dict[int, dict[str, torch.Tensor]]
"""By prompt: `bbox` (n, 4), `mask` (n, cells, cells) logits and `scores` (n,), as `run_detection` gives them."""


@dataclass(frozen=True)
class Admitted:
    found: Found
    masks: torch.Tensor
    """(n, cells, cells) logits, over all prompts."""
    categories: list[Category]


def admit(
    found: Found, categories: Sequence[Category], upright: Upright, min_size: float, min_score: float, max_iou: float
) -> Admitted:
    """Usable detections, one an object. `categories` are the prompts'.

    SAM3 keeps prompts apart, so it would follow one vehicle as a car and again as a truck. All detections of one kind
    are therefore filed under its first prompt, whose category an object has until a detection names another.
    """
    merged = {key: torch.cat([part[key] for part in found.values()]) for key in ("bbox", "mask", "scores")}
    labels = [categories[prompt] for prompt, part in found.items() for _ in range(len(part["scores"]))]
    kinds, scores = np.array([KINDS[label] for label in labels]), merged["scores"].float().cpu().numpy()
    boxes, ious = mask_boxes(merged["mask"], upright), mask_ious(merged["mask"], merged["mask"])
    kept = np.zeros(len(labels), bool)
    for index in np.argsort(-scores, kind="stable"):
        repeated = (kept & (kinds == kinds[index]) & (ious[index] > max_iou)).any()
        kept[index] = scores[index] >= min_score and not repeated and is_usable(boxes[index], upright, min_size)
    prompts: dict[int, int] = {}
    for prompt, category in enumerate(categories):
        prompts.setdefault(KINDS[category], prompt)
    filed = {
        prompt: {key: values[np.flatnonzero(kept & (kinds == kind))] for key, values in merged.items()}
        for kind, prompt in prompts.items()
    }
    rows = np.flatnonzero(kept)
    return Admitted(filed, merged["mask"][rows], [labels[row] for row in rows])


def is_usable(box: Floats, upright: Upright, min_size: float) -> bool:
    return bool((box[2:] > box[:2]).all()) and upright.usable(box, min_size)


def mask_boxes(logits: torch.Tensor, upright: Upright) -> Floats:
    """(n, 4) in the upright view, of masks (n, cells, cells) that span it. An empty mask's box is inside out."""
    inside, cells = logits > 0, logits.shape[-1]
    spans = torch.stack([inside.any(1), inside.any(2)], 1).cpu().numpy()
    first = np.where(spans.any(-1), spans.argmax(-1), cells + 1)
    boxes: Floats = np.hstack([first, cells - spans[..., ::-1].argmax(-1)]) * np.tile(upright.size, 2) / cells
    return boxes


def mask_ious(first: torch.Tensor, second: torch.Tensor) -> Floats:
    """(n, m), of two stacks of logits."""
    one, other = ((logits > 0).flatten(1).float() for logits in (first, second))
    shared = one @ other.T
    return (shared / (one.sum(1)[:, None] + other.sum(1) - shared).clamp(min=1)).cpu().numpy()
