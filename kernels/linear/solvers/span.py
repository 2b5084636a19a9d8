"""A start for tables with far more columns than rows.

Under an L2 penalty the best coefficients are a mix of the rows. So the same problem can be solved
on any square root of the rows' products, which has only as many columns as there are rows.
"""

from collections.abc import Callable

import numpy as np

from ...primitives import centred
from ...runtime import Floats, readonly, serial_blas
from .newton import newton
from .normal import TRUSTED, inverted, trusted_factor
from .penalties import elastic_net
from .regression import make_table
from .risk import Risk
from .row_products import row_products
from .tables import Table

MOST_ROWS = 1500
JITTER = 1e-7  # Centred rows are dependent.


def start_in_span(
    X: Floats, table: Table, risk_on: Callable[[Table], Risk], l2: Floats, start: Floats, tol: float
) -> Floats:
    """Coefficients near the minimum where that saves time, and otherwise `start`."""
    n_rows, width = X.shape
    if (
        n_rows > min(MOST_ROWS, width // 3)
        or width < 500
        or not l2[:-1].all()
        or start[:, :-1].any()
    ):
        return start
    rows, scales = centred(X, table.centre, np.float64), l2[:-1] ** -0.5
    if (scales != 1).any():
        rows *= scales
    with serial_blas(n_rows < 200):
        products = row_products(rows)
    size = products.trace() or 1.0
    products /= size
    products.flat[:: n_rows + 1] += JITTER
    if (factor := trusted_factor(products, TRUSTED[8])) is None:
        return start
    weights, has_intercept = (
        readonly(table.weights[:n_rows].astype(np.float64)),
        table.squares[-1] > 0,
    )
    small = make_table(readonly(factor.T * size**0.5), weights, has_intercept, centred=False)
    penalty = elastic_net(0.0, 1.0, np.ones(n_rows)).with_intercept()
    first = np.column_stack([np.zeros((len(start), n_rows)), start[:, -1]])
    found = newton(risk_on(small), penalty, first, tol, 30).coefs
    with serial_blas():
        mixes = found[:, :-1] @ inverted(factor).T / size**0.5
        return np.column_stack([mixes @ rows * scales, found[:, -1]])
