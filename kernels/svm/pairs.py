"""One machine for each pair of classes.

Points are sorted by class. As in LIBSVM, pair (i, j) has class i positive, and keeps its
coefficients for class i's points in row j - 1 of one table, and for class j's in row i.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..runtime import Floats, Indices, jit, map_blocks, map_jobs
from ..simd import copy_transposed, lanes, load, store
from .cache import Rows
from .dual import Dual, empty_dual, intercept_and_gap, new_workspace, optimise, start_dual
from .grams import Gram, Stored, padded
from .working_sets import LARGEST_SET, MOVES_A_CALL, solve


class Classes(NamedTuple):
    rows: Indices
    """The training rows, a class after another."""
    starts: Indices
    """Where each class starts in `rows`, and where the last ends."""
    costs: Floats
    """C for each of `rows`, above zero."""

    def members(self, label: int) -> Indices:
        return self.rows[self.starts[label] : self.starts[label + 1]]


class Machines(NamedTuple):
    coefficients: Floats
    intercepts: Floats
    gaps: Floats
    n_moves: Indices


class Settings(NamedTuple):
    tol: float
    budget: int
    """The most moves for one pair."""
    shrinks: bool
    cache_bytes: float


@jit(inline=True)
def pair_index(i: int, j: int, n_classes: int) -> int:
    return i * (2 * n_classes - i - 3) // 2 + j - 1


@jit
def _begin(classes: Classes, i: int, j: int, dual: Dual) -> None:
    starts, costs = classes.starts, classes.costs
    start_dual(dual, costs[starts[i] : starts[i + 1]], costs[starts[j] : starts[j + 1]])


@jit(compact=True)
def _record(dual: Dual, n_moves: int, starts: Indices, i: int, j: int, machines: Machines) -> None:
    pair, n_first = pair_index(i, j, len(starts) - 1), starts[i + 1] - starts[i]
    machines.intercepts[pair], machines.gaps[pair] = intercept_and_gap(dual)
    machines.n_moves[pair] = n_moves
    for point in range(n_first):
        machines.coefficients[j - 1, starts[i] + point] = dual.coefficients[point]
    for point in range(starts[j + 1] - starts[j]):
        machines.coefficients[i, starts[j] + point] = dual.coefficients[n_first + point]


@jit(compact=True)
def _copy_block(source: Floats, at: int, height: int, width: int, target: Floats, to: int) -> None:
    for row in range(height):
        for column in range(0, width, lanes(source)):
            values = load(source, at + row * source.shape[1] + column, width - column)
            store(target, to + row * target.shape[1] + column, values, width - column)


class Small(NamedTuple):
    """The classes so small that any two fit in one working set."""

    labels: Indices
    starts: Indices
    """Where each one's points start, among those of the small classes alone."""
    within: Floats
    """Each of those points against its own class."""


@jit(compact=True)
def _solve_small_pairs(
    classes: Classes,
    small: Small,
    between: Floats,
    i: int,
    first: int,
    workspace: tuple[Dual, Floats, Floats],
    settings: Settings,
    machines: Machines,
) -> int:
    """Solve small class i against those from `first`, for a call's moves. Return the next class.

    `between` holds class i against all later ones. A pair that needs more than a call's moves is
    left short of its gap.
    """
    (dual, square, diagonal), (labels, starts, within), spent = workspace, small, 0
    n_first, stride = starts[i + 1] - starts[i], square.shape[1]
    _copy_block(within, starts[i] * within.shape[1], n_first, n_first, square, 0)
    for j in range(first, len(labels)):
        if spent > MOVES_A_CALL:
            return j
        n_second, corner = starts[j + 1] - starts[j], starts[j] - starts[i + 1]
        _copy_block(between, corner, n_first, n_second, square, n_first)
        copy_transposed(between, corner, n_first, n_second, square, n_first * stride)
        own = starts[j] * within.shape[1]
        _copy_block(within, own, n_second, n_second, square, n_first * stride + n_first)
        _begin(classes, labels[i], labels[j], dual)
        allowed = min(MOVES_A_CALL, settings.budget)
        n_moves = optimise(dual, square, diagonal, n_first + n_second, settings.tol, allowed)
        _record(dual, n_moves, classes.starts, labels[i], labels[j], machines)
        spent += n_moves + 100
    return len(labels)


