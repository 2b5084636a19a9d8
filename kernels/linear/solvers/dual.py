"""The dual of a two-class linear support vector machine: a quadratic with one variable for a row.

Coordinate descent, which sets aside rows that have settled, is quickest where rows are nearly
orthogonal, as in text. Elsewhere it soon finds which rows lie near the margin and then crawls, so
those rows are solved for together, from the matrix of their products.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...runtime import Array, Floats, Indices, jit, map_blocks, serial_blas
from ...simd import fetch, prefetch
from .coordinates import LARGEST_FACTOR, State, descend
from .penalties import Penalty
from .row_products import row_products
from .rows import AHEAD, Rows, padded_vectors, shuffle

WORK_PER_CALL = 2e7  # Dense values.
FEWEST_NEW, MOST_SWEEPS = 64, 300


class Dual(NamedTuple):
    """Minimises ½|w|² + ½ b² / one + Σ costs · loss, where w = Σ duals · signs · x."""

    signs: Floats
    costs: Floats
    is_squared: bool
    one: float
    """The square of the intercept's constant column."""
    duals: Floats
    squares: Floats
    """Of each row, once it has been needed."""
    coefs: Floats
    intercept: Floats


@jit(compact=True)
def _visit(
    rows: Rows, dual: Dual, order: Indices, span: tuple[int, int, int], bounds: Floats
) -> int:
    """Update `order[start:stop]`, and move those that stay active to follow the `kept` before them.

    `bounds` has the least and the largest projected gradient: of the last epoch, then of this one.
    A row leaves if its dual is at a limit, and pushed against it harder than any was pulled.
    """
    (signs, costs, is_squared, one, duals, squares, coefs, intercept), (kept, start, stop) = (
        dual,
        span,
    )
    for position in range(start, stop):
        upcoming = fetch(order, min(position + AHEAD, stop - 1))
        rows.prefetch_row(upcoming)
        for array in (signs, costs, duals, squares):
            prefetch(array, upcoming)
        row = order[position]
        sign, before = signs[row], duals[row]
        ridge, limit = (0.5 / costs[row], math.inf) if is_squared else (0.0, costs[row])
        slope = sign * (rows.row_product(row, coefs) + intercept[0]) - 1 + ridge * before
        if (before == 0 and slope > bounds[1]) or (before == limit and slope < bounds[0]):
            continue
        order[position], order[kept], kept = order[kept], row, kept + 1
        if (before == 0 and slope >= 0) or (before == limit and slope <= 0) or slope == 0:
            continue
        bounds[2], bounds[3] = min(bounds[2], slope), max(bounds[3], slope)
        if squares[row] < 0:
            squares[row] = rows.row_square(row) + one
        duals[row] = min(max(before - slope / (squares[row] + ridge), 0.0), limit)
        change = (duals[row] - before) * sign
        rows.add_row_to(row, change, coefs)
        intercept[0] += change * one
    return kept


@jit(compact=True)
def _run(
    rows: Rows,
    dual: Dual,
    order: Indices,
    stream: Array,
    counts: Indices,
    bounds: Floats,
    tol: float,
    n_steps: int,
) -> bool:
    """Take about `n_steps`, and say whether all rows are within `tol` of optimal."""
    while n_steps > 0:
        kept, start, n_active = counts[0], counts[1], counts[2]
        stop = min(n_active, start + n_steps)
        shuffle(stream, order[start:n_active], stop - start)
        counts[0], counts[1] = _visit(rows, dual, order, (kept, start, stop), bounds), stop
        n_steps -= stop - start + 1
        if stop < n_active:
            continue
        is_settled = bounds[3] - bounds[2] <= tol
        if is_settled and n_active == len(order) and bounds[1] == math.inf:
            return True
        counts[0], counts[1], counts[2] = 0, 0, len(order) if is_settled else counts[0]
        bounds[0] = bounds[2] if bounds[2] < 0 and not is_settled else -math.inf
        bounds[1] = bounds[3] if bounds[3] > 0 and not is_settled else math.inf
        bounds[2] = bounds[3] = 0
    return False


@jit(compact=True)
def _fill_shortfalls(rows: Rows, dual: Dual, start: int, stop: int, out: Floats) -> None:
    for row in range(start, stop):
        out[row] = 1 - dual.signs[row] * (rows.row_product(row, dual.coefs) + dual.intercept[0])


