"""A compiler pass over each function that a user wrote, so that a slip in it is an error at their line.

It refuses what would make runs depend on each other or on luck outside the seed, and it adds a bounds check to every
index that is not known to be in range. The `arm` and `lane` that a rule is given are known, so `self.mean[arm, lane]`
costs nothing, and the loop around the rule still vectorises.
"""

from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import NoReturn

import numpy as np
from numba import types
from numba.core import ir
from numba.core.compiler import StateDict, run_frontend
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.dispatcher import Dispatcher
from numba.core.ir_utils import build_definitions

from ee_gym.compiler.errors import CompileError, RuleError, at
from ee_gym.compiler.fingerprint import is_users
from ee_gym.compiler.guards import GUARDS, Failure, check_below, check_index
from ee_gym.compiler.layout import ARM, LANE, Axes, StructType
from ee_gym.compiler.lowering import Signature

_WHOLE_NUMBER_CASTS = (int, np.int64, np.uint64)
_SAME_IN_EVERY_LANE = ("shape", "dtype", "ndim")


@register_pass(mutates_CFG=False, analysis_only=False)
class CheckRule(FunctionPass):
    _name = "ee_gym_check_rule"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: StateDict) -> bool:
        checker = _Checker(state.func_ir, state.args)
        checker.refuse_other_randomness(set())
        for block in state.func_ir.blocks.values():
            block.body = [checked for statement in block.body for checked in checker.guarded(statement)]
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return True


def check_result(function: FunctionType, signature: Signature) -> None:
    """A rule that should give a number must give one on every path."""
    struct = signature.args[0] if signature.args else None
    contract = struct.contracts.get(function) if isinstance(struct, StructType) else None
    if contract and contract.gives_number and not isinstance(signature.return_type, types.Number | types.Boolean):
        raise CompileError(at(function, f"it must return one number on every path, not {signature.return_type}."))


