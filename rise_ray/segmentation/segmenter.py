"""The way in: checks that a segmenter's weights can be had, and loads it. Only loading imports torch."""

from collections.abc import Callable, Iterable
from typing import Protocol

from rise_ray.formats.masks import Mask
from rise_ray.inputs import InputError, suggest
from rise_ray.recordings.timeline import Picture
from rise_ray.segmentation.region import ImageRegion
from rise_ray.segmentation.settings import DEFAULT_LABELS, SegmentationSettings, label_categories
from rise_ray.storage.model_hub import PretrainedModelRef, Revisions, resolve_model

_SAM3_STEPS = """SAM3's weights are gated. To get them:
  1. Ask for access at https://huggingface.co/facebook/sam3, and wait until it is granted.
  2. Run `hf auth login`, or set HF_TOKEN, here and on every worker.
Or use the open segmenter, DETR with SAM 2.1, which needs no account: --set segmentation.segmenter=open"""


class Segmenter(Protocol):
    def segment(self, region: ImageRegion, pictures: Callable[[], Iterable[Picture]], fps: float) -> list[Mask]:
        """One window of one view, sorted by frame and id. `pictures` may be called twice. Ids last this one call."""


def load_segmenter(settings: SegmentationSettings, device: str, revisions: Revisions | None = None) -> Segmenter:
    """Load the models at their `revisions`, or else at the hub's latest."""
    if settings.segmenter == "open":
        from rise_ray.segmentation.open_segmenter import OpenSegmenter

        return OpenSegmenter(settings, device, revisions)
    from rise_ray.segmentation.sam3 import Sam3Segmenter

    return Sam3Segmenter(settings, device, revisions)


def check_access(settings: SegmentationSettings, revisions: Revisions | None = None) -> dict[str, str]:
    """Reject weights that are unavailable or of the wrong type. Returns each model's resolved revision, by name."""
    revisions = revisions or {}
    if settings.segmenter == "sam3":
        try:
            sam3 = resolve_model(settings.sam3, "segmentation.sam3", revisions.get(settings.sam3))
        except InputError as error:
            raise InputError(f"{error}\n{_SAM3_STEPS}") from None
        _check_type(sam3, "sam3", ("sam3_video",))
        return {sam3.name: sam3.revision}
    detector = resolve_model(settings.detector, "segmentation.detector", revisions.get(settings.detector))
    _check_detector(detector, settings)
    sam2 = resolve_model(settings.sam2, "segmentation.sam2", revisions.get(settings.sam2))
    _check_type(sam2, "sam2", ("sam2", "sam2_video"))
    return {detector.name: detector.revision, sam2.name: sam2.revision}


def _check_type(checkpoint: PretrainedModelRef, field: str, types: tuple[str, ...]) -> None:
    if (found := checkpoint.config.get("model_type")) not in types:
        raise InputError(
            f"segmentation.{field}: {checkpoint.name} is a model of type {found!r}: name one of type "
            f"{' or '.join(types)}, such as {SegmentationSettings.model_fields[field].default}"
        )


def _check_detector(detector: PretrainedModelRef, settings: SegmentationSettings) -> None:
    if not any(name.endswith("ForObjectDetection") for name in detector.config.get("architectures") or ()):
        raise InputError(
            f"segmentation.detector: {detector.name} is not an object detector: name one that "
            "AutoModelForObjectDetection loads, such as facebook/detr-resnet-50"
        )
    names = {int(number): name for number, name in detector.config.get("id2label", {}).items()}
    unknown = [label for label, category in settings.labels.items() if not label_categories(names, {label: category})]
    # A detector of vehicles alone may lack some default labels, but one that the user typed is then a mistake.
    mistakes = unknown if len(unknown) == len(settings.labels) else [x for x in unknown if x not in DEFAULT_LABELS]
    if mistakes:
        raise InputError(
            f"segmentation.labels: {detector.name} has no label {mistakes[0]!r}: {suggest(mistakes[0], names.values())}"
        )
