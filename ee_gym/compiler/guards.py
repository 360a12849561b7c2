"""Checks that compiled code makes as it runs. Each raises a message that was written beforehand."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_constant
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable, typeof_impl

from ee_gym.compiler.lowering import BaseContext, Operands, Signature, Typed

F = TypeVar("F", bound=Callable[..., object])
GUARDS: dict[Callable[..., object], tuple[Callable[..., None], str]] = {}
STAND_INS: dict[Callable[..., object], Callable[..., object]] = {}
_WORD = ir.IntType(64)


@dataclass(frozen=True)
class Failure:
    """An error that is compiled in. A rule reads one from a global, or from an attribute of `self`."""

    message: str
    error: type[Exception] = ValueError


class FailureType(types.Dummy):
    def __init__(self, failure: Failure) -> None:
        super().__init__(repr(failure))
        self.failure = failure


register_model(FailureType)(models.OpaqueModel)
typeof_impl.register(Failure)(lambda failure, _: FailureType(failure))
lower_constant(FailureType)(lambda context, *_: context.get_dummy_value())


def guarded_by(guard: Callable[..., None], problem: str) -> Callable[[F], F]:
    """Declare that a user's call of a kernel is first checked by `guard(*arguments, failure)`."""

    def declare(function: F) -> F:
        GUARDS[function] = guard, problem
        return function

    return declare


def stands_in_for(function: Callable[..., object]) -> Callable[[F], F]:
    """Declare the slower kernel that users' rules get in place of `function`, which trusts its arguments."""

    def declare(stand_in: F) -> F:
        STAND_INS[function] = stand_in
        return stand_in

    return declare


def require(condition: bool, failure: Failure) -> None:
    """Raise `failure` unless `condition` holds."""
    if not condition:
        raise failure.error(failure.message)


type_callable(require)(lambda context: lambda condition, failure: types.none)


@lower_builtin(require, types.Boolean, FailureType)
def _require(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Operands) -> ir.Value:
    _raise_unless(context, builder, args[0], signature.args[1])
    return context.get_dummy_value()


def _raise_unless(context: BaseContext, builder: ir.IRBuilder, condition: ir.Value, kind: FailureType) -> None:
    with builder.if_then(builder.not_(condition), likely=False):
        context.call_conv.return_user_exc(builder, kind.failure.error, (kind.failure.message,))


def _within(context: BaseContext, builder: ir.IRBuilder, index: ir.Value, kind: types.Type, size: ir.Value) -> ir.Value:
    """A negative index counts from the end, as in NumPy."""
    index = context.cast(builder, index, kind, types.int64)
    if kind.signed:
        index = builder.select(cgutils.is_neg_int(builder, index), builder.add(index, size), index)
    return builder.icmp_unsigned("<", index, size)


@intrinsic
def check_index(_: object, array: types.Type, index: types.Type, axis: types.Type, failure: FailureType) -> Typed:
    """Raise `failure` if `array[index]` is out of bounds. `axis`, if it is not negative, needs no check."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Operands) -> ir.Value:
        if not isinstance(array, types.Array):
            return context.get_dummy_value()
        parts = [(args[1], index)]
        if isinstance(index, types.BaseTuple):
            parts = list(zip(cgutils.unpack_tuple(builder, args[1]), index, strict=True))
        shape = cgutils.unpack_tuple(builder, context.make_array(array)(context, builder, args[0]).shape)
        axes = _axes([kind for _, kind in parts], array.ndim)
        for (value, kind), own in zip(parts, axes, strict=True):
            if isinstance(kind, types.Integer) and own < array.ndim:
                exempt = builder.icmp_signed("==", args[2], _WORD(own))
                inside = _within(context, builder, value, kind, shape[own])
                _raise_unless(context, builder, builder.or_(exempt, inside), failure)
        return context.get_dummy_value()

    return types.none(array, index, types.int64, failure), emit


def _axes(kinds: list[types.Type], ndim: int) -> list[int]:
    """The axis that each part of an index applies to."""
    used = sum(kind not in (types.none, types.ellipsis) for kind in kinds)
    axes, axis = [], 0
    for kind in kinds:
        axes.append(axis)
        axis += ndim - used if kind == types.ellipsis else kind != types.none
    return axes


@intrinsic
def check_below(_: object, value: types.Type, size: types.Type, failure: FailureType) -> Typed:
    """Raise `failure` unless the integer `value` is in [0, size)."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Operands) -> ir.Value:
        _raise_unless(context, builder, builder.icmp_unsigned("<", args[0], args[1]), failure)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, failure), emit
