"""Policy evaluation for chains that mix slowly: solving (I - gamma P) x = b.

A Gauss-Seidel sweep that takes each state after its likeliest successor carries values along whole
paths at once. What is left are the chain's cycles, which BiCGSTAB removes in few steps.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime import Floats, Indices, jit, map_blocks
from ..simd import fetch, fma, maximum, prefetch, put
from .direct import solve_band, solve_sparse
from .model import Model
from .packing import PackedRows
from .rows import Rows, expectation, holding_time
from .vectors import combine, dot, extremes

UNSEEN, ON_PATH = -1, -2
# One solve gains no more than this. Callers that need more solve again for what remains.
DEEPEST = 1e-13
# Steps of BiCGSTAB after which a factorisation is worth trying.
KRYLOV_STEPS = 300
PREFETCH_DISTANCE = 24


class Chain(NamedTuple):
    """A policy's live states in the order of a sweep, each with its row and holding time."""

    rows: Rows
    picks: Indices
    order: Indices
    times: Floats
    gamma: float


@jit
def _describe_states(
    start: int, stop: int, rows: Rows, policy: Indices, gamma: float, moves: Indices, times: Floats
) -> None:
    """Each state's likeliest move to another, or -1 if it is terminal, and its holding time."""
    for state in range(start, stop):
        row, likeliest, best = fetch(policy, state), -1, 0.0
        if row >= 0:
            likeliest = state
            for at in range(fetch(rows.starts, row), fetch(rows.starts, row + 1)):
                successor = fetch(rows.successors, at)
                chance = fetch(rows.probabilities, at) * (successor != state)
                likeliest, best = successor if chance > best else likeliest, maximum(chance, best)
            put(times, state, holding_time(rows, row, state, gamma))
        put(moves, state, likeliest)


@jit
def _order_by_depth(moves: Indices, depths: Indices, counts: Indices, order: Indices) -> int:
    """Sort the live states by how many `moves` end or close a cycle. Return how many there are."""
    path, n_depths = order, 0
    for first in range(len(moves)):
        state, length = first, 0
        while fetch(depths, state) == UNSEEN and fetch(moves, state) >= 0:
            put(depths, state, ON_PATH)
            put(path, length, state)
            state, length = fetch(moves, state), length + 1
        depth = max(fetch(depths, state) + 1, 0)
        for back in range(length):
            put(depths, fetch(path, length - 1 - back), depth + back)
            counts[depth + back] += 1
        n_depths = max(n_depths, depth + length)
    n_live = 0
    for depth in range(n_depths):
        counts[depth], n_live = n_live, n_live + counts[depth]
    for state in range(len(moves)):
        depth = fetch(depths, state)
        if depth >= 0:
            put(order, fetch(counts, depth), state)
            counts[depth] += 1
    return n_live


@jit
def _sweep(chain: Chain, weight: float, b: Floats, x: Floats) -> None:
    """One sweep in place towards x = weight * b + gamma P x. `b` is in the order of the sweep."""
    rows, picks, order, times, gamma = chain
    for at in range(len(order)):
        prefetch(x, fetch(order, min(at + PREFETCH_DISTANCE, len(order) - 1)))
        state = fetch(order, at)
        held = fetch(x, state)
        gap = fma(gamma, expectation(rows, fetch(picks, at), x), fma(weight, fetch(b, at), -held))
        put(x, state, fma(gap, fetch(times, at), held))


class Evaluator:
    """Solves for one policy after another, keeping its order and rows while few actions change."""

    def __init__(self, model: Model) -> None:
        self._model, self._order = model, np.empty(0, np.int32)
        self._packed: PackedRows | None = None

    def solve(
        self, policy: Indices, x: Floats, residual: float, max_steps: int = KRYLOV_STEPS
    ) -> None:
        """Turn b, given in `x`, into x, aiming for `residual`. It may miss with few steps.

        Where `policy` is -1 the chain stops, and b must be 0.
        """
        low, high = extremes(x)
        if (size := max(-low, high)) == 0 or solve_band(self._model, policy, x):
            return
        chain, target = self._arrange(policy), max(residual / size, DEEPEST)
        b = x[chain.order] / size
        if not _bicgstab(chain, b, target, max_steps, x) and max_steps >= KRYLOV_STEPS:
            solve_sparse(self._model, policy, chain.order, b, x)
        x *= size

    def approach(self, policy: Indices, x: Floats, n_sweeps: int) -> None:
        """`solve` roughly, by sweeps alone. Unlike BiCGSTAB they never overshoot."""
        if solve_band(self._model, policy, x):
            return
        chain = self._arrange(policy)
        b = x[chain.order]
        x.fill(0)
        for _ in range(n_sweeps):
            _sweep(chain, 1.0, b, x)

    def _arrange(self, policy: Indices) -> Chain:
        model, n_states = self._model, len(policy)
        moves, times = np.empty(n_states, np.int32), np.empty(n_states, np.float32)
        arguments = model.rows, policy, model.gamma, moves, times
        nanoseconds = 4 + len(model.rows.successors) / len(model.rewards)
        map_blocks(
            lambda start, stop: _describe_states(start, stop, *arguments), n_states, nanoseconds
        )
        if self._packed is None or not self._packed.patch(policy[self._order]):
            depths, counts = np.full(n_states, UNSEEN, np.int32), np.zeros(n_states, np.int32)
            order, self._packed = np.empty(n_states, np.int32), None
            self._order = order[: _order_by_depth(moves, depths, counts, order)]
            self._packed = PackedRows(model.rows, policy[self._order])
        return Chain(
            self._packed.rows, self._packed.picks, self._order, times[self._order], model.gamma
        )


def _bicgstab(chain: Chain, b: Floats, target: float, max_steps: int, best: Floats) -> bool:
    """Van der Vorst's method on x - G x = c, where a sweep takes x to G x + c.

    `best` gets the iterate with the least residual. Returns whether that is within `target`.
    """
    x, r, p, v, t = np.zeros((5, len(best)))

    def apply(vector: Floats, out: Floats) -> None:
        out[:] = vector
        _sweep(chain, 0.0, b, out)
        combine(vector, -1.0, out, out)

    _sweep(chain, 1.0, b, r)
    shadow = _shadow(len(x))
    least = combine(r, 0.0, r, best)
    rho = alpha = omega = 1.0
    for _ in range(max_steps):
        earlier_rho, rho = rho, dot(shadow, r)
        combine(p, -omega, v, p)
        combine(r, _ratio(rho * alpha, earlier_rho * omega), p, p)
        apply(p, v)
        alpha = _ratio(rho, dot(shadow, v))
        combine(x, alpha, p, x)
        if (left := combine(r, -alpha, v, r)) > target:
            apply(r, t)
            omega = _ratio(dot(t, r), dot(t, t))
            combine(x, omega, r, x)
            left = combine(r, -omega, t, r)
        if not math.isfinite(alpha * omega * left):
            break
        if left < least:
            least = left
            combine(x, 1.0, r, best)  # One more sweep, for free.
        if least <= target:
            break
    return least <= target


def _ratio(a: float, b: float) -> float:
    return a / b if b else math.nan


def _shadow(length: int) -> Floats:
    """A fixed vector without structure, so that no residual is orthogonal to it."""
    turns = np.arange(1, length + 1) * ((math.sqrt(5) - 1) / 2)
    turns -= np.floor(turns)
    return turns
