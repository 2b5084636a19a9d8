import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import fastml
from fastml.mdp import (
    MDP,
    backward_induction,
    evaluate_policy,
    policy_iteration,
    solve,
    value_iteration,
)
from tests.mdp_models import (
    grid_arrays,
    linear_program_values,
    optimal_values,
    policy_values,
    random_arrays,
)

every_solver = pytest.mark.parametrize("solver", [solve, value_iteration, policy_iteration])
SWAP = [[[0.75, 0.25]], [[0.25, 0.75]]]


def assert_within_bound(found, exact, tol=1e-6):
    reference_error = 1e-15 * np.abs(exact).max() / (1 - found.mdp.gamma)
    assert np.abs(found.values - exact).max() <= found.error_bound + reference_error
    assert found.converged
    assert found.error_bound <= tol


@every_solver
@pytest.mark.parametrize("seed", range(40))
def test_bound_holds_on_random_models(solver, seed):
    rng = np.random.default_rng(seed)
    n_states = rng.integers(1, 60)
    n_successors = min(n_states, rng.choice([1, 2, 5, 25, 60]))
    P, R = random_arrays(seed, n_states, rng.integers(1, 7), n_successors, barred=0.3)
    R = (R.round() if seed % 3 == 0 else R) + rng.choice([0, 10, -10])
    terminal = rng.random(n_states) < rng.choice([0, 0.1])
    gamma, tol = rng.choice([0, 0.5, 0.9, 0.99, 0.999]), rng.choice([1, 1e-2, 1e-6])
    found = solver(MDP(P, R, gamma=gamma, terminal=terminal), tol=tol)
    exact = optimal_values(P, R, gamma, terminal)
    assert_within_bound(found, exact, tol)
    earned = policy_values(P, R, gamma, found.policy, terminal)
    assert (exact - earned).max() <= 2 * found.error_bound + 1e-8
    q_values = np.where(terminal[:, None], 0, R + gamma * P @ exact)
    np.testing.assert_allclose(found.q_values, q_values, atol=tol + 1e-8)


@every_solver
def test_float32_input(solver):
    P, R = (array.astype("f4") for array in random_arrays(0, 41, 4, 20))
    exact = optimal_values(P / P.sum(axis=2, keepdims=True, dtype=float), R, 0.999)
    assert_within_bound(solver(MDP(P, R, gamma=0.999)), exact)


@every_solver
@pytest.mark.parametrize("slip", [0, 0.2])
def test_slow_grid_agrees_with_a_linear_program(solver, slip):
    P, terminal = grid_arrays(12, slip), np.arange(144) == 50
    R = -np.random.default_rng(0).random((144, 4))
    found = solver(MDP(P, R, gamma=0.9999, terminal=terminal))
    np.testing.assert_allclose(
        found.values, linear_program_values(P, R, 0.9999, terminal), atol=2e-6
    )


@pytest.mark.parametrize("solver", [solve, policy_iteration])
@pytest.mark.parametrize("n_successors", [1, 2, 30])
def test_discount_near_one(solver, n_successors):
    P, R = random_arrays(1, 90, 3, n_successors)
    assert_within_bound(solver(MDP(P, R + 50, gamma=0.9999)), optimal_values(P, R + 50, 0.9999))


@every_solver
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("tol", [1e-6, 1e-11, 0])
@pytest.mark.parametrize("chance", [0.25, 0.1])
def test_bound_includes_rounding(solver, tol, chance):
    found = solver(
        MDP([[[1 - chance, chance]], [[chance, 1 - chance]]], [1, 2], gamma=0.999), tol=tol
    )
    gamma = Fraction(0.999)
    mean, half_gap = Fraction(3, 2) / (1 - gamma), 1 / (2 - 2 * gamma * (1 - 2 * Fraction(chance)))
    for value, exact in zip(found.values, [mean - half_gap, mean + half_gap], strict=True):
        assert abs(Fraction(value) - exact) <= found.error_bound <= 1e-6
    assert found.converged == (found.error_bound <= tol)


@every_solver
def test_stopping_short_warns(solver):
    P, R = random_arrays(0, 30, 3, 2)
    mdp, exact = MDP(P, R, gamma=0.99), optimal_values(P, R, 0.99)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        found = solver(mdp, max_iter=2)
    assert (found.converged, found.n_iter) == (False, 2)
    assert np.abs(found.values - exact).max() <= found.error_bound
    with pytest.warns(ConvergenceWarning, match="Rounding"):
        assert not solver(mdp, tol=1e-18).converged


@every_solver
def test_a_huge_penalty_on_an_unused_action_costs_no_accuracy(solver):
    P, R = random_arrays(0, 30, 3, 4)
    R[:, 0] = -1e18
    assert_within_bound(solver(MDP(P, R, gamma=0.99)), optimal_values(P[:, 1:], R[:, 1:], 0.99))


@every_solver
def test_warm_start(solver):
    P, R = random_arrays(0, 30, 3, 4)
    mdp = MDP(P, R, gamma=0.99)
    cold = solver(mdp, tol=1e-8)
    assert solver(mdp, initial_values=cold).n_iter == 1 < cold.n_iter
    assert_within_bound(solver(mdp, initial_values=1e9 * R[:, 0]), optimal_values(P, R, 0.99))
    assert policy_iteration(mdp, initial_policy=cold.policy).n_iter <= 2


