"""Which segmenter runs, and with which weights. Changing a setting repeats segmentation."""

import os
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from rise_ray.formats.categories import Category
from rise_ray.inputs import Strict
from rise_ray.storage import files

DEFAULT_LABELS: dict[str, Category] = {
    "car": "car",
    "truck": "truck",
    "bus": "bus",
    "motorcycle": "motorcycle",
    "bicycle": "bicycle",
    "person": "pedestrian",
}
_SYNONYMS = {"motorbike": "motorcycle", "van": "car", "suv": "car", "pedestrian": "person"}  # in other label sets

# A folder is made absolute, since a worker starts in another one.
_Weights = Annotated[
    str, AfterValidator(lambda name: files.resolve(name) if os.path.isdir(os.path.expanduser(name)) else name)
]


class SegmentationSettings(Strict):
    segmenter: Literal["sam3", "open"] = "sam3"
    """SAM3, whose weights are gated, or an object detector with SAM 2.1."""
    sam3: _Weights = "facebook/sam3"
    """A name on the Hugging Face hub or a local folder, like `detector` and `sam2`."""
    detector: _Weights = "facebook/detr-resnet-50"
    """The open segmenter's detector: any that `AutoModelForObjectDetection` loads."""
    sam2: _Weights = "facebook/sam2.1-hiera-tiny"
    """The open segmenter's SAM 2.1, which turns boxes into masks."""
    labels: dict[str, Category] = Field(default=DEFAULT_LABELS, min_length=1)
    """SAM3's text prompts, or the detector's labels, each with its category."""
    min_score: float = Field(default=0.7, gt=0, lt=1)
    """The confidence at which a detection starts a new id."""
    min_size: float = Field(default=14.0, ge=0)
    """Pixels of the original image: an object whose box is shorter than this on its longer side is left out."""

    @property
    def model_names(self) -> list[str]:
        """The models that `segmenter` loads."""
        return [self.sam3] if self.segmenter == "sam3" else [self.detector, self.sam2]


def label_categories(names: Mapping[int, str], labels: Mapping[str, Category]) -> dict[int, Category]:
    """The category of each of a detector's numbered labels that `labels` names, in any case or by a synonym."""
    wanted = {label.lower(): category for label, category in labels.items()}
    wanted = {other: wanted[label] for other, label in _SYNONYMS.items() if label in wanted} | wanted
    return {number: wanted[name.lower()] for number, name in names.items() if name.lower() in wanted}
