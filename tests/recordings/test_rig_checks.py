import json
import re
from contextlib import nullcontext
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from rise_ray.formats.masks import boxes, read_masks, write_masks
from rise_ray.inputs import InputError
from rise_ray.pipeline.preflight import check_recordings
from rise_ray.recordings.agreement import Sightings, check_views
from rise_ray.recordings.clocks import clock_warnings
from rise_ray.recordings.manifest import Camera, Intersection, Manifest, Recording, read_manifest
from rise_ray.recordings.plausibility import check_rig
from rise_ray.simulation.layout import IntersectionLayout
from rise_ray.simulation.rig import mount_cameras
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings

FLIP = np.diag([1, -1, -1, 1])


def shift(*offset):
    return np.eye(4) - np.outer([*offset, 0], [0, 0, 0, 1])


def check(seed, mount="corners", change=lambda pose: pose, scale=1.0, centre=(0, 0), ground_z=0):
    rng, settings = np.random.default_rng(seed), SceneSettings(mount=mount, drift=1, cameras=2 + seed % 7)
    cameras = [
        Camera(
            id=camera.id,
            image_size=settings.image_size,
            lens=camera.true_calibration.lens,
            intrinsics=(camera.true_calibration.intrinsics * np.r_[np.broadcast_to(scale, 2), 1][:, None]).tolist(),
            distortion=camera.true_calibration.distortion.tolist(),
            world_to_camera=[*change(camera.manifest_pose)[:3].tolist(), [0, 0, 0, 1]],
        )
        for camera in mount_cameras(IntersectionLayout.sample_layout(settings, rng), settings, rng)
    ]
    region = {axis: (middle - 40, middle + 40) for axis, middle in zip("xy", centre, strict=True)}
    recordings = [{"id": "r", "fps": 5, "views": {"cam0": {"masks": "m"}}}]
    site = Intersection(id="s", region=region, ground_z=ground_z, cameras=cameras, recordings=recordings)
    return check_rig(site, cameras)


@pytest.mark.parametrize("mount", ["corners", "masts", "fisheye"])
def test_right_rigs_get_no_warning(mount):
    portrait = np.array([[0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    for seed in range(7):
        assert check(seed, mount) == []
        assert check(seed, mount, lambda pose: portrait @ pose) == []
        assert check(seed, mount, lambda pose: pose @ shift(6e5, 5e6, 512), centre=(6e5, 5e6), ground_z=512) == []


@pytest.mark.parametrize("name", ["roundabout", "tracking/masts", "tracking/tee", "tracking/drifted"])
def test_outside_rigs_get_no_warning(shared, name):
    assert check_recordings(read_manifest(f"{shared}/{name}/manifest.yaml")) == []


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"change": np.linalg.inv}, "map the camera to the world"),
        ({"change": lambda pose: pose @ FLIP}, "z seems to point down"),
        ({"change": lambda pose: FLIP @ pose}, "y up and z backward"),
        ({"change": lambda pose: pose * [1, 1, 1, 1000]}, "millimetres"),
        ({"change": lambda pose: pose * [1, 1, 1, 100]}, "centimetres"),
        ({"change": lambda pose: pose @ shift(0, 0, 512)}, r"ground_z seems forgotten.* about 51\d"),
        ({"change": lambda pose: pose @ shift(0, 0, -10)}, "ground_z seems forgotten"),
        ({"scale": 1.5}, r"another resolution, about 1[89]\d\d x 1\d\d\d"),
        ({"scale": 0.5}, "another resolution"),
        ({"scale": (720 / 1280, 1280 / 720)}, "rotation metadata"),
    ],
)
def test_a_misread_convention_is_named(fault, cause):
    # Inverted, a camera that looks down is still plausible, and only its pictures or masks tell.
    mounts = ["corners", "masts"] if "map the camera" in cause else ["corners", "masts", "fisheye"]
    for seed, mount in product(range(1, 6), mounts):
        with pytest.raises(InputError) as caught:
            check(seed, mount, **fault)
        lines = str(caught.value).splitlines()
        assert sum(bool(re.search(f"camera 'cam.*{cause}", line)) for line in lines) > len(lines) / 2


@pytest.mark.parametrize(("centre", "right"), [((800, 450), False), ((1024, 768), False), ((1115, 607), True)])
def test_a_principal_point_at_the_centre_of_a_common_size_tells_a_nearer_resolution(centre, right):
    intrinsics, pose = [[900, 0, centre[0]], [0, 900, centre[1]], [0, 0, 1]], FLIP @ shift(0, 0, 9)
    camera = Camera(id="a", image_size=(1920, 1080), intrinsics=intrinsics, world_to_camera=pose.tolist())
    recordings = [{"id": "r", "fps": 5, "views": {"a": {"masks": "m"}}}]
    site = Intersection(id="s", region={"x": (-9, 9), "y": (-9, 9)}, cameras=[camera], recordings=recordings)
    with nullcontext() if right else pytest.raises(InputError, match="another resolution"):
        assert check_rig(site, [camera, camera.model_copy(update={"id": "b"})]) == []


