"""Linear models: a loss, plus a penalty, minimised by a solver that suits the data's shape."""

from ._lasso import ElasticNet, Lasso
from ._lasso_cv import ElasticNetCV, LassoCV
from ._logistic import LogisticRegression
from ._ordinary import LinearRegression
from ._ridge import Ridge
from ._ridge_cv import RidgeCV
from ._sgd import SGDClassifier, SGDRegressor

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "Ridge",
    "RidgeCV",
    "SGDClassifier",
    "SGDRegressor",
]
