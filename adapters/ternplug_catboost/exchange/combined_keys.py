"""Arithmetic that adds parts to a combination's keys, or takes them off, whatever the others are.

A key is a sum of its parts, each times a power of an odd number, so every step can be undone.
"""

from collections.abc import Sequence

import numpy as np

from ternplug.arrays import Keys
from ternplug.model.conditions import KEY_MULTIPLIER, mix_keys

_MODULUS = 2**64


def as_key(number: int) -> np.int64:
    """Return the number modulo 2**64, as a signed key."""
    return np.uint64(number % _MODULUS).astype(np.int64)


def key_of(parts: Sequence[int]) -> int:
    """Return the key of a combination with these parts, which is 0 if there are none."""
    return int(mix_keys([np.array([part], np.int64) for part in (0, *parts)])[0])


def with_more_parts(keys: Keys, parts: Sequence[int]) -> Keys:
    """Return the keys with these parts appended to each."""
    return keys * as_key(KEY_MULTIPLIER ** len(parts)) + key_of(parts)


def without_last_parts(keys: Keys, parts: Sequence[int]) -> Keys:
    """Return the keys as they were before `with_more_parts` appended these parts."""
    return (keys - key_of(parts)) * as_key(pow(KEY_MULTIPLIER, -len(parts), _MODULUS))
