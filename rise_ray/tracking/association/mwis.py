"""The maximum-weight independent set (MWIS) of candidates that conflict if they use the same resource."""

import numpy as np
from scipy.optimize import LinearConstraint, milp
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from rise_ray.arrays import Bools, Floats

_INTEGRALITY_TOLERANCE = 1e-6  # larger than the solver's own tolerance


def solve_mwis(weights: Floats, incidence: csr_array, node_limit: int) -> tuple[Bools, int]:
    """Return which candidates are selected, and in how many components `node_limit` prevented a proof of optimality.

    `weights` (candidates,) must be positive. `incidence` (candidates, resources) has a 1 for each use of a resource.
    """
    if not len(weights):
        return np.zeros(0, bool), 0
    # The LP relaxation is optimal in every component where its solution is integral, which is most of them.
    relaxed = milp(-weights, constraints=LinearConstraint(incidence.T, ub=1), bounds=(0, 1)).x
    is_selected = relaxed > 0.5 + _INTEGRALITY_TOLERANCE
    is_fractional = np.minimum(relaxed, 1 - relaxed) > _INTEGRALITY_TOLERANCE
    component_labels = connected_components(incidence @ incidence.T, directed=False)[1]
    node_limit_count = 0
    for label in np.unique(component_labels[is_fractional]):
        candidates = np.flatnonzero(component_labels == label)
        component = incidence[candidates]
        constraint_matrix = np.unique(component[:, np.unique(component.indices)].toarray().T, axis=0)
        result = milp(
            -weights[candidates],
            constraints=LinearConstraint(constraint_matrix, ub=1),
            integrality=1,
            bounds=(0, 1),
            options={"node_limit": node_limit, "mip_rel_gap": 0, "presolve": False},
        )
        if not result.success:
            node_limit_count += 1
        if result.x is not None:
            is_selected[candidates] = result.x > 0.5
    return is_selected, node_limit_count
