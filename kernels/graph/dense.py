"""Dense undirected graphs."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..runtime import Floats, Indices, jit, map_blocks
from ..simd import exp, lanes, load, store, where
from .blocks import multiply, padded, zero_stack

# Fainter weights are no edge. They would be denormal, and so slow, in any product.
FAINTEST_EXPONENT = -680.0
# Far below rounding in a Laplacian, and the same threat to its factorisation.
NEGLIGIBLE = 1e-30


class DenseGraph(NamedTuple):
    weights: Floats
    """Symmetric, float64, with a zero diagonal."""

    @property
    def n_nodes(self) -> int:
        return len(self.weights)

    def degrees(self) -> Floats:
        return np.asarray(np.einsum("ij->i", self.weights))

    def components(self) -> Indices:
        """Each node's component, numbered in order of their lowest nodes."""
        components, unseen, count = np.empty(self.n_nodes, np.int64), np.arange(self.n_nodes), 0
        while len(unseen):
            waiting, unseen = [unseen[0]], unseen[1:]
            components[waiting] = count
            while waiting and len(unseen):
                is_linked = self.weights[waiting.pop()].take(unseen) > 0
                found, unseen = unseen[is_linked], unseen[~is_linked]
                components[found] = count
                waiting.extend(found)
            count += 1
        return components


class DenseAdjacency:
    """S, without a second matrix."""

    def __init__(self, graph: DenseGraph) -> None:
        self._weights = graph.weights
        self.roots = np.sqrt(graph.degrees())
        self._scales = 1 / np.where(self.roots > 0, self.roots, np.inf)[:, None]

    def times(self, x: Floats) -> Floats:
        n, width = x.shape
        scaled, product = zero_stack(2, n, padded(width))
        np.multiply(x, self._scales, out=scaled[:, :width])
        multiply(self._weights, scaled, product)
        return np.asarray(product[:, :width] * self._scales)

    def laplacian(self, shift: float) -> Floats:
        matrix: Floats = self._weights * -self._scales
        matrix *= self._scales.T
        matrix[matrix > -NEGLIGIBLE] = 0
        np.fill_diagonal(matrix, 1 + shift)
        return matrix


@jit(compact=True)
def _fade(values: Floats, gamma: float, start: int, stop: int) -> None:
    for at in range(start, stop, lanes(values)):
        exponents = load(values, at, stop - at) * -gamma
        store(values, at, where(exponents > FAINTEST_EXPONENT, exp(exponents), 0), stop - at)


def fade(squared_distances: Floats, gamma: float) -> None:
    """Replace each d by exp(-gamma d)."""
    map_blocks(partial(_fade, squared_distances, gamma), squared_distances.size, 0.5, multiple=64)
