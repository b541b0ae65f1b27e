"""Two loops that no compiler vectorises by itself: selecting values, and prefix sums.

Each is written out in vectors for processors with AVX-512, which can close up the kept values of a
vector in one instruction. Other processors, ARM among them, take a plain loop with the same result.
"""

from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from ternplug.arrays import Bytes, Indices, Ints
from ternplug.compute.kernels import IS_COMPILED, inlined

# `select` reads and writes up to this many places beyond the values, so its arrays need that room.
SELECTION_SLACK = 16
_NO_FLAG = 255
_FEATURES = numba.config.CPU_FEATURES
_HAS_VECTORS = IS_COMPILED and "+avx512f" in (
    get_host_cpu_features() if _FEATURES is None else _FEATURES
)


@intrinsic
def _compress(_: Any, values: Any, flags: Any, first: Any, wanted: Any, out: Any, at: Any) -> Any:
    """Generate `select` for the 16 values from `first` on, which writes 16 places from `at` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers, small = (ir.VectorType(ir.IntType(bits), SELECTION_SLACK) for bits in (32, 8))
        address = partial(_address, context, builder, signature, arguments)
        own, wanted = builder.load(address(1, 2, small), align=1), arguments[3]
        is_kept = builder.icmp_unsigned("==", own, _repeated(builder, wanted, SELECTION_SLACK))
        given = builder.load(address(0, 2, numbers), align=4)
        return _store_kept(builder, given, is_kept, address(4, 5, numbers))

    return numba.int64(values, flags, numba.int64, numba.uint8, out, numba.int64), generate


@intrinsic
def _sum_eight(_: Any, values: Any, first: Any, total: Any, skips: Any, out: Any, at: Any) -> Any:
    """Generate `prefix_sums` for the 8 values from `first` on, which writes 8 places from `at` on.

    It returns the new total, and the number of sums that were kept.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers, mask = ir.VectorType(ir.IntType(64), 8), ir.VectorType(ir.IntType(1), 8)
        lanes = ir.VectorType(ir.IntType(32), 8)
        given = builder.load(
            _address(context, builder, signature, arguments, 0, 1, numbers), align=8
        )
        sums = given
        for shift in (1, 2, 4):  # Each round adds the sums that end this many places earlier.
            moved = lanes(list(range(8 - shift, 16 - shift)))
            sums = builder.add(sums, builder.shuffle_vector(numbers(None), sums, moved))
        total = builder.add(arguments[2], builder.extract_element(sums, cgutils.int32_t(7)))
        sums = builder.add(sums, _repeated(builder, arguments[2], 8))
        is_filled = builder.icmp_unsigned("!=", given, numbers(None))
        is_kept = builder.select(arguments[3], is_filled, mask([1] * 8))
        out = _address(context, builder, signature, arguments, 4, 5, numbers)
        n_kept = _store_kept(builder, sums, is_kept, out)
        return context.make_tuple(builder, signature.return_type, [total, n_kept])

    whole = numba.int64
    return numba.types.UniTuple(whole, 2)(values, whole, whole, numba.boolean, out, whole), generate


def _address(
    context: Any, builder: Any, signature: Any, arguments: Any, array: int, index: int, kind: Any
) -> Any:
    """Generate a vector's address, from the array and index at these places in `arguments`."""
    data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
    return builder.bitcast(builder.gep(data, [arguments[index]]), kind.as_pointer())


def _repeated(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(
        ir.VectorType(value.type, count)(None), value, cgutils.int32_t(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, count)(None))


def _store_kept(builder: Any, values: Any, is_kept: Any, out: Any) -> Any:
    """Generate a store of the whole vector with its kept values first, and return their number."""
    count, bits = values.type.count, values.type.element.width
    kind = ir.FunctionType(values.type, [values.type, values.type, is_kept.type])
    name = f"llvm.x86.avx512.mask.compress.v{count}i{bits}"
    compress = cgutils.get_or_insert_function(builder.module, kind, name)
    builder.store(builder.call(compress, [values, values, is_kept]), out, align=bits // 8)
    return builder.zext(builder.ctpop(builder.bitcast(is_kept, ir.IntType(count))), cgutils.intp_t)


@inlined
def end_flags(flags: Bytes, n_values: int) -> None:
    """Mark the end of the first `n_values` of `flags`, before `select` reads them."""
    beyond = flags[n_values:]
    for index in range(SELECTION_SLACK):
        beyond[index] = _NO_FLAG


def _select_by_vector(
    values: Indices, flags: Bytes, n_values: int, wanted: int, out: Indices, n_out: int
) -> int:
    for first in range(0, n_values, SELECTION_SLACK):
        n_out += _compress(values, flags, first, np.uint8(wanted), out, n_out)
    return n_out


def _select_one_by_one(
    values: Indices, flags: Bytes, n_values: int, wanted: int, out: Indices, n_out: int
) -> int:
    for index in range(n_values):
        # Every value is written but only some are kept, since a test would be mispredicted.
        out[np.uint64(n_out)] = values[index]
        n_out += int(flags[index] == wanted)
    return n_out


# `select(values, flags, n_values, wanted, out, n_out)` appends the values whose flag is `wanted` to
# the first `n_out` of `out`, in order, and returns the new length. `out` may be `values` itself.
select = inlined(_select_by_vector if _HAS_VECTORS else _select_one_by_one)


@inlined
def prefix_sums(values: Ints, skips_zeros: bool, out: Ints) -> tuple[int, int]:
    """Fill `out` with the sum up to each of the `values`, and return the total and their number.

    With `skips_zeros`, a value of 0 gets no sum. `out` is at least as long as `values`.
    """
    total = n_sums = n_done = 0
    if _HAS_VECTORS:
        n_done = len(values) & -8
        for first in range(0, n_done, 8):
            total, n_kept = _sum_eight(values, first, total, skips_zeros, out, n_sums)
            n_sums += n_kept
    for index in range(n_done, len(values)):
        value = int(values[np.uint64(index)])
        out[np.uint64(n_sums)] = total = total + value
        n_sums += int((value != 0) | (not skips_zeros))
    return total, n_sums
