"""Matrices laid out within one flat array, so that a kernel can take any number of them."""

from llvmlite import ir
from numba.core import types

from .emit import Emitter, Operand, instruction


@instruction(lambda array, place: array.copy(ndim=2) if array.layout == "C" else None)
def matrix_at(code: Emitter, array: Operand, place: Operand) -> ir.Value:
    """The rest of `array` as a matrix. `place` is its offset, and the step from row to row."""
    context, builder = code.context, code.builder
    source = context.make_array(array.kind)(context, builder, array.value)
    offset, columns = (builder.extract_value(place.value, i) for i in range(2))
    size = builder.sub(source.nitems, offset)
    matrix = context.make_array(code.result)(context, builder)
    context.populate_array(
        matrix,
        data=code.address(array, Operand(types.intp, offset), 0),
        shape=[builder.udiv(size, columns), columns],
        strides=[builder.mul(columns, source.itemsize), source.itemsize],
        itemsize=source.itemsize,
        meminfo=None,
    )
    matrix.nitems = size  # Flat offsets may reach into a last, partial row.
    return matrix._getvalue()
