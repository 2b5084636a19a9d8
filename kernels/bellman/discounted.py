"""Solvers for gamma below 1. They differ only in how they guess the next vector to back up."""

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

from ..runtime import Floats
from .backup import Bellman
from .model import Model, Plan

Method: TypeAlias = Callable[[Bellman, float], Iterator[None]]
"""`method(bellman, span)` backs up one guess a step, aiming for that span of T v - v."""

# Steps without a better bound that are put down to chance, once rounding could explain them.
PATIENCE = 10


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
        is_stuck = bellman.span <= 4 * noise and n_iter > 1.25 * best_iter + PATIENCE
        if bound <= tol or is_hopeless or is_stuck or n_iter == max_iter:
            break
        next(steps)
    return bellman.plan(n_iter)


def value_iteration(bellman: Bellman, span: float) -> Iterator[None]:
    """The next guess is T v."""
    while True:
        bellman.apply(bellman.improved, centre=True)
        yield
