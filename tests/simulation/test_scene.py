import json
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from pycocotools import mask as coco

from rise_ray.formats.masks import boxes, decode, read_masks
from rise_ray.formats.priors import Priors, SignalLog
from rise_ray.formats.runs import check_masks
from rise_ray.formats.tracks import Observations
from rise_ray.recordings.manifest import read_manifest
from rise_ray.recordings.occluders import read_occluders
from rise_ray.recordings.timeline import Timeline
from rise_ray.simulation.demo import get_demo_scenes
from rise_ray.simulation.scene import GroundTruthTracks, write_scene
from rise_ray.simulation.settings import SceneSettings
from rise_ray.storage import files

IMAGE_SIZE = (480, 270)
DEFAULT_SETTINGS = {"seconds": 2, "fps": 5, "cameras": 1, "image_size": IMAGE_SIZE, "video": False, "faults": 0}


def write_small_scene(directory, **settings):
    """Return the scene's intersection and the masks of its first camera."""
    manifest = read_manifest(write_scene(SceneSettings(**DEFAULT_SETTINGS | settings), str(directory)))
    return manifest.intersections[0], list(read_masks(f"{directory}/cam0.masks.jsonl.gz"))


def read_true_tracks(directory):
    return GroundTruthTracks.read(f"{directory}/truth.parquet")


def read_true_observations(directory):
    return Observations.read(f"{directory}/truth_observations.parquet")


def compute_box_areas(corners):
    return np.prod(corners[:, 2:] - corners[:, :2], 1)


@pytest.mark.parametrize("mount", ["corners", "masts", "fisheye"])
def test_exact_masks_fit_projected_ground_truth_cuboids(tmp_path, mount):
    intersection, masks = write_small_scene(
        tmp_path, mount=mount, slope=0.03, origin=(691e3, 5334e3, 512), occluders="none"
    )
    tracks = read_true_tracks(tmp_path)
    observations = read_true_observations(tmp_path)
    box_by_key = {(mask.frame, mask.id): box for mask, box in zip(masks, boxes(masks), strict=True)}
    assert len(observations) == len(masks) == tracks.observable.sum() > 30
    keys = zip(observations.frame, observations.mask_id, strict=True)
    assert np.array_equal([box_by_key[key] for key in keys], observations.boxes())

    pixels, is_in_image = intersection.cameras[0].calibration().project(tracks[tracks.observable].corners())
    is_fully_visible = is_in_image.all(1) & (observations.agreement == 1)
    cuboid_boxes = np.c_[pixels.min(1), pixels.max(1)][is_fully_visible]
    mask_boxes = observations.boxes()[is_fully_visible] - 0.5
    assert ((mask_boxes - cuboid_boxes) * [1, 1, -1, -1] > -2).all()
    assert np.median(compute_box_areas(mask_boxes) / compute_box_areas(cuboid_boxes)) > 0.6


def test_true_rig_has_lower_reprojection_error_than_manifest(tmp_path):
    intersection, _ = write_small_scene(tmp_path, cameras=2, drift=3, knocked=5, occluders="none", fps=10)
    camera = intersection.cameras[0]
    true_camera = json.loads((tmp_path / "truth_rig.json").read_text())["cam0"]
    observations = read_true_observations(tmp_path)
    observations = observations[
        (observations.camera == "cam0") & (observations.agreement == 1) & (observations.category == "car")
    ]
    tracks = read_true_tracks(tmp_path)
    rows = np.searchsorted(tracks.track_id * 100 + tracks.frame, observations.track_id * 100 + observations.frame)
    tracks = tracks[rows]
    velocities = tracks.speed[:, None] * np.c_[np.cos(tracks.yaw), np.sin(tracks.yaw), np.zeros(len(tracks))]

    def compute_error_pixels(world_to_camera, time_offset):
        calibration = replace(camera.calibration(), world_to_camera=np.array(world_to_camera))
        pixels, is_in_image = calibration.project(tracks.corners() + time_offset * velocities[:, None])
        errors = np.abs(pixels[..., 0].mean(1) - (observations.x1 + observations.x2 - 1) / 2)
        return errors[is_in_image.all(1)].mean()

    true_rig_error = compute_error_pixels(true_camera["world_to_camera"], true_camera["time_offset"])
    assert true_rig_error < 1.5
    assert compute_error_pixels(camera.world_to_camera, true_camera["time_offset"]) > 10
    assert compute_error_pixels(true_camera["world_to_camera"], -true_camera["time_offset"]) > true_rig_error


def test_masks_exclude_marked_occluders(tmp_path):
    intersection, occluded_masks = write_small_scene(tmp_path)
    occluder_mask = read_occluders(intersection.cameras[0])
    _, unoccluded_masks = write_small_scene(tmp_path, occluders="none")

    def count_overlap_pixels(masks):
        return sum((decode(mask.segmentation) & occluder_mask).sum() for mask in masks)

    assert count_overlap_pixels(occluded_masks) < count_overlap_pixels(unoccluded_masks) / 2


