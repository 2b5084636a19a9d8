"""The driver of the training kernel: its memory, and how many threads it gets."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..runtime import Floats, map_tasks, thread_count
from ..simd import TILE_ROWS, tile_width
from .network import Layout, Network, aligned_zeros, round_up
from .passes import CHUNK, Samples
from .sparse import Inputs, SparseRows, count_terms, dense_and_sparse
from .team import new_board
from .training import Workspace, train_batches
from .units import hidden_units
from .updates import ADAM, BLOCK_ROWS, Rule

# All in nanoseconds.
CALL_TIME = 30e6  # Ctrl-C waits for this.
LEAST_CALL_TO_SHARE = 150e3
LEAST_SHARE, SURE_SHARE = (
    5e3,
    200e3,
)  # Below the first a thread never pays; above the second, always.
TRIAL_TIME = 300e3
PATIENCE = 300e3  # With the time of a batch, this is what a team's threads may wait between them.
PAUSE_TIME = 10

TRIALS_APART = 40


def estimate_batch_time(layout: Layout, X: Inputs, batch_size: int) -> float:
    """Roughly the nanoseconds of one batch on one thread."""
    per_row = count_terms(layout, X) + 16 * layout.outputs_per_row
    work = batch_size * per_row + 16 * layout.n_parameters
    return work * layout.dtype.itemsize / 220


class TeamSizer:
    """Picks the number of threads by the clock, which it may because that changes no bit.

    Sharing a small batch pays between cores with a common cache, and costs between cores without
    one. A virtual machine moves between the two, so now and then a few batches try another size.
    """

    def __init__(self, batch_time: float) -> None:
        worthwhile = int(batch_time / LEAST_SHARE)
        self.most = min(thread_count(), worthwhile) if worthwhile > 1 else 1
        halvings = (self.most >> shift for shift in range(1, self.most.bit_length()))
        sizes = [self.most, *(size for size in halvings if batch_time / size < SURE_SHARE)]
        self._pace = dict.fromkeys(sizes, math.inf) | {self.most: 0.0}  # Stalest first.
        self._trial_length = max(4, int(TRIAL_TIME / batch_time))
        self._until_trial = 4 * self._trial_length

    def choose(self, n_batches: int) -> tuple[int, int]:
        """A team size, and how many of the batches to give it."""
        best = self._best()
        if len(self._pace) == 1:
            return best, n_batches
        if self._until_trial > 0:
            return best, min(n_batches, max(self._until_trial, 2 * self._trial_length))
        self._until_trial = TRIALS_APART * self._trial_length
        return next(size for size in self._pace if size != best), min(n_batches, self._trial_length)

    def record(self, size: int, n_batches: int, seconds: float) -> None:
        self._until_trial -= n_batches
        if 2 * n_batches >= self._trial_length:  # Fewer would mostly time the waking of threads.
            was_best = self._best()
            del self._pace[size]
            self._pace[size] = seconds / n_batches
            if size == self._best() != was_best and math.inf in self._pace.values():
                self._until_trial = 0  # Fewer threads were better, so try fewer still.

    def _best(self) -> int:
        return min(self._pace, key=self._pace.__getitem__)


class Totals(NamedTuple):
    """Sums over batches, each counted once for every row it has."""

    loss: float
    penalty: float
    squared_gradients: Floats
    """One for each layer."""


class Trainer:
    """Holds the optimiser's state and one batch, and changes `network.parameters` in place.

    `X` shows what the inputs will be like: dense, or how sparse.
    """

    def __init__(
        self,
        network: Network,
        X: Inputs,
        kind: int,
        batch_size: int,
        dropout: Sequence[float] = (),
        seed: int = 0,
    ) -> None:
        layout, activation, loss, parameters = network
        layers, dtype = layout.layers, layout.dtype
        self.batch_size, self.steps_taken = batch_size, 0
        self._batch_time = estimate_batch_time(layout, X, batch_size)
        self._sizer = TeamSizer(self._batch_time)
        self.rows_per_call = batch_size * math.ceil(CALL_TIME / self._batch_time)
        self.moments = aligned_zeros((2 if kind == ADAM else 1, layout.n_parameters), dtype)
        per_row = layout.outputs_per_row if isinstance(X, SparseRows) else layout.values_per_row
        self._work = Workspace(
            layers,
            hidden_units(activation, any(dropout)),
            loss,
            batch_size,
            dropout=np.array([*dropout] + [0.0] * (len(layers) - len(dropout))),
            seed=seed,
            parameters=parameters,
            moments=self.moments,
            values=aligned_zeros((batch_size * per_row,), dtype),
            deltas=aligned_zeros((batch_size * layout.outputs_per_row,), dtype),
            scratch=aligned_zeros((self._sizer.most, _scratch_length(layout)), dtype),
            losses=np.zeros(batch_size),
            tallies=np.zeros((len(layers), max(layout.sizes) // TILE_ROWS + 1, 2)),
        )

    def train(self, samples: Samples, rule: Rule) -> None:
        """Take a step for each batch of `samples.order`, which has at most `rows_per_call` rows."""
        done, n_batches = 0, math.ceil(len(samples.order) / self.batch_size)
        if self._sizer.most == 1 or n_batches * self._batch_time < LEAST_CALL_TO_SHARE:
            self._run(samples, rule, 0, done := n_batches, 1)
        elif self.steps_taken == 0:
            self._run(samples, rule, 0, 0, 1)  # Compile where Ctrl-C can reach.
        while done < n_batches:
            size, count = self._sizer.choose(n_batches - done)
            start = time.perf_counter()
            self._run(samples, rule, done, count, size)
            self._sizer.record(size, count, time.perf_counter() - start)
            done += count
        self.steps_taken += n_batches

    def _run(self, samples: Samples, rule: Rule, first: int, count: int, n_threads: int) -> None:
        board, steps = new_board(n_threads), (self.steps_taken, first, count)
        patience = int((PATIENCE + self._batch_time) / n_threads / PAUSE_TIME)
        dense, sparse = dense_and_sparse(samples.X)
        work, samples = self._work, Samples(dense, *samples[1:])
        map_tasks(
            lambda member: train_batches(
                work, samples, sparse, rule, steps, board, member, patience
            ),
            n_threads,
        )

    @np.errstate(over="ignore", invalid="ignore")  # The caller reports divergence.
    def take_totals(self) -> Totals:
        """What has built up since the last call."""
        losses, tallies = self._work.losses, self._work.tallies
        penalties, squared_gradients = tallies.sum(axis=1).T
        totals = Totals(float(losses.sum()), sum(penalties.tolist()), squared_gradients)
        losses.fill(0)
        tallies.fill(0)
        return totals


def _scratch_length(layout: Layout) -> int:
    """Room for a block of gradients, a panel of turned weights, or scores and their targets."""
    layers = layout.layers
    gradients = np.minimum(BLOCK_ROWS, layers["weight_rows"] + 1) * layers["weight_step"]
    panel = max(layout.sizes[1:]) * tile_width(layout.dtype)
    return round_up(max(*gradients.tolist(), panel, (1 + 2 * layout.sizes[-1]) * CHUNK), 32)
