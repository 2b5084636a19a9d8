"""A decision process as the solvers see it."""

from typing import Any, NamedTuple

import numpy as np

from ..runtime import Array, Floats, Indices, map_tasks, readonly
from .rows import (
    ROUNDOFF,
    Rows,
    expectation_error,
    expectations,
    owners_from,
    starts_from,
    take_rows,
)

ENTRIES_AT_ONCE = 1 << 21


class Model(NamedTuple):
    """A *pair* is a state and an action allowed in it. A state without pairs is terminal."""

    first_pairs: Indices  # State s owns the pairs from first_pairs[s] to first_pairs[s + 1].
    rows: Rows  # One for each pair.
    rewards: Floats  # One for each pair.
    gamma: float
    can_end: bool  # Whether any state is terminal.
    row_error: float  # Bounds the error of an expectation, relative to the largest value.
    reward_error: float = 0.0  # Bounds the error of any reward.

    @classmethod
    def of(
        cls,
        first_pairs: Indices,
        rows: Rows,
        rewards: Floats,
        gamma: float,
        inherited_error: float,
    ) -> Model:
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

    def owners(self, pairs: Indices | None = None) -> Indices:
        """The state of each of `pairs`, by default all."""
        owners = owners_from(self.first_pairs)
        return owners if pairs is None else owners[pairs]

    def keeping(self, pairs: Indices) -> Model:
        """The model with only these pairs, one for each live state."""
        return self._replace(
            first_pairs=readonly(starts_from(self.is_live())),
            rows=take_rows(self.rows, pairs),
            rewards=readonly(self.rewards[pairs]),
        )

    def mixing(self, chances: Floats) -> Model:
        """The model in which each live state's one pair mixes its present ones by `chances`."""
        n_pairs, live_starts = len(chances), self.first_pairs[np.append(self.is_live(), True)]
        weights = Rows.of(live_starts, np.arange(n_pairs), chances)
        rows = _product(weights.as_matrix(n_pairs), self.rows.as_matrix(self.n_states))
        # Each sum rounds once for each action, and so did the sum that scaled the chances.
        mixing_error = 2 * ROUNDOFF * int(np.diff(live_starts).max(initial=0))
        rewards, sizes = (
            expectations(weights, self.rewards),
            expectations(weights, abs(self.rewards)),
        )
        rewards[np.abs(rewards) <= mixing_error * sizes] = 0
        mixed = Model.of(
            starts_from(self.is_live()), rows, rewards, self.gamma, self.row_error + mixing_error
        )
        return mixed._replace(reward_error=2 * mixing_error * float(sizes.max(initial=0)))


def _product(left: Any, right: Any) -> Rows:
    """Of two CSR matrices, with sorted successors, in steps short enough for Ctrl-C."""
    from scipy.sparse import vstack  # Slow to import.

    n_parts = 1 + right.nnz // ENTRIES_AT_ONCE
    edges = np.arange(n_parts + 1) * left.shape[0] // n_parts

    def multiply(part: int) -> Any:
        product = (left if n_parts == 1 else left[edges[part] : edges[part + 1]]) @ right
        product.sort_indices()
        return product

    parts = map_tasks(multiply, n_parts)
    whole = parts[0] if n_parts == 1 else vstack(parts, "csr")
    return Rows.of(whole.indptr, whole.indices, whole.data)


class Plan(NamedTuple):
    """What a solver finds."""

    values: Floats
    policy: Indices  # The pair chosen in each state, or -1 in a terminal one.
    error_bound: float
    n_iter: int
