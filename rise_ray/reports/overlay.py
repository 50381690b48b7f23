"""A recording's views side by side, with the tracks' cuboids drawn through the refined rig."""

import io
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain

import av
import cv2
import numpy as np

from rise_ray.arrays import Floats, Image, groups
from rise_ray.formats.rigs import Rig
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.qa.footage import Footage
from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.manifest import Camera
from rise_ray.recordings.timeline import MaskView, Timeline
from rise_ray.reports.drawing import BLANK, Canvas, Colour, blank, crop_around, fitted, track_colour

_MOSAIC_WIDTH = 1600  # pixels: fills a page, and costs a sixth of four 1080p views
_TOP_RATE = 10  # frames a second: smooth enough to judge tracks by
_MOVING = 1.0  # metres a second: above a fit's jitter
_MASK_GREY: Colour = (84, 90, 102)
_EDGES = np.array(
    [(0, 1), (1, 2), (2, 3), (3, 0), (4, 5), (5, 6), (6, 7), (7, 4), (0, 4), (1, 5), (2, 6), (3, 7), (0, 5), (1, 4)]
)
"""Between a cuboid's corners. The last two cross its front."""
_EDGE_POINTS = {"pinhole": 3, "fisheye": 5}  # along one edge, which the lens bends


def busiest_frames(timeline: Timeline, tracks: Tracks, observations: Observations, seconds: float) -> range:
    """The frames to show, one at least: those in which most road users move, or else most masks are tracked."""
    frames = timeline.frames
    moving = tracks.frame[tracks.speed > _MOVING]
    counted = np.sort(moving if len(moving) else observations.frame)
    length = min(max(round(seconds * timeline.fps), 1), len(frames))
    starts = np.arange(frames.start, frames.stop - length + 1)
    start = int(starts[np.argmax(np.searchsorted(counted, starts + length) - np.searchsorted(counted, starts))])
    return range(start, start + length, math.ceil(timeline.fps / _TOP_RATE))


