"""The support vector classifier with a kernel."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Array, Data, Floats, Indices, as_weights
from fastml._core.labels import as_labels, encode_labels, weigh_classes
from fastml._core.memory import require_memory
from fastml._core.one_read import OneReadEstimator
from fastml._core.packing import packed
from fastml._core.parameters import Seed, check_choice, check_flag, check_integer, check_real
from fastml._core.progress import progress, warn_not_converged
from fastml._core.scoring import ClassifierMixin
from fastml._core.sparse import as_dense_or_csr
from fastml.kernels import primitives, runtime, svm

from ._functions import Kernel, read_kernel
from ._predictors import Predictor, predictor_for

# Without `max_iter`, a pair may make this many moves, and more for each training row.
MOVES, MOVES_A_ROW = 20_000_000, 2_000


class SVC(ClassifierMixin, OneReadEstimator):
    """A support vector classifier, with a machine for each pair of classes.

    Each minimises ``|f|^2 / 2 + C * sum(weight * max(0, 1 - y * (f(x) + b)))``, where the norm is
    the kernel's. For probabilities, use ``CalibratedClassifierCV(SVC(), ensemble=False)``.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a violated margin.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two matrices of points, and returns their kernel matrix.
    degree : int, default=3
    gamma : "scale", "auto" or float, default="scale"
        "scale" is ``1 / (n_features * X.var())``, under the sample weights. "auto" is
        ``1 / n_features``.
    coef0 : float, default=0.0
        The constant in "poly" and "sigmoid".
    shrinking : bool, default=True
        Set aside, until the end, the points that look settled.
    tol : float, default=1e-3
        The KKT gap at which a pair is solved.
    cache_size : float, default=200
        The most megabytes of kernel rows that are kept for each pair being solved.
    class_weight : dict or "balanced", optional
        Multiplies `C` for each class.
    verbose : bool, default=False
        Draw a progress bar.
    max_iter : int, default=-1
        The most moves for each pair. -1 allows 20 million, and 2,000 more for each row.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class, or for each pair.
    break_ties : bool, default=False
        Settle tied votes by confidence, not by the order of the classes.
    random_state : ignored
        Nothing is random.

    Attributes
    ----------
    classes_, class_weight_ : ndarray of shape (n_classes,)
        A class with no weight is left out.
    support_, support_vectors_, n_support_ : ndarray
        The support vectors' row numbers and values, sorted by class, and each class's count.
    dual_coef_ : ndarray of shape (n_classes - 1, n_support_vectors)
    intercept_, n_iter_, kkt_gap_ : ndarray of shape (n_pairs,)
    coef_ : ndarray of shape (n_pairs, n_features)
        For the linear kernel alone.
    gamma_ : float
    fit_status_ : int
        1 if a pair stopped short of `tol`, and otherwise 0.
    shape_fit_ : tuple

    Examples
    --------
    >>> SVC().fit([[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "mixed", "mixed"]).predict(
    ...     [[0.1, 0.9]]
    ... )
    array(['mixed'], dtype='<U5')
    """

    _takes_sparse = True
    _kernel: tuple[Any, ...]
    classes_: Array

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: object = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Solve each pair of classes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Or, for a precomputed kernel, the kernel matrix of shape (n_samples, n_samples).
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies `C` for each row.
        """
        points = self._read(X, reset=True)
        settings, weights = (
            self._settings(points.shape[0]),
            as_weights(sample_weight, points.shape[0]),
        )
        classes, shares = self._sort(y, weights), np.zeros(len(weights))
        shares[classes.rows] = weights[classes.rows] / weights.max()
        kernel = read_kernel(self, points, runtime.readonly(shares))
        n_classes = len(self.classes_)
        require_memory(8 * n_classes * (2 * len(classes.rows) + 4 * n_classes), "The coefficients")
        with progress(self.verbose, n_classes * (n_classes - 1) // 2, "Pairs") as advance:
            machines = kernel.train(points, classes, settings, advance)
        if np.isnan(machines.gaps).any():
            raise ValueError("The kernel's values, times C, overflow. Rescale X.")
        self._keep(points, kernel, classes, machines)
        self.fit_status_ = int(machines.gaps.max() > settings.tol)
        if self.fit_status_:
            warn_not_converged(
                f"SVC stopped after {machines.n_moves.max():,} moves with a KKT gap of "
                f"{machines.gaps.max():.3g}, above tol={settings.tol:g}. Scale X, as with "
                "StandardScaler, or lower C, or raise max_iter."
            )
        return self

    def predict(self, X: Data) -> Array:
        """The class that wins the most pairs."""
        if self.break_ties and self._is_by_pair():
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        answers = self._decide(X, svm.RANKS if self.break_ties else svm.VOTES)
        winners: Indices = answers.argmax(axis=1)
        return self.classes_.take(winners)

    def decision_function(self, X: Data) -> Floats:
        """Each row's scores.

        With two classes, one value, positive for the second. With more, each class's votes plus
        under a third for its confidence; or with "ovo" each pair's value, positive for its first.
        """
        self._require_fitted()
        if len(self.classes_) == 2:
            return -self._decide(X, svm.PAIRS)[:, 0]
        return self._decide(X, svm.PAIRS if self._is_by_pair() else svm.RANKS)

    @property
    def coef_(self) -> Floats:
        """The weights of each pair's hyperplane."""
        if not hasattr(self, "_kernel") or self._kernel[0] != "linear":
            raise AttributeError("coef_ is only available after fitting with a linear kernel.")
        return svm.pair_weights(self.support_vectors_, self.dual_coef_, self.n_support_)

    def _as_rows(self, X: Data) -> Any:
        return as_dense_or_csr(X)[0]

    def _is_by_pair(self) -> bool:
        shape = check_choice(
            "decision_function_shape", self.decision_function_shape, ("ovr", "ovo")
        )
        return shape == "ovo"

    def _settings(self, n_samples: int) -> svm.Settings:
        self._is_by_pair(), check_flag("break_ties", self.break_ties)
        max_iter = check_integer("max_iter", self.max_iter, at_least=-1)
        return svm.Settings(
            tol=check_real("tol", self.tol, above=0),
            budget=MOVES + MOVES_A_ROW * n_samples if max_iter < 0 else max_iter,
            shrinks=check_flag("shrinking", self.shrinking),
            cache_bytes=min(check_real("cache_size", self.cache_size, above=0), 1e9) * 2**20,
        )

    def _sort(self, y: Data, weights: Floats) -> svm.Classes:
        """Set `classes_`, and list the rows that have any weight by class."""
        classes, codes = encode_labels(as_labels(y, len(weights)))
        class_weights = weigh_classes(self.class_weight, classes, codes, weights)
        with np.errstate(over="ignore"):
            costs = check_real("C", self.C, above=0, allow_infinite=True) * np.where(
                (weights := weights * class_weights[codes]) > 0, weights, np.nan
            )
        rows = np.flatnonzero(costs > 0)
        counts = np.bincount(codes[rows], minlength=len(classes))
        self.classes_, self.class_weight_ = classes[counts > 0], class_weights[counts > 0]
        if len(self.classes_) < 2:
            raise ValueError(f"SVC needs two classes with weight; got {len(self.classes_)} class.")
        rows = rows[np.argsort(codes[rows].astype(np.min_scalar_type(len(classes))), kind="stable")]
        return svm.Classes(rows, np.concatenate([[0], counts[counts > 0].cumsum()]), costs[rows])

    def _keep(self, points: Any, kernel: Kernel, classes: svm.Classes, found: svm.Machines) -> None:
        chosen = np.flatnonzero(found.coefficients.any(axis=0))
        self.support_: Indices = classes.rows[chosen].astype(np.int32)
        self.n_support_ = np.diff(np.searchsorted(chosen, classes.starts)).astype(np.int32)
        self.support_vectors_ = (
            np.empty((0, 0))
            if kernel.name == "precomputed"
            else primitives.take_rows(points, self.support_)
        )
        self.dual_coef_ = self._sign * found.coefficients.take(chosen, axis=1)
        self.intercept_ = self._sign * found.intercepts
        self.n_iter_, self.kkt_gap_ = found.n_moves, np.maximum(found.gaps, 0)
        self._kernel, self.gamma_, self.shape_fit_ = tuple(kernel), kernel.gamma, points.shape

    @property
    def _sign(self) -> int:
        """A pair's first class is positive, but with two classes scikit-learn's second is."""
        return -1 if len(self.classes_) == 2 else 1

    def _decide(self, X: Data, want: int) -> Floats:
        queries = self._read(X)
        answers, is_finite = self._predictor()(queries, want)
        if not is_finite:
            self._refuse(queries)
        return answers

    @packed("intercept_")
    def _predictor(self) -> Predictor:
        voters = svm.Voters(
            np.ascontiguousarray(self._sign * self.dual_coef_, np.float64),
            np.ascontiguousarray(self._sign * self.intercept_, np.float64),
            np.concatenate([[0], self.n_support_.cumsum()]),
        )
        return predictor_for(Kernel(*self._kernel), self.support_vectors_, self.support_, voters)
