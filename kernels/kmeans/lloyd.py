"""Lloyd's algorithm: assign each point to its nearest centre, move each centre to its mean."""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..distances import RADIUS, Ball, Rounded, empty_rounded, fit_ball, round_rows
from ..runtime import Floats, Indices, aligned_empty, jit, map_blocks, readonly
from ..simd import TILE_ROWS, bitmask, fma, lane_sum, lanes, load, splat, store
from .assign import Assignment, Centres, Points, assign
from .means import Sums, squared_errors, transfer

# Subtracting leaves rounding behind. Past this ratio to what remains, sums are made afresh.
MOST_TURNOVER = 1e3


class Clustering(NamedTuple):
    centres: Floats
    """float64, holding values of the points' dtype."""
    labels: Indices
    inertia: float
    n_iter: int
    shift: float
    """The summed squared move of the centres in the last step, or 0 once no label changes."""


def prepare_points(X: Floats, *, filtered: bool) -> Points:
    """`X`, and if `filtered` its copy in 16-bit integers."""
    n, depth = X.shape
    if not filtered:
        ball = Ball(readonly(np.zeros(depth)), readonly(np.ones(depth)), RADIUS)
        return Points(X, ball, np.empty((0, 0), np.int32), np.empty(0), 0.0)
    ball, rounded = fit_ball(X, readonly(np.ones(depth))), empty_rounded(n, depth)
    map_blocks(lambda start, stop: round_rows(X, ball, 1.0, rounded, start, stop), n, 6 + depth / 3)
    rounded.squared_norms[rounded.overshoots > 0] = np.nan
    error = float(rounded.errors.max())
    return Points(X, ball, rounded.coordinates.view(np.int32), rounded.squared_norms, error)


@jit
def _move_centres(targets: Floats, centres: Centres, unit: float) -> float:
    """Copy in the new positions, set the drifts, and return the summed squared move."""
    (k, depth), total, largest, runner_up = (len(targets), centres.exact.shape[1]), 0.0, 0.0, 0.0
    for centre in range(k):
        squares = splat(targets, 0)
        for at in range(0, depth, lanes(targets)):
            target = load(targets, centre * targets.shape[1] + at, depth - at)
            gap = target - load(centres.exact, centre * depth + at, depth - at)
            squares = fma(gap, gap, squares)
            store(centres.exact, centre * depth + at, target, depth - at)
        total += lane_sum(squares)
        centres.errors[centre] = move = math.sqrt(lane_sum(squares)) * unit
        largest, runner_up = max(largest, move), max(runner_up, min(largest, move))
    for centre in range(k):
        move = centres.errors[centre]
        centres.drifts[centre] = (move + (runner_up if move == largest else largest)) * (1 + 1e-6)
    return total


@jit
def _describe_rounded(rounded: Rounded, centres: Centres, k: int) -> None:
    for centre in range(k):
        centres.rounded_offsets[centre] = rounded.squared_norms[centre] / 2
        centres.errors[centre] = rounded.errors[centre] + rounded.overshoots[centre]


class Assigner:
    """The labels of fixed points under k centres that move."""

    def __init__(self, points: Points, centres: Floats) -> None:
        n, (self.k, depth) = len(points.exact), centres.shape
        padded = self.k + -self.k % TILE_ROWS
        self.points, self._rounded = points, empty_rounded(padded, depth)
        self._rounded.coordinates.fill(0)
        self._centres = Centres(
            exact=np.zeros((padded, depth)),
            exact_offsets=np.where(np.arange(padded + 1) < self.k, 0, np.inf),
            rounded=self._rounded.coordinates.view(np.int32),
            rounded_offsets=np.full(padded + 1, np.iinfo(np.int32).max, np.int32),
            errors=np.empty(self.k),
            drifts=np.empty(self.k, np.float32),
        )
        self.centres = readonly(self._centres.exact[: self.k])
        self.labels, self.slacks = np.zeros(n, np.int32), np.zeros(n, np.float32)
        self._state = Assignment(self.labels, self.slacks, np.empty(n, np.int32))
        self._share_queued = 1.0
        self.move(centres)

    def move(self, targets: Floats) -> float:
        """Move the centres, and return their summed squared move. `assign` must come next."""
        shift = _move_centres(targets, self._centres, RADIUS / self.points.ball.radius)
        if len(self.points.rounded):
            round_rows(self.centres, self.points.ball, -1.0, self._rounded, 0, self.k)
            _describe_rounded(self._rounded, self._centres, self.k)
        return shift

    def assign(self) -> Indices:
        self._share_queued = assign(self.points, self._centres, self._state, self._share_queued)
        return self.labels

    def errors(self) -> Floats:
        return squared_errors(self.points.exact, self.centres, self.labels)


@jit
def _fill_means(sums: Sums, centres: Floats, reach: float, means: Floats) -> tuple[bool, bool]:
    """Return whether any sum has grown inaccurate, and whether any cluster is empty."""
    (k, depth), is_stale, has_empty = centres.shape, False, False
    for cluster in range(k):
        mass, departed = sums.masses[cluster, 0], sums.masses[cluster, 1]
        is_stale |= departed > MOST_TURNOVER * mass
        has_empty |= mass <= 0
        for at in range(0, depth, lanes(means)):
            here = cluster * means.shape[1] + at
            if mass > 0:
                step = load(sums.gaps, here) / mass
                is_stale |= bitmask(abs(step) > MOST_TURNOVER * reach) != 0
                store(means, here, load(sums.anchors, here) + step)
            else:
                store(means, here, load(centres, cluster * depth + at, depth - at))
    return is_stale, has_empty


