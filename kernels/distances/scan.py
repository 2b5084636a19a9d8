"""Every query against every point on the tile, without storing the matrix.

A collector takes each row of totals while it is in registers. The scan runs in float64, or on the
16-bit `Filter`, whose survivors are then measured in float64.
"""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from ..primitives import shortlist_scratch
from ..runtime import Array, Floats, Indices, aligned_empty, jit, map_blocks
from ..simd import (
    TILE_REGISTERS,
    TILE_ROWS,
    Accumulator,
    Vector,
    fetch,
    lanes,
    load_as,
    pack_rows,
    registers,
    row_starts,
    splat,
    store,
    tile,
    tile_width,
    zeros,
)
from .metrics import Metric
from .pairwise import PACKED_BYTES, pack_panels
from .quantise import Filter

# These bound the workspace, and the length of one kernel call.
SLAB_BYTES = 1 << 23
BATCH_BYTES = 1 << 24
MEASURED_AT_ONCE = 16


class Collector(Protocol):
    def collect(self, totals: Vector, first: int, query: int, scratch: Floats) -> None:
        """Take a query's totals to the points from `first` on. Points come in rising order."""


class Slab(NamedTuple):
    """Packed points, numbered from `first`."""

    panels: Array
    initial_totals: Array
    """Out of reach for lanes that hold no point."""
    first: int


@jit
def _scan(
    rule: Accumulator,
    queries: Array,
    slab: Slab,
    collector: Collector,
    start: int,
    stop: int,
    scratch: Floats,
) -> None:
    like = registers(slab.panels, TILE_REGISTERS)
    depth, width = queries.shape[1], lanes(like)
    n_points, n_cached = (
        len(slab.panels) * width,
        max(1, PACKED_BYTES // (depth * width * queries.itemsize)) * width,
    )
    for first in range(0, n_points, n_cached):
        for row in range(start, stop, TILE_ROWS):
            starts = row_starts(row, stop, depth)
            for at in range(first, min(first + n_cached, n_points), width):
                initial = load_as(like, slab.initial_totals, at)
                totals = tile(
                    rule, initial, queries, starts, 1, slab.panels, at * depth, width, depth
                )
                for r in range(TILE_ROWS):
                    if row + r < stop:
                        collector.collect(totals[r], slab.first + at, row + r, scratch)


def scan(
    rule: Accumulator, queries: Array, slabs: Iterable[Slab], collector: Collector, k: int
) -> None:
    """`k` is about how many points the collector keeps for a query."""

    def scan_block(slab: Slab, start: int, stop: int) -> None:
        _scan(rule, queries, slab, collector, start, stop, shortlist_scratch(k))

    # Each block reads the whole slab, so it takes enough queries to make that worth while.
    multiple = TILE_ROWS * min(8, 1 + len(queries) // 48)
    for slab in slabs:
        map_blocks(
            partial(scan_block, slab),
            len(queries),
            30 * k + slab.panels.nbytes / 400,
            multiple=multiple,
        )


def float_slabs(points: Floats) -> Iterator[Slab]:
    """Each overwrites the one before."""
    (n, depth), width = points.shape, tile_width(np.float64)
    n_panels = min(math.ceil(n / width), max(1, SLAB_BYTES // (8 * depth * width)))
    panels = aligned_empty((n_panels, depth, width), np.float64)

    def pack(some: Floats, start: int, stop: int) -> None:
        pack_panels(some[start:stop], panels[start // width :])

    for first in range(0, n, n_panels * width):
        some = points[first : first + n_panels * width]
        used = panels[: math.ceil(len(some) / width)]
        initial_totals = np.zeros(len(used) * width)
        used[-1], initial_totals[len(some) :] = 0, np.inf
        map_blocks(partial(pack, some), len(some), depth / 4, multiple=64)
        yield Slab(used, initial_totals, first)


def integer_slabs(sieve: Filter) -> Iterator[Slab]:
    width, n_panels = sieve.panels.shape[2], max(1, 4 * SLAB_BYTES // sieve.panels[0].nbytes)
    for at in range(0, len(sieve.panels), n_panels):
        yield Slab(sieve.panels[at : at + n_panels], sieve.half_norms[at * width :], at * width)


def measuring_panel(points: Floats) -> Floats:
    return aligned_empty((points.shape[1], MEASURED_AT_ONCE), points.dtype)


@jit(inline=True)
def measure_rows(
    metric: Metric, points: Floats, rows: Indices, query: Floats, panel: Floats, out: Floats
) -> None:
    """The float64 total from the query to each listed point, by the same steps as any search."""
    for first in range(0, len(rows), MEASURED_AT_ONCE):
        pack_rows(points, rows, first, len(rows), panel)
        totals = zeros(np.float64, MEASURED_AT_ONCE)
        for feature in range(len(query)):
            others = load_as(totals, panel, feature * MEASURED_AT_ONCE)
            totals = metric.accumulate(
                totals, splat(totals, fetch(query, feature)), others, feature
            )
        store(out, first, totals, len(rows) - first)
