"""The E step and the M step's sums against SciPy and NumPy, on awkward sizes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from fastml.kernels import mixture
from fastml.kernels.runtime import readonly


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
@pytest.mark.parametrize(("n", "depth", "k"), [(1, 1, 1), (33, 2, 3), (257, 7, 9), (1100, 19, 2)])
def test_one_step(kind, n, depth, k):
    rng = np.random.default_rng(n)
    X, weights = readonly(rng.standard_normal((n, depth), np.float32)), readonly(rng.random(n))
    priors, means = rng.dirichlet(np.ones(k)), rng.standard_normal((k, depth))
    factors = np.triu(rng.random((1 if kind == "tied" else k, depth, depth))) / 4 + np.eye(depth)
    factors *= np.eye(depth) if kind == "diag" else 1
    covariances = np.broadcast_to(np.linalg.inv(factors @ factors.mT), (k, depth, depth))
    logs = np.log(priors) + np.column_stack(
        [
            stats.multivariate_normal(*each).logpdf(X)
            for each in zip(means, covariances, strict=True)
        ]
    )
    shares, densities = special.softmax(logs, axis=1), special.logsumexp(logs, axis=1)
    model = mixture.make_gaussians(
        priors, means, np.einsum("kii->ki", factors) if kind == "diag" else factors
    )

    verdicts = mixture.judge(X, model, with_probabilities=True)
    assert_allclose(verdicts.log_densities, densities, rtol=1e-11)
    assert_allclose(verdicts.probabilities, shares, atol=1e-7)
    assert_array_equal(verdicts.labels, logs.argmax(axis=1))

    weighted, gaps = weights[:, None] * shares, X[:, None] - means
    squares = np.einsum("nk,nki,nkj->kij", weighted, gaps, gaps)
    for source in model, lambda start, stop: shares[start:stop]:
        sums = mixture.sum_moments(X, weights, source, means, full=kind != "diag")
        assert_allclose(
            sums.totals, [*weighted.sum(axis=0), weights @ densities * (source is model)]
        )
        assert_allclose(sums.gaps, np.einsum("nk,nki->ki", weighted, gaps))
        if kind == "diag":
            assert_allclose(sums.squares[:, 0], np.einsum("kii->ki", squares))
        else:
            assert_allclose(np.triu(sums.squares), np.triu(squares))


@pytest.mark.parametrize("depth", [1, 2, 9, 33, 70])
def test_inverse_factors(depth):
    points = np.random.default_rng(0).standard_normal((3, 2 * depth, depth))
    matrices = points.mT @ points
    assert_allclose(
        mixture.inverse_factors(matrices),
        np.linalg.inv(np.linalg.cholesky(matrices)).mT,
        atol=1e-13,
    )
    matrices[2, -1, -1] = 0
    with pytest.raises(np.linalg.LinAlgError):
        mixture.inverse_factors(matrices)
