"""The ways in which functions are compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])

# numpy's error model drops the test for zero before each division, which stops vectorising.
_ALWAYS = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Code that makes no arrays needs no reference counts, which are slow to compile and to share.
_LEAN = {"_nrt": False}
_INTERNAL = _ALWAYS | _LEAN | {"no_cpython_wrapper": True}


def _checksum_of_kernels() -> str:
    """Of every module that has compiled code. Constants that such code reads belong in those."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return f"{zlib.crc32(b''.join(s for s in sources if b'ternplug.kernels' in s)):08x}"


_CHECKSUM = _checksum_of_kernels()


def _entry_point(function: _Function, **options: Any) -> _Function:
    # numba's cache notices a change only in a kernel's own file, and outlives an upgrade. Its
    # entries go by this name, so none is used with the subroutines of another release.
    function.__qualname__ += f"_{_CHECKSUM}"
    options |= _ALWAYS | {"nogil": True}
    try:
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no writable cache folder: compile in each process
        return cast(_Function, numba.njit(**options)(function))


def kernel(function: _Function) -> _Function:
    """Compile on first use, cache on disk, and release the GIL while running."""
    return _entry_point(function)


def lean_kernel(function: _Function) -> _Function:
    """A kernel that allocates nothing."""
    return _entry_point(function, **_LEAN)


def summing(function: _Function) -> _Function:
    """A lean kernel whose sums may be reordered to vectorise, in the same way on every call."""
    return _entry_point(function, fastmath={"reassoc"}, **_LEAN)


def subroutine(function: _Function) -> _Function:
    """For kernels to call, and never Python. It allocates nothing."""
    return cast(_Function, numba.njit(**_INTERNAL)(function))


def inlined(function: _Function) -> _Function:
    """A subroutine that is copied into the loop that calls it, so that the loop can vectorise."""
    return cast(
        _Function, numba.njit(forceinline=True, fastmath={"contract"}, **_INTERNAL)(function)
    )


def merged(function: _Function) -> _Function:
    """A subroutine that is compiled only as a part of its one caller.

    numba optimises all that a function calls once more, so each layer of calls costs seconds.
    """
    return cast(_Function, numba.njit(inline="always", **_INTERNAL)(function))
