"""A scene: one moment in one view. It is all that a question type gets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from rise_ray.arrays import Bools, Floats, Ints
from rise_ray.formats import masks as mask_format
from rise_ray.formats.masks import Mask
from rise_ray.formats.questions import GRID, Box
from rise_ray.formats.tracks import Observations
from rise_ray.qa.geometry import area, as_box, bounds, centres, iou, shared_area
from rise_ray.qa.hindsight import BEFORE, look_back
from rise_ray.qa.moments import NOW, PAST, Caution, Moment, RoadUser
from rise_ray.qa.views import AREAS, Landmark, View

MIN_SIZE = 16.0  # the root of a box's area, both in pixels and on the grid: a smaller road user cannot be made out
MIN_AGREEMENT = 0.6  # a mask that fills less of its outline's box is mostly hidden, or faulty
_STEADY = 1.35  # the most by which a sound mask's box grows or shrinks in area from one frame to the next
_FOLLOWS = 0.1  # IoU of a road user's boxes in successive frames, below which a 2D track may have jumped
_BORDER = 6.0  # grid units from an area's border, within which a box's centre is neither in nor out
_MOSTLY = 0.35  # share of a doubtful box that spoils an area, and of a landmark or road user that may be hidden
_AREA_BOXES = [as_box(box) for box in AREAS]


@dataclass(frozen=True, eq=False)
class Sighting:
    """A road user that frame 0 shows clearly."""

    category: str
    ref: Box
    boxes: Floats
    """(20, 4) on the grid: what the image shows of it, NaN where it has no mask."""
    clear: Bools
    """(20,): where that box is large enough, little hidden and sound."""
    user: RoadUser | None
    """None in a view without calibration."""


@dataclass(frozen=True, eq=False)
class Scene:
    view: View
    moment: Moment
    sightings: list[Sighting]
    """In the order of their refs, which says nothing of their future."""
    doubtful: Floats
    """(n, 4) on the grid: all else that frame 0 may show, be it small, hidden, doubtful or untracked."""

    @property
    def caution(self) -> Caution:
        return self.moment.caution

    def users(self, *, future: bool) -> Iterator[tuple[Box, RoadUser]]:
        """The ref and 3D track of each road user that is firmly tracked: in all frames, or in the observed ones."""
        for sighting in self.sightings:
            user = sighting.user
            if user and (user.firm_throughout if future else user.firm_past):
                yield sighting.ref, user

    def pairs(self, *, future: bool, within: float) -> Iterator[tuple[tuple[Box, Box], RoadUser, RoadUser]]:
        """Each two of `users` that are `within` some metres in frame 0, and not both on foot."""
        users = list(self.users(future=future))
        places = np.reshape([user.position[0] for _, user in users], (-1, 2))
        near = np.linalg.norm(places[:, None] - places, axis=-1) < within - self.caution.scale
        for i, j in np.argwhere(np.triu(near, 1)).tolist():
            (ref, user), (other_ref, other) = users[i], users[j]
            if not user.category == other.category == "pedestrian":
                yield (ref, other_ref), user, other

    @cached_property
    def areas(self) -> list[tuple[Box, list[Sighting]]]:
        """The search areas that hold nothing doubtful, each with the road users whose boxes are centred in it."""
        clean, inside = self._search(self._boxes, self.doubtful)
        return _contents(clean & (self.view.searchable | (self.caution.scale == 0)), inside, self.sightings)

    def landmark_areas(self, landmarks: Sequence[Landmark]) -> list[tuple[Box, list[Box]]]:
        """The search areas in which all `landmarks` are plain to see, each with those that are centred in it."""
        shown = [self.shows(landmark) for landmark in landmarks]
        plain = sorted(as_box(landmark.shape) for landmark in compress(landmarks, shown))
        if not plain:
            return []
        parts = [other.in_image for other, is_plain in zip(landmarks, shown, strict=True) if not is_plain]
        doubtful = np.reshape([bounds(part) + np.array([-1, -1, 1, 1]) for part in parts if len(part)], (-1, 4))
        clean, inside = self._search(np.array(plain, float), doubtful)
        if self.caution.scale:  # most areas hold none, and only the largest of those would be asked about
            clean[np.flatnonzero(clean & ~inside.any(1))[1:]] = False
        return _contents(clean, inside, plain)

    def shows(self, landmark: Landmark) -> bool:
        """Whether it is plain to see in frame 0, with few road users before it."""
        if self.caution.scale == 0:
            return len(landmark.in_image) > len(landmark.probes) / 2
        return landmark.plain and self.covered(landmark.probes) < _MOSTLY

    def covered(self, points: Floats) -> float:
        """The share of grid points (n, 2) that lie in some road user's box."""
        (x1, y1, x2, y2), (x, y) = self._cover, points.T
        return int(np.count_nonzero(((x > x1) & (x < x2) & (y > y1) & (y < y2)).any(0))) / len(points)

    @cached_property
    def _boxes(self) -> Floats:
        return np.reshape([sighting.boxes[0] for sighting in self.sightings], (-1, 4))

    @cached_property
    def _cover(self) -> list[Floats]:
        return list(np.concatenate([self._boxes, self.doubtful]).T[..., None])

    def _search(self, sure: Floats, doubtful: Floats) -> tuple[Bools, Bools]:
        """Which areas are unambiguous, and (areas, sure) which boxes each holds."""
        areas, border = AREAS[:, None], _BORDER * self.caution.scale

        def depth(boxes: Floats) -> Floats:
            points = centres(boxes)
            depths = np.minimum(points - areas[..., :2], areas[..., 2:] - points)
            return np.asarray(np.minimum(depths[..., 0], depths[..., 1]))

        spoilt = (depth(doubtful) > -border) | (shared_area(areas, doubtful) > _MOSTLY * area(doubtful))
        depths = depth(sure)
        return np.asarray(~(spoilt.any(1) | (np.abs(depths) < border).any(1))), depths > 0


