"""Answering for Dask input with Dask output."""

import copy
from collections.abc import Callable
from typing import Any

import dask

from fastml._core.gate import Data, is_lazy

from ._blocks import blocks_of, delay, example_row, in_task, lengths_of, stack
from ._table import Table


def _answer(model: Any, method: str, like: Any, index: int, block: Data) -> Any:
    with in_task(index):
        return getattr(model, method)(block) if len(block) else like[:0]


def answer_lazily(model: Any, method: str, X: Data) -> Any:
    """`method` on each block of `X`. Wrong columns raise now, and bad values when computed."""
    like = getattr(model, method)(example_row(X))
    shipped = dask.delayed(copy.copy(model), traverse=False)  # A later fit must not change it.
    answer = delay(_answer, method)
    blocks = [answer(shipped, method, like, *numbered) for numbered in enumerate(blocks_of(X))]
    return stack(blocks, lengths_of(X), like)


def lazily(method: str) -> Callable[..., Any]:
    """A method that stays lazy for Dask input, and is the parent's for any other."""

    def answer(self: Distributed, X: Data, *args: Any, **kwargs: Any) -> Any:
        if is_lazy(X):
            return answer_lazily(self, method, X)
        return getattr(super(Distributed, self), method)(X, *args, **kwargs)

    answer.__name__ = method
    answer.__doc__ = f"As the one-machine `{method}`, but lazy if `X` is a Dask collection."
    return answer


class Distributed:
    """Goes before the one-machine estimator among a class's bases.

    Its methods are defined here because scikit-learn wraps those of an estimator's own class, in a
    way that would gather a lazy result.
    """

    def _table(
        self: Any, X: Data, y: Data, sample_weight: Data, *, reset: bool = True, **options: Any
    ) -> Table:
        """Also sets, or checks, the columns."""
        (self._read_for_fit if reset else self._read_fitted)(example_row(X))
        return Table(X, y, sample_weight, **options)


class DistributedTransformer(Distributed):
    transform = lazily("transform")

    def fit_transform(self: Any, X: Data, y: Data = None, sample_weight: Data = None) -> Any:
        """`fit`, then `transform`."""
        return self.fit(X, y, sample_weight).transform(X)


def weighted_sums(values: Any, sample_weight: Data) -> tuple[float, float]:
    """The weighted sum of a lazy vector, and the sum of the weights."""
    moments = Table(values[:, None], None, sample_weight).measure()
    return float(moments.weights[0, 0] * moments.means[0, 0]), float(moments.weights[0, 0])
