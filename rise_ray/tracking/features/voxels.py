"""The voxel grid, its projection into each view, and the lookup of the mask that covers each voxel."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rise_ray.arrays import Floats, Ints
from rise_ray.jit import jit_kernel
from rise_ray.tracking.features.voxel_bounds import LAYER_HEIGHTS_METRES, compute_voxel_axes
from rise_ray.tracking.local_frame import LocalRig, LocalView

# A voxel's label in a view where no mask covers it. Labels of masks are non-negative.
BACKGROUND = -1
OCCLUDED = -2
OUT_OF_VIEW = -3

_BUCKET_BITS = 6  # a bucket of 64 pixels contains a few voxels


@dataclass(frozen=True, eq=False)
class VoxelProjection:
    """The voxels inside one view's image, sorted by the column-major index of the pixel that they project to."""

    default_labels: Ints
    """(voxels,): each voxel's label in a frame without masks."""
    pixel_indices: Ints
    """(projected voxels + 1,): ascending, and terminated by a sentinel beyond the last pixel."""
    voxel_indices: Ints
    """(projected voxels,): the voxel at each of `pixel_indices`."""
    bucket_offsets: Ints
    """The index in `pixel_indices` at which each bucket of pixels starts."""

    @classmethod
    def from_points(cls, points: Floats, view: LocalView) -> Self:
        """Project the voxel centres `points` (voxels, 3), in metres in the local frame, into `view`."""
        width, height = view.calibration.image_size
        image_points, in_image = view.calibration.project(points)
        voxel_indices = np.flatnonzero(in_image)
        x, y = np.floor(image_points[voxel_indices] + 0.5).astype(np.int64).T
        default_labels = np.full(len(points), OUT_OF_VIEW, np.int32)
        default_labels[voxel_indices] = np.where(view.occluders[y, x], OCCLUDED, BACKGROUND)
        sort_keys = np.sort((x * height + y) << 32 | voxel_indices)
        pixel_indices = np.append(sort_keys >> 32, width * height).astype(np.int32)
        bucket_offsets = np.cumsum(np.bincount((pixel_indices >> _BUCKET_BITS) + 1)).astype(np.int32)
        return cls(default_labels, pixel_indices, (sort_keys & 0xFFFFFFFF).astype(np.int32), bucket_offsets)

    def label_voxels(self, intervals: Ints, interval_offsets: Ints, mask_labels: Ints) -> Ints:
        """Return (voxels,) labels for one frame. Where masks overlap, the highest of `mask_labels` (masks,) is used.

        `intervals` (runs, 2) holds half-open ranges of pixel indices, and `interval_offsets` (masks + 1,) holds the
        index of each mask's first interval.
        """
        return _label_voxels(
            self.default_labels,
            self.pixel_indices,
            self.voxel_indices,
            self.bucket_offsets,
            intervals,
            interval_offsets,
            mask_labels,
        )


@dataclass(frozen=True, eq=False)
class VoxelGrid:
    """The voxel with index (i * len(y_axis) + j) * len(LAYER_HEIGHTS_METRES) + layer is at (x_axis[i], y_axis[j])."""

    spacing_metres: float
    x_axis: Floats
    y_axis: Floats

    @classmethod
    def from_rig(cls, local_rig: LocalRig, spacing_metres: float) -> Self:
        return cls(spacing_metres, *compute_voxel_axes(local_rig.region_half_size, spacing_metres))

    def project_to_views(self, local_rig: LocalRig) -> list[VoxelProjection]:
        """Return one projection for each view of `local_rig`, with the layers following its ground surface."""
        x, y, z = np.meshgrid(self.x_axis, self.y_axis, LAYER_HEIGHTS_METRES, indexing="ij")
        points = np.stack([x, y, z + local_rig.ground.height(x, y)], -1).reshape(-1, 3)
        return [VoxelProjection.from_points(points, view) for view in local_rig.views]

    def get_positions(self, voxel_indices: Ints) -> Floats:
        """Return the (voxels, 2) x and y of `voxel_indices`, in metres in the local frame."""
        x_indices, y_indices = np.divmod(voxel_indices // len(LAYER_HEIGHTS_METRES), len(self.y_axis))
        return np.column_stack([self.x_axis[x_indices], self.y_axis[y_indices]])


@jit_kernel
def _label_voxels(
    default_labels: Ints,
    pixel_indices: Ints,
    voxel_indices: Ints,
    bucket_offsets: Ints,
    intervals: Ints,
    interval_offsets: Ints,
    mask_labels: Ints,
) -> Ints:
    labels = default_labels.copy()
    for mask in range(len(mask_labels)):
        for interval in range(interval_offsets[mask], interval_offsets[mask + 1]):
            index = bucket_offsets[intervals[interval, 0] >> _BUCKET_BITS]
            while pixel_indices[index] < intervals[interval, 1]:
                if pixel_indices[index] >= intervals[interval, 0]:
                    labels[voxel_indices[index]] = max(labels[voxel_indices[index]], mask_labels[mask])
                index += 1
    return labels
