"""Tabular reinforcement learning: values and policies from experience."""

from collections.abc import Callable, Hashable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastml._core.estimator import Estimator, all_or_nothing
from fastml._core.gate import Data, Floats, as_vector
from fastml._core.memory import require_memory
from fastml._core.parameters import (
    Seed,
    check_choice,
    check_integer,
    check_random_state,
    check_real,
)
from fastml._core.progress import progress
from fastml.kernels import bellman, primitives, runtime

from ._environments import Live, Simulated, as_environment
from ._policies import read_policy
from ._tables import MAX_VALUE

type Schedule = float | tuple[float, float] | Callable[[int], float] | Data


def _as_schedule(schedule: Schedule, name: str, n_episodes: int) -> Floats:
    """A number from 0 to 1 for each episode."""
    if callable(schedule):
        schedule = [schedule(episode) for episode in range(n_episodes)]
    elif isinstance(schedule, tuple | list) and len(schedule) == 2:
        first, last = (check_real(name, end, at_least=0, at_most=1) for end in schedule)
        schedule = (np.geomspace if first and last else np.linspace)(first, last, n_episodes)
    elif np.ndim(schedule) == 0:
        schedule = np.full(n_episodes, check_real(name, schedule, at_least=0, at_most=1))
    by_episode = as_vector(schedule, name, n_episodes, dtype=np.float64)
    if (bad := (by_episode < 0) | (by_episode > 1)).any():
        episode = bad.argmax()
        raise ValueError(
            f"{name} must be from 0 to 1; got {by_episode[episode]} in episode {episode}."
        )
    return by_episode


class _Learner(Estimator):
    """The parameters that all learners have, and the running of episodes."""

    n_episodes: int
    max_steps: int
    gamma: float | None
    learning_rate: Schedule
    initial_value: float
    random_state: Seed
    verbose: bool
    values_: Floats

    @property
    def values_by_state_(self) -> dict[Hashable, float]:
        """From each state's label to its value."""
        check_is_fitted(self, "values_")
        return dict(zip(self._states, self.values_.tolist(), strict=True))

    def _check_episodes(self) -> int:
        n_episodes = check_integer("n_episodes", self.n_episodes, at_least=1)
        require_memory(40 * n_episodes, f"A record of {n_episodes:,} episodes")
        return n_episodes

    def _discount(self, environment: Simulated | Live) -> float:
        gamma = environment.gamma if self.gamma is None else self.gamma
        return check_real("gamma", gamma, at_least=0, at_most=1)

    def _initial_table(self, n_entries: int) -> Floats:
        value = check_real("initial_value", self.initial_value, above=-MAX_VALUE, below=MAX_VALUE)
        return np.full(n_entries, value)

    def _rates(self, n_entries: int, auto: Schedule, auto_decay: float) -> bellman.Rates:
        schedule, decay = self.learning_rate, 0.0
        if isinstance(schedule, str):
            is_auto = check_choice("learning_rate", schedule, ("auto", "average")) == "auto"
            schedule, decay = (auto, auto_decay) if is_auto else (1.0, 1.0)
        by_episode = _as_schedule(schedule, "learning_rate", self._check_episodes())
        return bellman.Rates(by_episode, decay, np.zeros(n_entries, np.int64))

    def _train(self, agent: bellman.Agent, environment: Simulated | Live) -> None:
        max_steps = check_integer("max_steps", self.max_steps, at_least=1)
        stream = primitives.new_stream(check_random_state(self.random_state))
        tally = bellman.Tally.empty(self._check_episodes())
        with progress(self.verbose, len(tally.lengths), type(self).__name__) as advance:
            for n_finished in environment.run(agent, max_steps, stream, tally):
                advance(n_finished)
        self.returns_, self.episode_lengths_ = tally.total_rewards, tally.lengths
        self._states, self._actions = (
            environment.pairs.state_labels,
            environment.pairs.action_labels,
        )


