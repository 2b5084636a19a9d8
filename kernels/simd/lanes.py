"""Making vectors, taking them apart, and moving numbers between lanes.

Wherever a `like` is asked for, an array stands for one register of its elements.
"""

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from ..runtime import HAS_AVX512, REGISTER_BITS
from .arithmetic import compare
from .emit import (
    I32,
    Emitter,
    Kind,
    Operand,
    VectorType,
    instruction,
    is_float,
    suffix,
    vector_like,
)


def _counted(dtype: Kind, lanes_each: int, count: Kind) -> Kind:
    known = isinstance(count, types.IntegerLiteral)
    return VectorType(dtype, lanes_each * count.literal_value) if known else None


@instruction(lambda array, count: _counted(array.dtype, vector_like(array).lanes, count))
def registers(code: Emitter, array: Operand, count: Operand) -> ir.Value:
    """Zeros of the array's element type that fill a constant `count` of registers."""
    return code.llvm_type(code.result)(None)


@instruction(lambda typed, count: _counted(typed.dtype, 1, count))
def zeros(code: Emitter, typed: Operand, count: Operand) -> ir.Value:
    """A constant `count` of zeros on any CPU, typed as an array, a vector or a NumPy type is."""
    return code.llvm_type(code.result)(None)


@instruction(lambda like: types.intp)
def lanes(code: Emitter, like: Operand) -> ir.Value:
    """How many lanes `like` has: a compile-time constant."""
    return cgutils.intp_t(vector_like(like.kind).lanes)


@instruction(lambda like, scalar: vector_like(like))
def splat(code: Emitter, like: Operand, scalar: Operand) -> ir.Value:
    """`scalar` in every lane."""
    return code.cast(scalar, code.result)


@instruction(vector_like)
def iota(code: Emitter, like: Operand) -> ir.Value:
    """0, 1, 2 and so on."""
    return code.llvm_type(code.result)(list(range(code.result.lanes)))


@instruction(lambda vector, typed: VectorType(typed.dtype, vector.lanes))
def convert(code: Emitter, vector: Operand, typed: Operand) -> ir.Value:
    """The same lanes, typed as an array, a vector or a NumPy type is. Floats round towards zero."""
    return code.cast(vector, code.result)


def _integers_for(vector: VectorType) -> VectorType:
    return VectorType(types.Integer.from_bitwidth(vector.dtype.bitwidth), vector.lanes)


@instruction(_integers_for)
def to_bits(code: Emitter, vector: Operand) -> ir.Value:
    """The bit pattern of each lane, as a signed integer of the same width."""
    return code.builder.bitcast(vector.value, code.llvm_type(code.result))


@instruction(lambda like, patterns: vector_like(like))
def from_bits(code: Emitter, like: Operand, patterns: Operand) -> ir.Value:
    """The inverse of `to_bits`."""
    return code.builder.bitcast(patterns.value, code.llvm_type(code.result))


@instruction(lambda vector, index: vector.dtype)
def lane(code: Emitter, vector: Operand, index: Operand) -> ir.Value:
    return code.builder.extract_element(vector.value, index.value)


@instruction(lambda mask: types.int64)
def bitmask(code: Emitter, mask: Operand) -> ir.Value:
    """An integer whose bit i is lane i of a mask. With 64 lanes it can be negative."""
    packed = code.builder.bitcast(mask.value, ir.IntType(mask.kind.lanes))
    return code.builder.zext(packed, ir.IntType(64))


@instruction(lambda bits: types.int64)
def lowest_bit(code: Emitter, bits: Operand) -> ir.Value:
    """The position of the lowest set bit, or 64."""
    return code.builder.cttz(code.cast(bits, types.int64), cgutils.false_bit)


@instruction(lambda bits: types.int64)
def count_bits(code: Emitter, bits: Operand) -> ir.Value:
    return code.builder.ctpop(code.cast(bits, types.int64))


def _reduce(code: Emitter, vector: Operand, symbol: str) -> ir.Value:
    """Fold one half onto the other until a single lane is left."""
    builder, value, width = code.builder, vector.value, vector.kind.lanes
    while width > 1:
        width //= 2
        a, b = (code.shuffle(value, value, range(start, start + width)) for start in (0, width))
        if symbol == "+":
            value = builder.fadd(a, b) if is_float(vector.kind) else builder.add(a, b)
        else:
            value = builder.select(compare(code, symbol, vector.kind, a, b), a, b)
    return builder.extract_element(value, I32(0))


