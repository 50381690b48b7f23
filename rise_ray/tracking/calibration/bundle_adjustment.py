"""Bundle adjustment of camera poses, time offsets and the ground surface, with road users as the landmarks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.transform import Rotation

from rise_ray.arrays import Floats, Ints
from rise_ray.jit import as_int64, jit_kernel
from rise_ray.tracking.features.silhouette_planes import SilhouettePlanes
from rise_ray.tracking.features.silhouettes import EDGE_COUNT
from rise_ray.tracking.fitting.banded_solver import eliminate_poses
from rise_ray.tracking.fitting.gauss_newton import (
    build_normal_equations,
    compute_cauchy_weights,
    compute_weighted_dot,
    fit_track,
)
from rise_ray.tracking.fitting.shape_model import (
    POSE_SIZE,
    RESIDUAL,
    SHAPE_SIZE,
    SUPPORT_X,
    SUPPORT_Y,
    SUPPORT_Z,
    YAW,
    X,
    Y,
    evaluate_support_function,
)
from rise_ray.tracking.fitting.silhouette_loss import (
    allocate_workspace,
    compute_relative_pose,
    compute_tolerance,
    estimate_velocity,
)
from rise_ray.tracking.track_state import TrackBatch

# The unknowns are the parameters of each camera, followed by the ground's coefficients.
CAMERA_PARAMETER_COUNT = 7
GROUND_PARAMETER_COUNT = 6

# Indices into one camera's parameters.
ROTATION = slice(0, 3)
TRANSLATION = slice(3, 6)
TIME_OFFSET = 6

_CAMERA_PRIOR_STD_DEV = np.array([*[math.radians(0.25)] * 3, *[0.1] * 3, 0.04])  # radians, metres and seconds
_CAMERA_PRIOR_DEGREES_OF_FREEDOM = 6  # of a Student's t loss
_GROUND_PRIOR_STD_DEV = np.array([0.3, 0.02, 0.02, 3e-5, 3e-5, 3e-5])  # curvature is easily confused with camera tilt
_DATA_WEIGHT = 0.1  # relative to the priors, because one road user's errors are correlated between its backbones
_GAUGE_WEIGHT = 1e8
_GAUGE_SCALE_METRES = 30
_TOLERANCE_SCHEDULE = (3.0, 2.0, 1.4, 1.0, 1.0, 1.0)  # the tolerance scale of each iteration


@dataclass(frozen=True, eq=False)
class RigCorrections:
    """Corrections to the manifest's rig, in the local frame."""

    cameras: Floats
    """(views, 7): a rotation vector in radians, a translation in metres, and a time offset in seconds."""
    ground: Floats
    """(6,): added to `Ground.coefficients`."""

    @classmethod
    def create_identity(cls, view_count: int) -> Self:
        return cls(np.zeros((view_count, CAMERA_PARAMETER_COUNT)), np.zeros(GROUND_PARAMETER_COUNT))

    @property
    def rotation_matrices(self) -> Floats:
        """(views, 3, 3)."""
        matrices: Floats = Rotation.from_rotvec(self.cameras[:, ROTATION]).as_matrix()
        return matrices

    def compose_with(self, update: "RigCorrections") -> Self:
        """Return the corrections that apply `self` and then `update`."""
        cameras = self.cameras + update.cameras
        rotations = Rotation.from_rotvec(update.cameras[:, ROTATION]) * Rotation.from_rotvec(self.cameras[:, ROTATION])
        cameras[:, ROTATION] = rotations.as_rotvec()
        return type(self)(cameras, self.ground + update.ground)

    def transform_planes(self, planes: SilhouettePlanes) -> SilhouettePlanes:
        """Convert `planes` from the manifest's rig to the corrected rig."""
        rotations = self.rotation_matrices[planes.view_index]
        return planes._replace(
            normals=rotations.astype(np.float32) @ planes.normals,
            centre_ray=np.einsum("mij,mj->mi", rotations, planes.centre_ray),
            time_offset=planes.time_offset + self.cameras[planes.view_index, TIME_OFFSET],
            camera_centres=planes.camera_centres + self.cameras[:, TRANSLATION],
            ground_coefficients=planes.ground_coefficients + self.ground,
        )


class LandmarkTracklets(NamedTuple):
    """The backbones of one window. Their poses and shapes are optimized in place."""

    planes: SilhouettePlanes
    """Under the manifest's rig, without corrections."""
    tracks: TrackBatch
    mask_indices: Ints
    """(rows of `tracks.poses`, views): an index into `planes`, or -1."""


