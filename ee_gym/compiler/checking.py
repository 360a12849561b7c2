"""A compiler pass over each function that a user wrote, so that a slip in it is an error at their line.

`_Refusals` rejects what would make runs depend on each other, or on luck outside the seed. `_Guards` then adds a bounds
check to every index that is not known to be in range. The `arm` and `lane` that a rule is given are known, so
`self.mean[arm, lane]` costs nothing, and the loop around the rule still vectorises.
"""

from collections.abc import Iterator, Sequence
from types import FunctionType, ModuleType
from typing import NoReturn

from numba import types
from numba.core import ir
from numba.core.compiler import StateDict, run_frontend
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions

from ee_gym.compiler.errors import CompileError, RuleError, at
from ee_gym.compiler.fingerprint import is_users
from ee_gym.compiler.guards import GUARDS, STAND_INS, Failure, check_below, check_index
from ee_gym.compiler.layout import ARM, LANE, Axes, Contract, StructType
from ee_gym.compiler.lowering import Signature
from ee_gym.compiler.tracing import Argument, Trace, is_expr

_SAME_IN_EVERY_LANE = ("shape", "dtype", "ndim")


@register_pass(mutates_CFG=False, analysis_only=False)
class CheckRule(FunctionPass):
    _name = "ee_gym_check_rule"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: StateDict) -> bool:
        code, contract = state.func_ir, _contract_of(state.func_id.func, state.args)
        roles = contract.parameters if contract else [""] * len(state.args)
        structs = [kind if isinstance(kind, StructType) else None for kind in state.args]
        arguments = list(map(Argument, roles, structs))
        if contract:  # a helper is checked from each rule that calls it, where its arguments are known
            _Refusals(code, arguments, ()).check()
        guards = _Guards(code, arguments)
        for block in code.blocks.values():
            block.body = [step for statement in block.body for step in (*guards.before(statement), statement)]
        code._definitions = build_definitions(code.blocks)
        return True


def check_result(function: FunctionType, signature: Signature) -> None:
    """A rule that should give a number must give one on every path."""
    contract = _contract_of(function, signature.args)
    if contract and contract.gives_number and not isinstance(signature.return_type, types.Number | types.Boolean):
        raise CompileError(at(function, f"it must return one number on every path, not {signature.return_type}."))


def _contract_of(function: FunctionType, kinds: Sequence[types.Type]) -> Contract | None:
    return kinds[0].contracts.get(function) if kinds and isinstance(kinds[0], StructType) else None


def _plainly_indexed(statement: ir.Stmt) -> ir.Stmt:
    """Undo numba's rewriting of an index in an inner function, which it does again later for all the code."""
    if isinstance(statement, ir.StaticSetItem):
        return ir.SetItem(statement.target, statement.index_var, statement.value, statement.loc)
    if isinstance(statement, ir.Assign) and is_expr(statement.value, "static_getitem") and statement.value.index_var:
        statement.value = ir.Expr.getitem(statement.value.value, statement.value.index_var, statement.loc)
    return statement


def _indexing(statement: ir.Stmt) -> tuple[ir.Var, ir.Var] | None:
    """The array and the index, if `statement` reads or writes an element."""
    if isinstance(statement, ir.SetItem):
        return statement.target, statement.index
    if isinstance(statement, ir.Assign) and is_expr(statement.value, "getitem"):
        return statement.value.value, statement.value.index
    return None


class _Reader:
    def __init__(self, code: ir.FunctionIR, arguments: Sequence[Argument]) -> None:
        for block in code.blocks.values():
            block.body = list(map(_plainly_indexed, block.body))
        self.code, self.function, self.trace = code, code.func_id.func, Trace(code, arguments)

    def method(self, call: ir.Expr) -> tuple[ir.Expr, FunctionType, Contract | None] | None:
        """If `call` is of a struct's method: the expression that names it, the method, and its contract."""
        named = self.trace.origin(call.func)
        struct = self.trace.struct(named.value) if is_expr(named, "getattr") else None
        function = struct.methods.get(named.attr) if struct else None
        return (
            (named, function, struct.contracts.get(function)) if struct and isinstance(function, FunctionType) else None
        )


