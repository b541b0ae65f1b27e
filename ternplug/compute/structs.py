"""Named arrays and scalars that kernels take by address, as C takes a struct.

numba passes a named tuple by value: seven words for each array, checked on entry and copied in
every call. With a workspace of fifty arrays, that would be most of the time to compile and much of
the time to search a small node.

A struct is one array of 64-bit words. A scalar takes one word, a nested struct takes one for its
address, and an array takes one for its address and one for each axis. So the fields `size=4` and
`sums=np.zeros((2, 3))` become

    [4, address of sums, 2, 3]

`ternplug.compute.kernels` compiles this in.
"""

import operator
import zlib
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

_WORD = ir.IntType(64)


class Struct:
    """The base of a frozen dataclass of C-ordered arrays, scalars and other structs.

    Its last field may be a tuple of structs of one type, which kernels can index.
    """

    _address: int

    def __post_init__(self) -> None:
        members, words = [], list[int]()
        for name, value in vars(self).items():
            members.append((name, _type_of(value), len(words)))
            words += _to_words(value)
        memory = np.array(words, np.int64)
        kind = _struct_type(type(self).__name__, tuple(members))
        vars(self).update(_memory=memory, _address=memory.ctypes.data, _numba_type_=kind)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle and copy only the fields, since a copy has addresses of its own."""
        return type(self), tuple(v for name, v in vars(self).items() if not name.startswith("_"))


def _to_words(value: Any) -> list[int]:
    if hasattr(value, "_address"):
        return [value._address]
    if isinstance(value, tuple):
        return [each._address for each in value]
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous
        return [value.ctypes.data, *value.shape]
    return [int(np.float64(value).view(np.int64) if isinstance(value, float) else value)]


def _type_of(value: Any) -> Any:
    # An array's flags are ignored, since each set of them would compile another copy of a kernel.
    if isinstance(value, np.ndarray):
        return _array_type(value.dtype, value.ndim)
    if isinstance(value, tuple):
        return _StructsType(_type_of(value[0]))
    return getattr(value, "_numba_type_", None) or numba.typeof(value)


class AddressType(numba.types.Type):
    """numba's type for an object that kernels know by its `_address` alone."""

    def __init_subclass__(cls) -> None:
        register_model(cls)(_AddressModel)


class _AddressModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: AddressType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


class _StructType(AddressType):
    """numba's type for a struct, which knows each member's type and its offset in words."""

    def __init__(self, name: str, members: tuple[tuple[str, Any, int], ...]) -> None:
        self.members = {member: (kind, offset) for member, kind, offset in members}
        super().__init__(f"{name}_{zlib.crc32(repr(members).encode()):08x}")


# Making one of numba's types takes far longer than looking it up.
_struct_type = cache(_StructType)


@cache
def _array_type(dtype: np.dtype, n_axes: int) -> Any:
    return numba.types.Array(numba.from_dtype(dtype), n_axes, "C")


class _StructsType(AddressType):
    """numba's type for a tuple of structs of one type. It does not depend on their number."""

    def __init__(self, item: _StructType) -> None:
        self.item = item
        super().__init__(f"{item.name}s")


@infer_getattr
class _Members(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct_type: _StructType, name: str) -> Any:
        return struct_type.members.get(name, (None,))[0]


@infer_global(operator.getitem)
class _Item(AbstractTemplate):
    def generic(self, arguments: Any, _: Any) -> Any:
        structs = arguments[0]
        return structs.item(structs, numba.int64) if isinstance(structs, _StructsType) else None


@lower_builtin(operator.getitem, _StructsType, numba.int64)
def _get_item(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    """Generate the code that reads one struct's address from those of a tuple."""
    addresses, index = arguments
    return builder.inttoptr(builder.load(builder.gep(addresses, [index])), _WORD.as_pointer())


@unbox(AddressType)
def _unbox(_: AddressType, struct: Any, unboxer: Any) -> Any:
    """Generate the code that turns a Python object into the address that it holds."""
    number = unboxer.pyapi.object_getattr_string(struct, "_address")
    address = unboxer.pyapi.long_as_voidptr(number)
    unboxer.pyapi.decref(number)
    return NativeValue(unboxer.builder.bitcast(address, _WORD.as_pointer()))


@lower_getattr_generic(_StructType)
def _get_member(context: Any, builder: Any, struct_type: _StructType, words: Any, name: str) -> Any:
    """Generate the code that reads the member `name` from a struct's words."""
    kind, offset = struct_type.members[name]

    def load(index: int, as_type: Any) -> Any:
        address = builder.gep(words, [_WORD(offset + index)])
        value = builder.load(builder.bitcast(address, as_type.as_pointer()))
        # No store can change the word, so a loop reads it once and can vectorise.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(kind, _StructsType):
        return builder.gep(words, [_WORD(offset)])
    if kind == numba.boolean:
        return builder.trunc(load(0, _WORD), ir.IntType(1))
    if not isinstance(kind, numba.types.Array):
        return load(0, context.get_value_type(kind))
    array = context.make_array(kind)(context, builder)
    shape = [load(1 + axis, _WORD) for axis in range(kind.ndim)]
    strides = [_WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    data = load(0, array.data.type)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()
