"""The disk cache. An entry is named after all that its code depends on, and one that cannot be used is a miss."""

import contextlib
import functools
from pathlib import Path
from types import FunctionType

import llvmlite
import numba
from llvmlite import binding
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher

from ee_gym.compiler.fingerprint import file_digest, fingerprint

Arguments = tuple[numba.types.Type, ...]
_SETTINGS = ("BOUNDSCHECK", "CPU_NAME", "CPU_FEATURES", "ENABLE_AVX", "LOOP_VECTORIZE", "SLP_VECTORIZE", "OPT")


class _Forgiving(FunctionCache):
    def load_overload(self, signature: Arguments, context: BaseContext) -> CompileResult | None:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Arguments, result: CompileResult) -> None:
        with contextlib.suppress(Exception):  # a full disk, or an index that cannot be read
            super().save_overload(signature, result)


def cached_dispatcher(function: FunctionType, options: dict[str, object], signature: Arguments) -> Dispatcher:
    """numba's own cache misses edits to a callee's file, so each version of `function` gets a name of its own."""
    digest = fingerprint(function, repr(options), _toolchain(), *map(_spelled_out, signature))
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__qualname__ = f"{function.__name__}_{digest}"
    dispatcher = numba.njit(**options)(copy)
    with contextlib.suppress(RuntimeError):  # no folder is writable, so compile in each process
        dispatcher._cache = _Forgiving(copy)
    return dispatcher


def awaits_entry(dispatcher: Dispatcher) -> bool:
    """Whether it has a cache on disk, which is still empty."""
    return isinstance(dispatcher._cache, _Forgiving) and not Path(dispatcher._cache._cache_file._index_path).exists()


@functools.cache
def _toolchain() -> tuple[str, ...]:
    """The compiler, its settings and the processor."""
    own = [file_digest(str(path)) for path in sorted(Path(__file__).parent.glob("*.py"))]
    settings = [repr(getattr(numba.config, name)) for name in _SETTINGS]
    processor = binding.get_host_cpu_name(), get_host_cpu_features()
    return numba.__version__, llvmlite.__version__, *own, *settings, *processor


def _spelled_out(kind: numba.types.Type) -> tuple[object, ...]:
    """A numba type with the field names of any named tuples in it, which its own name leaves out."""
    members = kind.types if isinstance(kind, numba.types.BaseTuple) else ()
    return (str(kind), tuple(getattr(kind, "fields", ())), *map(_spelled_out, members))
