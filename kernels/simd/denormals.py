"""Treating denormal numbers as zero. On x86 each one can stall an instruction for 100 cycles."""

from llvmlite import ir
from numba.core import cgutils, types

from ..runtime.target import TRIPLE
from .emit import I32, Emitter, Operand, instruction

IS_X86 = TRIPLE.startswith("x86_64")
FLUSH_RESULTS_AND_OPERANDS = 0x8040


def _set_mode(code: Emitter, mode: ir.Value) -> None:
    code.call("x86.sse.ldmxcsr", ir.VoidType(), cgutils.alloca_once_value(code.builder, mode))


@instruction(lambda: types.int32)
def flush_denormals(code: Emitter) -> ir.Value:
    """Start flushing on this thread. Hand the result to `restore_denormals` before returning."""
    if not IS_X86:
        return I32(0)
    slot = cgutils.alloca_once(code.builder, I32)
    code.call("x86.sse.stmxcsr", ir.VoidType(), slot)
    mode = code.builder.load(slot)
    _set_mode(code, code.builder.or_(mode, I32(FLUSH_RESULTS_AND_OPERANDS)))
    return mode


@instruction(lambda mode: types.none)
def restore_denormals(code: Emitter, mode: Operand) -> None:
    if IS_X86:
        _set_mode(code, mode.value)
