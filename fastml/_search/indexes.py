"""Exact search over a set of points, by tree or by brute force. The two give the same answers."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from fastml._core.gate import Floats, Indices
from fastml._core.memory import require_memory
from fastml.kernels import distances, kdtree, runtime

from .spaces import Space

ALGORITHMS = ("auto", "kd_tree", "ball_tree", "brute")
# Up to here the tree wins on any data. Beyond, a few searches show whether it does.
FEW_FEATURES = 5
N_PROBES = 24
# If brute force takes no longer than so many visits, a tree is not worth building to try.
LEAST_VISITS = 20
PILOT_POINTS = 2048
# Choosing and building an index takes as long as about so many plain scans.
SCANS_A_BUILD = 8


class Index(ABC):
    """Queries must come from `embed`."""

    def __init__(self, space: Space, n_points: int) -> None:
        self.space, self.n_points = space, n_points

    def embed(self, queries: Floats, magnitude: float) -> Floats:
        if magnitude > self.space.largest_query:
            raise ValueError(f"X holds {magnitude:.3g}, and distances from it would overflow.")
        return self.space.embed_queries(queries)

    def nearest(self, queries: Floats, k: int, dtype: DTypeLike) -> distances.Neighbours:
        """The k nearest points to each query. The caller checks that there are k."""
        require_memory(16 * len(queries) * k, "Listing so many neighbours")
        found = distances.empty_neighbours(len(queries), k, dtype)
        self._fill_nearest(queries, found)
        return found

    def within(
        self, queries: Floats, radii: Floats, *, measure: bool, sort: bool
    ) -> distances.Neighbourhoods:
        """The points within one radius, or each query's own. Distances are float64."""
        found = self._find_within(queries, radii, measure or sort)
        if sort:
            distances.sort_neighbourhoods(found)
        return found

    @abstractmethod
    def _fill_nearest(self, queries: Floats, found: distances.Neighbours) -> None: ...

    @abstractmethod
    def _find_within(
        self, queries: Floats, radii: Floats, measure: bool
    ) -> distances.Neighbourhoods: ...


