"""The forward and backward passes, over some rows of a batch.

A layer's `deltas` end up as the derivatives of the loss with respect to its sums. Between the two
passes they hold the slopes of its units.
"""

from typing import NamedTuple

from ..primitives.losses import weigh_losses
from ..runtime import Array, Floats, Indices, jit
from ..simd import (
    TILE_REGISTERS,
    copy_transposed,
    fetch,
    lanes,
    load_as,
    matrix_at,
    prefetch,
    put,
    registers,
    store,
)
from .network import Layer
from .products import SCALE, WRITE_BIASED, multiply

# The most rows that pass through the layers together: a multiple of the tile's height and of lanes.
CHUNK = 144
ROWS_AHEAD = 8


class Samples(NamedTuple):
    X: Floats
    targets: Floats
    weights: Floats
    """Empty if all are 1."""
    order: Indices
    """The rows to visit."""


class Rows(NamedTuple):
    """Consecutive rows of a batch."""

    first: int
    length: int
    capacity: int
    """The rows that the batch has room for."""


@jit(inline=True)
def inputs_of(layer: Layer, rows: Rows) -> tuple[int, int]:
    """The offset and step, for `matrix_at`, of these rows of a layer's inputs."""
    return layer.inputs_at * rows.capacity + rows.first * layer.input_step, layer.input_step


@jit(inline=True)
def outputs_of(layer: Layer, rows: Rows) -> tuple[int, int]:
    return layer.outputs_at * rows.capacity + rows.first * layer.step, layer.step


@jit(inline=True)
def copy_row(source: Floats, at: int, count: int, target: Floats, target_at: int) -> None:
    """The target's row is padded with zeros to a whole register."""
    whole = count - count % lanes(target)
    for i in range(0, whole, lanes(target)):
        store(target, target_at + i, load_as(target, source, at + i))
    if whole < count:
        store(target, target_at + whole, load_as(target, source, at + whole, count - whole))


@jit(inline=True)
def gather_inputs(samples: Samples, position: int, n_rows: int, inputs: Floats) -> None:
    X, order, n_features = samples.X, samples.order, samples.X.shape[1]
    for row in range(n_rows):
        coming = fetch(order, min(position + row + ROWS_AHEAD, len(order) - 1))
        prefetch(samples.targets, coming * samples.targets.shape[1])
        for at in range(0, n_features + lanes(X), lanes(X)):
            prefetch(X, coming * n_features + at)
        at = fetch(order, position + row) * n_features
        copy_row(X, at, n_features, inputs, row * inputs.shape[1])


@jit(inline=True)
def sum_inputs(layer: Layer, parameters: Floats, values: Floats, rows: Rows) -> None:
    """Fill the layer's outputs, as they are before its activation."""
    inputs = matrix_at(values, inputs_of(layer, rows))
    outputs = matrix_at(values, outputs_of(layer, rows))
    weights = matrix_at(parameters, (layer.weights_at, layer.step))
    shape = rows.length, layer.n_inputs, layer.width
    multiply(inputs, (layer.input_step, 1), weights, shape, WRITE_BIASED, outputs)


@jit(inline=True)
def score_outputs(
    loss: int,
    samples: Samples,
    position: int,
    shape: tuple[int, int],
    scale: float,
    outputs: Floats,
    deltas: Floats,
    scratch: Floats,
) -> None:
    """Fill the last layer's deltas, and leave each row's loss at the start of `scratch`.

    Both are multiplied by `scale` and the row's weight. Samples go side by side for this, because
    outputs are usually too few to fill a register.
    """
    (n_rows, n_outputs), n_targets = shape, samples.targets.shape[1]
    weights, scores = matrix_at(scratch, (0, CHUNK)), matrix_at(scratch, (CHUNK, CHUNK))
    targets = matrix_at(scratch, ((1 + n_outputs) * CHUNK, CHUNK))
    for row in range(n_rows):
        sample = fetch(samples.order, position + row)
        put(weights, row, scale * fetch(samples.weights, sample) if len(samples.weights) else scale)
        for target in range(n_targets):
            put(targets, target * CHUNK + row, fetch(samples.targets, sample * n_targets + target))
    copy_transposed(outputs, 0, n_rows, n_outputs, scores, 0)
    weigh_losses(loss, scores, n_outputs, n_rows, targets, weights)
    copy_transposed(scores, 0, n_outputs, n_rows, deltas, 0)


@jit(inline=True)
def propagate_back(
    layers: Array, parameters: Floats, deltas: Floats, rows: Rows, scratch: Floats
) -> None:
    """Fill the deltas of the hidden layers from those of the last. The inputs need none."""
    width = lanes(registers(scratch, TILE_REGISTERS))
    panel = matrix_at(scratch, (0, width))
    for index in range(len(layers) - 1, 0, -1):
        layer, below = layers[index], layers[index - 1]
        weights = matrix_at(parameters, (layer.weights_at, layer.step))
        known = matrix_at(deltas, outputs_of(layer, rows))
        wanted = matrix_at(deltas, outputs_of(below, rows))
        for first in range(0, below.n_units, width):
            count, padded = min(width, below.n_units - first), min(width, below.width - first)
            if count < padded:  # Deltas of zero keep the padding of the weights at zero.
                for unit in range(layer.n_units):
                    store(panel, unit * width + padded - lanes(panel), registers(panel, 1))
            copy_transposed(weights, first * layer.step, count, layer.n_units, panel, 0)
            shape, out = (
                (rows.length, layer.n_units, padded),
                matrix_at(wanted, (first, below.step)),
            )
            multiply(known, (layer.step, 1), panel, shape, SCALE, out)
