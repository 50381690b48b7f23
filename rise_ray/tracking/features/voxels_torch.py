"""The voxel lookup in torch, for GPUs."""

import torch

from rise_ray.arrays import Ints
from rise_ray.tracking.features.voxels import VoxelProjection


class TorchVoxelProjection:
    """A copy of a `VoxelProjection` on a torch device."""

    def __init__(self, projection: VoxelProjection, device: str) -> None:
        self._device = device
        self._default_labels = self._to_device(projection.default_labels)
        self._pixel_indices = self._to_device(projection.pixel_indices)
        self._voxel_indices = self._to_device(projection.voxel_indices).long()

    def label_voxels(self, intervals: Ints, interval_offsets: Ints, mask_labels: Ints) -> Ints:
        """Return exactly what `VoxelProjection.label_voxels` returns for the same arguments."""
        frame_intervals = self._to_device(intervals[interval_offsets[0] : interval_offsets[-1]])
        starts, stops = torch.searchsorted(self._pixel_indices, frame_intervals).T
        interval_labels = self._to_device(mask_labels.repeat(interval_offsets[1:] - interval_offsets[:-1])).int()
        hit_counts = stops - starts
        hit_intervals = torch.repeat_interleave(hit_counts)
        hits = torch.arange(len(hit_intervals), device=self._device) + (stops - hit_counts.cumsum(0))[hit_intervals]
        device_labels = self._default_labels.scatter_reduce(
            0, self._voxel_indices[hits], interval_labels[hit_intervals], "amax"
        )
        labels: Ints = device_labels.cpu().numpy()
        return labels

    def _to_device(self, array: Ints) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)
