"""The leading eigenpairs of a positive semidefinite matrix A, from its products with vectors.

This is block Lanczos with thick restarts. A basis grows by A times its newest block. When it is
full, it is cut back to its best approximations to the eigenvectors, and grows again. A narrow block
needs the fewest products, but finds only as many copies of a repeated eigenvalue as it has vectors.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..runtime import Floats, jit, serial_blas
from ..simd import lanes, load, store
from . import eigen
from .products import times_gram
from .solvers.algebra import add_scaled, dot

# A residual passes below these shares of its own eigenvalue plus the largest, by item size.
TOLERANCES = {4: (1e-5, 1e-6), 8: (1e-10, 1e-14)}
MOST_STEPS = 10_000
ROUNDING = 1e-15
STEP_TIME = 40e3  # Nanoseconds of Python.


type Multiply = Callable[[Floats], Floats]
"""A block of row vectors times A."""


class Plan(NamedTuple):
    """To find `n_pairs` eigenpairs. Times are rough nanoseconds."""

    size: int
    n_pairs: int
    width: int
    """The even number of vectors in a block."""
    product_time: float
    """For each vector."""
    direct_time: float
    """That of the method to fall back on."""

    @property
    def room(self) -> int:
        return 2 * self.n_pairs + max(8 * self.width, 32)

    @property
    def step_time(self) -> float:
        return STEP_TIME + self.width * (self.product_time + self.size * self.room / 8)

    def is_worth_trying(self) -> bool:
        time = (120 + 6 * self.n_pairs) / self.width * self.step_time
        return self.n_pairs > 0 and 2 * self.room <= self.size and time <= self.direct_time


def leading_pairs(multiply: Multiply, plan: Plan, itemsize: int = 8) -> eigen.Eigenpairs | None:
    """Values, and vectors as rows, as accurate as data of `itemsize` deserves, or else None."""
    if not plan.is_worth_trying():
        return None
    with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
        found = _iterate(multiply, plan, itemsize)
    if found is None or plan.width >= plan.n_pairs:
        return found
    values, last = found[0], plan.width - 1
    close = 10 * _allowed_residuals(values, itemsize)
    has_copies = values[:-last] - values[last:] <= close[last:]
    if (has_copies & (values > values[-1] + close)[last:]).any():
        return leading_pairs(multiply, plan._replace(width=len(values) + len(values) % 2), itemsize)
    return found


def leading_pairs_of(matrix: Floats, count: int) -> eigen.Eigenpairs:
    """At least `count` pairs of a float64 matrix, by whichever method is quicker."""
    size = len(matrix)
    plan = Plan(size, count, 4 + count // 24 * 2, size**2 / 12, eigen.direct_time(size))
    return leading_pairs(lambda block: block @ matrix, plan) or eigen.leading_eigenpairs(
        matrix, count
    )


def _allowed_residuals(values: Floats, itemsize: int) -> Floats:
    own_share, largest_share = TOLERANCES[itemsize]
    return np.asarray(own_share * values + largest_share * values[0])


def _iterate(multiply: Multiply, plan: Plan, itemsize: int) -> eigen.Eigenpairs | None:
    """Until every residual |Av - λv| passes."""
    count, width, room = plan.n_pairs, plan.width, plan.room
    basis, projected = np.empty((room, plan.size)), np.zeros((room, room))
    random = np.random.default_rng(0)
    block: Floats = random.random((width, plan.size)) - 0.5
    end, first_linked, scale, unchecked_time = 0, 0, 0.0, 0.0
    # Pure noise takes two or three times the products that `is_worth_trying` counts on.
    for _ in range(min(int(3 * plan.direct_time / plan.step_time), MOST_STEPS)):
        block *= 1 / scale if scale else 1
        if not _make_orthonormal(block, basis[:end], random):
            return None
        newest, end = slice(end, end + width), end + width
        basis[newest] = block
        # In exact arithmetic, the product is orthogonal to all before `first_linked`.
        block, linked = multiply(block), basis[first_linked:end]
        projected[newest, first_linked:end] = overlaps = block @ linked.T
        block -= overlaps @ linked
        first_linked, scale = newest.start, max(abs(overlaps).max(), scale)
        if not 1e-290 < scale < math.inf:
            return None
        unchecked_time += plan.step_time
        is_full = end + width > room
        if not is_full and (end <= count or unchecked_time < 1500 * end**2):
            continue
        values, columns = np.linalg.eigh(projected[:end, :end])
        values, mixes, unchecked_time = np.maximum(values[::-1], 0), columns.T[::-1].copy(), 0.0
        # All that A takes out of the basis comes from its newest block.
        allowed = _allowed_residuals(values[:count], itemsize)
        shares, scaled = mixes[:count, newest] * (values[0] / allowed[:, None]), block / values[0]
        if ((shares @ (scaled @ scaled.T)) * shares).sum(axis=1).max() <= 1:
            return values[:count], mixes[:count] @ basis[:end]
        if is_full:
            kept = count + (room - count) // 3
            basis[:kept] = mixes[:kept] @ basis[:end]
            projected.fill(0)
            projected[:kept, :kept], end, first_linked = np.diag(values[:kept]), kept, 0
    return None


@jit(compact=True)
def _gram_schmidt(block: Floats) -> int:
    """Make the rows orthonormal. Stop at, and return, one that holds nothing but rounding."""
    size = block.shape[1]
    for row in range(len(block)):
        at = row * size
        for turn in range(2 * row):
            other = turn % row * size
            add_scaled(block, at, -dot(block, at, block, other, size), block, other, size)
        norm = math.sqrt(dot(block, at, block, at, size))
        if not ROUNDING < norm < math.inf:
            return row
        for column in range(0, size, lanes(block)):
            store(
                block,
                at + column,
                load(block, at + column, size - column) * (1 / norm),
                size - column,
            )
    return -1


def _make_orthonormal(block: Floats, basis: Floats, random: np.random.Generator) -> bool:
    """In itself and to `basis`. A row that has run out of directions is drawn afresh."""
    for _ in range(len(block) + 8):
        if (spent := _gram_schmidt(block)) >= 0:
            block[spent] = random.random(block.shape[1]) - 0.5
            continue
        if not len(basis):
            return True
        block -= (stray := times_gram(block, basis, np.ones(len(basis))))
        if np.vdot(stray, stray) < 1e-16:
            return True
    return False
