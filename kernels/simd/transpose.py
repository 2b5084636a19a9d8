"""Transposed copies, a square of registers at a time. They lay points side by side for the tile."""

from numba.core import types

from ..runtime import Array, Indices, jit
from .emit import Emitter, Operand, VectorType, instruction
from .memory import emit_load, emit_store, fetch, put

SIDE = 8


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


@jit(inline=True)
def _transpose_strip(
    source: Array, starts: tuple[int, ...], length: int, target: Array, at: int, step: int
) -> None:
    """Write `length` elements from each of SIDE `starts` as adjacent columns of `target`."""
    a, b, c, d, e, f, g, h = starts
    if length < SIDE:
        for i in range(length):
            for column, start in enumerate(starts):
                put(target, at + i * step + column, fetch(source, start + i))
        return
    for first in range(0, length, SIDE):
        i = min(first, length - SIDE)  # The last square overlaps the one before.
        square = a + i, b + i, c + i, d + i, e + i, f + i, g + i, h + i
        _transpose_square(source, square, target, at + i * step, step)


@jit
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
    if n_rows < SIDE:
        for column in range(n_columns):
            for row in range(n_rows):
                value = fetch(source, source_at + row * down + column)
                put(target, target_at + column * step + row, value)
        return
    for first in range(0, n_rows, SIDE):
        row = min(first, n_rows - SIDE)
        a = source_at + row * down
        e = a + 4 * down
        starts = a, a + down, a + 2 * down, a + 3 * down, e, e + down, e + 2 * down, e + 3 * down
        _transpose_strip(source, starts, n_columns, target, target_at + row, step)


@jit
def pack_rows(points: Array, rows: Indices, first: int, stop: int, panel: Array) -> None:
    """Make `points[rows[first:stop]]` the columns of `panel`. The last repeats to fill it."""
    depth, width, last = points.shape[1], panel.shape[1], stop - 1
    for column in range(0, width, SIDE):
        i = first + column
        starts = (
            depth * fetch(rows, min(i, last)),
            depth * fetch(rows, min(i + 1, last)),
            depth * fetch(rows, min(i + 2, last)),
            depth * fetch(rows, min(i + 3, last)),
            depth * fetch(rows, min(i + 4, last)),
            depth * fetch(rows, min(i + 5, last)),
            depth * fetch(rows, min(i + 6, last)),
            depth * fetch(rows, min(i + 7, last)),
        )
        _transpose_strip(points, starts, depth, panel, column, width)
