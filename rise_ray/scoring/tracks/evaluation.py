"""Scores 3D tracks against ground truth: the paper's metrics, with IDF1 and HOTA."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from rise_ray.arrays import Bools, Floats, Ints
from rise_ray.formats.categories import CATEGORIES, VEHICLES
from rise_ray.formats.tracks import Tracks
from rise_ray.inputs import InputError
from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.manifest import Intersection, Manifest, Recording
from rise_ray.scoring.table_format import format_table
from rise_ray.scoring.tracks.clear import compute_clear_counts
from rise_ray.scoring.tracks.cuboid_reader import LabelledCuboids, RecordingKey, read_cuboids
from rise_ray.scoring.tracks.hota import compute_hota
from rise_ray.scoring.tracks.identity import count_identity_matches
from rise_ray.scoring.tracks.matching import MIN_MATCH_SIMILARITY, BoxPairs, MatchingGraph, find_maximum_weight_matching
from rise_ray.scoring.tracks.similarity import compute_distance_similarities, compute_footprint_ious

_MIN_PINHOLE_DEPTH_METRES = 0.5
# The maximum undistorted distance from the optical axis. The distortion polynomial is unreliable beyond it.
_MAX_PINHOLE_RADIUS_HALF_DIAGONALS = 2**0.5
_ROUNDING_TOLERANCE_FRAMES = 1e-6
_OUT_OF_SCOPE_VIEW_COUNT = -1  # Lower than the `min_view_count` of every scope.
_MAX_LISTED_RECORDINGS = 5

TrackMetrics = dict[str, float | None]
"""Values by metric name. Ratios are percentages, and None if their denominator is 0."""


@dataclass(frozen=True)
class EvaluationScope:
    """Selects the boxes to evaluate, and how they are matched."""

    categories: Sequence[str]
    min_view_count: int
    """The number of images that must contain the entire cuboid."""
    match_by_distance: bool = False
    """Match by centre distance instead of footprint IoU."""


_SCOPES = {"three_view": EvaluationScope(CATEGORIES, 3), "all": EvaluationScope(CATEGORIES, 0)}
_MIXED_TRAFFIC_SCOPES = {
    "vehicles_three_view": EvaluationScope(VEHICLES, 3),
    "vehicles": EvaluationScope(VEHICLES, 0),
    "vulnerable": EvaluationScope(
        [category for category in CATEGORIES if category not in VEHICLES], 0, match_by_distance=True
    ),
}


def evaluate_tracks(manifest: Manifest, tracks: str | Tracks, truth_path: str) -> dict[str, TrackMetrics]:
    """Return the metrics by scope, pooled over the recordings of `manifest` that have ground truth.

    `tracks` and `truth_path` are each the path of a Parquet file or of a directory of them. If `manifest` has one
    recording, `tracks` may instead be its table of tracks.
    """
    truth = _assign_to_recordings(manifest, read_cuboids(truth_path), truth_path)
    if not truth:
        raise InputError(f"{truth_path}: contains no boxes: pass the file of ground-truth cuboids")
    predicted: dict[RecordingKey, Tracks]
    if isinstance(tracks, str):
        predicted = {**_assign_to_recordings(manifest, read_cuboids(tracks), tracks)}
    else:
        predicted = _assign_to_recordings(manifest, {("", ""): tracks}, "tracks")
    sequences = [
        EvaluationSequence(intersection, recording, truth[key], predicted.get(key, Tracks.empty()))
        for intersection, recording in manifest.recordings()
        if (key := (intersection.id, recording.id)) in truth
    ]
    return score_sequences(sequences)


def score_sequences(sequences: Sequence[EvaluationSequence]) -> dict[str, TrackMetrics]:
    """Return the metrics by scope, pooled over `sequences`. Vulnerable road users add the per-category scopes."""
    has_only_vehicles = all(
        np.isin(boxes.category, VEHICLES).all()
        for sequence in sequences
        for boxes in (sequence.truth, sequence.predicted)
    )
    scopes = _SCOPES if has_only_vehicles else _SCOPES | _MIXED_TRAFFIC_SCOPES
    return {
        name: _compute_metrics([sequence.match_boxes(scope) for sequence in sequences])
        for name, scope in scopes.items()
    }


def format_track_metrics(metrics_by_scope: dict[str, TrackMetrics]) -> str:
    """Format `metrics_by_scope` as a table with one row per scope."""
    rows = [[scope, *(_format_value(*item) for item in metrics.items())] for scope, metrics in metrics_by_scope.items()]
    return format_table(["scope", *metrics_by_scope["all"]], rows)


def _format_value(metric: str, value: float | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, int):
        return str(value)
    return f"{value:.3f}" if metric == "xy_m" else f"{value:.1f}"


def _assign_to_recordings[Boxes: Tracks](
    manifest: Manifest, boxes_by_key: dict[RecordingKey, Boxes], source_name: str
) -> dict[RecordingKey, Boxes]:
    """Key `boxes_by_key` by the recordings of `manifest`, treating an empty id as a wildcard.

    Recordings that are not in `manifest` are dropped. `source_name` identifies the input in error messages.
    """
    manifest_keys = [(intersection.id, recording.id) for intersection, recording in manifest.recordings()]
    assigned: dict[RecordingKey, Boxes] = {}
    for input_key, boxes in boxes_by_key.items():
        matching_keys = [
            key
            for key in manifest_keys
            if all(input_id in ("", manifest_id) for input_id, manifest_id in zip(input_key, key, strict=True))
        ]
        if len(matching_keys) > 1:
            raise InputError(
                f"{source_name}: matches more than one recording: add the columns intersection and recording"
            )
        assigned |= dict.fromkeys(matching_keys, boxes)
    if boxes_by_key and not assigned:
        raise InputError(
            f"{source_name}: contains {_format_keys(boxes_by_key)}, but the manifest has "
            f"{_format_keys(manifest_keys)}: pass the manifest of these recordings"
        )
    return assigned


def _format_keys(keys: Iterable[RecordingKey]) -> str:
    return ", ".join("/".join(key) for key in islice(keys, _MAX_LISTED_RECORDINGS))


class EvaluationSequence:
    """The ground-truth and predicted boxes of one recording or clip, with the data that all scopes share."""

    def __init__(
        self, intersection: Intersection, recording: Recording, truth: LabelledCuboids, predicted: Tracks
    ) -> None:
        self.truth = truth[_is_in_time_range(recording, truth)]
        self.predicted = predicted[_is_in_time_range(recording, predicted)]
        self._truth_view_counts = np.where(
            self.truth.observable, _count_views(intersection, recording, self.truth), _OUT_OF_SCOPE_VIEW_COUNT
        )
        self._predicted_view_counts = _count_views(intersection, recording, self.predicted)
        self._iou_pairs = compute_footprint_ious(self.truth, self.predicted)

    def match_boxes(self, scope: EvaluationScope) -> tuple[MatchingGraph, Floats]:
        """Return the graph of the boxes in `scope`, and (matches, 2) errors: centre in metres, heading in degrees.

        A predicted box is ignored if it matches out-of-scope ground truth, or is unmatched and out of scope itself.
        """
        truth = self.truth
        predicted = self.predicted
        pairs = compute_distance_similarities(truth, predicted) if scope.match_by_distance else self._iou_pairs
        truth_in_scope = (self._truth_view_counts >= scope.min_view_count) & np.isin(truth.category, scope.categories)
        predicted_in_scope = self._predicted_view_counts >= scope.min_view_count
        predicted_in_scope &= np.isin(predicted.category, scope.categories)
        candidates = pairs[pairs.similarity >= MIN_MATCH_SIMILARITY]
        matches = candidates[
            find_maximum_weight_matching(candidates.truth_index, candidates.predicted_index, candidates.similarity)
        ]
        predicted_in_scope[matches.predicted_index] = truth_in_scope[matches.truth_index]
        matches = matches[truth_in_scope[matches.truth_index]]
        pairs = pairs[truth_in_scope[pairs.truth_index] & predicted_in_scope[pairs.predicted_index]]
        graph = MatchingGraph(
            truth_frames=truth.frame[truth_in_scope],
            truth_ids=np.unique(truth.track_id[truth_in_scope], return_inverse=True)[1],
            predicted_frames=predicted.frame[predicted_in_scope],
            predicted_ids=np.unique(predicted.track_id[predicted_in_scope], return_inverse=True)[1],
            pairs=BoxPairs(
                truth_index=np.cumsum(truth_in_scope)[pairs.truth_index] - 1,
                predicted_index=np.cumsum(predicted_in_scope)[pairs.predicted_index] - 1,
                similarity=pairs.similarity,
            ),
        )
        return graph, _compute_pose_errors(truth[matches.truth_index], predicted[matches.predicted_index])


def _compute_pose_errors(truth: Tracks, predicted: Tracks) -> Floats:
    """Return (rows, 2) errors of `predicted` against the same row of `truth`: centre in metres, heading in degrees."""
    heading_errors = np.degrees(np.abs((truth.yaw - predicted.yaw + np.pi) % (2 * np.pi) - np.pi))
    return np.column_stack([np.hypot(truth.x - predicted.x, truth.y - predicted.y), heading_errors])


def _compute_metrics(sequence_results: Sequence[tuple[MatchingGraph, Floats]]) -> TrackMetrics:
    """Pool `sequence_results`, each of which is a result of `EvaluationSequence.match_boxes`."""
    graphs = [graph for graph, _ in sequence_results]
    pose_errors = np.concatenate([errors for _, errors in sequence_results])
    truth_count = sum(len(graph.truth_ids) for graph in graphs)
    predicted_count = sum(len(graph.predicted_ids) for graph in graphs)
    box_count = truth_count + predicted_count
    clear_counts = [compute_clear_counts(graph) for graph in graphs]
    match_count = sum(counts.match_count for counts in clear_counts)
    id_switch_count = sum(counts.id_switch_count for counts in clear_counts)
    false_positive_count = predicted_count - match_count
    centre_error, heading_error = pose_errors.mean(0).tolist() if len(pose_errors) else (None, None)
    return {
        "MOTA": _compute_percentage(match_count - false_positive_count - id_switch_count, truth_count),
        "MOTP": _compute_percentage(sum(counts.similarity_sum for counts in clear_counts), match_count),
        "IDF1": _compute_percentage(2 * sum(map(count_identity_matches, graphs)), box_count),
        "HOTA": 100 * compute_hota(graphs) if box_count else None,
        "F1": _compute_percentage(2 * match_count, box_count),
        "precision": _compute_percentage(match_count, predicted_count),
        "recall": _compute_percentage(match_count, truth_count),
        "boxes": truth_count,
        "FP": false_positive_count,
        "FN": truth_count - match_count,
        "IDS": id_switch_count,
        "xy_m": centre_error,
        "yaw_deg": heading_error,
    }


def _compute_percentage(numerator: float, denominator: float) -> float | None:
    return 100 * numerator / denominator if denominator else None


def _is_in_time_range(recording: Recording, boxes: Tracks) -> Bools:
    times = (boxes.frame + _ROUNDING_TOLERANCE_FRAMES) / recording.fps
    return (times >= recording.start) & (times < (recording.end or np.inf))


def _is_in_image(calibration: Calibration, points: Floats) -> Bools:
    """Return whether each of the world `points` (..., 3) projects into the image of `calibration`."""
    pixels = calibration.project(points)[0]
    is_inside: Bools = np.logical_and.reduce((pixels >= 0) & (pixels < calibration.image_size), -1)
    if calibration.lens == "pinhole":
        camera_points = (points - calibration.centre) @ calibration.world_to_camera[:3, :3].T
        depths = camera_points[..., 2]
        half_diagonal = np.hypot(*np.divide(calibration.image_size, 2 * calibration.intrinsics[0, 0]))
        max_radii = _MAX_PINHOLE_RADIUS_HALF_DIAGONALS * half_diagonal * depths
        radii = np.hypot(camera_points[..., 0], camera_points[..., 1])
        is_inside &= (depths > _MIN_PINHOLE_DEPTH_METRES) & (radii < max_radii)
    return is_inside


def _count_views(intersection: Intersection, recording: Recording, boxes: Tracks) -> Ints:
    """Count the images that contain each of `boxes` entirely, using the manifest's calibration.

    The count is `_OUT_OF_SCOPE_VIEW_COUNT` for a box whose centre is outside `intersection.region`.
    """
    if intersection.region is None:
        raise InputError(f"intersection {intersection.id!r}: region is missing: add it, and the cameras' calibration")
    corners = boxes.corners()
    view_counts = np.zeros(len(boxes), int)
    for camera in map(intersection.camera, recording.views):
        if camera.calibrated:
            view_counts += _is_in_image(camera.calibration(), corners).all(1)
    min_x, max_x = intersection.region.x
    min_y, max_y = intersection.region.y
    is_in_region = (min_x <= boxes.x) & (boxes.x <= max_x) & (min_y <= boxes.y) & (boxes.y <= max_y)
    return np.where(is_in_region, view_counts, _OUT_OF_SCOPE_VIEW_COUNT)
