"""The open segmenter: a detector on key frames, SAM 2.1 on cut-outs, and ids linked over the whole window."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from pycocotools import mask as coco

from rise_ray.arrays import Floats
from rise_ray.formats.categories import VEHICLES, Category
from rise_ray.formats.masks import Mask, areas
from rise_ray.recordings.timeline import Picture
from rise_ray.segmentation.cutter import QUANTILES, ColouredSighting, Cutter
from rise_ray.segmentation.detections import Detections, box_ious, worth_a_mask
from rise_ray.segmentation.detector import Detector
from rise_ray.segmentation.frames import Watcher, ahead
from rise_ray.segmentation.linking import Marks, link
from rise_ray.segmentation.outliner import Outliner
from rise_ray.segmentation.region import ImageRegion
from rise_ray.segmentation.settings import SegmentationSettings
from rise_ray.segmentation.sightings import one_mask_each, same_object
from rise_ray.segmentation.upright import Upright
from rise_ray.storage.model_hub import Revisions

_KEY_RATE = 10.0  # key frames a second, at least: a frame between them lacks a fifth of the detector's own finds
_WEAK = 0.7  # of min_score: a detection that starts no id, but shows that a known road user is still in sight
_WEAK_IOU = 0.5  # between a weak detection and the box where a road user is expected
_MAX_LAPSE = 0.7  # seconds between sightings: over a longer gap, a weak detection is as likely to be something else
_YCC_WEIGHTS = (1.0, 2.5, 2.5)  # hue changes less than brightness as a road user turns


@dataclass(frozen=True, eq=False)
class _KeyFrame:
    frame: int
    time: float
    sightings: list[ColouredSighting]
    weak: Floats
    """(n, 4) boxes."""


_Chain = list[tuple[int, ColouredSighting]]
"""One road user's sightings, each with the number of its key frame."""


class OpenSegmenter:
    def __init__(self, settings: SegmentationSettings, device: str, revisions: Revisions | None = None) -> None:
        revisions = revisions or {}
        self._settings = settings
        self._detector = Detector(settings.detector, settings.labels, device, revisions.get(settings.detector, "main"))
        self._outliner = Outliner(settings.sam2, device, revisions.get(settings.sam2, "main"))

    def segment(self, region: ImageRegion, pictures: Callable[[], Iterable[Picture]], fps: float) -> list[Mask]:
        upright = Upright(region)
        keys = list(self._search(upright, _key_pictures(pictures(), max(1, int(fps / _KEY_RATE)))))
        masks: defaultdict[int, list[Mask]] = defaultdict(list)
        expected: defaultdict[int, list[tuple[int, Category, Floats]]] = defaultdict(list)
        for number, chain in enumerate(_chains(keys), 1):
            category = _category(chain)
            for step, sighting in chain:
                masks[keys[step].frame].append(Mask(keys[step].frame, number, category, sighting.mask))
            for frame, box in _between(chain, keys, upright):
                expected[frame].append((number, category, box))
        if expected:
            cutter = Cutter(self._outliner, upright)
            for picture in ahead(upright.warp(picture) for picture in pictures() if picture.frame in expected):
                numbers, categories, boxes = zip(*expected[picture.frame], strict=True)
                present = masks[picture.frame]
                for number, category, (mask, _) in zip(numbers, categories, cutter.cut(picture, boxes), strict=True):
                    if areas([mask])[0] and not same_object([mask], [other.segmentation for other in present]).any():
                        present.append(Mask(picture.frame, number, category, mask))
        return [mask for frame in sorted(masks) for mask in sorted(masks[frame], key=lambda mask: mask.id)]

    def _search(self, upright: Upright, pictures: Iterator[Picture]) -> Iterator[_KeyFrame]:
        """The detector sees each strip apart, and only when it has changed. Most are still most of the time."""
        watchers = [Watcher(upright.watched[strip]) for strip in upright.strips]
        cutter, min_score = Cutter(self._outliner, upright), self._settings.min_score
        latest: dict[int, Detections] = {}
        for picture in ahead(map(upright.warp, pictures)):
            for index, (strip, watcher) in enumerate(zip(upright.strips, watchers, strict=True)):
                if watcher.is_news(replace(picture, image=picture.image[strip])):
                    found = self._detector.detect(picture.image[strip], _WEAK * min_score).lowered(strip[0].start)
                    latest[index] = worth_a_mask(found, upright, self._settings.min_size)
                    watcher.weights = upright.watched_with(latest[index].boxes)[strip]
            found = Detections.concat(list(latest.values()))
            sure = found.scores > min_score
            sightings = one_mask_each(cutter.sight(picture, found[sure]))
            yield _KeyFrame(picture.frame, picture.time, sightings, found.boxes[~sure])


def _key_pictures(pictures: Iterable[Picture], stride: int) -> Iterator[Picture]:
    """The first picture of every `stride` frames, and the last of all. Neighbouring windows choose alike."""
    last, chosen = None, True
    for picture in pictures:
        chosen = last is None or picture.frame // stride != last.frame // stride
        last = picture
        if chosen:
            yield picture
    if last and not chosen:
        yield last


def _chains(keys: list[_KeyFrame]) -> list[_Chain]:
    rows = [(step, sighting) for step, key in enumerate(keys) for sighting in key.sightings]
    if not rows:
        return []
    steps, masks = np.array([step for step, _ in rows]), [sighting.mask for _, sighting in rows]
    boxes = coco.toBbox(masks)
    marks = Marks(
        steps=steps,
        times=np.array([key.time for key in keys])[steps],
        centres=boxes[:, :2] + boxes[:, 2:] / 2,
        sizes=np.sqrt(areas(masks)),
        colours=np.array([sighting.colours for _, sighting in rows]) * np.tile(_YCC_WEIGHTS, len(QUANTILES)),
        kinds=np.array([sighting.category in VEHICLES for _, sighting in rows], int),
    )
    return [[rows[row] for row in chain] for chain in link(marks)]


def _category(chain: _Chain) -> Category:
    return Counter(sighting.category for _, sighting in chain).most_common(1)[0][0]


def _between(chain: _Chain, keys: list[_KeyFrame], upright: Upright) -> Iterator[tuple[int, Floats]]:
    """A road user's box in frames where it is in sight without a sighting. While it is hidden it has none."""
    boxes = {step: sighting.box for step, sighting in chain}
    for (first, before), (last, after) in pairwise(chain):
        lapse = keys[last].time - keys[first].time
        for step in range(first + 1, last) if lapse <= _MAX_LAPSE else ():
            share = (keys[step].time - keys[first].time) / lapse
            ious = box_ious(_blend(before.box, after.box, share, upright)[None], keys[step].weak)[0]
            if ious.max(initial=0) >= _WEAK_IOU:
                boxes[step] = keys[step].weak[ious.argmax()]
                yield keys[step].frame, boxes[step]
    for step in boxes:
        if step + 1 in boxes:
            start, stop = keys[step].frame, keys[step + 1].frame
            for frame in range(start + 1, stop):
                yield frame, _blend(boxes[step], boxes[step + 1], (frame - start) / (stop - start), upright)


def _blend(before: Floats, after: Floats, share: float, upright: Upright) -> Floats:
    if upright.panel(before) != upright.panel(after):
        return before if share < 0.5 else after
    return before + share * (after - before)
