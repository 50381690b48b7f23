import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from shapely import affinity
from trackeval.metrics import CLEAR, HOTA, Identity

from rise_ray.inputs import InputError
from rise_ray.recordings.manifest import Manifest, read_manifest
from rise_ray.scoring.tracks.evaluation import evaluate_tracks, format_track_metrics

CAR = {"category": "car", "y": 0.0, "z": 0.75, "length": 4.5, "width": 1.8, "height": 1.5, "yaw": 0.0}
TRACKEVAL_RATIO_NAMES = {
    "MOTA": "MOTA",
    "MOTP": "MOTP",
    "IDF1": "IDF1",
    "HOTA": "HOTA",
    "F1": "CLR_F1",
    "precision": "CLR_Pr",
    "recall": "CLR_Re",
}
TRACKEVAL_COUNT_NAMES = {"FP": "CLR_FP", "FN": "CLR_FN", "IDS": "IDSW"}


def make_manifest(*recording_ids, **recording_fields):
    """Three cameras point straight down from 50 m and cover 25 m to each side. The region extends to 100 m."""
    camera = {
        "image_size": (1000, 1000),
        "intrinsics": [[1000, 0, 500], [0, 1000, 500], [0, 0, 1]],
        "world_to_camera": [[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, -1, 50], [0, 0, 0, 1]],
    }
    views = {camera_id: {"masks": "unused"} for camera_id in "abc"}
    intersection = {
        "id": "site",
        "region": {"x": (-100, 100), "y": (-100, 100)},
        "cameras": [{"id": camera_id, **camera} for camera_id in views],
        "recordings": [
            {"id": recording_id, "fps": 10, "views": views, **recording_fields}
            for recording_id in recording_ids or ["r"]
        ],
    }
    return Manifest.model_validate({"intersections": [intersection]})


def make_track(track_id, x, frames=range(10), **fields):
    return [{"frame": frame, "track_id": track_id, "x": float(x), **CAR, **fields} for frame in frames]


@pytest.fixture
def evaluate_rows(tmp_path):
    def write_and_evaluate(predicted, truth, manifest=None):
        for name, rows in (("predicted", predicted), ("truth", truth)):
            table = pa.Table.from_pylist(rows) if rows else pa.Table.from_pylist(make_track(0, 0)).slice(0, 0)
            pq.write_table(table, tmp_path / f"{name}.parquet")
        return evaluate_tracks(
            manifest or make_manifest(), str(tmp_path / "predicted.parquet"), str(tmp_path / "truth.parquet")
        )

    return write_and_evaluate


def make_dense_sequence(seed):
    """Return the predicted and ground-truth rows of overlapping cars.

    The predictions have misses, duplicates, id switches, wrong categories and empty frames.
    """
    rng = np.random.default_rng(seed)
    truth = []
    predicted = []
    for car_id in range(12):
        start_frame = rng.integers(25)
        start_position = rng.uniform(-3, 3, 2)
        velocity = rng.normal(0, 0.15, 2)
        for frame in range(start_frame, start_frame + rng.integers(1, 25)):
            x, y = start_position + velocity * (frame - start_frame)
            truth.append(CAR | {"frame": frame, "track_id": car_id, "x": x, "y": y, "yaw": 0.05 * car_id})
            for copy_index in np.flatnonzero(rng.random(2) < [0.85, 0.25]) if frame % 11 else ():
                noisy_fields = {
                    "x": x + rng.normal(0, 0.5),
                    "y": y + rng.normal(0, 0.25),
                    "yaw": rng.normal(0.05 * car_id, 0.1),
                    "track_id": 100 * car_id + 10 * copy_index + (frame + car_id) // 14,
                    "category": "bus" if rng.random() < 0.05 else "car",
                }
                predicted.append(truth[-1] | noisy_fields)
    return predicted, truth


def make_footprint(row):
    rectangle = shapely.box(-row["length"] / 2, -row["width"] / 2, row["length"] / 2, row["width"] / 2)
    return affinity.translate(affinity.rotate(rectangle, row["yaw"], use_radians=True), row["x"], row["y"])


