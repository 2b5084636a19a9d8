"""Minimising a loss plus a penalty over a linear model's coefficients.

A `Table` holds the rows, a `Risk` adds a loss from `primitives.losses`, and a solver takes that and
a `Penalty`. Least squares has direct methods too.
"""

from . import least_squares
from .newton import newton
from .normal import NormalEquations
from .penalties import Penalty, elastic_net
from .proximal import proximal_newton
from .regression import NotFiniteError, Regression, make_table
from .risk import Fit, Risk
from .tables import Table

__all__ = [
    "Fit",
    "NormalEquations",
    "NotFiniteError",
    "Penalty",
    "Regression",
    "Risk",
    "Table",
    "elastic_net",
    "least_squares",
    "make_table",
    "newton",
    "proximal_newton",
]
