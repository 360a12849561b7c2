"""Hints to LLVM's loop vectoriser. Call one as the last line of a loop; in plain Python it does nothing."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable


def sixteen_at_a_time() -> None:
    """Two registers of 8, also where float64 would make LLVM choose 4."""


def thirty_two_at_a_time() -> None:
    """Four registers of 8, which hides the latency of a long formula."""


def unrolled_if(constant: int) -> None:
    """Given a true `Constant`, write out every pass of the loop, so that a loop around it can be vectorised."""


def _declare(hint: Any, *settings: tuple[Any, ...]) -> None:
    conditional = hint.__code__.co_argcount
    type_callable(hint)(lambda context: (lambda constant: types.none) if conditional else (lambda: types.none))

    @lower_builtin(hint, *[types.Integer] * conditional)
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        module = builder.module

        def branch_with_hints(target: Any) -> Any:  # the next branch that numba writes is the one that closes the loop
            del builder.branch
            nodes = [module.add_metadata([f"llvm.loop.{name}", *values]) for name, *values in settings]
            loop = ir.MDValue(module, nodes, name=str(len(module.metadata)))
            loop.operands = (loop, *nodes)
            jump = builder.branch(target)
            jump.set_metadata("llvm.loop", loop)
            return jump

        if all(getattr(condition, "constant", False) for condition in args):
            builder.branch = branch_with_hints
        return context.get_dummy_value()


_NUMBER = ir.IntType(32)
_EIGHT_WIDE = (("vectorize.width", _NUMBER(8)), ("unroll.disable",))
_declare(sixteen_at_a_time, *_EIGHT_WIDE, ("interleave.count", _NUMBER(2)))
_declare(thirty_two_at_a_time, *_EIGHT_WIDE, ("interleave.count", _NUMBER(4)))
_declare(unrolled_if, ("unroll.full",))
