"""The first layer's sums and gradient when the inputs are sparse."""

from typing import NamedTuple

import numpy as np

from ..runtime import Floats, Indices, jit, readonly
from ..simd import fetch, fma, lanes, load, put, splat, store
from .network import Layer, Layout

# A stored value costs about as much as this many inputs of a dense row.
SPARSE_TERM = 8


class SparseRows(NamedTuple):
    """A CSR matrix whose columns are in order within each row."""

    starts: Indices
    columns: Indices
    values: Floats


type Inputs = Floats | SparseRows


def dense_and_sparse(X: Inputs) -> tuple[Floats, SparseRows | None]:
    """Kernels take both, one of them empty. None drops the sparse code from a dense compilation."""
    if isinstance(X, SparseRows):
        return readonly(np.empty((0, 0), X.values.dtype)), X
    return X, None


def count_terms(layout: Layout, X: Inputs) -> float:
    """The work of taking one row forward, in terms of a dense product."""
    if not isinstance(X, SparseRows):
        return layout.n_parameters
    first = layout.layers[0]
    stored = len(X.values) / (len(X.starts) - 1)
    dense_terms = first["weight_rows"] * first["weight_step"]
    return float(layout.n_parameters - dense_terms + SPARSE_TERM * stored * first["output_width"])


@jit(inline=True)
def _add_scaled(
    factor: float, source: Floats, source_at: int, width: int, target: Floats, target_at: int
) -> None:
    for i in range(0, width, lanes(target)):
        total = fma(factor, load(source, source_at + i), load(target, target_at + i))
        store(target, target_at + i, total)


@jit(inline=True)
def sum_sparse_row(
    X: SparseRows, row: int, layer: Layer, parameters: Floats, out: Floats, at: int
) -> None:
    """Write the first layer's sums for one row of `X` at offset `at`."""
    step = layer.weight_step
    for i in range(0, layer.output_width, lanes(out)):
        store(out, at + i, load(parameters, layer.weight_rows * step + i))
    for entry in range(fetch(X.starts, row), fetch(X.starts, row + 1)):
        column, value = fetch(X.columns, entry), fetch(X.values, entry)
        if layer.is_narrow:
            for unit in range(layer.n_units):
                term = value * fetch(parameters, unit * step + column)
                put(out, at + unit, fetch(out, at + unit) + term)
        else:
            _add_scaled(value, parameters, column * step, layer.output_width, out, at)


@jit(inline=True)
def _first_entry_from(X: SparseRows, row: int, column: int) -> int:
    low, high = fetch(X.starts, row), fetch(X.starts, row + 1)
    while low < high:
        middle = (low + high) >> 1
        is_before = fetch(X.columns, middle) < column
        low, high = middle + 1 if is_before else low, high if is_before else middle
    return low  # type: ignore[no-any-return]


@jit(inline=True)
def fill_sparse_gradient(
    X: SparseRows, rows: Indices, layer: Layer, first: int, stop: int, deltas: Floats, out: Floats
) -> None:
    """The gradient of rows `first` to `stop` of the weights, from these `rows` of `X`."""
    step = layer.weight_step
    for at in range(0, (stop - first) * step, lanes(out)):
        store(out, at, splat(out, 0))
    for position in range(len(rows)):
        row, deltas_at = fetch(rows, position), position * layer.output_step
        start = _first_entry_from(X, row, 0 if layer.is_narrow else first)
        for entry in range(start, fetch(X.starts, row + 1)):
            column, value = fetch(X.columns, entry), fetch(X.values, entry)
            if layer.is_narrow:
                for unit in range(first, stop):
                    at = (unit - first) * step + column
                    put(out, at, fetch(out, at) + value * fetch(deltas, deltas_at + unit))
            elif column < stop:
                _add_scaled(
                    value, deltas, deltas_at, layer.output_width, out, (column - first) * step
                )
            else:
                break
