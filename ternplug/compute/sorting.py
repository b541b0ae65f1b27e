"""Sorting inside kernels. numba's own sorts add seconds to the first fit."""

from ternplug.arrays import Floats, Indices
from ternplug.compute.kernels import subroutine
from ternplug.compute.tuning import MAX_KEYS_SORTED_BY_COUNTING


@subroutine
def stable_sort(keys: Floats, order: Indices) -> None:
    """Sort the indices in `order` in place, so that `keys[order]` ascends (Shell's sort).

    Of equal keys, the one with the lower index comes first.
    """
    gap = len(order)
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for start in range(gap, len(order)):
            moved, hole = order[start], start
            while hole >= gap:
                other = order[hole - gap]
                if keys[other] < keys[moved] or (keys[other] == keys[moved] and other < moved):
                    break
                order[hole] = other
                hole -= gap
            order[hole] = moved


@subroutine
def argsort(keys: Floats, order: Indices) -> None:
    """Fill `order[:len(keys)]` with the indices that sort `keys` stably.

    In a short array, a key's place is found by counting the keys that come before it. If a key is
    NaN the order means nothing, but every index is still in range.
    """
    for index in range(len(keys)):
        order[index] = index
    if len(keys) > MAX_KEYS_SORTED_BY_COUNTING:
        stable_sort(keys, order[: len(keys)])
        return
    for index in range(len(keys)):
        key, place = keys[index], 0
        for other in range(len(keys)):
            place += (keys[other] < key) | ((keys[other] == key) & (other < index))
        order[place] = index
