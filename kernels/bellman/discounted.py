"""Solvers for gamma below 1. They differ only in how they guess the next vector to back up."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ..runtime import Floats
from .backup import Bellman
from .chain import KRYLOV_STEPS, Evaluator
from .model import Model, Plan
from .series import Series
from .sweeps import Sweeper, affordable_rounds

type Method = Callable[[Bellman, float], Iterator[None]]
"""`method(bellman, span)` backs up one guess a step, aiming for that span of T v - v."""

# Steps without a better bound that are put down to chance, once rounding could explain them.
PATIENCE = 10
FIRST_KRYLOV_STEPS = 12
# However unsettled a policy is, evaluating it should cut the span to this fraction.
ROUGHEST = 0.03
# Sweeps that widen the span this much have raised a front of better values, as from a goal. Until
# it has crossed all states, BiCGSTAB only overshoots.
FRONT = 8


def solve_discounted(
    model: Model,
    method: Method,
    tol: float,
    max_iter: int,
    initial: Floats | None,
    report: Callable[..., None],
) -> Plan:
    """Step until the bound meets `tol`, rounding stops it from falling, or `max_iter` is spent."""
    bellman, gamma = Bellman(model), model.gamma
    if initial is not None and gamma > 0:
        bellman.apply(initial, centre=True)
    steps = method(bellman, tol * (1 - gamma))
    best_bound, best_iter = math.inf, 0
    for n_iter in range(1, max_iter + 1):
        bound = bellman.error_bound()
        report(error_bound=bound)
        if bound < best_bound:
            best_bound, best_iter = bound, n_iter
        noise = bellman.rounding / (1 - gamma)
        is_hopeless = noise > tol and bellman.span <= bellman.rounding
        may_be_noise = bellman.span <= 4 * min(noise, 1e4 * bellman.rounding)
        is_stuck = may_be_noise and n_iter > 1.25 * best_iter + PATIENCE
        if bound <= tol or is_hopeless or is_stuck or n_iter == max_iter:
            break
        next(steps)
    return bellman.plan(n_iter)


def value_iteration(bellman: Bellman, span: float) -> Iterator[None]:
    """The next guess is T v."""
    while True:
        bellman.apply(bellman.improved, centre=True)
        yield


def policy_iteration(bellman: Bellman, span: float) -> Iterator[None]:
    """The next guess is the greedy policy's own value, as closely as rounding allows."""
    evaluator, guess = Evaluator(bellman.model), np.empty_like(bellman.values)
    while True:
        _fill_gaps(bellman, bellman.level, guess)
        evaluator.solve(bellman.policy, guess, bellman.rounding / 8)
        guess += bellman.values
        bellman.apply(guess, centre=True)
        yield


def modified_policy_iteration(bellman: Bellman, span: float) -> Iterator[None]:
    """The next guess is a rough value of the greedy policy, and a close one once that settles."""
    series, mixes_fast = Series(bellman.model, bellman.policy), True
    while mixes_fast:
        guess, target = bellman.improved.copy(), _worthwhile_residual(bellman, span)
        mixes_fast = series.add(bellman, target, guess)
        bellman.apply(guess, centre=True)
        yield
    del series, guess
    yield from _slow_policy_iteration(bellman, span)
    yield from policy_iteration(bellman, span)


def _worthwhile_residual(bellman: Bellman, span: float) -> float:
    """The more states just changed action, the less an exact evaluation is worth."""
    return max(span, bellman.rounding / 4, bellman.span * min(ROUGHEST, bellman.unsettled))


def _slow_policy_iteration(bellman: Bellman, span: float) -> Iterator[None]:
    """Gauss-Seidel sweeps spread better actions, and BiCGSTAB evaluates them.

    Effort grows whenever the span fails to halve. This stops when it equals an exact evaluation.

    The true values are about v + gain / (1 - gamma). Sweeps work best from below, where a good
    value overrides its neighbours at once, so the gain starts as low as it could be.
    """
    model, gamma = bellman.model, bellman.model.gamma
    sweeper, evaluator, most_rounds = Sweeper(model), Evaluator(model), affordable_rounds(model)
    guess, gain, first_span = bellman.values.copy(), bellman.low, bellman.span
    if model.can_end:
        guess[model.is_live()] += gain / (1 - gamma)
        gain = 0.0
    n_rounds, n_steps, earlier_span = most_rounds, FIRST_KRYLOV_STEPS, math.inf
    has_front = True
    while n_steps < KRYLOV_STEPS:
        sweeper.improve(guess, gain, n_rounds)
        gain += (1 - gamma) * bellman.apply(guess, centre=True)
        yield
        if bellman.span > earlier_span / 2:
            n_rounds, n_steps = min(most_rounds, 2 * n_rounds + 1), n_steps * 9 // 8 + 1
        else:
            n_rounds //= 2
        earlier_span = bellman.span
        _fill_gaps(bellman, gain, guess)
        has_front = has_front and bellman.span > FRONT * first_span
        if has_front:
            evaluator.approach(bellman.policy, guess, 3 * n_steps // 2)
        else:
            evaluator.solve(bellman.policy, guess, _worthwhile_residual(bellman, span), n_steps)
        guess += bellman.values


def _fill_gaps(bellman: Bellman, gain: float, out: Floats) -> None:
    np.subtract(bellman.improved, bellman.values, out=out)
    out -= gain
