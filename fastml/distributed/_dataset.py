"""A table as k-means and mixtures use it: its seeds, and the steps of Lloyd's algorithm."""

import operator
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastml._core.gate import Data, Floats, Indices, check_finite
from fastml.cluster import KMeans
from fastml.cluster._seeding import require_squarable
from fastml.kernels import kmeans, primitives

from ._table import Shard, Table

# k-means|| draws this many times k candidates in each of so many passes.
OVERSAMPLING, ROUNDS = 2, 5


class Spread:
    """A `Dataset` on a cluster."""

    scale = weight_scale = 1.0
    _moments: primitives.Moments

    def __init__(self, table: Table, n_clusters: int) -> None:
        table.keep_if_room()
        magnitude, self._moments = table.fold(_survey, _merge_surveys)
        table.keep_if_room()  # Its size may be known only now.
        self.table, self.dtype, self.shape = table, table.dtype, (table.n_rows, table.n_columns)
        require_squarable(magnitude)
        if not self._moments.is_finite():
            raise ValueError("sample_weight is so large that weighted squares overflow.")
        if table.n_rows < n_clusters:
            raise ValueError(f"n_samples={table.n_rows} should be >= n_clusters={n_clusters}.")

    def moments(self) -> primitives.Moments:
        return self._moments

    def fold[R](self, task: Callable[[Floats, Floats], R], merge: Callable[[R, R], R]) -> R:
        return self.table.fold(partial(_on_rows, task), merge)

    def every(self, step: int) -> Floats:
        offsets = -np.cumsum([0, *self.table.lengths]) % step
        return self.table.fold(partial(_every, offsets, step), _stacked)

    def seeds(self, method: str | Callable[..., Data], k: int, rng: np.random.RandomState) -> Data:
        if callable(method):
            raise ValueError("init cannot be a function here, as it would need all the rows.")
        if method == "random":
            return self._draw(k, rng)
        # k-means||, with a fixed number of draws so that a round is one pass.
        found = [self._draw(1, rng)]
        for _ in range(ROUNDS):
            found.append(self._draw(OVERSAMPLING * k, rng, tuple(found)))
            if not len(found[-1]):  # Every row is on a candidate.
                found.pop()
                break
        weights: Floats = self.table.fold(partial(_weigh_candidates, tuple(found)), operator.add)
        candidates = np.concatenate(found)[weights > 0]
        if len(candidates) <= k:
            return candidates[np.arange(k) % len(candidates)]
        model = KMeans(k, n_init=10, random_state=rng)
        return model.fit(candidates, sample_weight=weights[weights > 0]).cluster_centers_

    def lloyd(self, rules: kmeans.Rules) -> Lloyd:
        return Lloyd(self.table, rules, np.sqrt(self._moments.variances[0]))

    def _draw(
        self, count: int, rng: np.random.RandomState, rounds: tuple[Floats, ...] = ()
    ) -> Floats:
        task = partial(_draw, count, int(rng.randint(2**31 - 1)), rounds)
        return self.table.fold(task, kmeans.Picks.merged).points


def _survey(shard: Shard) -> tuple[float, primitives.Moments]:
    return check_finite(shard.X, "X"), primitives.measure(shard.X, shard.weights)


def _merge_surveys(a: Any, b: Any) -> tuple[float, primitives.Moments]:
    return max(a[0], b[0]), a[1].merged(b[1])


def _on_rows[R](task: Callable[[Floats, Floats], R], shard: Shard) -> R:
    return task(shard.X, shard.full_weights)


def _every(offsets: Indices, step: int, shard: Shard) -> Floats:
    return shard.X[offsets[shard.index] :: step].copy()


def _stacked(a: Floats, b: Floats) -> Floats:
    return np.concatenate((a, b))


def _first_row(shard: Shard) -> int:
    """Numbers that keep the rows' order, without knowing the shards' lengths."""
    return shard.index << 32


