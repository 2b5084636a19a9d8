"""Linear discriminant analysis."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats, Indices
from fastml._core.memory import require_memory
from fastml._core.one_read import ScoringClassifier, as_priors, log_or_minus_infinity
from fastml._core.packing import packed
from fastml._core.parameters import check_choice, check_flag, check_integer, check_real
from fastml._core.progress import warn
from fastml.kernels import linear, primitives


class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ScoringClassifier,
):
    """Classify by Gaussians that share one covariance, and project to where classes differ most.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        A hint. Each gives the same model, can shrink and can `transform`.
    shrinkage : float or "auto", optional
        How far, from 0 to 1, to pull the covariance towards a diagonal. "auto" is Ledoit-Wolf.
    priors : array-like of shape (n_classes,), optional
        The probability of each class. By default, its share of the data.
    n_components : int, optional
        The columns that `transform` gives: at most, and by default, min(n_classes - 1, n_features).
    store_covariance : bool, default=False
        Whether to keep `covariance_`. It is always kept unless `solver` is "svd".
    tol : float, default=1e-4
        The spread within classes, in standardised columns, below which a direction has none.
    covariance_estimator : estimator, optional
        Fitted to each class in place of `shrinkage`, for its `covariance_`.

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (n_classes,)
    means_ : ndarray of shape (n_classes, n_features)
    xbar_ : ndarray of shape (n_features,)
        The average of the means under the priors.
    coef_, intercept_ : ndarray
        The weights and offset of each class's score. Two classes share one row, their difference.
    scalings_ : ndarray of shape (n_features, min(n_classes - 1, n_features))
        The axes of the projection. The largest entry of each is positive.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each axis's share of the variance between classes.
    covariance_ : ndarray of shape (n_features, n_features)
    n_features_in_, feature_names_in_
        The number of columns, and their names if `X` was a frame.

    Examples
    --------
    >>> model = LinearDiscriminantAnalysis().fit([[0], [2], [6], [8]], [0, 0, 1, 1])
    >>> model.predict([[3], [5]]), model.transform([[5]])
    (array([0, 1]), array([[1.]]))
    """

    _moments: tuple[Any, ...]
    _n_rows: int

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Data = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn from the rows of `X` and their labels. A weight counts as copies of its row."""
        amount = self._shrinkage_amount()
        X, weights, codes = self._read_labelled(X, y, sample_weight, reset=True)
        self._n_rows = int(np.count_nonzero(weights)) or len(X)
        is_wide = max(self._n_rows, weights.sum()) < X.shape[1]
        is_plain = amount is not None and self.covariance_estimator is None
        moments = self._measure(X, weights, codes, with_scatter=is_plain and not is_wide)
        if np.count_nonzero(moments.weights[:, 0]) < 2:
            raise ValueError("At least two classes are needed; only one class has any weight.")
        if self._count_spare_rows(moments) <= 0:
            raise ValueError("The number of samples must be more than the number of classes.")
        if self.covariance_estimator is not None:
            return self._solve_tall(moments, self._estimated_covariance(X, weights, codes))
        if is_wide:
            root, ridge = linear.shrinkage.shrunk_root(X, weights, codes, moments, amount)
            return self._solve_wide(moments, root, ridge)
        if amount is None:
            covariance = linear.shrinkage.ledoit_wolf_covariance(X, weights, codes, moments)
            return self._solve_tall(moments, covariance)
        return self._solve_tall(moments, linear.shrinkage.shrunk_covariance(moments, amount))

    @all_or_nothing
    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Add a batch to those seen so far. The first call lists every label in `classes`."""
        amount, is_first = self._shrinkage_amount(), self._is_first_batch(classes)
        if amount is None or self.covariance_estimator is not None:
            raise ValueError(
                "shrinkage='auto' and covariance_estimator need all rows at once, so they cannot "
                "be used with partial_fit. Give shrinkage as a number."
            )
        if not is_first and self._moments[-1] is None:
            raise ValueError(
                "fit kept no scatter matrix for this model, so partial_fit cannot add to it. "
                "Use partial_fit from the first batch on."
            )
        X, weights, codes = self._read_labelled(
            X, y, sample_weight, reset=is_first, classes=classes
        )
        moments = self._measure(X, weights, codes, with_scatter=True)
        n_rows = int(np.count_nonzero(weights)) or len(X)
        if not is_first:
            moments, n_rows = (
                primitives.Moments(*self._moments).merged(moments),
                n_rows + self._n_rows,
            )
        self._n_rows = n_rows
        return self._solve_tall(moments, linear.shrinkage.shrunk_covariance(moments, amount))

    def transform(self, X: Data) -> Floats:
        """Project onto the axes that best separate the classes."""
        rows = self._read(X)
        return self._apply(self._projection(), rows)

    def decision_function(self, X: Data) -> Floats:
        """Each class's log probability, up to a constant. For two, the second's log odds."""
        rows = self._read(X)
        scores = self._apply(self._decider(), rows)
        return scores.ravel() if len(self.classes_) == 2 else scores

    def _shrinkage_amount(self) -> float | None:
        """None stands for Ledoit-Wolf."""
        check_choice("solver", self.solver, ["svd", "lsqr", "eigen"])
        if self.covariance_estimator is not None and self.shrinkage:
            raise ValueError("Only one of covariance_estimator and shrinkage can be set.")
        if isinstance(self.shrinkage, str):
            check_choice("shrinkage", self.shrinkage, ["auto"])
            return None
        amount = 0 if self.shrinkage is None else self.shrinkage
        return check_real("shrinkage", amount, at_least=0, at_most=1)

    def _measure(
        self, X: Floats, weights: Floats, codes: Indices, *, with_scatter: bool
    ) -> primitives.Moments:
        if len(self.classes_) < 2:
            raise ValueError(f"At least two classes are needed; got one class, {self.classes_}.")
        if with_scatter:
            require_memory(64 * X.shape[1] ** 2, "The scatter matrix")
        scatter = np.float64 if with_scatter else None
        moments = primitives.measure(X, weights, codes, len(self.classes_), scatter=scatter)
        return self._checked(moments, X)

    def _count_spare_rows(self, moments: primitives.Moments) -> float:
        totals = moments.weights[:, 0]
        return max(float(self._n_rows), float(totals.sum())) - int(np.count_nonzero(totals))

    def _estimated_covariance(self, X: Floats, weights: Floats, codes: Indices) -> Floats:
        if len(weights):
            raise ValueError("sample_weight cannot be used with covariance_estimator.")
        covariance = np.zeros((X.shape[1],) * 2)
        for code, count in enumerate(np.bincount(codes)):
            estimator = clone(self.covariance_estimator, safe=False)
            estimator.fit(X[codes == code])
            if not hasattr(estimator, "covariance_"):
                raise ValueError(f"{type(estimator).__name__} has no covariance_ attribute.")
            covariance += count / len(X) * estimator.covariance_
        return covariance

    def _keeps_covariance(self) -> bool:
        self.__dict__.pop("covariance_", None)
        return check_flag("store_covariance", self.store_covariance) or self.solver != "svd"

    def _solve_tall(self, moments: primitives.Moments, covariance: Floats) -> Self:
        if self._keeps_covariance():
            self.covariance_ = covariance
        means, tol = self._centre_means(moments), check_real("tol", self.tol, at_least=0, at_most=1)
        least = _least_variances(moments)
        has_spare_rows = self._count_spare_rows(moments) >= len(covariance)
        solved = linear.discriminant.solve_tall(covariance, least, means, tol, has_spare_rows)
        return self._adopt(means, solved)

    def _solve_wide(self, moments: primitives.Moments, root: Floats, ridge: Floats) -> Self:
        if self._keeps_covariance():
            require_memory(24 * len(ridge) ** 2, "covariance_")
            self.covariance_ = root.T @ root + np.diag(ridge)
        means, tol = self._centre_means(moments), check_real("tol", self.tol, at_least=0, at_most=1)
        least = _least_variances(moments)
        return self._adopt(means, linear.discriminant.solve_wide(root, ridge, least, means, tol))

    def _centre_means(self, moments: primitives.Moments) -> Floats:
        """Set the priors and means, and return the means less their average."""
        totals = moments.weights[:, 0]
        priors = totals
        if self.priors is not None:
            priors = as_priors(self.priors, "priors", len(totals))
            if abs(priors.sum() - 1) > 1e-5:
                warn("The priors do not sum to 1. Renormalizing.")
        self._moments, self.priors_, self.means_ = (
            tuple(moments),
            priors / priors.sum(),
            moments.means,
        )
        # A class with no weight yet is never predicted.
        self._live_priors = self.priors_ * (totals > 0)
        if not self._live_priors.any():
            raise ValueError("priors is zero for every class that has samples.")
        origin = self.means_[totals.argmax()]
        self.xbar_ = origin + self._live_priors @ (self.means_ - origin) / self._live_priors.sum()
        return np.where(totals[:, None] > 0, self.means_ - self.xbar_, 0)

    def _adopt(self, means: Floats, solved: Floats) -> Self:
        most = count = min(len(means) - 1, means.shape[1])
        if self.n_components is not None:
            count = check_integer("n_components", self.n_components, at_least=1)
        if count > most:
            raise ValueError(
                f"n_components={count} cannot be larger than min(n_features, n_classes - 1)={most}."
            )
        spreads, axes = linear.discriminant.discriminant_axes(means, solved, self._live_priors)
        self.scalings_ = linear.eigen.with_fixed_signs(axes[:most]).T
        self.explained_variance_ratio_ = spreads[:count] / (spreads.sum() or 1)
        self._n_features_out = count

        # Predictions use the scores at xbar_, since intercept_ cancels badly far from the origin.
        self._weights = solved
        self._offsets = log_or_minus_infinity(self._live_priors) - (means * solved).sum(axis=1) / 2
        self.coef_, offsets = self._contrasts()
        self.intercept_ = offsets - self.coef_ @ self.xbar_
        return self

    def _contrasts(self) -> tuple[Floats, Floats]:
        if len(self.classes_) == 2:
            return np.diff(self._weights, axis=0), np.diff(self._offsets)
        return self._weights, self._offsets

    @packed("xbar_")
    def _scorer(self) -> linear.AffineMap:
        return linear.affine_map(self.xbar_, self._weights, self._offsets)

    @packed("xbar_")
    def _decider(self) -> linear.AffineMap:
        return linear.affine_map(self.xbar_, *self._contrasts())

    @packed("xbar_", "scalings_")
    def _projection(self) -> linear.AffineMap:
        return linear.affine_map(self.xbar_, self.scalings_.T[: self._n_features_out], 0.0)


def _least_variances(moments: primitives.Moments) -> Floats:
    least = linear.discriminant.least_variances(moments)
    if not np.isfinite(least).all():
        raise ValueError("X has classes so far apart that their squares overflow. Rescale it.")
    return least
