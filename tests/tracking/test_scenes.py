"""End-to-end tests of the tracker against the ground truth of simulated and shared scenes."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from scipy.spatial.transform import Rotation

from rise_ray.formats.categories import CATEGORIES
from rise_ray.formats.masks import Mask, decode, encode, read_masks
from rise_ray.formats.tracks import Tracks
from rise_ray.inputs import InputError
from rise_ray.recordings.manifest import read_manifest
from rise_ray.recordings.windows import WindowSettings
from rise_ray.scoring.tracks.evaluation import evaluate_tracks
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings
from rise_ray.tracking.recording import track_recording
from rise_ray.tracking.settings import TrackingSettings


@dataclass
class GroundTruthScene:
    directory: Path

    def __post_init__(self):
        self.manifest = read_manifest(str(self.directory / "manifest.yaml"))
        ((self.intersection, self.recording),) = self.manifest.recordings()
        self.masks = {camera_id: list(read_masks(view.masks)) for camera_id, view in self.recording.views.items()}

    def run_tracker(self, mask_overrides=None, **options):
        return track_recording(self.intersection, self.recording, self.masks | (mask_overrides or {}), **options)

    def compute_metrics(self, tracks):
        return evaluate_tracks(self.manifest, tracks, str(self.directory / "truth.parquet"))

    def compute_vehicle_metrics(self, tracks):
        metrics = self.compute_metrics(tracks)
        return metrics.get("vehicles", metrics["all"])


@pytest.fixture(scope="module")
def simulate_scene(tmp_path_factory):
    def create_scene(**settings):
        directory = tmp_path_factory.mktemp("scene")
        write_scene(SceneSettings(**{"video": False, "seconds": 12, **settings}), str(directory))
        return GroundTruthScene(directory)

    return create_scene


@pytest.fixture(scope="module")
def default_scene(simulate_scene):
    return simulate_scene(seed=31, seconds=20, drift=0.2, vulnerable=2)


@pytest.fixture(scope="module")
def default_result(default_scene):
    return default_scene.run_tracker()


def assert_frames_are_consecutive(tracks):
    assert (np.diff(tracks.frame)[np.diff(tracks.track_id) == 0] == 1).all()


@pytest.mark.parametrize("scene_name", ["corners", "masts", "tee", "drifted"])
def test_shared_scenes_meet_accuracy_targets(shared, scene_name):
    scene = GroundTruthScene(shared / "tracking" / scene_name)
    metrics = scene.compute_metrics(scene.run_tracker().tracks)
    three_view_metrics = metrics["three_view"]
    assert min(three_view_metrics["MOTA"], three_view_metrics["IDF1"]) >= 95
    assert metrics["all"]["MOTA"] >= 88
    assert three_view_metrics["yaw_deg"] <= 3
    if scene_name != "drifted":
        assert three_view_metrics["xy_m"] <= 0.15
        assert three_view_metrics["MOTP"] >= 84


def test_vehicles_and_vulnerable_road_users_are_tracked_despite_injected_errors(default_scene, default_result):
    metrics = default_scene.compute_metrics(default_result.tracks)
    assert min(metrics["vehicles_three_view"]["MOTA"], metrics["vehicles_three_view"]["IDF1"]) >= 95
    assert metrics["vehicles"]["MOTA"] >= 88
    assert metrics["vulnerable"]["MOTA"] >= 85


def test_stationary_car_has_near_zero_speed(default_scene, default_result):
    truth = Tracks.read(str(default_scene.directory / "truth.parquet"))
    tracks = default_result.tracks
    stationary = truth[(truth.speed == 0) & (truth.category == "car")]
    stationary = stationary[10:-10][(stationary.frame[20:] - stationary.frame[:-20] == 20)]  # 1 s from any motion
    distances = np.hypot(tracks.x[:, None] - stationary.x, tracks.y[:, None] - stationary.y)
    is_match = (tracks.frame[:, None] == stationary.frame) & (distances < 1)
    speeds = tracks.speed[is_match.any(1)]
    assert len(speeds) > 200
    assert speeds.max() < 0.3


def test_view_count_matches_observations_and_increases_confidence(default_result):
    tracks = default_result.tracks
    observations = default_result.observations
    view_indices = np.unique(observations.camera, return_inverse=True)[1]
    observed_views = np.unique(np.c_[observations.track_id, observations.frame, view_indices], axis=0)
    keys, view_counts = np.unique(observed_views[:, :2], axis=0, return_counts=True)
    assert np.array_equal(keys, np.c_[tracks.track_id, tracks.frame][tracks.views > 0])
    assert np.array_equal(view_counts, tracks.views[tracks.views > 0])
    mean_confidence = [tracks.confidence[tracks.views == view_count].mean() for view_count in range(4)]
    assert 0 <= mean_confidence[0] < mean_confidence[1] < mean_confidence[2] < mean_confidence[3] <= 1


def test_track_ids_persist_across_window_boundaries(default_scene, default_result):
    tracks = default_scene.run_tracker(windows=WindowSettings(seconds=5)).tracks
    single_window_idf1 = default_scene.compute_vehicle_metrics(default_result.tracks)["IDF1"]
    assert default_scene.compute_vehicle_metrics(tracks)["IDF1"] > single_window_idf1 - 2
    assert_frames_are_consecutive(tracks)


def test_result_is_independent_of_mask_order(default_scene, default_result):
    result = default_scene.run_tracker({camera_id: masks[::-1] for camera_id, masks in default_scene.masks.items()})
    np.testing.assert_equal(result.tracks.columns(), default_result.tracks.columns())


def test_view_with_new_mask_ids_in_every_frame_is_tracked(default_scene):
    renumbered_masks = [
        Mask(mask.frame, mask_id, mask.category, mask.segmentation)
        for mask_id, mask in enumerate(default_scene.masks["cam0"])
    ]
    tracks = default_scene.run_tracker({"cam0": renumbered_masks}).tracks
    assert default_scene.compute_vehicle_metrics(tracks)["MOTA"] >= 88


def test_empty_road_gives_no_tracks_and_unchanged_rig(default_scene):
    false_positives = {camera_id: [masks[0], masks[-1]] for camera_id, masks in default_scene.masks.items()}
    for masks in (false_positives, dict.fromkeys(default_scene.masks, ())):
        result = default_scene.run_tracker(masks)
        assert (len(result.tracks), len(result.observations)) == (0, 0)
        for camera in default_scene.intersection.cameras:
            assert result.rig.cameras[camera.id].world_to_camera == pytest.approx(np.array(camera.world_to_camera))


def test_region_in_utm_coordinates_gives_same_tracks(simulate_scene):
    utm_origin = (691_234.0, 5_334_567.0, 480.0)
    local = simulate_scene(seed=5, seconds=5, origin=(0, 0, 0)).run_tracker().tracks
    utm = simulate_scene(seed=5, seconds=5, origin=utm_origin).run_tracker().tracks
    assert np.c_[utm.x, utm.y, utm.z] - utm_origin == pytest.approx(np.c_[local.x, local.y, local.z], abs=0.02)


@pytest.mark.parametrize(
    ("settings", "min_mota"),
    [
        ({"cameras": 1}, 60),
        ({"cameras": 2, "layout": "tee"}, 80),
        ({"cameras": 8, "layout": "wye", "seconds": 6}, 90),
        ({"mount": "fisheye", "image_size": (960, 960)}, 85),
        ({"fps": 5, "mount": "masts"}, 88),
        ({"fps": 25, "seconds": 5}, 88),
    ],
)
def test_other_rigs_and_frame_rates_meet_accuracy_targets(simulate_scene, settings, min_mota):
    scene = simulate_scene(seed=7, vulnerable=0, **settings)
    assert scene.compute_vehicle_metrics(scene.run_tracker().tracks)["MOTA"] >= min_mota


def compute_rig_errors(scene, rig):
    """Return each camera's rotation error in degrees and time error in seconds, relative to the mean over `rig`."""
    truth = json.loads((scene.directory / "truth_rig.json").read_text())
    estimated_poses = np.array([rig.cameras[camera_id].world_to_camera for camera_id in truth])
    true_poses = np.array([camera["world_to_camera"] for camera in truth.values()])
    rotations = Rotation.from_matrix(estimated_poses[:, :3, :3].transpose(0, 2, 1) @ true_poses[:, :3, :3])
    time_errors = np.array(
        [rig.cameras[camera_id].time_offset - truth[camera_id]["time_offset"] for camera_id in truth]
    )
    return np.degrees((rotations * rotations.mean().inv()).magnitude()), np.abs(time_errors - time_errors.mean())


