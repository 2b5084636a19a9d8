"""Training, many batches to a kernel call.

Each batch has two phases. In the first, threads share out its rows, and take them forward and
back. In the second, they share out the weights, and update them from all the rows. No sum is ever
split between threads, so their number changes no bit.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..runtime import Array, Floats, Indices, jit, map_tasks, thread_count
from ..simd import TILE_ROWS, fetch, flush_denormals, matrix_at, put, restore_denormals, tile_width
from .network import Layout, Network, aligned_zeros, round_up
from .passes import (
    CHUNK,
    Rows,
    Samples,
    gather_inputs,
    inputs_of,
    outputs_of,
    propagate_back,
    score_outputs,
    sum_inputs,
)
from .team import claim, finish, new_board, share_of, wait_for
from .units import activate, drop_out, fill_slopes
from .updates import ADAM, BLOCK_ROWS, SUM, Rule, fill_gradient, rule_for_batch, step_rows

# In nanoseconds: a kernel call, which Ctrl-C waits for; the least work in a batch and in a call
# that is worth another thread; and how long a thread waits beyond the time of a whole batch.
CALL_TIME = 30e6
LEAST_SHARE_OF_BATCH, LEAST_SHARE_OF_CALL = 8e3, 100e3
PATIENCE = 200e3
PAUSE_TIME = 10


class Workspace(NamedTuple):
    layers: Array
    activation: int
    loss: int
    batch_size: int
    dropout: Floats
    """A rate for each hidden layer."""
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
    position: int
    """Where it starts in the order of the samples."""
    length: int
    scale: float
    """Makes its weights add up to 1."""
    importance: int
    """What its mean loss counts for in the running totals."""
    seed: int


@jit(inline=True)
def _batch_at(samples: Samples, position: int, length: int, rule: Rule, seed: int) -> Batch:
    if rule.kind == SUM:
        return Batch(position, length, 1.0, 1, seed)
    total = float(length)
    if len(samples.weights):
        total = 0.0
        for i in range(position, position + length):
            total += fetch(samples.weights, fetch(samples.order, i))
    return Batch(position, length, 1 / total, length, seed)


@jit(inline=True)
def _pass_rows(
    work: Workspace, samples: Samples, batch: Batch, rows: Rows, scratch: Floats
) -> None:
    layers, position = work.layers, batch.position + rows.first
    gather_inputs(
        samples, position, rows.length, matrix_at(work.values, inputs_of(layers[0], rows))
    )
    for index in range(len(layers)):
        layer = layers[index]
        sum_inputs(layer, work.parameters, work.values, rows)
        outputs = matrix_at(work.values, outputs_of(layer, rows))
        deltas = matrix_at(work.deltas, outputs_of(layer, rows))
        if index == len(layers) - 1:
            shape = rows.length, layer.n_units
            score_outputs(
                work.loss, samples, position, shape, batch.scale, outputs, deltas, scratch
            )
            break
        activate(work.activation, outputs, rows.length * layer.step)
        fill_slopes(work.activation, outputs, rows.length * layer.step, deltas)
        rate = fetch(work.dropout, index)
        if rate > 0:
            drop_out(rate, batch.seed + index, position, rows.length, outputs, deltas)
    for row in range(rows.length):
        loss = batch.importance * fetch(scratch, row)
        put(work.losses, rows.first + row, fetch(work.losses, rows.first + row) + loss)
    propagate_back(layers, work.parameters, work.deltas, rows, scratch)


@jit(inline=True)
def _update_layer(
    work: Workspace, index: int, start: int, stop: int, batch: Batch, rule: Rule, scratch: Floats
) -> None:
    layer, rows = work.layers[index], Rows(0, batch.length, work.batch_size)
    inputs = matrix_at(work.values, inputs_of(layer, rows))
    deltas = matrix_at(work.deltas, outputs_of(layer, rows))
    for block in range(start, stop, BLOCK_ROWS):
        end = min(block + BLOCK_ROWS, stop)
        fill_gradient(
            layer, block, end, inputs, deltas, batch.length, matrix_at(scratch, (0, layer.step))
        )
        for first in range(block, end, TILE_ROWS):
            gradients = matrix_at(scratch, ((first - block) * layer.step, layer.step))
            penalty, norm = step_rows(
                rule,
                layer,
                first,
                min(first + TILE_ROWS, end),
                gradients,
                work.parameters,
                work.moments,
            )
            at = 2 * (index * work.tallies.shape[1] + first // TILE_ROWS)
            put(work.tallies, at, fetch(work.tallies, at) + batch.importance * penalty)
            put(work.tallies, at + 1, fetch(work.tallies, at + 1) + batch.importance * norm)


@jit(compact=True)
def _train(
    work: Workspace,
    samples: Samples,
    rule: Rule,
    steps_taken: int,
    seed: int,
    board: Indices,
    member: int,
    patience: int,
) -> None:
    """One thread's part in training on all of `samples.order`."""
    n_samples, size, n_shares = len(samples.order), work.batch_size, len(board) - 1
    mode = flush_denormals()
    for phase in range(2 * ((n_samples + size - 1) // size)):
        position = phase // 2 * size
        batch = _batch_at(samples, position, min(size, n_samples - position), rule, seed)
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
                    _pass_rows(work, samples, batch, rows, scratch)
            else:
                batch_rule = rule_for_batch(rule, steps_taken + phase // 2 + 1, batch.scale)
                for index in range(len(work.layers)):
                    n_rows = work.layers[index].n_inputs + 1
                    start, stop = share_of(n_rows, TILE_ROWS, share, n_shares)
                    _update_layer(work, index, start, stop, batch, batch_rule, scratch)
            finish(board)
    restore_denormals(mode)


def batch_time(layout: Layout, batch_size: int) -> float:
    """Roughly the nanoseconds of one batch on one thread."""
    work = layout.n_parameters * (batch_size + 16) + 16 * layout.values_per_row * batch_size
    return work * layout.dtype.itemsize / 160


class Totals(NamedTuple):
    """Sums over batches, each counted once for every row it has."""

    loss: float
    penalty: float
    squared_gradients: Floats
    """One for each layer."""


class Trainer:
    """Holds the optimiser's state and one batch, and changes `network.parameters` in place."""

    def __init__(
        self, network: Network, kind: int, batch_size: int, dropout: Sequence[float] = ()
    ) -> None:
        layout, activation, loss, parameters = network
        layers, dtype = layout.layers, layout.dtype
        self.batch_size, self.steps_taken = batch_size, 0
        self._batch_time = batch_time(layout, batch_size)
        self._n_shares = _team_size(self._batch_time / LEAST_SHARE_OF_BATCH)
        self.rows_per_call = batch_size * math.ceil(CALL_TIME / self._batch_time)
        self.moments = aligned_zeros((2 if kind == ADAM else 1, layout.n_parameters), dtype)
        values = batch_size * layout.values_per_row
        widest = round_up(int(layers["step"].max()), 16)
        scratch = max(
            widest * max(BLOCK_ROWS, tile_width(dtype)), (1 + 2 * layout.sizes[-1]) * CHUNK
        )
        self._work = Workspace(
            layers,
            activation,
            loss,
            batch_size,
            dropout=np.array(dropout or [0.0] * len(layers), np.float64),
            parameters=parameters,
            moments=self.moments,
            values=aligned_zeros((values,), dtype),
            deltas=aligned_zeros((values,), dtype),
            scratch=aligned_zeros((self._n_shares, scratch), dtype),
            losses=np.zeros(batch_size),
            tallies=np.zeros((len(layers), max(layout.sizes) // TILE_ROWS + 1, 2)),
        )

    def train(self, samples: Samples, rule: Rule, seed: int = 0) -> None:
        """Take a step for each batch of `samples.order`, which has at most `rows_per_call` rows."""
        work, steps = self._work, self.steps_taken
        n_batches = math.ceil(len(samples.order) / work.batch_size)
        n_shares = min(
            self._n_shares, _team_size(n_batches * self._batch_time / LEAST_SHARE_OF_CALL)
        )
        board, patience = new_board(n_shares), int((PATIENCE + self._batch_time) / PAUSE_TIME)
        if n_shares > 1 and steps == 0:  # Compile where Ctrl-C can reach.
            _train(work, samples._replace(order=samples.order[:0]), rule, 0, 0, board, 0, 0)
        map_tasks(
            lambda member: _train(work, samples, rule, steps, seed, board, member, patience),
            n_shares,
        )
        self.steps_taken += n_batches

    def take_totals(self) -> Totals:
        """What has built up since the last call."""
        losses, tallies = self._work.losses, self._work.tallies
        by_layer = tallies.sum(axis=1)
        totals = Totals(float(losses.sum()), float(by_layer[:, 0].sum()), by_layer[:, 1])
        losses.fill(0)
        tallies.fill(0)
        return totals


def _team_size(worthwhile: float) -> int:
    return 1 if worthwhile < 2 else min(thread_count(), int(worthwhile))
