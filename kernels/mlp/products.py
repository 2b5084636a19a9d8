"""The one matrix product behind the forward pass, the backward pass and the gradient."""

from ..runtime import Floats, jit
from ..simd import (
    TILE_REGISTERS,
    TILE_ROWS,
    Product,
    Vector,
    lanes,
    load_as,
    registers,
    row_starts,
    store,
    tile,
)

PRODUCT = Product()

# What becomes of a product while it is still in registers.
WRITE = 0
WRITE_BIASED = 1  # The row of `right` that follows the last is added to every row.
ADD = 2
SCALE = 3  # It multiplies what `out` holds.


@jit(inline=True)
def _multiply_panel(
    zero: Vector,
    left: Floats,
    left_steps: tuple[int, int],
    right: Floats,
    column: int,
    n_rows: int,
    depth: int,
    action: int,
    out: Floats,
) -> None:
    row_step, depth_step = left_steps
    step = right.shape[1]
    initial = load_as(zero, right, depth * step + column) if action == WRITE_BIASED else zero
    for row in range(0, n_rows, TILE_ROWS):
        starts = row_starts(row, n_rows, row_step)
        sums = tile(PRODUCT, initial, left, starts, depth_step, right, column, step, depth)
        for r in range(TILE_ROWS):
            if row + r < n_rows:
                at, total = (row + r) * out.shape[1] + column, sums[r]
                if action == ADD:
                    total += load_as(zero, out, at)
                elif action == SCALE:
                    total *= load_as(zero, out, at)
                store(out, at, total)


@jit
def multiply(
    left: Floats,
    left_steps: tuple[int, int],
    right: Floats,
    shape: tuple[int, int, int],
    action: int,
    out: Floats,
) -> None:
    """Apply `action` to `out` with the product of `left` and `right`.

    `shape` is rows, depth and columns, the last in whole registers. `left_steps` lead from one
    row to the next and from one term to the next, so `left` can be read transposed.
    """
    n_rows, depth, width = shape
    wide, pair, single = registers(out, TILE_REGISTERS), registers(out, 2), registers(out, 1)
    column = 0
    while column + lanes(wide) <= width:
        _multiply_panel(wide, left, left_steps, right, column, n_rows, depth, action, out)
        column += lanes(wide)
    if TILE_REGISTERS > 2 and column + lanes(pair) <= width:
        _multiply_panel(pair, left, left_steps, right, column, n_rows, depth, action, out)
        column += lanes(pair)
    if column < width:
        _multiply_panel(single, left, left_steps, right, column, n_rows, depth, action, out)
