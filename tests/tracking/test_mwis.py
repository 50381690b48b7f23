from itertools import product

import numpy as np
import pytest
from scipy.sparse import csr_array

from rise_ray.tracking.association.mwis import solve_mwis


def generate_problem(seed, candidate_count, resource_count):
    """Return weights and a dense incidence matrix in which each candidate uses three resources."""
    rng = np.random.default_rng(seed)
    incidence = np.zeros((candidate_count, resource_count))
    for row in incidence:
        row[rng.choice(resource_count, 3, replace=False)] = 1
    return rng.uniform(1, 1.5, candidate_count), incidence


@pytest.mark.parametrize("seed", range(12))
def test_solution_matches_exhaustive_search(seed):
    weights, incidence = generate_problem(seed, 12, 8 + 2 * seed)
    subsets = np.array(list(product((0, 1), repeat=12)))
    expected_weight = (subsets @ weights)[(subsets @ incidence).max(1) <= 1].max()
    is_selected, node_limit_count = solve_mwis(weights, csr_array(incidence), node_limit=10_000)
    assert (is_selected @ incidence).max() == 1
    assert weights[is_selected].sum() == pytest.approx(expected_weight)
    assert node_limit_count == 0


def test_node_limit_is_reported_and_result_is_still_independent():
    weights, incidence = generate_problem(1, 150, 50)
    is_selected, node_limit_count = solve_mwis(weights, csr_array(incidence), node_limit=1)
    assert node_limit_count == 1
    assert (is_selected @ incidence).max() == 1
