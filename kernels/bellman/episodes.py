"""Whole episodes of an agent in a known model, compiled."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..primitives import weighted_position
from ..runtime import Array, Floats, Indices, jit, readonly
from ..simd import fetch
from .agents import Agent, Step
from .rows import map_rows

# Ctrl-C lands between calls.
STEPS_PER_CALL = 1 << 16


class World(NamedTuple):
    """What may follow each pair, in CSR form with an entry for each outcome."""

    first_pairs: Indices
    first_outcomes: Indices
    running_chances: Floats
    successors: Indices
    rewards: Floats
    ends: Array
    """If empty, there is a reward for each pair, and only terminal states end an episode."""
    running_start: Floats


class Tally(NamedTuple):
    """One entry for each episode."""

    total_rewards: Floats
    lengths: Indices
    terminated: Array

    @classmethod
    def empty(cls, n_episodes: int) -> Tally:
        return cls(np.zeros(n_episodes), np.zeros(n_episodes, np.int64), np.zeros(n_episodes, bool))


@jit
def _fill_running_sums(
    start: int, stop: int, starts: Indices, weights: Floats, out: Floats
) -> None:
    for row in range(start, stop):
        total = 0.0
        for at in range(starts[row], starts[row + 1]):
            total += weights[at]
            out[at] = total


def running_sums(starts: Indices, weights: Floats) -> Floats:
    """Cumulative sums that begin anew at each of `starts`."""
    out = np.empty(len(weights))
    map_rows(_fill_running_sums, starts, readonly(starts), readonly(weights), out)
    return readonly(out)


@jit
def _advance(
    agent: Agent,
    world: World,
    max_steps: int,
    stream: Array,
    tally: Tally,
    position: tuple[int, int, int],
) -> tuple[int, int, int]:
    """Go on from an episode, state and pair, which is -1 between episodes. Return the next such."""
    episode, state, pair = position
    for _ in range(STEPS_PER_CALL):
        if episode == len(tally.lengths):
            break
        if pair < 0:
            state = weighted_position(stream, world.running_start, 0, len(world.running_start))
            if world.first_pairs[state] == world.first_pairs[state + 1]:
                tally.terminated[episode] = True
                episode += 1
                continue
            pair = agent.first_pair(episode, state, stream)
        first, stop = fetch(world.first_outcomes, pair), fetch(world.first_outcomes, pair + 1)
        outcome = weighted_position(stream, world.running_chances, first, stop)
        successor, time = int(fetch(world.successors, outcome)), fetch(tally.lengths, episode)
        reward = fetch(world.rewards, outcome if len(world.ends) else pair)
        ends = fetch(world.first_pairs, successor) == fetch(world.first_pairs, successor + 1)
        if len(world.ends):
            ends |= world.ends[outcome]
        pair = agent.next_pair(Step(episode, time, state, pair, reward, successor, ends), stream)
        state = successor
        tally.total_rewards[episode] += reward
        tally.lengths[episode] = time + 1
        if ends or time + 1 == max_steps:
            tally.terminated[episode] = ends
            episode, pair = episode + 1, -1
    return episode, state, pair


def run_episodes(
    agent: Agent, world: World, max_steps: int, stream: Array, tally: Tally
) -> Iterator[int]:
    """Fill `tally`. After each batch of steps, yield how many episodes it finished."""
    position = 0, 0, -1
    while (n_finished := position[0]) < len(tally.lengths):
        position = _advance(agent, world, max_steps, stream, tally, position)
        yield position[0] - n_finished
