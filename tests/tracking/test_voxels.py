import numpy as np
import pytest

from rise_ray.formats.masks import Mask, encode
from rise_ray.formats.runs import read_runs
from rise_ray.inputs import InputError
from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.manifest import MAX_REGION_SIDE
from rise_ray.tracking.features.voxels import BACKGROUND, OCCLUDED, OUT_OF_VIEW, VoxelGrid, VoxelProjection
from rise_ray.tracking.features.voxels_torch import TorchVoxelProjection
from rise_ray.tracking.local_frame import LocalRig, LocalView
from rise_ray.tracking.settings import TrackingSettings


@pytest.mark.parametrize("mask_count", [0, 1, 9])
def test_numba_and_torch_lookups_match_decoded_masks(mask_count, device):
    rng = np.random.default_rng(mask_count)
    intrinsics = np.array([[50, 0, 40], [0, 50, 30], [0, 0, 1.0]])
    calibration = Calibration((80, 60), "pinhole", intrinsics, np.zeros(0), np.eye(4))
    points = rng.uniform(-1, 1, (20_000, 3))
    occluders = rng.random((60, 80)) < 0.2
    bitmaps = (rng.random((mask_count, 12, 16)) < 0.15).repeat(5, 1).repeat(5, 2)
    bitmaps[:1, 0, 0] = True
    bitmaps[:1, -1, -1] = True
    mask_labels = np.arange(10, 10 + mask_count, dtype=np.int32)
    label_image = np.where(occluders, OCCLUDED, BACKGROUND)
    for label, bitmap in zip(mask_labels, bitmaps, strict=True):
        label_image[bitmap] = label
    image_points, in_image = calibration.project(points)
    expected = np.full(len(points), OUT_OF_VIEW)
    expected[in_image] = label_image[*np.floor(image_points[in_image] + 0.5).astype(int).T[::-1]]

    skipped_rle = encode(np.ones((60, 80), bool))
    runs = read_runs([Mask(0, 0, "car", rle) for rle in (skipped_rle, *map(encode, bitmaps))], (80, 60), "masks")
    numba_projection = VoxelProjection.from_points(points, LocalView("north", calibration, occluders, 0.0))
    for projection in (numba_projection, TorchVoxelProjection(numba_projection, device)):
        assert np.array_equal(projection.label_voxels(runs.spans, runs.bounds[1:], mask_labels), expected)


def test_largest_region_is_accepted_at_default_spacing_and_rejected_at_finest_spacing():
    local_rig = LocalRig(np.zeros(3), np.full(2, MAX_REGION_SIDE / 2), None, [])
    assert VoxelGrid.from_rig(local_rig, TrackingSettings().voxel).x_axis[-1] >= MAX_REGION_SIDE / 2
    with pytest.raises(InputError, match=r"tracking\.voxel: .* 12,991,683 voxels"):
        VoxelGrid.from_rig(local_rig, 0.2)
