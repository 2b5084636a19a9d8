"""What planning returns."""

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from fastml._core.gate import Floats, Indices
from fastml._core.memory import require_memory
from fastml._core.persistence import Persistent
from fastml.kernels import bellman

from ._model import MDP


class Solution(Persistent):
    """Values, a policy, and a proof of how far the values can be from the truth.

    After `backward_induction`, each array has time as an extra first axis.

    Attributes
    ----------
    values : ndarray of shape (S,)
        The expected discounted sum of rewards from each state.
    policy : ndarray of shape (S,)
        The number of the action to take in each state, and 0 in terminal states. After
        `evaluate_policy` it is the policy evaluated, of shape (S, A) if that is stochastic.
    q_values : ndarray of shape (S, A)
        The value of taking each action once and then following the policy: `-inf` if the action is
        not allowed, and 0 in terminal states. It is computed when first read.
    error_bound : float
        No entry of `values` is further than this from its true value, rounding included. It is
        infinite where nothing could be proved.
    n_iter : int
        The number of the solver's steps.
    converged : bool
        Whether `error_bound <= tol`.
    values_by_state, policy_by_state : dict
        The same results under the model's labels.
    mdp : MDP
        The model that was solved.

    Examples
    --------
    >>> from fastml.mdp import MDP, solve
    >>> stay_or_swap = MDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[1, 0], [2, 0]], gamma=0.9)
    >>> solve(stay_or_swap).q_values.round(3)
    array([[17.2, 18. ],
           [20. , 16.2]])
    """

    _derived = ("q_values", "values_by_state", "policy_by_state")

    def __init__(
        self,
        mdp: MDP,
        values: Floats,
        policy: Indices | Floats,
        error_bound: float,
        n_iter: int,
        converged: bool,
    ) -> None:
        self.mdp, self.values, self.policy = mdp, values, policy
        self.error_bound, self.n_iter, self.converged = error_bound, n_iter, converged

    @functools.cached_property
    def q_values(self) -> Floats:
        """The value of each action in each state."""
        if self.values.ndim == 1:
            return self._look_ahead(self.values)
        shape = (*self.policy.shape, self.mdp.n_actions)
        require_memory(8 * self.policy.size * shape[-1], f"q_values of shape {shape}")
        q_values = np.empty(shape)
        for time, later in enumerate(self.values[1:]):
            q_values[time] = self._look_ahead(later)
        return q_values

    @functools.cached_property
    def values_by_state(self) -> dict[Hashable, Any]:
        """From each state's label to its value or, over a finite horizon, its values in time."""
        return dict(zip(self.mdp.states, self.values.T.tolist(), strict=True))

    @functools.cached_property
    def policy_by_state(self) -> dict[Hashable, Any]:
        """From the label of each state that is not terminal to that of its action.

        Over a finite horizon there is a list of actions in time. A stochastic policy has a mapping
        from action to probability.
        """
        actions = self.mdp.actions
        if self.values.ndim == 2:
            choices: list[Any] = [[actions[a] for a in row] for row in self.policy.T.tolist()]
        elif self.policy.ndim == 2:
            choices = [dict(zip(actions, row, strict=True)) for row in self.policy.tolist()]
        else:
            choices = [actions[a] if actions else None for a in self.policy.tolist()]
        entries = zip(self.mdp.states, choices, self.mdp.terminal, strict=True)
        return {state: choice for state, choice, is_terminal in entries if not is_terminal}

    def _look_ahead(self, values: Floats) -> Floats:
        model = self.mdp._model
        later = bellman.expectations(model.rows, self.mdp._as_values(values, "values"))
        return self.mdp._pairs.as_table(model.rewards + model.gamma * later)

    def __repr__(self) -> str:
        return (
            f"<Solution: {self.mdp.n_states:,} states, error_bound {self.error_bound:.2g}, "
            f"n_iter {self.n_iter}, converged {self.converged}>"
        )
