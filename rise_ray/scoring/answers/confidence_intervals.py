"""95% confidence intervals for ratios of sums over clustered questions, by the stratified jackknife.

A test set often has only a dozen cameras, so the intervals use Student's t distribution.
"""

from typing import Self

import numpy as np
from scipy.special import stdtrit

from rise_ray.arrays import Floats, Ints, groups
from rise_ray.inputs import Strict

_UPPER_QUANTILE = 0.975
_MIN_VARIANCE = 1e-20  # Smaller variances are rounding error.


class MetricEstimate(Strict):
    """A metric's value and confidence interval, as stored in scores.json."""

    value: float
    interval: tuple[float, float] | None
    """None if the variance cannot be estimated: a stratum has one cluster, or all clusters have the same value."""
    questions: int
    """The number of questions."""
    clusters: int
    """The number of clusters."""

    @property
    def sign(self) -> int:
        """1 if the interval is entirely positive, -1 if it is entirely negative, and otherwise 0."""
        return (self.interval[0] > 0) - (self.interval[1] < 0) if self.interval else 0

    def flip_sign(self) -> Self:
        """Return a copy with `value` and `interval` negated."""
        interval = self.interval and (-self.interval[1], -self.interval[0])
        return self.model_copy(update={"value": -self.value, "interval": interval})


def estimate_metric(
    ratios: Floats, cluster_ids: Ints, stratum_ids: Ints, bounds: tuple[float, float]
) -> MetricEstimate | None:
    """Estimate one model's metric, or the difference of two models' metrics. Returns None if a denominator sums to 0.

    Args:
        ratios: (questions, models, 2) numerators and denominators. With two models, the estimate is the first's
            metric minus the second's.
        cluster_ids: (questions,) labels. All questions of a cluster are in one stratum.
        stratum_ids: (questions,) labels.
        bounds: the minimum and maximum possible value, to which the interval is clipped.
    """
    totals = ratios.sum(0)
    if not totals[:, 1].all():
        return None
    value = float(_compute_statistic(totals))
    stratum_variances = []
    stratum_degrees_of_freedom = []
    for rows in groups(stratum_ids).values():
        unique_ids, cluster_indices = np.unique(cluster_ids[rows], return_inverse=True)
        cluster_count = len(unique_ids)
        cluster_sums = np.zeros((cluster_count, *totals.shape))
        np.add.at(cluster_sums, cluster_indices, ratios[rows])
        stratum_sum = cluster_sums.sum(0)
        with np.errstate(divide="ignore", invalid="ignore"):
            # Each replicate omits one cluster and reweights the other clusters of its stratum.
            reweighted_sums = (stratum_sum - cluster_sums) * cluster_count / np.float64(cluster_count - 1)
            replicates = _compute_statistic(totals - stratum_sum + reweighted_sums)
        stratum_variances.append(
            np.sum((replicates - value) ** 2) * (cluster_count - 1) / cluster_count if cluster_count > 1 else np.nan
        )
        stratum_degrees_of_freedom.append(cluster_count - 1)
    variance = np.sum(stratum_variances)
    interval = None
    if _MIN_VARIANCE < variance < np.inf:
        # The Welch-Satterthwaite equation.
        degrees_of_freedom = variance**2 / np.sum(np.square(stratum_variances) / stratum_degrees_of_freedom)
        half_width = float(stdtrit(degrees_of_freedom, _UPPER_QUANTILE) * np.sqrt(variance))
        interval = max(value - half_width, bounds[0]), min(value + half_width, bounds[1])
    total_cluster_count = sum(stratum_degrees_of_freedom) + len(stratum_degrees_of_freedom)
    return MetricEstimate(value=value, interval=interval, questions=len(ratios), clusters=total_cluster_count)


def _compute_statistic(sums: Floats) -> Floats:
    """Reduce `sums` (..., models, 2) to the first model's ratio, minus the second's if there are two."""
    values = sums[..., 0] / sums[..., 1]
    difference: Floats = values[..., 0] - values[..., 1:].sum(-1)
    return difference
