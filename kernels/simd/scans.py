"""Sums that run along the lanes of a vector."""

from llvmlite import ir

from .emit import Emitter, Operand, instruction, is_float


@instruction(lambda vector: vector if is_float(vector) else None)
def running_sum(code: Emitter, vector: Operand) -> ir.Value:
    """Each lane plus all the lanes before it."""
    value, width, shift = vector.value, vector.kind.lanes, 1
    while shift < width:
        # Shifting zeros in would become an expand, which is slower than a rotation and a mask.
        rotated = code.shuffle(value, value, [(i - shift) % width for i in range(width)])
        kept = [i if i < shift else width + i for i in range(width)]
        value, shift = code.shuffle(value, code.builder.fadd(value, rotated), kept), 2 * shift
    return value
