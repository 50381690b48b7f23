"""2D tracks for an uncalibrated camera: each local id is one road user, with image boxes and no cuboids."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import batched

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.formats.masks import Mask, boxes
from rise_ray.formats.tracks import Observations
from rise_ray.tracking.features.window_features import MAX_MASK_AREA_FRACTION

_MASK_BATCH_SIZE = 4096


def build_2d_tracks(camera_id: str, masks: Iterable[Mask], first_id: int) -> Observations:
    """Return one observation for each valid mask in `masks`, sorted by track and then frame.

    Track ids count up from `first_id`. A track's category is the most frequent one among its masks.
    """
    category_votes: defaultdict[int, Counter[str]] = defaultdict(Counter)
    key_batches = [np.empty((0, 2), np.int64)]
    box_batches: list[Floats] = [np.empty((0, 4))]
    for batch in batched(masks, _MASK_BATCH_SIZE):
        batch_boxes = boxes(batch)
        image_areas = [np.prod(mask.segmentation["size"]) for mask in batch]
        area_fractions = (batch_boxes[:, 2:] - batch_boxes[:, :2]).prod(1) / image_areas
        is_valid = (area_fractions > 0) & (area_fractions < MAX_MASK_AREA_FRACTION)
        key_batches.append(np.array([(mask.frame, mask.id) for mask in batch])[is_valid])
        box_batches.append(batch_boxes[is_valid])
        for mask in batch:
            category_votes[mask.id][mask.category] += 1
    frames, mask_ids = np.concatenate(key_batches).T
    x1, y1, x2, y2 = np.concatenate(box_batches).T
    unique_ids, track_indices = np.unique(mask_ids, return_inverse=True)
    track_votes = (category_votes[mask_id] for mask_id in unique_ids.tolist())
    categories = np.array([max(sorted(votes), key=votes.__getitem__) for votes in track_votes], np.str_)
    return Observations(
        frame=frames,
        camera=np.full(len(frames), camera_id),
        track_id=track_indices + first_id,
        mask_id=mask_ids,
        category=categories[track_indices],
        x1=x1,
        y1=y1,
        x2=x2,
        y2=y2,
        agreement=np.full(len(frames), np.nan),
    )[np.lexsort((frames, track_indices))]
