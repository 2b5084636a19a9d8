"""The linear support vector classifier."""

from typing import Any, Self

import numpy as np

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats
from fastml._core.labels import weigh_classes
from fastml._core.parameters import Seed, check_choice, check_integer, check_real
from fastml._core.progress import progress
from fastml.kernels import linear, primitives
from fastml.linear_model._classifier import LinearClassifier, against_the_rest, near_one

solvers = linear.solvers


class LinearSVC(LinearClassifier):
    """A linear classifier of wide margin. Each class is set against the rest.

    It minimises C Σ w loss + ½ Σ coef², or Σ |coef|. As in scikit-learn, the penalty covers
    `intercept_ / intercept_scaling` too.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        "hinge" needs the L2 penalty.
    dual, random_state
        Hints. The method follows from the loss and the data's shape.
    tol : float, default=1e-4
        The largest `gradient_norm_` or, under the hinge, `dual_gap_` over the objective.
    C : float, default=1.0
        The inverse strength of the penalty.
    multi_class : {"ovr"}, default="ovr"
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        The larger, the weaker the intercept's penalty.
    class_weight : dict or "balanced", optional
        What the weights of each class's rows are multiplied by. With more than two classes, that
        holds only where the class is the one set against the rest.
    verbose : bool, default=False
        Whether to draw a progress bar.
    max_iter : int, default=1000
        The most Newton iterations for each class.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    gradient_norm_ : float
        Under the squared hinge, the largest element of the mean objective's least subgradient, in
        standardised columns.
    dual_gap_ : float
        Under the hinge, a bound on how far the objective is above its minimum.
    n_iter_ : int
    n_features_in_, feature_names_in_
        The number of columns, and their names if `X` was a frame.

    Examples
    --------
    >>> LinearSVC(loss="hinge", C=10).fit([[-2], [2], [5]], [0, 1, 1]).coef_.round(2)
    array([[0.5]])
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Seed = None,
        max_iter: int = 1000,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn from the rows of `X` and their labels. A weight counts as copies of its row."""
        self._check_choices()
        X, weights, codes = self._read_labelled(X, y, sample_weight, reset=True)
        class_weights = weigh_classes(self.class_weight, self.classes_, codes, sample_weight)
        weights, positives = against_the_rest(weights, class_weights, codes)
        self._class_totals(codes, weights)
        weights, unit = near_one(weights)
        with self._naming_bad_values(X):
            machine = self._machine(X, weights, unit)

        def fit_class(index: int) -> linear.solvers.Fit:
            code, weight = positives[index]
            is_own = codes == code
            own_weights = weights if len(weights) else np.ones(len(codes))
            if weight != 1:
                own_weights = own_weights * np.where(is_own, weight, 1)
            fit = machine.fit(2.0 * is_own - 1, own_weights)
            advance()
            return fit

        with progress(self.verbose, len(positives), "LinearSVC") as advance:
            fits = machine.map(fit_class, len(positives))
        coefs = np.concatenate([fit.coefs for fit in fits])
        self._adopt(coefs[:, :-1], np.zeros(1), coefs[:, -1], primitives.float_type(X))
        self._report(fits, unit)
        return self

    def _check_choices(self) -> None:
        check_choice("multi_class", self.multi_class, ["ovr"])
        check_choice("penalty", self.penalty, ["l2", "l1"])
        check_choice("loss", self.loss, ["squared_hinge", "hinge"])
        if (self.penalty, self.loss) == ("l1", "hinge"):
            raise ValueError("penalty='l1' is not supported with loss='hinge'.")

    def _machine(self, X: Any, weights: Floats, unit: float) -> linear.solvers.hinge.Machine:
        scaling = 0.0
        if self._has_intercept():
            scaling = check_real(
                "intercept_scaling", self.intercept_scaling, at_least=1e-100, at_most=1e100
            )
        return solvers.hinge.Machine(
            X,
            weights,
            cost=unit * check_real("C", self.C, above=0),
            scaling=scaling,
            is_squared=self.loss == "squared_hinge",
            is_l1=self.penalty == "l1",
            tol=check_real("tol", self.tol, at_least=0),
            max_iter=check_integer("max_iter", self.max_iter, at_least=1),
        )

    def _report(self, fits: list[linear.solvers.Fit], unit: float) -> None:
        self.n_iter_ = max(fit.n_iter for fit in fits)
        for name in ("dual_gap_", "gradient_norm_"):
            self.__dict__.pop(name, None)
        if self.loss == "hinge":
            self.dual_gap_ = sum(fit.error for fit in fits) * self.C * unit
            figure = f"a duality gap of {self.dual_gap_:.3g}"
        else:
            self.gradient_norm_ = max(fit.error for fit in fits)
            figure = f"a gradient norm of {self.gradient_norm_:.3g}"
        if not all(fit.converged for fit in fits):
            self._warn_capped(figure)