class TreeIndex(Index):
    def __init__(self, space: Space, points: Floats) -> None:
        if len(points) > kdtree.MAX_POINTS:
            raise ValueError(f"A tree holds {kdtree.MAX_POINTS:,} points; got {len(points):,}.")
        super().__init__(space, len(points))
        self.tree = kdtree.build(points, distances.feature_scales(space.metric, points.shape[1]))

    def _fill_nearest(self, queries: Floats, found: distances.Neighbours) -> None:
        kdtree.nearest(self.space.metric, self.tree, queries, found)

    def count_within(self, queries: Floats, radii: Floats) -> Indices:
        return self._counts(queries, distances.largest_totals(self.space.metric, radii))[1:]

    def _counts(self, queries: Floats, reaches: Floats) -> Indices:
        """Zero, and then each query's count."""
        starts = np.zeros(len(queries) + 1, np.int64)
        no_room = distances.Neighbourhoods(starts, starts[:0], reaches[:0])
        kdtree.within(self.space.metric, self.tree, queries, reaches, no_room)
        return starts

    def _find_within(
        self, queries: Floats, radii: Floats, measure: bool
    ) -> distances.Neighbourhoods:
        reaches = distances.largest_totals(self.space.metric, radii)
        starts = np.add.accumulate(self._counts(queries, reaches))
        n_found = starts.item(-1)
        require_memory(8 * n_found * (1 + measure), f"Listing {n_found:,} pairs within the radius")
        found = distances.Neighbourhoods(
            starts, np.empty(n_found, np.int64), np.empty(n_found * measure)
        )
        if n_found:
            kdtree.within(self.space.metric, self.tree, queries, reaches, found)
        return found

    def visits_per_search(self, points: Floats, k: int) -> float:
        """How many leaves and nodes a search takes, judged by searching from a few of `points`."""
        probes = runtime.readonly(points[:: 1 + len(points) // N_PROBES].copy())
        found = distances.empty_neighbours(len(probes), min(k + 1, self.n_points), points.dtype)
        return kdtree.nearest(self.space.metric, self.tree, probes, found) / len(probes)


class BruteIndex(Index):
    def __init__(self, space: Space, points: Floats, *, may_filter: bool = True) -> None:
        super().__init__(space, len(points))
        self.points, self.sieve = points, None
        if may_filter and distances.filter_pays(space.metric, len(points), points.shape[1], k=1):
            scales = distances.feature_scales(space.metric, points.shape[1])
            self.sieve = distances.make_filter(points, scales)

    def _fill_nearest(self, queries: Floats, found: distances.Neighbours) -> None:
        distances.nearest(self.space.metric, self.points, self.sieve, queries, found)

    def _find_within(
        self, queries: Floats, radii: Floats, measure: bool
    ) -> distances.Neighbourhoods:
        """Counting first would double the work, so the output grows in place, batch by batch."""
        starts, indices, values = (
            np.zeros(len(queries) + 1, np.int64),
            np.empty(0, np.int64),
            np.empty(0),
        )
        first = 0
        for batch in distances.within(self.space.metric, self.points, self.sieve, queries, radii):
            n_before, rows = len(indices), slice(first + 1, first + len(batch.starts))
            starts[rows], first = n_before + batch.starts[1:], rows.stop - 1
            n_more = starts[first] * len(queries) // first - n_before
            require_memory(16 * n_more, f"Listing about {n_more:,} more pairs within the radius")
            for whole, part in (indices, batch.indices), (values, batch.distances):
                whole.resize(n_before + len(part), refcheck=False)
                whole[n_before:] = part
        return distances.Neighbourhoods(starts, indices, values)


def _tree_if_faster(space: Space, points: Floats, k: int) -> TreeIndex | None:
    """Data of many columns often lies near a few dimensions, which only a search can tell."""
    n, depth = points.shape
    # Nanoseconds for a search, as measured on AVX-512. Only the proportions matter.
    filtered = distances.filter_pays(space.metric, n, depth, k)
    brute = 60 * k + (600 + n * (depth + 12) / 220 if filtered else n * (depth + 3) / 60)
    per_visit = 14 + 1.3 * depth
    if brute < LEAST_VISITS * per_visit:
        return None
    if n > 4 * PILOT_POINTS:
        # A tree on a sample is cheap, and one that prunes nothing there will not prune later.
        some = runtime.readonly(points[:: n // PILOT_POINTS].copy())
        visits = TreeIndex(space, some).visits_per_search(some, 2)
        if visits * per_visit > brute or visits * kdtree.LEAF > 0.9 * len(some):
            return None
    tree = TreeIndex(space, points)
    return tree if tree.visits_per_search(points, k) * per_visit < brute else None


def _needs_tree(space: Space, points: Floats, algorithm: str) -> bool | None:
    """None where it depends on the data."""
    # A box bounds nothing where only equality counts.
    if algorithm == "brute" or isinstance(space.metric, distances.Hamming):
        return False
    if algorithm != "auto":
        return True
    if len(points) < 64:
        return False
    return True if points.shape[1] <= FEW_FEATURES else None


def _build(space: Space, points: Floats, needs_tree: bool | None, k: int) -> Index:
    if needs_tree:
        return TreeIndex(space, points)
    return (needs_tree is None and _tree_if_faster(space, points, k)) or BruteIndex(space, points)


def make_index(space: Space, X: Floats, algorithm: str, k: int, n_queries: float = np.inf) -> Index:
    """An index for searches of about k neighbours. Brute force keeps a reference to `X`."""
    points, are_few = space.embed(X), algorithm == "auto" and n_queries < 200
    return _build(space, points, not are_few and _needs_tree(space, points, algorithm), k)


def make_lasting_index(space: Space, X: Floats, algorithm: str, k: int) -> Index:
    """`make_index` for a model, which may go on to serve any number of queries, or none."""
    needs_tree = _needs_tree(space, points := space.embed(X), algorithm)
    return TreeIndex(space, points) if needs_tree else PatientIndex(space, points, needs_tree, k)


class PatientIndex(Index):
    """Scans plainly until it has served enough queries for a filter, or a tree, to pay."""

    def __init__(self, space: Space, points: Floats, needs_tree: bool | None, k: int) -> None:
        super().__init__(space, len(points))
        self._plain = BruteIndex(space, points, may_filter=False)
        self._needs_tree, self._k, self._n_queries = needs_tree, k, 0

    @cached_property
    def built(self) -> Index:
        return _build(self.space, self._plain.points, self._needs_tree, self._k)

    def _serving(self, queries: Floats) -> Index:
        self._n_queries += len(queries)
        return self._plain if self._n_queries <= SCANS_A_BUILD else self.built

    def _fill_nearest(self, queries: Floats, found: distances.Neighbours) -> None:
        self._serving(queries)._fill_nearest(queries, found)

    def _find_within(
        self, queries: Floats, radii: Floats, measure: bool
    ) -> distances.Neighbourhoods:
        return self._serving(queries)._find_within(queries, radii, measure)
