"""The dual solver and the vote, against the whole kernel matrix in NumPy."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from fastml.kernels import svm
from fastml.kernels.runtime import readonly

TOL = 1e-4


def problem(sizes, depth):
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    points = random.normal(size=(len(labels), depth)) * (random.random(depth) + 0.5)
    points[:, 0] += 2 * labels
    points[random.random(points.shape) < 0.3] = 0
    classes = svm.Classes(
        np.arange(len(labels)), np.r_[0, np.cumsum(sizes)], random.uniform(1, 3, len(labels))
    )
    return readonly(points), classes, np.exp(-cdist(points, points, "sqeuclidean") / depth)


def each_pair(classes, machines):
    """The rows, labels and coefficients of each pair."""
    members = [np.arange(*span) for span in itertools.pairwise(classes.starts)]
    for (i, first), (j, second) in itertools.combinations(enumerate(members), 2):
        signs = np.repeat([1, -1], [len(first), len(second)])
        table = machines.coefficients
        yield np.r_[first, second], signs, np.r_[table[j - 1, first], table[i, second]]


@pytest.mark.parametrize(
    ("form", "sizes", "depth", "cache_bytes"),
    [
        ("dense", [1, 7, 70, 33], 5, 1e9),
        ("dense", [701, 1003], 3, 1e9),
        ("dense", [301, 403, 9], 67, 1e9),
        ("dense", [601, 703], 67, 4.5e6),
        ("sparse", [301, 403], 9, 1e9),
        ("given", [11, 403, 9], 3, 1e9),
    ],
    ids=["small", "no cache", "all cached", "some cached", "sparse", "given"],
)
def test_the_kkt_conditions_hold_and_the_vote_counts_them(form, sizes, depth, cache_bytes):
    points, classes, matrix = problem(sizes, depth)
    function = svm.Gaussian(1 / depth)
    gram = {
        "dense": lambda: svm.DenseGram(function, points),
        "sparse": lambda: svm.SparseGram(function, sparse.csr_array(points)),
        "given": lambda: svm.GivenGram(readonly(matrix)),
    }[form]()
    machines = svm.train(gram, classes, svm.Settings(TOL, 10**7, True, cache_bytes), lambda *_: 0)

    expected = []
    for pair, (rows, signs, beta) in enumerate(each_pair(classes, machines)):
        alpha, costs = signs * beta, classes.costs[rows]
        assert abs(beta.sum()) < 1e-9
        assert ((alpha >= 0) & (alpha <= costs)).all()
        expected.append(matrix[:, rows] @ beta + machines.intercepts[pair])
        margins = signs * expected[-1][rows]
        assert (margins[alpha < costs] >= 1 - TOL).all()
        assert (margins[alpha > 0] <= 1 + TOL).all()
    assert machines.gaps.max() <= TOL

    voters, packed = svm.Voters(*machines[:2], classes.starts), gram.pack(classes.rows)
    votes = np.zeros((len(points), len(sizes)))
    for values, (i, j) in zip(expected, itertools.combinations(range(len(sizes)), 2), strict=True):
        votes[np.arange(len(points)), np.where(values >= 0, i, j)] += 1
    for want, answer in (svm.PAIRS, np.transpose(expected)), (svm.VOTES, votes):
        if form == "dense":
            found, is_finite = svm.decide_dense(function, packed, voters, points, want)
            alone, _ = svm.decide_dense(function, packed, voters, points[-1:], want)
            assert_array_equal(alone, found[-1:])
        else:
            found, is_finite = svm.decide_blocks(gram, len(points), packed, voters, want)
        assert_array_equal(is_finite, True)
        assert_allclose(found, answer, atol=1e-10)
