import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import frozen_lake
from sklearn.base import clone

from fastml.mdp import (
    MDP,
    QLearning,
    Sarsa,
    TemporalDifference,
    backward_induction,
    evaluate_policy,
    simulate,
    solve,
)
from tests.mdp_models import random_arrays

every_controller = pytest.mark.parametrize("learner", [QLearning, Sarsa])
TASKS = ["Taxi", "FrozenLake", "FrozenLake8x8", "CliffWalking"]


def make(task):
    return gymnasium.make(max(name for name in gymnasium.registry if name.startswith(f"{task}-v")))


def random_mdp():
    return MDP(*random_arrays(0, 8, 3, 3, barred=0.3), gamma=0.8, terminal=np.arange(8) == 7)


class Loop(gymnasium.Env):
    """One state, numbered 5, where each step earns 1 and then terminates or is truncated."""

    observation_space = gymnasium.spaces.Discrete(1, start=5)
    action_space = gymnasium.spaces.Discrete(1, start=-1)

    def __init__(self, terminates, observation=5, reward=1):
        self.result = observation, reward, terminates, not terminates, {}

    def reset(self, seed=None):
        return 5, {}

    def step(self, action):
        assert action == -1
        return self.result


def test_taxi_ends_on_a_transition():
    mdp = MDP.from_gymnasium(make("Taxi"), gamma=0.99)
    assert mdp.n_states == 500
    assert mdp.start @ solve(mdp).values == pytest.approx(6.327, abs=1e-3)


@pytest.mark.parametrize(
    ("task", "value"), [("FrozenLake", 14 / 17), ("FrozenLake8x8", 1), ("CliffWalking", -13)]
)
def test_undiscounted_tasks(task, value):
    mdp = MDP.from_gymnasium(make(task), gamma=1)
    found = solve(mdp)
    assert abs(mdp.start @ found.values - value) <= found.error_bound + 1e-14
    episodes = simulate(mdp, found, n_episodes=300, max_steps=10**6, random_state=0)
    assert episodes.terminated.all()
    assert episodes.returns.mean() == pytest.approx(value, abs=0.08)


@every_controller
@pytest.mark.parametrize("task", TASKS)
def test_defaults_come_within_five_percent_of_the_planner(learner, task):
    mdp = MDP.from_gymnasium(make(task), gamma=0.99)
    fitted, best = learner(random_state=0).fit(mdp), mdp.start @ solve(mdp).values
    earned = mdp.start @ evaluate_policy(mdp, fitted.policy_).values
    if (learner, task) == (Sarsa, "CliffWalking"):  # It keeps up to two rows from the edge.
        assert earned >= -(1 - 0.99**17) / (1 - 0.99) - 1e-6
        return
    assert earned == pytest.approx(best, rel=0.05)
    if learner is QLearning:
        assert mdp.start @ fitted.values_ == pytest.approx(best, rel=0.05)


@every_controller
def test_live_environment(learner):
    env = gymnasium.make(make("FrozenLake").spec.id, is_slippery=False)
    fitted = learner(n_episodes=1000, random_state=0).fit(env)
    earned = evaluate_policy(MDP.from_gymnasium(env, gamma=0.99), fitted.policy_)
    assert earned.values[0] == pytest.approx(0.99**5)
    assert fitted.returns_[-100:].mean() > 0.9 > fitted.returns_[:100].mean()


@every_controller
@pytest.mark.parametrize("source", [random_mdp, lambda: make("FrozenLake")])
def test_a_seed_fixes_the_result(learner, source):
    first, again, other = (
        learner(n_episodes=50, random_state=seed).fit(source()) for seed in (0, 0, 1)
    )
    assert np.array_equal(first.q_values_, again.q_values_)
    assert np.array_equal(first.episode_lengths_, again.episode_lengths_)
    assert not np.array_equal(first.episode_lengths_, other.episode_lengths_)


@pytest.mark.parametrize("learner", [QLearning, Sarsa, TemporalDifference])
@pytest.mark.parametrize(("terminates", "value"), [(True, 1), (False, 2)])
def test_bootstraps_on_truncation_only(learner, terminates, value):
    outcome = 1, None if terminates else 0, 1
    mdp = MDP.from_function([0], [0], lambda state, action: [outcome], gamma=0.5)
    policy = [[0]] if learner is TemporalDifference else []
    for source, max_steps in [(Loop(terminates), 9), (mdp, 1)]:
        fitted = learner(n_episodes=200, max_steps=max_steps, gamma=0.5, learning_rate=0.5)
        assert fitted.fit(source, *policy).values_ == pytest.approx([value])


def test_q_learning_finds_optimal_values_and_sarsa_those_of_its_own_policy():
    mdp = random_mdp()
    settings = {"epsilon": 1, "learning_rate": (0.1, 0.0005), "random_state": 0}
    best = solve(mdp).q_values
    np.testing.assert_allclose(QLearning(**settings).fit(mdp).q_values_, best, atol=0.1)
    at_random = evaluate_policy(mdp, np.isfinite(best) / np.isfinite(best).sum(1, keepdims=True))
    np.testing.assert_allclose(Sarsa(**settings).fit(mdp).q_values_, at_random.q_values, atol=0.1)


