"""Rows to train on, dense or sparse, and how they reach the kernels."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastml._core.gate import Floats, Indices
from fastml.kernels import mlp, runtime

type Matrix = Any
"""A dense matrix, or a CSR array with sorted indices, that has passed the gate."""
type Finisher = Callable[[Floats, slice], object]
"""Gets the raw scores of some rows, and may change them in place."""

UNWEIGHTED = runtime.readonly(np.empty(0))


class Dataset(NamedTuple):
    X: Matrix
    targets: Floats
    """A row for each sample, in the network's dtype. Under softmax, it holds the class number."""
    weights: Floats
    rows: Indices
    """Those to use. None has weight zero."""

    def subset(self, rows: Indices) -> Dataset:
        """A copy that holds only these rows."""
        weights = take(self.weights, rows) if len(self.weights) else UNWEIGHTED
        return Dataset(take(self.X, rows), take(self.targets, rows), weights, np.arange(len(rows)))

    def blocks(self, trainer: mlp.Trainer) -> Iterator[mlp.Samples]:
        """The rows in order, one kernel call's worth at a time."""
        X = kernel_inputs(self.X)
        for rows in cut(self.rows, trainer.rows_per_call):
            yield mlp.Samples(X, self.targets, self.weights, rows)

    def total_weight(self) -> float:
        return float(self.weights[self.rows].sum()) if len(self.weights) else len(self.rows)


def cut(rows: Indices, length: int) -> Iterator[Indices]:
    return (rows[at : at + length] for at in range(0, len(rows), length))


def kernel_inputs(X: Matrix) -> mlp.Inputs:
    if isinstance(X, np.ndarray):
        return X
    return mlp.SparseRows(*map(runtime.readonly, (X.indptr, X.indices, X.data)))


def raw_scores(network: mlp.Network, X: Matrix, finish: Finisher | None = None) -> Floats:
    """The sums of the network's last layer."""
    return mlp.score(network, kernel_inputs(X), finish)


def take(X: Matrix, rows: Indices) -> Matrix:
    return runtime.readonly(X[rows]) if isinstance(X, np.ndarray) else X[rows]
