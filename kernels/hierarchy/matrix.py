"""Any linkage from a square matrix of costs, by the updates of Lance and Williams.

Only rows are ever read or written, because a column costs a cache miss for each entry. A merge
combines two rows and is logged. Every other row catches up with the log when it is next needed.
The column of a cluster that is gone holds infinity, and a row's own column holds UNBOUNDED.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..primitives import first_bits
from ..runtime import Floats, Indices, aligned_empty, jit, map_blocks, strategy
from ..simd import (
    bitmask,
    compress,
    copy_transposed,
    count_bits,
    fetch,
    iota,
    lanes,
    load,
    load_as,
    maximum,
    minimum,
    put,
    registers,
    store,
    where,
)
from .merging import Clusters, Geometry, Log, Merges, Method, agglomerate, logged, note_partner
from .search import UNBOUNDED, UNKNOWN, Partner, cheaper

MIRRORED_AT_ONCE = 64
CELLS_A_LINE = 8
FEW_CELLS = 50_000
# With one step to catch up on in so many columns, it is quicker to fetch the whole row in order.
STREAM_BEYOND = 64


@jit(inline=True)
def to_union(
    method: int, to_a: Any, to_b: Any, between: float, a: float, b: float, own: Any
) -> Any:
    """From a cluster of size `own` to the union of two of sizes a and b. Scalars or vectors."""
    if method <= Method.COMPLETE:
        return where(method == Method.SINGLE, minimum(to_a, to_b), maximum(to_a, to_b))
    if method == Method.WARD:
        return ((a + own) * to_a + (b + own) * to_b - own * between) / (a + b + own)
    share = b / (a + b)
    mean = (1 - share) * to_a + share * to_b
    return mean - share * (1 - share) * between if method >= Method.CENTROID else mean


@strategy
class LazyRows(NamedTuple):
    method: int
    cells: Floats
    starts: Indices
    """By slot, where its row lies in `cells`."""
    sizes: Floats
    n_seen: Indices
    """By slot, the steps of the log that its row reflects."""

    def cheapest(self, slot: int, log: Log, n_steps: int) -> Partner:
        _catch_up(self, slot, fetch(self.sizes, slot), log, n_steps)
        return Partner(
            *cheapest_in_row(self.cells, fetch(self.starts, slot), len(self.starts), slot)
        )

    def merge(self, log: Log, step: int) -> None:
        _unite_rows(self, log, step, step)


@jit(inline=True)
def _read_through(cells: Floats, row: int, n: int) -> float:
    """Bring a row into cache. A burst of prefetches is mostly dropped, but loads cannot be."""
    total = 0
    for at in range(row, row + n, CELLS_A_LINE):
        total += fetch(cells, at) > 0
    return total


@jit(compact=True)
def _catch_up(rows: LazyRows, slot: int, size: float, log: Log, n_steps: int) -> None:
    cells, row = rows.cells, fetch(rows.starts, slot)
    if n_steps - fetch(rows.n_seen, slot) > len(rows.starts) // STREAM_BEYOND:
        put(cells, row + slot, _read_through(cells, row, len(rows.starts)))
    for step in range(fetch(rows.n_seen, slot), n_steps):
        kept, gone, a, b = logged(log, step)
        to_a, to_b = fetch(cells, row + kept), fetch(cells, row + gone)
        put(
            cells,
            row + kept,
            to_union(rows.method, to_a, to_b, fetch(log.costs, step), a, b, size),
        )
        put(cells, row + gone, math.inf)
    put(cells, row + slot, UNBOUNDED)
    put(rows.n_seen, slot, n_steps)


@jit(compact=True)
def _unite_rows(rows: LazyRows, log: Log, step: int, n_seen: int) -> None:
    """Make the row of a step's union as it stood after `n_seen` steps, as `rows.sizes` must."""
    (kept, gone, a, b), cells, n = logged(log, step), rows.cells, len(rows.starts)
    _catch_up(rows, kept, a, log, n_seen)
    _catch_up(rows, gone, b, log, n_seen)
    row, other, between = fetch(rows.starts, kept), fetch(rows.starts, gone), fetch(log.costs, step)
    like = registers(cells, 2)
    for at in range(0, n, lanes(like)):
        to_a, to_b = (
            load_as(like, cells, row + at, n - at),
            load_as(like, cells, other + at, n - at),
        )
        sizes = load_as(like, rows.sizes, at, n - at)
        store(cells, row + at, to_union(rows.method, to_a, to_b, between, a, b, sizes), n - at)


@jit(compact=True)
def cheapest_in_row(cells: Floats, row: int, n: int, own: int) -> tuple[float, int]:
    best, like = Partner(UNBOUNDED, UNKNOWN), registers(cells, 4)
    for at in range(0, n, lanes(like)):
        costs = load_as(like, cells, row + at, n - at)
        if bitmask(costs <= best.cost):
            best = cheaper(best, where(iota(like) < n - at, costs, math.inf), at, own)
    return best.cost, best.slot


