"""The forward and backward passes, over some rows of a batch.

A layer's `deltas` are the derivatives of the loss with respect to its sums.
"""

from typing import Any, NamedTuple

from ..primitives import first_bits
from ..primitives.losses import weigh_losses
from ..runtime import Floats, Indices, jit
from ..simd import (
    TILE_REGISTERS,
    bitmask,
    copy_transposed,
    fetch,
    fma,
    iota,
    lane_sum,
    lanes,
    load,
    load_as,
    lowest_bit,
    matrix_at,
    prefetch,
    put,
    registers,
    splat,
    store,
    where,
)
from .network import Layer
from .products import ADD_BIAS, ADD_BIAS_AND_RECTIFY, TIMES_SLOPE, Operands, multiply
from .units import NO_SLOPE, RELU, HiddenUnits, Slope

# The most rows that pass through the layers together: a multiple of the tile's height and of lanes.
CHUNK = 144
ROWS_AHEAD = 8


class Samples(NamedTuple):
    X: Any
    """A matrix, or `SparseRows`, which reach the kernels as an argument of their own."""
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
    return layer.outputs_at * rows.capacity + rows.first * layer.output_step, layer.output_step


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
def _sum_narrow(layer: Layer, weights: Floats, inputs: Floats, n_rows: int, out: Floats) -> None:
    """A dot product for each row and unit."""
    biases = load(weights, layer.n_units * layer.weight_step)
    for row in range(n_rows):
        sums = biases
        for unit in range(layer.n_units):
            total = splat(out, 0)
            for i in range(0, layer.weight_width, lanes(out)):
                weight = load(weights, unit * layer.weight_step + i)
                total = fma(load(inputs, row * layer.input_step + i), weight, total)
            sums = where(iota(out) == unit, biases + lane_sum(total), sums)
        store(out, row * layer.output_step, sums)


@jit(inline=True)
def _sum_one_row(layer: Layer, weights: Floats, inputs: Floats, out: Floats) -> None:
    """The same bits as the tile gives. Reading the weights is the cost, so zeros are skipped."""
    step = layer.weight_step
    for unit in range(0, layer.output_width, lanes(out)):
        store(out, unit, load(weights, layer.n_inputs * step + unit))
    for first in range(0, layer.n_inputs, lanes(inputs)):
        present = ~bitmask(load(inputs, first, layer.n_inputs - first) == 0)
        present &= first_bits(lanes(inputs))
        while present:
            i = first + lowest_bit(present)
            present &= present - 1
            value = fetch(inputs, i)
            for unit in range(0, layer.output_width, lanes(out)):
                store(out, unit, fma(value, load(weights, i * step + unit), load(out, unit)))


@jit(inline=True)
def forward(
    layer: Layer,
    units: HiddenUnits,
    is_hidden: bool,
    parameters: Floats,
    values: Floats,
    rows: Rows,
) -> None:
    """Fill the layer's outputs from its inputs."""
    weights = matrix_at(parameters, (layer.weights_at, layer.weight_step))
    inputs = matrix_at(values, inputs_of(layer, rows))
    outputs = matrix_at(values, outputs_of(layer, rows))
    action = ADD_BIAS
    if layer.is_narrow:
        _sum_narrow(layer, weights, inputs, rows.length, outputs)
    elif rows.length == 1:
        _sum_one_row(layer, weights, inputs, outputs)
    else:
        if is_hidden and units.activation == RELU:
            action = ADD_BIAS_AND_RECTIFY
        operands = Operands(
            inputs, layer.input_step, 1, weights, rows.length, layer.n_inputs, layer.output_width
        )
        multiply(operands, action, outputs, outputs, NO_SLOPE)
    if is_hidden and action == ADD_BIAS:
        units.apply(outputs, rows.length * layer.output_step)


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
def backward(
    layer: Layer,
    slope: Slope,
    parameters: Floats,
    values: Floats,
    deltas: Floats,
    rows: Rows,
    scratch: Floats,
) -> None:
    """From the layer's deltas, fill those of the layer below, whose units have this `slope`."""
    weights = matrix_at(parameters, (layer.weights_at, layer.weight_step))
    known = matrix_at(deltas, outputs_of(layer, rows))
    at, step = inputs_of(layer, rows)
    # A narrow layer's weights lie as the product needs. Others are turned a panel at a time.
    width = layer.weight_width if layer.is_narrow else lanes(registers(scratch, TILE_REGISTERS))
    panel = weights if layer.is_narrow else matrix_at(scratch, (0, width))
    for first in range(0, layer.n_inputs, width):
        count = min(width, layer.n_inputs - first)
        padded = count + -count % lanes(panel)
        if not layer.is_narrow:
            for unit in range(layer.n_units):  # Deltas of zero keep padded weights at zero.
                store(panel, unit * width + padded - lanes(panel), registers(panel, 1))
            copy_transposed(weights, first * layer.weight_step, count, layer.n_units, panel, 0)
        operands = Operands(known, layer.output_step, 1, panel, rows.length, layer.n_units, padded)
        place = at + first, step
        multiply(operands, TIMES_SLOPE, matrix_at(deltas, place), matrix_at(values, place), slope)
