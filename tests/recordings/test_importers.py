"""Each format is written from one known camera, the way that its publisher's own code reads it."""

import json
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest
import yaml
from scipy.spatial.transform import Rotation

from rise_ray.inputs import InputError
from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.importers.reader import read_calibrations
from rise_ray.recordings.manifest import read_manifest
from rise_ray.recordings.starter import write_starter
from rise_ray.recordings.timeline import Timeline
from rise_ray.storage import files

K = np.array([[90.0, 0, 47], [0, 95, 33], [0, 0, 1]])
D = np.array([-0.1, 0.01, 0.001, 0.002, 0])
POINTS = np.random.default_rng(0).uniform((-5, -5, 0), (5, 5, 2), (20, 3))


def rigid(degrees, translation):
    return np.vstack([np.c_[Rotation.from_euler("zxz", degrees, degrees=True).as_matrix(), translation], [0, 0, 0, 1]])


POSE, LIDAR = rigid([30, 105, 2], [1, -1, 30]), rigid([70, 1, 2], [4, 5, 6])
R, T = POSE[:3, :3], POSE[:3, 3:].copy()
CAMERA = np.linalg.inv(POSE)


def save(path, content):
    files.write_bytes(str(path), (content if isinstance(content, str) else json.dumps(content, default=list)).encode())
    return str(path)


def storage(path, **entries):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    file = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in entries.items():
        file.write(name, value)
    file.release()
    return str(path)


def row(values):
    return " ".join(map(str, np.ravel(values)))


def assert_is_the_camera(path, distortion=(0, 0, 0, 0)):
    (found,) = read_calibrations(path)
    coefficients = np.empty(0) if found.distortion is None else found.distortion
    ours = Calibration((96, 64), "pinhole", found.intrinsics, coefficients, found.world_to_camera)
    expected = cv2.projectPoints(POINTS, cv2.Rodrigues(R)[0], T, K, np.array(distortion, float))[0][:, 0]
    assert ours.project(POINTS)[0] == pytest.approx(expected, abs=1e-4)
    assert found.world_to_camera[3].tolist() == [0, 0, 0, 1]
    return found


@pytest.mark.parametrize("extension", ["yml", "xml", "json"])
@pytest.mark.parametrize("placed", [{"rvec": cv2.Rodrigues(R)[0], "tvec": T}, {"R": R, "T": T.T}, {"extrinsic": POSE}])
def test_opencv(tmp_path, extension, placed):
    path = storage(
        tmp_path / f"a.{extension}", cameraMatrix=K, dist_coeffs=D, image_width=96, image_height=64, **placed
    )
    assert assert_is_the_camera(path, D).image_size == (96, 64)


def test_ros_camera_info_has_a_lens_and_no_pose(tmp_path):
    info = {"camera_matrix": {"data": K.ravel().tolist()}, "distortion_model": "equidistant"}
    (found,) = read_calibrations(save(tmp_path / "a.yaml", yaml.dump(info | {"projection_matrix": {"data": [1] * 12}})))
    assert (found.lens, found.world_to_camera, found.intrinsics.tolist()) == ("fisheye", None, K.tolist())


@pytest.mark.parametrize("scale", [1, -0.003])
def test_a_bare_projection_matrix_of_any_scale(tmp_path, scale):
    projection = scale * K @ POSE[:3]
    assert_is_the_camera(save(tmp_path / "a.txt", "\ufeff# P\r\n" + "\r\n".join(map(row, projection))))
    assert assert_is_the_camera(save(tmp_path / "a.json", projection)).intrinsics == pytest.approx(K)


@pytest.mark.parametrize("names", [("R0_rect:", "Tr_velo_to_cam:"), ("R_rect", "Tr_velo_cam")])
def test_kitti(tmp_path, names):
    rectify, baseline = rigid([1, 2, 3], [0, 0, 0]), rigid([0, 0, 0], [0.06, 0, 0.01])
    to_camera = np.linalg.inv(baseline @ rectify) @ POSE
    lines = ["P0: " + row(np.eye(4)[:3]), "P2: " + row(K @ baseline[:3])]
    lines += [f"{names[0]} {row(rectify[:3, :3])}", f"{names[1]} {row(to_camera[:3])}"]
    assert_is_the_camera(save(tmp_path / "0.txt", "\n".join(lines)))


