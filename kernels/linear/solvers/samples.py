"""The loss of a chunk of samples, which lie side by side in the lanes of a vector."""

from typing import NamedTuple

import numpy as np

from ...primitives.losses import SOFTMAX, curvature, loss_and_slope, softmax_loss
from ...runtime import Floats, jit, map_blocks, readonly
from ...simd import lane_sum, lanes, load, splat, store, where


class Samples(NamedTuple):
    """What a loss needs besides scores. The arrays are padded to whole chunks, with no weight."""

    loss: int
    width: float
    targets: Floats
    weights: Floats
    curvatures: Floats
    """Written for each score: its weighted second derivative or, under SOFTMAX, its probability."""


@jit(compact=True)
def weigh(samples: Samples, first: int, scores: Floats) -> float:
    """Turn a chunk's scores, a row for each output, into weighted slopes. Return its loss."""
    loss, width, targets, weights, curvatures = samples
    n_outputs, length, total = len(curvatures), scores.shape[1], splat(scores, 0)
    for at in range(0, length, lanes(scores)):
        target, weight = load(targets, first + at), load(weights, first + at)
        if loss == SOFTMAX:
            value = softmax_loss(scores, n_outputs, at, target, splat(scores, 1))
            for k in range(n_outputs):
                slope = load(scores, k * length + at)
                probability = where(target == k, slope + 1, slope)
                store(curvatures, k * len(weights) + first + at, where(weight > 0, probability, 0))
                store(scores, k * length + at, where(weight > 0, slope * weight, 0))
        else:
            value, slope = loss_and_slope(loss, load(scores, at), target, width)
            bend = curvature(loss, value, slope, width)
            store(curvatures, first + at, where(weight > 0, bend * weight, 0))
            store(scores, at, where(weight > 0, slope * weight, 0))
        total += where(weight > 0, value * weight, 0)
    return float(lane_sum(total))


@jit(compact=True)
def _sum_losses(loss: int, width: float, scores: Floats, targets: Floats, weights: Floats) -> float:
    total = splat(scores, 0)
    for at in range(0, len(scores), lanes(scores)):
        left = len(scores) - at
        value, _ = loss_and_slope(loss, load(scores, at, left), load(targets, at, left), width)
        weight = load(weights, at, left)
        total += where(weight > 0, value * weight, 0)
    return float(lane_sum(total))


def mean_loss(loss: int, width: float, scores: Floats, targets: Floats, weights: Floats) -> float:
    """The weighted mean of any loss of one score."""
    arrays = [
        readonly(np.ascontiguousarray(each, np.float64)) for each in (scores, targets, weights)
    ]

    def add(start: int, stop: int) -> float:
        return _sum_losses(loss, width, *(array[start:stop] for array in arrays))

    return sum(map_blocks(add, len(scores), 1.0)) / float(weights.sum())
