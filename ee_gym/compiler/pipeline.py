"""How a kernel is compiled: only to be inlined and, if it is a user's, with checks.

numba optimises every function and generates its machine code, then does so again inside each caller. For rules nested
six deep that is most of the first run's wait. Here only the outermost function is optimised and generated.
"""

from types import FunctionType

from llvmlite import ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_machinery import PassManager
from numba.core.errors import ForceLiteralArg
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

from ee_gym.compiler.checking import CheckRule, check_result
from ee_gym.compiler.errors import CompileError, explain
from ee_gym.compiler.fingerprint import is_users


class _Unoptimised(JITCodeLibrary):
    """It is not linked with its callees either. The outermost function links them all, each after its caller."""

    def __init__(self, codegen: object, name: str) -> None:
        super().__init__(codegen, name)
        self.callees: dict[JITCodeLibrary, None] = {}

    def add_linking_library(self, library: JITCodeLibrary) -> None:
        self.callees[library] = None

    def _optimize_functions(self, module: ir.Module) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _ForInlining(Compiler):
    def define_pipelines(self) -> list[PassManager]:
        (passes,) = super().define_pipelines()
        if is_users(self.state.func_id.func):
            passes.add_pass_after(CheckRule, InlineClosureLikes)
        else:  # ours have no closures and no expressions of arrays
            passes.passes = [one for one in passes.passes if one[0] not in (InlineClosureLikes, NopythonRewrites)]
        passes.finalize()
        return [passes]

    def compile_extra(self, function: FunctionType) -> CompileResult:
        state = self.state
        state.library = _Unoptimised(state.targetctx.codegen(), function.__qualname__)
        state.flags.no_compile = True
        result = self._compile_users(function) if is_users(function) else super().compile_extra(function)
        key = object().__sizeof__  # stands in for the machine code; numba wants a built-in function, and a new one
        state.targetctx.insert_user_function(key, result.fndesc, [result.library, *result.library.callees])
        return result._replace(entry_point=key)

    def _compile_users(self, function: FunctionType) -> CompileResult:
        """numba would wrap its own error in a report from each caller. Any other kind passes through them."""
        try:
            result = super().compile_extra(function)
        except (CompileError, ForceLiteralArg):
            raise
        except Exception as error:
            raise explain(function, error) from None
        check_result(function, result.signature)
        return result


INLINED = {
    "forceinline": True,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": _ForInlining,
}
