"""Sorting many numbers in steps short enough for Ctrl-C."""

from itertools import pairwise

import numpy as np

from ..runtime import Array, Indices

LONGEST_AT_ONCE, MOST_PIECES = 1 << 21, 32


def sorting_order(values: Array) -> Indices:
    """`values.argsort()` for a finite vector. A long one is sorted a range at a time."""
    if len(values) <= LONGEST_AT_ONCE:
        return values.argsort()
    n_pieces = min(2 * len(values) // LONGEST_AT_ONCE, MOST_PIECES)
    sample = np.sort(np.random.default_rng(0).choice(values, 64 * n_pieces))
    order, done = np.empty(len(values), np.intp), 0
    for low, high in pairwise([-np.inf, *sample[64::64], np.inf]):
        places = np.flatnonzero((values > low) & (values <= high))
        order[done : done + len(places)] = places[values[places].argsort()]
        done += len(places)
    return order
