"""The bottom-up estimator."""

from typing import Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from fastml._core.estimator import Estimator, all_or_nothing
from fastml._core.gate import Data, Indices
from fastml._core.parameters import check_choice, check_flag, check_integer, check_real

from ._cutting import cut_tree
from ._linkage import METHODS, link


class AgglomerativeClustering(ClusterMixin, Estimator):  # type: ignore[misc]
    """Merge the two nearest clusters until one is left, then cut the tree.

    Parameters
    ----------
    n_clusters : int or None, default=2
        Must be None if `distance_threshold` is given.
    metric : str, default="euclidean"
        As for `pairwise_distances`, or "precomputed" if `X` is a square matrix of distances, of
        which the part above the diagonal is read.
    memory : optional
        Accepted for compatibility. `cut` gives other clusterings without refitting.
    connectivity : None
        Only None is supported.
    compute_full_tree : "auto" or bool, default="auto"
        Accepted for compatibility. The tree is always whole.
    linkage : str, default="ward"
        "ward", "centroid" or "median", which need Euclidean distances, or "single", "complete",
        "average" or "weighted".
    distance_threshold : float, optional
        Clusters at this distance or more are not merged.
    compute_distances : bool, default=False
        Accepted for compatibility. `distances_` is always set.
    verbose : bool, default=False
        Draw a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    n_clusters_ : int
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
        What `linkage` returns, and SciPy's `dendrogram` draws.
    children_ : ndarray of shape (n_samples - 1, 2)
        Row i holds the two nodes that make node `n_samples + i`.
    distances_ : ndarray of shape (n_samples - 1,)
        The height of each merge.
    n_leaves_ : int
    n_connected_components_ : int
        Always 1.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had text column names.

    Examples
    --------
    >>> model = AgglomerativeClustering(2).fit([[0], [1], [10], [12]])
    >>> model.labels_.tolist()
    [1, 1, 0, 0]
    >>> model.cut(height=1.5).tolist()
    [0, 0, 2, 1]
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: str = "euclidean",
        memory: object = None,
        connectivity: None = None,
        compute_full_tree: str | bool = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Data, y: Data = None) -> Self:
        """Build the tree, and cut it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_samples)
        y : ignored
        """
        self._check_parameters()
        X, magnitude = self._read_for_fit(X, np.float64)
        if self.n_clusters is not None and len(X) < self.n_clusters:
            raise ValueError(f"n_samples={len(X)} should be >= n_clusters={self.n_clusters}.")
        matrix = self.linkage_matrix_ = link(X, magnitude, self.linkage, self.metric, self.verbose)
        self.children_, self.distances_ = matrix[:, :2].astype(np.int64), matrix[:, 2].copy()
        self.labels_ = cut_tree(matrix, self.n_clusters, self.distance_threshold)
        self.n_clusters_ = int(self.labels_.max()) + 1
        self.n_leaves_, self.n_connected_components_ = len(X), 1
        return self

    def cut(self, n_clusters: int | None = None, *, height: float | None = None) -> Indices:
        """Label the fitted rows by another cut of the same tree. The model is unchanged.

        Parameters
        ----------
        n_clusters : int, optional
            Exactly this many clusters.
        height : float, optional
            Or the largest clusters whose merges are all below this, as for `distance_threshold`.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        self._require_fitted()
        return cut_tree(self.linkage_matrix_, n_clusters, height)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags

    def _check_parameters(self) -> None:
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError("Exactly one of n_clusters and distance_threshold must be None.")
        if self.n_clusters is None:
            check_real(
                "distance_threshold", self.distance_threshold, at_least=0, allow_infinite=True
            )
        else:
            check_integer("n_clusters", self.n_clusters, at_least=1)
        if self.connectivity is not None:
            raise ValueError("connectivity is not supported: any two clusters may merge.")
        if self.compute_full_tree != "auto":
            check_flag("compute_full_tree", self.compute_full_tree)
        check_flag("compute_distances", self.compute_distances)
        check_choice("linkage", self.linkage, METHODS)
