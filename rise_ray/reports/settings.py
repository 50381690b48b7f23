"""Settings of the report."""

from dataclasses import dataclass

from pydantic import Field

from rise_ray.inputs import Strict

DEMO_NOTICE = (
    "This is the demo. Its junctions are simulated and its model is small and barely trained, "
    "so its scores only show that the plumbing works."
)


class ReportSettings(Strict):
    overlay_seconds: float = Field(default=10.0, ge=0)
    """How much of each recording its overlay video shows, taken where most traffic moves. 0 makes only a still."""
    notice: str = ""
    """Shown at the top of the report."""


@dataclass(frozen=True)
class Omission:
    """What a report must leave out. It always leaves out the frames of the dataset."""

    reason: str
    omits_dataset: bool = False
    """Also leave out the dataset's counts and scores."""
    omits_overlays: bool = False
