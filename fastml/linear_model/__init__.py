"""Linear models: a loss, plus a penalty, minimised by a solver that suits the data's shape."""

from ._lasso import ElasticNet, Lasso
from ._ridge import LinearRegression, Ridge

__all__ = ["ElasticNet", "Lasso", "LinearRegression", "Ridge"]
