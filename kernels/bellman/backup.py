"""The Bellman operator T, and the error bound that one application of it proves.

    (T v)(s) = max over a of r(s, a) + gamma * sum over s' of p(s' | s, a) v(s')

For any v, with d = T v - v, the optimal values lie between T v + gamma / (1 - gamma) * min(d) and
T v + gamma / (1 - gamma) * max(d) (MacQueen's bounds). How v was found does not matter.
"""

import math

import numpy as np

from ..runtime import Floats, Indices, jit, map_blocks, readonly
from ..simd import fetch, fma, maximum, minimum, put
from .model import Model, Plan
from .rows import ROUNDOFF, Rows, expectation
from .vectors import extremes, replace


@jit
def _back_up(
    start: int,
    stop: int,
    first_pairs: Indices,
    rows: Rows,
    rewards: Floats,
    gamma: float,
    values: Floats,
    drift: float,
    ceilings: Floats,
    improved: Floats,
    policy: Indices,
) -> tuple[float, float, int]:
    """Fill `improved` and `policy`. Return min(d), max(d) and how many states changed action."""
    low, high, n_changed = math.inf, -math.inf, 0
    for state in range(start, stop):
        held = chosen = fetch(policy, state)
        best = 0.0
        if held >= 0:
            best = fma(gamma, expectation(rows, held, values), fetch(rewards, held))
            put(ceilings, held, best - drift)
        for pair in range(fetch(first_pairs, state), fetch(first_pairs, state + 1)):
            if (fetch(ceilings, pair) + drift >= best) & (pair != held):
                worth = fma(gamma, expectation(rows, pair, values), fetch(rewards, pair))
                put(ceilings, pair, worth - drift)
                is_better = (worth > best) | ((worth == best) & (pair < chosen))
                best, chosen = maximum(worth, best), pair if is_better else chosen
        put(improved, state, best)
        put(policy, state, chosen)
        change = best - fetch(values, state)
        low, high = minimum(change, low), maximum(change, high)
        n_changed += chosen != held
    return low, high, n_changed


@jit
def _fill_best_pairs(
    first_pairs: Indices, merits: Floats, highest: Floats, policy: Indices
) -> None:
    for state in range(len(policy)):
        best, chosen = -math.inf, -1
        for pair in range(fetch(first_pairs, state), fetch(first_pairs, state + 1)):
            chosen = pair if fetch(merits, pair) > best else chosen
            best = maximum(fetch(merits, pair), best)
        put(highest, state, best if chosen >= 0 else 0.0)
        put(policy, state, chosen)


def best_pairs(first_pairs: Indices, merits: Floats) -> tuple[Floats, Indices]:
    """Each state's highest merit and its first pair with it, or 0 and -1 if none is above -inf."""
    best, policy = np.empty(len(first_pairs) - 1), np.empty(len(first_pairs) - 1, np.int64)
    _fill_best_pairs(readonly(first_pairs), readonly(merits), best, policy)
    return best, policy


class Bellman:
    """Applies T to one vector after another, starting with zero.

    An action's worth can rise by no more than gamma times the largest rise in the values. `drift`
    adds those up, so `ceilings + drift` bounds each pair's worth, and a pair that cannot beat the
    best so far is skipped (Hastings and van Nunen's test). The result is that of a full backup.

    Attributes
    ----------
    values, improved, policy
        The latest v, T v, and the pairs that attain it. Ties go to the lowest action.
    low, high
        The extremes of T v - v.
    unsettled
        The fraction of the states whose action changed.
    rounding
        Bounds the error in each entry of T v - v.
    """

    def __init__(self, model: Model) -> None:
        self.model, n_states = model, model.n_states
        self.values = np.zeros(n_states)
        self.improved, self.policy = best_pairs(model.first_pairs, model.rewards)
        self._ceilings, self._drift = model.rewards.copy(), 0.0
        self._nanoseconds = 3 + (len(model.rewards) + len(model.rows.successors) / 4) / n_states
        self.low, self.high = extremes(self.improved)
        self.unsettled, self.rounding, self._magnitude = 1.0, model.reward_error, 0.0

    def apply(self, values: Floats, *, centre: bool = False) -> float:
        """Back up `values`, a writable array. With `centre`, first subtract the constant returned.

        In a model that cannot end, a constant changes neither the policy nor the bounds. Without
        it, values are smaller by a factor near 1 - gamma, and so is their rounding.
        """
        model, earlier_rounding = self.model, self.rounding
        shift, rise, self._magnitude = replace(self.values, values, centre and not model.can_end)
        self._drift += model.gamma * rise
        reach = self._magnitude + abs(rise) + abs(self._drift) + self.residual
        self._drift += earlier_rounding + (model.row_error + 8 * ROUNDOFF) * reach
        arguments = (
            *model[:4],
            self.values,
            self._drift,
            self._ceilings,
            self.improved,
            self.policy,
        )
        blocks = map_blocks(
            lambda start, stop: _back_up(start, stop, *arguments), len(values), self._nanoseconds
        )
        lows, highs, changes = zip(*blocks, strict=True)
        self.low, self.high, self.unsettled = min(lows), max(highs), sum(changes) / len(values)
        self.rounding = (model.row_error + 2 * ROUNDOFF) * self._magnitude
        self.rounding += 3 * ROUNDOFF * self.residual + model.reward_error
        return shift

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def level(self) -> float:
        """The part of T v - v that is common to all states, and can be ignored."""
        return 0.0 if self.model.can_end else (self.low + self.high) / 2

    @property
    def residual(self) -> float:
        return max(-self.low, self.high)

    def error_bound(self) -> float:
        """How far `plan` may be from the optimal values, for gamma below 1."""
        gamma = self.model.gamma
        assembling = 8 * ROUNDOFF * gamma * (self.residual + self.span)
        return (gamma * self.span / 2 + self.rounding + assembling) / (1 - gamma)

    def plan(self, n_iter: int) -> Plan:
        """The middle of MacQueen's bounds."""
        gamma = self.model.gamma
        values = self.improved + gamma / (1 - gamma) * (self.low + self.high) / 2
        if self.model.can_end:
            values[self.policy < 0] = 0
        return Plan(values, self.policy, self.error_bound(), n_iter)
