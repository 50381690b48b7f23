"""Refines a rig from its own traffic: the backbones of a few windows are the landmarks of a bundle adjustment."""

from collections.abc import Iterable, Sequence

import numpy as np

from rise_ray.arrays import Bools, Floats, Ints
from rise_ray.formats.masks import Mask, ViewMasks, WindowMasks, encode
from rise_ray.formats.rigs import Ground, Rig, RigCamera
from rise_ray.recordings.manifest import Intersection
from rise_ray.recordings.windows import Window
from rise_ray.tracking.association.backbones import find_backbones
from rise_ray.tracking.association.visibility import VisibilityModel
from rise_ray.tracking.calibration.bundle_adjustment import (
    ROTATION,
    TIME_OFFSET,
    TRANSLATION,
    LandmarkTracklets,
    RigCorrections,
    refit_landmarks,
    run_bundle_adjustment,
)
from rise_ray.tracking.calibration.occluder_estimation import (
    compute_inner_cuboids,
    estimate_occluder_mask,
    select_moving_vehicle_rows,
)
from rise_ray.tracking.calibration.rotation_search import estimate_coarse_rotations
from rise_ray.tracking.features.silhouette_planes import SilhouettePlanes
from rise_ray.tracking.features.window_features import FeatureExtractor, WindowFeatures
from rise_ray.tracking.fitting.confidence import compute_pixel_residuals
from rise_ray.tracking.frame_sampling import compute_strides, find_nearest_frames_with_masks
from rise_ray.tracking.local_frame import LocalRig, build_translation_matrix
from rise_ray.tracking.settings import TrackingSettings
from rise_ray.tracking.track_state import TrackBatch

_CALIBRATION_WINDOW_COUNT = 3  # spread over the recording, so that no single red light or quiet period dominates
_LANDMARK_VOXEL_METRES = 0.8  # finds vehicles, the best landmarks, at a quarter of the default cost
_MAX_PASSES = 4  # of landmark detection and adjustment; an accurate rig needs one
_CALIBRATION_NOISE_RADIANS = np.radians(0.5)  # added to the edge noise during landmark detection

# Refinement has converged when a pass moves a road user at the typical range and speed by less than this.
_CONVERGED_SHIFT_METRES = 0.4
_TYPICAL_RANGE_METRES = 30.0
_TYPICAL_SPEED_METRES_PER_SECOND = 8.0

# A camera is reported as displaced if its rotation exceeds this angle, and this multiple of every other camera's.
_DISPLACED_ROTATION_RADIANS = np.radians(0.8)
_DISPLACED_ROTATION_RATIO = 2.5


def select_calibration_windows(windows: Sequence[Window]) -> list[Window]:
    """Return up to `_CALIBRATION_WINDOW_COUNT` evenly spaced items of a recording's `windows`, for `refine_rig`."""
    indices = np.unique(
        (2 * np.arange(_CALIBRATION_WINDOW_COUNT) + 1) * len(windows) // (2 * _CALIBRATION_WINDOW_COUNT)
    )
    return [windows[index] for index in indices] if windows else []


