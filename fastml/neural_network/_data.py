"""Rows to train on, dense or sparse, and how they reach the kernels."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastml._core.gate import Floats, Indices
from fastml.kernels import mlp, runtime

Matrix: TypeAlias = Any
"""A dense or CSR matrix that has passed the gate."""
Finisher: TypeAlias = Callable[[Floats, slice], object]
"""Gets the raw scores of some rows, and may change them in place."""

UNWEIGHTED = runtime.readonly(np.empty(0))
# The most elements that are made dense, or held as a layer's outputs, at a time.
BLOCK_ELEMENTS = 1 << 21


class Dataset(NamedTuple):
    X: Matrix
    targets: Floats
    """A row for each sample, in the network's dtype. Under softmax, it holds the class number."""
    weights: Floats
    rows: Indices
    """Those to use. None has weight zero."""

    def subset(self, rows: Indices) -> "Dataset":
        """A copy that holds only these rows."""
        weights = take(self.weights, rows) if len(self.weights) else UNWEIGHTED
        return Dataset(take(self.X, rows), take(self.targets, rows), weights, np.arange(len(rows)))

    def blocks(self, trainer: mlp.Trainer) -> Iterator[mlp.Samples]:
        """The rows in order, one kernel call's worth at a time."""
        if isinstance(self.X, np.ndarray):
            for rows in cut(self.rows, trainer.rows_per_call):
                yield mlp.Samples(self.X, self.targets, self.weights, rows)
            return
        for rows in cut(self.rows, block_length(trainer, self.X.shape[1])):
            X, targets, weights, order = self.subset(rows)
            yield mlp.Samples(densified(X), targets, weights, order)

    def total_weight(self) -> float:
        return float(self.weights[self.rows].sum()) if len(self.weights) else len(self.rows)


def cut(rows: Indices, length: int) -> Iterator[Indices]:
    return (rows[at : at + length] for at in range(0, len(rows), length))


def block_length(trainer: mlp.Trainer, n_columns: int) -> int:
    """The rows of a temporary block: whole batches, few enough to keep it small."""
    n_batches = max(1, BLOCK_ELEMENTS // (n_columns * trainer.batch_size))
    return min(trainer.rows_per_call, n_batches * trainer.batch_size)


def raw_scores(network: mlp.Network, X: Matrix, finish: Finisher | None = None) -> Floats:
    """The sums of the network's last layer."""
    if isinstance(X, np.ndarray):
        return mlp.score(network, X, finish)
    layout, n_layers = network.layout, len(network.layout.layers)
    weights, biases = layout.split(network.parameters)
    first = np.ascontiguousarray(weights[0])
    length = max(1, BLOCK_ELEMENTS // layout.sizes[1])
    scores = np.empty((X.shape[0], layout.sizes[-1]), layout.dtype)
    for at in range(0, X.shape[0], length):
        sums = np.ascontiguousarray(X[at : at + length] @ first + biases[0], layout.dtype)
        if n_layers > 1:
            hidden = runtime.readonly(mlp.activate_all(network.activation, sums))
            sums = mlp.score(network.slice(1, n_layers), hidden)
        scores[at : at + length] = sums
    if finish is not None:
        finish(scores, slice(None))
    return scores


def take(X: Matrix, rows: Indices) -> Matrix:
    return runtime.readonly(X[rows]) if isinstance(X, np.ndarray) else X[rows]


def densified(X: Matrix) -> Floats:
    return X if isinstance(X, np.ndarray) else runtime.readonly(X.toarray())
