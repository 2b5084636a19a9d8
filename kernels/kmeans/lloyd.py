"""Lloyd's algorithm: assign each point to its nearest centre, move each centre to its mean."""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..distances import SquaredEuclidean, pairwise
from ..runtime import Floats, Indices, map_blocks, readonly
from .assign import Assigner
from .centres import Points, prepare_points
from .means import clear_sums, empty_sums, fill_means, squared_errors, transfer, transfer_all

# For fewer rows than this, setting up an `Assigner` takes longer than a matrix of distances.
FEW_ROWS = 24


class Clustering(NamedTuple):
    centres: Floats
    """float64, holding values of the points' dtype."""
    labels: Indices
    inertia: float
    n_iter: int
    shift: float
    """The summed squared move of the centres in the last step, or 0 once no label changes."""


class Lloyd(NamedTuple):
    """A k-means problem, ready to be solved from any start."""

    points: Points
    weights: Floats
    """Positive."""
    max_iter: int
    tolerance: float
    """Stop once the summed squared move of the centres is no more than this."""
    is_spherical: bool
    """Whether centres are kept at unit length."""
    report: Callable[[], None]
    """Called after each step."""

    def run(self, start: Floats) -> Clustering:
        run, n_iter, shift = _Run(self.points, self.weights, start), 0, math.inf
        while n_iter < self.max_iter and shift > self.tolerance:
            has_changed = run.assign_and_average()
            if self.is_spherical:
                run.normalise_means()
            shift, n_iter = run.move(run.means) * has_changed, n_iter + 1
            self.report()
        # The labels must be those of the centres as the model will hold them.
        if self.points.exact.dtype == np.float32:
            run.assign()
            run.move(run.centres.astype(np.float32).astype(np.float64))
        inertia = np.einsum(
            "i,i->", self.weights, squared_errors(self.points.exact, run.centres, run.assign())
        )
        return Clustering(run.centres, run.labels, float(inertia), n_iter, shift)


class _Run(Assigner):
    """An assigner that also keeps the mean of each cluster."""

    def __init__(self, points: Points, weights: Floats, start: Floats) -> None:
        super().__init__(points, start)
        self.means, self._sums = self.centres.copy(), empty_sums(weights, *start.shape)
        clear_sums(self._sums, self.means)

    def assign_and_average(self) -> bool:
        """Update the labels and the means, and return whether any label changed."""
        X, sums, length = self.points.exact, self._sums, self._sums.block_length

        def step(start: int, stop: int) -> tuple[int, int]:
            n_queued = self.assign_rows(start * length, min(stop * length, len(X)))
            return n_queued, transfer(X, self.labels, sums, start, stop)

        counts = map_blocks(step, len(sums.gaps), length * self.nanoseconds_a_row())
        self.n_queued, n_moved = map(sum, zip(*counts, strict=True))
        is_stale, has_empty = self._average()
        if is_stale:
            has_empty = self._recount()
        if has_empty and self._refill_empty_clusters():
            self._recount()
            return True
        return bool(n_moved)

    def normalise_means(self) -> None:
        """A mean of zero has no direction, so that centre stays where it was."""
        lengths = np.sqrt(np.einsum("ij,ij->i", self.means, self.means))[:, None]
        self.means = np.divide(self.means, lengths, out=self.centres.copy(), where=lengths > 0)

    def _average(self) -> tuple[bool, bool]:
        return fill_means(self._sums, self.centres, self.points.ball.radius, self.means)

    def _recount(self) -> bool:
        """Sum every point afresh around the present means. Return whether any cluster is empty."""
        clear_sums(self._sums, self.means)
        transfer_all(self.points.exact, self.labels, self._sums)
        return self._average()[1]

    def _refill_empty_clusters(self) -> bool:
        """Give each the point farthest from its centre, as long as any is not on its centre."""
        empty = np.flatnonzero(self._sums.masses[:, :, 0].sum(axis=0) <= 0)
        errors = squared_errors(self.points.exact, self.centres, self.labels)
        farthest = np.argpartition(errors, -len(empty))[-len(empty) :]
        farthest = farthest[np.lexsort((farthest, -errors[farthest]))]
        farthest = farthest[errors[farthest] > 0]
        refilled = empty[: len(farthest)]
        self.labels[farthest], self.slacks[farthest] = refilled, 0
        self.means[refilled] = self.points.exact[farthest]
        return len(farthest) > 0


def best_of(runs: Iterable[Clustering]) -> Clustering:
    """The first of least inertia. The same clusters in another order differ only by rounding."""
    return reduce(lambda best, run: run if run.inertia < best.inertia * (1 - 1e-12) else best, runs)


def nearest_centres(X: Floats, centres: Floats) -> Indices:
    """Each row's label, for float64 centres. Ties go to the lowest."""
    (n, depth), k = X.shape, len(centres)
    if n < FEW_ROWS:
        pairwise(
            SquaredEuclidean(),
            readonly(X.astype(np.float64)),
            readonly(centres),
            totals := np.empty((n, k)),
        )
        return np.asarray(totals.argmin(axis=1), np.int32)
    step, filtered = max(4096, (1 << 25) // depth), n >= 500 and k * (depth + 4) > 600 + 30 * depth
    batches = (
        prepare_points(X[first : first + step], filtered=filtered) for first in range(0, n, step)
    )
    return np.concatenate([Assigner(points, centres).assign() for points in batches])
