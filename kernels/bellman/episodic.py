"""Planning without discount: policy iteration among the policies that end, and then a proof.

A small residual proves nothing at gamma = 1, so the bound is guessed and verified. Let h be the
expected number of steps that the final policy takes to end.

- Below: that policy earns at least v - h * max(v - T_policy v).
- Above: if T u < u in every live state, no policy earns more than u. The guess is v + bonus * h.
  If tied actions take longer than h, u becomes the optimum with the bonus in each reward.
"""

import math
from collections.abc import Callable

import numpy as np

from ..runtime import Floats, Indices, readonly
from .backup import Bellman
from .chain import Evaluator
from .discounted import modified_policy_iteration, solve_discounted
from .graph import end_components, never_reaches, route
from .loops import FreeLoops
from .model import Model, Plan
from .rows import ROUNDOFF, expectations, take_rows
from .sweeps import Sweeper, affordable_rounds

# A cycle's mean reward counts as positive above this fraction of its mean absolute reward.
CLEAR_GAIN = 1e-9
SLIGHT_DISCOUNT = 1 - 1e-9
PATIENCE, MAX_SIDE_STEPS = 8, 300


class Unbounded(Exception):
    """The value of `state` is not finite: it can earn for ever, or can never stop paying."""

    def __init__(self, state: int, is_gain: bool) -> None:
        self.state, self.is_gain = state, is_gain


def solve_episodic(
    model: Model,
    sweep: bool,
    tol: float,
    max_iter: int,
    initial: Floats | None,
    report: Callable[..., None],
) -> Plan:
    """Solve as closely as rounding allows. With `sweep`, Gauss-Seidel backups speed each step."""
    loops = FreeLoops(model)
    reduced = loops.reduced
    policy = route(reduced, np.arange(len(reduced.rewards)), ~reduced.is_live())
    if (is_stuck := (policy < 0) & reduced.is_live()).any():
        raise Unbounded(int(is_stuck.argmax()), is_gain=False)
    search = _Search(reduced, policy, sweep)
    if initial is None:
        search.evaluate(0.0)
    else:
        search.values[: model.n_states] = initial
    n_iter = search.run(max_iter, report)
    below, steps = _prove_floor(search)
    if max(below, search.bellman.high) > tol and n_iter < max_iter:
        rival = _brisk_search(reduced, policy)
        rival_below, rival_steps = _prove_floor(rival)
        if rival.values.mean() - rival_below > search.values.mean() - below:
            search, below, steps = rival, rival_below, rival_steps
    bound = max(below, _prove_ceiling(search, steps)) if math.isfinite(below) else below
    values = search.values[: model.n_states]
    policy = loops.restore(search.policy, values, tie=8 * search.bellman.rounding)
    return Plan(values, policy, bound * (1 + 4 * ROUNDOFF), n_iter)


class _Search:
    """Values, and a policy that ends from every state."""

    def __init__(self, model: Model, policy: Indices, sweep: bool) -> None:
        self.model, self.policy, self.bellman = model, policy, Bellman(model)
        self.values: Floats = np.zeros(model.n_states)
        self.is_live = model.is_live()
        self.evaluator = Evaluator(model)
        self._sweeper = Sweeper(model) if sweep else None

    def run(self, max_iter: int, report: Callable[..., None], enough: float = 0) -> int:
        """Improve and evaluate until the residual is `enough` or nothing gains. Count the steps."""
        least, highest, n_idle = math.inf, -math.inf, 0
        for n_iter in range(1, max_iter + 1):
            has_changed = self._improve()
            residual, noise = self.bellman.residual, self.bellman.rounding
            report(residual=residual)
            mean = self.values.mean() if n_iter > 1 else -math.inf  # A warm start may be too high.
            is_idle = residual > least / 2 and mean <= highest + 1000 * noise
            highest = max(highest, float(mean))
            least, n_idle = min(least, residual), n_idle + 1 if is_idle else 0
            if residual <= max(enough, noise) or n_idle == PATIENCE or n_iter == max_iter:
                break
            self.evaluate(residual / 1000 if has_changed else noise / 8)
            if self._sweeper is not None and has_changed:
                self._sweeper.improve(self.values, 0.0, affordable_rounds(self.model))
        return n_iter

    def evaluate(self, residual: float) -> None:
        self.evaluator.solve(self.policy, correction := self.gaps(), residual)
        self.values += correction

    def gaps(self) -> Floats:
        """T_policy v - v."""
        return _look_ahead(self.model, self.policy, self.model.rewards, self.values) - self.values

    def _improve(self) -> bool:
        """Take each clearly better action that does not trap the process. Say if there were any."""
        bellman = self.bellman
        bellman.apply(self.values)
        is_better = bellman.improved - self.values > self.gaps() + bellman.rounding / 2
        if not is_better.any():
            return False
        earlier = self.policy
        self.adopt(np.where(is_better, bellman.policy, earlier))
        return not np.array_equal(earlier, self.policy)

    def adopt(self, policy: Indices) -> None:
        """Follow `policy`, except in the states from which it would never end."""
        if (is_trapped := never_reaches(self.model, policy, ~self.is_live)).any():
            _refuse_gainful_cycles(self.model, policy[is_trapped])
        self.policy = np.where(is_trapped, self.policy, policy)