def test_drifted_rig_is_refined_within_manifest_coordinates(simulate_scene):
    scene = simulate_scene(seed=11, seconds=20, drift=1, slope=0.015, vulnerable=0)
    refined = scene.run_tracker()
    unrefined = scene.run_tracker(settings=TrackingSettings(refine_rig=False))
    error_degrees, error_seconds = compute_rig_errors(scene, refined.rig)
    assert error_degrees.max() < 0.25 < compute_rig_errors(scene, unrefined.rig)[0].max()
    assert error_seconds.max() < 0.02
    assert np.hypot(*refined.rig.ground.coefficients[1:3]) == pytest.approx(0.015, abs=0.007)
    translations = [
        refined.rig.calibration(camera).centre - camera.calibration().centre for camera in scene.intersection.cameras
    ]
    assert np.mean(translations, 0) == pytest.approx([0, 0, 0], abs=1e-3)
    assert sum(camera.time_offset for camera in refined.rig.cameras.values()) == pytest.approx(0, abs=1e-3)
    assert all(camera.disagreement_after < camera.disagreement_before for camera in refined.rig.cameras.values())
    assert scene.compute_vehicle_metrics(refined.tracks)["MOTA"] >= 88
    assert scene.compute_vehicle_metrics(unrefined.tracks)["MOTA"] < 88


