"""Estimates, by Hough voting, a camera rotation that is too large for the camera's masks to join any backbone."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.spatial.transform import Rotation

from rise_ray.arrays import Floats, equal_pairs
from rise_ray.tracking.calibration.bundle_adjustment import LandmarkTracklets, RigCorrections
from rise_ray.tracking.fitting.shape_model import HEIGHT

_MAX_ROTATION_RADIANS = np.radians(15)  # about each axis
_MAX_PAIR_ANGLE_RADIANS = 1.5 * _MAX_ROTATION_RADIANS
_BIN_SIZE_RADIANS = np.radians(0.75)  # of pan and tilt
_ROLL_STEP_RADIANS = np.radians(2.5)  # a roll moves the image border half as far as an equal pan
_PEAK_WIDTH_BINS = 3
_MAX_USAGE_RATIO = 0.7  # a camera is searched if its fraction of masks in backbones is below this times the best one's
_MIN_PEAK_RATIO = 1.5  # relative to the votes for the current orientation
_MIN_VOTE_COUNT = 30


def estimate_coarse_rotations(landmarks: Sequence[LandmarkTracklets], corrections: RigCorrections) -> Floats:
    """Return (views, 3) rotation vectors in radians, to apply after `corrections`. Most are zero."""
    view_count = len(corrections.cameras)
    used_counts = sum((window.mask_indices >= 0).sum(0) for window in landmarks)
    mask_counts = sum(np.bincount(window.planes.view_index, minlength=view_count) for window in landmarks)
    used_fractions = used_counts / (mask_counts + 1.0)
    rotation_vectors = np.zeros((view_count, 3))
    for view in np.flatnonzero(used_fractions < _MAX_USAGE_RATIO * np.max(used_fractions)).tolist():
        rays, targets = np.concatenate(
            [_pair_rays_with_landmarks(window, corrections, view) for window in landmarks], 1
        )
        if len(rays) >= _MIN_VOTE_COUNT:
            rotation_vectors[view] = _find_hough_peak(rays, targets)
    return rotation_vectors


def _pair_rays_with_landmarks(landmarks: LandmarkTracklets, corrections: RigCorrections, view: int) -> Floats:
    """Return (2, pairs, 3) unit vectors: centre rays of masks in `view`, and directions to nearby landmarks.

    A landmark is paired only at steps where at least two other views observe it.
    """
    planes = corrections.transform_planes(landmarks.planes)
    tracks = landmarks.tracks
    is_triangulated = (np.delete(landmarks.mask_indices, view, 1) >= 0).sum(1) >= 2
    centre_heights = tracks.shapes[:, HEIGHT].repeat(np.diff(tracks.row_offsets)) / 2
    targets = np.c_[tracks.poses[:, :2], centre_heights] - planes.camera_centres[view]
    targets /= np.linalg.norm(targets, axis=1, keepdims=True)
    in_view = planes.view_index == view
    ray_indices, target_indices = equal_pairs(planes.step[in_view], tracks.compute_row_steps()[is_triangulated])
    pairs = np.stack([planes.centre_ray[in_view][ray_indices], targets[is_triangulated][target_indices]])
    return pairs[:, (pairs[0] * pairs[1]).sum(1) > np.cos(_MAX_PAIR_ANGLE_RADIANS)]


def _find_hough_peak(rays: Floats, targets: Floats) -> Floats:
    """Return the rotation vector that maps the most `rays` to their `targets`, both (pairs, 3), or zero if ambiguous.

    For each roll about the mean ray, every pair votes for one pan and tilt. Correct pairs vote for the same bin.
    """
    first_axis, second_axis, roll_axis = np.linalg.eigh(rays.T @ rays)[1].T
    bin_edges = (
        np.arange(-_MAX_ROTATION_RADIANS, _MAX_ROTATION_RADIANS + 2 * _BIN_SIZE_RADIANS, _BIN_SIZE_RADIANS)
        - _BIN_SIZE_RADIANS / 2
    )
    rolls = np.arange(-_MAX_ROTATION_RADIANS, _MAX_ROTATION_RADIANS + _ROLL_STEP_RADIANS / 2, _ROLL_STEP_RADIANS)
    votes = []
    for roll in rolls:
        rolled_rays = Rotation.from_rotvec(roll * roll_axis).apply(rays)
        midpoints = (rolled_rays + targets) / 2
        rotations = np.cross(midpoints, targets - rolled_rays) / (midpoints * midpoints).sum(1, keepdims=True)
        # A rotation about a mask's own ray does not move the mask, so use one to cancel the roll component.
        rotations -= midpoints * ((rotations @ roll_axis) / (midpoints @ roll_axis))[:, None]
        histogram = np.histogram2d(rotations @ first_axis, rotations @ second_axis, bin_edges)[0]
        votes.append(_PEAK_WIDTH_BINS**2 * uniform_filter(histogram, _PEAK_WIDTH_BINS))
    roll_index, first_bin, second_bin = np.unravel_index(np.argmax(votes), np.shape(votes))
    zero_bin = len(bin_edges) // 2 - 1
    identity_votes = votes[len(rolls) // 2][zero_bin, zero_bin]
    if votes[roll_index][first_bin, second_bin] < max(_MIN_VOTE_COUNT, _MIN_PEAK_RATIO * identity_votes):
        return np.zeros(3)
    bin_centres = bin_edges + _BIN_SIZE_RADIANS / 2
    pan_tilt = Rotation.from_rotvec(bin_centres[first_bin] * first_axis + bin_centres[second_bin] * second_axis)
    rotation_vector: Floats = (pan_tilt * Rotation.from_rotvec(rolls[roll_index] * roll_axis)).as_rotvec()
    return rotation_vector
