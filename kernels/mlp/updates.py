"""The gradient of a block of weights, and the optimiser's step on it while it is still in cache."""

from typing import NamedTuple

from ..runtime import Floats, jit
from ..simd import TILE_ROWS, fma, lane_sum, lanes, load, matrix_at, splat, sqrt, store
from .network import Layer
from .products import ADD_TO_OUT, WRITE, Operands, multiply
from .units import NO_SLOPE

ADAM, MOMENTUM, NESTEROV = range(3)
SUM = 3  # Leaves the weights alone, and adds up their gradients as the first moment.

# The rows of weights in a block, and the most samples whose deltas stay in cache beside it.
BLOCK_ROWS = 8 * TILE_ROWS
BLOCK_SAMPLES = 256


class Rule(NamedTuple):
    kind: int
    rate: float = 0.0
    alpha: float = 0.0
    """The L2 penalty."""
    beta_1: float = 0.0
    """The momentum."""
    beta_2: float = 0.0
    epsilon: float = 0.0


@jit(inline=True)
def rule_for_batch(rule: Rule, step: int, scale: float) -> Rule:
    """Fold Adam's bias correction into the rate, and the batch's weight into the penalty."""
    rate = rule.rate
    if rule.kind == ADAM:
        rate *= sqrt(1 - rule.beta_2 ** float(step)) / (1 - rule.beta_1 ** float(step))
    return Rule(rule.kind, rate, rule.alpha * scale, rule.beta_1, rule.beta_2, rule.epsilon)


@jit(inline=True)
def fill_gradient(
    layer: Layer, first: int, stop: int, inputs: Floats, deltas: Floats, n_rows: int, out: Floats
) -> None:
    """The gradient of the loss for rows `first` to `stop` of the weights."""
    left, right = (deltas, inputs) if layer.is_narrow else (inputs, deltas)
    left_step, right_step = left.shape[1], right.shape[1]
    n_weights, width, step = stop - first, layer.weight_width, out.shape[1]
    for row in range(0, n_rows, BLOCK_SAMPLES):
        columns = matrix_at(left, (row * left_step + first, left_step))
        panel = matrix_at(right, (row * right_step, right_step))
        operands = Operands(
            columns, 1, left_step, panel, n_weights, min(BLOCK_SAMPLES, n_rows - row), width
        )
        multiply(operands, ADD_TO_OUT if row else WRITE, out, out, NO_SLOPE)
    if layer.is_narrow:  # The padding of the inputs need not be zero, but that of the weights must.
        last = width - lanes(out)
        for at in range(last, n_weights * step, step):
            store(out, at, load(out, at, layer.n_inputs - last))


@jit(inline=True)
def fill_bias_gradient(layer: Layer, deltas: Floats, n_rows: int, out: Floats, at: int) -> None:
    for column in range(0, layer.weight_width, lanes(out)):
        total = splat(out, 0)
        for row in range(n_rows if column < layer.output_width else 0):
            total += load(deltas, row * layer.output_step + column)
        store(out, at + column, total)


@jit(inline=True)
def step_rows(
    rule: Rule,
    layer: Layer,
    strip: tuple[int, int],
    gradients: Floats,
    parameters: Floats,
    moments: Floats,
) -> tuple[float, float]:
    """Update rows of the layer's matrix. Return their penalty and their squared gradient."""
    first, stop = strip
    second_at, penalty, norm = len(parameters), splat(parameters, 0), splat(parameters, 0)
    for row in range(first, stop):
        alpha = splat(parameters, rule.alpha if row < layer.weight_rows else 0.0)
        for column in range(0, layer.weight_width, lanes(parameters)):
            at = layer.weights_at + row * layer.weight_step + column
            weight, mean = load(parameters, at), load(moments, at)
            decay = alpha * weight
            gradient = load(gradients, (row - first) * layer.weight_step + column) + decay
            penalty, norm = fma(decay, weight, penalty), fma(gradient, gradient, norm)
            if rule.kind == ADAM:
                mean = fma(mean, rule.beta_1, gradient * (1 - rule.beta_1))
                square = load(moments, second_at + at)
                square = fma(square, rule.beta_2, gradient * gradient * (1 - rule.beta_2))
                store(moments, second_at + at, square)
                weight = fma(mean / (sqrt(square) + rule.epsilon), -rule.rate, weight)
            elif rule.kind == SUM:
                mean += gradient
            else:
                descent = gradient * -rule.rate
                mean = fma(mean, rule.beta_1, descent)
                weight += fma(mean, rule.beta_1, descent) if rule.kind == NESTEROV else mean
            store(moments, at, mean)
            store(parameters, at, weight)
    return 0.5 * lane_sum(penalty), lane_sum(norm)