def refine_rig(intersection: Intersection, windows: Iterable[WindowMasks], settings: TrackingSettings) -> Rig:
    """Return the rig of `intersection`, with poses, time offsets, ground and occluders estimated from `windows`.

    A rig with fewer than two calibrated cameras is returned unchanged.
    """
    manifest_rig = Rig.of(intersection)
    view_count = len(manifest_rig.cameras)
    unmarked_camera_ids = [
        camera_id
        for camera_id in manifest_rig.cameras
        if settings.learn_occluders and not intersection.camera(camera_id).occluders
    ]
    if view_count < 2 or not (settings.refine_rig or unmarked_camera_ids):
        return manifest_rig
    sampled_windows = [_subsample_window(window) for window in windows]
    if not sampled_windows:
        return manifest_rig

    local_rig = LocalRig.from_rig(intersection, manifest_rig)
    coarse_settings = settings.model_copy(update={"voxel": _LANDMARK_VOXEL_METRES})
    rig = manifest_rig
    corrections = RigCorrections.create_identity(view_count)
    uncorrected_planes: list[SilhouettePlanes] = []
    for _ in range(_MAX_PASSES):
        extractor = FeatureExtractor(intersection, rig, coarse_settings, occluder_source=local_rig)
        features = [extractor.extract_features(window) for window in sampled_windows]
        if not uncorrected_planes:
            uncorrected_planes = [window_features.planes for window_features in features]
        landmarks = [
            _find_landmarks(window_features, planes, settings)
            for window_features, planes in zip(features, uncorrected_planes, strict=True)
        ]
        if not settings.refine_rig:
            break
        previous_corrections = corrections
        corrections = _update_corrections(landmarks, corrections)
        rig = _apply_corrections(manifest_rig, local_rig, corrections)
        if _has_converged(previous_corrections, corrections):
            break

    # The order matters: `_compute_median_residuals` refits the landmarks in place, and occluders need the refined fit.
    residuals_after = _compute_median_residuals(landmarks, corrections)
    occluders = {}
    if unmarked_camera_ids:
        refined_local_rig = LocalRig.from_rig(intersection, rig, occluder_source=local_rig)
        occluders = _estimate_occluders(refined_local_rig, unmarked_camera_ids, sampled_windows, features, landmarks)
    residuals_before = _compute_median_residuals(landmarks, RigCorrections.create_identity(view_count))
    rotation_angles = np.linalg.norm(corrections.cameras[:, ROTATION], axis=1)
    cameras = {
        camera_id: RigCamera(
            world_to_camera=camera.world_to_camera,
            time_offset=camera.time_offset,
            occluders=encode(occluders[camera_id]) if camera_id in occluders else None,
            disagreement_before=residuals_before[view],
            disagreement_after=residuals_after[view],
            knocked=_is_displaced(rotation_angles, view),
        )
        for view, (camera_id, camera) in enumerate(rig.cameras.items())
    }
    return Rig(cameras=cameras, ground=rig.ground)


def _update_corrections(landmarks: Sequence[LandmarkTracklets], corrections: RigCorrections) -> RigCorrections:
    """Return `corrections` after a coarse rotation if any camera needs one, and otherwise after bundle adjustment."""
    coarse_rotations = estimate_coarse_rotations(landmarks, corrections)
    if not coarse_rotations.any():
        return run_bundle_adjustment(landmarks, corrections)
    update = RigCorrections.create_identity(len(coarse_rotations))
    update.cameras[:, ROTATION] = coarse_rotations
    return corrections.compose_with(update)


def _has_converged(previous: RigCorrections, current: RigCorrections) -> bool:
    shifts_metres = current.cameras - previous.cameras
    shifts_metres[:, ROTATION] *= _TYPICAL_RANGE_METRES
    shifts_metres[:, TIME_OFFSET] *= _TYPICAL_SPEED_METRES_PER_SECOND
    return bool(np.linalg.norm(shifts_metres, axis=1).max() < _CONVERGED_SHIFT_METRES)


def _is_displaced(rotation_angles: Floats, view: int) -> bool:
    """Return whether the correction of `view` is an outlier among `rotation_angles` (views,), in radians."""
    largest_other_angle = np.delete(rotation_angles, view).max()
    return bool(
        rotation_angles[view] > max(_DISPLACED_ROTATION_RADIANS, _DISPLACED_ROTATION_RATIO * largest_other_angle)
    )


def _subsample_window(window_masks: WindowMasks) -> WindowMasks:
    """Return the signature samples of `window_masks` as a window with one frame per sample, starting at time 0."""
    window = window_masks.window
    stride = compute_strides(window.fps).sample
    views = {}
    for camera_id, view in window_masks.views.items():
        has_masks = np.isin(window.frames, [mask.frame for mask in view.masks])
        frame_indices = find_nearest_frames_with_masks(has_masks, window.fps, stride)
        sample_by_frame = {window.frames[frame_index]: sample for sample, frame_index in enumerate(frame_indices)}
        masks = [
            Mask(sample_by_frame[mask.frame], mask.id, mask.category, mask.segmentation)
            for mask in view.masks
            if mask.frame in sample_by_frame
        ]
        views[camera_id] = ViewMasks(view.times[frame_indices] - window.frames.start / window.fps, masks)
    samples = range(len(window.frames[::stride]))
    return WindowMasks(Window(samples, samples, window.fps / stride), views)


