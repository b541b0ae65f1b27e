"""Sets of keys as sorted arrays."""

from collections.abc import Iterable

import numpy as np

from ternplug.arrays import Keys
from ternplug.model.conditions import IsIn, mix_keys


def union(key_sets: Iterable[Keys]) -> Keys:
    """Return the union of one or more sets. Lookups often share one array, which costs nothing."""
    first, *others = {id(keys): keys for keys in key_sets}.values()
    return _distinct(np.concatenate([first, *others])) if others else first


def projected_keys(condition: IsIn) -> Keys:
    """Return the condition's categories as keys of the projection of its column alone."""
    return _distinct(mix_keys([np.array(condition.keys, np.int64)]))


def _distinct(keys: Keys) -> Keys:
    # `np.unique` goes through a hash table, which for a million keys is many times slower.
    keys = np.sort(keys)
    return np.delete(keys, np.flatnonzero(keys[1:] == keys[:-1]))
