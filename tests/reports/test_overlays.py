import os
from dataclasses import replace

import av
import cv2
import numpy as np
import PIL.Image
import pytest

from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.recordings.timeline import Timeline
from rise_ray.reports.check import write_check_pictures
from rise_ray.reports.drawing import crop_around, track_colour
from rise_ray.reports.overlay import busiest_frames, cuboids_at
from rise_ray.reports.summary import RecordingSummary

UNCALIBRATED = {"intrinsics": None, "world_to_camera": None}
NOISE = np.repeat(np.random.default_rng(0).integers(0, 256, (240, 321, 1), np.uint8), 3, 2)
FISHEYE = {"lens": "fisheye", "distortion": (0.1, -0.02, 0, 0)}


def picture(path):
    return np.asarray(PIL.Image.open(path).convert("RGB"))


def video(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def opencv_pixels(camera, pose, points):
    pose, points = np.array(pose, float), np.array(points, float).reshape(-1, 1, 3)
    lens = np.array(camera.intrinsics), np.array(camera.distortion or [0.0] * 4)
    project = cv2.fisheye.projectPoints if camera.lens == "fisheye" else cv2.projectPoints
    return project(points, cv2.Rodrigues(pose[:3, :3])[0], pose[:3, 3].copy(), *lens)[0].reshape(-1, 2)


@pytest.mark.parametrize("lens", [{"distortion": (-0.2, 0.05, 0, 0)}, FISHEYE])
def test_cuboids_are_drawn_with_the_refined_pose_and_clock(junction, lens):
    scene = junction({"top": lens})
    pose = ((1, 0, 0, -1.5), (0, -1, 0, 1), (0, 0, -1, 12), (0, 0, 0, 1))
    scene.refine("top", world_to_camera=pose, time_offset=0.08)
    drawn = picture(scene.report()["overlay.jpg"]).max(2) > 90
    corners = opencv_pixels(scene.site.cameras[0], pose, scene.tracks.corners()[3] + (0.8, 0, 0))
    assert all(drawn[y - 1 : y + 2, x - 1 : x + 2].any() for x, y in corners.round().astype(int))
    columns = np.flatnonzero(drawn[40:230, :318].any(0))
    assert (columns[0], columns[-1]) == pytest.approx((corners[:, 0].min(), corners[:, 0].max()), abs=2)


def test_a_cuboid_moves_along_its_own_track_only(junction):
    one = junction().tracks
    both = Tracks.concat([one, replace(one, track_id=one.track_id + 1, x=-one.x, yaw=np.resize([3.1, -3.1], 6))])
    assert cuboids_at(both, 5, 0.5).x.tolist() == [5.5, -5.5]
    assert cuboids_at(both, 0, 0.5).yaw == pytest.approx([0, np.pi])


def test_the_video_has_every_frame_and_the_tracks_colour(junction):
    scene = junction({"a": {}, "b": FISHEYE, "c": UNCALIBRATED}, picture=np.full_like(NOISE, track_colour(7)))
    path = scene.report()["overlay.mp4"]
    with av.open(path) as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.codec_context.pix_fmt, stream.average_rate) == ("h264", "yuv420p", 10)
    frames = video(path)
    assert (len(frames), frames[0].shape) == (6, (480, 644, 3))
    assert frames[0][220, 250].tolist() == pytest.approx(track_colour(7), abs=5)


def test_heads_and_private_polygons_are_hidden_in_the_still_and_the_video(junction):
    scene = junction({"top": {"private": [[(200, 170), (300, 170), (300, 230), (200, 230)]]}}, picture=NOISE)
    for blur in (True, False):
        paths = scene.report(blur=blur)
        for image in (picture(paths["overlay.jpg"]), *video(paths["overlay.mp4"])):
            head, garden, road = image[45:75, 30:90], image[180:220, 210:290], image[180:220, 130:180]
            assert (head.std() < 20, garden.std() < 5, road.std() > 50) == (blur, True, True)


def test_a_frame_that_a_view_lacks_is_blank_and_shifts_no_other(junction):
    frames = video(junction(picture=np.full_like(NOISE, 255), pictured=[0, 1, 4, 5]).report()["overlay.mp4"])
    assert [frame[200:, 150:].mean() > 200 for frame in frames] == [True, True, False, False, True, True]


