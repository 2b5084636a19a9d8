"""Where a network's numbers lie in memory.

All parameters share one flat array. A layer is a matrix in it, with a row for each input and a
last row of biases. Rows are padded with zeros to whole registers, so that no loop has a tail.
A batch's values are laid out alike: a matrix for each layer, with a row for each sample.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..runtime import REGISTER_BITS, Array, Floats, aligned_empty, readonly
from ..runtime.arrays import CACHE_LINE

LAYER = np.dtype(
    [
        ("n_inputs", np.int64),
        ("n_units", np.int64),
        ("width", np.int64),  # n_units, rounded up to whole registers.
        ("step", np.int64),  # From row to row of its weights, and of its outputs.
        ("input_step", np.int64),
        ("weights_at", np.int64),
        ("inputs_at", np.int64),  # This and the next are multiplied by the rows of a batch.
        ("outputs_at", np.int64),
    ]
)
Layer: TypeAlias = Any
"""In annotations: one LAYER record."""

# Rows that are a multiple of this many bytes apart would crowd into a few sets of the cache.
CROWDED_STEP = 512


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
    """Padding included, as in the next."""
    values_per_row: int

    def zeros(self) -> Floats:
        return aligned_zeros((self.n_parameters,), self.dtype)

    def split(self, flat: Floats) -> tuple[list[Floats], list[Floats]]:
        """Views of each layer's weights and biases, without the padding."""
        matrices = [
            flat[at : at + (n_inputs + 1) * step].reshape(-1, step)[:, :n_units]
            for n_inputs, n_units, _, step, _, at, _, _ in self.layers.tolist()
        ]
        return [matrix[:-1] for matrix in matrices], [matrix[-1] for matrix in matrices]

    def join(self, weights: Sequence[Floats], biases: Sequence[Floats]) -> Floats:
        """The inverse of `split`, into new memory."""
        flat = self.zeros()
        for view, values in zip(
            itertools.chain(*self.split(flat)), [*weights, *biases], strict=True
        ):
            view[...] = values
        return flat

    def compact(self, flat: Floats) -> Floats:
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
    widths = [round_up(size, REGISTER_BITS // 8 // dtype.itemsize) for size in sizes]
    line = CACHE_LINE // dtype.itemsize
    steps = [width + line * (width * dtype.itemsize % CROWDED_STEP == 0) for width in widths]
    lengths = ((size + 1) * step for size, step in zip(sizes, steps[1:], strict=False))
    weights_at = [0, *itertools.accumulate(lengths)]
    values_at = [0, *itertools.accumulate(steps)]
    columns = sizes, sizes[1:], widths[1:], steps[1:], steps, weights_at, values_at, values_at[1:]
    layers = np.array(list(zip(*columns, strict=False)), LAYER)
    return Layout(sizes, dtype, readonly(layers), weights_at[-1], values_at[-1])


class Network(NamedTuple):
    layout: Layout
    activation: int
    loss: int
    parameters: Floats

    def slice(self, start: int, stop: int) -> "Network":
        """Some consecutive layers as a network of their own, which shares their parameters."""
        layout = lay_out(self.layout.sizes[start : stop + 1], self.layout.dtype)
        at = self.layout.layers[start]["weights_at"]
        return self._replace(
            layout=layout, parameters=self.parameters[at : at + layout.n_parameters]
        )
