"""Writes a simulated intersection in the pipeline's input formats, together with its ground truth."""

import json
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import PIL.Image
import yaml

from rise_ray.arrays import Bools, Floats, Ints, Texts
from rise_ray.formats.masks import write_masks
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.recordings.manifest import FORMAT_VERSION
from rise_ray.simulation.agents import compute_agent_poses
from rise_ray.simulation.ground_texture import render_ground_texture
from rise_ray.simulation.noisy_segmenter import NoisySegmenter
from rise_ray.simulation.priors import build_priors, build_signal_log
from rise_ray.simulation.rasterizer import compute_pixel_rays
from rise_ray.simulation.rig import MountedCamera, mount_cameras
from rise_ray.simulation.settings import SceneSettings
from rise_ray.simulation.video_renderer import write_video
from rise_ray.simulation.world import RandomStream, SimulatedWorld, create_rng
from rise_ray.storage import files

_RECORDING_ID = "r0"
_REGION_HALF_SIZE_METRES = 40.0  # As in the paper.


@dataclass(frozen=True, kw_only=True)
class GroundTruthTracks(Tracks):
    """The table in truth.parquet."""

    _DTYPES: ClassVar[dict[object, type]] = Tracks._DTYPES | {Bools: np.bool_}

    observable: Bools
    """Whether the agent's visible area in any view is large enough for a mask."""
    route: Texts
    """The agent's movement: left, straight, right, or crossing for a pedestrian."""


def write_scene(settings: SceneSettings, output_directory: str) -> str:
    """Simulate the scene of `settings`, write its files to `output_directory`, and return the manifest's path.

    The manifest is written last, so a scene that has one is complete.
    """
    directory = files.resolve(str(output_directory))
    manifest_path = files.join(directory, "manifest.yaml")
    files.remove(manifest_path)
    world = SimulatedWorld.from_settings(settings)
    origin = np.array(settings.origin)
    cameras = mount_cameras(world.layout, settings, create_rng(settings, RandomStream.CAMERAS))
    ground_texture = render_ground_texture(world.layout) if settings.video else None
    camera_observations = []
    for index, camera in enumerate(cameras):
        rays = compute_pixel_rays(camera.true_calibration)
        path_prefix = files.join(directory, camera.id)
        segmenter = NoisySegmenter(world, camera, rays, settings, create_rng(settings, RandomStream.MASK_ERRORS, index))
        if settings.occluders == "marked":
            with files.create(f"{path_prefix}.occluders.png") as file:
                PIL.Image.fromarray(segmenter.occluder_mask.astype(np.uint8) * 255).save(file, "PNG")
        write_masks(f"{path_prefix}.masks.jsonl.gz", segmenter.generate_masks())
        camera_observations.append(_build_observations(world, camera, np.concatenate(segmenter.truth_rows)))
        if ground_texture is not None:
            write_video(f"{path_prefix}.mp4", world, camera, rays, ground_texture, settings.fps)

    observations = Observations.concat(camera_observations).sorted()
    observations.write(files.join(directory, "truth_observations.parquet"), settings.id, _RECORDING_ID)
    tracks = _build_ground_truth(world, observations, origin)
    tracks.write(files.join(directory, "truth.parquet"), settings.id, _RECORDING_ID)
    rig = {
        camera.id: {
            "world_to_camera": _translate_pose(camera.true_calibration.world_to_camera, origin).tolist(),
            "time_offset": camera.time_offset,
        }
        for camera in cameras
    }
    files.write_bytes(files.join(directory, "truth_rig.json"), json.dumps(rig).encode())
    build_priors(world.layout, world.static_objects.signal_heads, origin).write(files.join(directory, "priors.json"))
    build_signal_log(world.layout, settings.seconds).write(files.join(directory, "signals.csv"))
    manifest = _build_manifest(settings, cameras)
    manifest_text = yaml.safe_dump(manifest, default_flow_style=None, sort_keys=False, allow_unicode=True)
    files.write_bytes(manifest_path, manifest_text.encode())
    return manifest_path


