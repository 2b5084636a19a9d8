"""Coordinate descent on a loss's quadratic model, straight from the stored values of its columns.

With curvatures h, moving the scores by u moves the model's slopes by h u. Under the softmax, with
weights w and probabilities p, it moves them by w p (u - Σ p u). A free intercept is kept at its
best throughout, which amounts to centring each column without filling it in.
"""

import math
from typing import NamedTuple

import numpy as np

from ...runtime import Floats, Indices, jit
from ...simd import fetch, fma, put
from .penalties import Penalty, best_coefficient
from .risk import Risk
from .rows import shuffle
from .sparse import add_row, row_dot

MOST_SWEEPS = 200
WORK_PER_CALL = 1e7  # Stored values.
# Descent ends when a sweep gains this share of all so far: roughly, and on a settled working set.
ROUGH, FINE = 0.03, 1e-3


class Columns(NamedTuple):
    """An item for each coefficient in a working set."""

    values: Floats
    rows: Indices
    spans: Indices
    """Where its column starts and stops among `values` and `rows`."""
    outputs: Indices
    sums: Floats
    squares: Floats
    """Of its column, weighted by curvature."""


class Model(NamedTuple):
    """The first three have a row for each output."""

    bends: Floats
    """h, or w p. Empty if all are 1."""
    probabilities: Floats
    """Empty unless under the softmax."""
    slopes: Floats
    """`bends` times u."""
    means: Floats
    """Σ p u."""
    intercept: Floats
    """Its pull, and the inverse of its curvature, or 0 if it is not kept at its best."""


@jit(compact=True)
def _measure(columns: Columns, order: Indices, model: Model) -> None:
    (values, rows, spans, outputs, sums, squares), (bends, probabilities, _, means, _) = (
        columns,
        model,
    )
    for j in order:
        total = square = 0.0
        for entry in range(spans[j, 0], spans[j, 1]):
            cell, value = outputs[j] * len(means) + fetch(rows, entry), fetch(values, entry)
            weighted = value * fetch(bends, cell) if len(bends) else value
            weighted *= 1 - fetch(probabilities, cell) if len(probabilities) else 1.0
            total, square = total + weighted, fma(weighted, value, square)
        sums[j], squares[j] = total, square * (1 + 1e-12) - total * total * model.intercept[1]


@jit(compact=True)
def _update(
    columns: Columns, order: Indices, model: Model, penalty: Penalty, pulls: Floats, coefs: Floats
) -> float:
    """Update these coefficients once each, and return twice the least gain that this has made."""
    values, rows, spans, outputs, sums, squares = columns
    (bends, probabilities, slopes, means, intercept), gain = model, 0.0
    for j in order:
        column, output, corner = (values, rows, spans[j]), outputs[j], outputs[j] * len(means)
        pull = pulls[j] - row_dot(column, 0, slopes[output]) - sums[j] * intercept[0] * intercept[1]
        for entry in range(spans[j, 0], spans[j, 1] if len(probabilities) else 0):
            row = fetch(rows, entry)
            pull += fetch(values, entry) * fetch(bends, corner + row) * fetch(means, row)
        pull += squares[j] * coefs[j]
        coef = best_coefficient(pull, squares[j], penalty.l1[j], penalty.l2[j], penalty.floors[j])
        change, coefs[j] = coef - coefs[j], coef
        if change == 0:
            continue
        gain += change * change * (squares[j] + penalty.l2[j])
        intercept[0] -= change * sums[j]
        if not len(bends):
            add_row(column, 0, change, slopes[output])
            continue
        for entry in range(spans[j, 0], spans[j, 1]):
            row, moved = fetch(rows, entry), change * fetch(values, entry)
            cell = corner + row
            put(slopes, cell, fma(moved, fetch(bends, cell), fetch(slopes, cell)))
            if len(probabilities):
                put(means, row, fma(moved, fetch(probabilities, cell), fetch(means, row)))
    return gain


def _model_of(risk: Risk) -> Model:
    stored = risk.samples.curvatures.astype(np.float64, copy=False)
    bends, probabilities = stored, stored[:0]
    if risk.is_softmax:
        bends, probabilities = stored * risk.table.weights, stored
    elif (stored[0, : risk.table.n_rows] == 1).all():
        bends = stored[:0]
    return Model(
        bends, probabilities, np.zeros(stored.shape), np.zeros(stored.shape[1]), np.zeros(2)
    )


def distinct_columns(risk: Risk, features: Indices) -> tuple[Indices, Indices]:
    """The columns of a working set, and the place of each coefficient's among them."""
    if risk.n_outputs == 1:
        return features, np.arange(len(features))
    return np.unique(features, return_inverse=True)


def descend_by_column(
    risk: Risk,
    cells: tuple[Indices, Indices],
    penalty: Penalty,
    pulls: Floats,
    coefs: Floats,
    is_fine: bool,
) -> int:
    """Move `coefs`, of these outputs and columns, towards the model's minimum. Count the sweeps."""
    (outputs, features), model, count = cells, _model_of(risk), len(coefs)
    distinct, places = distinct_columns(risk, features)
    values, rows, spans = risk.table.by_column(distinct)
    columns = Columns(values, rows, spans[places], outputs, np.empty(count), np.empty(count))
    is_free = features[-1] == risk.table.width - 1 and penalty.l1[-1] == penalty.l2[-1] == 0
    if is_free and not risk.is_softmax and (bend := risk.samples.curvatures.sum(dtype=float)) > 0:
        model.intercept[:], count = (pulls[-1], 1 / bend), count - 1
    order, stream, total = np.arange(count), np.zeros(1, "u8"), 0.0
    n_pieces = 1 + int(np.diff(columns.spans).sum() / WORK_PER_CALL)
    pieces = np.array_split(order, n_pieces)
    for piece in pieces:
        _measure(columns, piece, model)
    n_sweeps, gain = 0, math.inf
    while n_sweeps < MOST_SWEEPS and gain > (FINE if is_fine else ROUGH) * total:
        shuffle(stream, order, count)  # A fixed order crawls if all columns are correlated.
        gain = sum(_update(columns, piece, model, penalty, pulls, coefs) for piece in pieces)
        total, n_sweeps = total + gain, n_sweeps + 1
    coefs[-1] += model.intercept[0] * model.intercept[1]
    return n_sweeps
