"""The register tile and its packing, against NumPy, on every awkward size."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml.kernels import simd
from fastml.kernels.runtime import jit
from fastml.kernels.simd import TILE_REGISTERS, TILE_ROWS

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])
PRODUCT = simd.Product()


def small_integers(dtype, *shape):
    """Their products and sums are exact, in any order."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(dtype)


@jit
def multiply(left, row_step, depth_step, panel, out):
    zero = simd.registers(panel, TILE_REGISTERS)
    n_rows, n_columns = out.shape
    for first in range(0, n_rows, TILE_ROWS):
        starts = simd.row_starts(first, n_rows, row_step)
        sums = simd.tile(
            PRODUCT, zero, left, starts, depth_step, panel, 0, simd.lanes(zero), len(panel)
        )
        for r in range(min(TILE_ROWS, n_rows - first)):
            simd.store(out, (first + r) * n_columns, sums[r], n_columns)


def test_tile_is_a_matrix_product_on_every_tail(dtype):
    width = simd.tile_width(dtype)
    for depth in 1, 2, 7, 33:
        panel = small_integers(dtype, depth, width)
        for n_rows in range(1, 2 * TILE_ROWS + 2):
            left = small_integers(dtype, n_rows, depth)
            for n_columns in range(1, width + 1):
                plain, transposed = np.empty((2, n_rows, n_columns), dtype)
                multiply(left, depth, 1, panel, plain)
                multiply(left.T.copy(), 1, n_rows, panel, transposed)
                assert (plain == left @ panel[:, :n_columns]).all()
                assert (transposed == plain).all()


def test_copy_transposed_writes_its_block_alone(dtype):
    source = small_integers(dtype, 21, 22)
    for n_rows in range(20):
        for n_columns in range(20):
            target, expected = np.full((2, 22, 20), 99, dtype)
            simd.copy_transposed(source, 2 * 22 + 3, n_rows, n_columns, target, 3 * 20 + 1)
            block = source[2 : 2 + n_rows, 3 : 3 + n_columns]
            expected[3 : 3 + n_columns, 1 : 1 + n_rows] = block.T
            assert_array_equal(target, expected)


def test_pack_rows_repeats_the_last(dtype):
    width = max(8, simd.tile_width(dtype))
    for depth in 1, 3, 8, 9, 23:
        points = small_integers(dtype, 100, depth)
        for count in range(1, width + 1):
            rows = np.random.default_rng(count).integers(100, size=2 + count)
            panel = np.empty((depth, width), dtype)
            simd.pack_rows(points, rows, 2, len(rows), panel)
            assert_array_equal(panel.T, points[np.pad(rows[2:], (0, width - count), "edge")])
