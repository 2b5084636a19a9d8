"""What a fitted mixture says about each point."""

from typing import NamedTuple

import numpy as np

from ..distances import pack_panels
from ..runtime import Floats, Indices, jit, map_blocks
from ..simd import copy_transposed, lanes, load, splat, store, where
from .expectation import CHUNK, Gaussians, Workspace, empty_workspace, expect, nanoseconds_a_point


class Verdicts(NamedTuple):
    log_densities: Floats
    labels: Indices
    probabilities: Floats
    """It has no rows unless asked for."""


@jit
def _judge(
    X: Floats, model: Gaussians, out: Verdicts, start: int, stop: int, work: Workspace
) -> None:
    k, shares = len(model.constants), work.shares
    for first in range(start, stop, CHUNK):
        count = min(CHUNK, stop - first)
        pack_panels(X[first : first + count], work.panels)
        expect(count, model, work)
        for at in range(0, count, lanes(shares)):
            label, largest = splat(shares, 0), load(shares, at)
            for c in range(1, k):
                share = load(shares, c * CHUNK + at)
                label, largest = (
                    where(share > largest, c, label),
                    where(share > largest, share, largest),
                )
            store(out.labels, first + at, label, count - at)
            store(out.log_densities, first + at, load(shares, k * CHUNK + at), count - at)
        if len(out.probabilities):
            copy_transposed(shares, 0, k, count, out.probabilities, first * k)


def judge(X: Floats, model: Gaussians, *, with_probabilities: bool = False) -> Verdicts:
    (n, depth), k = X.shape, len(model.constants)
    out = Verdicts(
        np.empty(n), np.empty(n, np.int64), np.empty((n * with_probabilities, k), X.dtype)
    )
    map_blocks(
        lambda start, stop: _judge(
            X, model, out, start, stop, empty_workspace(stop - start, depth, k)
        ),
        n,
        nanoseconds_a_point(k, len(model.factors), depth),
        multiple=64,
    )
    return out
