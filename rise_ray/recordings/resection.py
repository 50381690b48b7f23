"""Solves a camera from points whose places are known: its pose, and whatever is unknown of its lens.

Triples of points give first poses at many focal lengths. The best are refined by least squares, with weak priors on
the lens, since points on a flat road leave its principal point and its distortion nearly free.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from rise_ray.arrays import Bools, Floats
from rise_ray.recordings.calibration import Calibration, Lens

_TURN, _CENTRE, _FOCAL, _PRINCIPAL, _K1, _K2 = slice(0, 3), slice(3, 6), 6, slice(7, 9), 9, 10
"""The parameters: a rotation vector, metres, the logarithm of pixels, image widths from the middle, and distortion."""

_CLICK = 1.5  # pixels: the deviation of a careful click
_PRIORS = {  # deviations of the principal point's two shares, k1 and k2, over real lenses
    "pinhole": np.array([0.012, 0.012, 0.25, 0.06]),
    "fisheye": np.array([0.02, 0.02, 0.03, 0.004]),
}
_UNFOLDED = 0.5  # a pinhole's k2 is expected at this many k1 squared: under 0.45, barrel distortion folds the image
_FOCALS = {"pinhole": np.geomspace(0.28, 6, 14), "fisheye": np.geomspace(0.14, 1, 12)}  # image widths
_TRIPLES = 24  # with a third of the points wrong, all of them hold a wrong one once in 5,000 times
_STARTS = 3  # first poses that are refined: a far, flat view has two that fit
_ROUGH = 0.02  # image widths by which a first pose misses, as it knows no distortion
_STEP = 1e-7  # of each parameter, for its slope
_UNSEEN = 1e3  # pixels of error, for a point that a trial lens cannot show
_OUTLIER = 25.0  # squared deviations that a point must add to the cost: chance does so once in 270,000 times
_SUSPECT = 8.0  # squared deviations: a point that adds fewer is kept, however well the others fit
_CHANCE = 1e-4  # that a good point stands out from the others as far as one that is left out
_THINNEST = 0.02  # of the points' length: when they are narrower than this, they are a line
_SMALLEST = 0.5  # metres across all points
_VAGUEST = 0.1  # of the focal length, or of the distance to the points: a larger deviation is no answer


class UndeterminedError(Exception):
    """The points do not determine a camera. The message says what to add."""


@dataclass(frozen=True)
class Optics:
    """What is known of a camera beforehand."""

    image_size: tuple[int, int]
    lens: Lens = "pinhole"
    intrinsics: Floats | None = None
    distortion: Floats | None = None

    @property
    def fewest_points(self) -> int:
        return 6 if self.intrinsics is None or self.distortion is None else 4


@dataclass(frozen=True)
class Resection:
    calibration: Calibration
    errors: Floats
    """(n,) pixels from each click to where its point projects. NaN where the lens cannot show it."""
    outliers: Bools
    """(n,): points that contradict the others, and were left out."""
    misfit: float
    """The errors over those that careful clicks leave: about 1 where the lens and the places are right."""
    position_deviation: float
    """Metres."""
    focal_deviation: float
    """A share of the focal length. 0 where that was known."""


def resect(points: Floats, pixels: Floats, optics: Optics, deviations: Floats | float = 0.02) -> Resection:
    """From points (n, 3) in metres, their pixels (n, 2), and the metres (n,) by which each point's place may be off."""
    if len(points) < optics.fewest_points:
        raise UndeterminedError(f"{len(points)} of at least {optics.fewest_points} points: add more, far apart")
    origin = np.median(points, 0)
    problem = _Problem(points - origin, pixels, optics, np.broadcast_to(deviations, len(points)))
    _refuse_lines(problem.points)
    everything = np.ones(len(points), bool)
    rough = _ROUGH * optics.image_size[0] / _CLICK
    fits = [problem.fit(start, everything, robust=rough / 2) for start in problem.starts()]
    fit = _without_outliers(problem, min(fits, key=lambda fit: fit.cost).values)
    misfit = np.sqrt(fit.cost / max(fit.freedom, 1))
    if misfit > 1:  # points that are rougher than usual count for less against the priors
        problem.weights /= misfit
        fit = problem.fit(fit.values, fit.used)
    if problem.folds(fit.values):
        problem.free[_K2], fit.values[_K2] = False, 0.0
        fit = problem.fit(fit.values, fit.used)
    _refuse_lines(problem.points[fit.used])

    local, spread = problem.camera(fit.values), np.zeros(len(fit.values))
    spread[problem.free] = np.sqrt(np.diag(fit.covariance))
    position, distance = (
        np.linalg.norm(spread[_CENTRE]),
        np.median(np.linalg.norm(problem.points - local.centre, axis=1)),
    )
    if not max(spread[_FOCAL], position / distance) < _VAGUEST:
        raise UndeterminedError(_why_vague(misfit, spread[_FOCAL]))
    if local.centre[2] < np.quantile(problem.points[fit.used, 2], 0.25):
        raise UndeterminedError(
            "the points are mirrored, and put the camera under the road: with x east, y must be north. "
            "Are northings and eastings swapped?"
        )
    pose = local.world_to_camera.copy()
    pose[:3, 3] -= pose[:3, :3] @ origin
    errors = np.linalg.norm(local.project(problem.points)[0] - pixels, axis=1)
    solved = replace(local, world_to_camera=pose)
    return Resection(solved, errors, ~fit.used, float(misfit), float(position), float(spread[_FOCAL]))