def run_bundle_adjustment(landmarks: Sequence[LandmarkTracklets], corrections: RigCorrections) -> RigCorrections:
    """Optimize `corrections` by Gauss-Newton, and return the result. `landmarks` has one entry per window."""
    view_count = len(corrections.cameras)
    gauge = _build_gauge_constraints(landmarks[0].planes.camera_centres)
    for tolerance_scale in _TOLERANCE_SCHEDULE:
        equations = np.sum([_linearize_window(window, corrections, tolerance_scale) for window in landmarks], 0)
        # Rotation, translation and time offset each have one robust weight per camera.
        squared_z_scores = (corrections.cameras / _CAMERA_PRIOR_STD_DEV) ** 2
        group_starts = (ROTATION.start, TRANSLATION.start, TIME_OFFSET)
        squared_norms = np.add.reduceat(squared_z_scores, group_starts, 1).repeat((3, 3, 1), 1)
        camera_weights = 1 / (_CAMERA_PRIOR_STD_DEV**2 * (1 + squared_norms / _CAMERA_PRIOR_DEGREES_OF_FREEDOM))
        prior_hessian = np.diag(np.append(camera_weights, _GROUND_PRIOR_STD_DEV**-2)) + _GAUGE_WEIGHT * gauge.T @ gauge
        gradient = _DATA_WEIGHT * equations[:, -1] + prior_hessian @ np.append(corrections.cameras, corrections.ground)
        update = -np.linalg.solve(_DATA_WEIGHT * equations[:, :-1] + prior_hessian, gradient)
        camera_update = update[:-GROUND_PARAMETER_COUNT].reshape(view_count, CAMERA_PARAMETER_COUNT)
        corrections = corrections.compose_with(RigCorrections(camera_update, update[-GROUND_PARAMETER_COUNT:]))
    return corrections


def _build_gauge_constraints(camera_centres: Floats) -> Floats:
    """Return (5, unknowns) linear constraints on what traffic cannot show: mean translation, mean time and scale."""
    gauge = np.zeros((5, len(camera_centres), CAMERA_PARAMETER_COUNT))
    gauge[range(4), :, range(TRANSLATION.start, TIME_OFFSET + 1)] = 1
    # This row is not normalized, so for cameras on a single pole it vanishes, and the ground prior sets the scale.
    gauge[4, :, TRANSLATION] = (camera_centres - camera_centres.mean(0)) / _GAUGE_SCALE_METRES
    return np.pad(gauge.reshape(len(gauge), -1), ((0, 0), (0, GROUND_PARAMETER_COUNT)))


def _linearize_window(landmarks: LandmarkTracklets, corrections: RigCorrections, tolerance_scale: float) -> Floats:
    """Refit `landmarks` under `corrections`, and return their reduced normal equations."""
    planes = corrections.transform_planes(landmarks.planes)
    refit_landmarks(planes, landmarks.tracks, landmarks.mask_indices, max_iterations=1, tolerance_scale=tolerance_scale)
    return _build_reduced_equations(planes, landmarks.tracks, landmarks.mask_indices, tolerance_scale)


def refit_landmarks(
    planes: SilhouettePlanes, tracks: TrackBatch, mask_indices: Ints, max_iterations: int, tolerance_scale: float
) -> None:
    """Run `fit_track` in place on each of `tracks`. `mask_indices` is as in `LandmarkTracklets`."""
    # Not a kernel, because every kernel that calls `fit_track` compiles its own copy of it.
    for track in range(len(tracks.first_steps)):
        rows = slice(tracks.row_offsets[track], tracks.row_offsets[track + 1])
        shape = tracks.shapes[track]
        prior = tracks.priors[track]
        fit_track(
            planes, mask_indices[rows], tracks.poses[rows], shape, prior, max_iterations, tolerance_scale, SHAPE_SIZE
        )


@jit_kernel
def _build_reduced_equations(
    planes: SilhouettePlanes, tracks: TrackBatch, mask_indices: Ints, tolerance_scale: float
) -> Floats:
    """Return the rig's normal equations (unknowns, unknowns + 1), with the poses and shapes of `tracks` eliminated."""
    unknown_count = CAMERA_PARAMETER_COUNT * len(planes.camera_centres) + GROUND_PARAMETER_COUNT
    equations = np.zeros((unknown_count, unknown_count + 1))
    for track in range(len(tracks.first_steps)):
        start = tracks.row_offsets[track]
        stop = tracks.row_offsets[track + 1]
        track_masks = mask_indices[start:stop]
        poses = tracks.poses[start:stop]
        shape = tracks.shapes[track]
        prior = tracks.priors[track]
        band, border, corner = build_normal_equations(
            planes, track_masks, poses, shape, prior, tolerance_scale, SHAPE_SIZE + unknown_count
        )
        _add_rig_terms(planes, track_masks, poses, shape, prior, tolerance_scale, border, corner)
        eliminate_poses(band, border, corner)
        for pivot in range(SHAPE_SIZE):
            for row in range(pivot + 1, len(corner)):
                factor = corner[row, pivot] / corner[pivot, pivot]
                for column in range(len(corner) + 1):
                    corner[row, column] -= factor * corner[pivot, column]
        for row in range(unknown_count):
            for column in range(unknown_count + 1):
                equations[row, column] += corner[SHAPE_SIZE + row, SHAPE_SIZE + column]
    return equations


