"""The vector type, and `instruction`, which turns a few lines of LLVM into a kernel function."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from ..runtime import REGISTER_BITS

type Vector = Any
"""In annotations: numbers side by side, one a lane. A mask is a vector of booleans."""

type Kind = Any
"""A Numba type."""

I32 = ir.IntType(32)


class VectorType(types.Type):  # type: ignore[misc]
    """It may be wider than a register: LLVM then spreads it over several."""

    def __init__(self, dtype: Kind, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def vector_like(like: Kind) -> VectorType:
    """A vector's own type, or one register of an array's elements."""
    if isinstance(like, VectorType):
        return like
    return VectorType(like.dtype, REGISTER_BITS // like.dtype.bitwidth)


def element_of(kind: Kind) -> Kind:
    return kind.dtype if isinstance(kind, VectorType) else kind


def is_float(kind: Kind) -> bool:
    return isinstance(element_of(kind), types.Float)


class Operand(NamedTuple):
    kind: Kind
    value: ir.Value


class Emitter:
    """Writes the code of one instruction, whose result has the Numba type `result`."""

    def __init__(self, context: Any, builder: ir.IRBuilder, result: Kind) -> None:
        self.context, self.builder, self.result = context, builder, result

    def llvm_type(self, kind: Kind) -> ir.Type:
        return self.context.get_value_type(kind)

    def cast(self, operand: Operand, to: Kind) -> ir.Value:
        """Convert a scalar or each lane. A scalar cast to a vector fills every lane."""
        if isinstance(operand.kind, VectorType):
            return self._cast_lanes(operand, to)
        scalar = self.context.cast(self.builder, operand.value, operand.kind, element_of(to))
        if not isinstance(to, VectorType):
            return scalar
        first = self.builder.insert_element(self.llvm_type(to)(None), scalar, I32(0))
        return self.shuffle(first, first, [0] * to.lanes)

    def _cast_lanes(self, operand: Operand, to: VectorType) -> ir.Value:
        source, target = operand.kind.dtype, to.dtype
        signed = getattr(source, "signed", False)
        if is_float(source) != is_float(target):
            opcode = "fptosi" if is_float(source) else "sitofp" if signed else "uitofp"
        elif getattr(source, "bitwidth", 1) > getattr(target, "bitwidth", 1):
            opcode = "fptrunc" if is_float(source) else "trunc"
        else:  # llvmlite skips a cast between equal types.
            opcode = "fpext" if is_float(source) else "sext" if signed else "zext"
        return getattr(self.builder, opcode)(operand.value, self.llvm_type(to))

    def shuffle(self, a: ir.Value, b: ir.Value, picks: Sequence[int]) -> ir.Value:
        """Pick lanes from those of `a` followed by those of `b`."""
        return self.builder.shuffle_vector(a, b, ir.VectorType(I32, len(picks))(list(picks)))

    def call(self, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
        """Call the LLVM intrinsic `name`."""
        signature = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}")
        return self.builder.call(function, values)

    def first_lanes(self, lanes: int, count: Operand) -> ir.Value:
        """A mask of the lanes below `count`, which may be negative or exceed `lanes`."""
        indices = VectorType(types.int32, lanes)
        limit = self.cast(self.clamp(count, lanes), indices)
        return self.builder.icmp_signed("<", self.llvm_type(indices)(list(range(lanes))), limit)

    def clamp(self, count: Operand, most: int) -> Operand:
        value = self.cast(count, types.int64)
        value = self.call("smin.i64", value.type, value, value.type(most))
        return Operand(types.int64, self.call("smax.i64", value.type, value, value.type(0)))

    def address(self, array: Operand, offset: Operand, length: int | Operand) -> ir.Value:
        """Where `length` elements start, `offset` elements into a contiguous array."""
        fields = self.context.make_array(array.kind)(self.context, self.builder, array.value)
        start = self.cast(offset, types.intp)
        if numba.config.BOUNDSCHECK:
            count = start.type(length) if isinstance(length, int) else length.value
            self._check_bounds(start, count, fields.nitems)
        return self.builder.gep(fields.data, [start])

    def _check_bounds(self, start: ir.Value, count: ir.Value, size: ir.Value) -> None:
        builder, zero = self.builder, start.type(0)
        before = builder.icmp_signed("<", start, zero)
        beyond = builder.icmp_signed(">", builder.add(start, count), size)
        outside = builder.and_(builder.or_(before, beyond), builder.icmp_signed(">", count, zero))
        with cgutils.if_unlikely(builder, outside):
            message = ("vector access is out of bounds",)
            self.context.call_conv.return_user_exc(builder, IndexError, message)


def suffix(kind: Kind) -> str:
    """How LLVM spells a type in the name of an intrinsic, such as `v8f32`."""
    lanes = f"v{kind.lanes}" if isinstance(kind, VectorType) else ""
    return f"{lanes}{'f' if is_float(kind) else 'i'}{element_of(kind).bitwidth}"


def define(
    function: Callable[..., Any],
    returns: Callable[..., Kind],
    emit: Callable[..., ir.Value],
    *patterns: tuple[Any, ...],
) -> None:
    """Make `function` emit code in place, on arguments that match one of `patterns`.

    `returns` maps the argument types to the result type, or to None if they do not suit.
    """

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, kinds: tuple[Kind, ...], keywords: dict[str, Kind]) -> Any:
            result = None if keywords else returns(*kinds)
            return None if result is None else result(*kinds)

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        code = Emitter(context, builder, signature.return_type)
        value = emit(code, *map(Operand, signature.args, values, strict=True))
        return context.get_dummy_value() if signature.return_type == types.none else value

    infer_global(function, types.Function(Template))
    for pattern in patterns:
        lower_builtin(function, *pattern)(lower)


def instruction(
    returns: Callable[..., Kind],
) -> Callable[[Callable[..., ir.Value]], Callable[..., Any]]:
    """Decorate `emit(code, *operands)`. Kernels call it with the operands alone, by position."""

    def decorate(emit: Callable[..., ir.Value]) -> Callable[..., Any]:
        define(emit, returns, emit, (types.VarArg(types.Any),))
        return emit

    return decorate
