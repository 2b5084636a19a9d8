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
from .intake import SUM_TOLERANCE, Audit, admit_dense, admit_sparse
from .model import Model, Plan
from .pairs import copy_pairs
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
    "admit_dense",
    "admit_sparse",
    "backward_induction",
    "copy_pairs",
    "expectations",
    "first_pair",
    "modified_policy_iteration",
    "next_pair",
    "owners_from",
    "policy_iteration",
    "run_episodes",
    "running_sums",
    "solve_discounted",
    "solve_episodic",
    "starts_from",
    "take_rows",
    "value_iteration",
]
