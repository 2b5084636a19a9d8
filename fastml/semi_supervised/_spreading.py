"""The label spreading estimator."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from fastml._core.estimator import Estimator, all_or_nothing
from fastml._core.gate import Array, Data, Floats, Indices, locate
from fastml._core.labels import as_labels, encode_labels
from fastml._core.memory import require_memory
from fastml._core.parallel import threads_for_jobs
from fastml._core.parameters import check_choice, check_integer, check_real
from fastml._core.progress import progress, warn, warn_not_converged
from fastml._core.scoring import ClassifierMixin
from fastml._core.sparse import as_dense_or_csr
from fastml._graph import affinities
from fastml._search.indexes import Index
from fastml.kernels import graph, runtime

UNLABELLED = -1
DEFAULT_GAMMA = 20.0
# The weight between two rows of which only one lists the other. Such links often cross between
# classes, so they should decide only where no path of mutual neighbours is near.
ONE_WAY = 2.0**-16
# Bounds the workspace of an RBF prediction.
PAIRS_AT_ONCE = 1 << 21


class LabelSpreading(ClassifierMixin, Estimator):
    """Spread the labels of a few rows to the rest, along a graph of similar rows.

    Parameters
    ----------
    kernel : {"auto", "knn", "rbf"} or callable, default="auto"
        "auto" is "rbf" if `gamma` is given, and otherwise "knn". A callable takes two sets of
        rows, and returns the dense or sparse matrix of affinities between them.
    gamma : float, optional
        The RBF affinity is exp(-gamma * squared distance). With `kernel="rbf"` the default is 20.
    n_neighbors : int, default=7
        How many distinct rows each links to, itself included.
    alpha : float, default=0.2
        Between 0 and 1: how far a row trusts its neighbours over the label that it was given.
    max_iter : int, default=10000
    tol : float, default=1e-3
        The estimated error allowed in any one row of `label_distributions_`.
    n_jobs : int, optional
        The number of threads. By default, as `fastml.threads` sets it.
    verbose : bool, default=False
        Draw a progress bar.

    Attributes
    ----------
    transduction_ : ndarray of shape (n_samples,)
        Each row's class, or -1 if no label reaches it.
    label_distributions_ : ndarray of shape (n_samples, n_classes)
        Each row sums to 1, or is all zero if no label reaches it.
    unreached_ : ndarray of shape (n_samples,)
        True for rows in a part of the graph that has no label. If there are any, `fit` warns.
    classes_ : ndarray of shape (n_classes,)
    X_ : ndarray of shape (n_samples, n_features)
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had text column names.

    Examples
    --------
    >>> X = [[0], [1], [2], [10], [11], [12]]
    >>> model = LabelSpreading(n_neighbors=3).fit(X, [5, -1, -1, -1, -1, 8])
    >>> model.transduction_.tolist()
    [5, 5, 5, 8, 8, 8]
    """

    _derived = ("_index",)

    def __init__(
        self,
        kernel: str | Callable[..., Data] = "auto",
        *,
        gamma: float | None = None,
        n_neighbors: int = 7,
        alpha: float = 0.2,
        max_iter: int = 10_000,
        tol: float = 1e-3,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Data, y: Data) -> Self:
        """Build the graph, and spread the labels until they settle.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Whole numbers or text, with -1 for a row that has no label.
        """
        alpha = self._check_parameters()
        X = self._read_for_fit(X)[0]
        self.classes_, codes = _encode(as_labels(y, len(X)))
        n_classes, self.X_ = len(self.classes_), X.copy()
        require_memory(
            24 * len(X) * n_classes, f"Spreading {n_classes:,} classes over {len(X):,} rows"
        )
        with threads_for_jobs(self.n_jobs), progress(self.verbose, None, "sweeps") as advance:
            links, nodes, self._rows = self._build_graph(X)
            given = np.zeros((links.n_nodes, n_classes))
            np.add.at(given, (nodes[codes >= 0], codes[codes >= 0]), 1)
            found = graph.spread(
                links, given, alpha, graph.Stopping(self.tol, self.max_iter, advance)
            )
        if found.error > self.tol:
            warn_not_converged(
                f"max_iter={self.max_iter} left an error of about {found.error:.3g}."
            )
        self.label_distributions_, self.n_iter_ = (
            found.distributions.take(nodes, axis=0),
            found.n_iter,
        )
        self.transduction_, self.unreached_ = self._decide(self.label_distributions_)
        self._index = affinities.lazy_index(self.X_, self._rows, self._n_neighbors)
        return self

    def predict_proba(self, X: Data) -> Floats:
        """The mean distribution of each row's fitted neighbours. Uniform if no label reaches it."""
        votes = self._votes(X)
        votes[_report_unreached(votes)] = 1
        return np.asarray(votes / votes.sum(axis=1, keepdims=True))

    def predict(self, X: Data) -> Array:
        """Each row's likeliest class, or -1 if no label reaches it."""
        return self._decide(self._votes(X))[0]

    @cached_property
    def _index(self) -> Callable[[], Index]:
        return affinities.lazy_index(self.X_, self._rows, self._n_neighbors)

    def _check_parameters(self) -> float:
        check_integer("max_iter", self.max_iter, at_least=1)
        check_real("tol", self.tol, at_least=0)
        self._n_neighbors = check_integer("n_neighbors", self.n_neighbors, at_least=2)
        self._gamma = check_real(
            "gamma", DEFAULT_GAMMA if self.gamma is None else self.gamma, at_least=0
        )
        self._kernel = self.kernel
        if (
            not callable(self.kernel)
            and check_choice("kernel", self.kernel, ("auto", "knn", "rbf")) == "auto"
        ):
            self._kernel = "knn" if self.gamma is None else "rbf"
        return check_real("alpha", self.alpha, above=0, below=1)

    def _build_graph(self, X: Floats) -> affinities.RowGraph:
        if callable(self._kernel):
            return affinities.row_by_row(affinities.given_graph(_call(self._kernel, X, X)))
        if self._kernel == "rbf":
            return affinities.row_by_row(affinities.rbf_graph(X, self._gamma))
        return affinities.neighbour_graph(X, self._n_neighbors, ONE_WAY)

    def _votes(self, X: Data) -> Floats:
        self._require_fitted()
        X, magnitude = self._read_fitted(X, np.float64)
        with threads_for_jobs(self.n_jobs):
            if callable(self._kernel):
                return np.asarray(_call(self._kernel, self.X_, X).T @ self.label_distributions_)
            return (
                self._rbf_votes(X) if self._kernel == "rbf" else self._neighbour_votes(X, magnitude)
            )

    def _neighbour_votes(self, X: Floats, magnitude: float) -> Floats:
        k = min(self._n_neighbors, len(self._rows))
        index = self._index()
        found = index.nearest(index.embed(X, magnitude), k, np.float64)
        rows = self._rows.take(found.indices)
        rows = np.where(found.distances[:, :1] == 0, rows[:, :1], rows)  # A fitted row is itself.
        if len(X) < 64:  # SciPy takes longer than this to make a matrix.
            return np.asarray(self.label_distributions_.take(rows, axis=0).sum(axis=1))
        parts = np.ones(rows.size), rows.ravel(), np.arange(0, rows.size + 1, k)
        return np.asarray(
            sparse.csr_array(parts, (len(X), len(self.X_))) @ self.label_distributions_
        )

    def _rbf_votes(self, X: Floats) -> Floats:
        points, step = (
            runtime.readonly(self.X_.astype(np.float64, copy=False)),
            32 + PAIRS_AT_ONCE // len(self.X_),
        )
        votes = np.empty((len(X), len(self.classes_)))
        for first in range(0, len(X), step):
            weights = affinities.squared_distances(X[first : first + step], points)
            weights -= weights.min(axis=1, keepdims=True)  # Or a far row's would all underflow.
            graph.fade(weights, self._gamma)
            votes[first : first + step] = weights @ self.label_distributions_
        return votes

    def _decide(self, votes: Floats) -> tuple[Array, Array]:
        labels, is_unreached = self.classes_.take(votes.argmax(axis=1)), _report_unreached(votes)
        if is_unreached.any():
            labels = labels if labels.dtype.kind in "if" else labels.astype(object)
            labels[is_unreached] = UNLABELLED
        return labels, is_unreached


