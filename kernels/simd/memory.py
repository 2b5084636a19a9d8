"""Loads and stores. An offset counts elements from the start of a C-contiguous array.

Given a `count`, only that many leading lanes touch memory, and a load fills the rest with zero.
Nothing is checked unless `NUMBA_BOUNDSCHECK=1`.
"""

from llvmlite import ir
from numba.core import cgutils, types

from .emit import I32, Emitter, Kind, Operand, VectorType, instruction, suffix, vector_like

# On AMD, masked stores are slow and masked loads do not wake the prefetcher, which leaves a stream
# at a third of its speed. So only a partial vector is masked, and its load prefetches by hand.
BYTES_AHEAD = 2048


def _if_flat(array: Kind, result: Kind) -> Kind:
    return result if array.layout == "C" else None


def _if_writable(array: Kind) -> Kind:
    return _if_flat(array, types.none) if array.mutable else None


def _vector_address(
    code: Emitter, array: Operand, offset: Operand, stored: VectorType, count: Operand | None
) -> ir.Value:
    length = stored.lanes if count is None else code.clamp(count, stored.lanes)
    address = code.address(array, offset, length)
    return code.builder.bitcast(address, code.llvm_type(stored).as_pointer())


def _covers(code: Emitter, count: Operand, lanes: int) -> ir.Value:
    return code.builder.icmp_signed(">=", code.cast(count, types.intp), cgutils.intp_t(lanes))


def _emit_prefetch(code: Emitter, address: ir.Value, bytes_ahead: int) -> None:
    byte = code.builder.bitcast(address, cgutils.voidptr_t)
    for_reading, keep_close, is_data = I32(0), I32(3), I32(1)
    target = code.builder.gep(byte, [I32(bytes_ahead)])
    code.call("prefetch.p0", ir.VoidType(), target, for_reading, keep_close, is_data)


def emit_load(
    code: Emitter, array: Operand, offset: Operand, lanes: int, count: Operand | None = None
) -> Operand:
    stored = VectorType(array.kind.dtype, lanes)
    address = _vector_address(code, array, offset, stored, count)
    if count is None:
        return Operand(stored, code.builder.load(address, align=1))
    builder, llvm_type = code.builder, code.llvm_type(stored)
    loaded = cgutils.alloca_once(builder, llvm_type)
    with builder.if_else(_covers(code, count, lanes)) as (whole, part):
        with whole:
            builder.store(builder.load(address, align=1), loaded)
        with part:
            name, mask = f"masked.load.{suffix(stored)}.p0", code.first_lanes(lanes, count)
            builder.store(
                code.call(name, llvm_type, address, I32(1), mask, llvm_type(None)), loaded
            )
            _emit_prefetch(code, address, BYTES_AHEAD)
    return Operand(stored, builder.load(loaded))


def emit_store(
    code: Emitter, array: Operand, offset: Operand, vector: Operand, count: Operand | None = None
) -> None:
    builder, stored = code.builder, VectorType(array.kind.dtype, vector.kind.lanes)
    address, value = _vector_address(code, array, offset, stored, count), code.cast(vector, stored)
    if count is None:
        builder.store(value, address, align=1)
        return
    with builder.if_else(_covers(code, count, stored.lanes)) as (whole, part):
        with whole:
            builder.store(value, address, align=1)
        with part:
            mask = code.first_lanes(stored.lanes, count)
            code.call(
                f"masked.store.{suffix(stored)}.p0", ir.VoidType(), value, address, I32(1), mask
            )


@instruction(lambda array, *_: _if_flat(array, vector_like(array)))
def load(code: Emitter, array: Operand, offset: Operand, count: Operand | None = None) -> ir.Value:
    """One register of the array's elements."""
    return emit_load(code, array, offset, code.result.lanes, count).value


@instruction(lambda like, array, *_: _if_flat(array, vector_like(like)))
def load_as(
    code: Emitter, like: Operand, array: Operand, offset: Operand, count: Operand | None = None
) -> ir.Value:
    """As many elements as `like` has lanes, converted to its element type."""
    return code.cast(emit_load(code, array, offset, code.result.lanes, count), code.result)


@instruction(lambda array, *_: _if_writable(array))
def store(
    code: Emitter, array: Operand, offset: Operand, vector: Operand, count: Operand | None = None
) -> None:
    """Write the lanes of `vector`, converted to the array's element type."""
    emit_store(code, array, offset, vector, count)


@instruction(lambda array, offset: _if_flat(array, array.dtype))
def fetch(code: Emitter, array: Operand, offset: Operand) -> ir.Value:
    """One element, with none of the negative-index handling that `array[i]` pays for."""
    return code.builder.load(code.address(array, offset, 1))


@instruction(lambda array, offset, value: _if_writable(array))
def put(code: Emitter, array: Operand, offset: Operand, value: Operand) -> None:
    """Write one element: the counterpart of `fetch`."""
    code.builder.store(code.cast(value, array.kind.dtype), code.address(array, offset, 1))


@instruction(lambda array, offsets: _if_flat(array, VectorType(array.dtype, offsets.lanes)))
def gather(code: Emitter, array: Operand, offsets: Operand) -> ir.Value:
    """The element at each lane's offset. Plain loads beat the gather instruction on many CPUs."""
    builder, gathered = code.builder, code.llvm_type(code.result)(None)
    for lane in map(I32, range(code.result.lanes)):
        offset = Operand(offsets.kind.dtype, builder.extract_element(offsets.value, lane))
        gathered = builder.insert_element(gathered, fetch(code, array, offset), lane)
    return gathered


@instruction(lambda array, offset: _if_flat(array, types.none))
def prefetch(code: Emitter, array: Operand, offset: Operand) -> None:
    """Start bringing an element into cache. Any offset is safe."""
    _emit_prefetch(code, code.address(array, offset, 0), 0)