@instruction(lambda vector: vector.dtype)
def lane_sum(code: Emitter, vector: Operand) -> ir.Value:
    return _reduce(code, vector, "+")


@instruction(lambda vector: vector.dtype)
def lane_min(code: Emitter, vector: Operand) -> ir.Value:
    return _reduce(code, vector, "<")


@instruction(lambda vector: vector.dtype)
def lane_max(code: Emitter, vector: Operand) -> ir.Value:
    return _reduce(code, vector, ">")


@instruction(lambda vector, bits: vector if vector.lanes <= max(8, REGISTER_BITS // 32) else None)
def compress(code: Emitter, vector: Operand, bits: Operand) -> ir.Value:
    """Move the lanes that `bits` selects to the front, in order; the rest are arbitrary.

    `vector` is one register, or has at most eight lanes.
    """
    if REGISTER_BITS < 512 or not HAS_AVX512:
        emulate = _compress_by_table if code.result.lanes <= 8 else _compress_in_memory
        return emulate(code, vector, bits)
    width, kind = code.result.lanes, vector.value.type
    chosen = code.builder.trunc(code.cast(bits, types.int64), ir.IntType(width))
    mask = code.builder.bitcast(chosen, ir.VectorType(ir.IntType(1), width))
    name = f"experimental.vector.compress.{suffix(code.result)}"
    return code.call(name, kind, vector.value, mask, kind(None))


def _compress_in_memory(code: Emitter, vector: Operand, bits: Operand) -> ir.Value:
    """For registers wider than the CPU's, on which LLVM's own fallback aborts."""
    builder, chosen, end = code.builder, code.cast(bits, types.intp), cgutils.intp_t(0)
    packed = cgutils.alloca_once_value(builder, vector.value)
    slots = builder.bitcast(packed, vector.value.type.element.as_pointer())
    for index in map(cgutils.intp_t, range(code.result.lanes)):
        builder.store(builder.extract_element(vector.value, index), builder.gep(slots, [end]))
        end = builder.add(end, builder.and_(builder.lshr(chosen, index), cgutils.intp_t(1)))
    return builder.load(packed)


def _compress_by_table(code: Emitter, vector: Operand, bits: Operand) -> ir.Value:
    """Only AVX-512 can compress. Elsewhere a permutation from a table beats LLVM's fallback."""
    builder, width = code.builder, code.result.lanes
    # AVX2 permutes by a variable order in one step only if the lanes have 32 bits.
    n_parts = 2 if width == 4 and code.result.dtype.bitwidth == 64 else 1
    parts = VectorType(types.int32, 2 * width) if n_parts == 2 else code.result
    orders = bytearray(
        n_parts * index + part
        for chosen in range(1 << width)
        for index in sorted(range(width), key=lambda index: not chosen >> index & 1)
        for part in range(n_parts)
    )
    table = code.context.insert_unique_const(
        builder.module, f"lane_orders_{width}_{n_parts}", cgutils.make_bytearray(orders)
    )
    rows = builder.bitcast(table, ir.VectorType(ir.IntType(8), parts.lanes).as_pointer())
    row = builder.and_(code.cast(bits, types.intp), cgutils.intp_t((1 << width) - 1))
    order = builder.load(builder.gep(rows, [row]), align=1)
    order = builder.zext(order, code.llvm_type(_integers_for(parts)))
    source = packed = builder.bitcast(vector.value, code.llvm_type(parts))
    for index in map(I32, range(parts.lanes)):
        picked = builder.extract_element(source, builder.extract_element(order, index))
        packed = builder.insert_element(packed, picked, index)
    return builder.bitcast(packed, vector.value.type)


@instruction(lambda like: types.intp)
def fraction_bits(code: Emitter, like: Operand) -> ir.Value:
    """23 for float32 and 52 for float64: a compile-time constant."""
    return cgutils.intp_t(np.finfo(str(like.kind.dtype)).nmant)
