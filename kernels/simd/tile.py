"""The one inner loop behind every matrix-shaped job: a block of sums held in registers.

The caller consumes the tile while it is still in registers (arg-min, threshold, bias and
activation), so no matrix of products is ever written to memory.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from ..runtime import REGISTER_BITS, REGISTER_COUNT, Array, jit, strategy
from .arithmetic import fma
from .emit import Vector
from .lanes import splat
from .memory import fetch, load_as

# Sums, one panel row, a broadcast and a temporary must all fit: 6 * 2 + 4 = 16, 6 * 4 + 6 <= 32.
TILE_ROWS = 6
TILE_REGISTERS = REGISTER_COUNT // 8

type RowStarts = tuple[int, int, int, int, int, int]


class Accumulator(Protocol):
    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        """Fold element `index` of two sequences into a running total."""


@strategy
class Product(NamedTuple):
    """Makes the tile a matrix product."""

    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        return fma(a, b, total)


def tile_width(dtype: DTypeLike) -> int:
    """The lanes of `registers(array, TILE_REGISTERS)`, for drivers that size panels."""
    return TILE_REGISTERS * REGISTER_BITS // (8 * np.dtype(dtype).itemsize)


@jit(inline=True)
def row_starts(first: int, stop: int, step: int) -> RowStarts:
    """Offsets of the rows from `first`, `step` apart. From `stop` on, the last row repeats."""
    last = stop - 1
    return (
        first * step,
        min(first + 1, last) * step,
        min(first + 2, last) * step,
        min(first + 3, last) * step,
        min(first + 4, last) * step,
        min(first + 5, last) * step,
    )


@jit(inline=True)
def tile(
    rule: Accumulator,
    initial: Vector,
    left: Array,
    starts: RowStarts,
    left_step: int,
    panel: Array,
    panel_at: int,
    panel_step: int,
    depth: int,
) -> tuple[Vector, ...]:
    """Accumulate TILE_ROWS sequences of `left` against every lane of a panel.

    Element t of sequence r is at `starts[r] + t * left_step`, so `left` can be read transposed, or
    in any row order, at no cost. Row t of the panel is at `panel_at + t * panel_step`, and must be
    readable to its full width. `initial` starts each sum, and sets the width and the precision.
    """
    sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = initial
    for t in range(depth):
        row, at = load_as(initial, panel, panel_at + t * panel_step), t * left_step
        sum0 = rule.accumulate(sum0, splat(row, fetch(left, starts[0] + at)), row, t)
        sum1 = rule.accumulate(sum1, splat(row, fetch(left, starts[1] + at)), row, t)
        sum2 = rule.accumulate(sum2, splat(row, fetch(left, starts[2] + at)), row, t)
        sum3 = rule.accumulate(sum3, splat(row, fetch(left, starts[3] + at)), row, t)
        sum4 = rule.accumulate(sum4, splat(row, fetch(left, starts[4] + at)), row, t)
        sum5 = rule.accumulate(sum5, splat(row, fetch(left, starts[5] + at)), row, t)
    return sum0, sum1, sum2, sum3, sum4, sum5
