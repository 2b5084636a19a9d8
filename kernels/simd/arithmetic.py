"""Lane-by-lane arithmetic. Python's operators work on vectors, and a scalar fills every lane.

The named functions also take scalars alone, so one formula serves both and rounds alike.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types

from .emit import (
    Emitter,
    Kind,
    Operand,
    VectorType,
    define,
    element_of,
    instruction,
    is_float,
    suffix,
)

# The float and the integer instruction behind each operator.
OPCODES = {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", None),
    "and": (None, "and_"),
    "or": (None, "or_"),
    "xor": (None, "xor"),
    "lshift": (None, "shl"),
    "rshift": (None, "ashr"),
}
COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
OPERAND_PATTERNS = (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)


def shared_vector(*kinds: Kind) -> Kind:
    """The one vector type among the operands, if the rest are numbers."""
    vectors = {kind for kind in kinds if not isinstance(kind, types.Number)}
    only = vectors.pop() if len(vectors) == 1 else None
    return only if isinstance(only, VectorType) else None


def shared_kind(*kinds: Kind) -> Kind:
    """The shared vector type or, among scalars alone, the type of the first."""
    if all(isinstance(kind, types.Number) for kind in kinds):
        return types.unliteral(kinds[0])
    return shared_vector(*kinds)


def _is_unsigned(kind: Kind) -> bool:
    return not getattr(element_of(kind), "signed", True)


def compare(code: Emitter, symbol: str, kind: Kind, a: ir.Value, b: ir.Value) -> ir.Value:
    if is_float(kind):
        method = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
    else:
        method = "icmp_unsigned" if _is_unsigned(kind) else "icmp_signed"
    return getattr(code.builder, method)(symbol, a, b)


def _define_arithmetic(name: str, for_floats: str | None, for_integers: str | None) -> None:
    def opcode(vector: Kind) -> Any:
        if name == "rshift" and _is_unsigned(vector):
            return "lshr"
        return for_floats if is_float(vector) else for_integers

    def returns(*kinds: Kind) -> Kind:
        vector = shared_vector(*kinds)
        return vector if vector is not None and opcode(vector) else None

    def emit(code: Emitter, *operands: Operand) -> ir.Value:
        values = (code.cast(operand, code.result) for operand in operands)
        return getattr(code.builder, opcode(code.result))(*values)

    for form in (f"__{name}__", f"__i{name}__"):
        define(getattr(operator, form), returns, emit, *OPERAND_PATTERNS)


def _define_comparison(name: str, symbol: str) -> None:
    def returns(*kinds: Kind) -> Kind:
        vector = shared_vector(*kinds)
        return None if vector is None else VectorType(types.boolean, vector.lanes)

    def emit(code: Emitter, a: Operand, b: Operand) -> ir.Value:
        vector = shared_vector(a.kind, b.kind)
        return compare(code, symbol, vector, code.cast(a, vector), code.cast(b, vector))

    define(getattr(operator, name), returns, emit, *OPERAND_PATTERNS)


def _define_unary(function: Callable[..., Any], floats: bool, emit: Callable[..., Any]) -> None:
    def returns(kind: Kind) -> Kind:
        return kind if isinstance(kind, VectorType) and is_float(kind) == floats else None

    define(function, returns, emit, (VectorType,))


def _call(code: Emitter, name: str, *operands: Operand) -> ir.Value:
    values = [code.cast(operand, code.result) for operand in operands]
    return code.call(f"{name}.{suffix(code.result)}", values[0].type, *values)


for _name, _opcodes in OPCODES.items():
    _define_arithmetic(_name, *_opcodes)
for _name, _symbol in COMPARISONS.items():
    _define_comparison(_name, _symbol)
_define_unary(abs, True, lambda code, a: _call(code, "fabs", a))
_define_unary(operator.neg, True, lambda code, a: code.builder.fneg(a.value))
_define_unary(operator.invert, False, lambda code, a: code.builder.not_(a.value))


@instruction(shared_kind)
def fma(code: Emitter, a: Operand, b: Operand, c: Operand) -> ir.Value:
    """`a * b + c`, rounded once on any CPU that can."""
    return _call(code, "fmuladd", a, b, c)


@instruction(shared_kind)
def sqrt(code: Emitter, a: Operand) -> ir.Value:
    return _call(code, "sqrt", a)


def _pick(code: Emitter, symbol: str, *operands: Operand) -> ir.Value:
    a, b = (code.cast(operand, code.result) for operand in operands)
    return code.builder.select(compare(code, symbol, code.result, a, b), a, b)


@instruction(shared_kind)
def minimum(code: Emitter, a: Operand, b: Operand) -> ir.Value:
    """`a if a < b else b`, so a NaN on either side gives `b`."""
    return _pick(code, "<", a, b)


@instruction(shared_kind)
def maximum(code: Emitter, a: Operand, b: Operand) -> ir.Value:
    """`a if a > b else b`, so a NaN on either side gives `b`."""
    return _pick(code, ">", a, b)


@instruction(lambda mask, yes, no: shared_kind(yes, no))
def where(code: Emitter, mask: Operand, yes: Operand, no: Operand) -> ir.Value:
    """`yes if mask else no`."""
    return code.builder.select(mask.value, code.cast(yes, code.result), code.cast(no, code.result))


@instruction(lambda a, b: a if a == b and a.dtype == types.int32 else None)
def dot_pairs(code: Emitter, a: Operand, b: Operand) -> ir.Value:
    """Read each int32 lane as two int16, and add their two products: one instruction on x86."""
    builder, width = code.builder, code.result.lanes
    narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * width) for bits in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(x.value, narrow), wide) for x in (a, b)))
    return builder.add(*(code.shuffle(products, products, range(i, 2 * width, 2)) for i in (0, 1)))
