"""The E step on a chunk of points: each Gaussian's share in each point.

With precision U U' for an upper triangular U, a component's weighted log density at x is

    constant - |U'(x - mean)|^2 / 2.

All arithmetic is float64, on differences from the mean, with a point in each lane.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime import Floats, aligned_empty, jit
from ..simd import (
    TILE_REGISTERS,
    TILE_ROWS,
    Product,
    Vector,
    exp,
    fetch,
    fma,
    lanes,
    load_as,
    log,
    maximum,
    minimum,
    registers,
    row_starts,
    splat,
    store,
    tile,
    tile_width,
)

CHUNK = 256
WIDTH = tile_width(np.float64)
PRODUCT = Product()
# Keeps the log density of an absurdly distant point finite.
FARTHEST = 1e300


class Gaussians(NamedTuple):
    """Points are first whitened by `factors` around `origins`, and then compared with `means`.

    Full covariances have a factor for each component, tied ones share one, and diagonal ones have
    none, since `scales` does their whitening.
    """

    constants: Floats
    factors: Floats
    """Each is U', which the tile then reads along its rows."""
    origins: Floats
    means: Floats
    scales: Floats


def make_gaussians(weights: Floats, means: Floats, factors: Floats) -> Gaussians:
    """`factors` is (components or 1, features, features), or (components, features) if diagonal."""
    means, factors = (
        np.array(means, np.float64, order="C"),
        np.array(factors, np.float64, order="C"),
    )
    diagonals = factors if factors.ndim == 2 else factors.diagonal(axis1=1, axis2=2)
    with np.errstate(divide="ignore"):
        constants = np.log(weights, dtype=np.float64) + np.log(diagonals).sum(axis=1)
    constants -= means.shape[1] / 2 * math.log(2 * math.pi)
    if factors.ndim == 2:
        return Gaussians(constants, np.empty((0, 0, 0)), means, means, factors)
    is_tied = len(factors) == 1
    whitened = np.einsum("ki,ij->kj", means - means[0], factors[0]) if is_tied else 0 * means
    return Gaussians(constants, factors.mT.copy(), means, whitened, np.ones_like(means))


class Workspace(NamedTuple):
    panels: Floats
    """The chunk's points, and then two spare panels."""
    shares: Floats
    """(components + 1, CHUNK): responsibilities, and last each point's log density."""


def empty_workspace(n_points: int, depth: int, n_components: int) -> Workspace:
    shape = math.ceil(min(n_points, CHUNK) / WIDTH) + 2, depth, WIDTH
    if n_points <= WIDTH:  # Aligning would take longer than the work.
        return Workspace(np.zeros(shape), np.empty((n_components + 1, CHUNK)))
    panels = aligned_empty(shape, np.float64)
    panels[-3:] = 0  # The last panel's spare lanes must be finite.
    return Workspace(panels, aligned_empty((n_components + 1, CHUNK), np.float64))


@jit(inline=True)
def _whiten(points: Floats, origin: Floats, factor: Floats, gaps: Floats, out: Floats) -> None:
    zero, depth = registers(points, TILE_REGISTERS), len(points)
    for i in range(depth):
        store(gaps, i * lanes(zero), load_as(zero, points, i * lanes(zero)) - fetch(origin, i))
    for first in range(0, depth, TILE_ROWS):
        # These rows of the factor are zero from `stop` on.
        starts, stop = row_starts(first, depth, depth), min(first + TILE_ROWS, depth)
        whitened = tile(PRODUCT, zero, factor, starts, 1, gaps, 0, lanes(zero), stop)
        for r in range(TILE_ROWS):
            store(out, min(first + r, depth - 1) * lanes(zero), whitened[r])


@jit(inline=True)
def _squared_distance(points: Floats, mean: Floats, scales: Floats) -> Vector:
    total = registers(points, TILE_REGISTERS)
    for i in range(len(points)):
        gap = (load_as(total, points, i * lanes(total)) - fetch(mean, i)) * fetch(scales, i)
        total = fma(gap, gap, total)
    return minimum(total, FARTHEST)


@jit(inline=True)
def _normalise(shares: Floats, at: int, largest: Vector) -> None:
    """Turn log densities into responsibilities, and store the log of their sum after them."""
    total, end = splat(largest, 0), (len(shares) - 1) * CHUNK + at
    for here in range(at, end, CHUNK):
        density = exp(load_as(total, shares, here) - largest)
        store(shares, here, density)
        total += density
    inverse = 1 / total
    for here in range(at, end, CHUNK):
        store(shares, here, load_as(total, shares, here) * inverse)
    store(shares, end, largest + log(total))


@jit(inline=True)
def expect(count: int, model: Gaussians, work: Workspace) -> None:
    """Fill `work.shares` for the `count` points packed in `work.panels`."""
    zero, gaps, whitened = registers(work.panels, TILE_REGISTERS), work.panels[-2], work.panels[-1]
    for at in range(0, count, lanes(zero)):
        points, largest = work.panels[at // lanes(zero)], splat(zero, -math.inf)
        for c in range(len(model.constants)):
            if c < len(model.factors):
                _whiten(points, model.origins[c], model.factors[c], gaps, whitened)
            distance = _squared_distance(
                whitened if len(model.factors) else points, model.means[c], model.scales[c]
            )
            log_density = fma(distance, -0.5, fetch(model.constants, c))
            store(work.shares, c * CHUNK + at, log_density)
            largest = maximum(log_density, largest)
        _normalise(work.shares, at, largest)


def nanoseconds_a_point(n_components: int, n_factors: int, depth: int) -> float:
    return 3 + depth / 4 + n_components * (1.5 + depth / 16) + n_factors * (depth + 6) ** 2 / 100