def _brisk_search(model: Model, policy: Indices) -> _Search:
    """For a sliver of value, a policy may take so long that float64 cannot evaluate it.

    The slightest discount rules such policies out.
    """
    discounted, search = model._replace(gamma=SLIGHT_DISCOUNT), _Search(model, policy, sweep=False)
    method = modified_policy_iteration
    search.adopt(solve_discounted(discounted, method, 0.0, MAX_SIDE_STEPS, None, _ignore).policy)
    for _ in range(2):  # The second solve refines the first.
        search.evaluate(0.0)
    search.bellman.apply(search.values)
    return search


def _ignore(**figures: float) -> None:
    pass


def _look_ahead(model: Model, policy: Indices, rewards: Floats | None, values: Floats) -> Floats:
    later = expectations(take_rows(model.rows, policy), values)
    if rewards is not None:
        later[policy >= 0] += rewards[policy[policy >= 0]]
    return later


def _refuse_gainful_cycles(model: Model, pairs: Indices) -> None:
    """Raise if `pairs`, one a state, earn on average between two visits to some state."""
    pairs, hubs = end_components(model, pairs)
    states, policy = model.owners(pairs), np.full(model.n_states, -1)
    policy[states] = pairs
    is_hub = hubs == np.arange(model.n_states)
    rewards = np.zeros(model.n_states)
    rewards[states] = model.rewards[pairs] - CLEAR_GAIN * np.abs(model.rewards[pairs])
    until_hub = np.where(is_hub, 0.0, rewards)
    Evaluator(model).solve(np.where(is_hub, -1, policy), until_hub, 0.0)
    if (is_gainful := is_hub & (rewards + _look_ahead(model, policy, None, until_hub) > 0)).any():
        raise Unbounded(int(is_gainful.argmax()), is_gain=True)


def _prove_floor(search: _Search) -> tuple[float, Floats]:
    """How much less than its values the search's policy may earn, and an upper bound on h."""
    model, steps = search.model, search.is_live.astype(float)
    search.evaluator.solve(search.policy, steps, 1e-3)
    progress = (steps - _look_ahead(model, search.policy, None, steps))[search.is_live].min(
        initial=1
    )
    progress -= (model.row_error + 2 * ROUNDOFF) * np.abs(steps).max()
    if not progress > 0:
        return math.inf, steps
    steps /= progress
    return float((search.bellman.rounding - search.gaps().min()) * steps.max()), steps


def _prove_ceiling(search: _Search, steps: Floats) -> float:
    """How much more than the search's values any policy may earn: infinity if the guesses fail."""
    model, values = search.model, search.values
    bonus = 2 * (search.bellman.high + 2 * search.bellman.rounding) or 1e-200
    if not _is_ceiling(model, ceiling := values + bonus * steps):
        # Solving for the small excess over v keeps the bonus from drowning in v's rounding.
        advantages = model.rewards + expectations(model.rows, values) - values[model.owners()]
        generous = model._replace(rewards=readonly(advantages + bonus), reward_error=0.0)
        excess = _Search(generous, search.policy, sweep=True)
        excess.values = bonus * steps
        try:
            excess.run(MAX_SIDE_STEPS, _ignore, enough=bonus / 8)
        except Unbounded:
            return math.inf
        if not _is_ceiling(model, ceiling := values + excess.values):
            return math.inf
    return float((ceiling - values).max())


def _is_ceiling(model: Model, guess: Floats) -> bool:
    bellman = Bellman(model)
    bellman.apply(guess)
    # A large fall has a large rounding error, but only a small one could change sign.
    margin = (model.row_error + 4 * ROUNDOFF) * np.abs(guess).max()
    margin += model.reward_error
    return bool((bellman.improved - guess < -margin)[model.is_live()].all())
