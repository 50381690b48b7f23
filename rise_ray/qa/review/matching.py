"""Finds a reviewed question again after a re-run has moved its refs."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.formats.questions import Box, Question
from rise_ray.formats.verdicts import answer_boxes
from rise_ray.qa.geometry import iou

SAME_BOX = 0.7  # IoU: two road users that overlap more cannot both be asked about, and search areas reach 0.56


class Finder[Thing]:
    """Things of one sample, by their question's type and refs. `masks` are the boxes of frame 0."""

    def __init__(self, masks: Sequence[Box]) -> None:
        self._masks = masks
        self._things: dict[str, dict[tuple[Box, ...], Thing]] = defaultdict(dict)

    def add(self, kind: str, refs: Sequence[Box], thing: Thing) -> None:
        self._things[kind][tuple(refs)] = thing

    def find(self, question: Question) -> Thing | None:
        """The one about the same things. Where a ref could mean either of two masks, only the very same refs do."""
        things, refs = self._things[question.type], tuple(question.refs)
        if refs in things:
            return things[refs]
        others = [other for other in things if len(other) == len(refs)]
        if not others or max(_masks_under(refs, self._masks)) > 1:
            return None
        overlaps = refs_overlap(question, others)
        return things[others[overlaps.argmax()]] if overlaps.max() >= SAME_BOX else None


def refs_overlap(question: Question, others: Sequence[Sequence[Box]]) -> Floats:
    """(others,): the least IoU between its refs and each of some lists of as many. 1 where it has none."""
    refs, theirs = np.reshape(question.refs, (-1, 4)), np.reshape(others, (len(others), len(question.refs), 4))
    overlaps: Floats = iou(refs, theirs).min(1, initial=1)
    if question.format == "choice" and len(refs) == 2:  # a pair is listed from left to right, which may change
        overlaps = np.maximum(overlaps, iou(refs[::-1], theirs).min(1))
    return overlaps


def anchors(question: Question, masks: Sequence[Box]) -> list[Box]:
    """Those of its boxes in frame 0 that lie on a mask."""
    return on_masks([*question.refs, *answer_boxes(question) * (question.format in ("boxes", "interactions"))], masks)


def on_masks(boxes: Sequence[Box], masks: Sequence[Box]) -> list[Box]:
    return [box for box, count in zip(boxes, _masks_under(boxes, masks), strict=True) if count]


def _masks_under(boxes: Sequence[Box], masks: Sequence[Box]) -> list[int]:
    overlaps = iou(np.reshape(boxes, (-1, 1, 4)), np.reshape(masks, (-1, 4)))
    return [int(count) for count in (overlaps >= SAME_BOX).sum(1)]
