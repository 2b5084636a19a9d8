"""The vector registers of the CPU that Numba compiles for, which need not be the host."""

import os

from numba.core.registry import cpu_target

TRIPLE, CPU_NAME, CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()
HAS_AVX512 = "+avx512f" in CPU_FEATURES.split(",")


def _register_bits() -> int:
    native = "512" if HAS_AVX512 else "256" if "+avx" in CPU_FEATURES.split(",") else "128"
    # LLVM splits or widens vectors to fit, so any width runs on any CPU. Tests rely on that.
    bits = os.environ.get("FASTML_VECTOR_BITS", native)
    if bits not in ("128", "256", "512"):
        raise ValueError(f"FASTML_VECTOR_BITS must be 128, 256 or 512; got {bits!r}.")
    return int(bits)


REGISTER_BITS = _register_bits()
REGISTER_COUNT = 32 if REGISTER_BITS == 512 or TRIPLE.startswith(("aarch64", "arm64")) else 16
