"""Simulated cameras, recovered from noisy clicks. `python -m tests.recordings.clicks` prints how well."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.resection import Optics, UndeterminedError, resect
from rise_ray.simulation.rig import mount_cameras
from rise_ray.simulation.settings import SceneSettings
from rise_ray.simulation.world import SimulatedWorld

SIZE = 1920, 1080
CLICK, PLACE = 1.0, 0.05  # deviations: pixels in the view, and metres on the aerial picture
JUNCTION = SimulatedWorld.from_settings(SceneSettings(seconds=1, density=0, vulnerable=0)).layout


@dataclass
class Clicks:
    true: Calibration
    points: np.ndarray
    pixels: np.ndarray
    road: np.ndarray
    """Other points of the road that the camera shows."""

    def errors(self, found):
        """Metres, degrees, per cent of the focal length, and the median metres by which it misplaces the road."""
        true = self.true
        turn = Rotation.from_matrix(found.world_to_camera[:3, :3] @ true.world_to_camera[:3, :3].T)
        misplaced = np.linalg.norm(found.on_plane(true.project(self.road)[0], 0) - self.road, axis=1)
        return (
            np.linalg.norm(found.centre - true.centre),
            np.degrees(turn.magnitude()),
            100 * abs(found.intrinsics[0, 0] / true.intrinsics[0, 0] - 1),
            np.median(np.nan_to_num(misplaced, nan=np.inf)),
        )

    def solve(self, known=False):
        lens = (self.true.intrinsics, self.true.distortion) if known else ()
        return resect(self.points, self.pixels, Optics(SIZE, self.true.lens, *lens), PLACE)


def clicks(lens, seed, count=12, wrong=0):
    """At random on a flat road, within 25 m of the junction's centre. The first `wrong` are 3 m to 25 m off."""
    rng = np.random.default_rng(seed)
    settings = SceneSettings(mount="fisheye" if lens == "fisheye" else ("corners", "masts")[seed % 2], image_size=SIZE)
    true = mount_cameras(JUNCTION, settings, rng)[seed // 2 % 4].true_calibration
    road = np.c_[rng.uniform(-25, 25, (400, 2)), np.zeros(400)]
    road = road[true.project(road)[1]]
    points, angles = road[:count].copy(), rng.uniform(0, 2 * np.pi, wrong)
    points[:, :2] += rng.normal(0, PLACE, (count, 2))
    points[:wrong, :2] += rng.uniform(3, 25, (wrong, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    return Clicks(true, points, true.project(road[:count])[0] + rng.normal(0, CLICK, (count, 2)), road[count:])


def by_opencv(case):
    """calibrateCamera on the one view, with square pixels, the principal point at the centre, and k1 and k2."""
    flags = cv2.CALIB_FIX_ASPECT_RATIO | cv2.CALIB_FIX_PRINCIPAL_POINT | cv2.CALIB_ZERO_TANGENT_DIST | cv2.CALIB_FIX_K3
    views = [np.float32(case.points)], [np.float32(case.pixels)]
    _, intrinsics, distortion, (turn,), (shift,) = cv2.calibrateCamera(*views, SIZE, np.eye(3), None, flags=flags)
    pose = np.vstack([np.c_[cv2.Rodrigues(turn)[0], shift], (0, 0, 0, 1)])
    return Calibration(SIZE, "pinhole", intrinsics, distortion.ravel(), pose)


def main(seeds=100):
    def row(name, lens, solve, **options):
        errors = []
        for seed in range(seeds):
            try:
                errors.append((case := clicks(lens, seed, **options)).errors(solve(case)))
            except UndeterminedError, cv2.error:
                continue
        cells = (f"{a:.2f} ({b:.2f})" for a, b in np.quantile(errors, (0.5, 0.9), axis=0, method="nearest").T)
        print(f"| {name} | {' | '.join(cells)} | {seeds - len(errors)} |", flush=True)

    def ours(case):
        return case.solve().calibration

    print(f"Median (90th percentile) of {seeds} cameras\n")
    print("| Case | Position, m | Direction, degrees | Focal length, % | Road, m | No answer |\n" + "|---" * 6 + "|")
    for lens in ("pinhole", "fisheye"):
        row(f"{lens}, 12 points", lens, ours)
        row(f"{lens}, 6 points", lens, ours, count=6)
        row(f"{lens}, 12 points of which 2 are wrong", lens, ours, wrong=2)
        row(f"{lens}, 6 points, lens known", lens, lambda case: case.solve(known=True).calibration, count=6)
    row("OpenCV, pinhole, 12 points", "pinhole", by_opencv)
    row("OpenCV, pinhole, 6 points", "pinhole", by_opencv, count=6)
    row("OpenCV, pinhole, 12 points of which 2 are wrong", "pinhole", by_opencv, wrong=2)


if __name__ == "__main__":
    main()
