"""Planning and learning in Markov decision processes. `backup` has the mathematics."""

from .agents import (
    Agent,
    Controller,
    Policy,
    Predictor,
    Rates,
    Recorder,
    Step,
    first_pair,
    next_pair,
)
from .discounted import (
    Method,
    modified_policy_iteration,
    policy_iteration,
    solve_discounted,
    value_iteration,
)
from .episodes import STEPS_PER_CALL, Tally, World, run_episodes, running_sums
from .episodic import Unbounded, solve_episodic
from .horizon import backward_induction
from .intake import SUM_TOLERANCE, Audit, group_pairs, normalize, sparsify
from .model import Model, Plan
from .rows import ROUNDOFF, Rows, expectations, owners_from, starts_from, take_rows

__all__ = [
    "ROUNDOFF",
    "STEPS_PER_CALL",
    "SUM_TOLERANCE",
    "Agent",
    "Audit",
    "Controller",
    "Method",
    "Model",
    "Plan",
    "Policy",
    "Predictor",
    "Rates",
    "Recorder",
    "Rows",
    "Step",
    "Tally",
    "Unbounded",
    "World",
    "backward_induction",
    "expectations",
    "first_pair",
    "group_pairs",
    "modified_policy_iteration",
    "next_pair",
    "normalize",
    "owners_from",
    "policy_iteration",
    "run_episodes",
    "running_sums",
    "solve_discounted",
    "solve_episodic",
    "sparsify",
    "starts_from",
    "take_rows",
    "value_iteration",
]
