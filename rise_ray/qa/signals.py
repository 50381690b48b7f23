"""Signal states: from a controller's log, or from crops of the signal heads."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from rise_ray.arrays import Floats, Image, Texts
from rise_ray.formats import masks as mask_format
from rise_ray.formats.masks import Mask
from rise_ray.formats.priors import SignalLog
from rise_ray.qa.geometry import area, shared_area
from rise_ray.qa.views import View
from rise_ray.recordings.manifest import Recording

_LAMPS = {"red": (-25, 14), "yellow": (18, 68), "green": (90, 200)}  # degrees of hue, from the top lamp down
_LIT = (80, 140)  # the least saturation and value, of 255, of a lit lamp's pixel
_LAMP_SHARE = (0.02, 0.45)  # of a head's pixels: less is noise, and more is something else
_HOLDS = 1.05  # seconds: between two equal readings this close, no phase fits


class SignalStates:
    """Call it for a group's state at some times. The log has the word on every group that it lists."""

    def __init__(self, recording: Recording) -> None:
        self.log = SignalLog.read(recording.signals, recording.signals_offset) if recording.signals else None
        self._fps = recording.fps
        self._readings: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))

    def __call__(self, group: str, times: Floats) -> Texts:
        if self.log and group in self.log.states:
            return self.log.at(group, times)
        readings = sorted(self._readings[group].items())
        known = np.array([-np.inf, *(frame / self._fps for frame, _ in readings), np.inf])
        states = np.array(["", *(min(seen) if len(seen) == 1 else "" for _, seen in readings), ""])
        before, after = np.searchsorted(known, times + 1e-6) - 1, np.searchsorted(known, times - 1e-6)
        return np.where((states[before] == states[after]) & (known[after] - known[before] < _HOLDS), states[after], "")

    def needs(self, view: View) -> set[str]:
        """The groups that only pictures can tell, and this view shows."""
        logged = self.log.states if self.log else {}
        return {head.group for head in view.signal_heads if head.plain and head.group not in logged}

    def look(self, view: View, frame: int, image: Image, masks: Sequence[Mask]) -> None:
        """Reads each head that no road user overlaps. A group whose heads disagree is unknown."""
        users = mask_format.boxes(masks) if masks else np.empty((0, 4))
        for head in view.signal_heads:
            box = head.shape / np.tile(view.to_grid, 2)
            if head.plain and not (shared_area(box, users) > 0.1 * area(box)).any():
                x1, y1, x2, y2 = np.round(box).astype(int)
                if state := lit_lamp(image[y1:y2, x1:x2]):
                    self._readings[head.group][frame].add(state)


def lit_lamp(crop: Image) -> str | None:
    """The one lamp that is lit. In an upright head, its place must agree with its colour."""
    hue, saturation, value = np.moveaxis(cv2.cvtColor(crop, cv2.COLOR_RGB2HSV).astype(int), -1, 0)
    lit, upright = (saturation >= _LIT[0]) & (value >= _LIT[1]), crop.shape[0] > 1.5 * crop.shape[1]
    found = []
    for place, (state, (first, last)) in enumerate(_LAMPS.items()):
        rows = np.nonzero(lit & ((2 * hue - first) % 360 <= last - first))[0]
        if _LAMP_SHARE[0] <= len(rows) / lit.size <= _LAMP_SHARE[1]:
            in_place = abs(3 * (rows.mean() + 0.5) / len(crop) - 0.5 - place) < 0.6
            found += [state] if in_place or not upright else []
    return found[0] if len(found) == 1 else None