def _find_landmarks(
    features: WindowFeatures, uncorrected_planes: SilhouettePlanes, settings: TrackingSettings
) -> LandmarkTracklets:
    """Return the multi-step backbones of `features`. `uncorrected_planes` has its masks under the manifest's rig."""
    angular_noise = np.hypot(features.planes.angular_noise, _CALIBRATION_NOISE_RADIANS)
    planes = features.planes._replace(angular_noise=angular_noise)
    visibility = VisibilityModel.from_features(features, stride=1)
    backbones, _ = find_backbones(planes, visibility, features.signatures, settings.mwis_nodes)
    backbones = [backbone for backbone in backbones if len(backbone.poses) > 1]
    no_rows = np.empty((0, len(planes.camera_centres)), np.int64)
    mask_indices = np.concatenate([no_rows, *(backbone.mask_indices for backbone in backbones)])
    return LandmarkTracklets(uncorrected_planes, TrackBatch.from_tracks(backbones), mask_indices)


def _apply_corrections(manifest_rig: Rig, local_rig: LocalRig, corrections: RigCorrections) -> Rig:
    """Return `manifest_rig` with `corrections` applied. `local_rig` is `manifest_rig` in the local frame."""
    cameras = {}
    for view, rotation, parameters in zip(
        local_rig.views, corrections.rotation_matrices, corrections.cameras, strict=True
    ):
        orientation = np.eye(4)
        orientation[:3, :3] = view.calibration.world_to_camera[:3, :3] @ rotation.T
        camera_centre = local_rig.origin + view.calibration.centre + parameters[TRANSLATION]
        world_to_camera = orientation @ build_translation_matrix(-camera_centre)
        cameras[view.camera_id] = RigCamera(
            world_to_camera=world_to_camera.tolist(), time_offset=parameters[TIME_OFFSET]
        )
    coefficients = (manifest_rig.ground.coefficients + corrections.ground).tolist()
    return Rig(cameras=cameras, ground=Ground(origin=manifest_rig.ground.origin, coefficients=coefficients))


def _compute_median_residuals(
    landmarks: Sequence[LandmarkTracklets], corrections: RigCorrections
) -> list[float | None]:
    """Refit `landmarks` in place under `corrections`, and return each view's median absolute residual in pixels.

    Only fully reliable edges count. The result is None for a view that has none.
    """
    residual_arrays: list[Floats] = [np.empty(0)]
    view_arrays: list[Ints] = [np.empty(0, np.int64)]
    for window in landmarks:
        planes = corrections.transform_planes(window.planes)
        refit_landmarks(planes, window.tracks, window.mask_indices, max_iterations=3, tolerance_scale=1.0)
        rows, views = np.nonzero(window.mask_indices >= 0)
        masks = window.mask_indices[rows, views]
        track_indices = np.searchsorted(window.tracks.row_offsets, rows, "right") - 1
        is_reliable = planes.edge_reliability[masks] == 1
        residual_arrays.append(
            np.abs(compute_pixel_residuals(planes, window.tracks, masks, track_indices)[is_reliable])
        )
        view_arrays.append(planes.view_index[masks].repeat(is_reliable.sum(1)))
    residuals = np.concatenate(residual_arrays)
    view_indices = np.concatenate(view_arrays)
    residuals_per_view = (residuals[view_indices == view] for view in range(len(corrections.cameras)))
    return [float(np.median(values)) if len(values) else None for values in residuals_per_view]


def _estimate_occluders(
    local_rig: LocalRig,
    camera_ids: Sequence[str],
    sampled_windows: Sequence[WindowMasks],
    features: Sequence[WindowFeatures],
    landmarks: Sequence[LandmarkTracklets],
) -> dict[str, Bools]:
    """Return a (height, width) mask for each of `camera_ids`. The last three arguments have one entry per window."""
    corners = np.concatenate([compute_inner_cuboids(window.tracks, local_rig.ground) for window in landmarks])
    is_usable = np.concatenate(
        [
            window_features.has_image[window.tracks.compute_row_steps()]
            for window_features, window in zip(features, landmarks, strict=True)
        ]
    )
    is_usable &= np.concatenate([select_moving_vehicle_rows(window.tracks) for window in landmarks])[:, None]
    occluders = {}
    for view_index, view in enumerate(local_rig.views):
        camera_id = view.camera_id
        if camera_id in camera_ids:
            masks = [
                mask
                for window in sampled_windows
                if camera_id in window.views
                for mask in window.views[camera_id].masks
            ]
            occluders[camera_id] = estimate_occluder_mask(view, corners[is_usable[:, view_index]], masks)
    return occluders
