"""The one read behind all moments: sums of each row's deviation from its class's origin.

With d = x - origin, it finds Σw, Σwd and Σwd² for each class and column, in float64. Where asked,
it also finds Σwddᵀ over all classes: √w·d goes into panels that stay in cache, and the register
tile multiplies them by themselves.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..runtime import Floats, Indices, aligned_empty, jit
from ..simd import (
    TILE_REGISTERS,
    TILE_ROWS,
    Product,
    Vector,
    convert,
    fetch,
    fma,
    iota,
    lanes,
    load,
    load_as,
    registers,
    splat,
    store,
    tile,
    tile_width,
    where,
)
from .pieces import pieces
from .stripes import accumulate, class_and_weight

PRODUCT = Product()
DEPTH = 128  # Rows to a panel. Their products are summed in the panel's dtype, the rest in float64.


class Rows(NamedTuple):
    X: Floats
    codes: Indices
    weights: Floats
    skip_nan: bool
    beside: Floats | None = None
    """More columns, in float64, read as if they followed those of `X`."""

    def part(self, rows: slice, X: Floats) -> Rows:
        """These rows, given their values of `X`."""
        beside = None if self.beside is None else self.beside[rows]
        return Rows(X, self.codes[rows], self.weights[rows], self.skip_nan, beside)


@jit(inline=True)
def _place(column: int, width: int) -> int:
    """Where a column starts among panels whose `width` is a power of two."""
    within = column & (width - 1)
    return (column - within) * DEPTH + within


@jit(inline=True)
def _add_panel_products(zero: Vector, panels: Floats, depth: int, products: Floats) -> None:
    width, (n_columns, step) = lanes(zero), products.shape
    for first in range(0, n_columns, width):
        last = min(first + width, n_columns) - 1
        for row in range(0, last + 1, TILE_ROWS):
            starts = (
                _place(row, width),
                _place(min(row + 1, last), width),
                _place(min(row + 2, last), width),
                _place(min(row + 3, last), width),
                _place(min(row + 4, last), width),
                _place(min(row + 5, last), width),
            )
            sums = tile(PRODUCT, zero, panels, starts, width, panels, first * DEPTH, width, depth)
            for r in range(min(TILE_ROWS, last + 1 - row)):
                at, part = (row + r) * step + first, convert(sums[r], products)
                store(products, at, part + load_as(part, products, at))


@jit(compact=True)
def _add_products(panels: Floats, depth: int, products: Floats) -> None:
    """Add to the upper triangle of `products`, and to a little below it."""
    if panels.shape[2] == lanes(panels):
        _add_panel_products(registers(panels, 1), panels, depth, products)
    else:
        _add_panel_products(registers(panels, 2), panels, depth, products)


@jit(compact=True)
def _add_rows(
    rows: Rows,
    beside: Floats | None,
    origins: Floats,
    sums: Floats,
    panels: Floats | None,
    products: Floats,
) -> None:
    X, codes, weights, skip_nan, _ = rows
    n_columns, step, zero, depth = X.shape[1], sums.shape[2], registers(sums, 1), 0
    n_beside = 0 if beside is None else beside.shape[1]
    counts_all = splat(zero, 1 if skip_nan else 0) == 0
    for row in range(len(X)):
        code, weight = class_and_weight(codes, weights, row)
        if weight == 0:
            continue
        root = math.sqrt(weight) if len(weights) else 1.0
        for column in range(0, n_columns + n_beside, lanes(zero)):
            values = load_as(zero, X, row * n_columns + column, n_columns - column)
            if beside is not None:
                first = column - n_columns
                for extra in range(max(first, 0), min(first + lanes(zero), n_beside)):
                    value = fetch(beside, row * n_beside + extra)
                    values = where(iota(zero) == extra - first, value, values)
            deviation = values - load(origins, code * step + column)
            if panels is not None:
                width = panels.shape[2]
                store(panels, _place(column, width) + depth * width, deviation * root)
            is_present, at = (values == values) | counts_all, 3 * code * step + column
            deviation = where(is_present, deviation, 0)
            weighted = deviation * weight
            store(sums, at, load(sums, at) + where(is_present, splat(zero, weight), 0))
            store(sums, at + step, load(sums, at + step) + weighted)
            store(sums, at + 2 * step, fma(weighted, deviation, load(sums, at + 2 * step)))
        depth += 1
        if panels is not None and depth == DEPTH:
            _add_products(panels, depth, products)
            depth = 0
    if panels is not None and depth:
        _add_products(panels, depth, products)


@jit(compact=True)
def _mirror(products: Floats, out: Floats) -> None:
    for first in range(0, len(out), 16):
        for column in range(first, len(out)):
            for row in range(first, min(first + 16, column + 1)):
                out[row, column] = out[column, row] = products[row, column]


def _zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Floats:
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array


def _panel_width(n_columns: int, dtype: DTypeLike) -> int:
    """Narrow panels waste less on padding and below the diagonal; wide ones load less."""
    register = tile_width(dtype) // TILE_REGISTERS
    return 2 * register if n_columns > 3 * register else register


def sum_deviations(
    rows: Rows, origins: Floats, product_dtype: DTypeLike | None
) -> tuple[Floats, Floats | None]:
    """The three sums, of shape (3, n_classes, n_columns), and Σwddᵀ if it has a dtype."""
    n_classes, n_columns = origins.shape
    width = _panel_width(n_columns, product_dtype or np.float64)
    n_panels = math.ceil(n_columns / width)
    step, n_products = n_panels * width, 0 if product_dtype is None else n_columns
    padded = np.zeros((n_classes, step))
    padded[:, :n_columns] = origins

    def add_rows(stripe: tuple[Floats, Floats], start: int, stop: int) -> None:
        panels = None if product_dtype is None else _zeros((n_panels, DEPTH, width), product_dtype)
        for part, piece in pieces(rows.X, start, stop):
            run = rows.part(part, piece)
            _add_rows(run, run.beside, padded, stripe[0], panels, stripe[1])

    (sums, products), *others = accumulate(
        add_rows,
        lambda: (_zeros((n_classes, 3, step)), _zeros((n_products, step))),
        len(rows.X),
        2 + step / 5 + n_products * step / 100,
        (3 * n_classes + n_products) * step,
    )
    for more_sums, more_products in others:
        sums += more_sums
        products += more_products
    symmetric = None
    if product_dtype is not None:
        _mirror(products, symmetric := np.empty((n_columns, n_columns)))
    return sums[:, :, :n_columns].swapaxes(0, 1), symmetric
