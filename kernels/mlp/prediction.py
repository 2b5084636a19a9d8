"""From inputs to the last layer's raw scores, and from scores to predictions and losses."""

import math
from collections.abc import Callable

import numpy as np

from ..primitives.losses import LOGISTIC, SOFTMAX, softmax, weigh_losses
from ..runtime import Array, Floats, Indices, jit, map_blocks
from ..runtime.arrays import CACHE_LINE
from ..simd import (
    bitmask,
    copy_transposed,
    exp,
    iota,
    lane_max,
    lanes,
    load,
    logistic,
    lowest_bit,
    maximum,
    put,
    store,
    where,
)
from .network import Network, round_up
from .passes import CHUNK, Rows, copy_row, forward, inputs_of, outputs_of
from .sparse import Inputs, SparseRows, count_terms, dense_and_sparse, sum_sparse_row
from .units import HiddenUnits, activate, hidden_units


@jit(compact=True)
def _fill_scores(
    layers: Array,
    units: HiddenUnits,
    parameters: Floats,
    X: Floats,
    sparse: SparseRows | None,
    start: int,
    scratch: Floats,
    out: Floats,
) -> None:
    # Aligning here is quicker than `aligned_empty`, which matters for one row.
    values = scratch[-np.int64(scratch.ctypes.data) % CACHE_LINE // scratch.itemsize :]
    (n_rows, n_outputs), n_features = out.shape, X.shape[1]
    for first in range(0, n_rows, CHUNK):
        rows = Rows(0, min(CHUNK, n_rows - first), min(CHUNK, n_rows))
        at, step = inputs_of(layers[0], rows)
        for row in range(rows.length if sparse is None else 0):
            copy_row(X, (start + first + row) * n_features, n_features, values, at + row * step)
        for index in range(len(layers)):
            layer, is_hidden = layers[index], index < len(layers) - 1
            if sparse is not None and index == 0:
                for row in range(rows.length):
                    at = row * layer.output_step
                    sum_sparse_row(sparse, start + first + row, layer, parameters, values, at)
                units.apply(values, rows.length * layer.output_step if is_hidden else 0)
            else:
                forward(layer, units, is_hidden, parameters, values, rows)
        at, step = outputs_of(layers[len(layers) - 1], rows)
        for row in range(rows.length):
            for unit in range(0, n_outputs, lanes(out)):
                scores = load(values, at + row * step + unit)
                store(out, (first + row) * n_outputs + unit, scores, n_outputs - unit)


def score(
    network: Network, X: Inputs, finish: Callable[[Floats, slice], object] | None = None
) -> Floats:
    """The sums of the last layer, with a row for each row of `X`.

    `finish(scores, rows)` gets each block of them on the thread that made it, while it is in cache.
    """
    layout, activation, _, parameters = network
    units, (dense, sparse) = hidden_units(activation), dense_and_sparse(X)
    n_rows = len(dense) if sparse is None else len(sparse.starts) - 1
    per_row = layout.values_per_row if sparse is None else layout.outputs_per_row
    out = np.empty((n_rows, layout.sizes[-1]), layout.dtype)

    def fill(start: int, stop: int) -> None:
        scratch = np.empty(min(CHUNK, stop - start) * per_row + CACHE_LINE, layout.dtype)
        scores = out[start:stop]
        _fill_scores(layout.layers, units, parameters, dense, sparse, start, scratch, scores)
        if finish is not None:
            finish(scores, slice(start, stop))

    if n_rows == 1:
        fill(0, 1)
    else:
        nanoseconds = count_terms(layout, X) * layout.dtype.itemsize / 500 + 10
        map_blocks(fill, n_rows, nanoseconds, multiple=CHUNK // 3)
    return out


@jit(compact=True)
def _activate_all(activation: int, sums: Floats) -> None:
    activate(activation, sums, sums.size)


def activate_all(activation: int, sums: Floats) -> Floats:
    """Turn a matrix of sums into the outputs of hidden units, in place."""
    _activate_all(activation, sums)
    return sums


@jit(compact=True)
def _to_means(loss: int, scores: Floats, columns: Floats) -> None:
    if loss != SOFTMAX:
        for at in range(0, scores.size, lanes(scores)):
            score = load(scores, at, scores.size - at)
            store(scores, at, logistic(score) if loss == LOGISTIC else exp(score), scores.size - at)
        return
    n_classes, step = columns.shape
    for first in range(0, len(scores), step):
        count = min(step, len(scores) - first)
        copy_transposed(scores, first * n_classes, count, n_classes, columns, 0)
        for at in range(0, count, lanes(columns)):
            scale = 1 / softmax(columns, n_classes, at)[0]
            for cell in range(at, columns.size, step):
                store(columns, cell, load(columns, cell) * scale)
        copy_transposed(columns, 0, n_classes, count, scores, first * n_classes)


def to_means(loss: int, scores: Floats) -> Floats:
    """Turn scores into probabilities or, under the Poisson loss, expected counts, in place."""
    shape = scores.shape[1], 16 if len(scores) <= 16 else CHUNK
    _to_means(loss, scores, np.zeros(shape if loss == SOFTMAX else (0, 0), scores.dtype))
    return scores


@jit(compact=True)
def fill_argmax(scores: Floats, out: Indices) -> None:
    """The position of each row's largest score: the first, if several tie."""
    n_columns = scores.shape[1]
    for row in range(len(scores)):
        best, position = -math.inf, 0
        for at in range(0, n_columns, lanes(scores)):
            part = load(scores, row * n_columns + at, n_columns - at)
            part = where(iota(scores) < n_columns - at, part, -math.inf)
            largest = lane_max(part)
            found = at + lowest_bit(bitmask(part == largest))
            position, best = found if largest > best else position, maximum(best, largest)
        put(out, row, position)


def losses_of(loss: int, scores: Floats, targets: Floats) -> Floats:
    """The loss of each row."""
    n_rows, n_outputs = scores.shape
    columns = np.zeros((1 + n_outputs + targets.shape[1], round_up(n_rows, 16)), scores.dtype)
    losses, score_rows, target_rows = (
        columns[:1],
        columns[1 : 1 + n_outputs],
        columns[1 + n_outputs :],
    )
    losses[:], score_rows[:, :n_rows], target_rows[:, :n_rows] = 1, scores.T, targets.T
    weigh_losses(loss, score_rows, n_outputs, n_rows, target_rows, losses)
    return losses[0, :n_rows]