def _call(kernel: Callable[..., Data], X: Floats, Y: Floats) -> Data:
    matrix = as_dense_or_csr(kernel(X, Y), "The kernel's result", dtype=np.float64)[0]
    if matrix.shape != (len(X), len(Y)):
        raise ValueError(f"The kernel must return shape {(len(X), len(Y))}; got {matrix.shape}.")
    return matrix


def _encode(y: Array) -> tuple[Array, Indices]:
    """The classes, and each row's position among them or -1. Among text, "-1" is no label too."""
    is_labelled = np.ones(len(y), bool)
    if y.dtype.kind == "O":
        is_labelled = np.array([str(label) not in ("-1", "-1.0") for label in y])
    elif y.dtype.kind in "ifUS":
        is_labelled = y != np.array(UNLABELLED).astype(y.dtype.kind)
    if not is_labelled.any():
        raise ValueError("y has no label to spread: every row is -1.")
    codes = np.full(len(y), UNLABELLED, np.int32)
    try:
        classes, codes[is_labelled] = encode_labels(y[is_labelled])
    except ValueError:
        encode_labels(np.where(is_labelled, y, y[is_labelled][:1]))  # Names the row within all y.
        raise
    return classes, codes


def _report_unreached(votes: Floats) -> Array:
    is_unreached: Array = np.einsum("ij->i", votes) == 0
    if is_unreached.any():
        warn(
            f"No label reaches {is_unreached.sum():,} of the rows, the first "
            f"{locate(is_unreached)}, so their class is -1. Label some of them, raise n_neighbors "
            "or lower gamma."
        )
    return is_unreached
