"""The generalisation bounds: their formulas, and how often they hold in simulation."""

import math

import numpy as np
import pytest
from scipy.stats import binom

from fastml.risk import finite_class_bound, holdout_bound, vc_bound

DELTA, N_RUNS = 0.1, 2000


def test_formulas():
    gap = math.sqrt((1000 * math.log(2) + math.log(20)) / 200_000)
    assert finite_class_bound(0.2, n_samples=100_000, n_hypotheses=2**1000) == pytest.approx(
        0.2 + gap
    )
    gap = math.sqrt(20 * math.log(math.e * 500) / 5000) + math.sqrt(math.log(20) / 10_000)
    assert vc_bound(0.0, n_samples=5000, vc_dimension=10) == pytest.approx(gap)
    assert holdout_bound(0.0, n_samples=59) == pytest.approx(1 - 0.05 ** (1 / 59))


@pytest.mark.parametrize("risk", [0.07, 1 - 0.93, np.float32(0.07), 0.061])
def test_the_holdout_bound_inverts_the_binomial_tail(risk):
    assert binom.cdf(7, 100, holdout_bound(risk, n_samples=100)) == pytest.approx(0.05)


def test_no_bound_passes_one():
    assert finite_class_bound(0.9, n_samples=3, n_hypotheses=9) == 1
    assert vc_bound(0.0, n_samples=3, vc_dimension=10**9) == 1
    assert holdout_bound(1.0, n_samples=3) == 1


@pytest.mark.parametrize("true_risk", [0.01, 0.2, 0.5])
def test_the_holdout_bound_holds_as_often_as_it_claims(true_risk):
    bounds = np.array([holdout_bound(k / 200, n_samples=200, delta=DELTA) for k in range(201)])
    assert binom.pmf(np.flatnonzero(bounds < true_risk), 200, true_risk).sum() <= DELTA
    errors = np.random.default_rng(0).binomial(200, true_risk, 50 * N_RUNS)
    assert np.mean(bounds[errors] < true_risk) <= DELTA


def test_the_finite_class_bound_holds_for_the_luckiest_of_many_coins():
    luckiest = np.random.default_rng(0).binomial(100, 0.5, (N_RUNS, 50)).min(axis=1) / 100

    def failure_rate(size):
        options = {"n_samples": 100, "n_hypotheses": size, "delta": DELTA}
        return np.mean([finite_class_bound(risk, **options) < 0.5 for risk in luckiest])

    assert failure_rate(50) <= DELTA < failure_rate(1)


def test_the_vc_bound_holds_for_the_best_threshold_on_noise():
    """Thresholds on a line have dimension 1. With random labels, every one has a risk of 1/2."""
    signs = np.random.default_rng(0).choice([-1, 1], (N_RUNS, 500))
    errors = (signs < 0).sum(axis=1) + np.minimum(0, signs.cumsum(axis=1).min(axis=1))
    bounds = np.array([vc_bound(k / 500, n_samples=500, vc_dimension=1) for k in errors])
    assert np.mean(bounds < 0.5) <= 0.05
    assert bounds.max() < 0.8


@pytest.mark.parametrize(
    "bad",
    [
        {"empirical_risk": 1.1},
        {"empirical_risk": np.nan},
        {"n_samples": 0},
        {"n_hypotheses": 0},
        {"n_hypotheses": 2.5},
        {"delta": 0},
    ],
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        finite_class_bound(**{"empirical_risk": 0.1, "n_samples": 9, "n_hypotheses": 2} | bad)