class _Controller(_Learner):
    _on_policy: ClassVar[bool]
    _auto_rates: ClassVar[tuple[Schedule, float]]

    def __init__(
        self,
        *,
        n_episodes: int = 20_000,
        max_steps: int = 1000,
        gamma: float | None = None,
        learning_rate: Schedule = "auto",
        epsilon: Schedule = (1.0, 0.001),
        initial_value: float = 0.0,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_episodes = n_episodes
        self.max_steps = max_steps
        self.gamma = gamma
        self.learning_rate = learning_rate
        self.epsilon = epsilon
        self.initial_value = initial_value
        self.random_state = random_state
        self.verbose = verbose

    @all_or_nothing
    def fit(self, mdp_or_env: Any) -> Self:
        """Learn from fresh episodes.

        Parameters
        ----------
        mdp_or_env : MDP, or Gymnasium environment with discrete observations and actions

        Returns
        -------
        self
        """
        environment = as_environment(mdp_or_env)
        pairs = environment.pairs
        by_pair, first_pairs = (
            self._initial_table(len(pairs.actions)),
            runtime.readonly(pairs.first),
        )
        epsilons = _as_schedule(self.epsilon, "epsilon", self._check_episodes())
        rates = self._rates(len(by_pair), *self._auto_rates)
        gamma = self._discount(environment)
        agent = bellman.Controller(first_pairs, by_pair, gamma, self._on_policy, epsilons, rates)
        self._train(agent, environment)
        self.q_values_, self._is_live = pairs.as_table(by_pair), pairs.is_live()
        self.values_, self.policy_ = self.q_values_.max(axis=1), self.q_values_.argmax(axis=1)
        return self

    @property
    def policy_by_state_(self) -> dict[Hashable, Hashable]:
        """From the label of each state that is not terminal to that of its greedy action."""
        check_is_fitted(self, "values_")
        states = np.flatnonzero(self._is_live).tolist()
        return {self._states[state]: self._actions[self.policy_[state]] for state in states}


class QLearning(_Controller):
    """Watkins' Q-learning, which learns the optimal action values while it explores.

    Each step moves Q(s, a) towards r + gamma * max Q(s', .). Actions are epsilon-greedy, with ties
    broken at random. On an `MDP` the whole loop is compiled.

    A *schedule* is a number; a pair `(first, last)`, which decays geometrically over the episodes,
    or linearly if either is 0; an array with an entry for each episode; or a function of the
    episode's number.

    Parameters
    ----------
    n_episodes : int, default=20_000
    max_steps : int, default=1000
        Where an episode is cut short, unless the environment does so sooner.
    gamma : float, optional
        The discount. By default that of the `MDP`, or 0.99 in a live environment.
    learning_rate : "auto", "average" or schedule, default="auto"
        "average" is 1 / n at an entry's n-th update. "auto" is the schedule (1, 0.1), times
        500 / (499 + n).
    epsilon : schedule, default=(1.0, 0.001)
        The probability of a random action.
    initial_value : float, default=0.0
        Where every action value starts. A high one encourages exploration.
    random_state : int, Generator or RandomState, optional
        Seeds the environment too.
    verbose : bool, default=False
        Whether to draw a progress bar.

    Attributes
    ----------
    q_values_ : ndarray of shape (S, A)
        `-inf` for an action that is not allowed, and 0 in terminal states.
    values_, policy_ : ndarray of shape (S,)
        Each state's highest action value, and the first action that has it.
    values_by_state_, policy_by_state_ : dict
        The same under the model's labels.
    returns_ : ndarray of shape (n_episodes,)
        The learning curve: each episode's rewards, summed without discount.
    episode_lengths_ : ndarray of shape (n_episodes,)

    Examples
    --------
    >>> from fastml.mdp import MDP, QLearning
    >>> stay_or_swap = MDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[1, 0], [2, 0]], gamma=0.9)
    >>> QLearning(n_episodes=100, random_state=0).fit(stay_or_swap).values_.round(3)
    array([18., 20.])
    """

    _on_policy = False
    _auto_rates = (1.0, 0.1), 1 / 500


class Sarsa(_Controller):
    """Sarsa, which learns the action values of the exploring policy that it follows.

    Each step moves Q(s, a) towards r + gamma * Q(s', a'), where a' is the action taken next. It
    nears the optimal values only as epsilon nears 0.

    Parameters
    ----------
    learning_rate : "auto", "average" or schedule, default="auto"
        As for `QLearning`, but "auto" is (0.5, 0.05): Sarsa must forget its early, random policy.
    n_episodes, max_steps, gamma, epsilon, initial_value, random_state, verbose
        As for `QLearning`.

    Attributes
    ----------
    q_values_, values_, policy_, values_by_state_, policy_by_state_, returns_, episode_lengths_
        As for `QLearning`.

    Examples
    --------
    >>> from fastml.mdp import MDP, Sarsa
    >>> stay_or_swap = MDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[1, 0], [2, 0]], gamma=0.9)
    >>> Sarsa(n_episodes=100, random_state=0).fit(stay_or_swap).policy_
    array([1, 0])
    """

    _on_policy = True
    _auto_rates = (0.5, 0.05), 0.0


class TemporalDifference(_Learner):
    """TD(lambda), which learns the state values of a given policy.

    This is the true online form: it gives what going back over the episode with the latest
    lambda-returns would. `trace_decay=0` is one-step TD, and 1 is every-visit Monte Carlo.

    Parameters
    ----------
    trace_decay : float, default=0.5
        Lambda, from 0 to 1.
    learning_rate : "auto", "average" or schedule, default="auto"
        As for `QLearning`, but "auto" is 20 / (19 + n) at a state's n-th update.
    n_episodes, max_steps, gamma, initial_value, random_state, verbose
        As for `QLearning`.

    Attributes
    ----------
    values_ : ndarray of shape (S,)
        A state that was never left keeps `initial_value`, or 0 if it is terminal.
    values_by_state_, returns_, episode_lengths_
        As for `QLearning`.

    Examples
    --------
    >>> from fastml.mdp import MDP, TemporalDifference
    >>> stay_or_swap = MDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[1, 0], [2, 0]], gamma=0.9)
    >>> learner = TemporalDifference(n_episodes=500, random_state=0)
    >>> learner.fit(stay_or_swap, [1, 0]).values_.round(1)
    array([18., 20.])
    """

    def __init__(
        self,
        *,
        trace_decay: float = 0.5,
        n_episodes: int = 20_000,
        max_steps: int = 1000,
        gamma: float | None = None,
        learning_rate: Schedule = "auto",
        initial_value: float = 0.0,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.trace_decay = trace_decay
        self.n_episodes = n_episodes
        self.max_steps = max_steps
        self.gamma = gamma
        self.learning_rate = learning_rate
        self.initial_value = initial_value
        self.random_state = random_state
        self.verbose = verbose

    @all_or_nothing
    def fit(self, mdp_or_env: Any, policy: Data) -> Self:
        """Learn from fresh episodes under `policy`.

        Parameters
        ----------
        mdp_or_env : MDP, or Gymnasium environment with discrete observations and actions
        policy : array of shape (S,) or (S, A), mapping, or Solution
            As for `evaluate_policy`.

        Returns
        -------
        self
        """
        environment = as_environment(mdp_or_env)
        pairs = environment.pairs
        n_states = len(pairs.state_labels)
        agent = bellman.Predictor(
            read_policy(policy, pairs).for_kernels(pairs.first),
            values=np.where(pairs.is_live(), self._initial_table(n_states), 0.0),
            gamma=self._discount(environment),
            trace_decay=check_real("trace_decay", self.trace_decay, at_least=0, at_most=1),
            rates=self._rates(n_states, auto=1.0, auto_decay=1 / 20),
            traces=np.zeros(n_states),
            traced=np.empty(n_states, np.int64),
            n_traced=np.zeros(1, np.int64),
            foreseen=np.zeros(1),
        )
        self._train(agent, environment)
        self.values_ = agent.values
        return self