class _Refusals(_Reader):
    def __init__(self, code: ir.FunctionIR, arguments: Sequence[Argument], callers: tuple[FunctionType, ...]) -> None:
        super().__init__(code, arguments)
        self.callers = (*callers, self.function)

    def refuse(self, statement: ir.Stmt, problem: str) -> NoReturn:
        raise CompileError(at(self.function, problem, statement.loc.line))

    def check(self) -> None:
        for block in self.code.blocks.values():
            for statement in block.body:
                if isinstance(statement, ir.SetAttr) and self.trace.struct(statement.target):
                    self.refuse(
                        statement,
                        f"a rule cannot assign to self.{statement.attr}, which all runs share. Make it with "
                        f"self.per_lane() in __init__, and write self.{statement.attr}[lane].",
                    )
                if isinstance(statement, ir.SetItem):
                    self.check_target(statement)
                if indexing := _indexing(statement):
                    self.check_lane(statement, *indexing)
                elif isinstance(statement, ir.Assign):
                    self.check_value(statement, statement.value)

    def check_target(self, statement: ir.SetItem) -> None:
        for origin in self.trace.origins(statement.target):
            struct = self.trace.struct(origin.value) if is_expr(origin, "getattr") else None
            kind = struct.fields.get(origin.attr) if struct else None
            if isinstance(kind, types.Array) and not kind.mutable:
                self.refuse(
                    statement,
                    f"self.{origin.attr} is read-only, as all runs share it. State is an array from self.per_arm() or "
                    "self.per_lane(), stored as it is. To give it a first value, fill it: self.x[:] = 1.",
                )
        axes = self.trace.axes(statement.target)
        if LANE in axes[len(self.trace.parts(statement.index, len(axes))) :]:
            self.refuse_all_lanes(statement, [statement.target])

    def check_lane(self, statement: ir.Stmt, array: ir.Var, index: ir.Var) -> None:
        axes = self.trace.axes(array)
        parts = self.trace.parts(index, len(axes))
        roles = dict(zip(axes, map(self.trace.role, parts), strict=False))
        if axes and (len(parts) > len(axes) or roles.get(LANE, LANE) != LANE):
            self.refuse(statement, _how_to_index(axes))

    def check_value(self, statement: ir.Assign, value: ir.Inst) -> None:
        if _draws_by_itself(self.trace.constant(statement.target)):
            self.refuse(
                statement,
                "a rule draws only from its `noise`, so that one seed gives one result. Use uniform(noise), "
                "normal(noise), gumbel(noise) or beta(noise, a, b), from ee_gym.kernels.random.",
            )
        if is_expr(value, "call"):
            self.check_call(statement, value)
        elif is_expr(value, "getattr"):
            self.refuse_all_lanes(statement, [] if value.attr in _SAME_IN_EVERY_LANE else [value.value])
        elif isinstance(value, ir.Expr) and value.op != "build_tuple":
            self.refuse_all_lanes(statement, value.list_vars())

    def check_call(self, statement: ir.Stmt, call: ir.Expr) -> None:
        callee = self.trace.constant(call.func)
        callee = getattr(callee, "py_func", callee)  # one that the user gave to numba themselves
        if callee is super:
            self.refuse(statement, "super() does not compile. To extend learn, call self.record(arm, lane, 1, reward).")
        if method := self.method(call):
            named, function, contract = method
            if contract is None:
                self.follow(function, [named.value, *call.args], call)
            elif LANE in contract.parameters:
                lane = _bound(contract.parameters[1:], call).get(LANE)
                if lane is None or self.trace.role(lane) != LANE:
                    usage = f"self.{named.attr}({', '.join(contract.parameters[1:])})"
                    self.refuse(statement, f"call it as {usage}, with this rule's lane.")
        elif isinstance(callee, FunctionType) and is_users(callee):
            self.follow(callee, call.args, call)
        elif callee is not len:
            self.refuse_all_lanes(statement, call.list_vars())

    def follow(self, helper: FunctionType, positional: list[ir.Var], call: ir.Expr) -> None:
        """Check a user's helper, with what this call gives it."""
        if helper in self.callers:
            return
        code = run_frontend(helper, inline_closures=True)
        given = dict(zip(code.arg_names, positional, strict=False)) | dict(call.kws)
        arguments = [self.trace.describe(given[name]) if name in given else Argument("") for name in code.arg_names]
        _Refusals(code, arguments, self.callers).check()

    def refuse_all_lanes(self, statement: ir.Stmt, variables: list[ir.Var]) -> None:
        for variable in variables:
            if axes := self.trace.axes(variable):
                row = self.trace.origin(variable)
                whole = self.trace.axes(row.value) if is_expr(row, "getitem") else axes
                self.refuse(statement, f"this uses every run's state at once. {_how_to_index(whole)}")


