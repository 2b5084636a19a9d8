"""The training kernel, which takes many batches in one call.

Each batch has two phases. In the first, threads share out its rows, and take them forward and
back. In the second, they share out the weights, and update them from all the rows. No sum is ever
split between threads, so their number changes no bit.
"""

from typing import NamedTuple

from ..runtime import Array, Floats, Indices, jit
from ..simd import TILE_ROWS, fetch, flush_denormals, matrix_at, put, restore_denormals
from .network import Layer
from .passes import (
    CHUNK,
    Rows,
    Samples,
    backward,
    forward,
    gather_inputs,
    inputs_of,
    outputs_of,
    score_outputs,
)
from .sparse import SparseRows, fill_sparse_gradient, sum_sparse_row
from .team import claim, finish, share_of, wait_for
from .units import HiddenUnits, slope_of
from .updates import (
    BLOCK_ROWS,
    SUM,
    Rule,
    fill_bias_gradient,
    fill_gradient,
    rule_for_batch,
    step_rows,
)


class Workspace(NamedTuple):
    layers: Array
    units: HiddenUnits
    loss: int
    batch_size: int
    dropout: Floats
    """A rate for each layer."""
    seed: int
    parameters: Floats
    moments: Floats
    values: Floats
    deltas: Floats
    scratch: Floats
    """A row for each share."""
    losses: Floats
    """Running totals for each row of a batch."""
    tallies: Floats
    """Running totals of the penalty and the squared gradient, by layer and strip of weights."""


class Batch(NamedTuple):
    step: int
    """Its number in the whole run, from 1."""
    position: int
    """Where it starts in the order of the samples."""
    length: int
    scale: float
    """Makes its weights add up to 1."""
    importance: int
    """What its mean loss counts for in the running totals."""


@jit(inline=True)
def _batch_at(samples: Samples, step: int, position: int, size: int, kind: int) -> Batch:
    length = min(size, len(samples.order) - position)
    if kind == SUM:
        return Batch(step, position, length, 1.0, 1)
    total = 0.0 if len(samples.weights) else 1.0 * length
    for i in range(length if len(samples.weights) else 0):
        total += fetch(samples.weights, fetch(samples.order, position + i))
    return Batch(step, position, length, 1 / total, length)


@jit(inline=True)
def _pass_rows(
    work: Workspace,
    samples: Samples,
    sparse: SparseRows | None,
    batch: Batch,
    rows: Rows,
    scratch: Floats,
) -> None:
    layers, values, position = work.layers, work.values, batch.position + rows.first
    last = len(layers) - 1
    if sparse is None:
        gather_inputs(samples, position, rows.length, matrix_at(values, inputs_of(layers[0], rows)))
    for index in range(last + 1):
        layer, rate = layers[index], fetch(work.dropout, index)
        outputs = matrix_at(values, outputs_of(layer, rows))
        if sparse is not None and index == 0:
            for row in range(rows.length):
                sample, at = fetch(samples.order, position + row), row * layer.output_step
                sum_sparse_row(sparse, sample, layer, work.parameters, outputs, at)
            work.units.apply(outputs, rows.length * layer.output_step if index < last else 0)
        else:
            forward(layer, work.units, index < last, work.parameters, values, rows)
        work.units.silence(rate, (work.seed + index, batch.step, rows.first), rows.length, outputs)

    place, shape = outputs_of(layers[last], rows), (rows.length, layers[last].n_units)
    scores, slopes = matrix_at(values, place), matrix_at(work.deltas, place)
    score_outputs(work.loss, samples, position, shape, batch.scale, scores, slopes, scratch)
    for row in range(rows.length):
        loss = batch.importance * fetch(scratch, row)
        put(work.losses, rows.first + row, fetch(work.losses, rows.first + row) + loss)

    for index in range(last, 0, -1):  # The inputs need no deltas.
        slope = slope_of(work.units.activation, fetch(work.dropout, index - 1))
        backward(layers[index], slope, work.parameters, values, work.deltas, rows, scratch)


