"""A polynomial overfits as its degree grows, and a penalty cures it.

Run `python examples/polynomial.py`.
"""

import numpy as np
from sklearn.model_selection import RepeatedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from fastml.linear_model import LinearRegression, Ridge
from fastml.model_selection import select_model

random = np.random.default_rng(0)
X, X_test = random.uniform(-1, 1, (30, 1)), random.uniform(-1, 1, (5000, 1))
y, y_test = (np.sin(np.pi * x[:, 0]) + random.normal(0, 0.3, len(x)) for x in (X, X_test))
FOLDS = RepeatedKFold(n_splits=5, n_repeats=4, random_state=0)


def walk(title, model, name, values):
    found = select_model(model, X, y, param_name=name, param_range=values, cv=FOLDS)
    print(f"\n{title:>10}{'training':>12}{'validation':>14}")
    for value, training, validation in zip(
        values, found.train_curve, found.validation_curve, strict=True
    ):
        mark = "  <- chosen" if value == found.best_value else ""
        print(f"{value:10g}{training:12.3f}{validation:14.3f}{mark}")
    error = np.mean((found.best_estimator.predict(X_test) - y_test) ** 2)
    print(f"On new data the choice has a squared error of {error:.3f}. The noise alone gives 0.09.")


plain = make_pipeline(PolynomialFeatures(include_bias=False), LinearRegression())
walk("degree", plain, "polynomialfeatures__degree", [1, 2, 3, 5, 7, 9, 12, 15])

penalised = make_pipeline(PolynomialFeatures(15, include_bias=False), Ridge())
walk("penalty", penalised, "ridge__alpha", [10, 1, 0.1, 0.01, 1e-3, 1e-5, 1e-7, 1e-9])