@pytest.mark.parametrize("rotation_degrees", [1.5, 8])
def test_displaced_camera_is_reported_and_corrected(simulate_scene, rotation_degrees):
    scene = simulate_scene(seed=12, knocked=rotation_degrees, drift=0.2, vulnerable=0)
    rig = scene.run_tracker().rig
    assert [camera_id for camera_id, camera in rig.cameras.items() if camera.knocked] == ["cam0"]
    assert compute_rig_errors(scene, rig)[0].max() < 0.3


def test_estimated_occluders_overlap_true_occluders(simulate_scene):
    cameras = simulate_scene(seed=13, seconds=20, occluders="marked").intersection.cameras
    rig = simulate_scene(seed=13, seconds=20, occluders="unmarked").run_tracker().rig
    estimated_occluders = np.array([decode(rig.cameras[camera.id].occluders) for camera in cameras])
    true_occluders = np.array([np.array(PIL.Image.open(camera.occluders)) > 0 for camera in cameras])
    assert estimated_occluders.sum() > 1000
    assert true_occluders[estimated_occluders].mean() > 0.6


@pytest.mark.parametrize("seed", range(12))
def test_random_masks_at_any_frame_rate_give_finite_gapless_tracks(default_scene, seed):
    rng = np.random.default_rng(seed)
    frame_count = rng.choice([1, 2, 3, 7, 25])
    fps = rng.choice([0.5, 2, 5, 10, 12.5, 60])
    masks = {}
    for camera in default_scene.intersection.cameras:
        retained_fraction = rng.choice([0, 0.3, 1, 1])
        noise = np.zeros(camera.image_size[::-1], bool)
        masks[camera.id] = [
            mask
            for mask in default_scene.masks[camera.id]
            if mask.frame < frame_count and rng.random() < retained_fraction
        ]
        for mask_id, (y, x) in enumerate(rng.integers(-50, noise.shape, (6, 2)), 1000):
            noise[max(y, 0) : y + rng.choice([1, 60, 900]), max(x, 0) : x + rng.choice([1, 80, 900])] ^= True
            category = rng.choice(CATEGORIES)
            rle = encode(noise)
            masks[camera.id] += [Mask(frame, mask_id, category, rle) for frame in range(rng.integers(frame_count + 1))]
    recording = default_scene.recording.model_copy(update={"fps": fps})
    windows = WindowSettings(seconds=2, overlap=1)
    _, tracks, observations, _ = track_recording(default_scene.intersection, recording, masks, windows=windows)
    for values in (tracks.corners(), tracks.speed, tracks.confidence, observations.agreement):
        assert np.isfinite(values).all()
    assert_frames_are_consecutive(tracks)
    observation_keys = set(zip(observations.track_id, observations.frame, strict=True))
    assert observation_keys <= set(zip(tracks.track_id, tracks.frame, strict=True))


@pytest.mark.parametrize("phases", [(1, 1, 1, 1), (0, 1, 0, 1)])
def test_views_at_half_frame_rate_are_tracked_in_any_phase(default_scene, phases):
    half_rate_masks = {
        camera_id: [mask for mask in masks if mask.frame % 2 == phase or mask.frame == 0]
        for (camera_id, masks), phase in zip(default_scene.masks.items(), phases, strict=True)
    }
    assert default_scene.compute_vehicle_metrics(default_scene.run_tracker(half_rate_masks).tracks)["MOTA"] >= 88


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_masks_outside_fisheye_image_circle_are_ignored(simulate_scene):
    scene = simulate_scene(seed=7, seconds=4, mount="fisheye", image_size=(1600, 640))
    settings = TrackingSettings(refine_rig=False, learn_occluders=False)
    timestamp_overlay = np.zeros((640, 1600), bool)
    timestamp_overlay[10:40, 10:90] = True
    assert np.isnan(scene.intersection.cameras[0].calibration().rays(np.array([90.0, 40.0]))).all()
    overlay_masks = [Mask(frame, 10**6, "car", encode(timestamp_overlay)) for frame in range(40)]
    masks_with_overlay = {camera_id: masks + overlay_masks for camera_id, masks in scene.masks.items()}
    expected = scene.run_tracker(settings=settings).tracks
    actual = scene.run_tracker(masks_with_overlay, settings=settings).tracks
    assert len(expected) > 100
    np.testing.assert_equal(actual.columns(), expected.columns())


def test_masks_for_unknown_view_are_rejected(default_scene):
    with pytest.raises(InputError, match=r"\['north'\].*'r0'.*\['cam0'"):
        track_recording(default_scene.intersection, default_scene.recording, {"north": []})


def test_recording_without_calibrated_camera_is_rejected(default_scene):
    cameras = [camera.model_copy(update={"world_to_camera": None}) for camera in default_scene.intersection.cameras]
    intersection = default_scene.intersection.model_copy(update={"cameras": cameras})
    with pytest.raises(InputError, match="world_to_camera"):
        track_recording(intersection, default_scene.recording, default_scene.masks)
