"""Sorting inside kernels. numba's own sorts add seconds to the first fit."""

from ternplug.arrays import Floats, Indices
from ternplug.compute.kernels import subroutine

_MAX_COUNTED = 256  # keys, up to which comparing all pairs is quicker, since that vectorises


@subroutine
def stable_sort(keys: Floats, order: Indices) -> None:
    """Shell's sort of indices into `keys`. Of equal keys the lower index comes first."""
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
    """Fill `order` with the indices that sort `keys` stably. Even with NaN, all are in range."""
    for index in range(len(keys)):
        order[index] = index
    if len(keys) > _MAX_COUNTED:
        stable_sort(keys, order[: len(keys)])
        return
    for index in range(len(keys)):
        key, place = keys[index], 0
        for other in range(len(keys)):
            place += (keys[other] < key) | ((keys[other] == key) & (other < index))
        order[place] = index
