"""The one compile decorator, and all compile policy."""

import gc
import os
from collections.abc import Callable
from typing import Any, cast, get_args, overload

from numba.core import types
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from .cache import KernelCache
from .pipelines import CompactCompiler, InlineCompiler

# Each is set explicitly, because a callee would otherwise inherit it from its first caller.
OPTIONS = {
    "nopython": True,
    "nogil": True,
    "fastmath": False,  # Vectors and fused multiply-adds are explicit, so rounding is as written.
    "error_model": "numpy",
    "_nrt": False,  # No allocation, and so no reference counts for threads to contend over.
    "forceinline": False,
    "no_cfunc_wrapper": True,
}
INLINE_OPTIONS = OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}

# A child forked in mid-compilation would inherit a lock that nothing releases.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class Kernel(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Treat constants as plain numbers: Numba would compile a callee anew for each one."""
        plain_kws = {name: types.unliteral(kind) for name, kind in kws.items()}
        return super().get_call_template(tuple(map(types.unliteral, args)), plain_kws)

    def compile(self, signature: Any) -> Any:
        """Pause the garbage collector, whose passes over the heap slow compiling by a tenth."""
        with global_compiler_lock:
            was_enabled = gc.isenabled()
            gc.disable()
            try:
                return super().compile(signature)
            finally:
                if was_enabled:
                    gc.enable()

    # CPython maps and unmaps a 16 kB piece of its stack whenever calls cross the end of the last,
    # which the compiler's recursion does some 80,000 times. One huge frame makes one huge piece.
    compile.__code__ = compile.__code__.replace(co_stacksize=1 << 16)


class InlineKernel(Kernel):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(f"{self.__name__} is inline, so only another kernel can call it.")


@overload
def jit[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def jit[F: Callable[..., Any]](
    *, inline: bool = False, compact: bool = False
) -> Callable[[F], F]: ...
def jit[F: Callable[..., Any]](
    function: F | None = None, /, *, inline: bool = False, compact: bool = False
) -> F | Callable[[F], F]:
    """Compile `function` on first use, to run without the GIL.

    With `inline=True` it becomes part of each kernel that calls it, may take and return vectors,
    and cannot be called from Python. With `compact=True` LLVM neither unrolls nor vectorises its
    loops, which halves the compile time of a large kernel whose vectors are explicit.
    """
    if function is None:
        return lambda function: _define(function, inline, compact)
    return _define(function, inline, compact)


def _is_named_tuple(annotation: Any) -> bool:
    annotation = getattr(annotation, "__value__", annotation)  # What an alias stands for.
    return hasattr(annotation, "_fields") or any(map(_is_named_tuple, get_args(annotation)))


def _define[F: Callable[..., Any]](function: F, inline: bool, compact: bool) -> F:
    if inline:
        options = dict(INLINE_OPTIONS)
        return cast(F, InlineKernel(function, targetoptions=options, pipeline_class=InlineCompiler))
    if _is_named_tuple(function.__annotations__.get("return")):
        # Numba builds one by calling Python, and crashes if that raises KeyboardInterrupt.
        raise TypeError(f"{function.__name__} must be inline, or return a plain tuple.")
    compiler = CompactCompiler if compact else Compiler
    kernel = Kernel(function, targetoptions=dict(OPTIONS), pipeline_class=compiler)
    # The cache watches this package's sources alone.
    if function.__module__.startswith("fastml.kernels."):
        kernel._cache = KernelCache(f"{function.__module__}.{function.__name__}")
    return cast(F, kernel)