class _Checker:
    def __init__(self, code: ir.FunctionIR, argument_types: tuple[types.Type, ...]) -> None:
        self.code, self.function, self.argument_types = code, code.func_id.func, argument_types
        self.definitions = build_definitions(code.blocks)
        struct = argument_types[0] if argument_types else None
        self.contract = struct.contracts.get(self.function) if isinstance(struct, StructType) else None
        self.names = self.contract.parameters if self.contract else code.arg_names

    def refuse(self, statement: ir.Stmt, problem: str) -> NoReturn:
        raise CompileError(at(self.function, problem, statement.loc.line))

    def refuse_other_randomness(self, seen: set[FunctionType]) -> None:
        """It also follows calls of functions that the user gave to numba themselves."""
        seen.add(self.function)
        for block in self.code.blocks.values():
            for statement in block.find_insts(ir.Assign):
                value = self.constant(statement.target)
                if _draws_by_itself(value):
                    self.refuse(
                        statement,
                        "a rule draws only from its `noise`, so that one seed gives one result. Use uniform(noise), "
                        "normal(noise), gumbel(noise) or beta(noise, a, b), from ee_gym.kernels.random.",
                    )
                if isinstance(value, Dispatcher) and is_users(value.py_func) and value.py_func not in seen:
                    _Checker(run_frontend(value.py_func), ()).refuse_other_randomness(seen)

    def guarded(self, statement: ir.Stmt) -> Iterator[ir.Stmt]:
        """`statement`, after any checks that it needs."""
        value = statement.value if isinstance(statement, ir.Assign) else None
        if isinstance(statement, ir.SetAttr) and self.struct(statement.target):
            self.refuse(
                statement,
                f"a rule cannot assign to self.{statement.attr}, which all runs share. Make it with self.per_lane() "
                f"in __init__, and write self.{statement.attr}[lane].",
            )
        if isinstance(statement, ir.SetItem):
            self.check_target(statement)
            yield from self.check_indexing(statement, statement.target, statement.index)
        elif isinstance(value, ir.Expr) and value.op == "getitem":
            yield from self.check_indexing(statement, value.value, value.index)
        elif isinstance(value, ir.Expr) and value.op == "call":
            yield from self.check_call(statement, value)
        elif isinstance(value, ir.Expr) and value.op == "getattr":
            if value.attr not in _SAME_IN_EVERY_LANE:
                self.refuse_all_lanes(statement, [value.value])
        elif isinstance(value, ir.Expr) and value.op != "build_tuple":
            self.refuse_all_lanes(statement, value.list_vars())
        yield statement

    def check_target(self, statement: ir.SetItem) -> None:
        origin = self.origin(statement.target)
        if _is(origin, "getattr") and (struct := self.struct(origin.value)):
            kind = struct.fields.get(origin.attr)
            if isinstance(kind, types.Array) and not kind.mutable:
                self.refuse(
                    statement,
                    f"self.{origin.attr} is read-only, as all runs share it. State is an array from self.per_arm() or "
                    "self.per_lane(), stored as it is. To give it a first value, fill it: self.x[:] = 1.",
                )
        if LANE in self.axes(statement.target)[len(self.parts(statement.index)) :]:
            self.refuse_all_lanes(statement, [statement.target])

    def check_indexing(self, statement: ir.Stmt, array: ir.Var, index: ir.Var) -> Iterator[ir.Stmt]:
        axes, parts = self.axes(array), self.parts(index)
        if axes and len(parts) > len(axes):
            self.refuse(statement, _how_to_index(axes))
        known = {axis for axis, part in zip(axes, parts, strict=False) if self.is_given(part, axis)}
        if LANE in axes[: len(parts)] and not self.may_be_lane(parts[axes.index(LANE)]):
            self.refuse(statement, _how_to_index(axes))
        if len(known) < len(parts):
            exempt = ir.Const(axes.index(LANE) if LANE in known else -1, statement.loc)
            yield from self.call(statement, check_index, [array, index, exempt], "an index is out of range.")

    def check_call(self, statement: ir.Stmt, call: ir.Expr) -> Iterator[ir.Stmt]:
        callee, origin = self.constant(call.func), self.origin(call.func)
        if callee is super:
            self.refuse(statement, "super() does not compile. To extend learn, call self.record(arm, lane, 1, reward).")
        if isinstance(callee, FunctionType) and callee in GUARDS and not call.kws:
            guard, problem = GUARDS[callee]
            yield from self.call(statement, guard, call.args, problem)
        struct = self.struct(origin.value) if _is(origin, "getattr") else None
        if struct and origin.attr in struct.methods:
            yield from self.check_arguments(statement, call, origin, struct)
        elif callee is not len and not is_users(getattr(callee, "py_func", callee)):
            self.refuse_all_lanes(statement, call.list_vars())

    def check_arguments(
        self, statement: ir.Stmt, call: ir.Expr, method: ir.Expr, struct: StructType
    ) -> Iterator[ir.Stmt]:
        """A method trusts its `lane` and, unless it is a user's own helper, its `arm`."""
        function = struct.methods[method.attr]
        contract = struct.contracts.get(function)
        names = contract.parameters if contract else function.__code__.co_varnames[: function.__code__.co_argcount]
        arguments = dict(zip(names[1:], call.args, strict=False)) | dict(call.kws)
        if LANE in names and not (LANE in arguments and self.may_be_lane(arguments[LANE])):
            self.refuse(statement, f"call it as self.{method.attr}({', '.join(names[1:])}), with this rule's lane.")
        if contract and ARM in arguments and not self.is_given(arguments[ARM], ARM):
            n_arms = ir.Expr.getattr(method.value, "n_arms", statement.loc)
            yield from self.call(statement, check_below, [arguments[ARM], n_arms], "the arm is out of range.")

    def refuse_all_lanes(self, statement: ir.Stmt, variables: list[ir.Var]) -> None:
        for variable in variables:
            if LANE in self.axes(variable):
                self.refuse(
                    statement, f"this uses every run's state at once. {_how_to_index(self.field_axes(variable))}"
                )

    def call(self, statement: ir.Stmt, guard: object, arguments: list[ir.Inst], problem: str) -> Iterator[ir.Stmt]:
        """The statements of `guard(*arguments, failure)`."""
        loc, scope = statement.loc, statement.list_vars()[0].scope
        failure = Failure(at(self.function, problem, loc.line), RuleError)
        variables = []
        for value in (ir.Global("guard", guard, loc), *arguments, ir.Global("failure", failure, loc)):
            variables.append(scope.make_temp(loc))
            yield ir.Assign(value, variables[-1], loc)
        yield ir.Assign(ir.Expr.call(variables[0], variables[1:], (), loc), scope.make_temp(loc), loc)

    def origin(self, variable: ir.Var) -> ir.Inst:
        """What `variable` was made from, past copies and casts. None if it is assigned in more than one place."""
        definitions = self.definitions.get(variable.name, [])
        if len(definitions) != 1:
            return None
        (definition,) = definitions
        if isinstance(definition, ir.Var):
            return self.origin(definition)
        if _is(definition, "call") and len(definition.args) == 1:
            callee = self.constant(definition.func)
            if any(callee is cast for cast in _WHOLE_NUMBER_CASTS):
                return self.origin(definition.args[0])
        return definition

    def constant(self, variable: ir.Var) -> object:
        """The global, or the member of a module, that `variable` holds."""
        origin = self.origin(variable)
        if _is(origin, "getattr"):
            owner = self.constant(origin.value)
            return getattr(owner, origin.attr, None) if isinstance(owner, ModuleType) else None
        return origin.value if isinstance(origin, ir.Global | ir.FreeVar) else None

    def struct(self, variable: ir.Var) -> StructType | None:
        origin, kind = self.origin(variable), None
        if isinstance(origin, ir.Arg):
            kind = self.argument_types[origin.index]
        elif _is(origin, "getattr") and (owner := self.struct(origin.value)):
            kind = owner.fields.get(origin.attr)
        return kind if isinstance(kind, StructType) else None

    def field_axes(self, variable: ir.Var) -> Axes:
        """The declared axes of the state that `variable` is, or is taken from."""
        origin = self.origin(variable)
        if _is(origin, "getitem"):
            return self.field_axes(origin.value)
        if _is(origin, "getattr") and (struct := self.struct(origin.value)):
            return struct.axes.get(origin.attr, ())
        return ()

    def axes(self, variable: ir.Var) -> Axes:
        """The same, less those that have been indexed. Empty once a lane has been picked."""
        origin = self.origin(variable)
        if not _is(origin, "getitem"):
            return self.field_axes(variable)
        rest = self.axes(origin.value)[len(self.parts(origin.index)) :]
        return rest if LANE in rest else ()

    def parts(self, index: ir.Var) -> list[ir.Var]:
        origin = self.origin(index)
        if isinstance(origin, ir.Const) and isinstance(origin.value, tuple):
            return [index] * len(origin.value)
        return list(origin.items) if _is(origin, "build_tuple") else [index]

    def is_given(self, variable: ir.Var, role: str) -> bool:
        """Whether `variable` is the arm or the lane that this function was given, which its caller vouches for."""
        origin = self.origin(variable)
        if not isinstance(origin, ir.Arg) or self.names[origin.index] != role:
            return False
        struct = self.argument_types[0]
        is_method = isinstance(struct, StructType) and self.function in struct.methods.values()
        return self.contract is not None if role == ARM else role == LANE and is_method

    def may_be_lane(self, variable: ir.Var) -> bool:
        """A helper may call its lane something else."""
        origin = self.origin(variable)
        if not isinstance(origin, ir.Arg):
            return False
        name = self.names[origin.index]
        return name == LANE if self.contract or LANE in self.names else name != ARM


def _is(definition: ir.Inst, operation: str) -> bool:
    return isinstance(definition, ir.Expr) and definition.op == operation


def _how_to_index(axes: Axes) -> str:
    return f"Index this state as [{', '.join(axes)}], with the lane that the rule was given."


def _draws_by_itself(value: object) -> bool:
    """Whether `value` is NumPy's or Python's random module, or one of their functions."""
    owner = getattr(value, "__self__", value)
    module = owner.__name__ if isinstance(owner, ModuleType) else type(owner).__module__
    return module == "random" or module.startswith("numpy.random")