def _train_small(
    gram: Gram, classes: Classes, labels: Indices, settings: Settings, machines: Machines
) -> None:
    """Compute each kernel value once, for all the pairs that use it."""
    members = [classes.members(label) for label in labels]
    rows, largest = np.concatenate(members), max(map(len, members))
    starts, positions = np.cumsum([0, *map(len, members)]), np.arange(len(rows))
    small = Small(labels, starts, np.empty((len(rows), padded(largest)), gram.dtype))

    def fill_within(start: int, stop: int) -> None:
        for i in range(start, stop):
            sink = Stored(small.within, positions[starts[i] : starts[i + 1]])
            gram.send(members[i], gram.pack(members[i]), sink)

    def solve_classes(start: int, stop: int) -> None:
        workspace = new_workspace(2 * largest, gram.dtype)
        for i in range(start, stop):
            later, j = rows[starts[i + 1] :], i + 1
            between = np.empty((len(members[i]), padded(len(later))), gram.dtype)
            gram.send(members[i], gram.pack(later), Stored(between, positions))
            while j < len(members):
                j = _solve_small_pairs(classes, small, between, i, j, workspace, settings, machines)

    map_blocks(fill_within, len(members), largest**2 * gram.nanoseconds / 4)
    map_blocks(solve_classes, len(members) - 1, largest * len(rows) * (gram.nanoseconds + 2) / 2)


def train(
    gram: Gram, classes: Classes, settings: Settings, advance: Callable[..., None]
) -> Machines:
    """Solve every pair. A gap above `tol` means that the moves ran out, and NaN an overflow."""
    sizes = np.diff(classes.starts)
    n_pairs = len(sizes) * (len(sizes) - 1) // 2
    machines = Machines(
        np.zeros((len(sizes) - 1, len(classes.rows))),
        np.zeros(n_pairs),
        np.full(n_pairs, np.inf),
        np.zeros(n_pairs, np.int64),
    )
    if len(small := np.flatnonzero(2 * sizes <= LARGEST_SET)) > 1:
        _train_small(gram, classes, small, settings, machines)
    unsolved = np.flatnonzero((machines.gaps > settings.tol) & (machines.n_moves < settings.budget))
    advance(n_pairs - len(unsolved))
    if not len(unsolved):
        return machines
    firsts, seconds = np.triu_indices(len(sizes), 1)

    def solve_pair(index: int) -> None:
        i, j = int(firsts[unsolved[index]]), int(seconds[unsolved[index]])
        points = np.concatenate((classes.members(i), classes.members(j)))
        rows = Rows(gram, points, settings.cache_bytes)
        _begin(classes, i, j, dual := empty_dual(len(rows.points)))
        n_moves = solve(dual, rows, settings.tol, settings.budget, shrinks=settings.shrinks)
        _record(dual, n_moves, classes.starts, i, j, machines)
        advance()

    map_jobs(solve_pair, len(unsolved))
    return machines


def pair_weights(vectors: Any, coefficients: Floats, counts: Indices) -> Floats:
    """Each pair's sum of its vectors times their coefficients."""
    n_classes, stops = len(counts), np.cumsum(counts)
    shares = np.empty((n_classes, n_classes - 1, vectors.shape[1]))
    for own, members in enumerate(map(slice, stops - counts, stops, strict=True)):
        shares[own] = coefficients[:, members] @ vectors[members]
    firsts, seconds = np.triu_indices(n_classes, 1)
    return np.asarray(shares[firsts, seconds - 1] + shares[seconds, firsts])
