import numpy as np
import pytest

import fastml
from fastml.mdp import MDP, value_iteration
from tests.mdp_models import optimal_values, random_arrays


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n_successors", [1, 3, 20, 41])
def test_agrees_with_linear_solves(dtype, n_successors):
    P, R = (array.astype(dtype) for array in random_arrays(0, 41, 4, n_successors, barred=0.3))
    found = value_iteration(MDP(P, R, gamma=0.95))
    exact = optimal_values(P / P.sum(axis=2, keepdims=True, dtype=float), R, 0.95)
    assert np.abs(found.values - exact).max() <= found.error_bound + 1e-12 <= 1e-6
    np.testing.assert_allclose(found.q_values.max(axis=1), exact, atol=1e-6)


def test_threads_change_no_bit():
    mdp = MDP(*random_arrays(0, 500, 6, 400), gamma=0.95)
    with fastml.threads(1):
        one = value_iteration(mdp)
    with fastml.threads(2):
        assert np.array_equal(one.values, value_iteration(mdp).values)