@jit(inline=True)
def _span_of(layer: Layer, n_parameters: int, share: int, n_shares: int) -> tuple[int, int]:
    """The layer's rows in one share of all the parameters, in whole strips.

    Cutting across the layers, and not within each, sends fewer deltas from core to core.
    """
    strip, n_rows = TILE_ROWS * layer.weight_step, layer.weight_rows + 1
    start = (n_parameters * share // n_shares - layer.weights_at + strip - 1) // strip
    stop = (n_parameters * (share + 1) // n_shares - layer.weights_at + strip - 1) // strip
    return max(0, start * TILE_ROWS), min(stop * TILE_ROWS, n_rows)


@jit(inline=True)
def _update_layer(
    work: Workspace,
    order: Indices,
    sparse: SparseRows | None,
    batch: Batch,
    rule: Rule,
    index: int,
    span: tuple[int, int],
    scratch: Floats,
) -> None:
    """Update a span of rows of one layer's matrix."""
    layer, rows, tallies = work.layers[index], Rows(0, batch.length, work.batch_size), work.tallies
    deltas, step = matrix_at(work.deltas, outputs_of(layer, rows)), layer.weight_step
    for block in range(span[0], span[1], BLOCK_ROWS):
        end = min(block + BLOCK_ROWS, span[1])
        stop, out = min(end, layer.weight_rows), matrix_at(scratch, (0, step))
        if sparse is not None and index == 0:
            members = order[batch.position : batch.position + batch.length]
            fill_sparse_gradient(sparse, members, layer, block, stop, deltas, out)
        else:
            inputs = matrix_at(work.values, inputs_of(layer, rows))
            fill_gradient(layer, block, stop, inputs, deltas, batch.length, out)
        if stop < end:
            fill_bias_gradient(layer, deltas, batch.length, out, (stop - block) * step)
        for first in range(block, end, TILE_ROWS):
            strip = first, min(first + TILE_ROWS, end)
            gradients = matrix_at(scratch, ((first - block) * step, step))
            penalty, norm = step_rows(rule, layer, strip, gradients, work.parameters, work.moments)
            at = 2 * (index * tallies.shape[1] + first // TILE_ROWS)
            put(tallies, at, fetch(tallies, at) + batch.importance * penalty)
            put(tallies, at + 1, fetch(tallies, at + 1) + batch.importance * norm)


@jit(compact=True)
def train_batches(
    work: Workspace,
    samples: Samples,
    sparse: SparseRows | None,
    rule: Rule,
    steps: tuple[int, int, int],
    board: Indices,
    member: int,
    patience: int,
) -> None:
    """One thread's part in some batches of `samples`.

    `steps` is the steps taken before these samples, the first batch, and the number of batches.
    """
    (steps_before, first_batch, n_batches), size, n_shares = steps, work.batch_size, len(board) - 1
    mode = flush_denormals()
    for phase in range(2 * n_batches):
        number = first_batch + phase // 2
        batch = _batch_at(samples, steps_before + number + 1, number * size, size, rule.kind)
        if not wait_for(board, phase, patience):
            break
        for turn in range(n_shares):
            share = (member + turn) % n_shares
            if not claim(board, phase, share):
                continue
            scratch = matrix_at(work.scratch, (share * work.scratch.shape[1], 1))
            if phase % 2 == 0:
                start, stop = share_of(batch.length, TILE_ROWS, share, n_shares)
                for first in range(start, stop, CHUNK):
                    rows = Rows(first, min(CHUNK, stop - first), size)
                    _pass_rows(work, samples, sparse, batch, rows, scratch)
            else:
                batch_rule = rule_for_batch(rule, batch.step, batch.scale)
                for index in range(len(work.layers)):
                    span = _span_of(work.layers[index], len(work.parameters), share, n_shares)
                    _update_layer(
                        work, samples.order, sparse, batch, batch_rule, index, span, scratch
                    )
            finish(board)
    restore_denormals(mode)
