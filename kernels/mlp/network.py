"""Where a network's numbers lie in memory.

All parameters share one flat array. A layer is a matrix in it, with a row for each input and a
last row of biases. Rows are padded with zeros to whole registers, so that no loop has a tail.
A *narrow* layer, whose few units would leave most lanes idle, has a row for each unit instead.

A batch's values are laid out alike: a matrix for each layer, with a row for each sample.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..runtime import REGISTER_BITS, Array, Floats, aligned_empty, readonly
from ..runtime.arrays import CACHE_LINE

# Rows that are a multiple of this many bytes apart would crowd into a few sets of the cache.
CROWDED_STEP = 512


class Layer(NamedTuple):
    """Kernels get these as the records of an array."""

    n_inputs: int
    n_units: int
    is_narrow: int
    weights_at: int
    weight_rows: int
    """Without the row of biases."""
    weight_width: int
    """A width is a count rounded up to whole registers. A step leads from row to row."""
    weight_step: int
    inputs_at: int
    """This and `outputs_at` are multiplied by the rows that a batch has room for."""
    input_step: int
    outputs_at: int
    output_width: int
    output_step: int


LAYER_RECORD = np.dtype([(name, np.int64) for name in Layer._fields])


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array


class Layout(NamedTuple):
    sizes: tuple[int, ...]
    """The inputs, and then the units of each layer."""
    dtype: np.dtype[Any]
    layers: Array
    n_parameters: int
    """Padding included, as in the next two."""
    outputs_per_row: int
    values_per_row: int

    def zeros(self) -> Floats:
        return aligned_zeros((self.n_parameters,), self.dtype)

    def split(self, flat: Floats) -> tuple[list[Floats], list[Floats]]:
        """Views of each layer's weights, as (inputs, units), and biases, without the padding."""
        weights, biases = [], []
        for layer in map(Layer._make, self.layers.tolist()):
            stop = layer.weights_at + (layer.weight_rows + 1) * layer.weight_step
            matrix = flat[layer.weights_at : stop].reshape(-1, layer.weight_step)
            oriented = matrix[:-1].T if layer.is_narrow else matrix[:-1]
            weights.append(oriented[: layer.n_inputs, : layer.n_units])
            biases.append(matrix[-1, : layer.n_units])
        return weights, biases

    def join(self, weights: Sequence[Floats], biases: Sequence[Floats]) -> Floats:
        """The inverse of `split`, into new memory."""
        flat = self.zeros()
        views = itertools.chain(*self.split(flat))
        for view, values in zip(views, [*weights, *biases], strict=True):
            view[...] = values
        return flat

    def compact(self, flat: Array) -> Array:
        """All weights and then all biases, without the padding: the same on every CPU."""
        return np.concatenate(list(itertools.chain(*self.split(flat))), axis=None)

    def expand(self, compact: Floats, flat: Floats) -> None:
        """The inverse of `compact`, into `flat`."""
        at = 0
        for view in itertools.chain(*self.split(flat)):
            view[...] = compact[at : at + view.size].reshape(view.shape)
            at += view.size


@functools.lru_cache(maxsize=64)
def lay_out(sizes: tuple[int, ...], dtype: np.dtype[Any]) -> Layout:
    lanes = REGISTER_BITS // 8 // dtype.itemsize

    def width_and_step(count: int) -> tuple[int, int]:
        width = round_up(count, lanes)
        is_crowded = width * dtype.itemsize % CROWDED_STEP == 0
        return width, width + is_crowded * CACHE_LINE // dtype.itemsize

    # The inputs come last, because neither deltas nor sparse inputs need room for them.
    outputs_per_row = sum(width_and_step(size)[1] for size in sizes[1:])
    layers, weights_at, inputs_at, outputs_at = [], 0, outputs_per_row, 0
    for n_inputs, n_units in itertools.pairwise(sizes):
        is_narrow = 2 * n_units <= lanes <= n_inputs
        n_rows, n_columns = (n_units, n_inputs) if is_narrow else (n_inputs, n_units)
        weights = weights_at, n_rows, *width_and_step(n_columns)
        inputs = inputs_at, width_and_step(n_inputs)[1]
        outputs = outputs_at, *width_and_step(n_units)
        layers.append(layer := Layer(n_inputs, n_units, is_narrow, *weights, *inputs, *outputs))
        weights_at += (n_rows + 1) * layer.weight_step
        inputs_at, outputs_at = outputs_at, outputs_at + layer.output_step
    records, values_per_row = np.array(layers, LAYER_RECORD), outputs_per_row + layers[0].input_step
    return Layout(sizes, dtype, readonly(records), weights_at, outputs_per_row, values_per_row)


class Network(NamedTuple):
    layout: Layout
    activation: int
    loss: int
    parameters: Floats

    def slice(self, start: int, stop: int) -> Network:
        """Some consecutive layers as a network of their own, which shares their parameters."""
        layout = lay_out(self.layout.sizes[start : stop + 1], self.layout.dtype)
        at = self.layout.layers[start]["weights_at"]
        return self._replace(
            layout=layout, parameters=self.parameters[at : at + layout.n_parameters]
        )
