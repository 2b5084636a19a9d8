"""The weighted sum of a loss over a table, with its derivatives: all that a solver sees of data."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...primitives.losses import SOFTMAX, SQUARED
from ...runtime import Floats, Indices
from .samples import Samples
from .tables import Table

ROWS_PER_COLUMN = 40
FEWEST_CHUNKS = 32


class Fit(NamedTuple):
    coefs: Floats
    """A row for each output, and a column for each of the table's."""
    n_iter: int
    error: float
    """What the solver stops on: a gradient norm or a duality gap."""
    converged: bool


class Risk:
    """Second derivatives are those at the coefficients last evaluated.

    `weights` replace those of the table, and must be zero wherever those are.
    """

    def __init__(
        self,
        table: Table,
        loss: int,
        targets: Any,
        n_outputs: int = 1,
        width: float = 0.0,
        weights: Floats | None = None,
    ) -> None:
        self.table, self.n_outputs, self.is_softmax = table, n_outputs, loss == SOFTMAX
        self.is_quadratic = loss == SQUARED
        curvatures = np.empty((n_outputs, len(table.weights)), table.dtype)
        weights = table.weights if weights is None else table.padded(weights)
        self.samples = Samples(loss, width, table.padded(targets), weights, curvatures)
        self._by_chunk = curvatures.reshape(n_outputs, table.n_chunks, table.length)
        self._weights = weights.reshape(table.n_chunks, table.length)
        self.rounding = float(np.finfo(table.dtype).eps)

    def evaluate(self, coefs: Floats) -> tuple[float, Floats]:
        return self.table.loss_and_gradient(self.samples, coefs)

    def own_curvatures(self, chunks: slice = slice(None)) -> Floats:
        """The second derivative with respect to each score alone."""
        stored = self._by_chunk[:, chunks]
        return stored * (1 - stored) * self._weights[chunks] if self.is_softmax else stored

    def diagonal(self) -> Floats:
        return self.table.diagonals(self.own_curvatures().reshape(self.n_outputs, -1))

    def blocks(self, columns: Indices, stride: int, shared: bool = False) -> Floats:
        """The Hessian within each output or, if `shared`, their average."""
        if not shared:
            return self.table.grams(self.own_curvatures, self.n_outputs, columns, stride)
        return self.table.grams(
            lambda chunks: self.own_curvatures(chunks).mean(axis=0)[None], 1, columns, stride
        )

    def hessian(self, columns: Indices, stride: int = 1) -> Floats:
        """On `columns` of each output in turn."""
        if not self.is_softmax:
            return np.asarray(self.blocks(columns, stride)[0])
        n_classes, size = self.n_outputs, len(columns)
        first, second = np.triu_indices(n_classes, 1)

        def pair_weights(chunks: slice) -> Floats:
            probabilities = self._by_chunk[:, chunks]
            weights = (probabilities * -self._weights[chunks])[first]
            weights *= probabilities[second]
            return np.asarray(weights)

        hessian = np.zeros((n_classes, size, n_classes, size))
        pairs = self.table.grams(pair_weights, len(first), columns, stride)
        hessian[first, :, second] = hessian[second, :, first] = pairs
        # Raising all scores together changes nothing, which gives the rest without cancellation.
        own = np.arange(n_classes)
        hessian[own, :, own] = -hessian.sum(axis=2)
        return hessian.reshape(n_classes * size, -1)

    def widest_stride(self, n_columns: int) -> int:
        """How thinly chunks may be sampled for a Hessian, given how few rows carry curvature."""
        most = self.table.n_chunks // FEWEST_CHUNKS
        if most < 2:
            return 1
        sample = self.own_curvatures(slice(0, None, most))
        squares = np.einsum("kcr,kcr->k", sample, sample) + np.finfo(sample.dtype).tiny
        effective = most * float((sample.sum(axis=(1, 2)) ** 2 / squares).min())
        return max(1, min(most, math.floor(effective / (ROWS_PER_COLUMN * n_columns))))

    def missed_curvature(self, stride: int) -> Floats:
        """A diagonal that stands in for an average row, since a sample may miss a rare column."""
        bend = float(self.own_curvatures(slice(0, None, stride)).mean()) * len(self.table.weights)
        return self.table.squares * (bend * stride / self.table.total_weight / self.table.n_rows)

    def gradient_scales(self, l2: Floats) -> Floats:
        """What makes a gradient that of the mean objective, in standardised columns."""
        squares = self.table.total_weight * (self.table.squares + l2)
        return np.asarray(1 / np.sqrt(np.where(squares > 0, squares, np.inf)))
