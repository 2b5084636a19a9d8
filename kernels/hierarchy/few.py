"""Linkage of so few rows that one call merges them all, sooner than stages could be set up."""

import math

import numpy as np

from ..runtime import Floats, Indices, jit
from ..simd import fetch, lanes, load, put, store
from .matrix import cheapest_in_row, to_union
from .merging import Method

FEW_ROWS = 320


@jit(compact=True)
def _merge_all(method: int, cells: Floats, state: Floats, links: Indices, matrix: Floats) -> None:
    """Always merge the cheapest pair. Each row keeps its cheapest partner, until that changes."""
    n, sizes, costs, partners, nodes = len(cells), state[0], state[1], links[0], links[1]
    live, places = links[2], links[3]  # The slots in use, and where that list holds each.
    for slot in range(n):
        live[slot] = places[slot] = slot
        cells[slot, slot], sizes[slot], nodes[slot] = math.inf, 1, slot
        costs[slot], partners[slot] = cheapest_in_row(cells, slot * n, n, slot)
    height = -math.inf
    for step in range(n - 1):
        between, kept = cheapest_in_row(state, n, n, 0)
        gone = partners[kept]
        # Rounding must not put a reducible merge below one inside it.
        height = max(height, between) if method <= Method.WARD else between
        matrix[step, 0], matrix[step, 1] = (
            min(nodes[kept], nodes[gone]),
            max(nodes[kept], nodes[gone]),
        )
        matrix[step, 2] = math.sqrt(max(height, 0)) if method >= Method.WARD else height
        matrix[step, 3] = sizes[kept] + sizes[gone]
        ignores_sizes = method == Method.WEIGHTED or method == Method.MEDIAN
        a, b = (1.0, 1.0) if ignores_sizes else (sizes[kept], sizes[gone])
        for at in range(0, n, lanes(cells)):
            to_a, to_b = load(cells, kept * n + at, n - at), load(cells, gone * n + at, n - at)
            union = to_union(method, to_a, to_b, between, a, b, load(sizes, at, n - at))
            store(cells, kept * n + at, union, n - at)
        cells[kept, kept] = cells[kept, gone] = costs[gone] = math.inf
        sizes[kept], sizes[gone], nodes[kept] = matrix[step, 3], 0, n + step
        last = live[n - 1 - step]
        live[places[gone]], places[last] = last, places[gone]
        for place in range(n - 1 - step):
            slot = fetch(live, place)
            cost, partner = fetch(cells, kept * n + slot), fetch(partners, slot)
            put(cells, slot * n + kept, cost)
            put(cells, slot * n + gone, math.inf)
            if cost <= fetch(costs, slot):
                costs[slot], partners[slot] = cost, kept
            elif (partner == kept) | (partner == gone):
                costs[slot], partners[slot] = cheapest_in_row(cells, slot * n, n, slot)


def link_few(method: Method, cells: Floats) -> Floats:
    """The linkage matrix. `cells` is as `merge_matrix` takes it."""
    n = len(cells)
    matrix = np.empty((n - 1, 4))
    _merge_all(int(method), cells, np.empty((2, n)), np.empty((4, n), np.int64), matrix)
    return matrix
