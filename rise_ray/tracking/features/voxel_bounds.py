"""The extent and size limit of the voxel grid. Imports no Numba, so that input validation starts quickly."""

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.inputs import InputError
from rise_ray.recordings.manifest import Manifest
from rise_ray.tracking.local_frame import REGION_MARGIN_METRES

LAYER_HEIGHTS_METRES = (0.4, 0.8, 1.2)  # above the ground; every road user fills these, and higher layers add nothing
MAX_VOXEL_COUNT = 4_000_000  # enough for the largest region at the default spacing


def compute_voxel_axes(
    region_half_size: Floats, spacing_metres: float, region_name: str = "the region"
) -> tuple[Floats, Floats]:
    """Return the grid's x and y coordinates in the local frame, covering `region_half_size` (2,) plus the margin.

    Raises an `InputError` that names `region_name` if the grid exceeds `MAX_VOXEL_COUNT`.
    """
    half_counts = np.ceil((region_half_size + REGION_MARGIN_METRES) / spacing_metres)
    x_axis, y_axis = (np.arange(-half_count, half_count + 1) * spacing_metres for half_count in half_counts)
    voxel_count = len(x_axis) * len(y_axis) * len(LAYER_HEIGHTS_METRES)
    if voxel_count > MAX_VOXEL_COUNT:
        raise InputError(
            f"tracking.voxel: at {spacing_metres:g} m {region_name} has {voxel_count:,} voxels, "
            f"and the limit is {MAX_VOXEL_COUNT:,}: increase tracking.voxel, or make the region smaller"
        )
    return x_axis, y_axis


def check_voxel_count(manifest: Manifest, spacing_metres: float) -> None:
    """Raise `InputError` if any region in `manifest` exceeds `MAX_VOXEL_COUNT` at `spacing_metres`."""
    for intersection in manifest.intersections:
        if region := intersection.region:
            region_half_size = np.ptp([region.x, region.y], axis=1) / 2
            compute_voxel_axes(region_half_size, spacing_metres, f"the region of {intersection.id!r}")