def mosaics(footage: Footage, frames: range, rig: Rig, tracks: Tracks, observations: Observations) -> Iterator[Image]:
    """One picture for each of `frames`. Both of its sides are even, as H.264 needs."""
    cameras = [footage.intersection.camera(name) for name in footage.recording.views]
    columns = math.ceil(math.sqrt(len(cameras)))
    sizes = [fitted(camera.image_size, _MOSAIC_WIDTH // columns, _MOSAIC_WIDTH // columns) for camera in cameras]
    width, height = (side + side % 2 for side in np.max(sizes, 0).tolist())
    near = tracks[(tracks.frame >= frames.start - 1) & (tracks.frame <= frames.stop)]
    seen = observations[(observations.frame >= frames.start) & (observations.frame < frames.stop)]
    tiles = [
        _tiles(footage, camera, size, frames, rig, near, seen[seen.camera == camera.id])
        for camera, size in zip(cameras, sizes, strict=True)
    ]
    background = blank((columns * width, math.ceil(len(cameras) / columns) * height))
    for pictures in zip(*tiles, strict=True):
        mosaic = background.copy()
        for index, picture in enumerate(pictures):
            top, left = index // columns * height, index % columns * width
            mosaic[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
        mosaic[height::height] = mosaic[height - 1 : -1 : height] = BLANK  # views of one road would run into each other
        mosaic[:, width::width] = mosaic[:, width - 1 : -1 : width] = BLANK
        yield mosaic


def encode_video(pictures: Iterable[Image], rate: float) -> bytes:
    """H.264 with 4:2:0 colour in MP4, which every browser plays."""
    content, rest = io.BytesIO(), iter(pictures)
    first = next(rest)
    with av.open(content, "w", format="mp4") as container:
        options = {"preset": "superfast", "crf": "26", "threads": "1"}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options=options)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *first.shape[:2], "yuv420p"
        # OpenCV converts as BT.601 does, and a browser takes a large video that does not say so for BT.709.
        encoder.colorspace = av.video.reformatter.Colorspace.ITU601
        for picture in chain([first], rest):
            planes = cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420).astype(np.uint8, copy=False)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        container.mux(stream.encode())
    return content.getvalue()


def _tiles(
    footage: Footage, camera: Camera, size: tuple[int, int], frames: range, rig: Rig, tracks: Tracks, seen: Observations
) -> Iterator[Image]:
    """The whole view is drawn at the scale of its crop, and then cut."""
    fps, by_frame, no_rows = footage.timeline.fps, groups(seen.frame), np.empty(0, int)
    calibration = rig.calibration(camera) if camera.id in rig.cameras else None
    corner, side = _traffic_crop(camera, calibration, size, tracks, seen)
    whole = round(size[0] / side), round(size[1] / side)
    left, top = np.minimum(corner * whole, np.subtract(whole, size)).astype(int)
    for frame, (time, image) in zip(frames, _backgrounds(footage, camera, whole, frames), strict=True):
        canvas, own = Canvas(image, camera.image_size), seen[by_frame.get(frame, no_rows)]
        if not footage.recording.views[camera.id].has_pictures:
            for box in own.boxes():
                canvas.box(box, _MASK_GREY, cv2.FILLED)
        if calibration is None:
            for track_id, box in zip(own.track_id.tolist(), own.boxes(), strict=True):
                canvas.box(box, track_colour(track_id))
                canvas.label(str(track_id), np.array([(box[0] + box[2]) / 2, box[1]]), track_colour(track_id))
        elif not np.isnan(time):
            cuboids = cuboids_at(tracks, frame, (time + rig.cameras[camera.id].time_offset) * fps - frame)
            _draw_cuboids(canvas, calibration, cuboids, set(own.track_id.tolist()))
        tile = np.ascontiguousarray(image[top : top + size[1], left : left + size[0]])
        Canvas(tile, size).title(f"{camera.id}   {frame / fps:.1f} s{'   not seen' * bool(np.isnan(time))}")
        yield tile


def _traffic_crop(
    camera: Camera, calibration: Calibration | None, size: tuple[int, int], tracks: Tracks, seen: Observations
) -> tuple[Floats, float]:
    """Holds every track that the view could see, since a fisheye spends most of its pixels on the foot of its pole."""
    if calibration is None:
        return np.zeros(2), 1.0
    pixels, inside = calibration.project(tracks.corners())
    points = np.concatenate([pixels[inside], seen.boxes().reshape(-1, 2)])
    return crop_around(points / camera.image_size, size[0] / camera.image_size[0])


def _backgrounds(
    footage: Footage, camera: Camera, size: tuple[int, int], frames: range
) -> Iterator[tuple[float, Image]]:
    """Each frame's true time, NaN where it is not seen, and its picture, safe to publish."""
    view = footage.timeline.views[camera.id]
    if isinstance(view, MaskView):
        yield from ((time, blank(size)) for time in view.times(frames).tolist())
        return
    pictures = footage.pictures(camera.id, frames, size=size)
    picture = next(pictures, None)
    for frame in frames:
        if picture is None or picture.frame != frame:
            yield np.nan, blank(size)
            continue
        yield picture.time, picture.image
        picture = next(pictures, None)


def cuboids_at(tracks: Tracks, frame: int, late: float) -> Tracks:
    """The cuboids of `frame`, moved along their tracks to `late` frames after it."""
    rows = np.flatnonzero(tracks.frame == frame)
    before, after = (np.clip(rows + step, 0, len(tracks) - 1) for step in (-1, 1))
    before, after = (
        np.where(tracks.track_id[other] == tracks.track_id[rows], other, rows) for other in (before, after)
    )
    share = late / np.maximum(tracks.frame[after] - tracks.frame[before], 1)

    def moved(values: Floats) -> Floats:
        later: Floats = values[rows] + share * (values[after] - values[before])
        return later

    turn = (tracks.yaw[after] - tracks.yaw[before] + np.pi) % (2 * np.pi) - np.pi
    return replace(tracks[rows], x=moved(tracks.x), y=moved(tracks.y), yaw=tracks.yaw[rows] + share * turn)


def _draw_cuboids(canvas: Canvas, calibration: Calibration, cuboids: Tracks, masked: set[int]) -> None:
    """Far ones first. A cuboid is dim and has no number where this view has no mask of it."""
    ends = cuboids.corners()[:, _EDGES]
    edges = np.linspace(ends[:, :, 0], ends[:, :, 1], _EDGE_POINTS[calibration.lens], axis=2)
    pixels, inside = calibration.project(edges)
    distance = np.hypot(cuboids.x - calibration.centre[0], cuboids.y - calibration.centre[1])
    for row in filter(lambda row: inside[row].any(), np.argsort(-distance)):
        track_id = int(cuboids.track_id[row])
        red, green, blue = colour = track_colour(track_id)
        canvas.lines(pixels[row], colour if track_id in masked else (red // 2, green // 2, blue // 2))
        if track_id in masked:
            shown = pixels[row][inside[row]]
            canvas.label(str(track_id), np.array([shown[:, 0].mean(), shown[:, 1].min()]), colour)
