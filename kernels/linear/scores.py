"""Scoring rows a cached chunk at a time, and turning the scores into labels or probabilities."""

import math
from typing import Any, Protocol

import numpy as np

from ..primitives.losses import softmax
from ..primitives.pieces import csr_piece, float_type, is_ready, pieces
from ..runtime import Array, Floats, jit, map_blocks
from ..runtime.arrays import CACHE_LINE
from ..simd import (
    convert,
    copy_transposed,
    lanes,
    load,
    log,
    matrix_at,
    maximum,
    splat,
    store,
    where,
)

SCORES, LABELS, PROBABILITIES, LOG_PROBABILITIES = range(4)
CHUNK = 48  # Whole tiles, and whole registers.


class Scorer(Protocol):
    """A model that gives each row `n_outputs` scores."""

    @property
    def n_outputs(self) -> int: ...

    def nanoseconds(self, X: Any) -> float:
        """The rough cost of a row."""

    def fill(self, X: Any, want: int, out: Array, labels: Array) -> bool:
        """Score dense rows or CSR's three arrays, `deliver`, and say whether all was finite."""


def new_scratch(n_rows: int, width: int, step: int, dtype: np.dtype[Any]) -> Floats:
    """Room for `split_scratch`, given rows of `width` inputs and `step` padded scores."""
    return np.empty(2 * CACHE_LINE + 3 * CHUNK * step + min(n_rows, CHUNK) * width, dtype)


@jit(inline=True)
def split_scratch(scratch: Floats, step: int, n_outputs: int) -> tuple[Floats, Floats, Floats]:
    """Aligned room for a chunk's scores, for `deliver`, and for the chunk's inputs."""
    at = -np.int64(scratch.ctypes.data) % CACHE_LINE // scratch.itemsize
    scores, spare = matrix_at(scratch, (at, step)), matrix_at(scratch, (at + CHUNK * step, CHUNK))
    return scores, spare[: 2 * n_outputs], scratch[at + 3 * CHUNK * step :]


@jit(inline=True)
def _best_rows(columns: Floats, at: int, labels: Array, first: int, count: int) -> None:
    best, position = splat(columns, -math.inf), splat(columns, 0)
    for row in range(len(columns)):
        scores = load(columns, row * CHUNK + at)
        position = where(scores > best, splat(columns, row), position)
        best = maximum(scores, best)
    store(labels, first + at, position, count - at)


@jit(compact=True)
def deliver(
    scores: Floats, count: int, first: int, want: int, spare: Floats, out: Floats, labels: Array
) -> None:
    """Write what is wanted of `count` padded rows of scores, from row `first` of the result.

    With samples side by side in `spare`, every lane does useful work.
    """
    n_outputs, step = out.shape[1], scores.shape[1]
    if want != SCORES:
        columns, originals = spare[:n_outputs], spare[n_outputs:]
        copy_transposed(scores, 0, count, n_outputs, columns, 0)
        for at in range(0, count, lanes(columns)):
            if want == LABELS:
                _best_rows(columns, at, labels, first, count)
                continue
            for cell in range(at, columns.size, CHUNK):
                store(originals, cell, load(columns, cell))
            total, largest = softmax(columns, n_outputs, at)
            if want == PROBABILITIES:
                scale = 1 / total
                for cell in range(at, columns.size, CHUNK):
                    store(columns, cell, load(columns, cell) * scale)
            else:
                log_total = log(convert(convert(total, out), total))  # Zero where `out` says 1.
                for cell in range(at, columns.size, CHUNK):
                    store(columns, cell, (load(originals, cell) - largest) - log_total)
        if want == LABELS:
            return
        copy_transposed(columns, 0, n_outputs, count, scores, 0)
    for row in range(count):
        for at in range(0, n_outputs, lanes(scores)):
            # A whole store is faster than a masked one, and the next row covers the excess.
            part, room = load(scores, row * step + at), (count - row) * n_outputs - at
            store(out, (first + row) * n_outputs + at, part, room)


def score(model: Scorer, X: Any, want: int) -> tuple[Array, bool]:
    """What is wanted for each row of `X`, in its dtype, and whether all of it is valid."""
    n_rows, is_dense = X.shape[0], isinstance(X, np.ndarray)
    labels = np.empty(n_rows if want == LABELS else 0, np.intp)
    out = np.empty((n_rows - len(labels), model.n_outputs), float_type(X))

    def fill(start: int, stop: int) -> bool:
        parts = pieces(X, start, stop) if is_dense else [csr_piece(X, start, stop)]
        return all(model.fill(piece, want, out[rows], labels[rows]) for rows, piece in parts)

    if n_rows == 1 and is_dense and is_ready(X):
        is_valid = model.fill(X, want, out, labels)
    else:
        is_valid = all(map_blocks(fill, n_rows, model.nanoseconds(X), multiple=CHUNK))
    return labels if want == LABELS else out, is_valid
