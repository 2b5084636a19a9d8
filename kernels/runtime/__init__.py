"""How kernels are compiled, cached and run on threads."""

from .arrays import Array, Floats, Indices, aligned_empty, copy, readonly
from .blas import serial_blas
from .jit import jit
from .strategies import strategy
from .target import HAS_AVX512, REGISTER_BITS, REGISTER_COUNT
from .threads import (
    default_thread_count,
    limit_threads,
    map_blocks,
    map_jobs,
    map_tasks,
    thread_count,
)

__all__ = [
    "HAS_AVX512",
    "REGISTER_BITS",
    "REGISTER_COUNT",
    "Array",
    "Floats",
    "Indices",
    "aligned_empty",
    "copy",
    "default_thread_count",
    "jit",
    "limit_threads",
    "map_blocks",
    "map_jobs",
    "map_tasks",
    "readonly",
    "serial_blas",
    "strategy",
    "thread_count",
]
