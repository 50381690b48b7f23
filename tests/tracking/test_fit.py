import numpy as np
import pytest

from rise_ray.tracking.features.silhouettes import EDGE_COUNT
from rise_ray.tracking.fitting.banded_solver import BAND_WIDTH, back_substitute, eliminate_poses, solve_corner
from rise_ray.tracking.fitting.shape_model import (
    CORNER_RADIUS_RATIO,
    FIXED_PARAMETERS,
    MEAN,
    RESIDUAL,
    SHAPE_PRIORS,
    evaluate_support_function,
)
from rise_ray.tracking.fitting.silhouette_loss import allocate_workspace


def test_banded_solver_matches_dense_solver():
    rng = np.random.default_rng(0)
    band_size = 18
    unknown_count = band_size + 4
    matrix = rng.normal(size=(unknown_count, unknown_count))
    matrix = matrix + matrix.T + 20 * np.eye(unknown_count)
    matrix[:band_size, :band_size] = np.triu(np.tril(matrix[:band_size, :band_size], BAND_WIDTH - 1), 1 - BAND_WIDTH)
    gradient = rng.normal(size=unknown_count)
    band = np.array([[matrix[i, i - k] if k <= i else 0 for k in range(BAND_WIDTH)] for i in range(band_size)])
    border, corner = map(np.ascontiguousarray, np.split(np.c_[matrix[:, band_size:], gradient], [band_size]))
    eliminate_poses(band, border, corner)
    shared_update = solve_corner(corner)
    update = np.append(back_substitute(band, border, shared_update), shared_update)
    assert update == pytest.approx(-np.linalg.solve(matrix, gradient))


@pytest.mark.parametrize("prior", SHAPE_PRIORS)
def test_support_function_jacobian_matches_finite_differences(prior):
    prior = prior.copy()
    prior[FIXED_PARAMETERS, CORNER_RADIUS_RATIO] = 0  # the Jacobian ignores the change of the corner radius
    normals = np.random.default_rng(1).normal(size=(1, 3, EDGE_COUNT)).astype(np.float32)
    normals /= np.linalg.norm(normals, axis=1)

    def evaluate_in_radians(state):
        workspace = allocate_workspace()
        offset = (state[0], state[1], -6.0)
        evaluate_support_function(normals, 0, offset, (0.0, 0.0), state[2], state[3:], prior, workspace)
        return workspace / np.linalg.norm(offset)

    state = np.array([1.0, 2.0, 0.7, *prior[MEAN]])
    epsilon = 1e-3
    for row, perturbation in enumerate(np.eye(len(state)) * epsilon):
        difference = evaluate_in_radians(state + perturbation) - evaluate_in_radians(state - perturbation)
        assert evaluate_in_radians(state)[row] == pytest.approx(difference[RESIDUAL] / (2 * epsilon), abs=0.002)
