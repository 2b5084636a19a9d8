"""Minimising a loss plus a penalty over a linear model's coefficients.

A `Table` holds the rows, a `Risk` adds a loss from `primitives.losses`, and a solver takes that and
a `Penalty`. Least squares has direct methods too.
"""

from . import hinge, least_squares, sgd
from .newton import newton
from .normal import NormalEquations
from .penalties import Penalty, elastic_net
from .proximal import proximal_newton
from .regression import Regression, make_table
from .risk import Fit, Risk
from .rows import as_rows
from .samples import mean_loss
from .span import start_in_span
from .tables import Table

__all__ = [
    "Fit",
    "NormalEquations",
    "Penalty",
    "Regression",
    "Risk",
    "Table",
    "as_rows",
    "elastic_net",
    "hinge",
    "least_squares",
    "make_table",
    "mean_loss",
    "newton",
    "proximal_newton",
    "sgd",
    "start_in_span",
]
