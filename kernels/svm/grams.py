"""The kernel matrix of dense points, of sparse points, or given outright. None is ever built whole.

A caller packs the columns that it wants once, and then asks for any rows against them.
"""

import math
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..distances import Metric
from ..primitives import take_rows, transposed
from ..runtime import (
    REGISTER_BITS,
    Floats,
    Indices,
    aligned_empty,
    jit,
    map_blocks,
    readonly,
    strategy,
)
from ..simd import (
    TILE_REGISTERS,
    TILE_ROWS,
    Vector,
    convert,
    fetch,
    fma,
    lanes,
    load,
    load_as,
    pack_rows,
    put,
    registers,
    row_starts,
    store,
    tile,
)
from .functions import Gaussian

PADDING = 64
"""Every row of kernel values, and every gradient, has room for a multiple of this."""
BLOCK_VALUES = 1 << 20
PANEL_REGISTERS = max(TILE_REGISTERS, 512 // REGISTER_BITS)  # `pack_rows` needs eight lanes.


def padded(length: int) -> int:
    return PADDING * math.ceil(length / PADDING)


@strategy
class Stored(NamedTuple):
    """Writes each row of values to its slot, a row of `values`."""

    values: Floats
    slots: Indices

    def receive_values(self, row: int, column: int, values: Vector) -> None:
        store(self.values, fetch(self.slots, row) * self.values.shape[1] + column, values)


@strategy
class Subtracted(NamedTuple):
    """Takes each row of values, times its step, from `gradient`."""

    steps: Floats
    gradient: Floats

    def receive_values(self, row: int, column: int, values: Vector) -> None:
        wide = convert(values, self.gradient)
        before = load_as(wide, self.gradient, column)
        store(self.gradient, column, fma(wide, -fetch(self.steps, row), before))


Sink = Stored | Subtracted


class Gram(Protocol):
    dtype: np.dtype[Any]
    nanoseconds: float
    """The rough cost of one value."""

    def pack(self, columns: Indices) -> Any: ...

    def send(self, rows: Indices, packed: Any, sink: Sink) -> None:
        """Give `sink` the values of `rows` against the packed columns."""


@jit(compact=True)
def sweep(
    function: Metric,
    points: Floats,
    rows: Indices,
    panels: Floats,
    sink: Sink,
    start: int,
    stop: int,
) -> None:
    """Give `sink` the values of `points[rows]` against a range of panels."""
    zero, depth = registers(panels, PANEL_REGISTERS), points.shape[1]
    for column in range(start * lanes(zero), stop * lanes(zero), lanes(zero)):
        for first in range(0, len(rows), TILE_ROWS):
            a, b, c, d, e, f = row_starts(first, len(rows), 1)
            starts = (
                depth * fetch(rows, a),
                depth * fetch(rows, b),
                depth * fetch(rows, c),
                depth * fetch(rows, d),
                depth * fetch(rows, e),
                depth * fetch(rows, f),
            )
            totals = tile(
                function, zero, points, starts, 1, panels, column * depth, lanes(zero), depth
            )
            for r in range(min(TILE_ROWS, len(rows) - first)):
                sink.receive_values(first + r, column, function.finish(totals[r]))


@jit
def _pack(points: Floats, columns: Indices, panels: Floats, start: int, stop: int) -> None:
    width = panels.shape[2]
    for panel in range(start, stop):
        first = panel * width
        pack_rows(points, columns, first, min(first + width, len(columns)), panels[panel])


class DenseGram:
    def __init__(self, function: Metric, points: Floats) -> None:
        self.function, self.points, self.dtype = function, points, points.dtype
        self.nanoseconds = (points.shape[1] + 24) * points.itemsize / 450

    def pack(self, columns: Indices) -> Floats:
        width, depth = (
            PANEL_REGISTERS * REGISTER_BITS // (8 * self.dtype.itemsize),
            self.points.shape[1],
        )
        panels = aligned_empty((math.ceil(len(columns) / width), depth, width), self.dtype)
        map_blocks(partial(_pack, self.points, columns, panels), len(panels), width * depth / 3)
        return panels

    def send(self, rows: Indices, packed: Floats, sink: Sink) -> None:
        task = partial(sweep, self.function, self.points, rows, packed, sink)
        map_blocks(task, len(packed), len(rows) * packed.shape[2] * self.nanoseconds)


@jit(compact=True)
def send_stored(
    values: Floats, slots: Indices, sink: Sink, first_row: int, start: int, stop: int
) -> None:
    """Give `sink` a range of the columns of `values[slots]`, as its rows from `first_row`."""
    for row in range(len(slots)):
        at = fetch(slots, row) * values.shape[1]
        for column in range(start, stop, lanes(values)):
            sink.receive_values(first_row + row, column, load(values, at + column, stop - column))


@jit
def gather_block(matrix: Floats, rows: Indices, columns: Indices, sink: Stored) -> None:
    """Store `matrix[rows][:, columns]`."""
    for row in range(len(rows)):
        source = fetch(rows, row) * matrix.shape[1]
        target = fetch(sink.slots, row) * sink.values.shape[1]
        for column in range(len(columns)):
            put(sink.values, target + column, fetch(matrix, source + fetch(columns, column)))


class BlockGram:
    """A kernel matrix whose values come a block of rows at a time."""

    dtype: np.dtype[Any]
    nanoseconds: float

    def block(self, rows: Indices, packed: Any) -> Floats:
        raise NotImplementedError

    def send(self, rows: Indices, packed: Any, sink: Sink) -> None:
        n_columns = packed.shape[-1]
        height = max(1, BLOCK_VALUES // n_columns)
        for first in range(0, len(rows), height):
            values = self.block(rows[first : first + height], packed)
            send_stored(values, np.arange(len(values)), sink, first, 0, n_columns)


class GivenGram(BlockGram):
    nanoseconds = 1.0

    def __init__(self, matrix: Floats) -> None:
        self.matrix, self.dtype = matrix, matrix.dtype

    def pack(self, columns: Indices) -> Indices:
        return columns

    def block(self, rows: Indices, packed: Indices) -> Floats:
        values = np.empty((len(rows), len(packed)), self.dtype)

        def gather(start: int, stop: int) -> None:
            sink = Stored(values, np.arange(start, stop))
            gather_block(self.matrix, rows[start:stop], packed, sink)

        map_blocks(gather, len(rows), len(packed))
        return values


class SparseColumns(NamedTuple):
    by_feature: Any
    """CSR, with a row for each feature and a column for each point."""
    squared_norms: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return self.by_feature.shape  # type: ignore[no-any-return]


@jit(compact=True)
def _fill_sparse(
    function: Metric,
    is_distance: bool,
    points: tuple[Indices, Indices, Floats],
    rows: Indices,
    by_feature: tuple[Indices, Indices, Floats],
    squared_norms: Floats,
    values: Floats,
    start: int,
    stop: int,
) -> None:
    """Each entry of a row adds to its products with only those points that share the feature."""
    (starts, features, entries), (first_holders, holders, held) = points, by_feature
    width = values.shape[1]
    for row in range(start, stop):
        at, norm = row * width, 0.0
        for entry in range(starts[rows[row]], starts[rows[row] + 1]):
            feature, value = fetch(features, entry), fetch(entries, entry)
            norm += value * value
            for other in range(fetch(first_holders, feature), fetch(first_holders, feature + 1)):
                to = at + fetch(holders, other)
                put(values, to, fetch(values, to) + value * fetch(held, other))
        for column in range(0, width, lanes(values)):
            total = load(values, at + column, width - column)
            if is_distance:
                total = abs(load(squared_norms, column, width - column) + norm - 2 * total)
            store(values, at + column, function.finish(total), width - column)


@jit
def _fill_squares(
    points: tuple[Indices, Indices, Floats], out: Floats, start: int, stop: int
) -> None:
    starts, _, entries = points
    for row in range(start, stop):
        out[row] = 0
        for entry in range(starts[row], starts[row + 1]):
            out[row] += entries[entry] * entries[entry]


def _parts(matrix: Any) -> tuple[Indices, Indices, Floats]:
    return readonly(matrix.indptr), readonly(matrix.indices), readonly(matrix.data)


class SparseGram(BlockGram):
    """For a float64 CSR array with no repeated entries."""

    dtype = np.dtype(np.float64)

    def __init__(self, function: Metric, points: Any) -> None:
        self.function, self.points, self._parts = function, points, _parts(points)
        self.nanoseconds = 2 + points.nnz / points.shape[0] / 8

    def pack(self, columns: Indices) -> SparseColumns:
        chosen = take_rows(self.points, columns)
        by_feature = transposed(chosen)
        squares = np.empty(len(columns))
        map_blocks(partial(_fill_squares, _parts(chosen), squares), len(columns), self.nanoseconds)
        return SparseColumns(by_feature, squares)

    def block(self, rows: Indices, packed: SparseColumns) -> Floats:
        values = np.zeros((len(rows), packed.shape[1]))
        left = self.function, isinstance(self.function, Gaussian), self._parts, rows
        task = partial(_fill_sparse, *left, _parts(packed.by_feature), packed.squared_norms, values)
        map_blocks(task, len(rows), packed.shape[1] * self.nanoseconds)
        return values
