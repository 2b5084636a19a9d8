"""Log densities of Gaussians with independent features, by direct differences in float64."""

from typing import NamedTuple

import numpy as np

from ..primitives.pieces import pieces
from ..runtime import Array, Floats, Indices, jit, map_blocks
from ..simd import Vector, fma, lane_sum, lanes, load, load_as, put, registers, where
from .scores import CHUNK, deliver, new_scratch, split_scratch

PADDING = 8  # The float64 lanes of the widest register.


def _padded(length: int) -> int:
    return -(-length // PADDING) * PADDING


class Gaussians(NamedTuple):
    """Class c scores bias[c] + Σ (offset + factor (x - mean)²), over features that are not NaN."""

    terms: Floats
    """The means, factors and offsets, as (n_classes, 3, padded n_features)."""
    bias: Floats

    @classmethod
    def of(cls, means: Floats, factors: Floats, offsets: Floats, bias: Floats) -> Gaussians:
        n_classes, n_features = means.shape
        terms = np.zeros((n_classes, 3, _padded(n_features)))
        terms[:, :, :n_features] = np.stack([means, factors, offsets], axis=1)
        return cls(terms, np.array(bias, np.float64))

    @property
    def n_outputs(self) -> int:
        return len(self.bias)

    def nanoseconds(self, X: Floats) -> float:
        return 3 + len(self.bias) + self.terms.size / 30

    def fill(self, X: Floats, want: int, out: Array, labels: Array) -> bool:
        terms, bias = self
        step = _padded(len(bias))
        scratch = new_scratch(0, 0, step, bias.dtype)
        return _score_rows(X, terms, bias, scratch, step, want, out, labels)


@jit(inline=True)
def _log_density(zero: Vector, X: Floats, row: int, terms: Floats, code: int) -> float:
    depth, step, total = X.shape[1], terms.shape[2], zero
    for column in range(0, depth, lanes(zero)):
        values = load_as(zero, X, row * depth + column, depth - column)
        at = 3 * code * step + column
        gap = values - load(terms, at)
        term = fma(gap * load(terms, at + step), gap, load(terms, at + 2 * step))
        total += where(values == values, term, 0)
    return float(lane_sum(total))


@jit(compact=True)
def _score_rows(
    X: Floats,
    terms: Floats,
    bias: Floats,
    scratch: Floats,
    step: int,
    want: int,
    out: Floats,
    labels: Array,
) -> bool:
    scores, spare, _ = split_scratch(scratch, step, len(bias))
    zero, is_finite = registers(terms, 1), True
    for first in range(0, len(X), CHUNK):
        count = min(CHUNK, len(X) - first)
        for code in range(len(bias)):
            for row in range(count):
                density = _log_density(zero, X, first + row, terms, code)
                put(scores, row * step + code, density + bias[code])
                is_finite &= density * 0 == 0
        deliver(scores, count, first, want, spare, out, labels)
    return is_finite


@jit(compact=True)
def _score_own(X: Floats, codes: Indices, terms: Floats, out: Floats) -> None:
    for row in range(len(X)):
        out[row] = _log_density(registers(terms, 1), X, row, terms, codes[row])


def own_squared_distances(X: Floats, codes: Indices, means: Floats, factors: Floats) -> Floats:
    """Σ factor (x - mean)² for each row, with the means and factors of its own class."""
    terms = Gaussians.of(means, factors, np.zeros_like(means), means[:, 0]).terms
    out = np.empty(len(X))

    def fill(start: int, stop: int) -> None:
        for rows, piece in pieces(X, start, stop):
            _score_own(piece, codes[rows], terms, out[rows])

    map_blocks(fill, len(X), 2 + X.shape[1] / 5)
    return out
