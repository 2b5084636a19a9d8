"""Where an agent learns: in a model, compiled, or in a live Gymnasium environment."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._core.gate import Array
from fastml._core.memory import require_memory
from fastml.kernels import bellman

from ._model import MDP
from ._readers import discrete_spaces
from ._tables import MAX_REWARD, Pairs

DEFAULT_GAMMA = 0.99


class Simulated:
    def __init__(self, mdp: MDP) -> None:
        self._mdp, self.pairs, self.gamma = mdp, mdp._pairs, mdp.gamma

    def run(
        self, agent: bellman.Agent, max_steps: int, stream: Array, tally: bellman.Tally
    ) -> Iterator[int]:
        return bellman.run_episodes(agent, self._mdp._world, max_steps, stream, tally)


class Live:
    gamma = DEFAULT_GAMMA

    def __init__(self, env: Any) -> None:
        self._env, (self._states, self._actions) = env, discrete_spaces(env)
        n_states, n_actions = len(self._states), len(self._actions)
        require_memory(32 * n_states * n_actions, f"A table of {n_states:,} x {n_actions:,} values")
        actions = np.tile(np.arange(n_actions, dtype=np.int32), n_states)
        self.pairs = Pairs(
            np.arange(n_states + 1) * n_actions, actions, self._states, self._actions
        )

    def run(
        self, agent: bellman.Agent, max_steps: int, stream: Array, tally: bellman.Tally
    ) -> Iterator[int]:
        """The counterpart of `bellman.run_episodes`, which also seeds the environment once."""
        env, actions, seed = self._env, self._actions, int(stream[0]) >> 32
        for episode in range(len(tally.lengths)):
            state = self._number(env.reset(seed=None if episode else seed)[0])
            pair, total = bellman.first_pair(agent, episode, state, stream), 0.0
            for time in range(max_steps):
                observation, reward, terminated, truncated, _ = env.step(
                    actions[pair % len(actions)]
                )
                successor, reward = self._number(observation), float(reward)
                if not abs(reward) <= MAX_REWARD:
                    where = self.pairs.describe(pair)
                    raise ValueError(f"The environment gave a reward of {reward} for {where}.")
                step = bellman.Step(episode, time, state, pair, reward, successor, bool(terminated))
                state, pair, total = (
                    successor,
                    bellman.next_pair(agent, step, stream),
                    total + reward,
                )
                if terminated or truncated:
                    break
            tally.total_rewards[episode], tally.lengths[episode] = total, time + 1
            yield 1

    def _number(self, observation: Any) -> int:
        if (state := int(observation)) != observation or state not in self._states:
            raise ValueError(
                f"The environment gave {observation!r}, outside its observation_space."
            )
        return state - self._states.start


def as_environment(mdp_or_env: Any) -> Simulated | Live:
    return Simulated(mdp_or_env) if isinstance(mdp_or_env, MDP) else Live(mdp_or_env)
