"""Which rows each member sees."""

from functools import cached_property

import numpy as np

from fastml._core.gate import Floats, Indices
from fastml.kernels import trees


class RowSampler:
    """Draws `n_draws` of the rows of positive weight, as a member's seed decides.

    With replacement, a row is as likely as its weight. Without, it keeps its weight. `weights` is
    None if all are 1.
    """

    def __init__(self, n_rows: int, n_draws: int, replace: bool, weights: Floats | None) -> None:
        self.n_rows, self.n_draws, self.replace, self.weights = n_rows, n_draws, replace, weights
        self.state = n_rows, n_draws, replace, weights

    @cached_property
    def present(self) -> Indices:
        return np.arange(self.n_rows) if self.weights is None else np.flatnonzero(self.weights)

    @cached_property
    def _running_sums(self) -> Floats:
        return np.empty(0) if self.weights is None else (self.weights / self.weights.max()).cumsum()

    def counts(self, seed: int) -> Floats:
        """How often each row is drawn."""
        if self.replace:
            return trees.bootstrap(seed, self.n_rows, self.n_draws, self._running_sums)
        counts, drawn = np.zeros(self.n_rows), self.present
        if self.n_draws < len(drawn):
            drawn = np.random.default_rng(seed).choice(drawn, self.n_draws, False, shuffle=False)
        counts[drawn] = 1
        return counts

    def member_weights(self, seed: int) -> Floats:
        counts = self.counts(seed)
        return counts if self.replace or self.weights is None else counts * self.weights

    def rows(self, seed: int) -> Indices:
        """Each row, as often as it is drawn."""
        return np.repeat(np.arange(self.n_rows), self.counts(seed).astype(np.intp))

    def left_out(self, seed: int) -> Indices:
        return self.present.compress(self.counts(seed)[self.present] == 0)
