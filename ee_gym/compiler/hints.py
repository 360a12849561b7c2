"""Hints to LLVM's loop vectoriser. Call one as the last line of a loop; in plain Python it does nothing."""

from collections.abc import Callable

from llvmlite import ir
from numba import types
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, type_callable

from ee_gym.compiler.lowering import BaseContext, Operands, Signature

Setting = tuple[str] | tuple[str, ir.Constant]


def sixteen_at_a_time() -> None:
    """If the loop can be vectorised, do 16 float32s in each pass."""


def thirty_two_at_a_time() -> None:
    """The same with 32, which hides the latency of a long formula."""


def thirty_two_in_whole_registers(constant: int) -> None:
    """The same. Given a true `Constant`, insist on whole registers, where one float64 would make LLVM fill half."""


def eight_wide_if(constant: int) -> None:
    """Given a true `Constant`, insist on vectors of 8, where float64 would make LLVM choose 4.

    LLVM prints a remark if it cannot comply.
    """


def unrolled_if(constant: int) -> None:
    """Given a true `Constant`, write out every pass of the loop, so that a loop around it can be vectorised."""


def unrolled() -> None:
    """The same for a loop whose length is a literal."""


def _declare(hint: Callable[..., None], *wanted: Setting, otherwise: tuple[Setting, ...] = ()) -> None:
    conditional = hint.__code__.co_argcount
    type_callable(hint)(lambda context: (lambda constant: types.none) if conditional else (lambda: types.none))

    @lower_builtin(hint, *[types.Integer] * conditional)
    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Operands) -> ir.Value:
        module = builder.module
        settings = wanted if all(getattr(condition, "constant", False) for condition in args) else otherwise

        def branch_with_hints(target: ir.Block) -> ir.Instruction:
            del builder.branch
            nodes = [module.add_metadata([f"llvm.loop.{name}", *values]) for name, *values in settings]
            loop = ir.MDValue(module, nodes, name=str(len(module.metadata)))
            loop.operands = (loop, *nodes)
            jump = builder.branch(target)
            jump.set_metadata("llvm.loop", loop)
            return jump

        if settings:
            builder.branch = branch_with_hints  # the next branch that numba writes is the one that closes the loop
        return context.get_dummy_value()


_NUMBER, _NOT_UNROLLED = ir.IntType(32), ("unroll.disable",)
_FLOATS_IN_A_REGISTER = 16 if "+avx512f" in get_host_cpu_features() else 8
_declare(sixteen_at_a_time, _NOT_UNROLLED, ("interleave.count", _NUMBER(16 // _FLOATS_IN_A_REGISTER)))
_THIRTY_TWO = _NOT_UNROLLED, ("interleave.count", _NUMBER(32 // _FLOATS_IN_A_REGISTER))
_declare(thirty_two_at_a_time, *_THIRTY_TWO)
_declare(
    thirty_two_in_whole_registers,
    *_THIRTY_TWO,
    ("vectorize.width", _NUMBER(_FLOATS_IN_A_REGISTER)),
    otherwise=_THIRTY_TWO,
)
_declare(eight_wide_if, _NOT_UNROLLED, ("vectorize.width", _NUMBER(8)), ("interleave.count", _NUMBER(2)))
_declare(unrolled_if, ("unroll.full",))
_declare(unrolled, ("unroll.full",))
