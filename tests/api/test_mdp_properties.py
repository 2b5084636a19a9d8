"""Awkward or damaged transitions give the right values or a clear error, and stay unaltered."""

import pickle
from contextlib import nullcontext

import numpy as np
import pytest
from scipy import sparse

import fastml
from fastml.mdp import MDP, policy_iteration, simulate, solve, value_iteration
from tests.mdp_models import optimal_values

FORMS = (
    np.asarray,
    np.asfortranarray,
    lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
    lambda rows: rows.astype(rows.dtype.newbyteorder()),
    sparse.csr_array,
    sparse.csr_matrix,
    sparse.csc_array,
    sparse.coo_array,
)
DAMAGE = np.nan, np.inf, -1e-30, -1, 1.5, 3e38


def pick(random, choices):
    return choices[random.integers(len(choices))]


def some_model(random):
    """Transitions of shape (S, A, S), some of them tiny, and rewards."""
    shape = pick(random, [1, 2, 3, 7, 8, 9, 17, 40, 67]), pick(random, [1, 2, 3, 9])
    weights = random.random((*shape, shape[0])) ** pick(random, [1, 1, 30, 900])
    weights *= random.random(weights.shape) < pick(random, [0, 0.1, 0.5, 1])
    weights[*np.indices(shape), random.integers(shape[0], size=shape)] += 1
    P = (weights / weights.sum(axis=2, keepdims=True)).astype(pick(random, ["f8", "f4"]))
    R = random.normal(size=shape) * pick(random, [1, 1, 0, 1e-300, 1e90])
    R[:, 1:][random.random(R[:, 1:].shape) < pick(random, [0, 0.4])] = -np.inf
    return P, R


def as_pairs(random, P, R):
    kept = np.flatnonzero((-np.inf < R) | (random.random() < 0.3))
    kept = random.permutation(kept) if random.random() < 0.3 else kept
    matrix = pick(random, FORMS)(P.reshape(-1, len(P))[kept])
    if getattr(matrix, "format", "") == "csr" and random.random() < 0.5:
        matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    states, actions = np.divmod(kept.astype(pick(random, ["i8", "u2", "f4"])), R.shape[1])
    return states, actions, matrix, R.ravel()[kept]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_awkward_transitions(request):
    for trial in range(20 * request.config.option.trials):
        random = np.random.default_rng(trial)
        (P, R), gamma = some_model(random), pick(random, [0, 0.5, 0.9, 0.99])
        if is_damaged := random.random() < 0.3:
            P[state := random.integers(len(P)), 0, random.integers(len(P))] = pick(random, DAMAGE)
        pairs = as_pairs(random, P, R)
        before = pickle.dumps(pairs)
        refusal = is_damaged and pytest.raises(ValueError, match=rf"state {state}, action 0 ")
        with refusal or nullcontext():
            mdp = MDP.from_pairs(*pairs, gamma=gamma)
        assert pickle.dumps(pairs) == before
        if not is_damaged:
            exact = optimal_values(P / P.sum(axis=2, keepdims=True, dtype="f8"), R, gamma)
            found = pick(random, [solve, value_iteration, policy_iteration])(mdp)
            assert (
                np.abs(found.values - exact).max() <= found.error_bound + 1e-11 * abs(exact).max()
            )
            episodes = simulate(mdp, found, max_steps=9, random_state=trial)
            assert (P[episodes.states, episodes.actions, episodes.next_states] > 0).all()


@pytest.mark.parametrize(
    "fault", ["none", "unsorted", "zero", "negative", "index", "state", "action"]
)
def test_a_large_model_is_checked_to_its_end_on_any_number_of_threads(fault):
    n, random = 300_001, np.random.default_rng(0)
    successors = (random.integers(n // 3 - 2, size=(n, 1)) + np.arange(2)).ravel()
    chances = random.dirichlet([1, 1], n).ravel()
    states, actions = np.divmod(np.arange(n), 3)
    if fault == "unsorted":
        successors[-2:] = successors[-2:][::-1]
    chances[-2:] = {"zero": (0, 1), "negative": (-1, 2)}.get(fault, chances[-2:])
    successors[-1] += 2**32 * (fault == "index")
    states[n // 2] += 10**12 * (fault == "state")
    actions[n // 2] -= 3 * (fault == "action")
    matrix = sparse.csr_array((chances, successors, 2 * np.arange(n + 1)), (n, n // 3 + 1))
    pairs = states, actions, matrix, random.random(n)
    if fault not in ("none", "unsorted", "zero"):
        with pytest.raises(ValueError, match=rf"Pair {n // 2} has|state {n // 3}, action 0"):
            MDP.from_pairs(*pairs, gamma=0.5)
        return
    values = []
    for n_threads in 1, 2:
        with fastml.threads(n_threads):
            values.append(solve(MDP.from_pairs(*pairs, gamma=0.5)).values)
    best = np.maximum.reduceat(pairs[3] + 0.5 * (matrix @ values[0]), np.arange(0, n, 3))
    np.testing.assert_array_equal(*values)
    np.testing.assert_allclose(values[0], best, atol=2e-6)
