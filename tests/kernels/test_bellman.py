import numpy as np
import pytest
from scipy import sparse

from fastml.kernels import bellman, primitives
from fastml.kernels.bellman import packing
from fastml.kernels.bellman.backup import Bellman
from fastml.kernels.bellman.chain import Evaluator
from fastml.kernels.runtime import jit, readonly
from fastml.mdp import MDP, QLearning, TemporalDifference, simulate, solve
from tests.mdp_models import grid_arrays, optimal_values, policy_values, random_arrays


@pytest.mark.parametrize("is_run", [True, False])
def test_rows_of_every_length(is_run):
    rng = np.random.default_rng(0)
    dense = np.tril(rng.random((70, 70)))[:, ::-1].copy()
    dense /= dense.sum(axis=1, keepdims=True)
    dense = readonly(dense if is_run else rng.permuted(dense, axis=1))
    picks, values = rng.permutation(70), rng.normal(size=70)
    rows = bellman.admit_dense(dense, None).rows
    np.testing.assert_allclose(rows.as_matrix(70).toarray(), dense, rtol=1e-15)
    found = bellman.expectations(bellman.take_rows(rows, picks), values)
    np.testing.assert_allclose(found, dense[picks] @ values, atol=1e-13)


@pytest.mark.parametrize("n_states", [1, 7, 16, 37])
def test_skipping_actions_changes_no_backup(n_states):
    P, R = random_arrays(0, n_states, 6, n_states)
    operator, values = Bellman(MDP(P, R, gamma=0.9)._model), np.zeros(n_states)
    for size in [1, 0.01, 0.1, 0, 10, 0.001]:
        values += size * np.random.default_rng(n_states).normal(size=n_states)
        shift = operator.apply(values, centre=True)
        q_values = R + 0.9 * P @ (values - shift)
        np.testing.assert_allclose(operator.improved, q_values.max(axis=1), atol=1e-13)
        assert np.array_equal(operator.policy % 6, q_values.argmax(axis=1))


@pytest.mark.parametrize("side", [3, 9])
def test_evaluation_follows_changes_of_policy(side, monkeypatch):
    monkeypatch.setattr(packing, "FEW_ENTRIES", 0)
    rng, P, states = np.random.default_rng(0), grid_arrays(side, 0.3), np.arange(side * side)
    R, actions = rng.normal(size=P.shape[:2]), rng.integers(4, size=len(P))
    evaluator = Evaluator(MDP(P, R, gamma=0.99)._model)
    for n_changes in [0, 1, 2, 1, 3, 40, 1]:
        actions[rng.integers(len(P), size=n_changes)] = rng.integers(4, size=n_changes)
        evaluator.solve(4 * states + actions, x := R[states, actions], 1e-12)
        np.testing.assert_allclose(x, policy_values(P, R, 0.99, actions), atol=1e-8)


def test_a_chain_that_defeats_bicgstab_is_factorised():
    order = np.random.default_rng(0).permutation(3001)
    walk = sparse.diags_array([0.5, 0.5], offsets=[-1, 1], shape=(3001, 3001), format="csr")
    model = MDP(walk[order][:, order], np.ones(3001), gamma=1, terminal=order % 3000 == 0)._model
    steps = model.is_live().astype(float)
    Evaluator(model).solve(np.where(model.is_live(), model.first_pairs[:-1], -1), steps, 1e-9)
    np.testing.assert_allclose(steps, order * (3000 - order), rtol=1e-8)


@pytest.mark.parametrize("n_successors", [1, 2, 5, 21, 37])
def test_solve_with_packed_rows(n_successors, monkeypatch):
    monkeypatch.setattr(packing, "FEW_ENTRIES", 0)
    P, R = random_arrays(0, 37, 3, n_successors)
    states, actions = np.indices(R.shape).reshape(2, -1)
    for terminal in (np.zeros(37, bool), np.arange(37) == 5):
        mdp = MDP.from_pairs(
            states, actions, P.reshape(-1, 37), R.ravel(), gamma=0.99, terminal=terminal
        )
        np.testing.assert_allclose(
            solve(mdp).values, optimal_values(P, R, 0.99, terminal), atol=1e-6
        )


def test_free_loops_and_agents():
    P, terminal = grid_arrays(3), np.arange(9) == 8
    mdp = MDP(P, P[:, :, 8], gamma=1, terminal=terminal)
    best = solve(mdp)
    assert simulate(mdp, best, n_episodes=9, random_state=0).returns.tolist() == [1] * 9
    settings = {"n_episodes": 500, "random_state": 0}
    for fitted in QLearning(**settings).fit(mdp), TemporalDifference(**settings).fit(mdp, best):
        np.testing.assert_allclose(fitted.values_, ~terminal, atol=1e-3)


def test_streams():
    @jit
    def draw(stream, sums, out):
        for at in range(len(out)):
            out[at] = primitives.weighted_position(stream, sums, 0, len(sums))
        return primitives.uniform(stream)

    weights, out = np.array([0, 3, 0, 1, 4, 2, 0.0]), np.empty(50_000, int)
    # The first output of SplitMix64 from the seed 0.
    assert draw(np.zeros(1, np.uint64), weights, out[:0]) == (0xE220A8397B1DCDAF >> 11) / 2**53
    draw(primitives.new_stream(np.random.RandomState(0)), weights.cumsum(), out)
    np.testing.assert_allclose(np.bincount(out, minlength=7), 5000 * weights, rtol=0.05)


def test_a_stochastic_policy_is_mixed_alike_in_parts(monkeypatch):
    P, R = random_arrays(0, 23, 3, 5)
    monkeypatch.setattr(bellman.model, "ENTRIES_AT_ONCE", 9)
    mixed = MDP(P, R, gamma=0.9)._model.mixing(np.tile([0.25, 0, 0.75], 23)).rows
    np.testing.assert_allclose(mixed.as_matrix(23).toarray(), 0.25 * P[:, 0] + 0.75 * P[:, 2])
    assert mixed.as_matrix(23).has_canonical_format
    assert mixed.probabilities.all()
