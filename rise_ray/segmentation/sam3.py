"""SAM3, prompted by category: one session a window, which sees only the pictures in which something has changed."""

import gc
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import cv2
import numpy as np
import torch
from scipy.cluster.hierarchy import DisjointSet
from transformers import Sam3VideoModel, Sam3VideoProcessor

from rise_ray.arrays import Floats
from rise_ray.formats.categories import Category
from rise_ray.formats.masks import Mask
from rise_ray.hardware import fast_dtype
from rise_ray.recordings.timeline import Picture
from rise_ray.segmentation.frames import Watcher, ahead
from rise_ray.segmentation.region import ImageRegion
from rise_ray.segmentation.sam3_detections import Admitted, Found, admit, is_usable, mask_boxes, mask_ious
from rise_ray.segmentation.sam3_session import BoundedSession
from rise_ray.segmentation.settings import SegmentationSettings
from rise_ray.segmentation.sightings import KINDS, Sighting, one_mask_each, same_object
from rise_ray.segmentation.upright import Upright
from rise_ray.storage.model_hub import Revisions

_COUNTED = (
    "hotstart_delay",
    "hotstart_unmatch_thresh",
    "hotstart_dup_thresh",
    "init_trk_keep_alive",
    "max_trk_keep_alive",
    "recondition_every_nth_frame",
)
_COUNTED_FPS = 30.0  # these settings count frames, and are taken to suit ordinary video
_MIN_PACE = 1 / 3  # of those counts: fewer frames would be too few to judge an object by
_MAX_HIDDEN = 5.0  # seconds without a usable mask, after which an object has left
_VOTE_IOU = 0.5  # from which a detection's category counts for an object


@dataclass(frozen=True, eq=False, kw_only=True)
class _Sighting(Sighting):
    number: int


class Sam3Segmenter:
    def __init__(self, settings: SegmentationSettings, device: str, revisions: Revisions | None = None) -> None:
        revision = (revisions or {}).get(settings.sam3, "main")
        dtype = torch.float32 if device == "cpu" else fast_dtype(device)
        self._settings = settings
        self._processor = Sam3VideoProcessor.from_pretrained(settings.sam3, revision=revision)
        self._model = model = (
            Sam3VideoModel.from_pretrained(settings.sam3, revision=revision, dtype=dtype).to(device).eval()
        )
        model.new_det_thresh = settings.min_score
        model.score_threshold_detection = min(model.score_threshold_detection, settings.min_score)
        # Both need a compiled kernel from the hub, and are skipped without it: `admit` and `_tidy` do their work.
        model.det_nms_thresh = model.fill_hole_area = 0
        model.run_detection = partial(_detect, model.run_detection)

    def segment(self, region: ImageRegion, pictures: Callable[[], Iterable[Picture]], fps: float) -> list[Mask]:
        upright = Upright(region)
        for name in _COUNTED:
            count = getattr(self._model.config, name)
            scaled = round(count * max(fps / _COUNTED_FPS, _MIN_PACE))
            setattr(self._model, name, max(scaled, 1) if count > 0 else count)  # 0 turns a heuristic off
        try:
            return self._segment(upright, pictures(), self._model.device)
        except torch.OutOfMemoryError:
            pass  # The traceback holds the failed session until this block ends.
        gc.collect()
        torch.cuda.empty_cache()
        return self._segment(upright, pictures(), torch.device("cpu"))

    def _segment(self, upright: Upright, pictures: Iterable[Picture], memory_device: torch.device) -> list[Mask]:
        window = _Window(self._model, memory_device, upright, self._settings)
        self._processor.add_text_prompt(window, list(self._settings.labels))
        frames: dict[int, list[Mask]] = {}
        masks: list[Mask] = []
        for picture, pixels in ahead(self._inputs(upright, pictures)):
            if pixels is not None:
                masks = [Mask(picture.frame, s.number, s.category, s.mask) for s in window.look(pixels, picture.time)]
            frames[picture.frame] = masks
        return window.settle(frames)

    def _inputs(self, upright: Upright, pictures: Iterable[Picture]) -> Iterator[tuple[Picture, torch.Tensor | None]]:
        """Each picture with the model's input, or with None if the masks of the one before still hold."""
        watcher = Watcher(upright.watched)
        for picture in map(upright.warp, pictures):
            news = watcher.is_news(picture)
            yield picture, self._processor(images=picture.image, return_tensors="pt")["pixel_values"] if news else None


def _detect(run_detection: Callable[..., Found], inference_session: "_Window", vision_embeds: Any) -> Found:
    return inference_session.screen(run_detection(inference_session, vision_embeds))


