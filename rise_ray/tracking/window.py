"""Solves one window: associates its masks, then fits every track at the full frame rate."""

import numpy as np

from rise_ray.arrays import Ints
from rise_ray.formats.rigs import Ground
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.tracking.association.mask_assignment import assign_masks
from rise_ray.tracking.association.window_association import associate_masks
from rise_ray.tracking.features.window_features import WindowFeatures
from rise_ray.tracking.fitting.confidence import compute_box_ious, compute_confidence
from rise_ray.tracking.fitting.heading import resolve_headings
from rise_ray.tracking.fitting.shape_model import HEIGHT, LENGTH, SHAPE_CLASS_CATEGORIES, WIDTH
from rise_ray.tracking.frame_sampling import compute_strides
from rise_ray.tracking.settings import TrackingSettings
from rise_ray.tracking.track_state import TrackHypothesis
from rise_ray.tracking.window_result import WindowResult


def solve_window(features: WindowFeatures, settings: TrackingSettings) -> WindowResult:
    """Return the tracks in `features` that reach the region, in the manifest's coordinates."""
    window = features.window
    planes = features.planes
    tracks, node_limit_count = associate_masks(features, settings)
    step_stride = compute_strides(window.fps).step
    tracks, assignment = assign_masks(
        [track.upsample_poses(step_stride, planes.step_count) for track in tracks], planes
    )
    track_ids = [track_id for track_id, track in enumerate(tracks) if len(track.assigned_masks)]
    tracks = [tracks[track_id].trim_to_masks().fit_to_masks(planes, max_iterations=4) for track_id in track_ids]
    tracks = resolve_headings(tracks, planes.step_seconds)
    track_tables = [Tracks.empty()]
    observation_tables = [Observations.empty()]
    for track_id, track in zip(track_ids, tracks, strict=True):
        # A cuboid is output while any part of it may overlap the region.
        max_offset = features.region_half_size + track.shape[LENGTH] / 2
        rows_in_region = np.flatnonzero((np.abs(track.poses[:, :2]) < max_offset).all(1))
        if len(rows_in_region):
            first_row = rows_in_region[0]
            last_row = rows_in_region[-1]
            track_tables.append(_build_track_table(track, track_id, features)[first_row : last_row + 1])
            mask_rows = planes.step - track.first_step
            is_output = (assignment.track_index == track_id) & (mask_rows >= first_row) & (mask_rows <= last_row)
            observation_tables.append(_build_observation_table(track, track_id, np.flatnonzero(is_output), features))
    warnings = []
    if node_limit_count:
        time_range = f"{window.owned.start / window.fps:g} s to {window.owned.stop / window.fps:g} s"
        warnings.append(
            f"{time_range}: the MWIS hit its node limit in {node_limit_count} components: raise tracking.mwis_nodes"
        )
    return WindowResult(window.owned, Tracks.concat(track_tables), Observations.concat(observation_tables), warnings)


def _build_track_table(track: TrackHypothesis, track_id: int, features: WindowFeatures) -> Tracks:
    """Return one cuboid for each pose of `track`, in the manifest's coordinates."""
    window = features.window
    x, y, yaw = track.poses.T
    frames = window.frames.start + np.arange(track.first_step, track.stop_step)
    row_count = len(frames)
    ground = Ground.model_validate({"origin": (0, 0), "coefficients": features.planes.ground_coefficients.tolist()})
    return Tracks(
        frame=frames,
        time=frames / window.fps,
        track_id=np.full(row_count, track_id),
        category=np.full(row_count, SHAPE_CLASS_CATEGORIES[track.shape_class]),
        x=x + features.origin[0],
        y=y + features.origin[1],
        z=ground.height(x, y) + features.origin[2] + track.shape[HEIGHT] / 2,
        length=np.full(row_count, track.shape[LENGTH]),
        width=np.full(row_count, track.shape[WIDTH]),
        height=np.full(row_count, track.shape[HEIGHT]),
        yaw=np.arctan2(np.sin(yaw), np.cos(yaw)),
        speed=np.hypot(np.gradient(x), np.gradient(y)) * window.fps if row_count > 1 else np.zeros(row_count),
        views=(track.mask_indices >= 0).sum(1),
        confidence=compute_confidence(track, features.planes),
    )


def _build_observation_table(
    track: TrackHypothesis, track_id: int, mask_indices: Ints, features: WindowFeatures
) -> Observations:
    """Return one observation of `track` for each of `mask_indices`."""
    x1, y1, x2, y2 = features.mask_boxes[mask_indices].T
    return Observations(
        frame=features.window.frames.start + features.planes.step[mask_indices],
        camera=np.array(features.camera_ids)[features.planes.view_index[mask_indices]],
        track_id=np.full(len(mask_indices), track_id),
        mask_id=features.mask_ids[mask_indices],
        category=np.full(len(mask_indices), SHAPE_CLASS_CATEGORIES[track.shape_class]),
        x1=x1,
        y1=y1,
        x2=x2,
        y2=y2,
        agreement=compute_box_ious(track, mask_indices, features),
    )
