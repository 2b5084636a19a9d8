"""Agents: what acts in an episode and takes in its steps. Each update rule is written once, here.

An agent's `first_pair` opens an episode, and its `next_pair` takes in one step and chooses the
following pair. It bootstraps from the next state unless the episode *terminated* there: running
out of time says nothing about what a state is worth.
"""

import math
from typing import NamedTuple

from ..primitives import integer_below, uniform, weighted_position
from ..runtime import Array, Floats, Indices, jit, strategy
from ..simd import fetch, fma, maximum, put

# A trace this far below its first value has stopped mattering.
FADED = 1e-9


class Step(NamedTuple):
    episode: int
    time: int
    state: int
    pair: int
    reward: float
    successor: int
    terminated: bool


class Policy(NamedTuple):
    """A fixed policy: a pair for each time and state or, if there are no rows of those, chances."""

    first_pairs: Indices
    pairs: Indices  # The last row holds from then on.
    running_chances: Floats  # Summed over each state's pairs.


@jit(inline=True)
def _follow(policy: Policy, time: int, state: int, stream: Array) -> int:
    if len(policy.pairs):
        return int(policy.pairs[min(time, len(policy.pairs) - 1), state])
    first, stop = policy.first_pairs[state], policy.first_pairs[state + 1]
    return weighted_position(stream, policy.running_chances, first, stop)


class Rates(NamedTuple):
    """An entry's step size is that of the episode over 1 + decay * its earlier updates."""

    by_episode: Floats
    decay: float
    n_updates: Indices


@jit(inline=True)
def _next_rate(rates: Rates, episode: int, entry: int) -> float:
    count = fetch(rates.n_updates, entry)
    put(rates.n_updates, entry, count + 1)
    return float(fetch(rates.by_episode, episode) / (1 + rates.decay * count))


@jit(inline=True)
def _highest(q_values: Floats, first: int, stop: int) -> float:
    best = -math.inf
    for pair in range(first, stop):
        best = maximum(fetch(q_values, pair), best)
    return best


@jit(inline=True)
def _epsilon_greedy(q_values: Floats, first: int, stop: int, epsilon: float, stream: Array) -> int:
    if uniform(stream) < epsilon:
        return first + integer_below(stream, stop - first)
    best, chosen, n_tied = _highest(q_values, first, stop), first, 0
    for pair in range(first, stop):
        is_best = fetch(q_values, pair) == best
        chosen, n_tied = pair if is_best else chosen, n_tied + is_best
    if n_tied > 1:
        n_skipped = integer_below(stream, n_tied)
        for pair in range(first, stop):
            chosen = pair if n_skipped == 0 else chosen
            n_skipped -= fetch(q_values, pair) == best
    return chosen


@strategy
class Controller(NamedTuple):
    """Sarsa if `on_policy`, which looks ahead to the action it will take, or else Q-learning."""

    first_pairs: Indices
    q_values: Floats
    gamma: float
    on_policy: bool
    epsilons: Floats
    rates: Rates

    def first_pair(self, episode: int, state: int, stream: Array) -> int:
        first, stop = fetch(self.first_pairs, state), fetch(self.first_pairs, state + 1)
        return _epsilon_greedy(self.q_values, first, stop, fetch(self.epsilons, episode), stream)

    def next_pair(self, step: Step, stream: Array) -> int:
        q_values, following, later = self.q_values, -1, 0.0
        if not step.terminated and self.on_policy:
            following = self.first_pair(step.episode, step.successor, stream)
            later = fetch(q_values, following)
        elif not step.terminated:
            pairs = self.first_pairs
            later = _highest(
                q_values, fetch(pairs, step.successor), fetch(pairs, step.successor + 1)
            )
        held, rate = fetch(q_values, step.pair), _next_rate(self.rates, step.episode, step.pair)
        put(q_values, step.pair, fma(rate, fma(self.gamma, later, step.reward) - held, held))
        if not step.terminated and not self.on_policy:
            following = self.first_pair(step.episode, step.successor, stream)
        return following


@strategy
class Predictor(NamedTuple):
    """True online TD(lambda), of van Seijen and Sutton. Only states with a trace are touched."""

    policy: Policy
    values: Floats
    gamma: float
    trace_decay: float
    rates: Rates
    traces: Floats
    traced: Indices  # The states with a trace, as many as n_traced[0].
    n_traced: Indices
    foreseen: Floats  # The current state's value before the last update.

    def first_pair(self, episode: int, state: int, stream: Array) -> int:
        for at in range(self.n_traced[0]):
            self.traces[self.traced[at]] = 0
        self.n_traced[0], self.foreseen[0] = 0, self.values[state]
        return _follow(self.policy, 0, state, stream)

    def next_pair(self, step: Step, stream: Array) -> int:
        values, traces, traced, state = self.values, self.traces, self.traced, step.state
        later = 0.0 if step.terminated else values[step.successor]
        rate, n_traced = _next_rate(self.rates, step.episode, state), self.n_traced[0]
        if traces[state] == 0:
            traced[n_traced] = state
            n_traced += 1
        traces[state] += rate * (1 - traces[state])
        surprise = step.reward + self.gamma * later - self.foreseen[0]
        values[state] -= rate * (values[state] - self.foreseen[0])
        n_kept = 0
        for at in range(n_traced):
            earlier = fetch(traced, at)
            trace = fetch(traces, earlier)
            put(values, earlier, fma(surprise, trace, fetch(values, earlier)))
            trace *= self.gamma * self.trace_decay
            is_kept = trace > FADED * rate
            put(traces, earlier, trace if is_kept else 0.0)
            put(traced, n_kept, earlier)
            n_kept += is_kept
        self.n_traced[0], self.foreseen[0] = n_kept, later
        return (
            -1 if step.terminated else _follow(self.policy, step.time + 1, step.successor, stream)
        )


@strategy
class Recorder(NamedTuple):
    """Follows a policy, and writes down each step."""

    policy: Policy
    n_steps: Indices
    pairs: Indices
    rewards: Floats
    successors: Indices

    def first_pair(self, episode: int, state: int, stream: Array) -> int:
        return _follow(self.policy, 0, state, stream)

    def next_pair(self, step: Step, stream: Array) -> int:
        at = self.n_steps[0]
        self.pairs[at], self.rewards[at], self.successors[at] = (
            step.pair,
            step.reward,
            step.successor,
        )
        self.n_steps[0] = at + 1
        return (
            -1 if step.terminated else _follow(self.policy, step.time + 1, step.successor, stream)
        )


type Agent = Controller | Predictor | Recorder


@jit
def first_pair(agent: Agent, episode: int, state: int, stream: Array) -> int:
    """For episodes that run in Python."""
    return agent.first_pair(episode, state, stream)


@jit
def next_pair(agent: Agent, step: Step, stream: Array) -> int:
    """For episodes that run in Python."""
    return agent.next_pair(step, stream)