def test_kittis_raw_and_odometry_files(tmp_path):
    rectify, projection = rigid([1, 2, 3], [0, 0, 0]), row(K @ np.eye(4)[:3])
    to_camera = np.linalg.inv(rectify) @ POSE
    lidar = f"calib_time: 15-Mar-2012 11:37:16\nR: {row(to_camera[:3, :3])}\nT: {row(to_camera[:3, 3])}"
    assert read_calibrations(save(tmp_path / "calib_velo_to_cam.txt", lidar)) == []
    cameras = f"R_rect_00: {row(rectify[:3, :3])}\nS_rect_02: 9.6e+01 6.4e+01\nP_rect_02: {projection}"
    assert assert_is_the_camera(save(tmp_path / "calib_cam_to_cam.txt", cameras)).image_size == (96, 64)
    assert_is_the_camera(save(tmp_path / "calib.txt", f"P2: {projection}\nTr: {row(POSE[:3])}"))


def test_rope3d(tmp_path):
    path = save(tmp_path / "calib/a.txt", "P2: " + row(K @ np.eye(4)[:3]))
    save(tmp_path / "denorm/a.txt", row(CAMERA[2]))
    (alone,) = read_calibrations(path)
    assert np.linalg.inv(alone.world_to_camera)[2] == pytest.approx(CAMERA[2])
    assert np.linalg.det(alone.world_to_camera) == pytest.approx(1)
    rotation = dict(zip("xyzw", Rotation.from_matrix(R.T).as_quat().tolist(), strict=True))
    transform = {"rotation": rotation, "translation": dict(zip("xyz", CAMERA[:3, 3].tolist(), strict=True))}
    save(tmp_path / "extrinsics/a.yaml", yaml.dump({"transform": transform}))
    assert assert_is_the_camera(path).ground_z == pytest.approx(0)


def test_dair_keeps_a_rotation_that_is_not_orthonormal(tmp_path):
    lidar = LIDAR @ np.diag([1, 0.9, 1.1, 1])
    path = save(tmp_path / "camera_intrinsic/0.json", {"cam_K": K.ravel(), "cam_D": D, "width": 96, "height": 64})
    for name, transform in (("camera", POSE @ lidar), ("world", lidar)):
        content = {"rotation": transform[:3, :3], "translation": transform[:3, 3:]}
        assert read_calibrations(save(tmp_path / f"virtuallidar_to_{name}/0.json", content)) == []
    assert_is_the_camera(path)


def test_a_v2x_seq_folder_gives_its_roadside_cameras_their_frames_and_their_ground(tmp_path):
    lidar = rigid([70, 0, 0], [3000, 2000, 21])
    car = {"3d_location": {"x": "9", "y": "2", "z": "-0.7"}, "3d_dimensions": {"h": "1.6"}}
    for side, turn in (("cam1", 0), ("cam2", 40), ("vehicle-side", 9)):
        poses = {"virtuallidar_to_camera": POSE @ rigid([turn, 0, 0], [0, 0, 0]), "virtuallidar_to_world": lidar}
        (tmp_path / side / "image").mkdir(parents=True)
        for name in (f"{number:06d}" for number in range(1, 11)):
            save(tmp_path / f"{side}/calib/camera_intrinsic/{name}.json", {"cam_K": K.ravel()})
            for kind, given in ({"lidar_to_camera": POSE} if side == "vehicle-side" else poses).items():
                content = {"rotation": given[:3, :3], "translation": given[:3, 3:]}
                save(tmp_path / f"{side}/calib/{kind}/{name}.json", content)
            if side != "vehicle-side":
                save(tmp_path / f"{side}/label/camera/{name}.json", [car])
                PIL.Image.new("RGB", (96, 64)).save(tmp_path / f"{side}/image/{name}.jpg")
    starter = write_starter(str(tmp_path))
    (site,) = read_manifest(starter.path).intersections
    assert [camera.id for camera in site.cameras] == ["cam1", "cam2"]
    assert np.array(site.cameras[0].world_to_camera) == pytest.approx(POSE @ np.linalg.inv(lidar))
    assert site.ground_z == 19.5
    assert Timeline.open(site.recordings[0]).frames == range(10)
    assert ["frame_rate is a guess" in task for task in starter.to_do] == [True, True]


