"""What a solver needs of its rows, whether they are dense or sparse.

A table has the columns of X less a centre, and then one for the intercept: ones, or zeros if there
is none. Its rows come in chunks of equal length.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from ...primitives.stripes import accumulate
from ...runtime import Floats, Indices, aligned_empty, jit
from .samples import Samples

type RowWeights = Callable[[slice], Floats]
"""For a slice of chunks, some sets of weights, as (n_sets, n_chunks, length)."""

LONGEST_CHUNK = 320  # Not a power of two, so that columns do not compete for cache sets.
WIDEST_VECTOR = 64
WEIGHTS_AT_ONCE = 1 << 16


@jit(compact=True)
def _scale_and_mirror(matrices: Floats, scale: float) -> None:
    for matrix in matrices:
        for row in range(len(matrix)):
            for column in range(row, len(matrix)):
                matrix[row, column] = matrix[column, row] = scale * matrix[row, column]


class Table(ABC):
    centre: Floats
    sums: Floats
    squares: Floats
    """The weighted sum of each column, and of its squares."""

    def __init__(
        self,
        shape: tuple[int, int],
        weights: Floats,
        dtype: np.dtype[Any],
        longest: int = LONGEST_CHUNK,
    ) -> None:
        self.n_rows, self.width, self.dtype = shape[0], shape[1] + 1, dtype
        self.n_chunks = math.ceil(self.n_rows / longest)
        self.length = WIDEST_VECTOR * math.ceil(self.n_rows / self.n_chunks / WIDEST_VECTOR)
        self.weights = self.padded(weights if len(weights) else 1.0)
        self.total_weight = float(weights.sum() if len(weights) else self.n_rows)

    def padded(self, values: Any) -> Floats:
        """A value for each row, and zeros to the end of the last chunk."""
        padded = np.empty(self.n_chunks * self.length, self.dtype)
        padded[: self.n_rows], padded[self.n_rows :] = values, 0
        return padded

    def scratch(self, n_rows: int) -> Floats:
        return aligned_empty((n_rows, self.length), self.dtype)

    @abstractmethod
    def loss_and_gradient(self, samples: Samples, coefs: Floats) -> tuple[float, Floats]:
        """The weighted sum of the losses, and its gradient. `coefs` has a row for each output."""

    @abstractmethod
    def diagonals(self, weights: Floats) -> Floats:
        """The diagonal of XᵀWX for each row of `weights`."""

    @abstractmethod
    def by_column(self, columns: Indices) -> tuple[Floats, Indices, Indices]:
        """Values and their rows, and where each of `columns` starts and stops among them."""

    @abstractmethod
    def pass_time(self, n_outputs: int) -> float:
        """Rough nanoseconds for each row in `loss_and_gradient`."""

    @abstractmethod
    def gram_time(self, n_columns: int) -> float:
        """Rough nanoseconds for each row in one matrix of `grams`."""

    @abstractmethod
    def sweep_time(self, n_columns: int) -> float:
        """Rough nanoseconds for each row in updating so many coefficients from `by_column`."""

    @abstractmethod
    def _add_grams(self, chunks: slice, weights: Floats, columns: Indices, out: Floats) -> None:
        """Add to the upper triangles, at least."""

    def grams(self, weights: RowWeights, n_sets: int, columns: Indices, stride: int = 1) -> Floats:
        """XᵀWX on ascending `columns` for each set of weights, from one chunk in `stride`."""
        size, count = len(columns), math.ceil(self.n_chunks / stride)
        group = max(1, WEIGHTS_AT_ONCE // (n_sets * self.length))

        def add(out: Floats, start: int, stop: int) -> None:
            for first in range(start, max(stop, 1), group):
                chunks = slice(first * stride, min(first + group, stop) * stride, stride)
                self._add_grams(chunks, np.ascontiguousarray(weights(chunks)), columns, out)

        time = n_sets * self.length * self.gram_time(size)
        total = add_up(add, (n_sets, size, size), count, time)
        _scale_and_mirror(total, self.n_chunks / count)
        return total


def add_up(
    add: Callable[[Floats, int, int], None], shape: tuple[int, ...], count: int, time: float
) -> Floats:
    """The total that `add(total, start, stop)` makes of `count` items of `time` ns each."""
    if count * time < 2e5:
        add(total := np.zeros(shape), 0, count)
        return total
    total, *others = accumulate(add, lambda: np.zeros(shape), count, time, math.prod(shape) // 4)
    for more in others:
        total += more
    return total
