"""Two ways to give LLVM less to do, since a first call waits for it."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes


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
    """It exists to be linked into callers, and never enters the JIT engine."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        """Numba asks for this only to tell the engine where a function's Python globals are."""
        return SimpleNamespace(set_env=lambda name, environment: None)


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

    def define_pipelines(self) -> list[Any]:
        """Without the passes for closures and array expressions, which kernels do not have."""
        (pipeline,) = super().define_pipelines()
        unused = InlineClosureLikes, NopythonRewrites
        pipeline.passes = [entry for entry in pipeline.passes if entry[0] not in unused]
        pipeline.finalize()
        return [pipeline]


class InlineCompiler(_LibraryChoice):
    """Stops at LLVM's intermediate form. Only a caller's copy of an inline kernel ever runs."""

    library = _InlineLibrary


class CompactCompiler(_LibraryChoice):
    """Leaves loops as they are written."""

    library = _CompactLibrary