def test_a_high_camera_with_no_stated_ground_is_not_silently_put_on_a_tower(tmp_path, stamps):
    storage(tmp_path / "a.yml", K=K, extrinsic=POSE @ rigid([0, 0, 0], [0, 0, CAMERA[2, 3] - 28]))
    site, (task,) = start(tmp_path, stamps, "a.mp4")
    assert (site.ground_z, task.partition(",")[0]) == (21, "ground_z is a guess")


@pytest.mark.parametrize("sequence", [None, "XYZ", "ZXZ"])
def test_openlabel_euler_angles_are_those_of_the_reference_library(tmp_path, sequence):
    utils = pytest.importorskip("vcd.utils", reason="needs `pip install --no-deps vcd`")
    placed = {"euler_angles": [0.3, -1.1, 2], "translation": [1, 2, 3]} | ({"sequence": sequence} if sequence else {})
    tree = {
        "coordinate_systems": {"a": {"parent": "map", "pose_wrt_parent": placed}},
        "streams": {"a": {"stream_properties": {"intrinsics_pinhole": {"camera_matrix": np.c_[K, [0, 0, 0]]}}}},
    }
    (found,) = read_calibrations(save(tmp_path / "a.json", {"openlabel": tree}))
    rotation = utils.euler2R(placed["euler_angles"], utils.EulerSeq[sequence or "ZYX"])
    assert np.linalg.inv(found.world_to_camera)[:3] == pytest.approx(np.c_[rotation, [1, 2, 3]])


