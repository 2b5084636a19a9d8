"""Merging the cheapest pair of clusters until one is left, whatever defines the cost.

A linkage is *reducible* if merging two clusters that are each other's nearest brings them no
nearer to any third. All such pairs can then merge at once, in a **round**, and only clusters whose
partner took part need search again.

Where rounds find few pairs, as among growing gaps, such pairs are found one at a time by following
a **chain** of partners to its end. That takes about three searches a merge on any data.

Centroid and median linkage are not reducible, so they merge **greedily**. Each cluster's cost is
that of its last search, and the cheapest either merges or, if its partner has changed, searches
again. Of the true cheapest pair, whichever searched last saw the other, so none is missed.

A stage is some rounds and then a run of single merges, and at most about halves the clusters. After
each, the survivors close up.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from ..runtime import Array, Floats, Indices, jit
from ..simd import fetch, put
from .search import UNKNOWN, Partner
from .tournament import enter, new_tournament, winner

# So few clusters merge singly to the end, sooner than stages can be set up.
FEW_CLUSTERS = 256
# Keeps Ctrl-C prompt.
NANOSECONDS_A_CALL = 2e7


class Method(IntEnum):
    SINGLE = 0
    COMPLETE = 1
    AVERAGE = 2
    WEIGHTED = 3
    WARD = 4
    CENTROID = 5
    MEDIAN = 6

    @property
    def is_reducible(self) -> bool:
        return self <= Method.WARD

    @property
    def is_geometric(self) -> bool:
        """Whether clusters have centres, and costs are squared Euclidean distances."""
        return self >= Method.WARD


class Merges(NamedTuple):
    pairs: Indices
    """(merges, 2): a row of the data from each of the two clusters."""
    heights: Floats


class Clusters(NamedTuple):
    """By slot."""

    rows: Indices
    """A member of each."""
    sizes: Floats
    """Zero once merged away. Otherwise always 1, if the method ignores sizes."""
    peaks: Floats
    """The highest cost of any merge inside."""
    partners: Indices
    costs: Floats

    def select(self, slots: Indices) -> Clusters:
        """These slots, in this order. Partners that are left out become UNKNOWN."""
        places = np.full(len(self.rows) + 1, UNKNOWN)
        places[slots] = np.arange(len(slots))
        return Clusters(
            self.rows.take(slots),
            self.sizes.take(slots),
            self.peaks.take(slots),
            places.take(self.partners.take(slots)),
            self.costs.take(slots),
        )


class Log(NamedTuple):
    """The merges of one stage, by step."""

    counts_sizes: bool
    slots: Indices
    """(steps, 2): the slot that holds the union, and the slot that is given up."""
    sizes: Floats
    """(steps, 2): of the two, before merging."""
    costs: Floats
    peaks: Floats
    changed: Indices
    """By slot: how many steps were done when it last changed."""
    searched: Indices
    """By slot: how many steps were done when it last searched."""

    def up_to(self, n_steps: int) -> Log:
        return self._replace(
            slots=self.slots[:n_steps],
            sizes=self.sizes[:n_steps],
            costs=self.costs[:n_steps],
            peaks=self.peaks[:n_steps],
        )

    def is_stale(self, clusters: Clusters) -> Array:
        """By slot, whether it survives and its partner has changed."""
        return np.asarray(
            (self.changed.take(clusters.partners) > self.searched) & (clusters.sizes > 0)
        )


class Geometry(Protocol):
    """A strategy that prices clusters, one step at a time."""

    def cheapest(self, slot: int, log: Log, n_steps: int) -> Partner: ...

    def merge(self, log: Log, step: int) -> None: ...


class Stages(Protocol):
    """The driver of a geometry."""

    def round_pays(self, n_pairs: int, n_clusters: int) -> bool: ...

    def follow_round(self, clusters: Clusters, log: Log, first: int, stop: int) -> bool:
        """Carry out these steps. Either renew every stale partner, or return False to close up."""

    def geometry(self, clusters: Clusters) -> tuple[Geometry, float]:
        """For a run of single merges, with the nanoseconds that a search might take."""

    def close_up(self, clusters: Clusters, log: Log) -> Clusters:
        """The survivors, each with a partner."""


@jit(inline=True)
def logged(log: Log, step: int) -> tuple[int, int, float, float]:
    """The two slots of a step, and their sizes."""
    at = 2 * step
    return (
        fetch(log.slots, at),
        fetch(log.slots, at + 1),
        fetch(log.sizes, at),
        fetch(log.sizes, at + 1),
    )


@jit(inline=True)
def _record(clusters: Clusters, log: Log, step: int, kept: int) -> None:
    """Merge a cluster's partner into it."""
    gone, cost = fetch(clusters.partners, kept), fetch(clusters.costs, kept)
    peak = max(cost, fetch(clusters.peaks, kept), fetch(clusters.peaks, gone))
    for side, slot in enumerate((kept, gone)):
        put(log.slots, 2 * step + side, slot)
        put(log.sizes, 2 * step + side, fetch(clusters.sizes, slot))
        put(log.changed, slot, step + 1)
    put(log.costs, step, cost)
    put(log.peaks, step, peak)
    put(clusters.peaks, kept, peak)
    if log.counts_sizes:
        put(clusters.sizes, kept, fetch(clusters.sizes, kept) + fetch(clusters.sizes, gone))
    put(clusters.sizes, gone, 0)


