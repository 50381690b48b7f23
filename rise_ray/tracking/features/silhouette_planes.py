"""A window's masks as tangent planes in the local frame: the only input of the fitting kernels."""

from typing import NamedTuple

import numpy as np

from rise_ray.arrays import Floats, Ints, ranges
from rise_ray.tracking.frame_sampling import find_nearest_frames_with_masks


class SilhouettePlanes(NamedTuple):
    """The fields before `mask_offsets` have one row per mask, sorted by step and then view."""

    step: Ints
    view_index: Ints
    local_id: Ints
    """Mask ids, renumbered from 0 so that no two views have an id in common."""
    category: Ints
    """An index into `CATEGORIES`."""
    normals: Floats
    """(masks, 3, EDGE_COUNT): the outward unit normal of each edge's plane through the camera centre."""
    edge_reliability: Floats
    """(masks, EDGE_COUNT): see `SilhouetteSupport`."""
    centre_ray: Floats
    """(masks, 3): the unit ray through the centre of the mask's box. Zero outside the lens's image circle."""
    angular_size: Floats
    """Radians: the side of a square with the mask's area."""
    pixel_angle: Floats
    """Radians per pixel at the mask."""
    angular_noise: Floats
    """Radians: the expected error of an edge, from segmentation and calibration."""
    time_offset: Floats
    """Seconds from the step's nominal time to the image's capture time."""
    mask_offsets: Ints
    """(steps * views + 1,): the index of the first mask of each step and view."""
    camera_centres: Floats
    """(views, 3) metres."""
    ground_coefficients: Floats
    """(6,): see `Ground.coefficients`."""
    step_seconds: float

    @property
    def step_count(self) -> int:
        return (len(self.mask_offsets) - 1) // len(self.camera_centres)

    def select_frames(self, stride: int) -> tuple[Ints, Ints]:
        """Return the frames (steps, views) that represent every `stride`th frame, and their masks' indices in order."""
        mask_counts = np.diff(self.mask_offsets).reshape(self.step_count, -1)
        view_count = mask_counts.shape[1]
        frames = find_nearest_frames_with_masks(mask_counts > 0, 1 / self.step_seconds, stride)
        image_indices = (frames * view_count + np.arange(view_count)).ravel()
        return frames, ranges(self.mask_offsets[image_indices], mask_counts.ravel()[image_indices])

    def subsample_steps(self, stride: int) -> tuple["SilhouettePlanes", Ints]:
        """Return the planes of every `stride`th step, and the index in `self` of each of their masks."""
        frames, mask_indices = self.select_frames(stride)
        per_mask_fields = self._fields[: self._fields.index("mask_offsets")]
        columns = {name: getattr(self, name)[mask_indices] for name in per_mask_fields}
        new_steps = (columns["step"] + (stride - 1) // 2) // stride
        columns["time_offset"] = columns["time_offset"] + (columns["step"] - new_steps * stride) * self.step_seconds
        columns["step"] = new_steps
        mask_offsets = compute_mask_offsets(new_steps, columns["view_index"], *frames.shape)
        planes = self._replace(**columns, mask_offsets=mask_offsets, step_seconds=self.step_seconds * stride)
        return planes, mask_indices


def compute_mask_offsets(steps: Ints, view_indices: Ints, step_count: int, view_count: int) -> Ints:
    """Return `SilhouettePlanes.mask_offsets` for masks sorted by `steps` and then `view_indices`, both (masks,)."""
    return np.searchsorted(steps * view_count + view_indices, np.arange(step_count * view_count + 1))
