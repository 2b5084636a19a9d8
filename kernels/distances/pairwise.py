"""The matrix of distances between two sets of points, a cell of the matrix at a time."""

import math

import numpy as np

from ..runtime import Floats, aligned_empty, jit, map_blocks
from ..simd import (
    TILE_REGISTERS,
    TILE_ROWS,
    copy_transposed,
    lanes,
    registers,
    row_starts,
    store,
    tile,
    tile_width,
)
from .metrics import Metric

# A multiple of every tile's height and width. A cell's rows share the cost of packing its columns.
CELL = 384
# Packed columns stay in the level-2 cache while the rows pass over them.
PACKED_BYTES = 1 << 18
# Against fewer points than this, most lanes would idle, so the two sets change places.
FEW_POINTS = 24


@jit
def _fill_cell(
    metric: Metric,
    X: Floats,
    Y: Floats,
    rows: tuple[int, int],
    columns: tuple[int, int],
    factor: float,
    panels: Floats,
    out: Floats,
) -> None:
    zero = registers(panels, TILE_REGISTERS)
    width, depth = lanes(zero), X.shape[1]
    for first in range(columns[0], columns[1], len(panels) * width):
        n_packed = min(len(panels) * width, columns[1] - first)
        for at in range(0, n_packed, width):
            count = min(width, n_packed - at)
            copy_transposed(Y, (first + at) * depth, count, depth, panels, at * depth)
        for row in range(rows[0], rows[1], TILE_ROWS):
            starts = row_starts(row, rows[1], depth)
            targets = row_starts(row, rows[1], len(Y))
            for at in range(0, n_packed, width):
                totals = tile(metric, zero, X, starts, 1, panels, at * depth, width, depth)
                for r in range(TILE_ROWS):
                    distances = metric.finish(totals[r]) * factor
                    store(out, targets[r] + first + at, distances, n_packed - at)


def pairwise(metric: Metric, X: Floats, Y: Floats, factor: float, out: Floats) -> None:
    """Fill `out` with `factor` times each distance. If `X is Y`, half of them are mirrored."""
    if len(Y) < min(FEW_POINTS, len(X)):
        swapped = np.empty(out.shape[::-1], out.dtype)
        pairwise(metric, Y, X, factor, swapped)
        copy_transposed(swapped, 0, len(Y), len(X), out, 0)
        return
    n_rows, n_columns, depth, width = len(X), len(Y), X.shape[1], tile_width(X.dtype)
    cells_across = math.ceil(n_columns / CELL)
    n_cells = math.ceil(n_rows / CELL) * cells_across
    n_panels = max(1, min(PACKED_BYTES // (depth * X.itemsize), n_columns, CELL) // width)

    def fill_cells(start: int, stop: int) -> None:
        panels = aligned_empty((n_panels, depth, width), X.dtype)
        panels.fill(0)  # Stray denormals in unused lanes would stall the arithmetic.
        for cell in range(start, stop):
            top, left = (CELL * position for position in divmod(cell, cells_across))
            bottom, right = min(top + CELL, n_rows), min(left + CELL, n_columns)
            if X is Y and left < top:
                continue
            _fill_cell(metric, X, Y, (top, bottom), (left, right), factor, panels, out)
            if X is Y and left > top:
                corner, mirrored = top * n_rows + left, left * n_rows + top
                copy_transposed(out, corner, bottom - top, right - left, out, mirrored)

    nanoseconds = (n_rows + 32) * n_columns * (depth + 32) * X.itemsize / 400
    map_blocks(fill_cells, n_cells, nanoseconds / n_cells)