@jit(inline=True)
def _drop_vacant(cells: Floats, row: int, n: int) -> None:
    n_kept, whole = 0, n - n % lanes(cells)
    for at in range(0, whole, lanes(cells)):
        costs = load(cells, row + at)
        present = bitmask(costs < math.inf)
        store(cells, row + n_kept, compress(costs, present))
        n_kept += count_bits(present)
    costs = load(cells, row + whole, n - whole)
    present = bitmask(costs < math.inf) & first_bits(n - whole)
    store(cells, row + n_kept, compress(costs, present), count_bits(present))


@jit(compact=True)
def _renew(rows: LazyRows, clusters: Clusters, log: Log, first: int, stale: Indices) -> None:
    """After a round from step `first` on, make the rows of its unions and find new partners."""
    for slot in stale:
        step = fetch(log.changed, slot) - 1
        if step >= first:
            _unite_rows(rows, log, step, first)
        _catch_up(rows, slot, fetch(clusters.sizes, slot), log, len(log.costs))
        found = Partner(
            *cheapest_in_row(rows.cells, fetch(rows.starts, slot), len(rows.starts), slot)
        )
        note_partner(clusters, log, slot, found, len(log.costs))


@jit(compact=True)
def _close_up(
    rows: LazyRows, log: Log, alive: Indices, survivors: Clusters, start: int, stop: int
) -> None:
    for place in range(start, stop):
        slot = fetch(alive, place)
        row = fetch(rows.starts, slot)
        _catch_up(rows, slot, fetch(survivors.sizes, place), log, len(log.costs))
        if len(log.costs):
            _drop_vacant(rows.cells, row, len(rows.starts))
        if fetch(survivors.partners, place) == UNKNOWN:
            found = Partner(*cheapest_in_row(rows.cells, row, len(alive), place))
            put(survivors.partners, place, found.slot)
            put(survivors.costs, place, found.cost)


class MatrixStages:
    def __init__(self, method: Method, cells: Floats) -> None:
        n = len(cells)
        self._rows = LazyRows(
            int(method), cells, np.arange(n) * n, np.ones(n), np.zeros(n, np.int64)
        )
        self._n_searched = 0

    def round_pays(self, n_pairs: int, n_clusters: int) -> bool:
        """It must be worth sharing out, and cover all who chose one popular partner."""
        return n_pairs * n_clusters > FEW_CELLS and n_pairs > self._n_searched / 8

    def follow_round(self, clusters: Clusters, log: Log, first: int, stop: int) -> bool:
        rows, log, stale = self._rows, log.up_to(stop), np.flatnonzero(log.is_stale(clusters))
        map_blocks(
            lambda a, b: _renew(rows, clusters, log, first, stale[a:b]),
            len(stale),
            len(rows.starts) / 2,
        )
        rows.sizes[:], self._n_searched = clusters.sizes, len(stale)
        return True

    def geometry(self, clusters: Clusters) -> tuple[Geometry, float]:
        return self._rows._replace(sizes=clusters.sizes), len(clusters.sizes)

    def close_up(self, clusters: Clusters, log: Log) -> Clusters:
        rows, alive = self._rows, np.flatnonzero(clusters.sizes > 0)
        survivors, self._n_searched = clusters.select(alive), 0
        nanoseconds = len(rows.starts) / 8 + len(log.costs)
        map_blocks(partial(_close_up, rows, log, alive, survivors), len(alive), nanoseconds)
        self._rows = rows._replace(
            starts=rows.starts.take(alive),
            sizes=survivors.sizes.copy(),
            n_seen=np.zeros_like(alive),
        )
        return survivors


def merge_matrix(method: Method, cells: Floats, report: Callable[[int], None]) -> Merges:
    """`cells` is symmetric, holds squared distances for a geometric method, and is overwritten."""
    return agglomerate(MatrixStages(method, cells), method, len(cells), report)


@jit(compact=True)
def _fill_strip(
    source: Floats, scale: float, squared: bool, cells: Floats, start: int, stop: int
) -> None:
    """Fill some rows from the diagonal on, and the columns that mirror them."""
    n = len(cells)
    for row in range(start, stop):
        origin = row * n if len(source) == n * n else row * n - (row + 1) * (row + 2) // 2
        for at in range(row + 1, n, lanes(cells)):
            values = load(source, origin + at, n - at) * scale
            store(cells, row * n + at, values * values if squared else values, n - at)
        for column in range(start, row):
            put(cells, row * n + column, fetch(cells, column * n + row))
    for left in range(stop, n, MIRRORED_AT_ONCE):
        width = min(MIRRORED_AT_ONCE, n - left)
        copy_transposed(cells, start * n + left, stop - start, width, cells, left * n + start)


def square_matrix(source: Floats, n: int, scale: float, squared: bool) -> Floats:
    """Scaled distances off the diagonal, from a condensed matrix or the top of a square one."""
    cells = aligned_empty((n, n), np.float64)

    def fill(start: int, stop: int) -> None:
        for top in range(start, max(stop, 1), MIRRORED_AT_ONCE):
            _fill_strip(
                source.ravel(), scale, squared, cells, top, min(top + MIRRORED_AT_ONCE, stop)
            )

    map_blocks(fill, n, n, multiple=MIRRORED_AT_ONCE)
    return cells
