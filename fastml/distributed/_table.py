"""Rows spread over a cluster, and the one thing that is done with them: a task on each, merged."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import dask
import numpy as np
import psutil
from dask.base import get_scheduler

from fastml._core.gate import Data, Floats, as_floats, as_weights, check_finite
from fastml.kernels import primitives, runtime

from ._blocks import (
    aligned_blocks,
    blocks_of,
    example_row,
    in_task,
    lengths_of,
    merge_in_order,
    merge_tree,
)

R = TypeVar("R")

# Shards are kept between passes if they take no more than this share of the workers' memory.
KEPT_SHARE = 0.4


def _shard_bytes(n_rows: float, n_columns: int, itemsize: int) -> float:
    """With room for what k-means remembers."""
    return n_rows * (n_columns * (itemsize + 2) + 32)


@dataclass
class Shard:
    """A block's rows of positive weight, checked."""

    index: int
    X: Floats
    Y: Floats | None
    weights: Floats
    """Empty if all are 1."""
    magnitude: float
    memo: dict[str, Any] = field(default_factory=dict)
    """What a task leaves for the next. It only ever saves time, so Dask may lose or copy it."""

    @property
    def full_weights(self) -> Floats:
        if not len(self.weights):
            self.weights = runtime.readonly(np.ones(len(self.X)))
        return self.weights

    def __sizeof__(self) -> int:
        return int(_shard_bytes(*self.X.shape, self.X.itemsize))

    def __reduce__(self) -> tuple[Any, ...]:
        return _thaw, (self.index, self.X, self.Y, self.weights, self.magnitude)


def _thaw(index: int, X: Floats, Y: Floats | None, weights: Floats, magnitude: float) -> Shard:
    targets = None if Y is None else as_floats(Y, "y")
    return Shard(index, as_floats(X, "X"), targets, as_floats(weights, "weights"), magnitude)


class Reading(NamedTuple):
    """How a block becomes a shard."""

    dtype: np.dtype[Any]
    allows_nan: bool = False
    embed: Callable[[Floats, float], tuple[Floats, float]] | None = None

    def shard(self, index: int, block: Data, y: Data, sample_weight: Data) -> Shard:
        with in_task(index):
            X, Y, weights = as_floats(block, "X", dtype=self.dtype), None, primitives.UNWEIGHTED
            magnitude = check_finite(X, "X", allow_nan=self.allows_nan) if len(X) else 0.0
            if y is not None:
                Y = _beside(X, y, "y")
                Y = Y[:, None] if Y.ndim == 1 else Y
            if self.embed is not None and len(X):
                X, magnitude = self.embed(X, magnitude)
            if sample_weight is not None and len(X):
                weights = _beside(
                    X,
                    np.full(len(X), sample_weight) if np.isscalar(sample_weight) else sample_weight,
                    "sample_weight",
                )
                if weights.any():
                    as_weights(weights, len(X))
                if not (has_weight := weights > 0).all():
                    Y = None if Y is None else Y[has_weight]
                    X, weights = X[has_weight], weights[has_weight]
                    magnitude = primitives.largest_magnitude(runtime.readonly(X)) if len(X) else 0.0
            return _thaw(index, X, Y, weights, magnitude)


def _beside(X: Floats, data: Data, name: str) -> Floats:
    values = as_floats(data, name, dtype=np.float64)
    if len(values) != len(X):
        raise ValueError(
            f"{name} has {len(values):,} rows, but X has {len(X):,}. Give both the same blocks."
        )
    if len(X):
        check_finite(values, name)
    return values


class Tally(NamedTuple):
    """A task's result on some shards, and their lengths."""

    result: Any
    lengths: tuple[int, ...]


def _run(task: Callable[[Shard], Any], shard: Shard) -> Tally:
    with in_task(shard.index):
        return Tally(task(shard) if len(shard.X) else None, (len(shard.X),))


def _measure(
    task: Callable[[Floats, Floats], primitives.Moments], shard: Shard
) -> primitives.Moments:
    return task(shard.X, shard.weights)


def _merge(merge: Callable[[R, R], R], *tallies: Tally) -> Tally:
    with np.errstate(invalid="ignore", over="ignore"):  # Callers check what they are given.
        result = merge_in_order(merge, *(tally.result for tally in tallies))
    return Tally(result, sum((tally.lengths for tally in tallies), ()))


class Table:
    """The rows of `X`, with their targets and weights."""

    lengths: tuple[int, ...]
    """Of the shards, once any pass has been made."""

    def __init__(self, X: Data, y: Data = None, sample_weight: Data = None, **options: Any) -> None:
        self.dtype, self.n_columns = as_floats(example_row(X), "X").dtype, int(X.shape[1])
        self._n_given, self._is_kept = sum(lengths_of(X)), False
        others = aligned_blocks(y, "y", X), aligned_blocks(sample_weight, "sample_weight", X)
        read = dask.delayed(Reading(self.dtype, **options).shard, name="shard", pure=False)
        blocks = zip(blocks_of(X), *others, strict=True)
        self.shards = [read(index, *parts) for index, parts in enumerate(blocks)]

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    def fold(self, task: Callable[[Shard], R], merge: Callable[[R, R], R]) -> R:
        """`task(shard)` of each shard that has rows, merged in order."""
        run = dask.delayed(partial(_run, task), name="fastml", pure=False, traverse=False)
        parts = merge_tree(partial(_merge, merge), [run(shard) for shard in self.shards])
        result, self.lengths = _merge(merge, *dask.compute(*parts, optimize_graph=False))
        if not self.n_rows:
            raise ValueError("X has no rows, or none whose sample_weight is above zero.")
        return result  # type: ignore[no-any-return]

    def measure(
        self, task: Callable[[Floats, Floats], primitives.Moments] = primitives.measure
    ) -> primitives.Moments:
        """`task(X, weights)` of every shard, merged."""
        return self.fold(partial(_measure, task), primitives.Moments.merged)

    def keep_if_room(self) -> None:
        """For a fit of many passes. Otherwise each pass reads the blocks afresh."""
        n_rows = self.n_rows if hasattr(self, "lengths") else self._n_given
        size = _shard_bytes(n_rows, self.n_columns, self.dtype.itemsize)
        if not self._is_kept and size <= KEPT_SHARE * _memory_of_workers():
            self.shards, self._is_kept = list(dask.persist(*self.shards)), True


def _memory_of_workers() -> float:
    client = getattr(get_scheduler(), "__self__", None)
    if client is None:
        return psutil.virtual_memory().available
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return float(sum(worker["memory_limit"] or math.inf for worker in workers))