def test_views_that_miss_the_region_or_each_other():
    with pytest.raises(InputError, match="no camera shows any of it"):
        check(0, centre=(0, 0), change=lambda pose: pose @ shift(*(500 * pose[2, :2]), 0))
    warnings = check(0, change=lambda pose: pose @ shift(*(60 * pose[2, :2]), 0))
    assert warnings[-1].startswith("cameras 'cam0', 'cam1' do not overlap")


def test_one_inverted_camera_that_is_still_upright_is_named():
    pose = np.array([[1, 0, 0, 0], [0, -0.28, -0.96, 0], [0, 0.96, -0.28, 30], [0, 0, 0, 1]])  # looks at the origin
    optics = {"image_size": (1280, 720), "intrinsics": [[900, 0, 640], [0, 900, 360], [0, 0, 1]]}
    cameras = [
        Camera(id=name, world_to_camera=given.tolist(), **optics)
        for name, given in (("a", pose), ("b", np.linalg.inv(pose @ np.diag([-1, -1, 1, 1]))))
    ]
    recordings = [{"id": "r", "fps": 5, "views": {"a": {"masks": "m"}}}]
    site = Intersection(id="s", region={"x": (-40, 40), "y": (-40, 40)}, cameras=cameras, recordings=recordings)
    assert re.fullmatch("camera 'b' is 30 m up .* invert it", check_rig(site, cameras)[0])
    assert check_rig(site, cameras[:1]) == []


def filmed(folder, **changes):
    settings = SceneSettings(fps=5, cameras=3, image_size=(640, 360), video=False, drift=0.3, **changes)
    site = read_manifest(write_scene(settings, str(folder))).intersections[0]
    masks = {name: list(read_masks(view.masks)) for name, view in site.recordings[0].views.items()}
    return site, {name: Sightings(np.array([m.frame for m in own]), boxes(own)) for name, own in masks.items()}


@pytest.fixture(scope="module")
def traffic(tmp_path_factory):
    return filmed(tmp_path_factory.mktemp("scene"), seconds=30)


def test_views_that_agree_or_are_too_short_get_no_warning(traffic):
    site, seen = traffic
    assert check_views(site, site.recordings[0], seen) == []
    short = {name: Sightings(s.frames[s.frames < 20], s.boxes[s.frames < 20]) for name, s in seen.items()}
    assert check_views(site, site.recordings[0], short | {"cam0": short["cam1"]}) == []


@pytest.mark.parametrize("frames", [-50, -4, 17, 48])
def test_a_wrong_clock_is_found_from_the_traffic(traffic, frames):
    site, seen = traffic
    recording = Recording(id="r", fps=5, views={name: {"video": "v", "offset": 1.0} for name in seen})
    moved = seen["cam1"].frames + frames
    (warning,) = check_views(
        site, recording, seen | {"cam1": Sightings(moved[moved >= 0], seen["cam1"].boxes[moved >= 0])}
    )
    assert "'cam1'" in warning
    assert float(warning.rpartition("set its offset to ")[2]) == pytest.approx(1 - frames / 5, abs=0.21)


@pytest.mark.parametrize(
    ("lag", "pictures", "advice"),
    [
        (2, True, "set its offset to 2.0, and renumber .*: \\+10 in 'b'$"),
        (-2, True, "set its offset to -2.0, and renumber .*: \\+10 in 'a'$"),
        (-2, False, "-2.0 s: renumber .*: \\+10 in 'a'$"),
    ],
)
def test_imported_masks_are_renumbered_from_the_view_that_then_starts_first(tmp_path, stamps, lag, pictures, advice):
    view = {"masks": "m"} | ({"video": stamps.video(tmp_path / "a.mp4", range(5))} if pictures else {})
    (warning,) = clock_warnings(Recording(id="r", fps=5, views={"a": view, "b": view}), {"a": 0.1, "b": lag})
    assert re.search(f"view 'b' .*{advice}", warning)


def test_a_wrong_ground_that_leaves_the_cameras_plausible_is_found_from_the_masks(traffic):
    site, seen = traffic
    with pytest.raises(InputError, match=r"ground_z is -18, .* at z = -?0\.[0-3]"):
        check_views(site.model_copy(update={"ground_z": -18}), site.recordings[0], seen)
    (warning,) = check_views(site.model_copy(update={"ground_z": -1}), site.recordings[0], seen)  # and of no clock
    assert warning.startswith("ground_z is -1,")


