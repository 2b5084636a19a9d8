"""The model of a Markov decision process."""

import functools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from fastml._core.gate import Array, Data, Floats, Indices, as_floats, as_vector, is_sparse
from fastml._core.parameters import check_real
from fastml._core.persistence import Persistent
from fastml._core.sparse import as_csr
from fastml.kernels import bellman, runtime

from . import _readers as readers
from . import _tables as tables


class MDP(Persistent):
    """A finite Markov decision process with S states and A actions.

    The model keeps its own sparse float64 copy of the allowed state-action pairs. Repeated
    successors add up. A row of probabilities must sum to 1 within 1e-5, and is rescaled to do so.

    Parameters
    ----------
    transitions : array of shape (S, A, S), or sparse matrix of shape (S * A, S)
        The probability of each next state. Row `s * A + a` of a sparse matrix is state `s` and
        action `a`.
    rewards : array of shape (S,), (S, A) or (S, A, S), or sparse matrix of shape (S * A, S)
        What a step earns, by its state, also its action, or also its next state. `-inf` marks an
        action that is not allowed, whose transitions are ignored.
    gamma : float
        The discount, from 0 to 1.
    terminal : boolean array of shape (S,), optional
        States where an episode ends. They have value 0 and need no actions.
    start : array of shape (S,), optional
        The distribution of first states in simulation and learning. By default it is uniform over
        the states that are not terminal.

    Attributes
    ----------
    n_states, n_actions : int
    states, actions : sequence
        The label of each state and action, in the order of every array.
    gamma : float
    terminal, start : ndarray of shape (S,)

    Examples
    --------
    >>> from fastml.mdp import MDP
    >>> MDP([[[0.75, 0.25]], [[0.25, 0.75]]], [1, 2], gamma=0.999)
    <MDP: 2 states, 1 actions, 4 transitions, gamma 0.999>
    """

    _derived = ("_model", "_world")

    def __init__(
        self,
        transitions: Data,
        rewards: Data,
        *,
        gamma: float,
        terminal: Data = None,
        start: Data = None,
    ) -> None:
        self._store(_check_gamma(gamma), readers.read_arrays(transitions, rewards, terminal), start)

    @classmethod
    def from_toolbox(
        cls, P: Data, R: Data, *, gamma: float, terminal: Data = None, start: Data = None
    ) -> Self:
        """Build from pymdptoolbox's layout, which puts the action first.

        Parameters
        ----------
        P : array of shape (A, S, S), or list of A sparse matrices of shape (S, S)
        R : array of shape (S,), (S, A) or (A, S, S), or list of A sparse matrices of shape (S, S)
        gamma, terminal, start
            As for `MDP`.

        Returns
        -------
        MDP
        """
        transitions = readers.interleave(P, "P")
        if is_sparse(R):
            R = as_csr(R, "R").toarray()
        if readers.holds_sparse(R) or (R := as_floats(R, "R")).ndim == 3:
            R = readers.interleave(R, "R")
        return cls(transitions, R, gamma=gamma, terminal=terminal, start=start)

    @classmethod
    def from_pairs(
        cls,
        states: Data,
        actions: Data,
        transitions: Data,
        rewards: Data,
        *,
        gamma: float,
        terminal: Data = None,
        start: Data = None,
    ) -> Self:
        """Build from a list of the allowed state-action pairs, in any order, as in QuantEcon.

        Parameters
        ----------
        states, actions : integer arrays of shape (n_pairs,)
        transitions : array or sparse matrix of shape (n_pairs, S)
        rewards : array of shape (n_pairs,)
        gamma, terminal, start
            As for `MDP`.

        Returns
        -------
        MDP
        """
        gamma = _check_gamma(gamma)
        draft = readers.read_pairs(states, actions, transitions, rewards, terminal)
        return cls.__new__(cls)._store(gamma, draft, start)

    @classmethod
    def from_gymnasium(cls, env: Any, *, gamma: float) -> Self:
        """Build from a Gymnasium environment that publishes its table `P`, as the toy-text ones do.

        State numbers and the start distribution are the environment's. A transition flagged as
        terminated ends the episode. Wrappers, such as a time limit, are no part of the model.

        Parameters
        ----------
        env : gymnasium.Env
        gamma : float

        Returns
        -------
        MDP
        """
        gamma, env = _check_gamma(gamma), getattr(env, "unwrapped", env)
        start = getattr(env, "initial_state_distrib", None)
        return cls.__new__(cls)._store(gamma, readers.read_gymnasium(env), start)

    @classmethod
    def from_function(
        cls,
        states: Iterable[Hashable],
        actions: readers.Actions,
        step: readers.Step,
        *,
        gamma: float,
        terminal: Iterable[Hashable] | None = None,
        start: Data = None,
    ) -> Self:
        """Build from a function that lists what may follow each state and action.

        Parameters
        ----------
        states : iterable of hashable labels
        actions : iterable of hashable labels, or callable
            All the actions, or a function from a state to those allowed in it.
        step : callable
            `step(state, action)` yields `(probability, next state, reward)`. A next state of None
            ends the episode. An action that yields nothing, or a reward of `-inf`, is not allowed.
        gamma : float
        terminal : iterable of labels, optional
            States where an episode ends. `step` is not called on them.
        start : mapping from label to probability, or array of shape (S,), optional

        Returns
        -------
        MDP

        Examples
        --------
        >>> from fastml.mdp import MDP
        >>> def step(state, action):
        ...     yield (1, None, 5) if action == "sell" else (1, "ripe", 0)
        >>> MDP.from_function(["green", "ripe"], ["wait", "sell"], step, gamma=0.9).states
        ('green', 'ripe')
        """
        gamma = _check_gamma(gamma)
        draft = readers.read_function(states, actions, step, terminal)
        return cls.__new__(cls)._store(gamma, draft, start)

    def _store(self, gamma: float, draft: readers.Draft, start: Data) -> Self:
        pairs, audit, rewards, ends = draft
        self._gamma, self._first_pairs, self._pair_actions = gamma, pairs.first, pairs.actions
        self._states, self._actions = pairs.state_labels, pairs.action_labels
        self._outcomes, n_states, rows = None, len(self._states), audit.rows
        if ends is not None:
            # Simulation draws from the outcomes as given. Planning needs only their mean reward.
            self._outcomes = (*rows, rewards, ends)
            rewards = tables.mean_rewards(rows, rewards)
            if ends.any():  # Such outcomes lead to one more, hidden, terminal state.
                successors = np.where(ends, n_states, rows.successors)
                n_states += 1
                audit = bellman.admit_sparse(rows.starts, successors, rows.probabilities, n_states)
                self._first_pairs = np.append(pairs.first, pairs.first[-1])
        if not audit.is_canonical:
            audit = bellman.admit_sparse(*audit.rows.merged(n_states), n_states)
        self._rows, self._rewards, self._defect = tuple(audit.rows), rewards, audit.defect
        if isinstance(start, Mapping):
            start = self._by_number(start, "start")
        self._start = None if start is None else tables.as_start(start, self.n_states)
        return self

    @property
    def n_states(self) -> int:
        """S, the number of states."""
        return len(self._states)

    @property
    def n_actions(self) -> int:
        """A, the number of actions."""
        return len(self._actions)

    @property
    def states(self) -> Sequence[Hashable]:
        """The label of each state."""
        return self._states

    @property
    def actions(self) -> Sequence[Hashable]:
        """The label of each action."""
        return self._actions

    @property
    def gamma(self) -> float:
        """The discount."""
        return self._gamma

    @property
    def terminal(self) -> Array:
        """Whether each state is terminal."""
        return runtime.readonly(~self._pairs.is_live())

    @property
    def start(self) -> Floats:
        """The distribution of first states."""
        if self._start is not None:
            return runtime.readonly(self._start)
        weights = self.terminal if self.terminal.all() else ~self.terminal
        return runtime.readonly(weights / weights.sum())

    def __repr__(self) -> str:
        return (
            f"<MDP: {self.n_states:,} states, {self.n_actions:,} actions, "
            f"{len(self._rows[1]):,} transitions, gamma {self.gamma}>"
        )

    @functools.cached_property
    def _model(self) -> bellman.Model:
        rows = bellman.Rows.of(*self._rows)
        return bellman.Model.of(self._first_pairs, rows, self._rewards, self._gamma, self._defect)

    @functools.cached_property
    def _world(self) -> bellman.World:
        model = self._model
        outcomes = self._outcomes or (*model.rows, model.rewards, np.empty(0, bool))
        starts, successors, chances, rewards, ends = outcomes
        running_chances = bellman.running_sums(starts, chances)
        arrays = starts, running_chances, successors, rewards, ends, self.start.cumsum()
        return bellman.World(model.first_pairs, *map(runtime.readonly, arrays))

    @property
    def _pairs(self) -> tables.Pairs:
        return tables.Pairs(self._first_pairs, self._pair_actions, self._states, self._actions)

    def _by_number(self, by_label: Mapping[Hashable, Any], name: str) -> list[Any]:
        """A list with an entry for each state, which is 0 where the mapping has none."""
        entries, numbers = [0] * self.n_states, tables.number_labels(self._states)
        for label, entry in by_label.items():
            entries[readers.look_up(numbers, label, name)] = entry
        return entries

    def _actions_of(self, chosen_pairs: Indices) -> Indices:
        """The action of each state's chosen pair, and 0 in terminal states."""
        chosen_pairs = chosen_pairs[..., : self.n_states]
        if len(self._pair_actions) == 0:
            return np.zeros_like(chosen_pairs)
        actions = self._pair_actions[chosen_pairs].astype(np.int64)
        if self._model.can_end:
            actions[chosen_pairs < 0] = 0
        return actions

    def _as_values(self, data: Data, name: str) -> Floats:
        """A writable value for each of the solver's states, and 0 for the terminal ones."""
        if isinstance(data, Mapping):
            data = self._by_number(data, name)
        values = np.zeros(self._model.n_states)
        values[: self.n_states] = as_vector(data, name, self.n_states, dtype=np.float64)
        if np.abs(values).max() > tables.MAX_VALUE:
            raise ValueError(f"{name} must be within {tables.MAX_VALUE} of zero.")
        values[~self._model.is_live()] = 0
        return values


def _check_gamma(gamma: object) -> float:
    return check_real("gamma", gamma, at_least=0, at_most=1)


def check_mdp(mdp: object) -> MDP:
    if not isinstance(mdp, MDP):
        raise TypeError(
            f"An MDP is needed; got {type(mdp).__name__}. "
            "MDP.from_gymnasium builds one from an environment."
        )
    return mdp
