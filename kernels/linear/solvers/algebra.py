"""Small dense algebra for use inside kernels, where BLAS and LAPACK are out of reach.

A run is `count` consecutive elements from a flat offset. A factor is the upper triangle U of
A = UᵀU, in the leading rows and columns of its matrix.
"""

import math

from ...runtime import Floats, jit
from ...simd import fetch, fma, lane_sum, lanes, load, load_as, registers, splat, store


@jit(inline=True)
def dot(a: Floats, a_at: int, b: Floats, b_at: int, count: int) -> float:
    """The product of two runs, in the precision of `a`."""
    wide, total = registers(a, 4), registers(a, 1)
    whole = count & -lanes(wide)
    for at in range(0, whole, lanes(wide)):
        wide = fma(load_as(wide, a, a_at + at), load_as(wide, b, b_at + at), wide)
    for at in range(whole, count, lanes(total)):
        left = count - at
        total = fma(load(a, a_at + at, left), load_as(total, b, b_at + at, left), total)
    return float(lane_sum(total) + lane_sum(wide) if whole else lane_sum(total))


@jit(inline=True)
def add_scaled(a: Floats, a_at: int, scale: float, b: Floats, b_at: int, count: int) -> None:
    """Add `scale` times a run of `b` to a run of `a`."""
    factor = splat(a, scale)
    for at in range(0, count, lanes(a)):
        left = count - at
        total = fma(load_as(factor, b, b_at + at, left), factor, load(a, a_at + at, left))
        store(a, a_at + at, total, left)


@jit(compact=True)
def factorise(matrix: Floats, size: int) -> bool:
    """Cholesky's factor, in place. False if the matrix is not positive definite."""
    step, wide = matrix.shape[1], registers(matrix, 4)
    for row in range(size):
        for at in range(row, size, lanes(wide)):
            total = load_as(wide, matrix, row * step + at, size - at)
            for above in range(0, row * step, step):
                # Lanes past the end of this row fall in the next, and are not stored.
                values = load_as(wide, matrix, above + at, matrix.size - above - at)
                total = fma(values, -fetch(matrix, above + row), total)
            store(matrix, row * step + at, total, size - at)
        if not matrix[row, row] > 0:
            return False
        scale = 1 / math.sqrt(matrix[row, row])
        for at in range(row * step + row, row * step + size, lanes(matrix)):
            left = row * step + size - at
            store(matrix, at, load(matrix, at, left) * scale, left)
    return True


@jit(compact=True)
def solve_factored(factor: Floats, size: int, vector: Floats) -> None:
    """Replace b by the solution of UᵀUx = b."""
    step = factor.shape[1]
    for row in range(size):
        vector[row] /= factor[row, row]
        add_scaled(vector, row + 1, -vector[row], factor, row * step + row + 1, size - row - 1)
    for row in range(size - 1, -1, -1):
        known = dot(vector, row + 1, factor, row * step + row + 1, size - row - 1)
        vector[row] = (vector[row] - known) / factor[row, row]


@jit(compact=True)
def decouple(factor: Floats, size: int, index: int) -> None:
    """Make it the factor of A with this row and column replaced by those of the identity."""
    step = factor.shape[1]
    for row in range(index + 1, size):  # Each rotation folds one element of the row into the rest.
        length = math.hypot(factor[row, row], factor[index, row])
        cosine, sine = factor[row, row] / length, factor[index, row] / length
        for at in range(row, size, lanes(factor)):
            left = size - at
            kept, gone = load(factor, row * step + at, left), load(factor, index * step + at, left)
            store(factor, row * step + at, fma(kept, cosine, gone * sine), left)
            store(factor, index * step + at, fma(gone, cosine, kept * -sine), left)
    for other in range(size):
        factor[min(other, index), max(other, index)] = other == index
