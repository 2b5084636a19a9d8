"""The matrix of distances between two sets of points, a cell of the matrix at a time."""

import math
from typing import Any

import numpy as np

from ..primitives import SAFE_RANGES, largest_between
from ..runtime import Floats, aligned_empty, jit, map_blocks
from ..simd import (
    TILE_REGISTERS,
    TILE_ROWS,
    copy_transposed,
    lanes,
    load,
    registers,
    row_starts,
    store,
    tile,
    tile_width,
)
from .metrics import Metric, Minkowski, WholeMinkowski, unscaled

# Packed points stay in the level-2 cache while the rows pass over them.
PACKED_BYTES = 1 << 18
# Against fewer points than this, most lanes would idle, so the two sets change places.
FEW_POINTS = 24
PANEL_WIDTHS = {dtype: tile_width(dtype) for dtype in map(np.dtype, ("f4", "f8"))}
SAFE_FOR_FLOAT32, SAFE_FOR_FLOAT64 = SAFE_RANGES[4], SAFE_RANGES[8]


@jit
def pack_panels(points: Floats, panels: Floats) -> None:
    """Lay the points side by side, a tile's width to a panel. Spare lanes are left as they are."""
    _, depth, width = panels.shape
    for first in range(0, len(points), width):
        count = min(width, len(points) - first)
        copy_transposed(points, first * depth, count, depth, panels, first * depth)


@jit
def _fill_cell(metric: Metric, X: Floats, Y: Floats, panels: Floats, out: Floats, at: int) -> None:
    """Write the distances from X to Y into `out`, with the corner at flat offset `at`."""
    zero = registers(panels, TILE_REGISTERS)
    width, depth = lanes(zero), X.shape[1]
    for first in range(0, len(Y), len(panels) * width):
        packed = Y[first : first + len(panels) * width]
        pack_panels(packed, panels)
        for row in range(0, len(X), TILE_ROWS):
            starts, targets = row_starts(row, len(X), depth), row_starts(row, len(X), out.shape[1])
            for column in range(0, len(packed), width):
                totals = tile(metric, zero, X, starts, 1, panels, column * depth, width, depth)
                for r in range(TILE_ROWS):
                    to = at + targets[r] + first + column
                    store(out, to, metric.finish(totals[r]), len(packed) - column)


@jit
def _fill_if_safe(metric: Metric, X: Floats, Y: Floats, panels: Floats, out: Floats) -> bool:
    low, high = SAFE_FOR_FLOAT32 if X.itemsize == 4 else SAFE_FOR_FLOAT64
    if not (low <= largest_between(X, 0, X.size) <= high and largest_between(Y, 0, Y.size) <= high):
        return False
    _fill_cell(metric, X, Y, panels, out, 0)
    return True


def _is_small(n_rows: int, n_columns: int, depth: int) -> bool:
    """Whether planning blocks would take longer than the distances."""
    return 0 < n_rows * (n_columns + 16) * (depth + 32) < 400_000


def few_distances(metric: Metric, X: Any, Y: Any) -> Floats | None:
    """Check and measure in one call, if the job is small and the arrays need no preparing."""
    if not (type(X) is type(Y) is np.ndarray and X.ndim == 2 == Y.ndim):
        return None
    if not (X.flags.carray and Y.flags.carray and X.dtype is Y.dtype and X.dtype in PANEL_WIDTHS):
        return None
    (n_rows, depth), (n_columns, other_depth), dtype = X.shape, Y.shape, X.dtype
    if depth != other_depth or not n_columns or not _is_small(n_rows, n_columns, depth):
        return None
    out = np.empty((n_rows, n_columns), dtype)
    panel = np.zeros((1, depth, PANEL_WIDTHS[dtype]), dtype)
    return out if _fill_if_safe(metric, X, Y, panel, out) else None


@jit
def _condense(
    cell: Floats, top: int, bottom: int, left: int, right: int, n: int, out: Floats
) -> None:
    """Copy what lies above the diagonal of the whole matrix to its place in `out`."""
    for row in range(top, bottom):
        source = (row - top) * cell.shape[1] - left
        target = row * n - (row + 1) * (row + 2) // 2
        for column in range(max(left, row + 1), right, lanes(cell)):
            store(out, target + column, load(cell, source + column, right - column), right - column)


def _precision(metric: Metric, points: Floats) -> np.dtype[Any]:
    """That of the panels, and so of the arithmetic. Powers need the range of float64."""
    has_powers = isinstance(unscaled(metric), (Minkowski, WholeMinkowski))
    return np.dtype(np.float64) if has_powers else points.dtype


