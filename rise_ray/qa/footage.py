"""A recording's pictures as they may be published, with the masks of their frames."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import cv2
from pydantic import TypeAdapter

from rise_ray.arrays import Image
from rise_ray.formats.lines import read_lines
from rise_ray.formats.masks import Mask
from rise_ray.qa.privacy import HOLD, Patch, Privacy, lost_masks, whole_picture
from rise_ray.recordings.manifest import Camera, Intersection, Recording
from rise_ray.recordings.timeline import Picture, Timeline

JPEG_QUALITY = 90
_MASK = TypeAdapter(Mask)
_HEAD = re.compile(r'\{"frame":(\d+),"id":(\d+),')  # as a run writes a mask. Most lines need no more parsing than this.

FrameMasks = Mapping[int, Sequence[Mask]]


@dataclass(frozen=True)
class Footage:
    intersection: Intersection
    recording: Recording
    timeline: Timeline
    mask_files: Mapping[str, str]
    """By camera id."""
    blur: bool = True

    @property
    def cameras(self) -> list[Camera]:
        """Those that have pictures in this recording."""
        views = self.recording.views
        return [camera for camera in self.intersection.cameras if camera.id in views and views[camera.id].has_pictures]

    def masks(self, camera: str, frames: Iterable[int]) -> FrameMasks:
        """Of these frames, and from just before each the masks that it has lost, which blurring needs."""
        own, hold = set(frames), range(1, round(HOLD * self.timeline.fps) + 1)
        unparsed: dict[int, list[tuple[int, str]]] = {f - back: [] for f in own for back in hold if f - back not in own}
        found: dict[int, list[Mask]] = defaultdict(list)

        def wanted(line: str) -> bool:
            if not (head := _HEAD.match(line)):
                return True
            if (frame := int(head[1])) in unparsed:
                unparsed[frame].append((int(head[2]), line))
            return frame in own

        for mask in read_lines(self.mask_files[camera], _MASK, wanted):
            if mask.frame in own or mask.frame in unparsed:
                found[mask.frame].append(mask)
        present = {frame: {mask.id for mask in found.get(frame, ())} for frame in own}
        for frame, lines in unparsed.items():
            kept = set.intersection(*(present[frame + on] for on in hold if frame + on in own))
            if lost := [_MASK.validate_json(line) for identifier, line in lines if identifier not in kept]:
                found[frame] += lost
        return dict(found)

    def covers(self, camera: str, masks: FrameMasks, frames: Iterable[int]) -> bool:
        """In imported masks, a frame that was never segmented looks like an empty road, so neither is trusted."""
        return self.recording.views[camera].masks is None or all(frame in masks for frame in frames)

    def pictures(
        self, camera: str, frames: Sequence[int], masks: FrameMasks | None = None, size: tuple[int, int] | None = None
    ) -> Iterator[Picture]:
        """Those of rising `frames` that the view has, scaled to `size`.

        Whoever passes `masks` publishes only what they `cover`. Otherwise a frame is blurred whole if imported masks
        have none in it or just before it.
        """
        unmasked: set[int] = set()
        if masks is None:
            masks, hold = self.masks(camera, frames) if self.blur else {}, range(round(HOLD * self.timeline.fps) + 1)
            if self.blur:
                unmasked = {at for at in frames if not any(self.covers(camera, masks, [at - back]) for back in hold)}
        privacy = Privacy(self.intersection.camera(camera), self.blur, self.intersection.ground_z)
        patches: dict[int, list[Patch]] = {}
        for picture in self.timeline.views[camera].pictures(frames, size):
            # For all frames at once: between two pictures, which empty the processor's caches, it takes twice as long.
            height, width, _ = picture.image.shape
            patches = patches or {
                at: privacy.patches(masks.get(at, ()), lost_masks(masks, at, self.timeline.fps), (width, height))
                for at in frames
            }
            privacy.paint(
                picture.image, [whole_picture(width, height)] if picture.frame in unmasked else patches[picture.frame]
            )
            yield picture


def jpeg(image: Image, longest_side: int | None = None) -> bytes:
    if longest_side and (scale := longest_side / max(image.shape)) < 1:
        return jpeg(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA).astype(image.dtype))
    pixels = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
