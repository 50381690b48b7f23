"""Extracts all that tracking needs from a window's masks: silhouette planes, and voxel signatures at each sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rise_ray.arrays import Bools, Floats, Ints
from rise_ray.formats.categories import CATEGORIES
from rise_ray.formats.masks import Mask, ViewMasks, WindowMasks
from rise_ray.formats.rigs import Rig
from rise_ray.formats.runs import Runs, read_runs
from rise_ray.jit import jit_kernel
from rise_ray.recordings.manifest import Intersection
from rise_ray.recordings.windows import Window
from rise_ray.tracking.features.silhouette_planes import SilhouettePlanes, compute_mask_offsets
from rise_ray.tracking.features.silhouettes import SilhouetteSupport, extract_silhouettes
from rise_ray.tracking.features.voxel_bounds import LAYER_HEIGHTS_METRES
from rise_ray.tracking.features.voxels import BACKGROUND, OUT_OF_VIEW, VoxelGrid, VoxelProjection
from rise_ray.tracking.frame_sampling import compute_strides
from rise_ray.tracking.local_frame import LocalRig, LocalView
from rise_ray.tracking.settings import TrackingSettings

if TYPE_CHECKING:
    from rise_ray.tracking.features.voxels_torch import TorchVoxelProjection

MAX_MASK_AREA_FRACTION = 0.6  # of the image; a larger mask is a segmentation failure
_MIN_EDGE_NOISE_PIXELS = 3.0  # the boundary error of a good segmenter
_EDGE_NOISE_PER_RIG_RESIDUAL = 1.5  # edge noise is at least this multiple of the residual after rig refinement


class VoxelSignatures(NamedTuple):
    """One row for each sample and voxel that masks cover in at least two views, sorted by sample."""

    sample_index: Ints
    positions: Floats
    """(rows, 2): x and y in metres."""
    labels: Ints
    """(rows, views): an index into the sampled frames' masks, or `BACKGROUND`, `OCCLUDED` or `OUT_OF_VIEW`."""
    spacing_metres: float


@dataclass(frozen=True, eq=False)
class WindowFeatures:
    window: Window
    camera_ids: list[str]
    origin: Floats
    """(3,): see `LocalRig`."""
    region_half_size: Floats
    """(2,) metres."""
    planes: SilhouettePlanes
    mask_ids: Ints
    """(masks,): the input id of each mask in `planes`."""
    mask_boxes: Floats
    """(masks, 4): x1, y1, x2, y2 in pixels."""
    has_image: Bools
    """(frames, views)."""
    visible_cells: Bools
    """(views, x, y) over the voxel grid: whether a road user there is inside the image and behind no occluder."""
    signatures: VoxelSignatures


class _ViewSilhouettes(NamedTuple):
    """The valid masks of one view, sorted by frame and then id."""

    masks: list[Mask]
    steps: Ints
    runs: Runs
    silhouettes: SilhouetteSupport


