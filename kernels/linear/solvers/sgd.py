"""Stochastic gradient descent on one score, for any loss.

A step touches only the row's own columns. For that, the coefficients are kept as `scale` times a
vector v, so that the L2 penalty changes one number. Their sum over the steps, for averaging, is
`mass` times v less a vector of lags. The L1 penalty is Tsuruoka, Tsujii and Ananiadou's: each
coefficient pays what it has come to owe when its column is next seen.

Under a quadratic loss, a step removes a share of its row's error: rate · weight · |x|² times the
loss's curvature. Above 1 it overshoots, and above 2 the errors grow.
"""

import math
from typing import NamedTuple

import numpy as np

from ...primitives.losses import loss_and_slope
from ...runtime import Array, Floats, Indices, jit, limit_threads, map_tasks, thread_count
from ...runtime.threads import SHORTEST_BLOCK
from ...simd import (
    exp,
    fetch,
    iota,
    lane,
    lane_sum,
    lanes,
    load,
    log,
    prefetch,
    splat,
    store,
    zeros,
)
from .rows import AHEAD, Rows, padded_vectors, shuffle

CONSTANT, OPTIMAL, INVERSE_SCALING, ADAPTIVE, AGGRESSIVE, AGGRESSIVE_SOFT = range(6)
WORK_PER_CALL = 2e7  # Dense values.
STEEPEST, LEAST_SCALE, LEAST_RATE = 1e12, 1e-6, 1e-6
BATCH = 64  # Rates worked out at once.

REALS = "step", "rate", "intercept", "intercepts", "owed", "loss", "last_loss", "best"
COUNTS = "position", "epoch", "n_stalls", "has_converged"
CUTS = (
    "cuts",
    "last_cut",
)  # The logarithm of what steps were divided by: a sum, and an epoch's mean.
STATE = np.dtype([(name, "f8") for name in REALS + CUTS] + [(name, "i8") for name in COUNTS])


class Settings(NamedTuple):
    loss: int
    width: float
    curvature: float
    """If above 0, that of the loss, and steps are cut short of overshooting."""
    l1: float
    l2: float
    schedule: int
    rate: float
    power: float
    alpha: float
    intercept_share: float
    """The intercept's rate over that of the rest."""
    average_from: float
    shuffles: bool
    tol: float
    patience: int


class Labels(NamedTuple):
    """If `positive` is a class code, its rows have target 1, and the rest have `negative`."""

    targets: Floats
    weights: Floats
    positive: float = -1.0
    negative: float = -1.0
    positive_weight: float = 1.0


@jit(compact=True)
def _fill_rates(settings: Settings, step: float, rate: float, rates: Floats) -> None:
    for at in range(0, BATCH, lanes(rates)):
        steps, values = iota(rates) + (step + at), splat(rates, rate)
        if settings.schedule == OPTIMAL:  # Bottou's: 1 / (alpha t), from a rate of alpha^-1/4.
            values = 1 / (settings.alpha * (steps - 1) + settings.alpha**0.25)
        elif settings.schedule == INVERSE_SCALING:
            values = rate * exp(log(steps) * -settings.power)
        store(rates, at, values)


@jit(compact=True)
def _settle(vectors: Floats, scale: float, mass: float, settings: Settings) -> float:
    """Bring `scale` to 1 and `mass` to 0. Return the penalty."""
    total = splat(vectors, 0)
    for at in range(0, vectors.shape[1], lanes(vectors)):
        coefs, lag_at = load(vectors, at), vectors.shape[1] + at
        store(vectors, lag_at, load(vectors, lag_at) - mass * coefs)
        coefs *= scale
        store(vectors, at, coefs)
        total += settings.l1 * abs(coefs) + 0.5 * settings.l2 * coefs * coefs
    return float(lane_sum(total))


@jit(compact=True)
def _take_steps(
    rows: Rows,
    labels: Labels,
    settings: Settings,
    order: Indices,
    vectors: Floats,
    rates: Floats,
    states: Array,
) -> float:
    """Visit the rows of `order`. Return the penalty after the last."""
    state, coefs, lags, one_lane = states[0], vectors[0], vectors[1], zeros(np.float64, 1)
    scale, mass, intercept, step, total = 1.0, 0.0, state["intercept"], state["step"], 0.0
    for position in range(len(order)):
        if position % BATCH == 0:
            _fill_rates(settings, step, state["rate"], rates)
        upcoming = fetch(order, min(position + AHEAD, len(order) - 1))
        rows.prefetch_row(upcoming)
        prefetch(labels.targets, upcoming)
        row, rate = fetch(order, position), fetch(rates, position % BATCH)
        target, weight = fetch(labels.targets, row), 1.0
        if len(labels.weights):
            prefetch(labels.weights, upcoming)
            weight = fetch(labels.weights, row)
        if labels.positive >= 0:
            weight *= labels.positive_weight if target == labels.positive else 1.0
            target = 1.0 if target == labels.positive else labels.negative
        score = splat(one_lane, scale * rows.row_product(row, coefs) + intercept)
        values, slopes = loss_and_slope(settings.loss, score, splat(score, target), settings.width)
        value, slope, length = lane(values, 0), lane(slopes, 0), rate
        total += weight * value
        if settings.schedule >= AGGRESSIVE and value > 0:  # The step that just removes the loss.
            square = rows.row_square(row)
            is_soft = settings.schedule == AGGRESSIVE_SOFT
            length = value / (square + 0.5 / rate) if is_soft else min(rate, value / square)
        elif settings.curvature > 0 and slope != 0:
            square = rows.row_square(row) + settings.intercept_share
            share = rate * weight * settings.curvature * square
            if share > 1:
                length = rate / share
                state["cuts"] += math.log(share)
        scale *= max(0.0, 1 - rate * settings.l2)
        if scale < LEAST_SCALE:
            _settle(vectors, scale, mass, settings)
            scale, mass = 1.0, 0.0
        if slope != 0:
            change = -length * weight * max(-STEEPEST, min(STEEPEST, slope))
            rows.add_row_to(row, change * (1 / scale), coefs)
            intercept += change * settings.intercept_share
            if mass > 0:
                rows.add_row_to(row, change * (mass / scale), lags)
        if settings.l1 > 0:
            state["owed"] += rate * settings.l1
            rows.truncate(row, state["owed"], scale, mass, vectors)
        if step >= settings.average_from:
            mass += scale
            state["intercepts"] += intercept
        step += 1
    state["intercept"], state["step"] = intercept, step
    state["loss"] += total
    return _settle(vectors, scale, mass, settings)