@every_solver
def test_ties_go_to_the_lowest_action(solver):
    P, R = random_arrays(0, 20, 2, 3)
    assert solver(MDP(np.tile(P, (1, 2, 1)), np.tile(R, 2), gamma=0.9)).policy.max() == 1


@every_solver
def test_many_self_loops_stay_sparse(solver):
    rewards = np.arange(40_000) % 7
    found = solver(MDP(sparse.eye_array(40_000), rewards, gamma=0.9))
    assert_within_bound(found, 10.0 * rewards)


@pytest.mark.parametrize("solver", [solve, value_iteration, policy_iteration])
def test_threads_change_no_bit(solver):
    rng, n_states = np.random.default_rng(0), 30_000
    near = (
        np.arange(2 * n_states)[:, None] // 2 + rng.integers(-9, 9, (2 * n_states, 4))
    ) % n_states
    P = sparse.csr_array((np.full(near.size, 0.25), near.ravel(), np.arange(0, near.size + 1, 4)))
    mdp = MDP(P, rng.random((n_states, 2)), gamma=0.95)
    with fastml.threads(1):
        one = solver(mdp, tol=1e-3)
    with fastml.threads(2):
        two = solver(mdp, tol=1e-3)
    assert np.array_equal(one.values, two.values)
    assert np.array_equal(one.policy, two.policy)


@pytest.mark.parametrize("seed", range(12))
def test_evaluate_policy(seed):
    rng = np.random.default_rng(seed)
    P, R = random_arrays(seed, 30, 4, [1, 3, 30][seed % 3], barred=0.3)
    terminal, chances = rng.random(30) < 0.1 * (seed % 2), rng.random((30, 4)) * np.isfinite(R)
    mdp = MDP(P, R, gamma=0.995, terminal=terminal)
    for policy in (chances / chances.sum(axis=1, keepdims=True), chances.argmax(axis=1)):
        found, exact = evaluate_policy(mdp, policy), policy_values(P, R, 0.995, policy, terminal)
        assert_within_bound(found, exact)
        np.testing.assert_allclose(
            found.q_values[~terminal], (R + 0.995 * P @ exact)[~terminal], atol=1e-6
        )
        assert np.array_equal(found.policy[~terminal], policy[~terminal])


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 1], "action 1 in state 1"),
        ([2, 0], "action 2 in state 0"),
        ([0, -1], "action -1 in state 1"),
        ([0.5, 0], "whole numbers"),
        ([0], r"shape \(2,\)"),
        ([[0.5, 0.5], [0.5, 0.5]], "action 1 in state 1"),
        ([[0.5, 0.4], [1, 0]], "state 0 must be non-negative and sum to 1"),
        ([[1.5, -0.5], [1, 0]], "state 0 must be non-negative"),
        ({0: 0}, "no action for state 1"),
        ({0: 0, 1: "up"}, "'up'"),
    ],
)
def test_bad_policy(policy, message):
    with pytest.raises(ValueError, match=message):
        evaluate_policy(MDP(np.full((2, 2, 2), 0.5), [[0, 0], [0, -np.inf]], gamma=0.9), policy)


@pytest.mark.parametrize("gamma", [0, 0.9, 1])
@pytest.mark.parametrize("horizon", [0, 1, 25])
def test_backward_induction(gamma, horizon):
    P, R = random_arrays(0, 20, 4, 3, barred=0.3)
    terminal, final = np.arange(20) == 3, np.arange(20.0)
    found = backward_induction(
        MDP(P, R, gamma=gamma, terminal=terminal), horizon, final_values=final
    )
    assert (found.values.shape, found.policy.shape) == ((horizon + 1, 20), (horizon, 20))
    later = np.where(terminal, 0, final)
    assert np.array_equal(found.values[-1], later)
    for time in reversed(range(horizon)):
        q_values = np.where(terminal[:, None], 0, R + gamma * P @ later)
        later = q_values.max(axis=1)
        np.testing.assert_allclose(found.q_values[time], q_values, atol=1e-12)
        assert np.abs(found.values[time] - later).max() <= found.error_bound < 1e-11
        assert np.array_equal(found.policy[time], q_values.argmax(axis=1))


def test_pickles_under_public_names():
    found = solve(MDP(SWAP, [1, 2], gamma=0.999))
    q_values, data = found.q_values, pickle.dumps(found)
    assert b"mdp._" not in data
    assert b"kernels" not in data
    restored = pickle.loads(data)
    assert np.array_equal(restored.q_values, q_values)
    assert np.array_equal(solve(restored.mdp).values, found.values)


def test_planning_imports_neither_scikit_learn_nor_gymnasium():
    script = (
        "import sys; from fastml.mdp import MDP, simulate, value_iteration\n"
        f"value_iteration(MDP({SWAP}, [1, 2], gamma=0.9))\n"
        "assert not {'sklearn', 'gymnasium'} & set(sys.modules)"
    )
    value_iteration(MDP(SWAP, [1, 2], gamma=0.9))
    subprocess.run([sys.executable, "-c", script], check=True)
