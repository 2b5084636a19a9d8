"""Solving (I - gamma P) x = b by elimination, which suits chains that are long and thin."""

from contextlib import suppress

import numpy as np

from ..runtime import Floats, Indices, jit
from .model import Model
from .rows import Rows

# Up to this many states a step, elimination on the band beats any iteration.
NARROW_BAND = 6
MAX_FLOPS = 1e11
# Anything larger comes of a system that is singular to working precision.
PLAUSIBLE = 1e140


@jit
def _bandwidth(rows: Rows, policy: Indices) -> int:
    """The longest step between live states, or some length above NARROW_BAND."""
    widest = 0
    for state in range(len(policy)):
        if policy[state] >= 0 and widest <= NARROW_BAND:
            for at in range(rows.starts[policy[state]], rows.starts[policy[state] + 1]):
                if policy[rows.successors[at]] >= 0:
                    widest = max(widest, abs(rows.successors[at] - state))
    return widest


@jit
def _fill_band(rows: Rows, policy: Indices, gamma: float, band: Floats) -> None:
    middle = len(band) // 2
    for state in range(len(policy)):
        band[middle, state] += 1
        if policy[state] >= 0:
            for at in range(rows.starts[policy[state]], rows.starts[policy[state] + 1]):
                successor = rows.successors[at]
                if policy[successor] >= 0:
                    band[middle + state - successor, successor] -= gamma * rows.probabilities[at]


def solve_band(model: Model, policy: Indices, x: Floats) -> bool:
    """Turn b into x and return True, if the chain is a regular queue or walk with short steps."""
    if (width := _bandwidth(model.rows, policy)) > NARROW_BAND:
        return False
    from scipy.linalg import solve_banded  # Slow to import.

    band = np.zeros((2 * width + 1, len(policy)))
    _fill_band(model.rows, policy, model.gamma, band)
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        found = solve_banded((width, width), band, x, overwrite_ab=True, check_finite=False)
        if np.abs(found).max() < PLAUSIBLE:
            x[:] = found
            return True
    return False


def solve_sparse(model: Model, policy: Indices, live: Indices, b: Floats, x: Floats) -> None:
    """Fill `x[live]` by sparse LU, unless the factors might be too large or it is singular."""
    from scipy.sparse import csgraph, eye_array, linalg

    matrix = model.rows.as_matrix(len(policy))[policy[live]][:, live]
    system = eye_array(len(live), format="csr") - model.gamma * matrix
    places = np.argsort(csgraph.reverse_cuthill_mckee(system))
    rows, columns = system.nonzero()
    if len(live) * np.square(places[rows] - places[columns], dtype=float).sum() > MAX_FLOPS * len(
        rows
    ):
        return
    with suppress(RuntimeError):
        if np.abs(found := linalg.splu(system.tocsc()).solve(b)).max() < PLAUSIBLE:
            x[live] = found