@every_controller
def test_ties_break_at_random(learner):
    mdp = MDP.from_function([0], range(4), lambda state, action: [(1, None, action)], gamma=1)
    fitted = learner(n_episodes=4000, epsilon=0, learning_rate=0, random_state=0).fit(mdp)
    np.testing.assert_allclose(np.bincount(fitted.returns_.astype(int)), 1000, rtol=0.1)


@pytest.mark.parametrize(
    "schedule", [(0.4, 0.1), [0.4, 0.2, 0.1], lambda episode: 0.4 / 2**episode]
)
def test_schedules(schedule):
    fitted = QLearning(n_episodes=3, learning_rate=schedule).fit(Loop(True))
    assert fitted.values_by_state_ == pytest.approx({5: 1 - 0.6 * 0.8 * 0.9})
    assert fitted.policy_by_state_ == {5: -1}


@pytest.mark.parametrize("trace_decay", [0, 0.5, 1])
def test_temporal_difference_finds_a_policys_values(trace_decay):
    mdp = random_mdp()
    allowed = np.isfinite(solve(mdp).q_values)
    policy = allowed / allowed.sum(axis=1, keepdims=True)
    fitted = TemporalDifference(trace_decay=trace_decay, random_state=0).fit(mdp, policy)
    np.testing.assert_allclose(fitted.values_, evaluate_policy(mdp, policy).values, atol=0.1)


def test_full_traces_are_monte_carlo_and_none_are_one_step():
    mdp = random_mdp()
    policy, settings = solve(mdp), {"n_episodes": 30, "max_steps": 10**6, "random_state": 0}
    returns, one_step = [[] for _ in range(7)], np.zeros(8)
    for episode in simulate(mdp, policy, **settings):
        later = 0
        for state, _, reward, _ in reversed(episode):
            returns[state].append(later := reward + 0.8 * later)
        for state, _, reward, successor in episode:
            one_step[state] += 0.1 * (reward + 0.8 * one_step[successor] - one_step[state])
    fitted = TemporalDifference(trace_decay=1, learning_rate="average", **settings).fit(mdp, policy)
    np.testing.assert_allclose(fitted.values_[:7], list(map(np.mean, returns)), atol=1e-7)
    fitted = TemporalDifference(trace_decay=0, learning_rate=0.1, **settings).fit(mdp, policy)
    np.testing.assert_allclose(fitted.values_, one_step, atol=1e-12)


def test_simulated_returns_estimate_values():
    mdp = random_mdp()
    for plan, values in [
        (s := solve(mdp), s.values),
        (s := backward_induction(mdp, 3), s.values[0]),
    ]:
        episodes = simulate(mdp, plan, n_episodes=40_000, random_state=0)
        assert episodes.returns.mean() == pytest.approx(mdp.start @ values, abs=0.03)
        assert len(episodes.states) == episodes.lengths.sum()
    assert episodes.lengths.max() == 3
    assert simulate(mdp, plan, start_state=7)[0] == []


def test_simulation_keeps_each_outcomes_reward_and_state():
    mdp = MDP.from_gymnasium(make("FrozenLake"), gamma=0.99)
    episodes = simulate(mdp, solve(mdp), n_episodes=100, random_state=np.random.default_rng(0))
    assert np.array_equal(episodes.rewards, episodes.next_states == 15)


@pytest.mark.parametrize(
    ("settings", "source", "message"),
    [
        ({"epsilon": 2}, Loop(True), "epsilon"),
        ({"epsilon": lambda episode: episode}, Loop(True), "in episode 2"),
        ({"learning_rate": "fast"}, Loop(True), "learning_rate"),
        ({"n_episodes": 0}, Loop(True), "n_episodes"),
        ({"gamma": 2}, Loop(True), "gamma"),
        ({}, Loop(True, observation=6), "outside its observation_space"),
        ({}, Loop(True, reward=np.nan), "state 5, action -1"),
        ({}, make("CartPole"), "Discrete observation_space"),
    ],
)
def test_a_failed_fit_leaves_the_learner_as_it_was(settings, source, message):
    fitted = QLearning(n_episodes=5).fit(random_mdp())
    before = fitted.q_values_.copy()
    with pytest.raises((ValueError, TypeError), match=message):
        fitted.set_params(**settings).fit(source)
    assert np.array_equal(fitted.q_values_, before)


@pytest.mark.parametrize("learner", [QLearning, Sarsa, TemporalDifference])
def test_clones_and_pickles(learner):
    arguments = [random_mdp(), np.zeros(8)][: 1 + (learner is TemporalDifference)]
    fitted = learner(n_episodes=20, random_state=0).fit(*arguments)
    assert b"mdp._" not in (data := pickle.dumps(fitted))
    assert pickle.loads(data).values_by_state_ == clone(fitted).fit(*arguments).values_by_state_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("size", "seed"), [(20, 7), (30, 3), (30, 11)])
def test_lakes_where_caution_can_take_almost_for_ever(size, seed):
    layout = frozen_lake.generate_random_map(size, 0.9, seed)
    env = gymnasium.make("FrozenLake-v1", desc=layout)
    found = solve(mdp := MDP.from_gymnasium(env, gamma=1))
    assert found.n_iter < 200
    np.testing.assert_allclose(evaluate_policy(mdp, found).values, found.values, atol=1e-6)
    discounted = solve(MDP.from_gymnasium(env, gamma=1 - 1e-9), tol=1e-4)
    np.testing.assert_allclose(discounted.values, found.values, atol=1e-3)