def test_the_check_finds_a_clock_in_masks_of_any_order_and_warns_of_an_empty_file(traffic, tmp_path):
    site, path = traffic[0].model_copy(deep=True), str(tmp_path / "late.jsonl")
    views = site.recordings[0].views
    late = [replace(mask, frame=mask.frame + 50) for mask in read_masks(views["cam1"].masks)]
    views["cam1"] = views["cam1"].model_copy(update={"masks": path})
    write_masks(path, sorted([*late, replace(late[0], frame=9999)], key=lambda mask: (mask.id, mask.frame)))
    (warning,) = check_recordings(Manifest(intersections=[site]))
    assert re.search(r"'cam1' is (9\.9|10\.[01]) s ahead", warning)
    write_masks(path, [])
    assert check_recordings(Manifest(intersections=[site])) == [
        f"{path}: holds no masks, so camera 'cam1' sees no road user"
    ]


def test_swapped_views_are_named(traffic):
    site, seen = traffic
    with pytest.raises(InputError, match="'cam0' and 'cam2' seem swapped"):
        check_views(site, site.recordings[0], seen | {"cam0": seen["cam2"], "cam2": seen["cam0"]})


def test_inverted_fisheye_poses_are_found_from_the_masks(tmp_path):
    site, seen = filmed(tmp_path, mount="fisheye", seconds=20, lanes=1)
    poses = [np.linalg.inv(camera.world_to_camera) for camera in site.cameras]
    cameras = [c.model_copy(update={"world_to_camera": p.tolist()}) for c, p in zip(site.cameras, poses, strict=True)]
    with pytest.raises(InputError, match=r"'cam0', 'cam1', 'cam2': by the masks, .* invert it"):
        check_views(site.model_copy(update={"cameras": cameras}), site.recordings[0], seen)


def assert_pictures_tell(path):
    manifest = read_manifest(path)
    assert check_recordings(manifest) == []
    (site,) = manifest.intersections
    names, views = [camera.id for camera in site.cameras], site.recordings[0].views
    for wrong in (names, names[1:2]):
        poses = {c.id: [*np.linalg.inv(c.world_to_camera)[:3].tolist(), [0, 0, 0, 1]] for c in site.cameras}
        cameras = [c.model_copy(update={"world_to_camera": poses[c.id]}) if c.id in wrong else c for c in site.cameras]
        with pytest.raises(InputError, match=f"camera {str(wrong)[1:-1]}: by the pictures, .* invert it"):
            check_recordings(Manifest(intersections=[site.model_copy(update={"cameras": cameras})]))
    views[names[0]], views[names[1]] = views[names[1]], views[names[0]]
    with pytest.raises(InputError, match=f"{names[0]!r} and {names[1]!r} seem swapped, since each one's pictures"):
        check_recordings(manifest)


def test_inverted_or_swapped_downward_cameras_are_found_from_one_picture_each(tmp_path):
    settings = SceneSettings(mount="fisheye", seed=1, seconds=0.1, image_size=(320, 320), drift=1)
    assert_pictures_tell(write_scene(settings, str(tmp_path)))


def test_so_are_those_of_the_real_roundabout(shared):
    assert_pictures_tell(f"{shared}/roundabout/short.yaml")


def test_masks_numbered_at_another_rate_are_found_without_a_calibration(tmp_path, stamps):
    dot = {"id": 1, "category": "car", "segmentation": {"size": [64, 96], "counts": [9, 1, 64 * 96 - 10]}}
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps(dot | {"frame": frame}) for frame in range(50)))
    view = {"video": stamps.video(tmp_path / "a.mp4", range(50)), "masks": f"{tmp_path}/a.jsonl"}
    site = Intersection(
        id="s", cameras=[Camera(id="a", image_size=(96, 64))], recordings=[Recording(id="r", fps=5, views={"a": view})]
    )
    with pytest.raises(InputError, match="has masks at 10 s, but the pictures end at 2"):
        check_recordings(Manifest(intersections=[site]))


def test_hours_between_a_patterns_files_are_named_until_they_are_cut_out(tmp_path, stamps):
    for hour in ("08", "17"):
        stamps.video(tmp_path / f"{hour}.mp4", range(50))

    def warnings(**cut):
        recording = Recording(id="r", fps=5, views={"a": {"video": f"{tmp_path}/*.mp4", "time_format": "%H"}}, **cut)
        site = Intersection(id="s", cameras=[Camera(id="a", image_size=(96, 64))], recordings=[recording])
        return check_recordings(Manifest(intersections=[site]))

    (warning,) = warnings()
    assert re.search("540 minutes.*`end: 3`.*`start: 32400`", warning)
    assert warnings(end=3) == warnings(start=32400) == []
