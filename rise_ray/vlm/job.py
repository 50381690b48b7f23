"""The models of a run, and one adapter's training as the driver describes it to the workers."""

import posixpath
import re
from dataclasses import dataclass

from rise_ray.formats.questions import OBSERVED_FRAMES
from rise_ray.storage import files
from rise_ray.storage.model_hub import Revisions
from rise_ray.vlm.access import Source, check_access
from rise_ray.vlm.settings import ModelSettings, TrainSettings

ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")
RECORD_NAME = "training.json"


@dataclass(frozen=True)
class Variant:
    """One model with one number of frames. It has one adapter."""

    name: str
    """Fit to be a folder's name, and distinct within a run."""
    title: str
    """The model's name in tables."""
    source: Source
    frames: int
    """How many of a clip's observed frames the model is shown."""


@dataclass(frozen=True, kw_only=True)
class Job:
    variant: Variant
    model: ModelSettings
    train: TrainSettings
    shards: str
    adapter: str
    """The folder to write."""
    scratch: str
    """A folder for the checkpoint, which every worker can read."""
    key: str
    """A hash of all that the adapter depends on."""


def variants(settings: ModelSettings, revisions: Revisions | None = None) -> list[Variant]:
    sources = check_access(settings, revisions)
    short = [posixpath.basename(source.name) for source in sources]
    found = []
    for source, title in zip(sources, short, strict=True):
        title = source.name if short.count(title) > 1 else title
        found.append(Variant(folder_name(title), title, source, OBSERVED_FRAMES))
        if settings.one_frame:
            found.append(Variant(f"{folder_name(title)}+one-frame", title, source, 1))
    return found


def folder_name(title: str) -> str:
    """As `files.safe_name`, but the dots of version numbers stay."""
    return re.sub(r"(?<=\w)%2E(?=\w)", ".", files.safe_name(title))