def _empty_panels(metric: Metric, points: Floats, n_columns: int) -> Floats:
    dtype, depth = _precision(metric, points), points.shape[1]
    n_panels = min(PACKED_BYTES // (depth * dtype.itemsize), n_columns) // PANEL_WIDTHS[dtype]
    panels = aligned_empty((max(1, n_panels), depth, PANEL_WIDTHS[dtype]), dtype)
    panels.fill(0)  # Stray denormals in spare lanes would stall the arithmetic.
    return panels


def _nanoseconds(metric: Metric, n_rows: int, n_columns: int, points: Floats) -> float:
    steps: int = points.shape[1] * (200 if isinstance(unscaled(metric), Minkowski) else 1)
    return (n_rows + 32) * n_columns * (steps + 32) * points.itemsize / 400


def _cell_side(metric: Metric, n_rows: int, points: Floats) -> int:
    """A multiple of every tile's height and width. A cell's rows share the cost of packing."""
    return 384 if n_rows > 2000 and _nanoseconds(metric, 384, 384, points) < 1e8 else 192


def pairwise(metric: Metric, X: Floats, Y: Floats, out: Floats) -> None:
    """Fill `out` with every distance. If `X is Y`, half of them are mirrored."""
    if _is_small(len(X), len(Y), X.shape[1]):
        dtype = _precision(metric, X)
        _fill_cell(metric, X, Y, np.zeros((1, X.shape[1], PANEL_WIDTHS[dtype]), dtype), out, 0)
        return
    if min(len(X), len(Y)) < FEW_POINTS:
        _few_against_many(metric, X, Y, out)
        return
    (n_rows, n_columns), side = out.shape, _cell_side(metric, len(X), X)
    cells_across = math.ceil(n_columns / side)
    n_cells = math.ceil(n_rows / side) * cells_across

    def fill_cells(start: int, stop: int) -> None:
        panels = _empty_panels(metric, X, side)
        for cell in range(start, stop):
            top, left = side * (cell // cells_across), side * (cell % cells_across)
            # Mirror upwards. Downwards, the first cells would fault in every page of `out` at once.
            if X is Y and left > top:
                continue
            rows, columns, corner = (
                X[top : top + side],
                Y[left : left + side],
                top * n_columns + left,
            )
            _fill_cell(metric, rows, columns, panels, out, corner)
            if X is Y and left < top:
                copy_transposed(out, corner, len(rows), len(columns), out, left * n_columns + top)

    nanoseconds = _nanoseconds(metric, n_rows, n_columns, X) / (2 if X is Y else 1)
    map_blocks(fill_cells, n_cells, nanoseconds / n_cells)


def _few_against_many(metric: Metric, X: Floats, Y: Floats, out: Floats) -> None:
    def fill_columns(start: int, stop: int) -> None:
        _fill_cell(metric, X, Y[start:stop], _empty_panels(metric, X, 1), out, start)

    def fill_rows(start: int, stop: int) -> None:
        swapped = np.empty((len(Y), stop - start), out.dtype)
        _fill_cell(metric, Y, X[start:stop], _empty_panels(metric, X, 1), swapped, 0)
        copy_transposed(swapped, 0, len(Y), stop - start, out, start * len(Y))

    few, many = sorted(out.shape)
    task = fill_columns if len(X) <= len(Y) else fill_rows
    map_blocks(task, many, _nanoseconds(metric, few, 1, X), multiple=64)


def condensed(metric: Metric, X: Floats, Y: Floats, out: Floats) -> None:
    """Fill `out` with the distances above the diagonal of a square matrix, row by row."""
    if (n := len(X)) <= 64:
        pairwise(metric, X, Y, square := np.empty((n, n), out.dtype))
        _condense(square, 0, n, 0, n, n, out)
        return
    side = _cell_side(metric, 0, X)
    cells_across = math.ceil(n / side)

    def fill_cells(start: int, stop: int) -> None:
        panels, scratch = _empty_panels(metric, X, side), aligned_empty((side, side), out.dtype)
        for cell in range(start, stop):
            top, left = side * (cell // cells_across), side * (cell % cells_across)
            if left >= top:
                bottom, right = min(top + side, n), min(left + side, n)
                _fill_cell(metric, X[top:bottom], Y[left:right], panels, scratch, 0)
                _condense(scratch, top, bottom, left, right, n, out)

    map_blocks(fill_cells, cells_across**2, _nanoseconds(metric, n, n, X) / 2 / cells_across**2)
