"""The ways in which functions are compiled.

numba's internals are used only here, in `compiler.py` and in `structs.py`.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar, cast
from uuid import uuid4

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.types.misc import unliteral
from numba.extending import intrinsic

from ternplug.compute.compiler import KernelCompiler, SubroutineCompiler

_Function = TypeVar("_Function", bound=Callable[..., Any])

IS_COMPILED = not numba.config.DISABLE_JIT

# numpy's error model drops the test for zero before each division, which stops vectorising.
_ALWAYS = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Code that makes no arrays needs no reference counts, which are slow to compile and to share.
_LEAN = {"_nrt": False, "pipeline_class": KernelCompiler}
_INTERNAL = _ALWAYS | _LEAN | {"no_cpython_wrapper": True, "pipeline_class": SubroutineCompiler}


def _checksum_of_kernels() -> str:
    """Of every module that names this one: those with kernels, or with constants for them."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return f"{zlib.crc32(b''.join(s for s in sources if b'ternplug.compute.kernels' in s)):08x}"


_CHECKSUM = _checksum_of_kernels()


class _CacheFiles(IndexDataCacheFile):
    """An index whose entries can name only the code that was compiled for them.

    numba writes an entry before its code, and numbers the files from 1. After a failed write, or
    when two processes save at once, an entry would name a file that holds other code.
    """

    def save(self, key: Any, data: Any) -> None:
        name = self._data_name(uuid4().int >> 64)
        self._save_data(name, data)
        self._save_index(self._load_index() | {key: name})


class _ForgivingCache(FunctionCache):
    """A damaged file or a full disk costs a compilation, and nothing more."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CacheFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling broken bytes can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):  # it reads the index first, which may still be broken
            super().save_overload(signature, result)


def _entry_point(function: _Function, **options: Any) -> _Function:
    # numba's cache notices a change only in a kernel's own file, and outlives an upgrade. Its
    # entries go by this name, so none is used with the subroutines of another release.
    function.__qualname__ += f"_{_CHECKSUM}"
    compiled: Any = numba.njit(nogil=True, **_ALWAYS, **options)(function)
    # By name, as plain functions go. numba would send the code, to be compiled again on arrival.
    compiled.__reduce_ex__ = lambda _: (
        resolve_name,
        (f"{function.__module__}:{function.__name__}",),
    )
    if IS_COMPILED:
        with suppress(RuntimeError):  # no writable cache folder: compile in each process
            compiled._cache = _ForgivingCache(function)
    return cast(_Function, compiled)


def kernel(function: _Function) -> _Function:
    """Compile on first use, cache on disk, and release the GIL while running."""
    return _entry_point(function)


def lean_kernel(function: _Function) -> _Function:
    """A kernel that allocates nothing."""
    return _entry_point(function, **_LEAN)


def summing(function: _Function) -> _Function:
    """A subroutine whose sums may be reordered to vectorise, in the same way on every call."""
    return subroutine(function, fastmath={"reassoc"})


def subroutine(function: _Function, **options: Any) -> _Function:
    """For kernels to call, and never Python. It allocates nothing."""
    compiled: Any = numba.njit(**_INTERNAL, **options)(function)
    if IS_COMPILED:  # numba would compile a copy for each constant that is passed
        template = compiled.get_call_template
        compiled.get_call_template = lambda types, named: template([*map(unliteral, types)], named)
    return cast(_Function, compiled)


def inlined(function: _Function) -> _Function:
    """A subroutine that is copied into the loop that calls it, so that the loop can vectorise."""
    return subroutine(function, forceinline=True, fastmath={"contract"})


def merged(function: _Function) -> _Function:
    """A subroutine that returns arrays, which lean code may do only as a part of its caller."""
    return subroutine(function, inline="always")


def atomic(operation: str) -> Any:
    """For kernels: "load" `(array, index)`, or an update `(array, index, value)` of LLVM's.

    Either acts on an int64 at once for all threads, and returns what it held before.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        pointer = builder.gep(array.data, [arguments[1]])
        if operation == "load":
            return builder.load_atomic(pointer, "seq_cst", 8)
        return builder.atomic_rmw(operation, pointer, arguments[2], "seq_cst")

    def load(_: Any, array: Any, index: Any) -> Any:
        return numba.int64(array, numba.int64), generate

    def update(_: Any, array: Any, index: Any, value: Any) -> Any:
        return numba.int64(array, numba.int64, numba.int64), generate

    return intrinsic(load if operation == "load" else update)


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        to_read, into_all_caches, as_data = map(cgutils.int32_t, (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, to_read, into_all_caches, as_data])

    return numba.void(array, numba.uint64), generate


# For kernels: start loading `array[index]`. It is a hint, so the index may lie beyond the end.
prefetch: Any = _prefetch if IS_COMPILED else lambda _array, _index: None


@intrinsic
def pause(_: Any) -> Any:
    """For a kernel that spins: leave the core to the thread that shares it, where one may."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        if builder.module.triple.startswith("x86_64"):
            kind = ir.FunctionType(ir.VoidType(), [])
            builder.call(
                cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), []
            )

    return numba.void(), generate


def external(name: str) -> Any:
    """For kernels: a function of the system's that takes no argument."""
    return numba.types.ExternalFunction(name, numba.int32())
