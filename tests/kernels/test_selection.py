"""Selection, shortlists and the magnitude scan, against sorting."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml.kernels import primitives
from fastml.kernels.runtime import jit, readonly

SIZES = [1, 2, 7, 8, 9, 31, 32, 33, 100, 513, 3001]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_distinct", [1, 3, 10**6])
def test_select_finds_each_rank(dtype, n_distinct):
    rng = np.random.default_rng(0)
    for n in SIZES:
        values, scratch = np.zeros((2, 2, n + 5 + primitives.SELECT_PADDING), dtype)
        values[0, 5 : 5 + n] = some = rng.integers(n_distinct, size=n) - 2
        for rank in {0, n // 3, n // 2, n - 1}:
            expected = np.sort(some)[rank]
            found = primitives.select(values, 5, n, rank, scratch)
            assert found == (expected, (some < expected).sum())


@jit
def keep_least(totals, indices, k, lists, scratch):
    size = 0
    for i in range(len(totals)):
        primitives.append(lists, size, totals[i], indices[i])
        size += 1
        if primitives.is_crowded(size, k):
            primitives.trim(lists, 0, size, k, scratch)
            size = k
    primitives.sort_list(lists, 0, size, scratch)


@pytest.mark.parametrize("n_distinct", [1, 20, 10**6])
def test_shortlists_break_ties_by_index(n_distinct):
    rng = np.random.default_rng(0)
    totals, indices = rng.integers(n_distinct, size=3001).astype(float), rng.permutation(3001)
    order = np.lexsort((indices, totals))
    for k in SIZES:
        scratch = primitives.shortlist_scratch(k)
        keep_least(totals, indices, k, primitives.empty_shortlists(1, k), scratch)
        assert_array_equal(scratch[:, :k], [totals[order[:k]], indices[order[:k]]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_largest_magnitude_sees_every_position(dtype):
    for n in [*range(1, 70), 2**20 + 3]:
        for position, value in (0, np.nan), (n // 2, -np.inf), (n - 1, -7), (n - 1, -np.nan):
            values = np.ones(n, dtype)
            values[position] = value
            assert_array_equal(primitives.largest_magnitude(readonly(values)), abs(value))
