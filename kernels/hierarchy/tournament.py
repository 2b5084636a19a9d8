"""The least of some costs that change.

The second half of a tournament holds the costs, and entry i is the lesser of entries 2i and 2i + 1.
"""

import numpy as np

from ..runtime import Floats, jit
from ..simd import fetch, put


@jit(inline=True)
def enter(tournament: Floats, slot: int, cost: float) -> None:
    at = len(tournament) // 2 + slot
    while at > 0:
        put(tournament, at, cost)
        cost, at = min(cost, fetch(tournament, at ^ 1)), at >> 1


@jit(inline=True)
def winner(tournament: Floats) -> int:
    at = 1
    while at < len(tournament) // 2:
        at = 2 * at + (fetch(tournament, 2 * at + 1) < fetch(tournament, 2 * at))
    return at - len(tournament) // 2


def new_tournament(costs: Floats) -> Floats:
    width = 1 << (len(costs) - 1).bit_length()
    tournament = np.full(2 * width, np.inf)
    tournament[width : width + len(costs)] = costs
    while width := width // 2:
        below = tournament[2 * width : 4 * width]
        np.minimum(below[::2], below[1::2], out=tournament[width : 2 * width])
    return tournament