class FeatureExtractor:
    """Caches the voxel projections of one rig. Views of uncalibrated cameras are ignored."""

    def __init__(
        self,
        intersection: Intersection,
        rig: Rig,
        settings: TrackingSettings,
        device: str = "cpu",
        occluder_source: LocalRig | None = None,
    ) -> None:
        """The voxel lookup runs in torch unless `device` is "cpu". See `LocalRig.from_rig` for `occluder_source`."""
        self._local_rig = LocalRig.from_rig(intersection, rig, occluder_source)
        rig_residuals = np.array([camera.disagreement_after or 0.0 for camera in rig.cameras.values()])
        self._edge_noise_pixels = np.maximum(_MIN_EDGE_NOISE_PIXELS, _EDGE_NOISE_PER_RIG_RESIDUAL * rig_residuals)
        self._grid = VoxelGrid.from_rig(self._local_rig, settings.voxel)
        projections = self._grid.project_to_views(self._local_rig)
        grid_shape = (len(self._grid.x_axis), len(self._grid.y_axis), len(LAYER_HEIGHTS_METRES))
        labels = np.reshape([projection.default_labels for projection in projections], (-1, *grid_shape))
        self._visible_cells = np.asarray((labels[..., 0] == BACKGROUND) & (labels[..., -1] == BACKGROUND))
        self._projections: Sequence[VoxelProjection | TorchVoxelProjection] = projections
        if device != "cpu":
            from rise_ray.tracking.features import voxels_torch

            self._projections = [voxels_torch.TorchVoxelProjection(projection, device) for projection in projections]

    def extract_features(self, window_masks: WindowMasks) -> WindowFeatures:
        """Return the features of `window_masks`. A camera that is missing from it is treated as having no images."""
        window = window_masks.window
        views = self._local_rig.views
        missing_view = ViewMasks(np.full(len(window.frames), np.nan), [])
        view_inputs = [(view, window_masks.views.get(view.camera_id, missing_view)) for view in views]
        per_view = [_extract_view_silhouettes(view, view_masks, window) for view, view_masks in view_inputs]
        capture_times = np.column_stack([view_masks.times + view.time_offset for view, view_masks in view_inputs])
        masks = [mask for entry in per_view for mask in entry.masks]
        mask_counts = [len(entry.masks) for entry in per_view]
        silhouettes = SilhouetteSupport.concat([entry.silhouettes for entry in per_view])
        view_indices = np.repeat(np.arange(len(views)), mask_counts)
        steps = np.concatenate([entry.steps for entry in per_view])

        # Smaller masks get higher indices, and so take precedence at a voxel that two masks cover.
        order = np.lexsort((-silhouettes.area, view_indices, steps))
        silhouettes = silhouettes[order]
        view_indices = view_indices[order]
        steps = steps[order]
        mask_ids = np.array([mask.id for mask in masks], np.int64)[order]
        dense_mask_ids = np.unique(mask_ids, return_inverse=True)[1]
        category_indices = {name: index for index, name in enumerate(CATEGORIES)}
        planes = SilhouettePlanes(
            step=steps,
            view_index=view_indices,
            local_id=np.unique(dense_mask_ids * len(views) + view_indices, return_inverse=True)[1],
            category=np.array([category_indices[mask.category] for mask in masks], np.int64)[order],
            normals=silhouettes.normals,
            edge_reliability=silhouettes.edge_reliability,
            centre_ray=silhouettes.centre_ray,
            angular_size=np.sqrt(silhouettes.area) * silhouettes.pixel_angle,
            pixel_angle=silhouettes.pixel_angle,
            angular_noise=self._edge_noise_pixels[view_indices] * silhouettes.pixel_angle,
            time_offset=capture_times[steps, view_indices] - (steps + window.frames.start) / window.fps,
            mask_offsets=compute_mask_offsets(steps, view_indices, len(window.frames), len(views)),
            camera_centres=np.array([view.calibration.centre for view in views]),
            ground_coefficients=np.array(self._local_rig.ground.coefficients),
            step_seconds=1 / window.fps,
        )

        has_image = ~np.isnan(capture_times)
        sampled_frames, sampled_masks = planes.select_frames(compute_strides(window.fps).sample)
        mask_labels = np.zeros(len(order), np.int32)
        mask_labels[order[sampled_masks]] = np.arange(len(sampled_masks))
        signatures = self._compute_signatures(
            per_view,
            np.split(mask_labels, np.cumsum(mask_counts)[:-1]),
            sampled_frames,
            np.take_along_axis(has_image, sampled_frames, 0),
        )
        return WindowFeatures(
            window=window,
            camera_ids=[view.camera_id for view in views],
            origin=self._local_rig.origin,
            region_half_size=self._local_rig.region_half_size,
            planes=planes,
            mask_ids=mask_ids,
            mask_boxes=silhouettes.box,
            has_image=has_image,
            visible_cells=self._visible_cells,
            signatures=signatures,
        )

    def _compute_signatures(
        self, per_view: list[_ViewSilhouettes], mask_labels: Sequence[Ints], sampled_frames: Ints, has_image: Bools
    ) -> VoxelSignatures:
        """`mask_labels[view]` labels the masks of `per_view[view]`. The last two arguments are (samples, views)."""
        voxels_per_sample = []
        labels_per_sample = []
        voxel_count = len(self._grid.x_axis) * len(self._grid.y_axis) * len(LAYER_HEIGHTS_METRES)
        grid_labels = np.empty((len(per_view), voxel_count), np.int32)
        for frames, view_has_image in zip(sampled_frames, has_image, strict=True):
            for view, (projection, entry) in enumerate(zip(self._projections, per_view, strict=True)):
                start, stop = np.searchsorted(entry.steps, (frames[view], frames[view] + 1))
                offsets = entry.runs.bounds[start : stop + 1]
                grid_labels[view] = projection.label_voxels(entry.runs.spans, offsets, mask_labels[view][start:stop])
            voxels = _find_multi_view_voxels(grid_labels)
            voxels_per_sample.append(voxels)
            labels_per_sample.append(np.where(view_has_image, grid_labels[:, voxels].T, OUT_OF_VIEW).astype(np.int32))
        return VoxelSignatures(
            sample_index=np.repeat(np.arange(len(voxels_per_sample)), [len(voxels) for voxels in voxels_per_sample]),
            positions=self._grid.get_positions(np.concatenate(voxels_per_sample)).astype(np.float32),
            labels=np.ascontiguousarray(np.concatenate(labels_per_sample)),
            spacing_metres=self._grid.spacing_metres,
        )


def _extract_view_silhouettes(view: LocalView, view_masks: ViewMasks, window: Window) -> _ViewSilhouettes:
    """Drop the empty and oversized masks of `view_masks`, and return the others' silhouettes in the local frame."""
    width, height = view.calibration.image_size
    frames_with_image = set((np.flatnonzero(~np.isnan(view_masks.times)) + window.frames.start).tolist())
    masks = [mask for mask in view_masks.masks if mask.frame in frames_with_image]
    masks.sort(key=lambda mask: (mask.frame, mask.id))
    runs = read_runs(masks, (width, height), f"camera {view.camera_id}")
    areas = runs.areas()
    is_valid = (areas > 0) & (areas < MAX_MASK_AREA_FRACTION * width * height)
    if not is_valid.all():
        masks = list(compress(masks, is_valid))
        interval_counts = np.diff(runs.bounds)
        runs = Runs(runs.spans[is_valid.repeat(interval_counts)], np.append(0, np.cumsum(interval_counts[is_valid])))
    steps = np.array([mask.frame - window.frames.start for mask in masks], np.int64)
    silhouettes = extract_silhouettes(runs, steps, view)
    rotation = view.calibration.world_to_camera[:3, :3]
    normals = rotation.T.astype(np.float32) @ silhouettes.normals
    centre_rays = silhouettes.centre_ray @ np.linalg.inv(rotation).T
    return _ViewSilhouettes(masks, steps, runs, replace(silhouettes, normals=normals, centre_ray=centre_rays))


@jit_kernel
def _find_multi_view_voxels(labels: Ints) -> Ints:
    """Return the indices of the voxels that have a mask in at least two views of `labels` (views, voxels)."""
    view_counts = np.zeros(labels.shape[1], np.uint8)
    for view in range(len(labels)):
        for voxel in range(labels.shape[1]):
            view_counts[voxel] += labels[view, voxel] >= 0
    return np.flatnonzero(view_counts >= 2)