def _contents[Thing](clean: Bools, inside: Bools, things: Sequence[Thing]) -> list[tuple[Box, list[Thing]]]:
    rows = zip(compress(_AREA_BOXES, clean.tolist()), inside[clean].tolist(), strict=True)
    return [(box, list(compress(things, row))) for box, row in rows]


class SceneReader:
    def __init__(self, view: View, observations: Observations, masks: Mapping[int, Sequence[Mask]]) -> None:
        """`masks` holds the view's masks by frame, for the observed frames of the clips that will be read."""
        rows = observations[observations.camera == view.camera.id]
        self._view, self._rows, self._masks = view, rows[np.argsort(rows.frame, kind="stable")], masks
        self._to_grid = np.tile(view.to_grid, 2)

    def read(self, moment: Moment) -> Scene:
        frames = moment.frames
        rows, ids, firsts, boxes, agreement = self._tracks(frames)
        clear = self._clear(boxes, agreement) if moment.caution.scale else ~np.isnan(boxes[..., 0])
        if self._view.camera.private:
            clear &= self._view.blanked(boxes) < _MOSTLY * area(boxes)

        sightings, doubtful = [], [self._untracked(rows, frames), self._unseen(moment, ids[~np.isnan(boxes[:, 0, 0])])]
        if self._view.calibration is None and moment.caution.scale and len(ids):
            past = frames[0] + (frames[1] - frames[0]) * np.arange(-BEFORE, 1)
            _, known, _, earlier, _ = self._tracks(past[past >= min(self._rows.frame[0], frames[0])])
            hindsight = look_back(earlier)
            clear[np.isin(ids, known[hindsight.suspect])] = False
            doubtful.append(hindsight.lost)
        for index, track in enumerate(ids.tolist()):
            user = moment.users.get(track)
            followed = clear[index, PAST].sum() > 2 or not moment.caution.scale
            if clear[index, 0] and followed and (user.firm[0] if user else self._view.calibration is None):
                category = str(rows.category[firsts[index]])
                sightings.append(Sighting(category, as_box(boxes[index, 0]), boxes[index], clear[index], user))
            elif len(seen := np.flatnonzero(~np.isnan(boxes[index, PAST, 0]))):
                doubtful.append(boxes[index, seen[:1]])
        sightings.sort(key=lambda sighting: sighting.ref)
        return Scene(self._view, moment, sightings, np.vstack(doubtful) if moment.caution.scale else np.empty((0, 4)))

    def _tracks(self, frames: Ints) -> tuple[Observations, Ints, Ints, Floats, Floats]:
        """The rows of these frames. Then for each track: its id, its first row, and its box and agreement by frame."""
        rows = self._rows[slice(*np.searchsorted(self._rows.frame, [frames[0], frames[-1] + 1]))]
        rows = rows[np.isin(rows.frame, frames)]
        ids, firsts, which = np.unique(rows.track_id, return_index=True, return_inverse=True)
        cells, found = (which, np.searchsorted(frames, rows.frame)), rows.boxes() * self._to_grid
        boxes, agreement = np.full((len(ids), len(frames), 4), np.nan), np.zeros((len(ids), len(frames)))
        np.fmin.at(boxes[..., :2], cells, found[:, :2])
        np.fmax.at(boxes[..., 2:], cells, found[:, 2:])
        np.add.at(agreement, cells, rows.agreement)
        return rows, ids, firsts, boxes, agreement

    def _clear(self, boxes: Floats, agreement: Floats) -> Bools:
        sizes = area(boxes)
        large = np.minimum(sizes, sizes / self._view.to_grid.prod()) >= MIN_SIZE**2
        if self._view.calibration is not None:
            return np.asarray(large & (agreement >= MIN_AGREEMENT))
        # With no outline to compare with, a box must be like those before and after it.
        growth = sizes[:, 1:] / sizes[:, :-1]
        steady = (np.maximum(growth, 1 / growth) < _STEADY) & (iou(boxes[:, 1:], boxes[:, :-1]) > _FOLLOWS)
        followed = np.logical_and.accumulate(np.c_[steady[:, 0], steady], 1)
        followed[:, PAST] = followed[:, NOW, None]
        # A box that reaches lower belongs to a nearer road user, which may hide this one or be merged with it.
        nearer = boxes[None, ..., 3] > boxes[:, None, :, 3]
        hidden = (nearer & (shared_area(boxes[:, None], boxes) > _MOSTLY * sizes[:, None])).any(1)
        return np.asarray(large & followed & ~hidden)

    def _untracked(self, rows: Observations, frames: Ints) -> Floats:
        """The masks that belong to no track, in frame 0 or just after it: a segmenter drops a mask now and then."""
        tracked = set(zip(rows.frame.tolist(), rows.mask_id.tolist(), strict=True))
        masks = [m for frame in frames[:2].tolist() for m in self._masks.get(frame, ()) if (frame, m.id) not in tracked]
        return mask_format.boxes(masks) * self._to_grid if masks else np.empty((0, 4))

    def _unseen(self, moment: Moment, seen: Ints) -> Floats:
        """The outlines of the cuboids that have no mask in this view's frame 0."""
        cuboids = moment.cuboids[~np.isin(moment.cuboids.track_id, seen)]
        boxes = np.clip(bounds(self._view.project(cuboids.corners())), 0, GRID)
        return boxes[area(boxes) > 0]