def _nearest_candidates(rounds: tuple[Floats, ...], shard: Shard) -> tuple[Indices, Floats]:
    """Each row's nearest candidate and squared distance, from the last round's if that is kept."""
    earlier, labels, errors = shard.memo.pop("candidates", (np.empty((0, 0)), None, None))
    candidates, first = np.concatenate(rounds, dtype=np.float64), len(earlier)
    if first >= len(candidates) or not np.array_equal(earlier, candidates[:first]):
        first = 0
    fresh = kmeans.nearest_centres(shard.X, candidates[first:])
    fresh_errors = kmeans.squared_errors(shard.X, candidates[first:], fresh)
    if first:
        fresh = np.where(fresh_errors < errors, fresh + first, labels)
        np.minimum(fresh_errors, errors, out=fresh_errors)
    shard.memo["candidates"] = candidates, fresh, fresh_errors
    return fresh, fresh_errors


def _draw(count: int, seed: int, rounds: tuple[Floats, ...], shard: Shard) -> kmeans.Picks:
    """The highest of chance over exponential noise are a draw without replacement."""
    scores = np.random.default_rng([seed, shard.index]).standard_exponential(len(shard.X))
    chances = _nearest_candidates(rounds, shard)[1] if rounds else 1.0
    np.divide(chances * shard.weights if len(shard.weights) else chances, scores, out=scores)
    return kmeans.pick(shard.X, scores, count, _first_row(shard))


def _weigh_candidates(rounds: tuple[Floats, ...], shard: Shard) -> Floats:
    labels, _ = _nearest_candidates(rounds, shard)
    del shard.memo["candidates"]
    return np.bincount(labels, shard.full_weights, sum(map(len, rounds))).astype(np.float64)


class Lloyd(NamedTuple):
    table: Table
    rules: kmeans.Rules
    spreads: Floats

    def run(self, start: Floats) -> kmeans.Clustering:
        """Its labels are each label that is in use, once."""
        return kmeans.iterate(Steps(self.table, start, self.spreads), self.rules, self.table.dtype)


class Steps:
    """Each step is the one-machine step on every shard, merged."""

    centres: Floats

    def __init__(self, table: Table, start: Floats, spreads: Floats) -> None:
        self._table, self._spreads, self._name = table, spreads, uuid.uuid4().hex
        self.centres = self._anchors = np.array(start, np.float64)

    def move(self, targets: Floats) -> float:
        moves, self.centres = abs(targets - self.centres), targets
        # A shard that Dask has moved or rebuilt sums afresh, which changes the last bits.
        is_rounding = (moves <= 4 * np.spacing(abs(targets)) + 1e-14 * self._spreads).all()
        return 0.0 if is_rounding else float(np.square(moves).sum())

    def average(self) -> kmeans.Means:
        return self._fold(kmeans.Run.average, kmeans.Means.merged)

    def farthest(self, count: int) -> kmeans.Picks:
        return self._fold(partial(kmeans.Run.farthest, count=count), kmeans.Picks.merged)

    def relabel(self, picks: kmeans.Picks, clusters: Indices) -> kmeans.Means:
        step = partial(kmeans.Run.relabel, picks=picks, clusters=clusters)
        return self._fold(step, kmeans.Means.merged)

    def settle(self) -> tuple[Indices, float]:
        return self._fold(_settle, lambda a, b: (np.union1d(a[0], b[0]), a[1] + b[1]))

    def _fold[R](self, step: Callable[[kmeans.Run], R], merge: Callable[[R, R], R]) -> R:
        return self._table.fold(
            partial(_step, self._name, self._anchors, self.centres, step), merge
        )


def _step[R](
    name: str, anchors: Floats, centres: Floats, step: Callable[[kmeans.Run], R], shard: Shard
) -> R:
    """A shard that is kept keeps its labels and bounds too, and so skips most distances."""
    owner, run = shard.memo.pop("run", (None, None))
    if owner != name:
        points = kmeans.prepare_points(shard.X, filtered=True) if run is None else run.points
        run = kmeans.Run(points, shard.full_weights, centres, anchors, _first_row(shard))
    elif not np.array_equal(run.centres, centres):
        run.move(np.array(centres))
    result = step(run)
    shard.memo["run"] = name, run
    return result


def _settle(run: kmeans.Run) -> tuple[Indices, float]:
    labels, inertia = run.settle()
    return np.flatnonzero(np.bincount(labels)), inertia
