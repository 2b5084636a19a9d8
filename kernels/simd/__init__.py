"""Explicit vectors and the register tile. This is the only package that emits LLVM."""

from .arithmetic import dot_pairs, fma, maximum, minimum, sqrt, where
from .atomics import atomic_add, atomic_fetch, atomic_max, pause
from .denormals import flush_denormals, restore_denormals
from .emit import Vector
from .functions import asin, exp, log, polynomial
from .lanes import (
    bitmask,
    compress,
    convert,
    count_bits,
    fraction_bits,
    from_bits,
    iota,
    lane,
    lane_max,
    lane_min,
    lane_sum,
    lanes,
    lowest_bit,
    registers,
    splat,
    to_bits,
    zeros,
)
from .memory import fetch, gather, load, load_as, prefetch, put, store
from .scans import running_sum
from .sigmoids import logistic, tanh
from .tile import (
    TILE_REGISTERS,
    TILE_ROWS,
    Accumulator,
    Product,
    RowStarts,
    row_starts,
    tile,
    tile_width,
)
from .transpose import copy_transposed, pack_rows
from .views import matrix_at

__all__ = [
    "TILE_REGISTERS",
    "TILE_ROWS",
    "Accumulator",
    "Product",
    "RowStarts",
    "Vector",
    "asin",
    "atomic_add",
    "atomic_fetch",
    "atomic_max",
    "bitmask",
    "compress",
    "convert",
    "copy_transposed",
    "count_bits",
    "dot_pairs",
    "exp",
    "fetch",
    "flush_denormals",
    "fma",
    "fraction_bits",
    "from_bits",
    "gather",
    "iota",
    "lane",
    "lane_max",
    "lane_min",
    "lane_sum",
    "lanes",
    "load",
    "load_as",
    "log",
    "logistic",
    "lowest_bit",
    "matrix_at",
    "maximum",
    "minimum",
    "pack_rows",
    "pause",
    "polynomial",
    "prefetch",
    "put",
    "registers",
    "restore_denormals",
    "row_starts",
    "running_sum",
    "splat",
    "sqrt",
    "store",
    "tanh",
    "tile",
    "tile_width",
    "to_bits",
    "where",
    "zeros",
]
