"""Calls by address, so that a kernel can run code that it was not compiled with.

A `Callee` is a kernel that another kernel is given as an argument. The two are compiled and cached
apart. `outline` turns a call of a subroutine into two addresses, which any thread can then
`resume`.

Both follow numba's calling convention: a function takes a place for its result, a place for an
exception, and then its own arguments. `ternplug.compute.kernels` compiles this in.
"""

import zlib
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic

from ternplug.compute.kernels import IS_COMPILED
from ternplug.compute.structs import AddressType

_WORD = ir.IntType(64)
# An outlined call takes the address of its arguments, and the numbers of a task and of a thread.
_OUTLINED_ARGUMENTS = (numba.int64,) * 3


class _CalleeType(AddressType):
    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.arguments = arguments
        super().__init__(f"Callee_{zlib.crc32(repr(arguments).encode()):08x}")


def compile_for(kernel: Any, *examples: Any) -> tuple[Any, ...]:
    """Compile a kernel for arguments like these, or load it from the cache. Return their types."""
    if not IS_COMPILED:
        return ()
    types = tuple(map(numba.typeof, examples))
    if types not in kernel.overloads:
        kernel.compile(types)
    return types


class Callee:
    """A `lean_kernel` that returns nothing, compiled for arguments of the types of `examples`."""

    def __init__(self, kernel: Any, *examples: Any) -> None:
        types = compile_for(kernel, *examples)
        self.kernel, self._address, self._numba_type_ = kernel, 0, _CalleeType(types)
        if IS_COMPILED:
            compiled = kernel.overloads[types]
            self._address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic
def _call(typing: Any, callee: Any, arguments: Any) -> Any:
    """Generate a call of a `Callee` on a tuple of arguments, if those have the types it expects."""

    if not all(map(typing.can_convert, arguments, callee.arguments)):
        raise TypingError(f"the callee takes {callee.arguments}, and not {arguments}")

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        given = zip(cgutils.unpack_tuple(builder, values[1]), arguments, strict=True)
        converted = [
            context.cast(builder, value, own, wanted)
            for (value, own), wanted in zip(given, callee.arguments, strict=True)
        ]
        status = _call_address(context, builder, values[0], callee.arguments, converted)
        with builder.if_then(status.is_error, likely=False):
            context.call_conv.return_status_propagate(builder, status)

    return numba.void(callee, arguments), generate


@intrinsic
def outline(typing: Any, function: Any, arguments: Any) -> Any:
    """Return the two addresses by which `resume` calls `function(task, thread, *arguments)`.

    The arguments are kept on the stack, so the addresses hold only until the caller returns.
    """
    signature = typing.resolve_function_type(function, (numba.int64, numba.int64, *arguments), {})

    def generate(context: Any, builder: Any, own_signature: Any, values: Any) -> Any:
        convention, stored = context.call_conv, cgutils.alloca_once_value(builder, values[1])
        kind = convention.get_function_type(numba.none, _OUTLINED_ARGUMENTS)
        outlined = ir.Function(builder.module, kind, builder.module.get_unique_name("outlined"))
        outlined.linkage = "internal"
        body = ir.IRBuilder(outlined.append_basic_block())
        address, task, thread = convention.get_arguments(outlined)
        loaded = cgutils.unpack_tuple(body, body.load(body.inttoptr(address, stored.type)))
        converted = [
            context.cast(body, value, own, wanted)
            for value, own, wanted in zip(loaded, arguments, signature.args[2:], strict=True)
        ]
        implementation = context.get_function(function, signature)
        implementation(body, [task, thread, *converted])
        convention.return_native_none(body)
        addresses = [builder.ptrtoint(each, _WORD) for each in (outlined, stored)]
        return context.make_tuple(builder, own_signature.return_type, addresses)

    return numba.types.UniTuple(numba.int64, 2)(function, arguments), generate


@intrinsic
def resume(typing: Any, function: Any, arguments: Any, task: Any, thread: Any) -> Any:
    """Run one task of a call, given the two addresses from `outline`. Return whether it raised."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = builder.inttoptr(values[0], _WORD.as_pointer())
        return _call_address(context, builder, address, _OUTLINED_ARGUMENTS, values[1:]).is_error

    return numba.boolean(numba.int64, *_OUTLINED_ARGUMENTS), generate


def _call_address(context: Any, builder: Any, address: Any, types: Any, values: Any) -> Any:
    """Generate a call of the function at `address`, which has no result, and return its status."""
    kind = context.call_conv.get_function_type(numba.none, types)
    function = builder.bitcast(address, kind.as_pointer())
    return context.call_conv.call_function(builder, function, numba.none, types, values)[0]


# In a kernel, `call(callee, (a, b))` runs the callee's kernel on `a` and `b`.
call: Callable[[Callee, tuple[Any, ...]], None] = (
    _call if IS_COMPILED else lambda callee, arguments: callee.kernel(*arguments)
)
