"""A crossroads whose traffic is scripted, so that every right answer is known."""

import numpy as np

from rise_ray.formats.priors import Priors, SignalLog
from rise_ray.formats.rigs import Rig
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.qa.catalogue import BUILT_IN
from rise_ray.qa.drafts import drafts
from rise_ray.qa.geometry import bounds
from rise_ray.qa.moments import Caution, MomentReader
from rise_ray.qa.road import Road
from rise_ray.qa.scenes import SceneReader
from rise_ray.qa.views import View
from rise_ray.recordings.manifest import Intersection

FPS = 10
SIZES = {"car": (4.5, 1.8, 1.5), "bus": (12, 2.5, 3), "pedestrian": (0.7, 0.7, 1.8), "bicycle": (1.8, 0.7, 1.7)}
_TILT = np.array([[1, 0, 0], [0, -0.8, -0.6], [0, 0.6, -0.8]])
CAMERA = {
    "id": "cam",
    "image_size": [1920, 1440],
    "intrinsics": [[1400, 0, 960], [0, 1400, 720], [0, 0, 1]],
    "world_to_camera": np.vstack([np.c_[_TILT, -_TILT @ (0, -39, 52)], [0, 0, 0, 1]]).tolist(),
}
SITE = Intersection.model_validate(
    {
        "id": "stage",
        "region": {"x": [-60, 60], "y": [-60, 60]},
        "cameras": [CAMERA],
        "recordings": [{"id": "r", "fps": FPS, "views": {"cam": {"masks": "unused"}}}],
    }
)


def _lane(arm, left, right, movements=(), signal=None):
    return {"arm": arm, "left": left, "right": right, "movements": movements, "signal": signal}


PRIORS = Priors.model_validate(
    {
        "lanes": [
            _lane("west", [(-50, 0), (-10, 0)], [(-50, -3.5), (-10, -3.5)], ["left"], "W"),
            _lane("west", [(-50, -3.5), (-10, -3.5)], [(-50, -7), (-10, -7)], ["straight", "right"], "W"),
            _lane("east", [(10, 0), (50, 0)], [(10, -7), (50, -7)]),
            _lane("north", [(0, 10), (0, 50)], [(3.5, 10), (3.5, 50)]),
            _lane("south", [(0, -10), (0, -50)], [(-3.5, -10), (-3.5, -50)]),
        ],
        "stop_lines": [[(-10, 0), (-10, -7)]],
        "crosswalks": [[(-9, -7), (-6, -7), (-6, 7), (-9, 7)]],
        "signal_heads": [
            {"group": "W", "centre": (8, 12, 4), "facing": -np.pi / 2},
            {"group": "W", "centre": (-8, 12, 4), "facing": np.pi / 2},
        ],
    }
)


def drive(x, y, degrees=0, speed=0.0, *, gain=0.0, turn=0.0, drift=0.0, category="car", confidence=1.0, seconds=4):
    """From (x, y). After 0.8 s it gains `gain` m/s and `turn` degrees a second, and drifts left by `drift` m/s."""
    time = np.arange(seconds * FPS) / FPS
    later = np.maximum(time - 0.8, 0)
    speeds, yaw = np.maximum(speed + gain * later, 0), np.radians(degrees + turn * later)
    velocity = np.exp(1j * yaw) * (speeds + 1j * drift * (later > 0))
    place = x + 1j * y + np.r_[0, np.cumsum(velocity[1:] + velocity[:-1]) / 2 / FPS]
    length, width, height = SIZES[category]
    constants = {"category": category, "length": length, "width": width, "height": height, "z": height / 2}
    constants |= {"views": 1, "confidence": confidence}
    moving = {
        "frame": np.arange(len(time)),
        "time": time,
        "x": place.real,
        "y": place.imag,
        "yaw": yaw,
        "speed": speeds,
    }
    return moving | {name: np.full(len(time), value) for name, value in constants.items()}


def tracks_of(*users):
    rows = [Tracks(track_id=np.full(len(user["x"]), index), **user) for index, user in enumerate(users)]
    return Tracks.concat([Tracks.empty(), *rows])


def observe(tracks):
    pixels, inside = SITE.cameras[0].calibration().project(tracks.corners())
    rows, (x1, y1, x2, y2) = tracks[inside.all(1)], bounds(pixels[inside.all(1)]).T
    ids = {"frame": rows.frame, "track_id": rows.track_id, "mask_id": rows.track_id, "category": rows.category}
    return Observations(
        **ids, camera=np.full(len(rows), "cam"), x1=x1, y1=y1, x2=x2, y2=y2, agreement=np.ones(len(rows))
    )


def signal(*changes):
    """From (time, state) pairs."""
    times, states = zip(*changes, (1000, "red"), strict=True)
    return SignalLog(np.array(times, float), {"W": np.array(states)}).at


def scene_of(
    tracks, observations=None, *, signals=None, masks=None, priors=PRIORS, calibrated=True, rig=None, private=()
):
    road, observations = Road(priors), observe(tracks) if observations is None else observations
    camera = SITE.cameras[0].model_copy(update={"private": private})
    view = View(SITE, camera, (rig or Rig.of(SITE)) if calibrated else None, road)
    reader = MomentReader(
        tracks if calibrated else Tracks.empty(), FPS, road, signals or signal((-9, "green")), Caution()
    )
    return SceneReader(view, observations, masks or {}).read(reader.read(0.0))


def ask(scene, name):
    return list(drafts(scene, [kind for kind in BUILT_IN if kind.name == name], "sample"))


def answers(name, *users, **more):
    return [draft.answer for draft in ask(scene_of(tracks_of(*users), **more), name)]
