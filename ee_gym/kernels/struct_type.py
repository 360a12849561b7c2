"""How numba sees a `Struct`: a pointer to 64-bit words, with attributes that are read from them, and methods.

A number takes one word. An array takes its address, then its shape, then its strides. Passing one pointer, where a
named tuple would pass every word, halves the time to compile.
"""

import functools
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

from ee_gym.kernels.jit import kernel

_WORD = ir.IntType(64)
KNOWN: dict[str, "StructType"] = {}


class StructType(types.Type):
    """Named after its fields and its methods' code, so that an edited method makes a new type."""

    def __init__(
        self, name: str, fields: dict[str, Any], fixed: dict[str, int], methods: dict[str, FunctionType]
    ) -> None:
        super().__init__(name)
        self.fixed = fixed  # the numbers, and the arrays' last dimensions, that are compiled in
        self.fields, self.methods, self.offsets, self.size = fields, methods, {}, 0
        for field, kind in fields.items():
            self.offsets[field] = self.size
            self.size += 1 + 2 * getattr(kind, "ndim", 0)
        KNOWN[name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _known, (self.name,)  # a cached loop is only ever looked up once its structs exist


def _known(name: str) -> StructType:
    return KNOWN[name]


class StateType(types.Type):
    """Several structs, end to end. Python passes the address of the first word."""

    def __init__(self, members: tuple[StructType, ...]) -> None:
        super().__init__(f"state({', '.join(map(str, members))})")
        self.members = members


@register_model(StructType)
@register_model(StateType)
class _Pointer(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@unbox(StateType)
def _unbox(kind: StateType, address: Any, c: Any) -> NativeValue:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(address), _WORD.as_pointer()))


def copy_to_stack(context: Any, builder: Any, members: Any, pointer: Any) -> Any:
    """A tuple of local copies of the structs at `pointer`. LLVM keeps those in registers, and out of loops."""
    copies, start = [], 0
    for member in members:
        copies.append(cgutils.alloca_once(builder, _WORD, max(member.size, 1)))
        for i in range(member.size):
            builder.store(builder.load(builder.gep(pointer, [_WORD(start + i)])), builder.gep(copies[-1], [_WORD(i)]))
        start += member.size
    return context.make_tuple(builder, types.Tuple(members), copies)


@intrinsic
def unpack(_: Any, state: Any) -> Any:
    """The structs of a `Pinned` state, as a tuple."""
    return types.Tuple(state.members)(state), lambda c, b, _, args: copy_to_stack(c, b, state.members, args[0])


@infer_getattr
class _Attributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        if name not in struct.methods:
            return struct.fields.get(name)
        call = _method(struct.methods[name])
        self.context.refresh()
        return types.BoundFunction(call, struct)


@functools.cache
def _method(function: FunctionType) -> type:
    kernel(function)

    class Call(AbstractTemplate):
        key = (StructType, function)

        def generic(self, args: Any, keywords: Any) -> Any:
            plain = self.context.resolve_value_type(function)
            return self.context.resolve_function_type(plain, (self.this, *args), keywords).as_method()

    @lower_builtin(Call.key, StructType, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        plain = context.get_function(context.typing_context.resolve_value_type(function), signature)
        context.add_linking_libs(getattr(plain, "libs", ()))
        return plain(builder, args)

    return Call


@lower_getattr_generic(StructType)
def _read_field(context: Any, builder: Any, struct: StructType, pointer: Any, name: str) -> Any:
    kind = struct.fields[name]
    place = struct.offsets[name]
    if not isinstance(kind, types.Array):
        if name in struct.fixed:
            return context.get_constant(kind, struct.fixed[name])
        word = builder.gep(pointer, [_WORD(place)])
        return context.unpack_value(builder, kind, builder.bitcast(word, context.get_data_type(kind).as_pointer()))
    address, *words = (builder.load(builder.gep(pointer, [_WORD(place + i)])) for i in range(1 + 2 * kind.ndim))
    model, item = context.data_model_manager[kind], context.get_data_type(kind.dtype)
    shape = words[: kind.ndim]
    if name in struct.fixed:
        shape[-1] = _WORD(struct.fixed[name])
    members = {
        "data": builder.inttoptr(address, item.as_pointer()),
        "itemsize": _WORD(context.get_abi_sizeof(item)),
        "nitems": functools.reduce(builder.mul, shape),
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, words[kind.ndim :]),
    }
    array = ir.Constant(model.get_value_type(), None)
    for member, value in members.items():
        array = model.set(builder, array, value, member)
    return array
