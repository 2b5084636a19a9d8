"""Markov decision processes: planning with proven error bounds, and tabular learning."""

# Lazily, since only the learners need scikit-learn.
lazy from ._learning import QLearning, Sarsa, TemporalDifference
lazy from ._model import MDP
lazy from ._planning import (
    backward_induction,
    evaluate_policy,
    policy_iteration,
    solve,
    value_iteration,
)
lazy from ._simulation import Episodes, simulate
lazy from ._solution import Solution

__all__ = [
    "MDP",
    "Episodes",
    "QLearning",
    "Sarsa",
    "Solution",
    "TemporalDifference",
    "backward_induction",
    "evaluate_policy",
    "policy_iteration",
    "simulate",
    "solve",
    "value_iteration",
]