def _build_observations(world: SimulatedWorld, camera: MountedCamera, truth_rows: Ints) -> Observations:
    """Convert `truth_rows` (n, 11), the concatenated `NoisySegmenter.truth_rows` of `camera`."""
    frames, agent_indices, mask_ids, x1, y1, x2, y2, amodal_x1, amodal_y1, amodal_x2, amodal_y2 = truth_rows.T
    return Observations(
        frame=frames,
        camera=np.full(len(frames), camera.id),
        track_id=agent_indices,
        mask_id=mask_ids,
        category=np.array([agent.agent_type.category for agent in world.agents], np.str_)[agent_indices],
        x1=x1,
        y1=y1,
        x2=x2,
        y2=y2,
        agreement=(x2 - x1) * (y2 - y1) / ((amodal_x2 - amodal_x1) * (amodal_y2 - amodal_y1)),
    )


def _build_ground_truth(world: SimulatedWorld, observations: Observations, origin: Floats) -> GroundTruthTracks:
    """Return the cuboids of `world`, translated by `origin` (3,), with view counts from `observations`."""
    poses = compute_agent_poses(world.agents, world.frame_times)
    frame_count = len(world.frame_times)
    length, width, height = np.reshape([agent.size for agent in world.agents], (-1, 3))[poses.agent_index].T
    x, y, z = (world.layout.add_ground_height(np.c_[poses.centre, height / 2]) + origin).T
    observed_rows = np.searchsorted(
        poses.agent_index * frame_count + poses.frame, observations.track_id * frame_count + observations.frame
    )
    view_counts = np.bincount(observed_rows, minlength=len(poses))
    return GroundTruthTracks(
        frame=poses.frame,
        time=world.frame_times[poses.frame],
        track_id=poses.agent_index,
        category=np.array([agent.agent_type.category for agent in world.agents], np.str_)[poses.agent_index],
        x=x,
        y=y,
        z=z,
        length=length,
        width=width,
        height=height,
        yaw=poses.yaw,
        speed=poses.speed,
        views=view_counts,
        confidence=np.ones(len(poses)),
        observable=view_counts > 0,
        route=np.array([agent.route.movement for agent in world.agents], np.str_)[poses.agent_index],
    )


def _translate_pose(world_to_camera: Floats, origin: Floats) -> Floats:
    """Convert `world_to_camera` (4, 4) to world coordinates in which the intersection's centre is at `origin`."""
    translated = world_to_camera.copy()
    translated[:3, 3] -= world_to_camera[:3, :3] @ origin
    return translated


def _build_manifest(settings: SceneSettings, cameras: list[MountedCamera]) -> dict[str, Any]:
    x, y, z = settings.origin
    camera_entries = [
        {
            "id": camera.id,
            "image_size": list(settings.image_size),
            "lens": camera.true_calibration.lens,
            "intrinsics": camera.true_calibration.intrinsics.tolist(),
            "distortion": camera.true_calibration.distortion.tolist(),
            "world_to_camera": _translate_pose(camera.manifest_pose, np.array(settings.origin)).tolist(),
        }
        | ({"occluders": f"{camera.id}.occluders.png"} if settings.occluders == "marked" else {})
        for camera in cameras
    ]
    views = {
        camera.id: {"masks": f"{camera.id}.masks.jsonl.gz"} | ({"video": f"{camera.id}.mp4"} if settings.video else {})
        for camera in cameras
    }
    intersection = {
        "id": settings.id,
        **({"split": settings.split} if settings.split else {}),
        "region": {
            "x": [x - _REGION_HALF_SIZE_METRES, x + _REGION_HALF_SIZE_METRES],
            "y": [y - _REGION_HALF_SIZE_METRES, y + _REGION_HALF_SIZE_METRES],
        },
        "ground_z": z,
        "priors": "priors.json",
        "cameras": camera_entries,
        "recordings": [{"id": _RECORDING_ID, "fps": settings.fps, "signals": "signals.csv", "views": views}],
    }
    return {"format_version": FORMAT_VERSION, "intersections": [intersection]}
