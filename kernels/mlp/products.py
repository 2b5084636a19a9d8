"""The one matrix product behind the forward pass, the backward pass and the gradient."""

from typing import NamedTuple

from ..runtime import Floats, jit
from ..simd import (
    TILE_REGISTERS,
    TILE_ROWS,
    Product,
    Vector,
    lanes,
    load_as,
    maximum,
    registers,
    row_starts,
    store,
    tile,
)
from .units import Slope, slope_at

PRODUCT = Product()

# What happens to a product while it is still in registers, on its way to `out`.
WRITE = 0
ADD_BIAS = 1  # The biases are the row of `right` that follows the last.
ADD_BIAS_AND_RECTIFY = 2
ADD_TO_OUT = 3
TIMES_SLOPE = 4


class Operands(NamedTuple):
    """`left` is (n_rows, depth), with any steps; `right` is (depth, width), in whole registers."""

    left: Floats
    row_step: int
    depth_step: int
    right: Floats
    n_rows: int
    depth: int
    width: int


@jit(inline=True)
def _multiply_panel(
    zero: Vector,
    operands: Operands,
    column: int,
    action: int,
    out: Floats,
    units: Floats,
    slope: Slope,
) -> None:
    left, row_step, depth_step, right, n_rows, depth, _ = operands
    step, initial = right.shape[1], zero
    if action == ADD_BIAS or action == ADD_BIAS_AND_RECTIFY:  # noqa: SIM109
        initial = load_as(zero, right, depth * step + column)
    for row in range(0, n_rows, TILE_ROWS):
        starts = row_starts(row, n_rows, row_step)
        sums = tile(PRODUCT, initial, left, starts, depth_step, right, column, step, depth)
        for r in range(TILE_ROWS):
            if row + r < n_rows:
                at, total = (row + r) * out.shape[1] + column, sums[r]
                if action == ADD_BIAS_AND_RECTIFY:
                    total = maximum(0, total)
                elif action == ADD_TO_OUT:
                    total += load_as(zero, out, at)
                elif action == TIMES_SLOPE:
                    total *= slope_at(slope, load_as(zero, units, at))
                store(out, at, total)


@jit
def multiply(operands: Operands, action: int, out: Floats, units: Floats, slope: Slope) -> None:
    """Only TIMES_SLOPE reads `slope` and `units`: their outputs, laid out as `out` is."""
    wide, pair, single = registers(out, TILE_REGISTERS), registers(out, 2), registers(out, 1)
    column, width = 0, operands.width
    while column + lanes(wide) <= width:
        _multiply_panel(wide, operands, column, action, out, units, slope)
        column += lanes(wide)
    if TILE_REGISTERS > 2 and column + lanes(pair) <= width:
        _multiply_panel(pair, operands, column, action, out, units, slope)
        column += lanes(pair)
    if column < width:
        _multiply_panel(single, operands, column, action, out, units, slope)
