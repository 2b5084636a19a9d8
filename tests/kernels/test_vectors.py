"""Each vector instruction against NumPy, on every tail length."""

import os

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml.kernels import simd
from fastml.kernels.runtime import REGISTER_BITS, jit
from fastml.kernels.simd import lanes, load, store

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def width(dtype):
    return REGISTER_BITS // (8 * np.dtype(dtype).itemsize)


def random(dtype, *shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


@jit
def arithmetic(a, b, out):
    x, y, n = load(a, 0), load(b, 0), lanes(a)
    total = x
    total += y
    results = (
        total,
        2 - x,
        x * y,
        x / y,
        -abs(x),
        simd.sqrt(abs(x)),
        simd.minimum(x, y),
        simd.maximum(x, 0),
        simd.where((x < y) & ~(x >= 0) | (x == y), x, 7),
        simd.convert(simd.convert(x * 10, np.int32) + simd.convert(simd.iota(x), np.int32), x),
        simd.from_bits(x, simd.to_bits(x) ^ simd.to_bits(simd.splat(x, -0.0))),
        simd.fma(x, y, 1),
    )
    for row, result in enumerate(results):
        store(out, row * n, result)


def test_arithmetic_matches_numpy(dtype):
    a, b = random(dtype, 2, width(dtype))
    out = np.empty((12, len(a)), dtype)
    arithmetic(a, b, out)
    expected = [
        a + b,
        2 - a,
        a * b,
        a / b,
        -abs(a),
        np.sqrt(abs(a)),
        np.minimum(a, b),
        np.maximum(a, 0),
        np.where((a < b) & (a < 0), a, 7),
        np.trunc(a * 10) + np.arange(len(a)),
        -a,
    ]
    assert_array_equal(out[:-1], expected)
    assert_allclose(out[-1], a * b + 1, atol=4 * np.finfo(dtype).eps)


@jit
def summarise(a):
    x = simd.load_as(simd.registers(a, 4), a, 0)
    bits = simd.bitmask(x > 0)
    return (
        lanes(x),
        simd.lane(x, 3),
        simd.lane_sum(x),
        simd.lane_min(x),
        simd.lane_max(x),
        simd.count_bits(bits),
        simd.lowest_bit(bits),
    )


def test_reductions_span_several_registers(dtype):
    a = (100 * random(dtype, 4 * width(dtype), seed=3)).round()
    expected = len(a), a[3], a.sum(), a.min(), a.max(), (a > 0).sum(), (a > 0).argmax()
    assert summarise(a) == expected


@jit
def copy_some(source, target, loaded, count):
    vector = simd.load_as(simd.registers(loaded, 2), source, 0, count)
    store(loaded, 0, vector)
    store(target, 0, vector, count)


def test_tails_touch_only_their_lanes(dtype):
    n = 2 * width(np.float64)
    for count in [-(2**40), *range(-1, n + 2), 2**40]:
        kept = min(max(count, 0), n)
        source, target, loaded = random(dtype, kept), np.full(n + 1, 9, dtype), np.ones(n)
        copy_some(source, target, loaded, count)
        assert_array_equal(loaded, np.r_[source, np.zeros(n - kept)])
        assert_array_equal(target, np.r_[source, np.full(n + 1 - kept, 9)])


@jit
def rearrange(a, bits, offsets, packed, gathered):
    store(packed, 0, simd.compress(simd.load_as(simd.zeros(a, 8), a, 0), bits))
    store(gathered, 0, simd.gather(a, simd.load_as(simd.zeros(offsets, 8), offsets, 0)))


def test_compress_and_gather(dtype):
    a, (packed, gathered) = random(dtype, 8), np.empty((2, 8), dtype)
    for bits in range(256):
        offsets = np.random.default_rng(bits).integers(8, size=8, dtype=np.int32)
        rearrange(a, bits, offsets, packed, gathered)
        chosen = [value for i, value in enumerate(a) if bits >> i & 1]
        assert_array_equal(packed[: len(chosen)], chosen)
        assert_array_equal(gathered, a[offsets])


@jit
def exp_and_log(x, exps, logs):
    for at in range(0, len(x), lanes(x)):
        values = load(x, at, len(x) - at)
        store(exps, at, simd.exp(values), len(x) - at)
        store(logs, at, simd.log(values), len(x) - at)


def test_exp_and_log_over_the_whole_range(dtype):
    info = np.finfo(dtype)
    special = [0, -0.0, 1, np.inf, -np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
    exponents = np.linspace(np.log(info.smallest_subnormal), np.log(info.max) - 1e-4, 5001)
    parts = special, exponents, np.exp(exponents), random(dtype, 999), 1 + random(dtype, 99) / 1e4
    x = np.concatenate(parts).astype(dtype)
    exps, logs = np.empty((2, len(x)), dtype)
    exp_and_log(x, exps, logs)
    with np.errstate(all="ignore"):
        assert_allclose(exps, np.exp(x), rtol=4 * info.eps, atol=2 * info.tiny)
        assert_allclose(logs, np.log(x), rtol=4 * info.eps)


def test_the_width_follows_the_setting(dtype):
    bits = int(os.environ.get("FASTML_VECTOR_BITS", REGISTER_BITS))
    assert jit(lambda a: lanes(a))(np.empty(0, dtype)) * 8 * np.dtype(dtype).itemsize == bits


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="needs NUMBA_BOUNDSCHECK=1")
def test_bounds_checking_covers_vectors(dtype):
    short, long, loaded = np.zeros(2, dtype), np.zeros(99, dtype), np.zeros(99)
    for source, target in (short, long), (long, short):
        with pytest.raises(IndexError):
            copy_some(source, target, loaded, 3)
