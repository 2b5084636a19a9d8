"""Gauss-Seidel backups, which carry a better action across many states in one pass."""

import math

import numpy as np

from ..runtime import Floats, Indices, jit
from ..simd import fetch, fma, maximum, put
from .model import Model
from .rows import Rows, expectation, holding_time

SWEEPS_PER_EVALUATION = 32


@jit
def _fill_holding_times(first_pairs: Indices, rows: Rows, gamma: float, times: Floats) -> None:
    for state in range(len(first_pairs) - 1):
        for pair in range(fetch(first_pairs, state), fetch(first_pairs, state + 1)):
            put(times, pair, holding_time(rows, pair, state, gamma))


@jit
def _sweep(
    first: int,
    step: int,
    first_pairs: Indices,
    rows: Rows,
    rewards: Floats,
    gamma: float,
    times: Floats,
    gain: float,
    values: Floats,
) -> None:
    for count in range(len(values)):
        state = first + step * count
        held, best = fetch(values, state), -math.inf
        for pair in range(fetch(first_pairs, state), fetch(first_pairs, state + 1)):
            gap = fma(gamma, expectation(rows, pair, values), fetch(rewards, pair) - gain - held)
            best = maximum(gap * fetch(times, pair), best)
        if best > -math.inf:
            put(values, state, held + best)


class Sweeper:
    """Sweeps up and then down. An action that may stay put is repeated until it moves."""

    def __init__(self, model: Model) -> None:
        self._model, self._times = model, np.empty(len(model.rewards), np.float32)
        _fill_holding_times(model.first_pairs, model.rows, model.gamma, self._times)

    def improve(self, values: Floats, gain: float, n_rounds: int) -> None:
        """Update `values` in place, as if each reward were lower by `gain`."""
        for first, step in [(0, 1), (len(values) - 1, -1)] * n_rounds:
            _sweep(first, step, *self._model[:4], self._times, gain, values)


def affordable_rounds(model: Model) -> int:
    """How many rounds cost about as much as evaluating a policy: none, if actions are many."""
    return SWEEPS_PER_EVALUATION * model.n_states // max(2 * len(model.rewards), model.n_states)