def _why_vague(misfit: float, focal: float) -> str:
    if misfit > 4:
        return "no camera fits these points: look for ones that are mixed up, or try the other kind of lens"
    if focal > _VAGUEST:
        return (
            "these points do not tell the focal length from the distance: add some near the camera, far from it and "
            "at the image's edges, or above the ground, or type the focal length"
        )
    return "these points leave the camera's position open: add some further apart, both near the camera and far from it"


def _refuse_lines(points: Floats) -> None:
    def extents(some: Floats) -> Floats:
        return np.linalg.svd(some - some.mean(0), compute_uv=False)

    if np.ptp(points[:, :2], axis=0).max() < _SMALLEST:
        raise UndeterminedError("the points lie within half a metre: give metres, not degrees, and check the scale")
    length, width, _ = extents(points)
    if width < _THINNEST * length:
        raise UndeterminedError("the points lie on one line, about which the camera could turn: add two well off it")
    for index in range(len(points)):
        length, width, _ = extents(np.delete(points, index, 0))
        if width < _THINNEST * length:
            raise UndeterminedError("all points but one lie on one line: add another well off it")


@dataclass(frozen=True)
class _Fit:
    values: Floats
    """(11,) the parameters."""
    used: Bools
    cost: float
    """The sum of squared deviations."""
    freedom: int
    """How many more numbers were clicked than are solved without a prior."""
    covariance: Floats
    """Of the free parameters."""
    suspicion: Floats
    """(n,): by how much the cost would fall without each point that is used."""


