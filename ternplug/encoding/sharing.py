"""Deciding, once for a fit, which training rows may read which, and what each counts for."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from ternplug.arrays import Floats, Indices
from ternplug.data.table import Dataset
from ternplug.encoding import schemes
from ternplug.encoding.copies import find_originals
from ternplug.encoding.keyed_rows import Sharing
from ternplug.encoding.schemes import Permutation
from ternplug.encoding.settings import EncodingSettings

_FEW_ROWS = 500
_FEW_ROWS_PERMUTATIONS = 4
_MAX_CUT, _ROWS_PER_CUT = 30, 20


def plan_sharing(settings: EncodingSettings, train: Dataset, rng: np.random.Generator) -> Sharing:
    n_rows, groups, weights = train.table.n_rows, train.groups, np.ones(train.table.n_rows)
    n_permutations = settings.n_permutations
    if settings.is_guarded:
        weights = train.targets.weights
        if (originals := find_originals(train)) is not None:
            weights = np.zeros(n_rows)
            np.maximum.at(weights, originals, train.targets.weights)
            groups = originals.astype(np.uint32) if groups is None else groups
        weights = to_effective_rows(weights)(weights)
        if settings.scheme == "out_of_fold":
            # A row reads most of the others, so only few rows leave noise to average away. Trees
            # fit that noise sooner where all the rows of a group repeat it.
            n_groups = n_rows if groups is None else len(pd.unique(groups))
            are_few = n_groups < _FEW_ROWS * n_rows / n_groups
            n_permutations = _FEW_ROWS_PERMUTATIONS if are_few else 1

    if settings.scheme == "time":
        return Sharing([schemes.by_time(n_rows, train.time)], weights, groups, settings.is_guarded)
    return Sharing(_permutations(settings, n_permutations, n_rows, groups, rng), weights, groups)


def regroup(
    sharing: Sharing, groups: Indices, settings: EncodingSettings, rng: np.random.Generator
) -> Sharing:
    """The same weights, under groups that hold the former ones whole."""
    if settings.scheme == "time":
        return replace(sharing, groups=groups)
    n_permutations = len(sharing.permutations) // (1 + len(settings.further_schemes))
    permutations = _permutations(settings, n_permutations, len(groups), groups, rng)
    return replace(sharing, permutations=permutations, groups=groups)


def _permutations(
    settings: EncodingSettings,
    n_permutations: int,
    n_rows: int,
    groups: Indices | None,
    rng: np.random.Generator,
) -> list[Permutation]:
    return [
        (schemes.shuffled if scheme == "ordered" else schemes.out_of_fold)(n_rows, rng, groups)
        for scheme in (settings.scheme, *settings.further_schemes)
        for _ in range(n_permutations)
    ]


def to_effective_rows(weights: Floats) -> Callable[[Floats], Floats]:
    """What scales these weights to sum to the number of equal rows that give a mean as precise.

    The few heaviest are cut first, or the keys without one would count for next to nothing.
    """
    n_cut = min(_MAX_CUT, int(np.count_nonzero(weights)) // _ROWS_PER_CUT)
    most = np.partition(weights, -1 - n_cut)[-1 - n_cut]
    shares = (weights / most).clip(max=1)
    factor = shares.sum() / np.square(shares).sum()
    return lambda any_weights: (any_weights / most).clip(max=1) * factor