class _Window(BoundedSession):
    """A session, with what is learnt about its objects along the way."""

    _admitted: Admitted

    def __init__(
        self, model: Sam3VideoModel, memory_device: torch.device, upright: Upright, settings: SegmentationSettings
    ) -> None:
        super().__init__(model, memory_device)
        self._upright, self._settings = upright, settings
        self._categories = list(settings.labels.values())
        self._last_seen: dict[int, float] = {}
        self._votes: defaultdict[int, Counter[Category]] = defaultdict(Counter)
        self._phantoms: set[int] = set()
        self._twins: set[tuple[int, int]] = set()

    def screen(self, found: Found) -> Found:
        # A session without objects takes every detection for a new one, however weak.
        min_score = 0.0 if self.obj_ids else self._settings.min_score
        max_iou = self._model.config.det_nms_thresh or 1.0
        self._admitted = admit(found, self._categories, self._upright, self._settings.min_size, min_score, max_iou)
        return self._admitted.found

    @torch.inference_mode()
    def look(self, pixels: torch.Tensor, time: float) -> list[_Sighting]:
        output: Any = self.step(pixels)
        self._phantoms |= output.removed_obj_ids
        numbers = [number for number in self.obj_ids if number not in output.suppressed_obj_ids]
        sightings = list(self._sightings(numbers, output)) if numbers else []
        self._last_seen |= {sighting.number: time for sighting in sightings}
        self._last_seen = {number: self._last_seen.get(number, time) for number in self.obj_ids}
        for number, seen in self._last_seen.items():
            if time - seen > _MAX_HIDDEN or self.trk_keep_alive[number] <= 0:
                self.retire(number)
        for one, other in combinations(sightings, 2):
            apart = self._upright.panel(one.box) != self._upright.panel(other.box)
            if apart and KINDS[one.category] == KINDS[other.category] and same_object([one.mask], [other.mask]).all():
                self._twins.add((one.number, other.number))
        return one_mask_each(sightings)

    def settle(self, frames: dict[int, list[Mask]]) -> list[Mask]:
        """Drops phantoms, gives an object one id in all panels, and gives each id the category most often detected."""
        objects = DisjointSet(sorted(self._votes.keys() - self._phantoms))
        for pair in self._twins:
            if self._phantoms.isdisjoint(pair):
                objects.merge(*pair)
        settled: dict[int, tuple[int, Category]] = {}
        for new_id, numbers in enumerate(objects.subsets(), 1):
            votes = sum((self._votes[number] for number in sorted(numbers)), Counter[Category]())
            settled |= dict.fromkeys(numbers, (new_id, votes.most_common(1)[0][0]))
        masks = {
            (frame, settled[mask.id][0]): Mask(frame, settled[mask.id][0], settled[mask.id][1], mask.segmentation)
            for frame, present in frames.items()
            for mask in reversed(present)  # the best of twins comes first, and so is kept
            if mask.id in settled
        }
        return [masks[key] for key in sorted(masks)]

    def _sightings(self, numbers: list[int], output: Any) -> Iterator[_Sighting]:
        logits = torch.cat([output.obj_id_to_mask[number].float() for number in numbers])
        ious, whole = mask_ious(logits, self._admitted.masks), np.array([0, 0, *self._upright.size])
        tidy = np.array([_tidy(cells, self._model.config.fill_hole_area) for cells in logits.cpu().numpy()])
        boxes = mask_boxes(torch.from_numpy(tidy), self._upright)
        for number, cells, box, overlaps in zip(numbers, tidy, boxes, ious, strict=True):
            if not is_usable(box, self._upright, self._settings.min_size):
                continue
            votes, filed = self._votes[number], self._categories[self.obj_id_to_prompt_id[number]]
            for category, iou in zip(self._admitted.categories, overlaps, strict=True):
                if iou >= _VOTE_IOU and KINDS[category] == KINDS[filed]:
                    votes[category] += 1
            votes[filed] += 0 if votes else 1
            score, mask = output.obj_id_to_score[number], self._upright.to_image(cells, whole, box)
            yield _Sighting(box=box, category=votes.most_common(1)[0][0], score=score, mask=mask, number=number)


def _tidy(logits: Floats, max_area: int) -> Floats:
    """Fills a mask's holes and removes its specks, up to `max_area` cells. A small mask is not itself a speck."""
    logits = logits.copy()
    for sign in (-1, 1):
        inside = (logits > 0) == (sign > 0)
        _, labels, stats, _ = cv2.connectedComponentsWithStats(inside.view(np.uint8))
        small = stats[:, cv2.CC_STAT_AREA] <= min(max_area, inside.sum() // 2)
        logits[inside & small[labels]] = -0.1 * sign
    return logits
