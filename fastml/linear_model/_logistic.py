"""Logistic regression."""

from functools import partial
from typing import Any, Self

import numpy as np

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats, Indices, is_sparse
from fastml._core.labels import weigh_classes
from fastml._core.memory import require_memory
from fastml._core.parameters import Seed, check_choice, check_integer, check_real
from fastml._core.progress import progress, warn_not_converged
from fastml.kernels import linear, primitives

from ._base import as_start
from ._classifier import LinearClassifier, near_one, weigh_rows

SOLVERS = [
    "auto",
    "lbfgs",
    "liblinear",
    "newton-cd",
    "newton-cd-gram",
    "newton-cg",
    "newton-cholesky",
    "sag",
    "saga",
]


class LogisticRegression(LinearClassifier):
    """Classify by log odds that are linear: one set for two classes, and a softmax for more.

    It minimises Σ w log_loss + alpha Σ (l1_ratio |coef| + ½ (1 - l1_ratio) coef²).

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. 0 means none.
    C : float, default=1.0
        1 / alpha, as another way to give it. Set at most one of the two.
    l1_ratio : float, default=0.0
        The share of the penalty, from 0 to 1, that is L1.
    dual, intercept_scaling, random_state, solver
        Hints. The method follows from the penalty and the data's shape.
    tol : float, default=1e-4
        The largest `gradient_norm_` at which to stop.
    fit_intercept : bool, default=True
        The intercept has no penalty.
    class_weight : dict or "balanced", optional
        What the weights of each class's rows are multiplied by.
    max_iter : int, default=100
        The most Newton iterations.
    verbose : bool, default=False
        Whether to draw a progress bar.
    warm_start : bool, default=False
        Whether to start from the last fit.
    penalty_weights : array-like of shape (n_features,), optional
        What each feature's penalty is multiplied by. 0 leaves it free.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Minus infinity for a class with no weight.
    gradient_norm_ : float
        The largest element of the mean objective's least subgradient, in standardised columns.
    n_iter_ : ndarray of shape (1,)
    solver_ : "newton" or "proximal_newton"
    n_features_in_, feature_names_in_
        The number of columns, and their names if `X` was a frame.

    Examples
    --------
    >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[2.5]]), model.predict_proba([[1.5]]).round(2)
    (array(['yes'], dtype='<U3'), array([[0.5, 0.5]]))
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Seed = None,
        solver: str = "auto",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        penalty_weights: Data = None,
    ) -> None:
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.penalty_weights = penalty_weights

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn from the rows of `X` and their labels. A weight counts as copies of its row."""
        check_choice("solver", self.solver, SOLVERS)
        tol = check_real("tol", self.tol, at_least=0)
        max_iter = check_integer("max_iter", self.max_iter, at_least=0)
        X, weights, codes = self._read_labelled(X, y, sample_weight, reset=True)
        class_weights = weigh_classes(self.class_weight, self.classes_, codes, sample_weight)
        weights = weigh_rows(weights, class_weights, codes)
        totals, has_intercept = self._class_totals(codes, weights), self._has_intercept()
        weights, unit = near_one(weights)
        penalty = self._penalty(unit)
        require_memory(8 * len(totals) * (len(codes) + 30 * X.shape[1]), "The solver's state")
        with self._naming_bad_values(X):
            table = linear.solvers.make_table(X, weights, has_intercept, centred=has_intercept)
        risk_on, start = partial(_risk, codes, totals > 0), self._start(table.centre, totals)
        if penalty.is_smooth() and not is_sparse(X) and max_iter:
            start = linear.solvers.start_in_span(X, table, risk_on, penalty.l2, start, tol)
        minimise = linear.solvers.newton if penalty.is_smooth() else linear.solvers.proximal_newton
        with progress(self.verbose, max_iter, "LogisticRegression") as advance:
            fit = minimise(risk_on(table), penalty, start, tol, max_iter, advance)
        self._keep(fit.coefs, table.centre, totals > 0, primitives.float_type(X))
        self.solver_ = minimise.__name__
        self.n_iter_, self.gradient_norm_ = np.array([fit.n_iter], np.int32), fit.error
        if not (penalty.l1.any() or penalty.l2.any()) and self._separates(X, codes, weights):
            warn_not_converged(
                "The classes are separable, so with no penalty the likelihood has no maximum. The "
                "model separates them, but its probabilities are arbitrarily sure. Use a penalty."
            )
        elif not fit.converged:
            self._warn_capped(f"a gradient norm of {fit.error:.3g}")
        return self

    def predict_proba(self, X: Data) -> Floats:
        """The probability of each class, of shape (n_samples, n_classes)."""
        return self._softmax(X, linear.PROBABILITIES)

    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of `predict_proba`, exact even where that rounds to zero."""
        return self._softmax(X, linear.LOG_PROBABILITIES)

    def _strength(self) -> float:
        alpha = check_real("alpha", self.alpha, at_least=0)
        C = check_real("C", self.C, above=0, allow_infinite=True)
        if alpha != 1 and C != 1:
            raise ValueError(f"Set alpha or its inverse C, but not both; got {alpha=} and {C=}.")
        return alpha / C

    def _penalty(self, unit: float) -> linear.solvers.Penalty:
        strength = self._strength() / unit
        l1 = strength * check_real("l1_ratio", self.l1_ratio, at_least=0, at_most=1)
        return linear.solvers.elastic_net(
            l1, strength - l1, self._penalty_weights()
        ).with_intercept()

    def _start(self, centre: Floats, totals: Floats) -> Floats:
        """The last fit, or else the classes' shares, for those that have weight."""
        n_stored = self._count_scores()
        coefs, is_live = self._starts((n_stored, len(centre))), totals > 0
        start = np.zeros((np.count_nonzero(is_live), len(centre) + 1))
        start[:, -1] = np.log(totals[is_live])
        if coefs.any() and is_live.all() and np.isfinite(self.intercept_).all():
            offsets = as_start(self.intercept_, "intercept_", (n_stored,)) + coefs @ centre
            start[:] = 0
            start[-n_stored:] = np.column_stack([coefs, offsets])
        start[:, -1] *= self.fit_intercept
        if len(start) == 2:
            return start[1:] - start[:1]
        # Under an L2 penalty alone, the classes' coefficients sum to zero.
        return start if self.l1_ratio and self._strength() else start - start.mean(axis=0)

    def _keep(self, coefs: Floats, centre: Floats, is_live: Any, dtype: np.dtype[Any]) -> None:
        if len(is_live) > 2:
            live = coefs if len(coefs) > 1 else coefs * [[-0.5], [0.5]]
            coefs = np.zeros((len(is_live), live.shape[1]))
            coefs[:, -1], coefs[is_live] = -np.inf, live
        self._adopt(coefs[:, :-1], centre, coefs[:, -1], dtype)
        if len(is_live) > 2:
            self.intercept_ = self.intercept_ - self.intercept_[is_live].mean()

    def _separates(self, X: Any, codes: Indices, weights: Floats) -> bool:
        is_right = self._apply(self._scorer(), X, linear.LABELS) == codes
        return bool(is_right[weights > 0].all() if len(weights) else is_right.all())


def _risk(codes: Indices, is_live: Any, table: linear.solvers.Table) -> linear.solvers.Risk:
    """The loss among the classes that have weight."""
    n_live = int(np.count_nonzero(is_live))
    targets = codes if is_live.all() else (is_live.cumsum() - 1)[codes]
    if n_live == 2:
        return linear.solvers.Risk(table, primitives.losses.LOGISTIC, targets)
    return linear.solvers.Risk(table, primitives.losses.SOFTMAX, targets, n_live)
