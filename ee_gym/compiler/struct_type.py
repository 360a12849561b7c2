"""How compiled code reads a struct's fields and calls its methods.

Passing one pointer, where a named tuple would pass every word, halves the time to compile.
"""

import functools
from types import FunctionType
from typing import TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import DataModelManager
from numba.core.pythonapi import _UnboxContext
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
    unbox,
)

from ee_gym.compiler.guards import FailureType
from ee_gym.compiler.jit import kernel
from ee_gym.compiler.layout import StructType
from ee_gym.compiler.lowering import BaseContext, Operands, Signature

T = TypeVar("T")
_WORD = ir.IntType(64)


@register_model(StructType)
class _Pointer(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, kind: StructType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@unbox(StructType)
def _unbox(kind: StructType, address: ir.Value, c: _UnboxContext) -> NativeValue:
    """Python passes the address of the first word."""
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(address), _WORD.as_pointer()))


def copy_to_stack(builder: ir.IRBuilder, struct: StructType, pointer: ir.Value) -> ir.Value:
    """A local copy of the struct at `pointer`. LLVM keeps that in registers, and reads it outside loops."""
    copy = cgutils.alloca_once(builder, _WORD, max(struct.size, 1))
    for i in range(struct.size):
        builder.store(builder.load(builder.gep(pointer, [_WORD(i)])), builder.gep(copy, [_WORD(i)]))
    return copy


def local(struct: T) -> T:
    """What an entry point does first with the struct that it is given: see `copy_to_stack`."""
    return struct


type_callable(local)(lambda context: lambda struct: struct)


@lower_builtin(local, StructType)
def _local(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Operands) -> ir.Value:
    return copy_to_stack(builder, signature.return_type, args[0])


@infer_getattr
class _Attributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> types.Type | None:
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

        def generic(self, args: tuple[types.Type, ...], keywords: dict[str, types.Type]) -> Signature:
            plain = self.context.resolve_value_type(function)
            return self.context.resolve_function_type(plain, (self.this, *args), keywords).as_method()

    @lower_builtin(Call.key, StructType, types.VarArg(types.Any))
    def call(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Operands) -> ir.Value:
        plain = context.get_function(context.typing_context.resolve_value_type(function), signature)
        context.add_linking_libs(getattr(plain, "libs", ()))
        return plain(builder, args)

    return Call


@lower_getattr_generic(StructType)
def _read_field(
    context: BaseContext, builder: ir.IRBuilder, struct: StructType, pointer: ir.Value, name: str
) -> ir.Value:
    kind, first = struct.fields[name], builder.gep(pointer, [_WORD(struct.offsets[name])])
    if isinstance(kind, StructType):
        return first
    if isinstance(kind, FailureType):
        return context.get_dummy_value()
    if isinstance(kind, types.Array):
        return _read_array(context, builder, kind, first, struct.fixed.get(name))
    if name in struct.fixed:
        return context.get_constant(kind, struct.fixed[name])
    return context.unpack_value(builder, kind, builder.bitcast(first, context.get_data_type(kind).as_pointer()))


def _read_array(
    context: BaseContext, builder: ir.IRBuilder, kind: types.Array, first: ir.Value, columns: int | None
) -> ir.Value:
    address, *words = (builder.load(builder.gep(first, [_WORD(i)])) for i in range(1 + 2 * kind.ndim))
    model, item = context.data_model_manager[kind], context.get_data_type(kind.dtype)
    shape, strides = words[: kind.ndim], words[kind.ndim :]
    if columns is not None:
        shape[-1] = _WORD(columns)
    members = {
        "data": builder.inttoptr(address, item.as_pointer()),
        "itemsize": _WORD(context.get_abi_sizeof(item)),
        "nitems": functools.reduce(builder.mul, shape),
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
    }
    array = ir.Constant(model.get_value_type(), None)
    for member, value in members.items():
        array = model.set(builder, array, value, member)
    return array
