"""Pictures by which to check a calibration before any work: the ground grid over each view, and a coverage map."""

import cv2
import numpy as np

from rise_ray.arrays import Bools, Floats, Image
from rise_ray.qa.footage import jpeg
from rise_ray.qa.privacy import Privacy
from rise_ray.recordings.manifest import Camera, Intersection, Manifest, Region
from rise_ray.recordings.occluders import read_occluders
from rise_ray.recordings.timeline import Timeline
from rise_ray.reports.drawing import WHITE, Canvas, Colour, blank, fitted
from rise_ray.reports.plans import coverage_map
from rise_ray.storage import files
from rise_ray.storage.run_directory import encode_id_path

_GRID_STEP = 5  # metres between lines
_LINE_POINTS = 400  # along one line, which the lens bends
_MAP_CELLS = 240  # along the region's side
_SIDE = 1280  # pixels: enough to judge the grid against the markings
_SOFT_SIDE = 426  # pixels: markings still show, and a plate a twentieth of the image wide cannot be read
_POST = 2.0  # metres: the height of the posts that show which way is up
_GRID: Colour = (90, 220, 255)
_BORDER: Colour = (255, 200, 30)
_OCCLUDED: Colour = (255, 60, 160)


def list_image_names(intersection: Intersection) -> list[str]:
    """Return the relative path of each calibrated camera's image, and last that of the coverage map."""
    names = [
        f"{encode_id_path(intersection.id, camera.id)}.jpg" for camera in intersection.cameras if camera.calibrated
    ]
    return [*names, f"{encode_id_path(intersection.id)}/coverage.png"]


def write_check_pictures(manifest: Manifest, folder: str, blur: bool = True) -> list[str]:
    """Writes INTERSECTION/CAMERA.jpg and INTERSECTION/coverage.png, where there is calibration, and returns the paths.

    No masks exist yet to find heads and plates by, so `blur` softens the whole picture under the grid.
    """
    written = []
    for site in manifest.intersections:
        cameras = [camera for camera in site.cameras if camera.calibrated]
        if not (cameras and site.region):
            continue
        x, y = (
            low + (high - low) * (np.arange(_MAP_CELLS) + 0.5) / _MAP_CELLS
            for low, high in (site.region.x, site.region.y)
        )
        cells = np.stack(np.broadcast_arrays(x, y[:, None], site.ground_z), -1)
        views, pictures = np.zeros(cells.shape[:2], int), []
        for camera in cameras:
            hidden = read_occluders(camera)
            views += _sees(camera, hidden, cells)
            pictures.append(jpeg(_grid_picture(site, site.region, camera, hidden, blur)))
        poses = {camera.id: camera.calibration() for camera in cameras}
        pictures.append(coverage_map(site.region, poses, views))
        for name, content in zip(list_image_names(site), pictures, strict=True):
            written.append(files.join(folder, name))
            files.write_bytes(written[-1], content)
    return written


def _sees(camera: Camera, hidden: Bools | None, points: Floats) -> Bools:
    pixels, inside = camera.calibration().project(points)
    if hidden is not None:
        columns, rows = np.floor(pixels[inside] + 0.5).astype(int).T
        inside[inside] = ~hidden[rows, columns]
    return inside


def _first_picture(site: Intersection, camera: Camera, size: tuple[int, int]) -> Image:
    """Blank for a camera that has only masks."""
    for recording in site.recordings:
        if (view := recording.views.get(camera.id)) and view.has_pictures:
            alone = recording.model_copy(update={"views": {camera.id: view}, "start": 0.0, "end": None})
            timeline = Timeline.open(alone)
            if picture := next(timeline.views[camera.id].pictures(timeline.frames[:10], size), None):
                return Privacy(camera, blur=False).apply(picture.image, [])
    return blank(size)


def _grid_picture(site: Intersection, region: Region, camera: Camera, hidden: Bools | None, blur: bool) -> Image:
    size, calibration = fitted(camera.image_size, _SIDE, _SIDE), camera.calibration()
    picture = _first_picture(site, camera, fitted(size, _SOFT_SIDE, _SOFT_SIDE) if blur else size)
    canvas = Canvas(cv2.resize(picture, size, interpolation=cv2.INTER_CUBIC).astype(np.uint8), camera.image_size)
    if hidden is not None:
        tinted = cv2.resize(hidden.view(np.uint8), size, interpolation=cv2.INTER_NEAREST) > 0
        canvas.image[tinted] = canvas.image[tinted] // 2 + np.array(_OCCLUDED, np.uint8) // 2

    def draw(starts: Floats, ends: Floats, colour: Colour, thickness: int = 1) -> None:
        canvas.lines(calibration.project(np.linspace(starts, ends, _LINE_POINTS, axis=1))[0], colour, thickness)

    def ground(x: Floats, y: Floats) -> Floats:
        return np.stack(np.broadcast_arrays(x, y, site.ground_z), -1).reshape(-1, 3)

    (west, east), (south, north) = (np.array(span)[:, None] for span in (region.x, region.y))
    x, y = (
        np.arange(np.ceil(low / _GRID_STEP), high // _GRID_STEP + 1) * _GRID_STEP for low, high in (region.x, region.y)
    )
    draw(ground(x, south), ground(x, north), _GRID)
    draw(ground(west, y), ground(east, y), _GRID)
    corners = ground(np.r_[west, east, east, west], np.r_[south, south, north, north])
    draw(corners, np.roll(corners, 1, 0), _BORDER, 2)
    feet = ground(x[x % (4 * _GRID_STEP) == 0], y[y % (4 * _GRID_STEP) == 0, None])
    tops = np.add(feet, (0, 0, _POST))
    draw(feet, tops, WHITE, 2)
    for top, pixel, inside in zip(tops, *calibration.project(tops), strict=True):
        if inside:
            canvas.label(f"{top[0]:z.0f}, {top[1]:z.0f}", pixel, WHITE)
    canvas.title(
        f"{camera.id}   lines every {_GRID_STEP} m at z = {site.ground_z:g}, posts of {_POST:g} m with their x, y"
    )
    return canvas.image