@jit(compact=True)
def _pair_up(clusters: Clusters, is_taken: Array, leaders: Indices) -> int:
    """List clusters whose partner has none cheaper, such that no two pairs overlap."""
    count = 0
    for slot in range(len(clusters.rows)):
        partner = fetch(clusters.partners, slot)
        is_free = not (is_taken[slot] | is_taken[partner])
        if is_free & (fetch(clusters.costs, slot) <= fetch(clusters.costs, partner)):
            is_taken[slot] = is_taken[partner] = True
            put(leaders, count, slot)
            count += 1
    return count


@jit(compact=True)
def _record_round(clusters: Clusters, log: Log, leaders: Indices, first: int) -> None:
    for i in range(len(leaders)):
        _record(clusters, log, first + i, fetch(leaders, i))


@jit(inline=True)
def _is_fresh(clusters: Clusters, log: Log, slot: int) -> bool:
    return bool(fetch(log.changed, fetch(clusters.partners, slot)) <= fetch(log.searched, slot))


@jit(inline=True)
def note_partner(clusters: Clusters, log: Log, slot: int, found: Partner, n_steps: int) -> None:
    put(clusters.partners, slot, found.slot)
    put(clusters.costs, slot, found.cost)
    put(log.searched, slot, n_steps)


@jit(compact=True)
def _merge_greedily(
    geometry: Geometry, clusters: Clusters, log: Log, tournament: Floats, step: int, n_searches: int
) -> int:
    """Go on from `step` until the log is full or the searches are spent. Return the next step."""
    for _ in range(n_searches):
        slot = winner(tournament)
        if _is_fresh(clusters, log, slot):
            _record(clusters, log, step, slot)
            geometry.merge(log, step)
            enter(tournament, fetch(clusters.partners, slot), math.inf)
            step += 1
            if step == len(log.costs):
                break
        note_partner(clusters, log, slot, geometry.cheapest(slot, log, step), step)
        enter(tournament, slot, fetch(clusters.costs, slot))
    return step


@jit(compact=True)
def _merge_along_chain(
    geometry: Geometry, clusters: Clusters, log: Log, chain: Indices, step: int, n_searches: int
) -> int:
    """As `_merge_greedily`. Costs fall along the chain, and it starts at the first live slot."""
    top = chain[0] = 0
    while n_searches > 0 and step < len(log.costs):
        slot = fetch(chain, top)
        partner = fetch(clusters.partners, slot)
        if fetch(clusters.sizes, slot) == 0:
            put(chain, top, slot + 1)
            top = max(top - 1, 0)
        elif not (_is_fresh(clusters, log, slot) and _is_fresh(clusters, log, partner)):
            stale = partner if _is_fresh(clusters, log, slot) else slot
            note_partner(clusters, log, stale, geometry.cheapest(stale, log, step), step)
            n_searches -= 1
        elif fetch(clusters.costs, slot) <= fetch(clusters.costs, partner):
            _record(clusters, log, step, slot)
            geometry.merge(log, step)
            top, step = max(top - 1, 0), step + 1
        else:
            top = min(top + 1, len(chain) - 1)
            put(chain, top, partner)
    return step


def _empty_log(method: Method, n: int) -> Log:
    counts_sizes = method not in (Method.WEIGHTED, Method.MEDIAN)
    slots, sizes = np.empty((n - 1, 2), np.int64), np.empty((n - 1, 2))
    return Log(counts_sizes, slots, sizes, *np.empty((2, n - 1)), *np.zeros((2, n), np.int64))


def _merge_singly(
    stages: Stages,
    clusters: Clusters,
    method: Method,
    log: Log,
    step: int,
    report: Callable[[int], None],
) -> Log:
    geometry, nanoseconds = stages.geometry(clusters)
    if method.is_reducible:
        run = partial(_merge_along_chain, geometry, clusters, log, np.empty_like(clusters.rows))
    else:
        run = partial(_merge_greedily, geometry, clusters, log, new_tournament(clusters.costs))
    while step < len(log.costs):
        before, step = step, run(step, math.ceil(NANOSECONDS_A_CALL / nanoseconds))
        report(step - before)
    return log


def _run_stage(
    stages: Stages, clusters: Clusters, method: Method, report: Callable[[int], None]
) -> Log:
    n, step = len(clusters.rows), 0
    log, leaders = _empty_log(method, n), np.empty(n // 2, np.int64)
    if n <= FEW_CLUSTERS:
        return _merge_singly(stages, clusters, method, log, 0, report)
    while method.is_reducible:
        n_pairs = _pair_up(clusters, clusters.sizes == 0, leaders)
        if not stages.round_pays(n_pairs, n - step):
            break
        _record_round(clusters, log, leaders[:n_pairs], step)
        report(n_pairs)
        first, step = step, step + n_pairs
        if not stages.follow_round(clusters, log, first, step) or step >= n // 2:
            return log.up_to(step)
    return _merge_singly(stages, clusters, method, log.up_to(n // 2), step, report)


def agglomerate(stages: Stages, method: Method, n: int, report: Callable[[int], None]) -> Merges:
    """Every merge, with its cost as the height. Each comes after those inside it."""
    clusters = Clusters(
        np.arange(n), np.ones(n), np.full(n, -np.inf), np.full(n, UNKNOWN), np.empty(n)
    )
    log, pairs, heights = _empty_log(method, n).up_to(0), [], []
    while len(clusters.rows) - len(log.costs) > 1:
        clusters = stages.close_up(clusters, log)
        log = _run_stage(stages, clusters, method, report)
        pairs.append(clusters.rows.take(log.slots))
        # Rounding must not put a reducible merge below one inside it.
        heights.append(log.peaks if method.is_reducible else log.costs)
        clusters.partners[log.is_stale(clusters)] = UNKNOWN
    return Merges(np.concatenate(pairs), np.concatenate(heights))