def find_discrepancies(directory, masks):
    """Return the names of the ways in which `masks` differ from the ground truth in `directory`."""
    observations = read_true_observations(directory)
    detected = observations[observations.mask_id >= 0]
    track_ids_by_mask = defaultdict(set)
    mask_ids_by_track = defaultdict(set)
    for track_id, mask_id in zip(detected.track_id, detected.mask_id, strict=True):
        track_ids_by_mask[mask_id].add(track_id)
        mask_ids_by_track[track_id].add(mask_id)
    row_by_key = {key: row for row, key in enumerate(zip(detected.frame, detected.mask_id, strict=True))}
    matches = [
        (mask, box, row_by_key[mask.frame, mask.id])
        for mask, box in zip(masks, boxes(masks), strict=True)
        if (mask.frame, mask.id) in row_by_key
    ]
    true_boxes = detected.boxes()
    counts = {
        "missing_mask": len(observations) - len(detected),
        "extra_mask": len(masks) - len(detected),
        "id_switch": sum(len(mask_ids) > 1 for mask_ids in mask_ids_by_track.values()),
        "shared_id": sum(len(track_ids) > 1 for track_ids in track_ids_by_mask.values()),
        "wrong_category": sum(mask.category != detected.category[row] for mask, _, row in matches),
        "wrong_box": sum((box != true_boxes[row]).any() for _, box, row in matches),
        "oversized_mask": sum(coco.area(mask.segmentation) > np.prod(IMAGE_SIZE) / 2 for mask in masks),
    }
    return {name for name, count in counts.items() if count > 0}


@pytest.mark.parametrize(
    ("error_kind", "expected"),
    [
        ("edges", {"wrong_box"}),
        ("shadows", {"wrong_box"}),
        ("gaps", {"missing_mask"}),
        ("new_ids", {"id_switch"}),
        ("swaps", {"id_switch", "shared_id", "wrong_category"}),
        ("merges", {"missing_mask", "wrong_box"}),
        ("splits", {"extra_mask", "wrong_box"}),
        ("phantoms", {"extra_mask"}),
        ("categories", {"wrong_category"}),
        ("floods", {"extra_mask", "oversized_mask"}),
    ],
)
def test_injected_error_causes_only_expected_discrepancies(tmp_path, error_kind, expected):
    _, masks = write_small_scene(tmp_path, faults=5, fault_kinds=(error_kind,), seconds=30, fps=2)
    check_masks(masks, IMAGE_SIZE, "masks")
    assert find_discrepancies(tmp_path, masks) == expected


def test_rendered_signal_heads_match_priors_and_signal_log(tmp_path):
    intersection, _ = write_small_scene(tmp_path, video=True, image_size=(1280, 720), seconds=48, fps=0.5, density=0)
    recording = intersection.recordings[0]
    calibration = intersection.cameras[0].calibration()
    signal_log = SignalLog.read(recording.signals)
    state_counts = Counter()
    for frame in Timeline.open(recording).views["cam0"].pictures(range(24)):
        for head in Priors.read(intersection.priors).signal_heads:
            viewing_angle = np.angle((calibration.centre - head.centre)[:2] @ [1, 1j] * np.exp(-1j * head.facing))
            lamp_centres = head.centre + np.outer([0.31, 0, -0.31], [0, 0, head.size[1]])
            pixels, is_in_image = calibration.project(lamp_centres)
            if abs(viewing_angle) < 0.9 and is_in_image.all():
                x, y = pixels.round().astype(int).T
                rendered_state = ["red", "yellow", "green"][frame.image[y, x].max(1).argmax()]
                assert rendered_state == signal_log.at(head.group, np.array([frame.time]))[0]
                state_counts[rendered_state] += 1
    assert len(state_counts) == 3


def test_zero_density_gives_no_masks_or_tracks(tmp_path):
    _, masks = write_small_scene(tmp_path, density=0)
    assert masks == []
    assert len(read_true_tracks(tmp_path)) == 0


def test_equal_settings_give_identical_files_locally_and_on_s3(tmp_path, s3):
    for directory in (tmp_path, s3):
        intersection, _ = write_small_scene(directory, faults=1, video=True)
        assert Timeline.open(intersection.recordings[0]).frames == range(10)
    # The video differs because it is a fragmented MP4 on S3.
    for name in files.listing(s3).keys() - {"cam0.mp4"}:
        assert files.read_bytes(f"{s3}/{name}") == (tmp_path / name).read_bytes()


def test_demo_has_two_training_scenes_and_one_test_scene():
    assert sorted(settings.split for settings in get_demo_scenes()) == ["test", "train", "train"]
