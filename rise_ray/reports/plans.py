"""Plots of an intersection from above. They show no footage."""

import io

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from rise_ray.arrays import Floats, Ints, groups
from rise_ray.formats.tracks import Tracks
from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.manifest import Region
from rise_ray.reports.drawing import track_colour

_INK, _FAINT = "#1c2330", "#e3e7ed"
_COVERAGE = ["#f4b6ae", "#fde3b8", "#d5e6f7", "#9fc3ea", "#6a9fdb"]  # no camera to four: warm where tracks suffer
_SPEEDS = ListedColormap(colormaps["plasma"](np.linspace(0, 0.85, 128)))  # without the yellow, which white swallows
_MOST_TRACKS = 400  # more paths only blacken the plot
_PATH_POINTS = 60  # along one path
_ARROW_TRAVEL = 3.0  # metres: a track that moves less has no direction worth showing
_CAMERA_REACH = 0.5  # of the region's side: a camera farther outside it would shrink the plot too much
_KMH = 3.6


def birds_eye(region: Region, cameras: dict[str, Calibration], tracks: Tracks, frame: int) -> bytes:
    """A PNG of the tracks' paths, coloured by speed, and of the cuboids of one frame in their overlay's colours."""
    axes = _plan(region, cameras)
    paths = [rows for rows in groups(tracks.track_id).values() if len(rows) > 1]
    paths = [_thinned(rows, _PATH_POINTS) for rows in (paths[i] for i in _thinned(np.arange(len(paths)), _MOST_TRACKS))]
    places = np.column_stack([tracks.x, tracks.y])
    pieces = np.concatenate([np.empty((0, 2), int), *(np.column_stack([rows[:-1], rows[1:]]) for rows in paths)])
    speeds = tracks.speed[pieces[:, 0]] * _KMH
    top = max(float(np.percentile(speeds, 99)) if len(speeds) else 0, 10)
    lines = LineCollection(list(places[pieces]), array=speeds, norm=Normalize(0, top), cmap=_SPEEDS, capstyle="round")
    axes.add_collection(lines, autolim=False)
    axes.figure.colorbar(lines, ax=axes, shrink=0.5, aspect=28, pad=0.02, label="speed (km/h)")
    moving = [rows for rows in paths if np.hypot(*(places[rows[-1]] - places[rows[0]])) > _ARROW_TRAVEL]
    marked = np.array([rows[at] for rows in moving for at in (len(rows) // 2, -1)], int)
    _arrows(axes, places[marked], tracks.yaw[marked], lines.to_rgba(tracks.speed[marked] * _KMH))
    now = tracks[tracks.frame == frame]
    colours = [np.divide(track_colour(track_id), 255) for track_id in now.track_id.tolist()]
    footprints = list(now.corners()[:, :4, :2])
    axes.add_collection(PolyCollection(footprints, facecolors=colours, edgecolors=_INK, linewidths=0.6, zorder=3))
    return _png(axes)


def coverage_map(region: Region, cameras: dict[str, Calibration], views: Ints) -> bytes:
    """A PNG. `views` is (rows from south to north, columns from west to east): how many cameras see each cell."""
    axes = _plan(region, cameras)
    shades = ListedColormap(_COVERAGE)
    cells = axes.imshow(views, shades, Normalize(-0.5, 4.5), origin="lower", extent=(*region.x, *region.y))
    bar = axes.figure.colorbar(cells, ax=axes, shrink=0.5, pad=0.02, label="cameras that see the ground")
    bar.set_ticks(range(5), labels=["0", "1", "2", "3", "4+"])
    two, three = (np.mean(views >= least) for least in (2, 3))
    axes.set_title(f"Two cameras or more see {two:.0%} of the region, and three or more {three:.0%}", fontsize=10)
    return _png(axes)


def _plan(region: Region, cameras: dict[str, Calibration]) -> Axes:
    """The region and the cameras, each with the direction in which it looks."""
    axes = Figure(figsize=(7, 6.2), dpi=140).add_axes((0.11, 0.08, 0.89, 0.87))
    (west, east), (south, north) = region.x, region.y
    corners = np.array([(west, south), (east, south), (east, north), (west, north), (west, south)])
    axes.plot(*corners.T, color="#98a1b0", linewidth=0.8, linestyle="--")
    side, shown = max(east - west, north - south), [corners]
    for name, camera in cameras.items():
        place, gaze = camera.centre[:2], camera.world_to_camera[2, :2]
        if np.abs(place - np.clip(place, corners[0], corners[2])).max() > _CAMERA_REACH * side:
            continue
        axes.plot(*np.column_stack([place, place + gaze * side / 16]), "o-", color=_INK, markevery=[0], zorder=4)
        plate = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.8}
        axes.annotate(
            name, (place[0], place[1]), (6, 6), textcoords="offset points", size=9, bbox=plate, parse_math=False
        )
        shown.append(place[None])
    low, high = np.concatenate(shown).min(0) - side / 20, np.concatenate(shown).max(0) + side / 20
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel="x (m)", ylabel="y (m)", aspect="equal")
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.tick_params(labelsize=8, length=0)
    axes.grid(color=_FAINT, linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines[:].set_color(_FAINT)
    return axes


def _arrows(axes: Axes, places: Floats, yaw: Floats, colours: Floats) -> None:
    head = np.array([1.2, -0.5 + 0.6j, -0.5 - 0.6j]) * np.ptp(axes.get_xlim()) / 75
    corners = places @ [[1], [1j]] + np.exp(1j * yaw)[:, None] * head
    axes.add_collection(PolyCollection(list(np.stack([corners.real, corners.imag], -1)), facecolors=colours))


def _thinned(rows: Ints, most: int) -> Ints:
    kept: Ints = rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).round().astype(int)]
    return kept


def _png(axes: Axes) -> bytes:
    content = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(content, format="png", metadata={"Software": None})
    return content.getvalue()
