"""Drawing rows with replacement, as counts."""

import numpy as np

from ..primitives import integer_below, weighted_position
from ..runtime import Array, Floats, jit
from ..simd import fetch, put

DRAWS_PER_CALL = 1 << 21
APART = 1 << 64  # From the stream that draws features by the same seed.


@jit
def _draw(stream: Array, running_sums: Floats, n_draws: int, counts: Floats) -> None:
    for _ in range(n_draws):
        if len(running_sums):
            row = weighted_position(stream, running_sums, 0, len(counts))
        else:
            row = integer_below(stream, len(counts))
        put(counts, row, fetch(counts, row) + 1)


def bootstrap(seed: int, n_rows: int, n_draws: int, running_sums: Floats) -> Floats:
    """How often each row is drawn. With no `running_sums` of weights, all are as likely."""
    counts, stream = np.zeros(n_rows), np.array([APART - 1 - seed], np.uint64)
    for done in range(0, n_draws, DRAWS_PER_CALL):
        _draw(stream, running_sums, min(DRAWS_PER_CALL, n_draws - done), counts)
    return counts
