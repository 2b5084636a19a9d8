"""Visiting queries by the leaf they fall in, so that each finds its path in cache."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..runtime import Floats, Indices, jit, map_blocks
from ..simd import convert, fetch, gather, iota, minimum, put, store, where, zeros
from .layout import FANOUT_BITS, Tree

# Bounds the workspace.
QUERIES_A_BATCH = 1 << 20
FEW_QUERIES = 64
GROUP = 16
# The columns of the visits.
ROW, HOME = 0, 1
# For a few queries, planning the visits would take longer than the searches.
NO_HOME = -1
UNPLANNED = np.array([(row, NO_HOME) for row in range(FEW_QUERIES)])


@jit
def _find_homes(tree: Tree, queries: Floats, homes: Indices, start: int, stop: int) -> None:
    """Follow the splits down, for a group of queries side by side."""
    last_leaf, like = len(tree.split_values) - 1, zeros(np.int64, GROUP)
    for first in range(start, stop, GROUP):
        starts, home = minimum(first + iota(like), stop - 1) * queries.shape[1], like
        for level in range(FANOUT_BITS * tree.height - 1, -1, -1):
            upper = minimum(home + (1 << level), last_leaf)
            x = gather(queries, starts + convert(gather(tree.split_features, upper), like))
            goes_up = convert(x, np.float64) >= convert(
                gather(tree.split_values, upper), np.float64
            )
            home = where(goes_up & (home + (1 << level) <= last_leaf), upper, home)
        store(homes, first, home, stop - first)


@jit
def _sort_by_home(homes: Indices, places: Indices, first_row: int, visits: Indices) -> None:
    """A counting sort. `places` starts at zero, and is one longer than there are leaves."""
    for home in homes:
        put(places, home + 1, fetch(places, home + 1) + 1)
    for home in range(1, len(places)):
        put(places, home, fetch(places, home) + fetch(places, home - 1))
    for query, home in enumerate(homes):
        place = fetch(places, home)
        put(places, home, place + 1)
        visits[place, ROW], visits[place, HOME] = first_row + query, home


def _plan_visits(tree: Tree, queries: Floats, first_row: int) -> Indices:
    n_leaves = len(tree.split_values)
    homes, visits = np.empty(len(queries), np.int32), np.empty((len(queries), 2), np.int64)
    map_blocks(partial(_find_homes, tree, queries, homes), len(queries), 4 * tree.height)
    if len(queries) > max(FEW_QUERIES, n_leaves // 16):
        _sort_by_home(homes, np.zeros(n_leaves + 1, np.int32), first_row, visits)
    else:
        visits[:, ROW], visits[:, HOME] = np.arange(first_row, first_row + len(queries)), homes
    return visits


def map_queries[R](
    task: Callable[[Indices], R], tree: Tree, queries: Floats, nanoseconds_each: float
) -> list[R]:
    """Run `task(visits)` on blocks of nearby queries. A visit is a query's ROW and HOME leaf."""

    def run(visits: Indices) -> list[R]:
        return map_blocks(
            lambda start, stop: task(visits[start:stop]), len(visits), nanoseconds_each
        )

    if len(queries) <= FEW_QUERIES:
        return run(UNPLANNED[: len(queries)])
    plans = (
        _plan_visits(tree, queries[first : first + QUERIES_A_BATCH], first)
        for first in range(0, len(queries), QUERIES_A_BATCH)
    )
    return [result for visits in plans for result in run(visits)]
