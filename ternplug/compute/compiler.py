"""numba's compiler, without the work that code with no reference counts does not need.

numba optimises and assembles each function twice by itself, and again for each layer of calls above
it. Here a subroutine is only translated, and the kernel that calls it is optimised once, as a
whole. `ternplug.compute.kernels` compiles with these classes.
"""

import gc
from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, DefaultPassBuilder
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes


class _KernelLibrary(JITCodeLibrary):
    """The code of a kernel and of its subroutines, which is optimised in one run."""

    def add_ir_module(self, module: Any) -> None:
        # Where there are 512-bit vectors, LLVM uses half of each unless it is asked.
        for function in module.functions:
            set.add(function.attributes, '"prefer-vector-width"="512"')
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _SubroutineLibrary(_KernelLibrary):
    """The code of a subroutine, which stays as LLVM's IR until a kernel links it in."""

    def add_ir_module(self, module: Any) -> None:
        # A copy in each caller would be optimised again, so inlining must be asked for.
        for function in module.functions:
            if not (function.is_declaration or "alwaysinline" in function.attributes):
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        """A stand-in, since without machine code there is no place for a Python environment."""
        return SimpleNamespace(set_env=lambda *_: None)


class KernelCompiler(Compiler):
    """The pipeline for a kernel that Python calls and that allocates nothing."""

    _library: type[JITCodeLibrary] = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        # Compiling makes millions of objects, and the collector would keep looking through them.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()

    def define_pipelines(self) -> list[Any]:
        self.state.library = self._library(
            self.state.targetctx.codegen(), self.state.func_id.func_name
        )
        self.state.library.enable_object_caching()
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        # These passes serve expressions on whole arrays, and closures. Lean code has neither.
        unneeded = NopythonRewrites, InlineClosureLikes
        pipeline.passes = [each for each in pipeline.passes if each[0] not in unneeded]
        pipeline.finalize()
        return [pipeline]


class SubroutineCompiler(KernelCompiler):
    """The pipeline for a function that only kernels call. It makes no machine code."""

    _library = _SubroutineLibrary