def convert_to_trackeval(predicted, truth, frame_count=50):
    data = {"num_timesteps": frame_count}
    footprints = []
    categories = []
    for source, rows in (("gt", truth), ("tracker", predicted)):
        track_ids = sorted({row["track_id"] for row in rows})
        frames = [[row for row in rows if row["frame"] == frame] for frame in range(frame_count)]
        data[f"{source}_ids"] = [np.array([track_ids.index(row["track_id"]) for row in frame], int) for frame in frames]
        data |= {f"num_{source}_ids": len(track_ids), f"num_{source}_dets": len(rows)}
        footprints.append([np.array([make_footprint(row) for row in frame], object) for frame in frames])
        categories.append([np.array([row["category"] for row in frame], str) for frame in frames])
    data["similarity_scores"] = [
        shapely.area(shapely.intersection(truth_footprints[:, None], predicted_footprints))
        / shapely.area(shapely.union(truth_footprints[:, None], predicted_footprints))
        * (truth_categories[:, None] == predicted_categories)
        for truth_footprints, predicted_footprints, truth_categories, predicted_categories in zip(
            *footprints, *categories, strict=True
        )
    ]
    return data


@pytest.mark.parametrize("seeds", [[0], [1], [2], [3, 4, 5]])
def test_metrics_equal_trackeval(evaluate_rows, seeds):
    sequences = {str(seed): make_dense_sequence(seed) for seed in seeds}
    trackeval_data = {name: convert_to_trackeval(*sequence) for name, sequence in sequences.items()}
    expected = {}
    for metric in (CLEAR({"PRINT_CONFIG": False}), Identity({"PRINT_CONFIG": False}), HOTA()):
        expected |= metric.combine_sequences(
            {name: metric.eval_sequence(data) for name, data in trackeval_data.items()}
        )
    predicted = [row | {"recording": name} for name, (rows, _) in sequences.items() for row in rows]
    truth = [row | {"recording": name} for name, (_, rows) in sequences.items() for row in rows]
    actual = evaluate_rows(predicted, truth, make_manifest(*sequences))["all"]
    assert actual["IDS"] > 5
    for name, trackeval_name in TRACKEVAL_RATIO_NAMES.items():
        assert actual[name] == pytest.approx(100 * np.mean(expected[trackeval_name])), name
    for name, trackeval_name in TRACKEVAL_COUNT_NAMES.items():
        assert actual[name] == expected[trackeval_name], name


@pytest.mark.parametrize("scene_name", ["corners", "masts"])
def test_metrics_equal_external_scorer(shared, tmp_path, scene_name):
    scene_directory = shared / "tracking" / scene_name
    truth_path = scene_directory / "truth.parquet"
    tracks_path = tmp_path / "tracks.parquet"
    rng = np.random.default_rng(0)
    columns = {name: np.array(column) for name, column in pq.read_table(truth_path).to_pydict().items()}
    row_count = len(columns["x"])
    for name, noise_std in (("x", 0.4), ("y", 0.4), ("yaw", 0.1)):
        columns[name] = columns[name] + rng.normal(0, noise_std, row_count)
    columns["track_id"] = columns["track_id"] * 10 + columns["frame"] // 70
    pq.write_table(pa.table(columns).filter(rng.random(row_count) < 0.9), tracks_path)
    command = [sys.executable, "-B", scene_directory.parent / "score.py", scene_directory, tracks_path]
    output_lines = subprocess.check_output(command, text=True).splitlines()
    expected = {line.split()[0]: json.loads(line.split(" ", 1)[1]) for line in output_lines[-2:]}
    actual = evaluate_tracks(read_manifest(str(scene_directory / "manifest.yaml")), str(tracks_path), str(truth_path))
    assert actual.keys() == expected.keys()
    for scope, metrics in expected.items():
        assert {name: round(actual[scope][name], 3 if name == "xy_m" else 1) for name in metrics} == metrics


