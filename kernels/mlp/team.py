"""How several threads work through one batch after another without leaving the kernel.

Work is a sequence of phases, each cut into the same number of shares. A thread claims its own
share, and then any that nobody has claimed, so one thread can finish the job alone.

A thread waits only while another holds a share, and the holder goes on when it is done. A waiting
thread may therefore leave at any time. It does so when its patience runs out, which is what
happens when there are more threads than cores.
"""

import numpy as np

from ..runtime import Indices, jit
from ..simd import atomic_add, atomic_fetch, atomic_max, pause

# Counters lie two cache lines apart, because CPUs fetch lines in pairs.
SPACING = 16


def new_board(n_shares: int) -> Indices:
    """The count of finished shares, and then the last phase in which each share was claimed."""
    return np.zeros((1 + n_shares, SPACING), np.int64)


@jit(inline=True)
def claim(board: Indices, phase: int, share: int) -> bool:
    at = (1 + share) * SPACING
    return bool(atomic_fetch(board, at) <= phase and atomic_max(board, at, phase + 1) <= phase)


@jit(inline=True)
def finish(board: Indices) -> None:
    atomic_add(board, 0, 1)


@jit(inline=True)
def wait_for(board: Indices, phase: int, patience: int) -> bool:
    """Whether all earlier phases ended within `patience` pauses."""
    for _ in range(1 + patience):
        if atomic_fetch(board, 0) >= phase * (len(board) - 1):
            return True
        pause()
    return False


@jit(inline=True)
def share_of(count: int, multiple: int, share: int, n_shares: int) -> tuple[int, int]:
    """The start and stop of one share of `count` items, which are dealt `multiple` at a time."""
    groups = (count + multiple - 1) // multiple
    start, stop = groups * share // n_shares, groups * (share + 1) // n_shares
    return start * multiple, min(stop * multiple, count)
