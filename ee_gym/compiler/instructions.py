"""Functions that compile to one machine instruction. Each also runs as plain Python."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from ee_gym.compiler.lowering import Signature

_Scalar = Any  # a NumPy scalar at run time, which kernels use as a Python number


def fma(a: float, b: float, c: float) -> _Scalar:
    """a * b + c in float32, rounded once."""
    return np.float32(float(a) * float(b) + float(c))


def fma64(a: float, b: float, c: float) -> float:
    """a * b + c in float64."""
    return float(a) * float(b) + float(c)


def sqrt(x: float) -> float:
    """The square root, in float32."""
    return np.sqrt(np.float32(x))


def bits_of(x: float) -> _Scalar:
    """The bits of a float32, as an int32."""
    return np.float32(x).view(np.int32)


def from_bits(bits: int) -> _Scalar:
    """The float32 with these bits."""
    return np.int32(bits).view(np.float32)


def _declare(function: Callable[..., float], signature: Signature, emit: Callable[..., ir.Value]) -> None:
    """Compile calls of `function` to what `emit(builder, *operands)` writes."""

    def typer(*arguments: types.Type) -> Signature | None:
        return signature if all(isinstance(kind, types.Number) for kind in arguments) else None

    typer.pysig = inspect.signature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda context: typer)
    lower_builtin(function, *signature.args)(lambda context, builder, _, operands: emit(builder, *operands))


def _llvm(name: str) -> Callable[..., ir.Value]:
    def emit(builder: ir.IRBuilder, *operands: ir.Value) -> ir.Value:
        kind = ir.FunctionType(operands[0].type, [operands[0].type] * len(operands))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)

    return emit


_declare(fma, types.float32(types.float32, types.float32, types.float32), _llvm("llvm.fma.f32"))
_declare(fma64, types.float64(types.float64, types.float64, types.float64), _llvm("llvm.fma.f64"))
_declare(sqrt, types.float32(types.float32), _llvm("llvm.sqrt.f32"))
_declare(bits_of, types.int32(types.float32), lambda builder, x: builder.bitcast(x, ir.IntType(32)))
_declare(from_bits, types.float32(types.int32), lambda builder, x: builder.bitcast(x, ir.FloatType()))
