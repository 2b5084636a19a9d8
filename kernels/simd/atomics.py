"""Counters that running kernels share. Each operation also orders the memory accesses around it."""

from llvmlite import ir
from numba.core import types

from ..runtime.target import TRIPLE
from .emit import Emitter, Operand, instruction


def _modify(code: Emitter, how: str, array: Operand, offset: Operand, value: Operand) -> ir.Value:
    address = code.address(array, offset, 1)
    return code.builder.atomic_rmw(how, address, code.cast(value, code.result), "acq_rel")


@instruction(lambda array, offset: array.dtype)
def atomic_fetch(code: Emitter, array: Operand, offset: Operand) -> ir.Value:
    address = code.address(array, offset, 1)
    return code.builder.load_atomic(address, "acquire", code.result.bitwidth // 8)


@instruction(lambda array, offset, value: array.dtype)
def atomic_add(code: Emitter, array: Operand, offset: Operand, value: Operand) -> ir.Value:
    """Add to an integer, and return what it was."""
    return _modify(code, "add", array, offset, value)


@instruction(lambda array, offset, value: array.dtype)
def atomic_max(code: Emitter, array: Operand, offset: Operand, value: Operand) -> ir.Value:
    """Raise a signed integer to at least `value`, and return what it was."""
    return _modify(code, "max", array, offset, value)


@instruction(lambda: types.none)
def pause(code: Emitter) -> None:
    """Idle for some nanoseconds, in a loop that waits for another thread."""
    if TRIPLE.startswith("x86_64"):
        code.call("x86.sse2.pause", ir.VoidType())
