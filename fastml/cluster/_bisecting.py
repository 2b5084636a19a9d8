"""The top-down estimator: split one cluster in two by k-means, until there are enough."""

import heapq
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats, Indices, as_weights
from fastml._core.parameters import (
    Seed,
    check_choice,
    check_integer,
    check_random_state,
)
from fastml._core.progress import progress
from fastml.kernels import hierarchy, kmeans, primitives, runtime

from ._centres import _CentreClusterer, warn_if_too_few
from ._cutting import cut_tree
from ._seeding import SEEDERS, Weighted, scaled, weigh


class Node(NamedTuple):
    path: str
    """The sides taken from the root, so that paths sort from left to right."""
    rows: Indices
    centre: Floats
    inertia: float


class BisectingKMeans(_CentreClusterer):
    """Start with one cluster, and split one in two by k-means until there are enough.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"random", "k-means++"} or callable, default="random"
        The two starting centres of each split. A callable takes `(X, 2, random_state)`.
    n_init : int, default=1
        How many starts to try for each split.
    random_state : int, RandomState or Generator, optional
    max_iter : int, default=300
        For each split.
    verbose : bool or int, default=0
        Draw a progress bar.
    tol : float, default=1e-4
        As for `KMeans`, relative to the variance of the cluster that is split.
    copy_x : bool, default=True
        Accepted for compatibility. `X` is never changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Accepted for compatibility. Both give Lloyd's iterates.
    bisecting_strategy : {"biggest_inertia", "largest_cluster"}, default="biggest_inertia"
        Which cluster to split next: that of most inertia, or of most weight.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of squared distances to the centres.
    linkage_matrix_ : ndarray of shape (n_clusters - 1, 4)
        The splits from last to first, in SciPy's form. Its leaves are the clusters, and a height
        is the inertia of the cluster that was split.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had text column names.

    Examples
    --------
    >>> model = BisectingKMeans(3, random_state=0).fit([[0], [1], [10], [14]])
    >>> model.linkage_matrix_[:, 2].tolist()
    [8.0, 140.75]
    >>> model.cut(2).tolist()
    [1, 1, 0, 0]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | Callable[..., Data] = "random",
        n_init: int = 1,
        random_state: Seed = None,
        max_iter: int = 300,
        verbose: int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose
        self.tol = tol
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.bisecting_strategy = bisecting_strategy

    @all_or_nothing
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Grow the tree of splits.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight zero gets a label, and has no other effect.
        """
        self._check_parameters()
        k, rng = self.n_clusters, check_random_state(self.random_state)
        X, magnitude = self._read_for_fit(X)
        data = weigh(X, magnitude, as_weights(sample_weight, len(X)), k)
        leaves, splits = self._grow(data, rng)
        self._keep_tree(leaves, splits[::-1], data)
        self.labels_ = self._descend(X, magnitude)[0]
        warn_if_too_few(self.labels_, k)
        return self

    def predict(self, X: Data) -> Indices:
        """The cluster that each row reaches by taking the nearer centre at each split."""
        return self._descend(*self._read_fitted(X))[0]

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """Minus the inertia of `X` around the centres that `predict` gives it."""
        X, magnitude = self._read_fitted(X)
        labels, scale = self._descend(X, magnitude)
        points = X if scale == 1 else scaled(X.astype(np.float64), scale)
        errors = kmeans.squared_errors(points, scaled(self._centres, scale), labels)
        return -float((as_weights(sample_weight, len(X)) * errors).sum()) / scale / scale

    def cut(self, n_clusters: int | None = None, *, height: float | None = None) -> Indices:
        """Label the fitted rows as if there had been fewer splits. The model is unchanged.

        Parameters
        ----------
        n_clusters : int, optional
            This many clusters, up to the number fitted.
        height : float, optional
            Or split only the clusters whose inertia is at least this.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        self._require_fitted()
        groups = cut_tree(self.linkage_matrix_, n_clusters, height)
        from_left = np.cumsum(np.diff(groups, prepend=groups[0]) != 0, dtype=np.int32)
        return from_left.take(self.labels_)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("n_init", self.n_init, at_least=1)
        check_choice(
            "bisecting_strategy", self.bisecting_strategy, ("biggest_inertia", "largest_cluster")
        )
        if not callable(self.init):
            check_choice("init", self.init, SEEDERS)

    def _grow(self, data: Weighted, rng: np.random.RandomState) -> tuple[list[Node], list[Node]]:
        """The leaves from left to right, and the nodes in the order that they were split."""
        whole = self._lloyd(data, 0.0)._replace(rules=kmeans.Rules(1, 0.0)).run(data.X[:1])
        waiting = [(0.0, Node("", np.arange(len(data.X)), whole.centres[0], whole.inertia))]
        splits: list[Node] = []
        with progress(self.verbose, self.n_clusters - 1, "splits") as advance:
            while len(waiting) < self.n_clusters:
                splits.append(heapq.heappop(waiting)[1])
                for child in self._split(splits[-1], data, rng):
                    heapq.heappush(waiting, (-self._urgency(child, data), child))
                splits[-1] = splits[-1]._replace(rows=np.empty(0, np.int64))
                advance()
        return sorted(node for _, node in waiting), splits

    def _urgency(self, node: Node, data: Weighted) -> float:
        if node.inertia == 0 or len(node.rows) < 2:
            return -len(node.path)  # Last of all, and so as to keep the tree shallow.
        if self.bisecting_strategy == "biggest_inertia":
            return node.inertia
        return float(data.weights.take(node.rows).sum())

    def _split(self, node: Node, data: Weighted, rng: np.random.RandomState) -> list[Node]:
        if node.inertia == 0 or len(node.rows) < 2:
            return [
                node._replace(path=node.path + "0"),
                Node(node.path + "1", node.rows[:0], node.centre, 0.0),
            ]
        if node.path:
            X, weights = data.X.take(node.rows, axis=0), data.weights.take(node.rows)
            data = data._replace(X=runtime.readonly(X), weights=runtime.readonly(weights))
        problem = self._lloyd(data, node.inertia)
        best = kmeans.best_of(problem.run(self._start(data, 2, rng)) for _ in range(self.n_init))
        self._warn_if_capped(best, problem.rules)
        errors = data.weights * kmeans.squared_errors(data.X, best.centres, best.labels)
        sides = (np.flatnonzero(best.labels == side) for side in (0, 1))
        return [
            Node(
                node.path + str(side),
                node.rows.take(members),
                best.centres[side],
                float(errors.take(members).sum()),
            )
            for side, members in enumerate(sides)
        ]

    def _lloyd(self, data: Weighted, inertia: float) -> kmeans.Lloyd:
        variance = inertia / float(data.weights.sum()) / data.X.shape[1]
        points = kmeans.prepare_points(data.X, filtered=data.X.shape[1] >= 32)
        return kmeans.Lloyd(points, data.weights, kmeans.Rules(self.max_iter, self.tol * variance))

    def _keep_tree(self, leaves: list[Node], merges: list[Node], data: Weighted) -> None:
        nodes, k = leaves + merges, len(leaves)
        numbers = {node.path: number for number, node in enumerate(nodes)}
        children = [[numbers[node.path + side] for side in "01"] for node in merges]
        counts = [1] * k
        for left, right in children:
            counts.append(counts[left] + counts[right])
        inertias = [node.inertia / data.weight_scale / data.scale / data.scale for node in nodes]
        self._children = np.array(children, np.int64).reshape(-1, 2)
        self._centres = np.array([node.centre for node in nodes]) / data.scale
        self._magnitude = primitives.largest_magnitude(runtime.readonly(self._centres))
        self.linkage_matrix_ = np.column_stack([self._children, inertias[k:], counts[k:]])
        self.cluster_centers_, self.inertia_ = (
            self._centres[:k].astype(data.X.dtype),
            sum(inertias[:k]),
        )

    def _descend(self, X: Floats, magnitude: float) -> tuple[Indices, float]:
        """The labels, and the scale at which no square overflows."""
        scale = primitives.safe_scale(max(magnitude, self._magnitude), self._centres.dtype)
        children, centres = runtime.readonly(self._children), runtime.readonly(self._centres)
        return hierarchy.descend(X, scale, children, centres), scale
