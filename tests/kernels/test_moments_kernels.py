"""The moments and the maps of rows, against plain NumPy."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from fastml.kernels import linear, primitives
from fastml.kernels.linear import lanczos
from fastml.kernels.linear.gaussian import own_squared_distances
from fastml.kernels.linear.products import times_gram
from fastml.kernels.runtime import readonly


def table(n_rows, n_columns, dtype=np.float64, n_classes=3):
    generator = np.random.default_rng(n_columns)
    X = generator.normal(5, 2, (n_rows, n_columns)).astype(dtype)
    weights = generator.integers(4, size=n_rows) / 2
    codes = (np.arange(n_rows) % n_classes).astype(np.int32)
    return readonly(X), readonly(weights), readonly(codes)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
@pytest.mark.parametrize("n_columns", [1, 7, 17, 53, 261])
def test_moments_match_two_passes(n_columns, dtype, tolerance):
    X, weights, codes = table(401, n_columns, dtype)
    found = primitives.measure(X, weights, codes, 3, scatter=dtype)
    means = np.array([np.average(X, axis=0, weights=weights * (codes == c)) for c in range(3)])
    centred = X - means[codes]
    assert_allclose(found.means, means, rtol=1e-13)
    assert_allclose(found.squares, [weights * (codes == c) @ centred**2 for c in range(3)], 1e-12)
    assert_allclose(found.scatter, weights * centred.T @ centred, rtol=0, atol=1000 * tolerance)


def test_sparse_and_column_major_rows_give_the_same_moments():
    X, weights, _ = table(700, 70)
    X = readonly(np.where(X > 8, np.nan, X * (X > 4)))
    expected = primitives.measure(X, weights, skip_nan=True)[:3]
    assert_array_equal(
        primitives.measure(readonly(np.asfortranarray(X)), weights, skip_nan=True)[:3], expected
    )
    assert_allclose(primitives.measure_sparse(sparse.csr_array(X), weights)[:3], expected)


def test_an_outlying_origin_costs_no_accuracy():
    X, weights, _ = map(np.array, table(300, 3))
    X[0], weights[0] = 1e9, 1e-30
    found = primitives.measure(readonly(X), readonly(weights), scatter=np.float64)
    assert_allclose(found.scatter / weights.sum(), np.cov(X.T, aweights=weights, ddof=0), 1e-11)


@pytest.mark.parametrize(("n_features", "n_outputs"), [(1, 1), (5, 3), (19, 11), (33, 70)])
def test_scores_become_labels_and_probabilities(n_features, n_outputs):
    X, (W, *_) = table(101, n_features)[0], table(n_outputs, n_features)
    bias, centre = np.arange(n_outputs) / 9, X.mean(axis=0)
    gaussians = linear.Gaussians.of(W, -1 / W**2, W / 7, bias)
    for model, rows, scores in [
        (linear.affine_map(centre, W, bias), X, (X - centre) @ W.T + bias),
        (linear.affine_map(0.0, W, bias), sparse.csr_array(X * (X > 5)), X * (X > 5) @ W.T + bias),
        (gaussians, X, (W / 7 - (X[:, None] / W - 1) ** 2).sum(axis=2) + bias),
    ]:
        for want, expected in [
            (linear.SCORES, scores),
            (linear.LABELS, scores.argmax(axis=1)),
            (linear.PROBABILITIES, special.softmax(scores, axis=1)),
            (linear.LOG_PROBABILITIES, special.log_softmax(scores, axis=1)),
        ]:
            result, is_valid = linear.score(model, rows, want)
            assert is_valid
            assert_allclose(result, expected, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("n_outputs", [2, 20, 70])
def test_a_float32_map_centres_first(n_outputs):
    X, W = readonly(table(55, 21, np.float32)[0] + 3000), table(n_outputs, 21)[0]
    centre = X.mean(axis=0, dtype=float)
    result, _ = linear.score(linear.affine_map(centre, W, 0.0, np.float32), X, linear.SCORES)
    assert_allclose(result, (X - centre) @ W.T, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 3), (1003, 5), (40, 67)])
def test_standardise(shape):
    X, mean, scale = table(*shape)[0], np.arange(shape[1]) / 3, np.arange(shape[1]) + 0.5
    assert_array_equal(linear.standardise(X, mean, scale, False)[0], (X - mean) / scale)
    assert_allclose(linear.standardise(X, mean, scale, True)[0], X * scale + mean, atol=1e-12)


def test_counts_and_own_distances():
    X, weights, codes = table(99, 13)
    X, means = readonly(X * (X > 5)), X[:3]
    for rows in (X, sparse.csr_array(X)):
        totals = linear.count_by_class(rows, weights, codes, 3)
        assert_allclose(totals, np.eye(3)[codes].T * weights @ X)
    distances = own_squared_distances(X, codes, means, means)
    assert_allclose(distances, (means[codes] * (X - means[codes]) ** 2).sum(axis=1))


@pytest.mark.parametrize("rank", [3, 400])
def test_iteration_finds_repeated_eigenvalues_or_declines(rank):
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(400, rank)))[0]
    spectrum = np.r_[2, 2, 2, 0.5 ** np.arange(397)][:rank]
    matrix = basis * spectrum @ basis.T
    plan = lanczos.Plan(400, 4, 2, 0, 1e9)
    values, vectors = lanczos.leading_pairs(lambda block: block @ matrix, plan)
    assert_allclose(values, [2, 2, 2, rank > 3], atol=1e-12)
    assert_allclose(vectors @ vectors.T, np.eye(4), atol=1e-12)
    assert_allclose(vectors[:3].T @ vectors[:3], basis[:, :3] @ basis[:, :3].T, atol=1e-9)
    assert lanczos.leading_pairs(lambda block: block * 0, plan) is None


@pytest.mark.parametrize("scale", [1e-150, 1, 1e150])
def test_iteration_restarts_on_a_flat_spectrum(scale):
    flat, plan = scale * np.linspace(2, 1, 400), lanczos.Plan(400, 3, 2, 0, 1e9)
    values, vectors = lanczos.leading_pairs(lambda block: block * flat, plan)
    assert_allclose(values, flat[:3])
    assert_allclose(abs(vectors), np.eye(3, 400), atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 1), (7, 5), (1030, 37)])
def test_vectors_times_the_products_of_columns(shape):
    rng = np.random.default_rng(0)
    X, weights, vectors = rng.normal(size=shape), rng.random(shape[0]), rng.random((4, shape[1]))
    X[X > 0.5] = 0
    expected = vectors @ (X.T * weights) @ X
    for rows in X, sparse.csr_array(X):
        assert_allclose(times_gram(vectors, rows, weights), expected)
    assert_allclose(times_gram(vectors, X.astype("f"), weights, "f"), expected, 1e-4)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_only_canonical_indices_pass(dtype):
    rng = np.random.default_rng(0)
    for _ in range(3000):
        columns = rng.integers(-1, 6, rng.integers(5)).astype(dtype)
        starts = np.r_[rng.random() < 0.1, rng.integers(-1, 6, 2), len(columns)].astype(dtype)
        rows = [list(columns[start:stop]) for start, stop in pairwise(starts)]
        is_sound = starts[0] == 0 and (np.diff(starts) >= 0).all() and set(columns) <= set(range(5))
        expected = is_sound and all(row == sorted(set(row)) for row in rows)
        assert primitives.is_canonical(columns, starts, 5) == expected


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_large_copies(form):
    rng = np.random.default_rng(0)
    X, rows = rng.random((50, 400)), rng.integers(50, size=7000)
    X[X < 0.5] = 0
    taken = primitives.take_rows(form(X), rows)
    assert_array_equal(taken.toarray() if sparse.issparse(taken) else taken, X[rows])
    assert_array_equal(primitives.transposed(sparse.csr_array(taken)).toarray(), X[rows].T)
    assert not primitives.centred(X[rows], X, np.float32, rows).any()