def test_openlabel_poses_map_each_child_to_its_parent(tmp_path):
    mast = {"quaternion": Rotation.from_matrix(LIDAR[:3, :3]).as_quat(), "translation": LIDAR[:3, 3]}
    systems = {
        "map": {"parent": ""},
        "mast": {"parent": "map", "pose_wrt_parent": mast},
        "north": {"parent": "mast", "pose_wrt_parent": {"matrix4x4": np.linalg.inv(POSE @ LIDAR).ravel()}},
    }
    optics = {"camera_matrix_3x4": np.c_[K, [0, 0, 0]].ravel(), "distortion_coeffs_1xN": D}
    streams = {"north": {"stream_properties": {"intrinsics_pinhole": optics}}, "lidar": {"type": "lidar"}}
    path = save(tmp_path / "a.json", {"openlabel": {"coordinate_systems": systems, "streams": streams}})
    assert assert_is_the_camera(path, D).name == "north"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "P2: 1 2 3", "not a usable calibration"),
        ("a.txt", row(np.zeros(12)), "not a usable calibration"),
        ("a.xml", "<?xml version='1.0'?>\n<opencv_storage><K", "OpenCV cannot read it"),
        ("a.json", '{"intrinsic_camera_matrix": []}', "lacks 'image_width'"),
        ("a.yaml", f"K: {K.tolist()}\nD: {[1] * 14}", "thin-prism"),
        ("a.yaml", f"K: {K.tolist()}\ndistortion_model: omni", "lens model is 'omni'"),
    ],
)
def test_an_unusable_calibration_is_named(tmp_path, name, text, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_calibrations(save(tmp_path / name, text))


def test_tumtrafs_cuboids_land_where_its_own_projection_puts_them(shared, tmp_path):
    for name in files.listing(f"{shared}/tumtraf"):
        files.write_bytes(f"{tmp_path}/{name}", (shared / "tumtraf" / name).read_bytes())
    labels = json.loads(next(tmp_path.glob("frames/*.json")).read_text())["openlabel"]
    centres = np.array([one["object_data"]["cuboid"]["val"][:3] for one in labels["frames"]["0"]["objects"].values()])
    for pixels in (0.01, 10):  # from the OpenLABEL file, and then from the camera files alone
        site = read_manifest(write_starter(str(tmp_path)).path).intersections[0]
        assert site.ground_z == pytest.approx(-7.5, abs=1)
        for name in labels["streams"]:
            projection = labels["streams"][name]["stream_properties"]["intrinsics_pinhole"]["camera_matrix_3x4"]
            placed = np.reshape(labels["coordinate_systems"][name]["pose_wrt_parent"]["matrix4x4"], (4, 4))
            theirs = np.c_[centres, np.ones(len(centres))] @ (projection @ placed).T
            ours, inside = site.camera(name).calibration().project(centres)
            assert inside.sum() == 7
            assert ours[inside] == pytest.approx((theirs[:, :2] / theirs[:, 2:])[inside], abs=pixels)
        assert set(Timeline.open(site.recordings[0]).views) == set(labels["streams"])
        for path in (tmp_path / "manifest.yaml", *tmp_path.glob("frames/*.json")):
            path.unlink()


def calibrate(path, turn=0, scale=1):
    placed = POSE @ rigid([turn, 0, 0], [0, 0, 0])
    intrinsics = [[scale, 0, (scale - 1) / 2], [0, scale, (scale - 1) / 2], [0, 0, 1]] @ K
    storage(path, K=intrinsics, D=D, extrinsic=placed, image_width=96 * scale, image_height=64 * scale)


def start(folder, stamps, *videos):
    for name in videos:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        stamps.video(folder / name, range(5))
    starter = write_starter(str(folder))
    return read_manifest(starter.path).intersections[0], starter.to_do


def test_a_starter_manifest_is_ready_to_run(tmp_path, stamps):
    calibrate(tmp_path / "calib/Camera1.yml")
    storage(tmp_path / "calib/intr_é: #no.xml", K=K, D=D)
    storage(tmp_path / "calib/extr_é: #no.xml", extrinsic=POSE @ rigid([90, 0, 0], [0, 0, 0]))
    save(tmp_path / "notes.txt", "recorded in May")
    site, to_do = start(tmp_path, stamps, "cam_01.mp4", "é: #no.mkv")
    assert to_do == []
    assert [camera.id for camera in site.cameras] == ["cam_01", "é: #no"]
    assert np.array(site.cameras[0].world_to_camera) == pytest.approx(POSE)
    assert np.abs(site.region.centre).max() < 20
    assert Timeline.open(site.recordings[0]).frames == range(3)
    with pytest.raises(InputError, match="is already there"):
        write_starter(str(tmp_path))


def test_a_starter_manifest_says_what_is_left(tmp_path, stamps):
    calibrate(tmp_path / "a.yml", scale=2)
    storage(tmp_path / "b.yml", K=K, D=D[:4])
    calibrate(tmp_path / "d.yml", turn=90)
    save(tmp_path / "e.txt", "P2: 1")
    site, to_do = start(tmp_path, stamps, "a.mp4", "b.mp4", "c.mp4")
    assert np.array(site.cameras[0].intrinsics) == pytest.approx(K)
    expected = ["e.txt", "were scaled", "both lenses", "'b': add world_to", "'c': add a calib", "'d': no video"]
    assert all(words in task for words, task in zip(expected, to_do, strict=True))
    assert (tmp_path / "manifest.yaml").read_text().count("# TO DO") == len(expected)


@pytest.mark.parametrize(
    ("videos", "expected"),
    [
        (["a/video.mp4", "b/video.mp4"], {"r0": {"a": 1, "b": 1}}),
        (["a/001.ts", "a/002.ts", "b/part1.ts"], {"r0": {"a": 2, "b": 1}}),
        (["am/cam1.mp4", "am/cam2.mp4", "pm/cam1.mp4"], {"am": {"cam1": 1, "cam2": 1}, "pm": {"cam1": 1}}),
        (["am/a/v.mp4", "am/b/v.mp4", "pm/a/v.mp4", "pm/b/v.mp4"], {"am": {"a": 1, "b": 1}, "pm": {"a": 1, "b": 1}}),
        (["a_20240501_120000.mp4", "a_20240501_120100.mp4", "b_20240501_120003.mp4"], {"r0": {"a": 2, "b": 1}}),
        (["a_part1.mp4", "a_part2.mp4", "b_part1.mp4"], {"r0": {"a": 2, "b": 1}}),
        (["am/cam1.mp4", "am/cam2.mp4", "pm/Cam01.mp4"], {"am": {"cam1": 1, "cam2": 1}, "pm": {"cam1": 1}}),
        (["a/am.mp4", "a/pm.mp4", "b/am.mp4"], {"am": {"a": 1, "b": 1}, "pm": {"a": 1}}),
        (["a AM.mp4", "a PM.mp4", "b AM.mp4"], {"AM": {"a": 1, "b": 1}, "PM": {"a": 1}}),
        (["cam1 2024-05-01.mp4", "cam2 2024-05-01.mp4"], {"r0": {"cam1": 1, "cam2": 1}}),
        (["Bull Run 1.mp4", "Bull Run east.mp4"], {"r0": {"Bull Run 1": 1, "Bull Run east": 1}}),
        (["ch1_20240501120000_20240501120001.mp4", "ch1_20240501120001_20240501120002.mp4"], {"r0": {"ch1": 2}}),
        (["cam_40125873.mp4", "cam_40125874.mp4"], {"r0": {"cam_40125873": 1, "cam_40125874": 1}}),
        (["cam_001.mp4", "cam_002.mp4"], {"r0": {"cam_001": 1, "cam_002": 1}}),
        (["north_001.mp4", "north_002.mp4", "south_001.mp4"], {"r0": {"north": 2, "south": 1}}),
    ],
)
def test_videos_are_grouped_into_cameras_and_recordings(tmp_path, stamps, videos, expected):
    site, _ = start(tmp_path, stamps, *videos)
    lines = {recording.id: Timeline.open(recording) for recording in site.recordings}
    assert {r: {c: len(v.source.videos) for c, v in line.views.items()} for r, line in lines.items()} == expected


def films(folder, stamps, *names):
    content = Path(stamps.video(folder / ".a.mp4", range(5))).read_bytes()
    for name in names:
        files.write_bytes(f"{folder}/{name}", content)


def test_each_junctions_folder_is_an_intersection_with_its_own_calibrations(tmp_path, stamps):
    turns = {"Market St & 5th": 0, "Station Road": 90}
    films(tmp_path, stamps, *(f"{place}/{camera}.MP4" for place in turns for camera in ("North", "South")))
    for place, turn in turns.items():
        calibrate(tmp_path / place / "Calibration/north.yml", turn)
    calibrate(tmp_path / "old/Station Road/south.yml")
    films(tmp_path, stamps, "runs/first/run.json", "runs/first/reports/overlay.mp4")
    starter = write_starter(str(tmp_path))
    assert starter.found == [f"{place}: cameras: North, South; recordings: r0" for place in turns]
    for site in read_manifest(starter.path).intersections:
        assert site.recordings[0].views["South"].video == f"{tmp_path}/{site.id}/South.MP4"
        assert np.array(site.cameras[0].world_to_camera) == pytest.approx(POSE @ rigid([turns[site.id], 0, 0], [0] * 3))
    expected = ["no two of", "south.yml is not used", *(f"{place}: camera 'South': add a calib" for place in turns)]
    assert all(words in task for words, task in zip(expected, starter.to_do, strict=True))


@pytest.mark.parametrize(
    ("folders", "shared", "intersections"),
    [
        (("Junction 1", "Junction 2"), None, 2),
        (("High St/am", "High St/pm", "Mill Lane/am"), None, 2),
        (("High St", "Mill Lane"), {"K": K}, 2),
        (("dry", "wet"), {"K": K, "extrinsic": POSE}, 1),
        (("High St 2024-05-01", "High St 2024-05-02 0800"), None, 1),
        (("High St 8am", "High St Monday PM peak"), None, 1),
        (("day1", "day2"), None, 1),
        (("001", "002"), None, 1),
        (("Northbound", "SE"), None, 1),
    ],
)
def test_folders_are_places_unless_named_by_times_or_calibrated_together(
    tmp_path, stamps, folders, shared, intersections
):
    films(tmp_path, stamps, *(f"{folder}/{camera}.mp4" for folder in folders for camera in "ab"))
    if shared:
        storage(tmp_path / "a.yml", **shared)
    manifest = read_manifest(write_starter(str(tmp_path)).path)
    assert len(manifest.intersections) == intersections
    assert [list(recording.views) for _, recording in manifest.recordings()] == [["a", "b"]] * len(folders)


def test_no_video_is_left_out_silently(tmp_path, stamps):
    films(tmp_path, stamps, "cam1.mp4", "video 1.mp4")
    stamps.video(tmp_path / "raw.h264", range(5))
    tasks = "\n".join(write_starter(str(tmp_path)).to_do)
    assert "video 1.mp4 is not used" in tasks
    assert "raw.h264: has no timestamps" in tasks


def test_masks_join_the_recording_that_their_name_tells(tmp_path, stamps):
    films(tmp_path, stamps, *(f"north {when}{kind}" for when in ("AM", "PM") for kind in (".mp4", " masks.jsonl")))
    (site,) = read_manifest(write_starter(str(tmp_path)).path).intersections
    assert [one.views["north"].masks for one in site.recordings] == [
        f"{tmp_path}/north {when}M masks.jsonl" for when in "AP"
    ]
