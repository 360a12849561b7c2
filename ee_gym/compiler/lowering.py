"""The types that numba hands to code which writes LLVM instructions."""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba.core.base import BaseContext
from numba.core.typing import Signature

Operands = Sequence[ir.Value]
Emit = Callable[[BaseContext, ir.IRBuilder, Signature, Operands], ir.Value | None]
Typed = tuple[Signature, Emit]  # what an `@intrinsic` returns

__all__ = ["BaseContext", "Emit", "Operands", "Signature", "Typed"]
