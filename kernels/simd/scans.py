"""Sums that run along the lanes of a vector."""

from llvmlite import ir

from .emit import Emitter, Operand, instruction, is_float


@instruction(lambda vector: vector if is_float(vector) else None)
def running_sum(code: Emitter, vector: Operand) -> ir.Value:
    """Each lane plus all the lanes before it."""
    value, width, shift = vector.value, vector.kind.lanes, 1
    while shift < width:
        moved = code.shuffle(value.type(None), value, range(width - shift, 2 * width - shift))
        value, shift = code.builder.fadd(value, moved), 2 * shift
    return value
