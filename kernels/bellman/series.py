"""Policy evaluation for chains that mix fast: the series d + gamma P d + (gamma P)^2 d + ...

Its terms soon become nearly constant, and a constant does not matter to the bounds.
"""

import math

import numpy as np

from ..runtime import Floats, Indices, jit, map_blocks
from ..simd import fetch, fma, maximum, minimum, put
from .backup import Bellman
from .model import Model
from .packing import PackedRows
from .rows import Rows, expectation

# Mixing is judged over this many terms: an odd number, so that a batch ends in `following`.
WINDOW = 7
# Terms are read at random, so they are float32, and one sum cuts the span no further than this.
DEEPEST = 2e-7
# Below this much work, a call from Python costs more than several terms.
SMALL_NANOSECONDS = 3000


@jit
def _add_terms(
    start: int,
    stop: int,
    n_terms: int,
    rows: Rows,
    picks: Indices,
    gamma: float,
    scale: float,
    term: Floats,
    following: Floats,
    total: Floats,
) -> tuple[float, float]:
    """Return the extremes of the last term. Only a call on all states may add more than one."""
    low = high = 0.0
    for _ in range(n_terms):
        low, high = math.inf, -math.inf
        for state in range(start, stop):
            row = fetch(picks, state)
            entry = gamma * expectation(rows, row, term) if row >= 0 else 0.0
            put(following, state, entry)
            put(total, state, fma(entry, scale, fetch(total, state)))
            low, high = minimum(entry, low), maximum(entry, high)
        term, following = following, term
    return low, high


class Series:
    """Sums the series for one policy after another."""

    def __init__(self, model: Model, policy: Indices) -> None:
        self._model, self._packed = model, PackedRows(model.rows, policy)
        self._nanoseconds = 2 + 0.4 * len(model.rows.successors) / max(len(model.rewards), 1)

    def add(self, bellman: Bellman, span: float, total: Floats) -> bool:
        """Add the terms after d until one is within `span`. Return False if mixing is slow."""
        model, n_states = self._model, len(total)
        if not self._packed.patch(bellman.policy):
            self._packed = PackedRows(model.rows, bellman.policy)
        scale, spans = bellman.span or 1.0, [math.inf] * (WINDOW - 1) + [1.0]
        first = (bellman.improved - bellman.values - bellman.level) / scale
        terms, target = (
            [first.astype(np.float32), np.empty(n_states, np.float32)],
            max(span / scale, DEEPEST),
        )
        n_terms = WINDOW if self._nanoseconds * n_states < SMALL_NANOSECONDS else 1
        fixed = n_terms, self._packed.rows, self._packed.picks, model.gamma, scale

        # Mixing is slow if it does not halve the span, unless the discount alone is quick.
        slow_ratio = max(model.gamma**WINDOW / 2, 0.25)

        def add_terms(start: int, stop: int) -> tuple[float, float]:
            return _add_terms(start, stop, *fixed, terms[0], terms[1], total)

        while spans[-1] > target:
            lows, highs = zip(*map_blocks(add_terms, n_states, self._nanoseconds), strict=True)
            spans += [max(highs) - min(lows)] * n_terms
            terms.reverse()
            if spans[-1] > max(target, spans[-1 - WINDOW] * slow_ratio):
                return False
        return True
