"""Rows spread over a cluster, and the one thing that is done with them: a task on each, merged."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import dask
import numpy as np
import psutil
from dask.base import get_scheduler

from fastml._core.gate import Data, Floats, as_floats, as_weights, check_finite
from fastml.kernels import primitives, runtime

from ._blocks import (
    aligned_blocks,
    blocks_of,
    delay,
    example_row,
    in_task,
    lengths_of,
    merge_in_order,
    merge_tree,
)

Moments = primitives.Moments

# Shards are kept between passes if they take no more than this share of the workers' memory.
KEPT_SHARE = 0.4


def _shard_bytes(n_rows: float, n_columns: int, itemsize: int) -> float:
    """With room for what k-means remembers."""
    return n_rows * (n_columns * (itemsize + 2) + 32)


@dataclass
class Shard:
    """A block's rows of positive weight. NaN in `X` is left for the first task to find."""

    index: int
    X: Floats
    Y: Floats | None
    weights: Floats
    """Empty if all are 1."""
    memo: dict[str, Any] = field(default_factory=dict)
    """What a task leaves for the next. It only ever saves time, so Dask may lose or copy it."""

    def __post_init__(self) -> None:
        self.X, self.weights = as_floats(self.X, "X"), as_floats(self.weights, "sample_weight")
        self.Y = None if self.Y is None else as_floats(self.Y, "y")

    @cached_property
    def full_weights(self) -> Floats:
        return self.weights if len(self.weights) else runtime.readonly(np.ones(len(self.X)))

    def __sizeof__(self) -> int:
        return int(_shard_bytes(len(self.X), self.X.shape[1], self.X.itemsize))

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self.index, self.X, self.Y, self.weights)


class Reading(NamedTuple):
    """How a block becomes a shard."""

    dtype: np.dtype[Any]
    allows_nan: bool = False
    embed: Callable[[Floats], Floats] | None = None

    def shard(self, index: int, block: Data, y: Data, sample_weight: Data) -> Shard:
        with in_task(index):
            X, weights = as_floats(block, "X", dtype=self.dtype), primitives.UNWEIGHTED
            Y = None if y is None else _beside(X, y, "y")
            if not len(X):
                return Shard(index, X, Y, weights)
            if np.isscalar(sample_weight):
                sample_weight = np.full(len(X), sample_weight)
            if sample_weight is not None:
                weights = _beside(X, sample_weight, "sample_weight")
                weights = as_weights(weights, len(X)) if weights.any() else weights
            if self.embed or not weights.all():  # Afterwards a bad value could not be named.
                check_finite(X, "X", allow_nan=self.allows_nan)
            X = self.embed(X) if self.embed else X
            rows = slice(None) if weights.all() else weights > 0
            Y = None if Y is None else Y.reshape(len(X), -1)[rows]
            return Shard(index, X[rows], Y, weights[rows])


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


def _run(task: Callable[[Shard], Any], reading: Reading | None, *source: Any) -> Tally:
    shard = source[0] if reading is None else reading.shard(*source)
    with in_task(shard.index):
        return Tally(task(shard) if len(shard.X) else None, (len(shard.X),))


def _measure(task: Callable[..., Moments], allows_nan: bool, shard: Shard) -> Moments:
    options = {} if shard.Y is None else {"beside": shard.Y}
    if not (moments := task(shard.X, shard.weights, **options)).is_finite():
        check_finite(shard.X, "X", allow_nan=allows_nan)
    return moments


def _merge[R](merge: Callable[[R, R], R], *tallies: Tally) -> Tally:
    with np.errstate(invalid="ignore", over="ignore"):  # Callers check what they are given.
        result = merge_in_order(merge, *(tally.result for tally in tallies))
    return Tally(result, sum((tally.lengths for tally in tallies), ()))


class Table:
    """The rows of `X`, with their targets and weights."""

    lengths: tuple[int, ...]
    """Of the shards, once any pass has been made."""

    def __init__(self, X: Data, y: Data = None, sample_weight: Data = None, **options: Any) -> None:
        self.dtype, self.n_columns = as_floats(example_row(X), "X").dtype, int(X.shape[1])
        self._n_given, self._reading = sum(lengths_of(X)), Reading(self.dtype, **options)
        others = aligned_blocks(y, "y", X), aligned_blocks(sample_weight, "sample_weight", X)
        blocks = blocks_of(X)
        self._sources: list[tuple[Any, ...]] = list(
            zip(range(len(blocks)), blocks, *others, strict=True)
        )
        self._is_kept = False

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    def fold[R](self, task: Callable[[Shard], R], merge: Callable[[R, R], R]) -> R:
        """`task(shard)` of each shard that has rows, merged in order."""
        run = delay(partial(_run, task, None if self._is_kept else self._reading), "pass")
        parts = merge_tree(partial(_merge, merge), [run(*source) for source in self._sources])
        result, self.lengths = _merge(merge, *dask.compute(*parts, optimize_graph=False))
        if not self.n_rows:
            raise ValueError("X has no rows, or none whose sample_weight is above zero.")
        return result  # type: ignore[no-any-return]

    def measure(self, task: Callable[..., Moments] = primitives.measure) -> Moments:
        """`task(X, weights)` of every shard, merged. Targets go `beside`."""
        return self.fold(partial(_measure, task, self._reading.allows_nan), Moments.merged)

    def keep_if_room(self) -> None:
        """For a fit of many passes. Otherwise each pass reads the blocks afresh."""
        n_rows = self.n_rows if hasattr(self, "lengths") else self._n_given
        size = _shard_bytes(n_rows, self.n_columns, self.dtype.itemsize)
        if not self._is_kept and size <= KEPT_SHARE * _memory_of_workers():
            read = delay(self._reading.shard, "shard")
            shards = dask.persist(*(read(*source) for source in self._sources))
            self._sources, self._is_kept = [(shard,) for shard in shards], True


def _memory_of_workers() -> float:
    client = getattr(get_scheduler(), "__self__", None)
    if client is None:
        return psutil.virtual_memory().available
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return float(sum(worker["memory_limit"] or math.inf for worker in workers))
