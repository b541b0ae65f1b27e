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

import zlib
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

_WORD = ir.IntType(64)


class Struct:
    """The base of a frozen dataclass of C-ordered arrays, scalars and other structs."""

    _address: int

    def __post_init__(self) -> None:
        members, words = [], list[int]()
        for name, value in vars(self).items():
            members.append((name, _type_of(value), len(words)))
            words += _to_words(value)
        memory = np.array(words, np.int64)
        kind = _StructType(type(self).__name__, tuple(members))
        vars(self).update(_memory=memory, _address=memory.ctypes.data, _numba_type_=kind)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle and copy only the fields, since a copy has addresses of its own."""
        return type(self), tuple(v for name, v in vars(self).items() if not name.startswith("_"))


def _to_words(value: Any) -> list[int]:
    if isinstance(value, Struct):
        return [value._address]
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous
        return [value.ctypes.data, *value.shape]
    return [int(np.float64(value).view(np.int64) if isinstance(value, float) else value)]


def _type_of(value: Any) -> Any:
    # An array's flags are ignored, since each set of them would compile another copy of a kernel.
    if isinstance(value, np.ndarray):
        return numba.types.Array(numba.from_dtype(value.dtype), value.ndim, "C")
    return numba.typeof(value)


class _StructType(numba.types.Type):
    """numba's type for a struct, which knows each member's type and its offset in words."""

    def __init__(self, name: str, members: tuple[tuple[str, Any, int], ...]) -> None:
        self.members = {member: (kind, offset) for member, kind, offset in members}
        super().__init__(f"{name}_{zlib.crc32(repr(members).encode()):08x}")


@register_model(_StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct_type: _StructType) -> None:
        super().__init__(manager, struct_type, _WORD.as_pointer())


@infer_getattr
class _Members(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct_type: _StructType, name: str) -> Any:
        return struct_type.members.get(name, (None,))[0]


@unbox(_StructType)
def _unbox(_: _StructType, struct: Any, unboxer: Any) -> Any:
    """Generate the code that turns a Python `Struct` into a pointer to its words."""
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