@jit_kernel
def _add_rig_terms(
    planes: SilhouettePlanes,
    mask_indices: Ints,
    poses: Floats,
    shape: Floats,
    prior: Floats,
    tolerance_scale: float,
    border: Floats,
    corner: Floats,
) -> None:
    """Add the terms of the rig's unknowns, which follow the shape's, to one track's `border` and `corner`."""
    workspace = allocate_workspace()
    weights = np.empty(EDGE_COUNT, np.float32)
    normals = planes.normals
    view_count = mask_indices.shape[1]
    parameter_count = CAMERA_PARAMETER_COUNT + GROUND_PARAMETER_COUNT
    jacobian = np.empty((parameter_count, EDGE_COUNT), np.float32)
    unknown_indices = np.empty(parameter_count, np.int64)
    for row in range(len(poses)):
        velocity_x, velocity_y, yaw_rate = estimate_velocity(poses, row, planes.step_seconds)
        for view in range(view_count):
            mask = mask_indices[row, view]
            if mask < 0:
                continue
            offset, ground_slope, yaw = compute_relative_pose(
                planes.camera_centres,
                planes.ground_coefficients,
                view,
                planes.time_offset[mask],
                poses,
                row,
                planes.step_seconds,
            )
            evaluate_support_function(normals, mask, offset, ground_slope, yaw, shape, prior, workspace)
            tolerance = tolerance_scale * compute_tolerance(offset, planes.angular_noise[mask], prior)
            compute_cauchy_weights(planes.edge_reliability, mask, tolerance, workspace, weights)
            cos = math.cos(yaw)
            sin = math.sin(yaw)
            for edge in range(EDGE_COUNT):
                normal_x = normals[mask, 0, edge]
                normal_y = normals[mask, 1, edge]
                normal_z = normals[mask, 2, edge]
                # The support point, relative to the camera and then in the local frame.
                dx = offset[0] + (workspace[SUPPORT_X, edge] * cos - workspace[SUPPORT_Y, edge] * sin)
                dy = offset[1] + (workspace[SUPPORT_X, edge] * sin + workspace[SUPPORT_Y, edge] * cos)
                dz = offset[2] + workspace[SUPPORT_Z, edge]
                x = planes.camera_centres[view, 0] + dx
                y = planes.camera_centres[view, 1] + dy
                # Rotation.
                jacobian[0, edge] = normal_y * dz - normal_z * dy
                jacobian[1, edge] = normal_z * dx - normal_x * dz
                jacobian[2, edge] = normal_x * dy - normal_y * dx
                # Translation.
                jacobian[3, edge] = -(workspace[X, edge] - normal_z * ground_slope[0])
                jacobian[4, edge] = -(workspace[Y, edge] - normal_z * ground_slope[1])
                jacobian[5, edge] = -normal_z
                # Time offset.
                jacobian[6, edge] = (
                    workspace[X, edge] * velocity_x + workspace[Y, edge] * velocity_y + workspace[YAW, edge] * yaw_rate
                )
                # Ground coefficients.
                jacobian[7, edge] = normal_z
                jacobian[8, edge] = normal_z * x
                jacobian[9, edge] = normal_z * y
                jacobian[10, edge] = normal_z * x * x
                jacobian[11, edge] = normal_z * x * y
                jacobian[12, edge] = normal_z * y * y
            for i in range(parameter_count):
                preceding_views = view if i < CAMERA_PARAMETER_COUNT else view_count - 1
                unknown_indices[i] = SHAPE_SIZE + i + CAMERA_PARAMETER_COUNT * preceding_views
            for i in range(parameter_count):
                unknown = unknown_indices[i]
                corner[unknown, -1] += compute_weighted_dot(weights, jacobian, i, workspace, as_int64(RESIDUAL))
                for axis in range(POSE_SIZE):
                    border[POSE_SIZE * row + axis, unknown] += compute_weighted_dot(
                        weights, jacobian, i, workspace, axis
                    )
                for j in range(SHAPE_SIZE):
                    hessian_entry = compute_weighted_dot(weights, jacobian, i, workspace, POSE_SIZE + j)
                    corner[unknown, j] += hessian_entry
                    corner[j, unknown] += hessian_entry
                for j in range(parameter_count):
                    corner[unknown, unknown_indices[j]] += compute_weighted_dot(weights, jacobian, i, jacobian, j)
