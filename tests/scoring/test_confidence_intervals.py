import numpy as np
import pytest
from scipy import stats

from rise_ray.scoring.answers.confidence_intervals import estimate_metric

UNBOUNDED = (-np.inf, np.inf)


def make_ratios(*model_scores):
    """Return (questions, models, 2) ratios with denominators of 1, so that the metric is the mean of each input."""
    return np.stack([np.column_stack([scores, np.ones(len(scores))]) for scores in model_scores], 1)


def test_equal_size_clusters_give_t_interval_of_cluster_means():
    scores = np.random.default_rng(0).random((6, 5))
    estimate = estimate_metric(make_ratios(scores.ravel()), np.arange(30) // 5, np.zeros(30, int), UNBOUNDED)
    assert estimate.interval == pytest.approx(tuple(stats.ttest_1samp(scores.mean(1), 0).confidence_interval()))
    assert (estimate.value, estimate.questions, estimate.clusters) == (pytest.approx(scores.mean()), 30, 6)


def test_difference_gives_paired_t_interval():
    rng = np.random.default_rng(0)
    first = rng.random(12)
    second = first - 0.05 + rng.normal(0, 0.01, 12)
    estimate = estimate_metric(make_ratios(first, second), np.arange(12), np.zeros(12, int), UNBOUNDED)
    assert estimate.interval == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval()))
    assert (estimate.sign, estimate.flip_sign().sign) == (1, -1)


@pytest.mark.parametrize(("dynamic_cluster_count", "expected_coverage"), [(0, 0.93), (12, 0.945)])
def test_coverage_is_near_nominal_with_four_cameras(dynamic_cluster_count, expected_coverage):
    rng = np.random.default_rng(0)
    clustered_hits = []
    unclustered_hits = []
    for _ in range(600):
        cluster_sizes = np.r_[rng.integers(20, 80, 4), rng.integers(10, 50, dynamic_cluster_count)]
        cluster_ids = np.repeat(np.arange(len(cluster_sizes)), cluster_sizes)
        stratum_ids = (cluster_ids < 4).astype(int)
        is_correct = rng.random(len(cluster_ids)) < rng.beta(3, 2, len(cluster_sizes))[cluster_ids]
        for labels, hits in ((cluster_ids, clustered_hits), (np.arange(len(is_correct)), unclustered_hits)):
            lower, upper = estimate_metric(make_ratios(is_correct), labels, stratum_ids, (0, 1)).interval
            hits.append(lower <= 0.6 <= upper)
    assert np.mean(clustered_hits) == pytest.approx(expected_coverage, abs=0.02)
    assert np.mean(unclustered_hits) < 0.6


@pytest.mark.parametrize(
    ("scores", "cluster_ids", "stratum_ids"),
    [([0, 1, 1], [0, 0, 0], [0, 0, 0]), ([0, 1, 1], [0, 1, 2], [0, 0, 1]), ([0.1, 0.1, 0.1], [0, 1, 2], [0, 0, 0])],
)
def test_interval_is_none_when_variance_cannot_be_estimated(scores, cluster_ids, stratum_ids):
    estimate = estimate_metric(make_ratios(scores), np.array(cluster_ids), np.array(stratum_ids), (0, 1))
    assert (estimate.value, estimate.interval, estimate.sign) == (pytest.approx(np.mean(scores)), None, 0)


def test_zero_denominator_gives_no_estimate_or_no_interval():
    assert estimate_metric(np.zeros((2, 1, 2)), np.arange(2), np.zeros(2, int), (0, 1)) is None
    assert estimate_metric(np.array([[[0, 0]], [[1, 2]]]), np.arange(2), np.zeros(2, int), (0, 1)).interval is None
