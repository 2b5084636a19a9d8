"""Two ways to give LLVM less to do, since a first call waits for it."""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Just enough to shrink what Numba emits. The real optimisation follows after linking."""
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        options = llvm.create_pipeline_tuning_options()
        passes.run(module, llvm.create_pass_builder(self._codegen._tm, options))


class _InlineLibrary(_Library):
    def _optimize_final_module(self) -> None:
        """Keep a copy for callers to link, and leave the JIT no function to generate."""
        self._shared_module = self._final_module.clone()
        _set_linkage(self._shared_module, "linkonce_odr")
        _set_linkage(self._final_module, "available_externally")


def _set_linkage(module: Any, linkage: str) -> None:
    for function in module.functions:
        if not function.is_declaration and function.linkage.name in ("external", "linkonce_odr"):
            function.linkage = linkage


class _CompactLibrary(_Library):
    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.loop_unrolling = options.slp_vectorization = False
        options.loop_interleaving = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _LibraryChoice(Compiler):  # type: ignore[misc]
    library: type[JITCodeLibrary]

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class InlineCompiler(_LibraryChoice):
    """Stops at LLVM's intermediate form. Only a caller's copy of an inline kernel ever runs."""

    library = _InlineLibrary


class CompactCompiler(_LibraryChoice):
    """Leaves loops as they are written."""

    library = _CompactLibrary
