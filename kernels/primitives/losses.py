"""Each loss, once, as a function of a model's raw score: a prediction, a log-odds or a log-mean.

Every lane is a sample. A loss comes with its slope, the derivative with respect to the score.
Working from scores keeps both exact where a probability would round to 0 or 1.
"""

import math

from ..runtime import Floats, jit
from ..simd import Vector, exp, fma, lanes, load, log, maximum, minimum, splat, store, where

SQUARED, LOGISTIC, POISSON, SOFTMAX = range(4)
HINGE, SQUARED_HINGE, SMOOTH_HINGE, MODIFIED_HUBER, PERCEPTRON = range(4, 9)
HUBER, INSENSITIVE, SQUARED_INSENSITIVE = range(9, 12)


@jit(inline=True)
def squared_loss(score: Vector, target: Vector) -> tuple[Vector, Vector]:
    """Half the squared error."""
    error = score - target
    return 0.5 * error * error, error


@jit(inline=True)
def logistic_loss(score: Vector, target: Vector) -> tuple[Vector, Vector]:
    """The cross-entropy of a target from 0 to 1."""
    odds = exp(-abs(score))
    probability = where(score < 0, odds, 1) / (1 + odds)
    return fma(-score, target, maximum(0, score)) + log(1 + odds), probability - target


@jit(inline=True)
def poisson_loss(score: Vector, target: Vector) -> tuple[Vector, Vector]:
    """Half the Poisson deviance of a count."""
    error = exp(score) - target
    return where(target > 0, fma(target, log(target) - score, error), error), error


@jit(inline=True)
def hinge_loss(score: Vector, sign: Vector, margin: float) -> tuple[Vector, Vector]:
    """How far the score falls short of `margin`, on the side of a target of -1 or 1."""
    shortfall = fma(-score, sign, margin)
    return maximum(0, shortfall), where(shortfall >= 0, -sign, 0)


@jit(inline=True)
def insensitive_loss(score: Vector, target: Vector, width: float) -> tuple[Vector, Vector]:
    """The absolute error beyond `width`."""
    excess = abs(score - target) - width
    return maximum(0, excess), where(excess > 0, where(score < target, splat(score, -1), 1), 0)


@jit(inline=True)
def _squared(loss: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
    value, slope = loss
    return value * value, 2 * value * slope


@jit(inline=True)
def _rounded(loss: tuple[Vector, Vector], width: float, scale: float) -> tuple[Vector, Vector]:
    """Huber's function of a loss, times `scale`: half its square up to `width`, then straight."""
    value, slope = loss
    clipped = minimum(width, value)
    return scale * clipped * fma(clipped, -0.5, value), scale * clipped * slope


@jit(inline=True)
def loss_and_slope(loss: int, score: Vector, target: Vector, width: float) -> tuple[Vector, Vector]:
    """Any loss of a linear model with one score. Those that have no `width` ignore it."""
    if loss == SQUARED:
        return squared_loss(score, target)
    if loss == LOGISTIC:
        return logistic_loss(score, target)
    if loss == HINGE or loss == PERCEPTRON:  # noqa: SIM109  # A tuple compiles to a loop.
        return hinge_loss(score, target, 1.0 if loss == HINGE else 0.0)
    if loss == SQUARED_HINGE:
        return _squared(hinge_loss(score, target, 1.0))
    if loss == SMOOTH_HINGE:
        return _rounded(hinge_loss(score, target, 1.0), width, 1 / width)
    if loss == MODIFIED_HUBER:
        return _rounded(hinge_loss(score, target, 1.0), 2.0, 2.0)
    if loss == HUBER:
        return _rounded(insensitive_loss(score, target, 0.0), width, 1.0)
    if loss == INSENSITIVE:
        return insensitive_loss(score, target, width)
    return _squared(insensitive_loss(score, target, width))


@jit(inline=True)
def curvature(loss: int, value: Vector, slope: Vector, width: float) -> Vector:
    """The second derivative of SQUARED, LOGISTIC on hard targets, or a hinge without a corner."""
    if loss == LOGISTIC:
        return abs(slope) * (1 - abs(slope))
    if loss == SQUARED_HINGE:
        return where(value > 0, splat(slope, 2), 0)
    if loss == SMOOTH_HINGE:
        return where((value > 0) & (value < width / 2), splat(slope, 1 / width), 0)
    return splat(slope, 1)


@jit(inline=True)
def softmax(scores: Floats, n_classes: int, at: int) -> tuple[Vector, Vector]:
    """Turn a register of columns, with a row for each class, into unnormalised probabilities.

    Return their sum, and the largest score, which was subtracted from each.
    """
    step = scores.shape[1]
    largest, total = splat(scores, -math.inf), splat(scores, 0)
    for row in range(n_classes):
        largest = maximum(largest, load(scores, row * step + at))
    for row in range(n_classes):
        power = exp(load(scores, row * step + at) - largest)
        store(scores, row * step + at, power)
        total += power
    return total, largest


@jit(inline=True)
def softmax_loss(scores: Floats, n_classes: int, at: int, label: Vector, weight: Vector) -> Vector:
    """The cross-entropy of class numbers. The scores become slopes, times `weight`."""
    step, chosen = scores.shape[1], splat(scores, 0)
    for row in range(n_classes):
        chosen = where(label == row, load(scores, row * step + at), chosen)
    total, largest = softmax(scores, n_classes, at)
    scale = weight / total
    for row in range(n_classes):
        slope = fma(load(scores, row * step + at), scale, where(label == row, -weight, 0))
        store(scores, row * step + at, slope)
    return (largest - chosen) + log(total)


@jit
def weigh_losses(
    loss: int, scores: Floats, n_outputs: int, n_samples: int, targets: Floats, weights: Floats
) -> None:
    """Multiply each sample's weight by its loss, and turn its scores into weighted slopes.

    Samples are columns, padded to whole registers. The losses of several outputs add up, except
    under SOFTMAX, whose `targets` are one row of class numbers.
    """
    step = scores.shape[1]
    for at in range(0, n_samples, lanes(scores)):
        weight, total = load(weights, at), splat(scores, 0)
        if loss == SOFTMAX:
            total = softmax_loss(scores, n_outputs, at, load(targets, at), weight)
        else:
            for cell in range(at, n_outputs * step, step):
                score, target = load(scores, cell), load(targets, cell)
                if loss == SQUARED:
                    value, slope = squared_loss(score, target)
                elif loss == LOGISTIC:
                    value, slope = logistic_loss(score, target)
                else:
                    value, slope = poisson_loss(score, target)
                store(scores, cell, slope * weight)
                total += value
        store(weights, at, total * weight)
