"""Drawing episodes from a model under a policy."""

from collections.abc import Hashable

import numpy as np

from fastml._core.gate import Data, Floats, Indices
from fastml._core.memory import require_memory
from fastml._core.parameters import Seed, check_integer, check_random_state
from fastml._core.persistence import Persistent
from fastml.kernels import bellman, primitives, runtime

from ._model import MDP, check_mdp
from ._policies import read_policy
from ._readers import look_up
from ._tables import number_labels

BYTES_PER_STEP = 100


class Episodes(Persistent):
    """What `simulate` draws. `episodes[i]` lists (state, action, reward, next state), by label.

    Attributes
    ----------
    returns : ndarray of shape (n_episodes,)
        The discounted sum of each episode's rewards. Their mean estimates the policy's value.
    total_rewards : ndarray of shape (n_episodes,)
        The plain sums.
    lengths : ndarray of shape (n_episodes,)
        The number of steps in each.
    terminated : boolean ndarray of shape (n_episodes,)
        Whether each came to its end, rather than to `max_steps`.
    states, actions, rewards, next_states : ndarray of shape (lengths.sum(),)
        Every step by number, one episode after another. Where `from_function` ends an episode with
        None, the next state repeats the last one.

    Examples
    --------
    >>> from fastml.mdp import MDP, simulate
    >>> episodes = simulate(MDP([[[1]]], [4], gamma=0.5), [0], n_episodes=2, max_steps=3)
    >>> episodes.returns, episodes.total_rewards
    (array([7., 7.]), array([12., 12.]))
    """

    def __init__(
        self, mdp: MDP, tally: bellman.Tally, pairs: Indices, rewards: Floats, next_states: Indices
    ) -> None:
        self.total_rewards, self.lengths, self.terminated = tally
        self.states, self.actions = mdp._model.owners(pairs), mdp._pair_actions[pairs].astype(int)
        self.rewards, self.next_states = rewards, next_states
        self._labels, self._starts = (mdp.states, mdp.actions), bellman.starts_from(self.lengths)
        episodes = np.repeat(np.arange(len(self)), self.lengths)
        discounts = mdp.gamma ** np.arange(self.lengths.max())
        discounted = rewards * discounts[np.arange(len(rewards)) - self._starts[episodes]]
        self.returns = np.bincount(episodes, discounted, len(self)).astype(float)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, episode: int) -> list[tuple[Hashable, Hashable, float, Hashable]]:
        episode, (states, actions) = range(len(self))[episode], self._labels
        steps = slice(self._starts[episode], self._starts[episode + 1])
        columns = (self.states, self.actions, self.rewards, self.next_states)
        return [
            (states[state], actions[action], reward, states[successor])
            for state, action, reward, successor in zip(
                *(column[steps].tolist() for column in columns), strict=True
            )
        ]

    def __repr__(self) -> str:
        return f"<Episodes: {len(self):,}, with mean return {self.returns.mean():.6g}>"


def simulate(
    mdp: MDP,
    policy: Data,
    *,
    n_episodes: int = 1,
    max_steps: int = 1000,
    start_state: Hashable = None,
    random_state: Seed = None,
) -> Episodes:
    """Draw episodes from a model under a policy.

    Parameters
    ----------
    mdp : MDP
    policy : array of shape (S,) or (S, A), mapping, or Solution
        As for `evaluate_policy`. A solution from `backward_induction` is followed through time,
        and episodes stop at its horizon.
    n_episodes : int, default=1
    max_steps : int, default=1000
        Where an episode that has not ended is cut short.
    start_state : label, optional
        The first state of every episode. By default it is drawn from `mdp.start`.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    Episodes

    Examples
    --------
    >>> from fastml.mdp import MDP, simulate
    >>> stay_or_swap = MDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[1, 0], [2, 0]], gamma=0.9)
    >>> simulate(stay_or_swap, [1, 0], max_steps=2, start_state=0)[0]
    [(0, 1, 0.0, 1), (1, 0, 2.0, 1)]
    """
    given = read_policy(policy, check_mdp(mdp)._pairs, may_vary=True)
    n_episodes = check_integer("n_episodes", n_episodes, at_least=1)
    max_steps = check_integer("max_steps", max_steps, at_least=1)
    if given.pairs is not None and given.pairs.ndim == 2:
        max_steps = check_integer("The horizon", min(max_steps, len(given.pairs)), at_least=1)
    world = mdp._world
    if start_state is not None:
        first = look_up(number_labels(mdp.states), start_state, "start_state")
        running_start = (np.arange(mdp.n_states) >= first).astype(float)
        world = world._replace(running_start=runtime.readonly(running_start))
    fewest_steps = n_episodes * (1 if mdp._model.can_end else max_steps)
    require_memory(BYTES_PER_STEP * fewest_steps, f"A record of {fewest_steps:,} steps")

    stream, tally = (
        primitives.new_stream(check_random_state(random_state)),
        bellman.Tally.empty(n_episodes),
    )
    columns = [np.empty(bellman.STEPS_PER_CALL, dtype) for dtype in (np.int64, float, np.int64)]
    n_steps, batches = np.zeros(1, np.int64), []
    recorder = bellman.Recorder(given.for_kernels(world.first_pairs), n_steps, *columns)
    for _ in bellman.run_episodes(recorder, world, max_steps, stream, tally):
        batches.append([column[: n_steps[0]].copy() for column in columns])
        n_steps[0] = 0
        so_far = len(batches) * bellman.STEPS_PER_CALL
        require_memory(BYTES_PER_STEP * so_far, f"A record of {so_far:,} steps")
    return Episodes(mdp, tally, *map(np.concatenate, zip(*batches, strict=True)))
