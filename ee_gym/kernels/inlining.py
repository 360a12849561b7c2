"""Compile options for functions that exist only to be inlined.

numba optimises every function and generates its machine code, then does so again inside each caller. For rules nested
six deep that is most of the first run's wait. Here only the outermost function is optimised and generated.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Unoptimised(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _ForInlining(Compiler):
    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.library = _Unoptimised(state.targetctx.codegen(), function.__qualname__)
        state.flags.no_compile = True
        result = super().compile_extra(function)
        key = object().__sizeof__  # stands in for the machine code; numba wants a built-in function, and a new one
        state.targetctx.insert_user_function(key, result.fndesc, [result.library])
        return result._replace(entry_point=key)


INLINED = {
    "forceinline": True,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": _ForInlining,
}
