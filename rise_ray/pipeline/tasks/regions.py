"""Computes and reads a camera's saved image region."""

from rise_ray.pipeline.stage import TaskOutput
from rise_ray.pipeline.stages.regions import RegionInput, RegionMetadata
from rise_ray.segmentation.region import ImageRegion, image_region
from rise_ray.storage import files
from rise_ray.storage.cache_key import compute_hash


def read_region(path: str) -> ImageRegion:
    return ImageRegion.model_validate_json(files.read_bytes(path))


def compute_region_json(region_input: RegionInput) -> str:
    """Return the saved region for as long as it covers what the calibration needs, and otherwise a new one."""
    saved = read_region(region_input.path) if files.exists(region_input.path) else None
    return image_region(region_input.intersection, region_input.camera, saved).model_dump_json()


def write_region(region_input: RegionInput) -> TaskOutput[RegionMetadata]:
    text = compute_region_json(region_input)
    files.write_bytes(region_input.path, text.encode())
    return TaskOutput([region_input.path], RegionMetadata(hash=compute_hash(text)))
