"""Lloyd's algorithm: assign each point to its nearest centre, move each centre to its mean."""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from ..distances import pairwise
from ..runtime import Floats, Indices, map_blocks, readonly
from .assign import SQUARES, Assigner
from .centres import Points, prepare_points
from .means import clear_sums, empty_sums, fill_means, squared_errors, transfer, transfer_all
from .picks import Picks, pick

# For fewer rows than this, setting up an `Assigner` takes longer than a matrix of distances.
FEW_ROWS = 24


class Clustering(NamedTuple):
    centres: Floats
    """float64, holding values of the points' dtype."""
    labels: Indices
    inertia: float
    n_iter: int
    shift: float
    """The summed squared move of the centres in the last step."""


class Means(NamedTuple):
    masses: Floats
    """(clusters, 1). Where it is not positive, the mean is the cluster's centre."""
    means: Floats

    def merged(self, other: Means) -> Means:
        masses = self.masses + other.masses
        between = self.means + (other.means - self.means) * (
            other.masses / np.where(masses > 0, masses, 1)
        )
        return Means(masses, np.where(self.masses > 0, between, other.means))


class Steps(Protocol):
    """What Lloyd's algorithm asks of the points, wherever they are."""

    centres: Floats

    def move(self, targets: Floats) -> float:
        """Move the centres, and return their summed squared move."""

    def average(self) -> Means:
        """Give each point to its nearest centre."""

    def farthest(self, count: int) -> Picks:
        """The points that are farthest from their centres."""

    def relabel(self, picks: Picks, clusters: Indices) -> Means:
        """As `average`, except that each picked point joins the matching cluster."""

    def settle(self) -> tuple[Indices, float]:
        """The labels and the inertia."""


class Rules(NamedTuple):
    max_iter: int
    tolerance: float
    """Stop once the summed squared move of the centres is no more than this."""
    is_spherical: bool = False
    """Whether centres are kept at unit length."""
    report: Callable[[], None] = lambda: None
    """Called after each step."""


def iterate(steps: Steps, rules: Rules, dtype: DTypeLike) -> Clustering:
    n_iter, shift = 0, math.inf
    while n_iter < rules.max_iter and shift > rules.tolerance:
        masses, means = steps.average()
        if masses.min() <= 0:  # An empty cluster takes a far point, if any is off its centre.
            empty = np.flatnonzero(masses <= 0)
            if len((picks := steps.farthest(len(empty))).rows):
                masses, means = steps.relabel(picks, empty[: len(picks.rows)])
        if rules.is_spherical:  # A mean of zero has no direction, so its centre stays.
            lengths = np.sqrt(np.einsum("ij,ij->i", means, means))[:, None]
            means = np.divide(means, lengths, out=steps.centres.copy(), where=lengths > 0)
        shift, n_iter = steps.move(means), n_iter + 1
        rules.report()
    # The labels must be those of the centres as the model will hold them.
    if dtype == np.float32:
        steps.move(steps.centres.astype(np.float32).astype(np.float64))
    return Clustering(steps.centres, *steps.settle(), n_iter, shift)


class Lloyd(NamedTuple):
    """A k-means problem in memory, ready to be solved from any start."""

    points: Points
    weights: Floats
    """Positive."""
    rules: Rules

    def run(self, start: Floats) -> Clustering:
        steps = Run(self.points, self.weights, start, anchors=start)
        return iterate(steps, self.rules, self.points.exact.dtype)


class Run(Assigner):
    """The steps, on rows in memory that are numbered from `first_row`.

    Sums are measured from `anchors`, so the means keep every bit while no label changes.
    """

    def __init__(
        self, points: Points, weights: Floats, centres: Floats, anchors: Floats, first_row: int = 0
    ) -> None:
        super().__init__(points, centres)
        self._first_row, self._sums = first_row, empty_sums(weights, *centres.shape)
        clear_sums(self._sums, anchors)

    def average(self) -> Means:
        X, sums, length = self.points.exact, self._sums, self._sums.block_length

        def step(start: int, stop: int) -> int:
            n_queued = self.assign_rows(start * length, min(stop * length, len(X)))
            transfer(X, self.labels, sums, start, stop)
            return n_queued

        self.count_pass(map_blocks(step, len(sums.gaps), length * self.nanoseconds_a_row()))
        found, is_stale = self._means()
        return self._recount(found.means) if is_stale else found

    def farthest(self, count: int) -> Picks:
        return pick(self.points.exact, self._errors(), count, self._first_row)

    def relabel(self, picks: Picks, clusters: Indices) -> Means:
        anchors, rows = self.average().means, picks.rows - self._first_row
        is_here = (rows >= 0) & (rows < len(self.labels))
        self.labels[rows[is_here]], self.slacks[rows[is_here]] = clusters[is_here], 0
        anchors[clusters] = picks.points
        return self._recount(anchors)

    def settle(self) -> tuple[Indices, float]:
        return self.labels, float(np.einsum("i,i->", self._sums.weights, self._errors()))

    def _errors(self) -> Floats:
        return squared_errors(self.points.exact, self.centres, self.assign())

    def _means(self) -> tuple[Means, bool]:
        found = Means(np.empty((len(self.centres), 1)), np.empty(self.centres.shape))
        return found, fill_means(self._sums, self.centres, self.points.ball.radius, *found)

    def _recount(self, anchors: Floats) -> Means:
        """Sum every point afresh."""
        clear_sums(self._sums, anchors)
        transfer_all(self.points.exact, self.labels, self._sums)
        return self._means()[0]


def best_of(runs: Iterable[Clustering]) -> Clustering:
    """The first of least inertia. The same clusters in another order differ only by rounding."""
    return reduce(lambda best, run: run if run.inertia < best.inertia * (1 - 1e-12) else best, runs)


def nearest_centres(X: Floats, centres: Floats) -> Indices:
    """Each row's label, for float64 centres. Ties go to the lowest."""
    (n, depth), k = X.shape, len(centres)
    if n < FEW_ROWS:
        rows, totals = X.astype(np.float64, copy=False), np.empty((n, k))
        pairwise(SQUARES, readonly(rows), readonly(centres), totals)
        return np.asarray(totals.argmin(axis=1), np.int32)
    step, filtered = max(4096, (1 << 25) // depth), n >= 500 and k * (depth + 4) > 600 + 30 * depth
    batches = (
        prepare_points(X[first : first + step], filtered=filtered) for first in range(0, n, step)
    )
    return np.concatenate([Assigner(points, centres).assign() for points in batches])