class _Problem:
    def __init__(self, points: Floats, pixels: Floats, optics: Optics, deviations: Floats) -> None:
        self.points, self.pixels, self.optics, self.deviations = points, pixels, optics, deviations
        self.free = np.array([True] * 6 + [optics.intrinsics is None] * 3 + [optics.distortion is None] * 2)
        self.weights = np.tile(np.eye(2) / _CLICK, (len(points), 1, 1))
        """(n, 2, 2): from a point's error in pixels to its deviations."""
        self._lenses: dict[tuple[float, float], Calibration] = {}

    def camera(self, values: Floats) -> Calibration:
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_rotvec(values[_TURN]).as_matrix()
        pose[:3, 3] = -pose[:3, :3] @ values[_CENTRE]
        bare = self._bare_lens(values[_K1], values[_K2])
        return replace(bare, intrinsics=self._intrinsics(values[None])[0], world_to_camera=pose)

    def _intrinsics(self, trials: Floats) -> Floats:
        """(m, 3, 3) from m sets of parameters."""
        if self.optics.intrinsics is not None:
            return np.tile(self.optics.intrinsics, (len(trials), 1, 1))
        found, size = np.tile(np.eye(3), (len(trials), 1, 1)), np.array(self.optics.image_size)
        found[:, 0, 0] = found[:, 1, 1] = np.exp(trials[:, _FOCAL])
        found[:, :2, 2] = (size - 1) / 2 + trials[:, _PRINCIPAL] * size[0]
        return found

    def _bare_lens(self, k1: float, k2: float) -> Calibration:
        """The distortion alone. It is kept, since finding where it folds costs more than projecting with it."""
        if (k1, k2) not in self._lenses:
            lens, known = self.optics.lens, self.optics.distortion
            solved = np.array([k1, k2 + _UNFOLDED * k1 * k1 * (lens == "pinhole"), 0, 0])
            distortion = solved if known is None else known
            self._lenses[k1, k2] = Calibration(self.optics.image_size, lens, np.eye(3), distortion, np.eye(4))
        return self._lenses[k1, k2]

    def folds(self, values: Floats) -> bool:
        """Whether the solved distortion leaves a pinhole image's corners without rays."""
        corners = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * self.optics.image_size
        solved = self.optics.lens == "pinhole" and self.optics.distortion is None
        return solved and bool(np.isnan(self.camera(values).camera_rays(corners)).any())

    def starts(self) -> list[Floats]:
        """The best pose from three points, for each of the focal lengths that suit the rest best."""
        count, width = len(self.points), self.optics.image_size[0]
        rng = np.random.default_rng(0)
        triples = np.array(
            list(combinations(range(count), 3))
            if count <= 6
            else [rng.choice(count, 3, replace=False) for _ in range(_TRIPLES)]
        )
        known = self.optics.intrinsics
        found = []
        for focal in _FOCALS[self.optics.lens] * width if known is None else [known[0, 0]]:
            values = np.zeros(len(self.free))
            values[_FOCAL] = np.log(focal)
            rays = self.camera(values).camera_rays(self.pixels)
            if poses := _poses(self.points[triples], rays[triples]):
                turns, centres = map(np.array, zip(*poses, strict=True))
                towards = np.einsum("pij,pnj->pni", turns, self.points - centres[:, None])
                misses = np.linalg.norm(towards / np.linalg.norm(towards, axis=-1, keepdims=True) - rays, axis=-1)
                # Angles are weighed by the rays' spread, or the longest lens, whose rays all but coincide, would win.
                rough = _ROUGH * 3 * np.linalg.norm(np.nanstd(rays, 0))
                costs = np.log1p(np.nan_to_num(misses / rough, nan=100) ** 2).sum(1)
                best = costs.argmin()
                values[_TURN], values[_CENTRE] = Rotation.from_matrix(turns[best]).as_rotvec(), centres[best]
                found.append((costs[best], values))
        if not found:
            raise UndeterminedError(_why_vague(np.inf, 0))
        return [values for _, values in sorted(found, key=lambda start: start[0])[:_STARTS]]

    def weigh(self, values: Floats) -> None:
        """A place that is a little off moves a near point by many pixels, and a far one by none."""
        pixels = self.camera(values).project(self.points + 1e-3 * np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0)])[:, None])[
            0
        ]
        slopes = np.nan_to_num((pixels[1:] - pixels[0]) / 1e-3).transpose(1, 2, 0) * self.deviations[:, None, None]
        self.weights = np.linalg.inv(np.linalg.cholesky(_CLICK**2 * np.eye(2) + slopes @ slopes.mT))

    def misses(self, trials: Floats) -> Floats:
        """(m, n, 2) deviations, from m sets of parameters."""
        local = (self.points - trials[:, None, _CENTRE]) @ Rotation.from_rotvec(trials[:, _TURN]).as_matrix().mT
        for k1, k2 in set(map(tuple, trials[:, _K1:].tolist())):
            rows = (trials[:, _K1] == k1) & (trials[:, _K2] == k2)
            local[rows, :, :2] = self._bare_lens(k1, k2).project(local[rows])[0]
        local[..., 2] = 1
        errors = (local @ self._intrinsics(trials).mT)[..., :2] - self.pixels
        found: Floats = np.einsum("nij,mnj->mni", self.weights, np.where(np.isfinite(errors), errors, _UNSEEN))
        return found

    def fit(self, start: Floats, used: Bools, robust: float | None = None) -> _Fit:
        """With `robust`, a point that misses by more deviations than that counts for less and less."""
        values, count = start.copy(), int(used.sum())
        steps = np.vstack([np.zeros(len(values)), _STEP * np.eye(len(values))[self.free]])

        def residuals(free: Floats, steps: Floats = steps[:1]) -> Floats:
            values[self.free] = free
            misses = self.misses(trials := values + steps)[:, used]
            if robust:
                squares = (misses**2).sum(-1, keepdims=True) / robust**2 + 1e-12
                misses = misses * np.sqrt(np.log1p(squares) / squares)
            priors = trials[:, _PRINCIPAL.start :] / _PRIORS[self.optics.lens]
            return np.hstack([misses.reshape(len(trials), -1), priors]).squeeze()

        def jacobian(free: Floats) -> Floats:
            here, *stepped = residuals(free, steps)
            found: Floats = (stepped - here).T / _STEP
            return found

        tolerance = 1e-3 if robust else 1e-6
        found = least_squares(residuals, start[self.free], jacobian, x_scale="jac", ftol=tolerance, max_nfev=60)
        values[self.free] = found.x
        covariance = np.linalg.inv(found.jac.T @ found.jac + 1e-9 * np.eye(len(found.x)))
        slopes, misses = found.jac[: 2 * count].reshape(count, 2, -1), found.fun[: 2 * count].reshape(count, 2, 1)
        left = np.eye(2) * (1 + 1e-6) - slopes @ covariance @ slopes.mT
        suspicion = np.zeros(len(used))
        suspicion[used] = (misses.mT @ np.linalg.solve(left, misses))[:, 0, 0]
        freedom = 2 * count - int(self.free[: _FOCAL + 1].sum()) - int(self.free[_K1])
        return _Fit(values, used, 2 * found.cost, freedom, covariance, suspicion)