class _Means:
    """The mean of each of an assigner's clusters."""

    def __init__(self, assigner: Assigner, weights: Floats) -> None:
        k, depth = assigner.centres.shape
        self._assigner, self._weights = assigner, weights
        anchors, gaps, self._means = aligned_empty((3, k, depth + -depth % 8), np.float64)
        self._sums = Sums(anchors, gaps, np.empty((k, 2)))
        self._counted = np.empty(len(weights), np.int32)
        self._restart(assigner.centres)

    def _restart(self, anchors: Floats) -> None:
        depth = self._assigner.centres.shape[1]
        self._sums.anchors[:, :depth], self._sums.anchors[:, depth:] = anchors[:, :depth], 0
        self._sums.gaps.fill(0)
        self._sums.masses.fill(0)
        self._counted.fill(-1)
        self._n_moved = len(self._counted)

    def _count(self) -> tuple[bool, bool]:
        points, labels = self._assigner.points, self._assigner.labels
        self._n_moved = transfer(
            points.exact, self._weights, self._counted, labels, self._sums, self._n_moved
        )
        self._counted[:] = labels
        return _fill_means(self._sums, self._assigner.centres, points.ball.radius, self._means)

    def update(self) -> tuple[Floats, bool]:
        """The means, padded on the right, and whether any label changed since the last call."""
        is_stale, has_empty = self._count()
        has_changed = self._n_moved > 0
        if is_stale:
            self._restart(self._means)
            _, has_empty = self._count()
        if has_empty and self._refill_empty_clusters():
            self._restart(self._means)
            self._count()
            has_changed = True
        return self._means, has_changed

    def _refill_empty_clusters(self) -> bool:
        """Give each the point farthest from its centre, as long as any is not on its centre."""
        empty, errors = np.flatnonzero(self._sums.masses[:, 0] <= 0), self._assigner.errors()
        farthest = np.argpartition(errors, -len(empty))[-len(empty) :]
        farthest = farthest[np.lexsort((farthest, -errors[farthest]))]
        farthest = farthest[errors[farthest] > 0]
        refilled, X = empty[: len(farthest)], self._assigner.points.exact
        self._assigner.labels[farthest], self._assigner.slacks[farthest] = refilled, 0
        self._means[refilled, : X.shape[1]] = X[farthest]
        return len(farthest) > 0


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
        assigner = Assigner(self.points, np.array(start, np.float64))
        means, n_iter, shift = _Means(assigner, self.weights), 0, math.inf
        while n_iter < self.max_iter and shift > self.tolerance:
            assigner.assign()
            targets, has_changed = means.update()
            shift = assigner.move(
                _at_unit_length(targets, assigner) if self.is_spherical else targets
            )
            shift, n_iter = shift * has_changed, n_iter + 1
            self.report()
        # The labels must be those of the centres as the model will hold them.
        assigner.assign()
        if self.points.exact.dtype == np.float32:
            assigner.move(assigner.centres.astype(np.float32).astype(np.float64))
            assigner.assign()
        inertia = float(np.einsum("i,i->", self.weights, assigner.errors()))
        return Clustering(assigner.centres, assigner.labels, inertia, n_iter, shift)


def best_of(runs: Iterable[Clustering]) -> Clustering:
    """The first of least inertia. The same clusters in another order differ only by rounding."""
    return reduce(lambda best, run: run if run.inertia < best.inertia * (1 - 1e-12) else best, runs)


def _at_unit_length(means: Floats, assigner: Assigner) -> Floats:
    """A mean of zero has no direction, so that centre stays where it was."""
    means = means[:, : assigner.centres.shape[1]]
    lengths = np.sqrt(np.einsum("ij,ij->i", means, means))[:, None]
    units = assigner.centres.copy()
    np.divide(means, lengths, out=units, where=lengths > 0)
    return units


def mean_variance(X: Floats, weights: Floats) -> float:
    """The weighted variance of the columns, averaged: the scale of the stopping tolerance."""
    (n, depth), labels = X.shape, np.zeros(len(X), np.int32)
    anchors, gaps = np.zeros((2, 1, depth + -depth % 8))
    anchors[0, :depth] = X[0]
    sums = Sums(anchors, gaps, np.zeros((1, 2)))
    transfer(X, weights, labels - 1, labels, sums, n)
    mean = readonly((anchors + gaps / sums.masses[0, 0])[:, :depth].copy())
    total = np.einsum("i,i->", weights, squared_errors(X, mean, labels))
    return float(total / sums.masses[0, 0] / depth)


def nearest_centres(X: Floats, centres: Floats) -> Indices:
    """Each row's label. Ties go to the lowest."""
    (n, depth), k = X.shape, len(centres)
    step, filtered = max(4096, (1 << 25) // depth), n >= 500 and k * (depth + 4) > 600 + 30 * depth
    targets = np.array(centres, np.float64)
    batches = (
        prepare_points(X[first : first + step], filtered=filtered) for first in range(0, n, step)
    )
    return np.concatenate([Assigner(points, targets).assign() for points in batches])
