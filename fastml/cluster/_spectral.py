"""The spectral clustering estimator."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from fastml._core.estimator import Estimator, all_or_nothing
from fastml._core.gate import Data, Floats, Indices, is_sparse
from fastml._core.memory import require_memory
from fastml._core.parallel import threads_for_jobs
from fastml._core.parameters import (
    Seed,
    check_choice,
    check_integer,
    check_random_state,
    check_real,
)
from fastml._core.progress import progress, warn, warn_not_converged
from fastml._core.sparse import as_dense_or_csr
from fastml._graph import affinities
from fastml._search.indexes import Index
from fastml.kernels import graph

from ._assignment import by_discretising, by_pivoted_qr
from ._centres import warn_if_too_few
from ._kmeans import KMeans
from ._linkage import shortest_links

PRECOMPUTED = ("precomputed", "precomputed_nearest_neighbors")
AFFINITIES = ("auto", "nearest_neighbors", "rbf", *PRECOMPUTED)
ROTATIONS = {"cluster_qr": by_pivoted_qr, "discretize": by_discretising}
DEFAULT_TOLERANCE = 1e-5
# The weight between two rows of which only one lists the other.
ONE_WAY = 0.5
# Peak use for each row and eigenvector.
BYTES_AN_ENTRY = 120


class SpectralClustering(ClusterMixin, Estimator):  # type: ignore[misc]
    """Cut a graph of similar rows where its links are weakest, for clusters of any shape.

    Parameters
    ----------
    n_clusters : int, default=8
    eigen_solver : {None, "arpack", "lobpcg", "amg"}, optional
        Accepted for compatibility.
    n_components : int, optional
        How many eigenvectors to use. By default `n_clusters`.
    random_state : int, RandomState or Generator, optional
        For k-means. The embedding does not depend on it.
    n_init : int, default=10
        How many starts k-means tries.
    gamma : float, optional
        The RBF affinity is exp(-gamma * squared distance). With `affinity="rbf"` the default is 1.
    affinity : str, default="auto"
        "nearest_neighbors"; "rbf"; "auto", which is "rbf" if `gamma` is given and otherwise
        "nearest_neighbors"; "precomputed", if `X` is a dense or sparse matrix of affinities; or
        "precomputed_nearest_neighbors", if it is one of distances.
    n_neighbors : int, default=10
        How many distinct rows each links to, itself included.
    eigen_tol : float or "auto", default="auto"
        The error allowed in an eigenvalue, as a share of the largest found. "auto" is 1e-5.
    assign_labels : {"kmeans", "discretize", "cluster_qr"}, default="kmeans"
    degree, coef0, kernel_params
        Accepted for compatibility. No supported affinity uses them.
    n_jobs : int, optional
        The number of threads. By default, as `fastml.threads` sets it.
    verbose : bool, default=False
        Draw progress bars.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    embedding_ : ndarray of shape (n_samples, n_components)
        The eigenvectors of the normalised Laplacian, over the square roots of the degrees.
    eigenvalues_ : ndarray of shape (n_components,)
        Rising from 0. A jump after the k-th suggests k clusters.
    n_connected_components_ : int
    affinity_matrix_ : ndarray or sparse array of shape (n_samples, n_samples)
        The symmetric weights of the graph, with a zero diagonal. In a neighbour graph equal rows
        are one node, whose weights are listed under the first of them.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had text column names.

    Examples
    --------
    >>> import numpy as np
    >>> angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    >>> ring = np.column_stack([np.cos(angles), np.sin(angles)])
    >>> model = SpectralClustering(2).fit(np.vstack([ring, 3 * ring]))
    >>> model.predict([[0, 1.1], [-2.8, 0]]).tolist()
    [0, 1]
    """

    _derived = ("_index", "affinity_matrix_")

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: Seed = None,
        n_init: int = 10,
        gamma: float | None = None,
        affinity: str = "auto",
        n_neighbors: int = 10,
        eigen_tol: float | str = "auto",
        assign_labels: str = "kmeans",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.eigen_solver = eigen_solver
        self.n_components = n_components
        self.random_state = random_state
        self.n_init = n_init
        self.gamma = gamma
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.eigen_tol = eigen_tol
        self.assign_labels = assign_labels
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Data, y: Data = None) -> Self:
        """Build the graph, embed it, and label the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_samples)
        y : ignored
        """
        count, tolerance = self._check_parameters()
        with threads_for_jobs(self.n_jobs):
            X = self._read(X)
            n = X.shape[0]
            for name, wanted in (("n_clusters", self.n_clusters), ("n_components", count)):
                if n < wanted:
                    raise ValueError(f"n_samples={n} should be >= {name}={wanted}.")
            require_memory(
                BYTES_AN_ENTRY * n * count, f"Embedding {n:,} rows in {count:,} dimensions"
            )
            links, nodes, self._rows = self._build_graph(X)
            self._weights: tuple[Any, ...] = tuple(links)
            count = min(count, links.n_nodes)
            groups = self._group_components(links.components(), count)
            self.eigenvalues_, embedding = self._embed(links, groups, count, tolerance)
            is_settled = groups.max() + 1 == count == self.n_clusters
            labels = groups if is_settled else self._assign(embedding, np.bincount(nodes))
        self.embedding_, self.labels_ = (
            embedding.take(nodes, axis=0),
            labels.take(nodes).astype(np.int32),
        )
        if self._affinity not in PRECOMPUTED:
            self._index = affinities.lazy_index(self._points, self._rows, 1)
        warn_if_too_few(self.labels_, self.n_clusters)
        return self

    def predict(self, X: Data) -> Indices:
        """The label of the most similar fitted row, so that those keep their own.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, n_samples)
            Points; or, if the affinity is precomputed, affinities or distances to the fitted rows.
            A row with no affinity to any gets -1.
        """
        self._require_fitted()
        if self._affinity not in PRECOMPUTED:
            queries = self._read_fitted(X, np.float64)
            with threads_for_jobs(self.n_jobs):
                index = self._index()
                found = index.nearest(index.embed(*queries), 1, np.float64)
            return self.labels_.take(self._rows.take(found.indices[:, 0]))
        matrix = as_dense_or_csr(X, dtype=np.float64)[0]
        if matrix.shape[1] != len(self.labels_):
            raise ValueError(
                f"X must have a column for each of the {len(self.labels_)} fitted rows."
            )
        if self._affinity != "precomputed":
            return self.labels_.take(affinities.least_in_rows(matrix, 1)[:, 0])
        matrix = matrix.copy() if is_sparse(matrix) else matrix
        return np.where(matrix.sum(axis=1) > 0, self.labels_.take(matrix.argmax(axis=1)), -1)

    @cached_property
    def affinity_matrix_(self) -> Any:
        self._require_fitted()
        if len(self._weights) == 1:
            return self._weights[0]
        (starts, neighbours, weights), rows, n = self._weights, self._rows, len(self.labels_)
        return sparse.csr_array((weights, (rows.repeat(np.diff(starts)), rows[neighbours])), (n, n))

    @cached_property
    def _index(self) -> Callable[[], Index]:
        return affinities.lazy_index(self._points, self._rows, 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.sparse = self.affinity in PRECOMPUTED
        return tags

    def _check_parameters(self) -> tuple[int, float]:
        """Return the number of eigenvectors, and their tolerance."""
        count = check_integer("n_clusters", self.n_clusters, at_least=1)
        check_integer("n_init", self.n_init, at_least=1)
        check_integer("n_neighbors", self.n_neighbors, at_least=2)
        check_choice("assign_labels", self.assign_labels, ("kmeans", *ROTATIONS))
        check_random_state(self.random_state)
        self._affinity = check_choice("affinity", self.affinity, AFFINITIES)
        if self.gamma is not None:
            check_real("gamma", self.gamma, at_least=0)
        if self.affinity == "auto":
            self._affinity = "nearest_neighbors" if self.gamma is None else "rbf"
        if self.eigen_solver is not None:
            check_choice("eigen_solver", self.eigen_solver, ("arpack", "lobpcg", "amg"))
        if self.n_components is not None:
            count = check_integer("n_components", self.n_components, at_least=1)
        if count != self.n_clusters and self.assign_labels != "kmeans":
            raise ValueError(f"{self.assign_labels} needs n_components to equal n_clusters.")
        if self.eigen_tol == "auto":
            return count, DEFAULT_TOLERANCE
        return count, check_real("eigen_tol", self.eigen_tol, at_least=0)

    def _read(self, X: Data) -> Any:
        for name in ("_points", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if self._affinity in PRECOMPUTED:
            matrix = as_dense_or_csr(X, dtype=np.float64)[0]
            affinities.require_square(matrix)
            self.n_features_in_ = matrix.shape[1]
            return matrix
        points = self._read_for_fit(X)[0]
        self._points = points.copy()
        return points

    def _build_graph(self, X: Any) -> affinities.RowGraph:
        if self._affinity == "nearest_neighbors":
            return affinities.neighbour_graph(X, self.n_neighbors, ONE_WAY)
        if self._affinity == "rbf":
            gamma = 1.0 if self.gamma is None else float(self.gamma)
            return affinities.row_by_row(affinities.rbf_graph(X, gamma))
        if self._affinity == "precomputed":
            return affinities.row_by_row(affinities.given_graph(X))
        return affinities.row_by_row(
            graph.from_lists(affinities.least_in_rows(X, self.n_neighbors), ONE_WAY)
        )

    def _group_components(self, components: Indices, count: int) -> Indices:
        """The graph cannot say which of too many components belong together, but distances can."""
        self.n_connected_components_ = int(components.max()) + 1
        if self.n_connected_components_ <= count:
            return components
        has_points = self._affinity not in PRECOMPUTED
        if count > 1:
            warn(
                f"The graph has {self.n_connected_components_} connected components, so the "
                f"{'nearest' if has_points else 'smallest'} were joined to leave {count}. To link "
                "them instead, raise n_neighbors or lower gamma."
            )
        if has_points:
            return graph.join_components(
                components, shortest_links(self._points[self._rows]), count
            )
        ranks = np.argsort(-np.bincount(components), kind="stable").argsort()
        return np.minimum(ranks, count - 1).take(components)

    def _embed(
        self, links: affinities.Graph, groups: Indices, count: int, tolerance: float
    ) -> tuple[Floats, Floats]:
        with progress(self.verbose, None, "eigenvector steps") as advance:
            found = graph.smallest_eigenpairs(links, groups, count, tolerance, advance)
        if found.shortfall > 1:
            warn_not_converged(
                f"The eigenvalues stopped with {found.shortfall:.3g} times the error that "
                "eigen_tol allows."
            )
        return found.values, found.embedding

    def _assign(self, embedding: Floats, counts: Indices) -> Indices:
        if len(embedding) <= self.n_clusters:
            return np.arange(len(embedding))
        if self.assign_labels in ROTATIONS:
            return ROTATIONS[self.assign_labels](embedding / np.abs(embedding).max())
        options: dict[str, Any] = {"random_state": self.random_state, "verbose": self.verbose}
        model = KMeans(self.n_clusters, n_init=self.n_init, **options)
        return model.fit_predict(embedding, sample_weight=counts)