def test_no_seconds_leave_a_still_and_no_older_video(junction):
    scene = junction(pictured=[])
    older = scene.report()["overlay.mp4"]
    assert sorted(scene.report(seconds=0)) == ["birds_eye.png", "overlay.jpg", "summary.json"]
    assert not os.path.exists(older)


def test_the_overlay_shows_the_busiest_stretch_at_ten_frames_a_second(junction):
    one = junction().tracks
    parked, passing = replace(one, speed=0 * one.speed), replace(one, frame=one.frame + 100)
    tracks, timeline = Tracks.concat([parked, parked, passing]), Timeline(30, range(300), {})
    assert busiest_frames(timeline, tracks, Observations.empty(), 0.2) == range(100, 106, 3)
    assert busiest_frames(timeline, Tracks.empty(), Observations.empty(), 60) == range(0, 300, 3)


def test_a_crop_holds_its_points_and_stays_in_the_image():
    corner, side = crop_around(np.array([(0.9, 0.1), (1.4, 0.2)]), 0.5)
    assert (corner.tolist(), side, crop_around(np.empty((0, 2)), 0.5)[1]) == ([0.5, 0], 0.5, 1)


def test_the_summary_names_a_knocked_camera_and_measures_its_correction(junction):
    scene = junction({"north": {}, "south": {}})
    turn = cv2.Rodrigues(np.radians([0.0, 3.0, 0.0]))[0]
    pose = np.block([[turn, np.zeros((3, 1))], [np.zeros(3), 1]]) @ scene.rig.cameras["south"].world_to_camera
    facts = {"disagreement_before": 30.0, "disagreement_after": 1.0, "knocked": True}
    scene.refine("south", world_to_camera=tuple(map(tuple, pose.tolist())), **facts)
    summary = RecordingSummary.read(scene.report(notes=["the MWIS hit its node limit"])["summary.json"])
    north, south = (camera.correction for camera in summary.cameras)
    assert (north.turned, south.turned, south.moved, south.disagreement_before) == pytest.approx((0, 3, 0, 30))
    assert (summary.tracks, summary.support) == ({"car": 1}, [0, 0, 6, 0])
    assert (summary.agreement.median, summary.agreement.matching) == (0.8, 5 / 6)
    knocked, note = summary.findings()
    assert ("camera south seems to have been knocked" in knocked, note) == (True, "the MWIS hit its node limit")


def test_an_empty_road_is_reported(junction):
    scene = junction()
    scene.tracks, scene.observations = Tracks.empty(), Observations.empty()
    summary = RecordingSummary.read(scene.report()["summary.json"])
    assert (summary.findings(), summary.agreement, len(summary.pictures)) == (["no road user was tracked"], None, 3)


def test_an_uncalibrated_camera_shows_its_boxes_and_needs_no_tracks_file(junction):
    paths = junction({"top": UNCALIBRATED}).report()
    assert "birds_eye.png" not in paths
    summary = RecordingSummary.read(paths["summary.json"])
    assert (summary.tracks, summary.flat_tracks, summary.findings()) == ({}, 1, [])
    assert picture(paths["overlay.jpg"])[50:190, 100].max(1).min() > 90


@pytest.mark.parametrize("lens", [{}, FISHEYE])
def test_check_pictures_draw_the_grid_where_opencv_projects_it(junction, tmp_path, lens):
    scene = junction({"top": lens, "flat": UNCALIBRATED})
    grid, coverage = write_check_pictures(scene.manifest, str(tmp_path / "pictures"))
    assert (grid, coverage) == tuple(str(tmp_path / "pictures" / "site" / n) for n in ("top.jpg", "coverage.png"))
    camera, drawn = scene.site.cameras[0], picture(grid).max(2) > 90
    pixels = opencv_pixels(camera, camera.world_to_camera, [(5, -2.5, 0), (-2.5, -5, 0), (7.5, -2.5, 0)])
    assert [drawn[y - 1 : y + 2, x - 1 : x + 2].any() for x, y in pixels.round().astype(int)] == [True, True, False]


def test_check_pictures_are_too_soft_to_recognise_anyone(junction, tmp_path):
    large = {"image_size": (1284, 960), "intrinsics": [[800, 0, 640], [0, 800, 480], [0, 0, 1]]}
    scene = junction({"top": large}, picture=np.tile(NOISE, (4, 4, 1)), pictured=[0])
    spreads = [
        picture(write_check_pictures(scene.manifest, str(tmp_path), b)[0])[550:750, 700:900].std() for b in (1, 0)
    ]
    assert spreads[0] < spreads[1] / 2