@jit(compact=True)
def _judge(settings: Settings, states: Array, error: float) -> None:
    """After an epoch: stop, or lower an adaptive rate, if `error` has long failed to fall."""
    state = states[0]
    state["n_stalls"] = state["n_stalls"] + 1 if error > state["best"] - settings.tol else 0
    state["best"] = min(state["best"], error)
    if state["n_stalls"] >= settings.patience:
        state["has_converged"] = settings.schedule != ADAPTIVE or state["rate"] <= LEAST_RATE
        state["rate"], state["n_stalls"] = state["rate"] / 5, 0


@jit(compact=True)
def _run(
    rows: Rows,
    labels: Labels,
    settings: Settings,
    scratch: tuple[Indices, Array, Floats, Floats],
    states: Array,
    limits: tuple[int, int, float, bool],
) -> None:
    (order, stream, vectors, rates), state = scratch, states[0]
    n_steps, last_epoch, total_weight, judges = limits
    while n_steps > 0 and state["epoch"] < last_epoch and not state["has_converged"]:
        start = state["position"]
        stop = min(len(order), start + n_steps)
        if settings.shuffles:
            shuffle(stream, order[start:], stop - start)
        penalty = _take_steps(rows, labels, settings, order[start:stop], vectors, rates, states)
        n_steps, state["position"] = n_steps - (stop - start), stop % len(order)
        if stop == len(order):
            state["last_loss"], state["loss"] = state["loss"] / total_weight, 0
            state["last_cut"], state["cuts"] = state["cuts"] / len(order), 0
            state["epoch"] += 1
            if not math.isfinite(penalty + state["last_loss"] + state["intercept"]):
                state["last_loss"], state["has_converged"] = math.inf, True
            elif judges:
                _judge(settings, states, state["last_loss"] + penalty)


class Descender:
    """The descent of one score. `iterate` and `mean` have the coefficients, then the intercept."""

    def __init__(
        self,
        rows: tuple[Rows, float],
        labels: Labels,
        settings: Settings,
        order: Indices,
        stream: Array,
        start: tuple[Floats, Floats, float],
    ) -> None:
        (self._rows, row_size), (iterate, mean, step) = rows, start
        self._labels, self._settings, self._width = labels, settings, len(iterate) - 1
        self._vectors, self._states = padded_vectors(3, self._width), np.zeros(1, STATE)
        self.state = state = self._states[0]
        state["step"], state["rate"], state["best"] = step, settings.rate, math.inf
        sums = mean * self._n_averaged()
        self._vectors[0, : self._width], state["intercept"] = iterate[:-1], iterate[-1]
        self._vectors[1, : self._width], state["intercepts"] = -sums[:-1], sums[-1]
        self._scratch = order.copy(), stream, self._vectors, np.empty(BATCH)
        self.epoch_time = len(order) * (40 + row_size) / 4
        self._n_steps = max(1, int(WORK_PER_CALL / (40 + row_size)))
        self._total_weight = float(
            labels.weights[order].sum() if len(labels.weights) else len(order)
        )

    def _n_averaged(self) -> float:
        return float(max(0.0, self.state["step"] - self._settings.average_from))

    def is_running(self, last_epoch: int) -> bool:
        return bool(self.state["epoch"] < last_epoch and not self.state["has_converged"])

    def advance(self, last_epoch: int, judges: bool) -> None:
        """Work for some milliseconds. If it `judges`, the training objective says when to stop."""
        limits = self._n_steps, last_epoch, self._total_weight, judges
        _run(self._rows, self._labels, self._settings, self._scratch, self._states, limits)

    def judge(self, error: float) -> None:
        _judge(self._settings, self._states, error)

    def iterate(self) -> Floats:
        return np.append(self._vectors[0, : self._width], self.state["intercept"])

    def mean(self) -> Floats:
        """The average of the iterates or, before averaging starts, the last."""
        if not (count := self._n_averaged()):
            return self.iterate()
        return np.append(-self._vectors[1, : self._width], self.state["intercepts"]) / count


def run_together(runs: list[Descender], last_epoch: int, judges: bool) -> None:
    """Advance each until it stops, on threads unless there is too little to do."""
    n_epochs = min(last_epoch - int(runs[0].state["epoch"]), 10)

    def advance(wave: list[Descender]) -> None:
        map_tasks(lambda index: wave[index].advance(last_epoch, judges), len(wave))

    with limit_threads(1 if n_epochs * runs[0].epoch_time < SHORTEST_BLOCK else None):
        runs[0].advance(0, judges)  # Compiles where Ctrl-C can reach it.
        while runs := [run for run in runs if run.is_running(last_epoch)]:
            advance(runs[: 4 * thread_count()])
