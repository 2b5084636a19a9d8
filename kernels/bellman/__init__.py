"""Planning and learning in Markov decision processes."""

from .discounted import Method, solve_discounted, value_iteration
from .intake import SUM_TOLERANCE, Audit, normalize, sparsify
from .model import Model, Plan
from .rows import ROUNDOFF, Rows, expectations, starts_from, take_rows

__all__ = [
    "ROUNDOFF",
    "SUM_TOLERANCE",
    "Audit",
    "Method",
    "Model",
    "Plan",
    "Rows",
    "expectations",
    "normalize",
    "solve_discounted",
    "sparsify",
    "starts_from",
    "take_rows",
    "value_iteration",
]
