"""Renders and encodes one camera's flat-shaded video."""

from collections.abc import Iterator
from fractions import Fraction
from typing import get_args

import av
import cv2
import numpy as np

from rise_ray.arrays import Floats, Image, Ints
from rise_ray.formats.priors import SignalState
from rise_ray.simulation.ground_texture import TEXTURE_HALF_SIZE_METRES, TEXTURE_PIXELS_PER_METRE
from rise_ray.simulation.meshes import FACE_CORNERS
from rise_ray.simulation.rasterizer import DepthBuffer
from rise_ray.simulation.rig import MountedCamera
from rise_ray.simulation.world import SimulatedWorld
from rise_ray.storage import files

_SKY_COLOUR = (178, 205, 232)
_SHADOW_COLOUR = (58, 58, 64)
_AMBIENT_WEIGHT = 0.72
_DIFFUSE_WEIGHT = 0.28
_GROUND_BLUR_PIXELS = 0.6
_MIN_RAY_DESCENT = 1e-3  # Bounds the distance to the ground near the horizon.
_KEYFRAME_INTERVAL_SECONDS = 2.0  # Typical of video recorders.


def write_video(
    path: str, world: SimulatedWorld, camera: MountedCamera, rays: Floats, ground_texture: Image, fps: float
) -> None:
    """Write the view of `world` from `camera` to `path`, as H.264 in MP4.

    `rays` comes from `compute_pixel_rays`, and `ground_texture` from `render_ground_texture`.
    """
    keyframe_interval = max(1, round(_KEYFRAME_INTERVAL_SECONDS * fps))
    codec_options = {"preset": "ultrafast", "crf": "24", "threads": "1", "g": str(keyframe_interval)}
    # The MP4 muxer seeks unless the file is fragmented, and an upload stream is not seekable.
    muxer_options = {"movflags": "frag_keyframe+empty_moov"} if files.is_remote(path) else {}
    width, height = camera.true_calibration.image_size
    with files.create(path) as file, av.open(file, "w", format="mp4", options=muxer_options) as container:
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), codec_options)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.width = width
        stream.codec_context.height = height
        for packed_colours in _render_frames(world, camera, rays, ground_texture):
            rgba = cv2.transpose(packed_colours).view(np.uint8).reshape(height, width, 4)
            yuv_planes = np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2YUV_I420), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_numpy_buffer(yuv_planes, "yuv420p")))
        container.mux(stream.encode())


def _render_frames(world: SimulatedWorld, camera: MountedCamera, rays: Floats, ground_texture: Image) -> Iterator[Ints]:
    """Yield each frame as (width, height) packed colours. The array is reused for the next frame."""
    buffer = DepthBuffer(camera.true_calibration, rays, _render_background(world, camera, rays, ground_texture))

    def draw_blocks(corners: Floats, colours: Floats, object_indices: Ints) -> None:
        object_count = int(object_indices.max(initial=0)) + 1
        buffer.draw_blocks(
            world.layout.add_ground_height(corners), _pack_colours(colours), object_indices, object_count
        )

    for mesh in world.static_objects.meshes:
        colours = _shade_faces(mesh.corners, mesh.colours, world.shadow_vector)
        draw_blocks(mesh.corners, colours, np.zeros(len(mesh), int))
    buffer.save_snapshot()
    signal_lamps = [
        (head.arm.phase, {state: head.build_lamp_mesh(state) for state in get_args(SignalState)})
        for head in world.static_objects.signal_heads
    ]
    for time, poses in zip(world.frame_times + camera.time_offset, world.iter_frame_poses(camera), strict=True):
        corners, pose_rows, mesh_rows = world.transform_agent_meshes(poses)
        colours = _shade_faces(corners, world.combined_mesh.colours[mesh_rows], world.shadow_vector)
        draw_blocks(corners, colours, pose_rows)
        draw_blocks(world.project_shadows(corners), np.broadcast_to(_SHADOW_COLOUR, (len(corners), 6, 3)), pose_rows)
        lit_lamps = [lamps[world.layout.signal_plan.get_state(phase, time)[0]] for phase, lamps in signal_lamps]
        if lit_lamps:
            corners = np.concatenate([lamp.corners for lamp in lit_lamps])
            colours = np.concatenate([lamp.colours for lamp in lit_lamps])
            draw_blocks(corners, colours, np.arange(len(lit_lamps)))
        yield buffer.values
        buffer.restore_snapshot()


def _render_background(world: SimulatedWorld, camera: MountedCamera, rays: Floats, ground_texture: Image) -> Ints:
    """Return (width, height) packed colours of the ground and the sky, and black where `rays` is NaN."""
    centre = camera.true_calibration.centre
    gradient = world.layout.gradient
    # The height above the ground that a ray loses per metre.
    descents = rays[0] * gradient[0] + rays[1] * gradient[1] - rays[2]
    distances = (centre[2] - centre[:2] @ gradient) / np.fmax(descents, _MIN_RAY_DESCENT)
    texture_x, texture_y = (
        np.nan_to_num(
            (centre[axis] + rays[axis] * distances + TEXTURE_HALF_SIZE_METRES) * TEXTURE_PIXELS_PER_METRE
        ).astype(np.float32)
        for axis in (0, 1)
    )
    image = cv2.remap(ground_texture, texture_x, texture_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    ground_colours = _pack_colours(cv2.GaussianBlur(image, (0, 0), _GROUND_BLUR_PIXELS).astype(np.uint8))
    return np.where(np.isnan(descents), 0, np.where(descents > 0, ground_colours, _pack_colours(np.array(_SKY_COLOUR))))


def _shade_faces(corners: Floats, colours: Floats, shadow_vector: Floats) -> Floats:
    """Apply ambient and diffuse lighting to the face `colours` (blocks, 6, 3) of `corners` (blocks, 8, 3)."""
    faces = corners[:, FACE_CORNERS]
    normals = np.cross(faces[:, :, 2] - faces[:, :, 0], faces[:, :, 3] - faces[:, :, 1])
    sun_direction = np.r_[-shadow_vector, 1] / np.linalg.norm(np.r_[shadow_vector, 1])
    brightness = _AMBIENT_WEIGHT + _DIFFUSE_WEIGHT * (normals @ sun_direction) / np.linalg.norm(normals, axis=-1)
    shaded_colours: Floats = colours * brightness[..., None]
    return shaded_colours


def _pack_colours(colours: Floats | Ints) -> Ints:
    """Pack the RGB `colours` (..., 3) into one int32 each, with red in the lowest byte."""
    channels = colours.astype(np.int32)
    return channels[..., 0] | channels[..., 1] << 8 | channels[..., 2] << 16
