"""What each variable of a function may hold, found from numba's untyped IR."""

from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numba.core import ir
from numba.core.ir_utils import build_definitions

from ee_gym.compiler.layout import LANE, Axes, StructType

_WHOLE_NUMBER_CASTS = (int, np.int64, np.uint64)
_UNPACKING = ("getiter", "iternext", "pair_first", "exhaust_iter")


class Argument(NamedTuple):
    """What is known of an argument."""

    role: str  # such as "arm" or "lane"
    struct: StructType | None = None
    axes: Axes = ()  # if it is the state of every lane


def is_expr(definition: ir.Inst, *operations: str) -> bool:
    return isinstance(definition, ir.Expr) and definition.op in operations


class Trace:
    def __init__(self, code: ir.FunctionIR, arguments: Sequence[Argument]) -> None:
        self.definitions, self.arguments = build_definitions(code.blocks), arguments

    def origins(self, variable: ir.Var, seen: frozenset[str] = frozenset()) -> list[ir.Inst]:
        """All that `variable` may be, past copies, casts to whole numbers, and packing into a tuple."""
        if variable.name in seen:
            return []
        seen, found = seen | {variable.name}, []
        for definition in self.definitions.get(variable.name, []):
            sources = self._sources(definition, seen)
            found += (
                [origin for source in sources for origin in self.origins(source, seen)] if sources else [definition]
            )
        return found

    def _sources(self, definition: ir.Inst, seen: frozenset[str]) -> list[ir.Var]:
        """The variables that `definition` merely passes on."""
        if isinstance(definition, ir.Var):
            return [definition]
        if is_expr(definition, "call") and len(definition.args) == 1:
            callee = self.constant(definition.func)
            return definition.args if any(callee is cast for cast in _WHOLE_NUMBER_CASTS) else []
        if is_expr(definition, "pair_first", "getitem", "static_getitem"):
            return self._members(definition.value, seen)
        return []

    def _members(self, container: ir.Var, seen: frozenset[str]) -> list[ir.Var]:
        """Those of a tuple that is written out, or that is being iterated over."""
        members = []
        for origin in self.origins(container, seen):
            if is_expr(origin, "build_tuple"):
                members += origin.items
            elif is_expr(origin, *_UNPACKING):
                members += self._members(origin.value, seen | {container.name})
        return members

    def origin(self, variable: ir.Var) -> ir.Inst:
        """None unless there is only one."""
        origins = self.origins(variable)
        return origins[0] if len(origins) == 1 else None

    def constant(self, variable: ir.Var) -> object:
        """The global, or the member of a module, that `variable` holds."""
        definition, *others = self.definitions.get(variable.name, [None])
        if others:
            return None
        if isinstance(definition, ir.Var):
            return self.constant(definition)
        if is_expr(definition, "getattr"):
            owner = self.constant(definition.value)
            return getattr(owner, definition.attr, None) if isinstance(owner, ModuleType) else None
        return definition.value if isinstance(definition, ir.Global | ir.FreeVar) else None

    def struct(self, variable: ir.Var) -> StructType | None:
        origin = self.origin(variable)
        if isinstance(origin, ir.Arg):
            return self.arguments[origin.index].struct
        owner = self.struct(origin.value) if is_expr(origin, "getattr") else None
        kind = owner.fields.get(origin.attr) if owner else None
        return kind if isinstance(kind, StructType) else None

    def role(self, variable: ir.Var) -> str:
        """That of the argument which `variable` is, if it is one."""
        origin = self.origin(variable)
        return self.arguments[origin.index].role if isinstance(origin, ir.Arg) else ""

    def axes(self, variable: ir.Var, seen: frozenset[str] = frozenset()) -> Axes:
        """If `variable` may hold the state of every lane, the axes that are left to index. Otherwise none."""
        for origin in [] if variable.name in seen else self.origins(variable):
            axes: Axes = ()
            if isinstance(origin, ir.Arg):
                axes = self.arguments[origin.index].axes
            elif is_expr(origin, "getattr") and (struct := self.struct(origin.value)):
                axes = struct.axes.get(origin.attr, ())
            elif is_expr(origin, "getitem"):
                whole = self.axes(origin.value, seen | {variable.name})
                axes = whole[len(self.parts(origin.index, len(whole))) :]
            if LANE in axes:
                return axes
        return ()

    def parts(self, index: ir.Var, ndim: int) -> list[ir.Var]:
        """What indexes each axis in turn, of an array that has `ndim`."""
        origin = self.origin(index)
        if isinstance(origin, ir.Const) and isinstance(origin.value, tuple):
            return [index] * len(origin.value)
        written = list(origin.items) if is_expr(origin, "build_tuple") else [index]
        parts = []
        for part in written:
            value = self.origin(part)
            is_ellipsis = isinstance(value, ir.Const) and value.value is ...
            parts += [part] * (ndim - len(written) + 1 if is_ellipsis else 1)
        return parts

    def describe(self, variable: ir.Var) -> Argument:
        """`variable`, as the argument of a call."""
        return Argument(self.role(variable), self.struct(variable), self.axes(variable))