class _Guards(_Reader):
    def before(self, statement: ir.Stmt) -> Iterator[ir.Stmt]:
        """The checks that `statement` needs as it runs."""
        if indexing := _indexing(statement):
            yield from self.guard_index(statement, *indexing)
        elif isinstance(statement, ir.Assign) and is_expr(statement.value, "call"):
            yield from self.guard_call(statement, statement.value)

    def guard_index(self, statement: ir.Stmt, array: ir.Var, index: ir.Var) -> Iterator[ir.Stmt]:
        """`_Refusals` has seen to it that a lane axis gets the lane."""
        axes = self.trace.axes(array) if self.trace.origin(array) else ()
        parts = self.trace.parts(index, len(axes))
        known = [axis == LANE or axis == self.trace.role(part) for axis, part in zip(axes, parts, strict=False)]
        if sum(known) < len(parts):
            exempt = ir.Const(axes.index(LANE) if axes else -1, statement.loc)
            yield from self.call(statement, check_index, [array, index, exempt], "an index is out of range.")

    def guard_call(self, statement: ir.Stmt, call: ir.Expr) -> Iterator[ir.Stmt]:
        named, callee, contract = self.method(call) or (None, self.trace.constant(call.func), None)
        if isinstance(callee, FunctionType) and callee in GUARDS and not call.kws:
            guard, problem = GUARDS[callee]
            yield from self.call(statement, guard, [named.value, *call.args] if named else call.args, problem)
        if isinstance(callee, FunctionType) and callee in STAND_INS:
            call.func = call.func.scope.make_temp(statement.loc)
            yield ir.Assign(ir.Global("stand_in", STAND_INS[callee], statement.loc), call.func, statement.loc)
        arm = _bound(contract.parameters[1:], call).get(ARM) if contract else None
        if named is not None and arm is not None and self.trace.role(arm) != ARM:  # a method with a contract trusts it
            n_arms = ir.Expr.getattr(named.value, "n_arms", statement.loc)
            yield from self.call(statement, check_below, [arm, n_arms], "the arm is out of range.")

    def call(self, statement: ir.Stmt, guard: object, arguments: list[ir.Inst], problem: str) -> Iterator[ir.Stmt]:
        """The statements of `guard(*arguments, failure)`."""
        loc, scope = statement.loc, statement.list_vars()[0].scope
        failure = Failure(at(self.function, problem, loc.line), RuleError)
        variables = []
        for value in (ir.Global("guard", guard, loc), *arguments, ir.Global("failure", failure, loc)):
            variables.append(scope.make_temp(loc))
            yield ir.Assign(value, variables[-1], loc)
        yield ir.Assign(ir.Expr.call(variables[0], variables[1:], (), loc), scope.make_temp(loc), loc)


def _bound(parameters: Sequence[str], call: ir.Expr) -> dict[str, ir.Var]:
    return dict(zip(parameters, call.args, strict=False)) | dict(call.kws)


def _how_to_index(axes: Axes) -> str:
    return f"Index this state as [{', '.join(axes)}], with the lane that the rule was given."


def _draws_by_itself(value: object) -> bool:
    """Whether `value` is NumPy's or Python's random module, or one of their functions."""
    owner = getattr(value, "__self__", value)
    module = owner.__name__ if isinstance(owner, ModuleType) else type(owner).__module__
    return module == "random" or module.startswith("numpy.random")
