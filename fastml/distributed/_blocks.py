"""Dask arrays, frames and series as lists of delayed blocks of rows."""

import math
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd

from fastml._core.gate import Data, as_array, as_floats, is_lazy
from fastml.kernels import runtime

# How many partial results one task merges, and the most that reach the client.
FAN_IN = 16


@contextmanager
def in_task(index: int) -> Iterator[None]:
    """Dask gives a task one core. An error's row numbers count from the start of its block."""
    try:
        with runtime.limit_threads(1), runtime.serial_blas():
            yield
    except (TypeError, ValueError) as error:
        raise type(error)(f"In block {index}: {error}") from None


def delay(function: Callable[..., Any], label: str) -> Callable[..., Any]:
    """`dask.delayed`, with tasks that the dashboard groups under `label`."""
    delayed = dask.delayed(function, name=label, traverse=False)
    return lambda *args: delayed(*args, dask_key_name=f"fastml-{label}-{uuid.uuid4().hex}")


def is_frame(data: Data) -> bool:
    return not isinstance(data, da.Array)


def blocks_of(data: Data) -> list[Any]:
    if is_frame(data):
        return list(data.to_delayed())
    if math.prod(data.numblocks[1:]) > 1:
        data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    return list(data.to_delayed().ravel())


def lengths_of(data: Data) -> tuple[float, ...]:
    """Each block's number of rows, or NaN where Dask does not know."""
    return (math.nan,) * data.npartitions if is_frame(data) else tuple(data.chunks[0])


def with_known_lengths(data: Data) -> Any:
    """As an array. It costs a pass if Dask does not know them."""
    if is_frame(data):
        return data.to_dask_array(lengths=True)
    return data.copy().compute_chunk_sizes() if math.isnan(data.shape[0]) else data


def example_row(X: Data) -> Any:
    """A row of ones with the columns and precision of `X`, to settle shapes and names early."""
    if X.ndim != 2 or not X.shape[1] > 0:
        raise ValueError(f"X must be 2-D, with a known number of columns; got shape {X.shape}.")
    dtypes = list(X.dtypes) if is_frame(X) else [X.dtype]
    row = np.ones((1, X.shape[1]), "f4" if all(dtype == "f4" for dtype in dtypes) else "f8")
    return pd.DataFrame(row, columns=X.columns) if is_frame(X) else row


def aligned_blocks(data: Data, name: str, X: Data) -> list[Any]:
    """`data`, which has an entry for each row of `X`, cut where `X` is."""
    lengths = lengths_of(X)
    if data is None or np.isscalar(data):
        return [data] * len(lengths)
    if not is_lazy(data):
        array = as_array(data, name)
        data = da.from_array(array if array.dtype != object else as_floats(data, name), chunks=-1)
    own = lengths_of(data)
    # Columns of one table have the same blocks. Each task checks that they do.
    if len(own) == len(lengths) and (own == lengths or math.isnan(sum(own) + sum(lengths))):
        return blocks_of(data)
    data, lengths = with_known_lengths(data), lengths_of(with_known_lengths(X))
    if len(data) != sum(lengths):
        raise ValueError(f"{name} has {len(data):,} rows, but X has {sum(lengths):,}.")
    stops = np.cumsum(lengths).tolist()
    if all(lengths):
        return blocks_of(data.rechunk({0: lengths}))
    pieces = (data[stop - length : stop] for length, stop in zip(lengths, stops, strict=True))
    return [blocks_of(piece.rechunk(-1))[0] for piece in pieces]


def merge_in_order[R](merge: Callable[[R, R], R], *parts: R | None) -> R | None:
    """An empty block's part is None."""
    present = [part for part in parts if part is not None]
    return reduce(merge, present) if present else None


def merge_tree(merge: Callable[..., Any], parts: list[Any]) -> list[Any]:
    """Delayed parts, merged with their neighbours by `merge(*parts)` until few are left."""
    while len(parts) > FAN_IN:
        groups = (parts[first : first + FAN_IN] for first in range(0, len(parts), FAN_IN))
        parts = [delay(merge, "merge")(*group) for group in groups]
    return parts


def stack(blocks: list[Any], lengths: tuple[float, ...], like: Any) -> Any:
    """The lazy array, or frame, whose blocks of rows resemble `like`."""
    if isinstance(like, pd.DataFrame):
        import dask.dataframe as dd  # Slow to import.

        return dd.from_delayed(blocks, like.iloc[:0])
    pieces = zip(blocks, lengths, strict=True)
    return da.concatenate(
        [da.from_delayed(block, (length, *like.shape[1:]), like.dtype) for block, length in pieces]
    )