def _without_outliers(problem: _Problem, values: Floats) -> _Fit:
    """Leaves out, one at a time, each point without which the rest fit far better."""
    problem.weigh(values)
    count = len(problem.points)
    kept = max(problem.optics.fewest_points, count - count // 3)
    values = problem.fit(values, np.ones(count, bool), robust=3.0).values
    misses = (problem.misses(values[None])[0] ** 2).sum(1)
    # Gross errors would drag the first fit anywhere. The points that are set aside for that get a second hearing.
    fit = problem.fit(values, misses <= max(_OUTLIER, np.sort(misses)[kept - 1]))

    def contradicts(whole: _Fit, rest: _Fit) -> bool:
        """By the usual clicks' deviation or, where the rest are better than usual, by an F test against them."""
        added, freedom = whole.cost - rest.cost, max(rest.freedom, 1)
        by_rest = max(_SUSPECT, rest.cost * (_CHANCE ** (-2 / freedom) - 1))
        return bool(added > min(_OUTLIER * max(1, rest.cost / freedom), by_rest))

    for index in sorted(np.flatnonzero(~fit.used), key=misses.__getitem__):
        whole = problem.fit(fit.values, fit.used | (np.arange(count) == index))
        fit = fit if contradicts(whole, fit) else whole
    while fit.used.sum() > kept and fit.suspicion.max() > _SUSPECT:
        rest = problem.fit(fit.values, fit.used & (np.arange(count) != fit.suspicion.argmax()))
        if not contradicts(fit, rest):
            break
        fit = rest
    return fit


def _poses(points: Floats, rays: Floats) -> list[tuple[Floats, Floats]]:
    """Each rotation (3, 3) and centre (3,) that puts a triple of points (t, 3, 3) on its rays (t, 3, 3).

    A fisheye's rays may point backwards, so each triple is solved in a camera that is turned to face it.
    """
    ahead = rays.sum(1)
    across = np.cross(ahead, rays[:, 0] - rays[:, 1])
    facing = np.stack([np.cross(across, ahead), across, ahead], 1)
    facing /= np.maximum(np.linalg.norm(facing, axis=2, keepdims=True), 1e-30)
    turned, found = rays @ facing.mT, []
    for index in np.flatnonzero((turned[..., 2].min(1) > 0.05) & across.any(1)):
        seen = turned[index, :, :2] / turned[index, :, 2:]
        _, turns, shifts = cv2.solveP3P(points[index], seen, np.eye(3), np.zeros(4), cv2.SOLVEPNP_P3P)
        for turn, shift in zip((cv2.Rodrigues(turn)[0] for turn in turns), shifts, strict=True):
            found.append((facing[index].T @ turn, -turn.T @ shift[:, 0]))
    return [(turn, centre) for turn, centre in found if np.isfinite(centre).all()]
