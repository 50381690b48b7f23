"""Windows: the overlapping stretches of a recording that are segmented and tracked apart."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from pydantic import Field, model_validator

from rise_ray.inputs import Strict


class WindowSettings(Strict):
    seconds: float = Field(default=30.0, ge=1, le=300)
    """How much of a recording one unit of work delivers. Changing it repeats segmentation."""
    overlap: float = Field(default=3.0, gt=0)
    """Seconds that neighbouring windows share, by which their ids are joined."""

    @model_validator(mode="after")
    def _overlap_fits(self) -> Self:
        if self.overlap > self.seconds:
            raise ValueError(f"overlap is longer than a window: make it {self.seconds:g} or less")
        return self


@dataclass(frozen=True)
class Window:
    frames: range
    """The frames that it looks at."""
    owned: range
    """The frames that it delivers. Each frame of a recording is owned by one window."""
    fps: float

    @property
    def name(self) -> str:
        return f"{self.owned.start:08d}"


def plan_windows(frames: range, fps: float, settings: WindowSettings) -> list[Window]:
    """Seams lie on a fixed lattice, so that moving a recording's start or end leaves its inner windows alone."""
    length, margin = max(1, round(settings.seconds * fps)), max(1, round(settings.overlap * fps / 2))
    seams = [seam for seam in range(0, frames.stop - 2 * margin, length) if seam > frames.start + 2 * margin]
    return [
        Window(range(max(first - margin, frames.start), min(stop + margin, frames.stop)), range(first, stop), fps)
        for first, stop in pairwise([frames.start, *seams, frames.stop])
        if stop > first
    ]
