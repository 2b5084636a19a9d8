"""Sums over the rows of a table, in memory that does not grow with the number of rows.

Rows are dealt out to a few stripes, each with an accumulator of its own. The deal depends on shapes
alone and the caller adds the stripes in order, so the number of threads never changes a bit.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ..runtime import Floats, Indices, jit, map_tasks, readonly
from ..runtime.threads import LONGEST_BLOCK, SHORTEST_BLOCK

MOST_STRIPES = 16
ONE_CLASS: Indices = readonly(np.empty(0, np.int32))
UNWEIGHTED: Floats = readonly(np.empty(0))


@jit(inline=True)
def class_and_weight(codes: Indices, weights: Floats, row: int) -> tuple[int, float]:
    """Of one row. `codes` may be ONE_CLASS, and `weights` may be UNWEIGHTED."""
    return codes[row] if len(codes) else 0, weights[row] if len(weights) else 1.0


def accumulate[A](
    add_rows: Callable[[A, int, int], object],
    new_accumulator: Callable[[], A],
    n_rows: int,
    nanoseconds_each: float,
    n_cells: int,
) -> list[A]:
    """Run `add_rows(accumulator, start, stop)` over all rows. An accumulator has `n_cells` sums."""
    total = n_rows * nanoseconds_each
    # A stripe must repay waking a thread, and clearing and adding up its accumulator.
    affordable = max(total / (SHORTEST_BLOCK + 40 * n_cells), 2 if total > LONGEST_BLOCK else 1)
    n_stripes = min(MOST_STRIPES, 1 << int(math.log2(affordable)))
    stripes = [new_accumulator() for _ in range(n_stripes)]
    n_blocks = n_stripes * math.ceil(total / (n_stripes * 2 * LONGEST_BLOCK))

    def add_block(first: int, stripe: int) -> None:
        block = first + stripe
        add_rows(stripes[stripe], n_rows * block // n_blocks, n_rows * (block + 1) // n_blocks)

    if n_stripes > 1:
        add_rows(stripes[0], 0, 0)  # Compiles where Ctrl-C can reach it.
    for first in range(0, n_blocks, n_stripes):
        map_tasks(partial(add_block, first), n_stripes)
    return stripes
