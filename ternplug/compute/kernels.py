"""The decorators that compile functions, and a few processor instructions for compiled code.

Python calls a `kernel` or a `lean_kernel`. Only compiled code may call a function that is marked
`subroutine`, `summing`, `inlined` or `merged`.

numba's internals are used only here and in `calls.py`, `compiler.py`, `structs.py` and
`vectors.py`.
"""

import zlib
from collections.abc import Callable, Sequence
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
    """Return a checksum of the modules that name this one, which have kernels or constants."""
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


class _FaultTolerantCache(FunctionCache):
    """A cache in which a damaged file or a full disk costs a compilation, and nothing more."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CacheFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Unpickling broken bytes can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def has_overload(self, signature: Any, context: Any) -> bool:
        with suppress(Exception):
            return self._index_key(signature, context.codegen()) in self._cache_file._load_index()
        return False

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):  # Saving first reads the index, which may still be broken.
            super().save_overload(signature, result)


def _entry_point(function: _Function, **options: Any) -> _Function:
    """Return the function as a kernel that Python can call, cache on disk and pickle."""
    # numba's cache notices a change only in a kernel's own file, and outlives an upgrade. Its
    # entries go by this name, so the checksum keeps a kernel from running stale subroutines.
    function.__qualname__ += f"_{_CHECKSUM}"
    compiled: Any = numba.njit(nogil=True, **_ALWAYS, **options)(function)
    # A kernel is pickled by name, like a plain function. numba would send its code, to be compiled
    # again on arrival.
    compiled.__reduce_ex__ = lambda _: (
        resolve_name,
        (f"{function.__module__}:{function.__name__}",),
    )
    if IS_COMPILED:
        # Without a writable cache folder, each process compiles for itself.
        with suppress(RuntimeError):
            compiled._cache = _FaultTolerantCache(function)
    return cast(_Function, compiled)


def needs_compiling(kernel: Any, arguments: Sequence[Any]) -> bool:
    """Return whether a kernel has a cache on disk, and no code yet for arguments of these types."""
    if not isinstance(getattr(kernel, "_cache", None), _FaultTolerantCache):
        return False
    types = tuple(map(numba.typeof, arguments))
    return not (types in kernel.overloads or kernel._cache.has_overload(types, kernel.targetctx))


def kernel(function: _Function) -> _Function:
    """Make a kernel, which is compiled on first use, is cached on disk, and releases the GIL."""
    return _entry_point(function)


def lean_kernel(function: _Function) -> _Function:
    """Make a kernel that allocates nothing, and so needs no reference counts."""
    return _entry_point(function, **_LEAN)


def summing(function: _Function) -> _Function:
    """Make a subroutine whose sums may be reordered to vectorise, in the same way on every call."""
    return subroutine(function, fastmath={"reassoc"})


def subroutine(function: _Function, **options: Any) -> _Function:
    """Make a function that kernels can call, but Python cannot. It must allocate nothing."""
    compiled: Any = numba.njit(**_INTERNAL, **options)(function)
    # Left to itself, numba would compile a copy for each constant that is passed.
    if IS_COMPILED:
        template = compiled.get_call_template
        compiled.get_call_template = lambda types, named: template([*map(unliteral, types)], named)
    return cast(_Function, compiled)


def inlined(function: _Function) -> _Function:
    """Make a subroutine that is copied into its callers, so that their loops can vectorise."""
    return subroutine(function, forceinline=True, fastmath={"contract"})


def merged(function: _Function) -> _Function:
    """Make a subroutine that returns arrays, which lean code may do only as part of its caller."""
    return subroutine(function, inline="always")


def atomic(operation: str) -> Any:
    """Return an atomic operation on one element of an int64 array, for kernels to call.

    - "load" takes `(array, index)`, and returns the element.
    - "store" and "add" take `(array, index, value)`, and return nothing.
    - "swap" takes `(array, index, expected, value)`. It stores the value only if the element is as
      expected, and returns whether it was.

    A thread that reads what another has written also sees all that the other wrote before.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        pointer = builder.gep(array.data, [arguments[1]])
        if operation == "load":
            return builder.load_atomic(pointer, "acquire", 8)
        if operation == "swap":
            outcome = builder.cmpxchg(pointer, *arguments[2:], "acq_rel", "acquire")
            return builder.extract_value(outcome, 1)
        if operation == "store":
            builder.store_atomic(arguments[2], pointer, "release", 8)
        else:
            builder.atomic_rmw(operation, pointer, arguments[2], "acq_rel")
        return context.get_dummy_value()

    def load(_: Any, array: Any, index: Any) -> Any:
        return numba.int64(array, numba.int64), generate

    def update(_: Any, array: Any, index: Any, value: Any) -> Any:
        return numba.void(array, numba.int64, numba.int64), generate

    def swap(_: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
        return numba.boolean(array, numba.int64, numba.int64, numba.int64), generate

    forms: dict[str, Any] = {"load": load, "swap": swap}
    return intrinsic(forms.get(operation, update))


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Generate LLVM's hint that `array[index]` will soon be read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        to_read, into_all_caches, as_data = map(cgutils.int32_t, (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, to_read, into_all_caches, as_data])

    return numba.void(array, numba.uint64), generate


# In a kernel, `prefetch(array, index)` starts to load that element into the cache. It is only a
# hint, so the index may lie beyond the end.
prefetch: Any = _prefetch if IS_COMPILED else lambda _array, _index: None


@intrinsic
def pause(_: Any) -> Any:
    """Tell an x86 core that a kernel is spinning, so that it favours its other hardware thread."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        if builder.module.triple.startswith("x86_64"):
            kind = ir.FunctionType(ir.VoidType(), [])
            builder.call(
                cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), []
            )

    return numba.void(), generate


def external(name: str) -> Any:
    """Return a function of the operating system's that takes no argument, for kernels to call."""
    return numba.types.ExternalFunction(name, numba.int32())
