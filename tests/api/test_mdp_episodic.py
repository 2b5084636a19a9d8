"""Planning at gamma = 1."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fastml.mdp import MDP, evaluate_policy, policy_iteration, simulate, solve, value_iteration
from tests.mdp_models import grid_arrays, linear_program_values, policy_values, random_arrays

every_solver = pytest.mark.parametrize("solver", [solve, value_iteration, policy_iteration])


def from_moves(moves):
    """`moves[state][action]` is (next state, reward)."""

    def step(state, action):
        yield 1, *moves[state][action]

    return MDP.from_function(moves, moves.get, step, gamma=1)


@every_solver
@pytest.mark.parametrize("is_flagged", [False, True])
def test_corridor_with_a_wait(solver, is_flagged):
    states = np.arange(50)
    P = np.stack([np.eye(50), np.eye(50)[np.maximum(states - 1, 0)]], axis=1)
    found = solver(MDP(P, -np.sign(states), gamma=1, terminal=(states == 0) & is_flagged))
    assert np.abs(found.values + states).max() <= found.error_bound <= 1e-9
    assert found.policy[1:].all()


def test_sutton_and_bartos_gridworld():
    mdp = MDP(grid_arrays(4), np.full(16, -1), gamma=1, terminal=np.isin(range(16), [0, 15]))
    found = evaluate_policy(mdp, np.full((16, 4), 0.25))
    assert np.abs(found.values[:4] - [0, -14, -20, -22]).max() <= found.error_bound <= 1e-9
    assert found.q_values[7, 2] == pytest.approx(-15)
    with pytest.raises(ValueError, match="state 1 is unbounded"):
        evaluate_policy(mdp, np.zeros(16))
    assert policy_iteration(mdp, initial_policy=np.zeros(16)).values[3] == pytest.approx(-3)


@every_solver
@pytest.mark.parametrize("seed", range(15))
def test_shortest_paths_agree_with_a_linear_program(solver, seed):
    P, R = random_arrays(seed, 25, 3, 1 + seed % 4, barred=0.2)
    P[:, 0] = 0.7 * P[:, 0] + 0.3 * np.eye(25, k=-1)
    terminal = np.arange(25) == 0
    R = -np.abs(R) + 5 * P[:, :, 0] - 0.01
    mdp = MDP(P, R, gamma=1, terminal=terminal)
    found = solver(mdp, initial_values=100 * R[:, 0] if seed % 2 else None)
    np.testing.assert_allclose(found.values, linear_program_values(P, R, 1, terminal), atol=1e-6)
    exact = policy_values(P, R, 1, found.policy, terminal)
    assert np.abs(found.values - exact).max() <= found.error_bound + 1e-12 <= 1e-6


@pytest.mark.parametrize("seed", range(60))
def test_free_loops_agree_with_trying_every_policy(seed):
    rng = np.random.default_rng(seed)
    P, _ = random_arrays(seed, 6, 2, 1 + seed % 3)
    terminal = np.arange(6) == 0
    R = np.where(P[:, :, 0] > 0, rng.integers(-2, 3, (6, 2)), -1.0 * (rng.random((6, 2)) < 0.3))

    def worth(policy):
        return policy_values(P, R, 1 - 1e-9, np.array(policy), terminal)

    best = np.max([worth(policy) for policy in itertools.product(range(2), repeat=6)], axis=0)
    if best.min() < -1e6:
        with pytest.raises(ValueError, match="unbounded"):
            solve(MDP(P, R, gamma=1, terminal=terminal))
        return
    found = solve(MDP(P, R, gamma=1, terminal=terminal))
    np.testing.assert_allclose(found.values, best, atol=1e-3)
    np.testing.assert_allclose(worth(found.policy), best, atol=1e-3)


@every_solver
@pytest.mark.parametrize("prize", [0, 1])
def test_the_policy_ends_where_free_loops_tie_with_progress(solver, prize):
    P, terminal = grid_arrays(6), np.arange(36) == 35
    mdp = MDP(P, prize * P[:, :, 35], gamma=1, terminal=terminal)
    found = solver(mdp)
    np.testing.assert_allclose(found.values[:35], prize)
    assert simulate(mdp, found, n_episodes=200, random_state=0).terminated.all()


@every_solver
def test_waiting_for_free_beats_paying_to_leave(solver):
    found = solver(from_moves({"in": {"leave": (None, -1), "wait": ("in", 0)}}))
    assert (found.values_by_state, found.policy_by_state) == ({"in": 0}, {"in": "wait"})


@every_solver
@pytest.mark.parametrize("heads", [0.4, 0.5])
def test_gambler_who_may_stake_nothing(solver, heads):
    def step(capital, stake):
        yield heads, capital + stake, capital + stake == 100
        yield 1 - heads, capital - stake, 0

    stakes = lambda capital: range(min(capital, 100 - capital) + 1)  # noqa: E731
    found = solver(MDP.from_function(range(101), stakes, step, gamma=1, terminal=[0, 100]))
    bold_play = [heads**2, heads, heads + (1 - heads) * heads]
    assert np.abs(found.values[[25, 50, 75]] - bold_play).max() <= found.error_bound <= 1e-6
    assert found.policy[1:100].all()


@every_solver
@pytest.mark.parametrize(
    "moves",
    [
        {"a": {"stay": ("a", 1e-9), "end": (None, 5)}},
        {"a": {"go": ("b", 3), "end": (None, 0)}, "b": {"go": ("a", -2.999)}},
        {"a": {"stay": ("a", -1)}},
        {"a": {"stay": ("a", 1)}},
    ],
)
def test_unbounded_values_are_an_error(solver, moves):
    with pytest.raises(ValueError, match="state 'a' is unbounded"):
        solver(from_moves(moves))


@every_solver
def test_rewards_that_cancel_around_a_cycle_prove_nothing(solver):
    mdp = from_moves({"a": {"go": ("b", 1), "end": (None, 0)}, "b": {"go": ("a", -1)}})
    with pytest.warns(ConvergenceWarning, match="cancel"):
        found = solver(mdp)
    assert (found.error_bound, found.converged) == (np.inf, False)
    assert found.policy_by_state["a"] == "end"


@every_solver
def test_a_tiny_residual_is_not_mistaken_for_an_answer(solver):
    rare = 2.0**-24
    mdp = MDP([[[1 - rare, rare]], [[0, 1]]], [rare, 0], gamma=1)
    found = solver(mdp)
    assert abs(found.values[0] - 1) <= found.error_bound <= 1e-6


def test_long_random_walk():
    states = np.arange(3001)
    P = sparse.diags_array([0.5, 0.5], offsets=[-1, 1], shape=(3001, 3001))
    found = solve(MDP(P, np.ones(3001), gamma=1, terminal=states % 3000 == 0), tol=0.1)
    assert np.abs(found.values - states * (3000 - states)).max() <= found.error_bound


@every_solver
@pytest.mark.parametrize("gamma", [0.9, 1])
def test_every_state_terminal(solver, gamma):
    found = solver(MDP(np.zeros((2, 1, 2)), [1, 1], gamma=gamma, terminal=[True, True]))
    assert (found.values.tolist(), found.q_values.tolist()) == ([0, 0], [[0], [0]])
    assert not evaluate_policy(found.mdp, [[1], [1]]).values.any()
