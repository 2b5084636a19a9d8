"""Whether the indices of a compressed sparse matrix are fit for kernels, in one quick read."""

from ..runtime import Indices, jit
from ..simd import fetch


@jit
def is_canonical(columns: Indices, starts: Indices, width: int) -> bool:
    """Whether the rows cover `columns` in order, each with ascending columns below `width`."""
    count, n_rows = len(columns), len(starts) - 1
    if starts[0] != 0 or starts[n_rows] != count:
        return False
    least = most = columns[0] if count else columns.dtype.type(0)
    n_falls = n_faults = 0
    for at in range(count - 1):
        column = fetch(columns, at + 1)
        least, most = min(least, column), max(most, column)
        n_falls += column <= fetch(columns, at)
    for row in range(n_rows):
        n_faults += fetch(starts, row + 1) < fetch(starts, row)
    if n_faults or least < 0 or most >= width:
        return False
    for row in range(n_rows):  # Columns may fall only where a row starts.
        start = fetch(starts, row)
        if 0 < start < fetch(starts, row + 1):
            n_falls -= fetch(columns, start) <= fetch(columns, start - 1)
    return n_falls == 0
