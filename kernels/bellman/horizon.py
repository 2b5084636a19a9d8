"""Planning over a fixed number of steps."""

import numpy as np

from ..runtime import Floats
from .backup import Bellman
from .model import Model, Plan


def backward_induction(model: Model, horizon: int, final: Floats) -> Plan:
    """Values and policies with time first. The only error is the rounding of each backup."""
    values = np.empty((horizon + 1, model.n_states))
    policy = np.empty((horizon, model.n_states), np.int64)
    bellman, error, worst = Bellman(model), 0.0, 0.0
    values[horizon] = final
    for time in reversed(range(horizon)):
        bellman.apply(values[time + 1])
        values[time], policy[time] = bellman.improved, bellman.policy
        error = model.gamma * error + bellman.rounding
        worst = max(worst, error)
    return Plan(values, policy, worst, horizon)
