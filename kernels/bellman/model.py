"""A decision process as the solvers see it."""

from typing import NamedTuple

import numpy as np

from ..runtime import Array, Floats, Indices, readonly
from .rows import Rows, expectation_error


class Model(NamedTuple):
    """A *pair* is a state and an action allowed in it. A state without pairs is terminal."""

    first_pairs: Indices  # State s owns the pairs from first_pairs[s] to first_pairs[s + 1].
    rows: Rows  # One for each pair.
    rewards: Floats  # One for each pair.
    gamma: float
    can_end: bool  # Whether any state is terminal.
    row_error: float  # Bounds the error of an expectation, relative to the largest value.

    @classmethod
    def of(
        cls,
        first_pairs: Indices,
        rows: Rows,
        rewards: Floats,
        gamma: float,
        inherited_error: float,
    ) -> "Model":
        """`inherited_error` bounds each stored row's distance, in 1-norm, from the exact one."""
        longest_row = int(np.diff(rows.starts).max(initial=0))
        can_end = bool((first_pairs[1:] == first_pairs[:-1]).any())
        row_error = inherited_error + expectation_error(longest_row)
        return cls(readonly(first_pairs), rows, readonly(rewards), gamma, can_end, row_error)

    @property
    def n_states(self) -> int:
        return len(self.first_pairs) - 1

    def is_live(self) -> Array:
        return self.first_pairs[1:] > self.first_pairs[:-1]

    def owners(self) -> Indices:
        """The state of each pair."""
        return np.repeat(np.arange(self.n_states), np.diff(self.first_pairs))


class Plan(NamedTuple):
    """What a solver finds."""

    values: Floats
    policy: Indices  # The pair chosen in each state, or -1 in a terminal one.
    error_bound: float
    n_iter: int
