"""Tracks as ASAM OpenLABEL 1.0, with the cameras that saw them."""

import json
import posixpath
from typing import Any

import numpy as np

from rise_ray.arrays import groups
from rise_ray.formats.rigs import Rig
from rise_ray.formats.tracks import Tracks
from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.manifest import Intersection, Recording, View
from rise_ray.storage import files

_DIGITS = 4  # of metres and of quaternions: far finer than any track
_CUBOID = "cuboid"


def write_openlabel(path: str, site: Intersection, recording: Recording, rig: Rig, tracks: Tracks) -> None:
    """One recording, in the manifest's coordinates, with the refined poses. It is written a frame at a time."""
    cameras = {name: rig.calibration(site.camera(name)) for name in recording.views if name in rig.cameras}
    world = "world"
    while world in cameras:
        world += "_"
    systems: dict[str, Any] = {world: {"type": "scene_cs", "parent": "", "children": list(cameras)}}
    for name, camera in cameras.items():
        pose = {"matrix4x4": np.linalg.inv(camera.world_to_camera).ravel().tolist()}
        systems[name] = {"type": "sensor_cs", "parent": world, "children": [], "pose_wrt_parent": pose}
    frames = groups(tracks.frame)
    head = {
        "metadata": {"schema_version": "1.0.0", "annotator": "rise-ray", "name": f"{site.id}/{recording.id}"},
        "coordinate_systems": systems,
        "streams": {name: _stream(recording.views[name], camera) for name, camera in cameras.items()},
        "objects": {number: _object(tracks[rows], world) for number, rows in groups(tracks.track_id).items()},
        "frame_intervals": _intervals(list(frames)),
    }
    with files.create(path) as file:
        file.write(f'{{"openlabel": {json.dumps(head)[:-1]}, "frames": {{'.encode())
        for index, (frame, rows) in enumerate(frames.items()):
            file.write(f'{"," * (index > 0)}\n"{frame}": {json.dumps(_frame(tracks[rows], world))}'.encode())
        file.write(b"}}}\n")


def _stream(view: View, camera: Calibration) -> dict[str, Any]:
    uri = posixpath.basename(view.video or view.frames or "")
    return {"type": "camera", "uri": uri, "description": f"{camera.lens} camera", "stream_properties": _optics(camera)}


def _optics(camera: Calibration) -> dict[str, Any]:
    """Each value has its name in the standard and, where that differs, its name in the VCD library too."""
    size = {"width_px": camera.image_size[0], "height_px": camera.image_size[1]}
    if camera.lens == "fisheye":
        (fx, _, cx), (_, fy, cy), _ = camera.intrinsics.tolist()
        lens = camera.distortion.tolist() or [0] * 4
        common = size | {"model": "opencv_fisheye", "focal_length_x": fx, "focal_length_y": fy}
        named = {"center_x_px": cx, "center_y_px": cy, "lens_coeffs": lens}
        return {"intrinsics_fisheye": common | named | {"center_x": cx, "center_y": cy, "lens_coeffs_1xN": lens}}
    matrix = np.c_[camera.intrinsics, np.zeros(3)].ravel().tolist()
    distortion = np.pad(camera.distortion, (0, max(0, 5 - len(camera.distortion)))).tolist()
    standard = {"camera_matrix": matrix, "distortion_coeffs": distortion}
    return {"intrinsics_pinhole": size | standard | {"camera_matrix_3x4": matrix, "distortion_coeffs_1xN": distortion}}


def _object(track: Tracks, world: str) -> dict[str, Any]:
    category, intervals = str(track.category[0]), _intervals(sorted(track.frame.tolist()))
    return {
        "name": f"{category}_{track.track_id[0]}",
        "type": category,
        "coordinate_system": world,
        "frame_intervals": intervals,
        "object_data_pointers": {_CUBOID: {"type": "cuboid", "frame_intervals": intervals}},
    }


def _frame(boxes: Tracks, world: str) -> dict[str, Any]:
    quaternions = np.c_[np.zeros((len(boxes), 2)), np.sin(boxes.yaw / 2), np.cos(boxes.yaw / 2)]
    values = np.c_[boxes.x, boxes.y, boxes.z, quaternions, boxes.length, boxes.width, boxes.height].round(_DIGITS)
    extras = {name: getattr(boxes, name).round(_DIGITS).tolist() for name in ("speed", "views", "confidence")}
    objects = {}
    for row, number in enumerate(boxes.track_id.tolist()):
        attributes = {"num": [{"name": name, "val": column[row]} for name, column in extras.items()]}
        cuboid = {"name": _CUBOID, "val": values[row].tolist(), "coordinate_system": world, "attributes": attributes}
        objects[number] = {"object_data": {"cuboid": [cuboid]}}
    return {"frame_properties": {"timestamp": float(boxes.time[0])}, "objects": objects}


def _intervals(frames: list[int]) -> list[dict[str, int]]:
    runs = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
    return [{"frame_start": int(run[0]), "frame_end": int(run[-1])} for run in runs if len(run)]
