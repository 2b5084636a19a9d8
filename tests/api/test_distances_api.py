"""Distance matrices on hard inputs, and on bad ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance

import fastml
from fastml.metrics import pairwise_distances, pdist
from tests.reference import cloud, true_distances

X = cloud("normal", 30, 3)


def test_unix_seconds_in_one_column():
    points = np.random.default_rng(0).uniform(0, 60, (40, 3)) + np.array([1.7e9, 0, 0])
    assert_allclose(pairwise_distances(points), true_distances(points, points), rtol=1e-9)


def test_float32_far_from_the_origin():
    points = (X + 1e4).astype(np.float32)
    assert_allclose(pairwise_distances(points), true_distances(points, points), rtol=1e-5)
    units = points / np.linalg.norm(points.astype(float), axis=1, keepdims=True)
    angles = true_distances(units, units, "sqeuclidean") / 2
    assert_allclose(pairwise_distances(points, metric="cosine"), angles, rtol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "unit"), [("f4", 2.0**100), ("f4", 2.0**-100), ("f8", 2.0**900), ("f8", 2.0**-900)]
)
def test_extreme_units(dtype, unit):
    points = X.astype(dtype)
    for metric, options, growth in [
        ("euclidean", {}, unit),
        ("minkowski", {"p": 3}, unit),
        ("cosine", {}, 1),
        ("seuclidean", {}, 1),
    ]:
        expected = distance.pdist(points.astype(np.float64), metric, **options) * growth
        found = pdist(points * points.dtype.type(unit), metric, **options)
        assert_allclose(found, expected, rtol=1e-5)


def test_a_high_power_neither_overflows_nor_vanishes():
    distances = pdist([[0, 0], [1e-9, 1e-9], [1e9, 1e9]], "minkowski", p=400)
    assert_allclose(distances, np.array([1e-9, 1e9, 1e9]) * 2 ** (1 / 400), rtol=1e-14)


def test_a_constant_column_adds_nothing_to_seuclidean():
    padded = np.c_[X, np.full(len(X), 83.37)]
    assert_allclose(pdist(padded, "seuclidean"), pdist(X, "seuclidean"), rtol=1e-14)


def test_one_thread_and_two_give_the_same_bits():
    points = cloud("normal", 1500, 20)
    with fastml.threads(2):
        assert_array_equal(pairwise_distances(points), pairwise_distances(points, n_jobs=1))


def test_out_is_filled_and_returned():
    out = np.empty((30, 30))
    assert pairwise_distances(X.astype(np.float32), out=out) is out
    assert_allclose(out, true_distances(X.astype(np.float32), X.astype(np.float32)), rtol=1e-14)


def test_mixed_precision_gives_float64():
    assert pairwise_distances(X.astype(np.float32), X).dtype == np.float64


def test_a_matrix_too_large_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"72,000\.0 GB"):
        pairwise_distances(np.zeros((3_000_000, 1)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": "taxi"}, "metric must be one of 'euclidean'"),
        ({"metric": len}, "metric must be one of"),
        ({"Y": X[:, :2]}, "X has 3 columns, but Y has 2"),
        ({"Y": [[0, 1, np.nan]]}, "Y contains NaN at row 0, column 2"),
        ({"p": 3}, "euclidean metric has no option 'p'; it takes w"),
        ({"w": [1, -1, 1]}, "w has a negative value at row 1"),
        ({"w": [1, 1]}, r"w must have shape \(3,\)"),
        ({"metric": "minkowski", "p": 0}, "p must be a number"),
        ({"metric": "haversine"}, "needs 2 columns"),
        ({"X": [[0, 0], [48.9, 2.4]], "metric": "haversine"}, "in radians.*at row 1"),
        ({"metric": "seuclidean", "V": [1, 0, 1]}, "not positive at row 1"),
        ({"metric": "mahalanobis", "VI": -np.eye(3)}, "positive semi-definite"),
        ({"X": X[:, [0, 1, 1]], "metric": "mahalanobis"}, "singular"),
        ({"out": np.empty((30, 29))}, r"out must have shape \(30, 30\)"),
        ({"out": np.empty((30, 30), int)}, "float32 or float64"),
        ({"out": np.empty((30, 30), ">f8")}, "float32 or float64"),
        ({"out": np.empty((30, 30), order="F")}, "C-contiguous"),
        ({"X": (square := np.eye(3)), "out": square}, "share memory"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        pairwise_distances(**{"X": X} | arguments)