class DualSolver:
    """`rows` is `as_rows(X)`, and the rest is as in `Dual`."""

    def __init__(
        self,
        X: Any,
        rows: tuple[Rows, float],
        signs: Floats,
        costs: Floats,
        is_squared: bool,
        one: float,
    ) -> None:
        self._X, (self._rows, self._row_size), n_rows = X, rows, len(signs)
        vectors = np.zeros(n_rows), np.full(n_rows, -1.0), padded_vectors(1, X.shape[1])[0]
        self._dual, self._order = (
            Dual(signs, costs, is_squared, one, *vectors, np.zeros(1)),
            np.flatnonzero(costs),
        )
        counts, bounds = np.array([0, 0, len(self._order)]), np.array([-np.inf, np.inf, 0, 0])
        self._state = np.zeros(1, "u8"), counts, bounds
        self._ridges = 0.5 * is_squared / np.where(costs > 0, costs, np.inf)
        self._limits = np.where(costs > 0, np.inf, 0) if is_squared else costs

    def coefs(self) -> Floats:
        return np.append(self._dual.coefs[: self._X.shape[1]], self._dual.intercept)[None]

    def descend(self, n_epochs: int, tol: float) -> None:
        """Do the work of so many full epochs, or stop once no projected gradient is above `tol`."""
        budget = n_epochs * len(self._order)
        n_calls = math.ceil(budget * (40 + self._row_size) / WORK_PER_CALL)
        for _ in range(n_calls):
            if _run(self._rows, self._dual, self._order, *self._state, tol, budget // n_calls + 1):
                self._state[1][:2] = 0
                return

    def assess(self) -> tuple[float, float]:
        """The duality gap, and the objective."""
        dual, shortfalls = self._dual, np.empty(len(self._limits))
        map_blocks(
            lambda start, stop: _fill_shortfalls(self._rows, dual, start, stop, shortfalls),
            len(shortfalls),
            2 + self._row_size / 4,
        )
        losses = np.maximum(shortfalls, 0)
        loss = float((dual.costs * losses * (losses if dual.is_squared else 1)).sum())
        self._pulls = shortfalls - self._ridges * dual.duals
        gap = loss - float((dual.duals * (shortfalls + self._pulls)).sum()) / 2
        return max(gap, 0.0), loss + float((dual.duals * (1 - shortfalls)).sum()) / 2

    def _is_free(self) -> Array:
        return np.asarray((self._dual.duals > 0) & (self._dual.duals < self._limits))

    def count_free(self) -> int:
        return int(np.count_nonzero(self._is_free()))

    def can_solve_together(self) -> bool:
        n_free = self.count_free()
        # A sparse product is slow, so it must be over few rows.
        return n_free <= (
            LARGEST_FACTOR if isinstance(self._X, np.ndarray) else LARGEST_FACTOR // 3
        )

    def solve_together(self, aim: float) -> bool:
        """After `assess`: solve for the free rows and the most misplaced. Say if `aim` is met."""
        dual, is_chosen = self._dual, self._is_free()
        excess = np.where(dual.duals > 0, -self._pulls, self._pulls) * (dual.costs > 0)
        new, n_new = (
            np.flatnonzero((excess > 0) & ~is_chosen),
            max(FEWEST_NEW, self.count_free() // 2),
        )
        is_chosen[
            new if len(new) <= n_new else new[np.argpartition(-excess[new], n_new)[:n_new]]
        ] = True
        chosen = np.flatnonzero(is_chosen)
        rows, signs, before = (
            self._X[chosen].astype(np.float64, copy=False),
            dual.signs[chosen],
            dual.duals[chosen],
        )
        with serial_blas(len(chosen) * self._row_size > 2000):
            gram = row_products(rows)
            gram += dual.one
            gram *= signs
            gram *= signs[:, None]
            zeros, ridges = np.zeros(len(chosen)), self._ridges[chosen]
            state = State(gram, before.copy(), self._pulls[chosen] + ridges * before, np.zeros(1))
            path = descend(
                state,
                Penalty(zeros, ridges, zeros, self._limits[chosen]),
                np.ones(1),
                0,
                aim,
                MOST_SWEEPS,
            )
            changes = (state.coefs - before) * signs
            dual.coefs[: rows.shape[1]] += changes @ rows
        dual.duals[chosen] = state.coefs
        dual.intercept[0] += changes.sum() * dual.one
        return bool(path.gaps[0] <= aim)
