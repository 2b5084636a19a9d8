"""Transposed copies, a square of registers at a time. They lay points side by side for the tile."""

from llvmlite import ir
from numba.core import types

from ..runtime import Array, Indices, jit
from .emit import I32, Emitter, Operand, VectorType, instruction
from .memory import emit_load, emit_store, fetch, prefetch, put, store

SIDE = 8

type Starts = tuple[int, ...]
"""Where each of SIDE rows starts."""


@instruction(lambda *_: types.none)
def _transpose_square(
    code: Emitter, source: Operand, starts: Operand, target: Operand, at: Operand, step: Operand
) -> None:
    """Read SIDE elements from each of SIDE `starts`, and write them as columns."""
    builder, half = code.builder, SIDE // 2
    offsets = (Operand(types.intp, builder.extract_value(starts.value, i)) for i in range(SIDE))
    rows = [emit_load(code, source, offset, SIDE).value for offset in offsets]
    interleavings = [[first + i // 2 + i % 2 * SIDE for i in range(SIDE)] for first in (0, half)]
    for _ in range(SIDE.bit_length() - 1):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [code.shuffle(a, b, picks) for a, b in pairs for picks in interleavings]
    position = code.cast(at, types.intp)
    for row in rows:
        vector = Operand(VectorType(source.kind.dtype, SIDE), row)
        emit_store(code, target, Operand(types.intp, position), vector)
        position = builder.add(position, code.cast(step, types.intp))


@instruction(lambda source, *_: VectorType(source.dtype, SIDE))
def _gather_column(code: Emitter, source: Operand, starts: Operand, column: Operand) -> ir.Value:
    builder, gathered = code.builder, code.llvm_type(code.result)(None)
    for i in range(SIDE):
        offset = Operand(
            types.intp, builder.add(builder.extract_value(starts.value, i), column.value)
        )
        gathered = builder.insert_element(gathered, fetch(code, source, offset), I32(i))
    return gathered


@jit(inline=True)
def _transpose_strip(
    source: Array,
    starts: Starts,
    next_starts: Starts,
    length: int,
    target: Array,
    at: int,
    step: int,
) -> None:
    """Write `length` elements from each of `starts` as adjacent columns of `target`.

    `length` is at least SIDE.
    """
    a, b, c, d, e, f, g, h = starts
    for first in range(0, length, SIDE):
        i = min(first, length - SIDE)  # The last square overlaps the one before.
        square = a + i, b + i, c + i, d + i, e + i, f + i, g + i, h + i
        _transpose_square(source, square, target, at + i * step, step)
        # Eight short streams at once are more than the hardware will follow.
        for start in next_starts:
            prefetch(source, start + i)


@jit(inline=True)
def _evenly_spaced(a: int, step: int) -> Starts:
    e = a + 4 * step
    return a, a + step, a + 2 * step, a + 3 * step, e, e + step, e + 2 * step, e + 3 * step


@jit(inline=True)
def _listed(rows: Indices, i: int, last: int, depth: int) -> Starts:
    return (
        depth * fetch(rows, min(i, last)),
        depth * fetch(rows, min(i + 1, last)),
        depth * fetch(rows, min(i + 2, last)),
        depth * fetch(rows, min(i + 3, last)),
        depth * fetch(rows, min(i + 4, last)),
        depth * fetch(rows, min(i + 5, last)),
        depth * fetch(rows, min(i + 6, last)),
        depth * fetch(rows, min(i + 7, last)),
    )


@jit(compact=True)
def copy_transposed(
    source: Array,
    source_at: int,
    n_rows: int,
    n_columns: int,
    target: Array,
    target_at: int,
) -> None:
    """Copy a block of one matrix, transposed, into another. Each `at` is the flat corner."""
    down, step = source.shape[-1], target.shape[-1]
    if min(n_rows, n_columns) < SIDE:
        for top in range(0, n_rows, 256):
            for column in range(n_columns):
                for row in range(top, min(top + 256, n_rows)):
                    put(
                        target,
                        target_at + column * step + row,
                        fetch(source, source_at + row * down + column),
                    )
        return
    for first in range(0, n_rows, SIDE):
        row = min(first, n_rows - SIDE)
        starts = _evenly_spaced(source_at + row * down, down)
        next_starts = _evenly_spaced(source_at + (row + SIDE) * down, down)
        _transpose_strip(source, starts, next_starts, n_columns, target, target_at + row, step)


@jit(compact=True)
def pack_rows(points: Array, rows: Indices, first: int, stop: int, panel: Array) -> None:
    """Make `points[rows[first:stop]]` the columns of `panel`. The last repeats to fill it."""
    depth, width, last = points.shape[1], panel.shape[1], stop - 1
    for column in range(0, width, SIDE):
        starts = _listed(rows, first + column, last, depth)
        if depth >= SIDE:
            next_starts = _listed(rows, first + column + SIDE, last, depth)
            _transpose_strip(points, starts, next_starts, depth, panel, column, width)
            continue
        for feature in range(depth):
            store(panel, feature * width + column, _gather_column(points, starts, feature))