def test_out_of_scope_boxes_are_ignored(evaluate_rows):
    truth = [*make_track(0, 0), *make_track(1, 60), *make_track(2, 120)]
    truth = [row | {"observable": True} for row in truth] + make_track(3, 10, observable=False)
    false_positives = [*make_track(4, -10), *make_track(5, -60), *make_track(6, -120)]
    result = evaluate_rows([*make_track(0, 0), *make_track(1, 60), *make_track(3, 10), *false_positives], truth)
    assert {scope: (metrics["boxes"], metrics["FP"], metrics["FN"]) for scope, metrics in result.items()} == {
        "three_view": (10, 10, 0),
        "all": (20, 20, 0),
    }


def test_reversed_box_matches_with_heading_error_of_180_degrees(evaluate_rows):
    result = evaluate_rows(make_track("a", 0.3, yaw=np.pi), make_track(7, 0))
    assert (result["all"]["MOTA"], result["all"]["xy_m"], result["all"]["yaw_deg"]) == pytest.approx((100, 0.3, 180))
    assert format_track_metrics(result).splitlines()[2].split()[:2] == ["all", "100.0"]


@pytest.mark.parametrize("category", ["pedestrian", "bicycle", "motorcycle"])
@pytest.mark.parametrize(("offset_metres", "expected_mota"), [(0.99, 100), (1.01, -100)])
def test_vulnerable_road_users_match_within_one_metre(evaluate_rows, category, offset_metres, expected_mota):
    fields = {"category": category, "length": 0.6, "width": 0.6}
    car = make_track(1, 10)
    result = evaluate_rows([*make_track(0, offset_metres, **fields), *car], [*make_track(0, 0, **fields), *car])
    assert (result["vulnerable"]["MOTA"], result["vulnerable"]["boxes"]) == (expected_mota, 10)
    assert result["vehicles"]["MOTA"] == 100


def test_empty_predictions_score_zero(evaluate_rows):
    metrics = evaluate_rows([], make_track(0, 0))["all"]
    assert (metrics["MOTA"], metrics["HOTA"], metrics["IDF1"], metrics["FN"], metrics["MOTP"]) == (0, 0, 0, 10, None)


def test_ground_truth_outside_recording_time_range_is_ignored(evaluate_rows):
    metrics = evaluate_rows(make_track(0, 0, range(3, 7)), make_track(0, 0), make_manifest(start=0.3, end=0.7))["all"]
    assert (metrics["MOTA"], metrics["boxes"]) == (100, 4)


def test_recordings_missing_from_manifest_are_ignored(tmp_path):
    for recording_id, x in (("r", 0), ("other", 10)):
        directory = tmp_path / "tracks" / recording_id
        directory.mkdir(parents=True)
        rows = make_track(0, x, intersection="site", recording=recording_id)
        pq.write_table(pa.Table.from_pylist(rows), directory / "t.parquet")
    pq.write_table(pa.Table.from_pylist(make_track(0, 0)), tmp_path / "truth.parquet")
    result = evaluate_tracks(make_manifest(), str(tmp_path / "tracks"), str(tmp_path / "truth.parquet"))
    assert result["all"]["MOTA"] == 100


@pytest.mark.parametrize(
    ("predicted", "message_pattern"),
    [
        pytest.param(make_track(0, 0, category="cars"), "category: 'cars'.*'car'", id="unknown category"),
        pytest.param(make_track(0, np.nan), "x: row 0 .*nan", id="nan"),
        pytest.param(make_track(0, 0, width=0.0), "width: row 0 ", id="zero size"),
        pytest.param(make_track(0, 0) * 2, "track_id 0 .*frame 0", id="duplicate box"),
        pytest.param(make_track(0, 0, [0.5]), "frame: .*int64", id="fractional frame"),
        pytest.param(make_track(0, 0, recording="evening"), ".*/evening.*site/r", id="unknown recording"),
        pytest.param([{"frame": 0}], "is missing track_id, category", id="missing columns"),
    ],
)
def test_invalid_tracks_raise_input_error_with_file_and_field(evaluate_rows, predicted, message_pattern):
    with pytest.raises(InputError, match=f"predicted.parquet: {message_pattern}"):
        evaluate_rows(predicted, make_track(0, 0))


def test_ambiguous_recording_raises_input_error(evaluate_rows):
    with pytest.raises(InputError, match=r"truth\.parquet: .*intersection and recording"):
        evaluate_rows(make_track(0, 0), make_track(0, 0), make_manifest("one", "two"))
