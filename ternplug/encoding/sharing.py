"""Deciding, once for a fit, which training rows may read which, and what each counts for."""

import numpy as np

from ternplug.arrays import Floats
from ternplug.data.table import Dataset
from ternplug.encoding import schemes
from ternplug.encoding.copies import find_originals
from ternplug.encoding.keyed_rows import Sharing
from ternplug.encoding.schemes import Permutation
from ternplug.encoding.settings import EncodingSettings


def plan_sharing(settings: EncodingSettings, train: Dataset, rng: np.random.Generator) -> Sharing:
    n_rows, groups, weights = train.table.n_rows, train.groups, np.ones(train.table.n_rows)
    if settings.is_guarded:
        weights = train.targets.weights
        if (originals := find_originals(train)) is not None:
            weights = np.zeros(n_rows)
            np.maximum.at(weights, originals, train.targets.weights)
            groups = originals.astype(np.uint32) if groups is None else groups
        weights = _in_effective_rows(weights)

    if settings.scheme == "time":
        return Sharing([schemes.by_time(n_rows, train.time)], weights, groups, settings.is_guarded)
    make = schemes.shuffled if settings.scheme == "ordered" else schemes.out_of_fold
    permutations: list[Permutation] = [
        make(n_rows, rng, groups) for _ in range(settings.n_permutations)
    ]
    draws = None
    if settings.is_guarded and settings.scheme == "out_of_fold":
        draws = rng.random(n_rows) if groups is None else rng.random(groups.max() + 1)[groups]
    return Sharing(permutations, weights, groups, draws=draws)


def _in_effective_rows(weights: Floats) -> Floats:
    """Scaled to sum to the number of equal rows that would give a mean as precise."""
    weights = weights / weights.max()
    return weights * (weights.sum() / np.square(weights).sum())
