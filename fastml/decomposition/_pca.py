"""Principal component analysis."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats, as_unchecked_matrix, is_sparse
from fastml._core.memory import require_memory
from fastml._core.one_read import OneReadEstimator
from fastml._core.packing import packed
from fastml._core.parameters import Seed, check_choice, check_flag, check_real
from fastml.kernels import linear, primitives, runtime

from ._dimension import as_request

SOLVERS = "auto", "full", "covariance_eigh", "arpack", "randomized"


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, OneReadEstimator):  # type: ignore[misc]
    """Project onto the orthogonal directions of greatest variance.

    Parameters
    ----------
    n_components : int, float or "mle", optional
        How many components to keep; or a share of the variance, between 0 and 1, that they must
        exceed; or "mle" for Minka's estimate. By default, min(n_samples, n_features).
    whiten : bool, default=False
        Whether `transform` scales each component to unit variance.
    copy, svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Hints. The method follows from the data, and always gives the exact components.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        Orthonormal rows. The largest entry of each is positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray
        For each component: its variance, its share of the total, and the norm of the centred data
        along it.
    mean_ : ndarray of shape (n_features,)
    noise_variance_ : float
        The mean variance of the components left out.
    n_components_, n_samples_ : int
    n_features_in_, feature_names_in_
        The number of columns, and their names if `X` was a frame.

    Examples
    --------
    >>> PCA(1).fit([[0, 0], [3, 4], [6, 8]]).components_
    array([[0.6, 0.8]])
    """

    _takes_sparse = True
    _moments: tuple[Any, ...]
    _root: Floats | None
    n_samples_: int

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the components. A weight counts as so many copies of its row; `y` is ignored."""
        rows, weights, n_samples = self._read_batch(X, sample_weight, reset=True)
        request = as_request(self.n_components, n_samples, rows.shape[1])
        try:
            axes = linear.iterated_axes(rows, weights, request.most)
            axes = axes or _direct_axes(rows, weights, request)
        except primitives.NotFiniteError:
            self._refuse(rows)
        return self._adopt(axes, n_samples, primitives.float_type(rows))

    @all_or_nothing
    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Add a batch of any size. The result is that of one `fit` on all rows so far."""
        is_first = not hasattr(self, "_moments")
        rows, weights, n_samples = self._read_batch(X, sample_weight, reset=is_first)
        n_samples, width = n_samples + (0 if is_first else self.n_samples_), rows.shape[1]
        # Early batches may have fewer rows than the components asked for.
        enough = n_samples if self.n_components is None else max(n_samples, width)
        request = as_request(self.n_components, enough, width)
        require_memory(80 * width**2, "The scatter matrix of partial_fit")
        try:
            before = None if is_first else self._rows_so_far()
            moments, root = linear.principal.add_batch(rows, weights, before)
        except primitives.NotFiniteError:
            self._refuse(rows)
        axes = linear.principal.axes_of_root(root, moments, request)
        dtype = primitives.float_type(rows if is_first else self.components_)
        return self._adopt(axes, n_samples, dtype)

    def transform(self, X: Data) -> Floats:
        """The coordinates of each row along the components."""
        rows = self._read(X)
        dtype = primitives.float_type(rows)
        return self._apply(self._projection(dtype, is_sparse(rows), self.whiten), rows)

    def inverse_transform(self, X: Data) -> Floats:
        """The points, in the original space, that have these coordinates."""
        self._require_fitted()
        rows = as_unchecked_matrix(X)
        if rows.shape[1] != len(self.components_):
            raise ValueError(
                f"X has {rows.shape[1]} columns, but there are {len(self.components_)} components."
            )
        return self._apply(self._reconstruction(rows.dtype, self.whiten), rows)

    def get_covariance(self) -> Floats:
        """The covariance under probabilistic PCA: the components, plus equal noise elsewhere."""
        self._require_fitted()
        return self._spectral_matrix(self.explained_variance_, self.noise_variance_)

    def get_precision(self) -> Floats:
        """The inverse of `get_covariance`."""
        variances, noise = self._invertible_variances()
        return self._spectral_matrix(1 / variances, 1 / noise if noise else 0)

    def score_samples(self, X: Data) -> Floats:
        """The log density of each row under probabilistic PCA."""
        rows, (variances, noise) = self._read(X), self._invertible_variances()
        model = self._exact_mean(), self.components_, variances, noise
        distances = linear.density.squared_distances(rows, *model)
        if not np.isfinite(distances.max()):
            self._refuse(rows)
        logs = np.log(2 * np.pi * variances).sum()
        if noise:
            logs += (rows.shape[1] - len(variances)) * np.log(2 * np.pi * noise)
        with np.errstate(over="ignore"):
            return np.asarray((distances + logs) / -2, primitives.float_type(rows))

    def score(self, X: Data, y: Data = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean(dtype=np.float64))

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _check_parameters(self) -> None:
        check_flag("whiten", self.whiten)
        check_choice("svd_solver", self.svd_solver, SOLVERS)
        check_real("tol", self.tol, at_least=0)

    def _read_batch(self, X: Data, sample_weight: Data, *, reset: bool) -> tuple[Any, Floats, int]:
        self._check_parameters()
        rows = self._read(X, reset=reset)
        weights = self._read_weights(sample_weight, rows)
        return rows, weights, int(np.count_nonzero(weights)) or rows.shape[0]

    def _rows_so_far(self) -> tuple[primitives.Moments, Floats]:
        moments = primitives.Moments(*self._moments)
        if self._root is not None:
            return moments, self._root
        if moments.scatter is None:
            raise ValueError(
                "fit kept no scatter matrix for data this wide, so partial_fit cannot add to it. "
                "Use partial_fit from the first batch on."
            )
        return moments._replace(scatter=None), linear.eigen.square_root(moments.scatter)

    def _adopt(self, axes: linear.principal.Axes, n_samples: int, dtype: Any) -> Self:
        moments, squares, vectors, self._root = axes
        self._moments, count, total = tuple(moments), len(vectors), moments.squares.sum()
        degrees = max(moments.weights[0, 0] - 1, 1)
        n_left_out = min(n_samples, self.n_features_in_) - count
        is_whole = len(squares) >= count + n_left_out
        rest = squares[count:].sum() if is_whole else max(float(total - squares[:count].sum()), 0)

        self.n_samples_, self.n_components_ = n_samples, count
        self.mean_: Floats = moments.means[0].astype(dtype)
        self.components_: Floats = linear.eigen.with_fixed_signs(vectors).astype(dtype, copy=False)
        self.singular_values_ = np.sqrt(squares[:count]).astype(dtype)
        with np.errstate(over="ignore"):
            self.explained_variance_ = (squares[:count] / degrees).astype(dtype)
        self.explained_variance_ratio_ = (squares[:count] / (total or 1)).astype(dtype)
        self.noise_variance_ = float(rest / degrees / n_left_out) if n_left_out > 0 else 0.0
        return self

    def _exact_mean(self) -> Floats:
        """`mean_` before it was rounded to float32, unless the user has replaced it."""
        exact = self._moments[1][0]
        return np.where(exact.astype(self.mean_.dtype) == self.mean_, exact, self.mean_)

    def _deviations(self) -> Floats:
        """Along each component. Whitening leaves alone one that holds nothing but rounding."""
        degrees = max(self._moments[0][0, 0] - 1, 1)
        deviations = self.singular_values_.astype(np.float64) / np.sqrt(degrees)
        spreads = np.sqrt(self._moments[2][0] / degrees)
        rounding = 8 * np.finfo(self.components_.dtype).eps * (abs(self.components_) @ spreads)
        largest = deviations.max(initial=0)
        return np.where(
            deviations > np.maximum(rounding, 1e-15 * largest), deviations, largest or 1
        )

    @packed("components_", "mean_", "singular_values_")
    def _projection(self, dtype: Any, for_sparse: bool, whiten: bool) -> linear.AffineMap:
        axes = self.components_ / self._deviations()[:, None] if whiten else self.components_
        if for_sparse:
            return linear.affine_map(0.0, axes, -(axes @ self._exact_mean()))
        return linear.affine_map(self._exact_mean(), axes, 0.0, dtype)

    @packed("components_", "mean_", "singular_values_")
    def _reconstruction(self, dtype: Any, whiten: bool) -> linear.AffineMap:
        axes = self.components_.T * (self._deviations() if whiten else 1)
        return linear.affine_map(0.0, axes, self._exact_mean(), dtype)

    def _invertible_variances(self) -> tuple[Floats, float]:
        self._require_fitted()
        variances = self.explained_variance_.astype(np.float64)
        if not (
            variances.all() and (self.noise_variance_ or len(variances) == self.n_features_in_)
        ):
            raise ValueError("The model's covariance is singular. Keep fewer components.")
        return variances, self.noise_variance_

    def _spectral_matrix(self, along_components: Floats, elsewhere: float) -> Floats:
        matrix = (self.components_.T * (along_components - elsewhere)) @ self.components_
        return np.asarray(matrix + elsewhere * np.eye(len(matrix)), self.components_.dtype)


def _direct_axes(
    rows: Any, weights: Floats, request: linear.principal.Request
) -> linear.principal.Axes:
    require_memory(32 * min(rows.shape) ** 2, "The matrix of products")
    if is_sparse(rows) and linear.principal.is_wide(rows, weights):
        require_memory(16 * rows.shape[0] * rows.shape[1], "A dense copy of X")
        rows = runtime.readonly(rows.toarray())
    return linear.principal.direct_axes(rows, weights, request)
