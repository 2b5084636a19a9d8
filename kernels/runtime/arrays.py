"""The arrays that kernels take: C-contiguous, native, and of one writability per argument."""

import ctypes
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .threads import map_blocks

type Array = NDArray[Any]
type Floats = NDArray[np.floating[Any]]
type Indices = NDArray[np.signedinteger[Any]]

CACHE_LINE = 64

_set_writable: Any = np.ndarray.setflags  # By position it is twice as quick as its stub's keyword.


def readonly(array: Array) -> Array:
    """A view that kernels cannot write to. Numba compiles anew for each writability it meets."""
    view = array.view()
    _set_writable(view, False)
    return view


def copy(rows: Array) -> Array:
    """`rows.copy()` on the pool, because first touching fresh pages takes most of the time."""
    out = np.empty(rows.shape, rows.dtype)
    map_blocks(
        lambda start, stop: np.copyto(out[start:stop], rows[start:stop]),
        len(rows),
        rows[:1].nbytes / 40,
    )
    return out


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """`np.empty` starting on a cache line, so that no whole-register load straddles two."""
    dtype = np.dtype(dtype)
    memory = np.empty(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))
    return np.ndarray(shape, dtype, memory, -address % CACHE_LINE)
