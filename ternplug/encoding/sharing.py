"""Deciding, once for a fit, which training rows may read which, and what each weighs."""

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
from ternplug.encoding.tuning import (
    MAX_CLIPPED_WEIGHTS,
    ROWS_PER_CLIPPED_WEIGHT,
    SMALL_TABLE_PERMUTATIONS,
    SMALL_TABLE_ROWS,
)


def plan_sharing(settings: EncodingSettings, train: Dataset, rng: np.random.Generator) -> Sharing:
    """Return the permutations, the weights and the groups under which statistics are computed."""
    n_rows, groups = train.table.n_rows, train.groups
    weights = np.ones(n_rows)
    n_permutations = settings.n_permutations
    if settings.is_guarded:
        weights = train.targets.weights
        if (originals := find_originals(train)) is not None:
            # An original takes the largest weight among its copies, which then weigh nothing.
            weights = np.zeros(n_rows)
            np.maximum.at(weights, originals, train.targets.weights)
            groups = originals.astype(np.uint32) if groups is None else groups
        weights = to_effective_rows(weights)(weights)
        if settings.scheme == "out_of_fold":
            # A row reads most of the others, so only few rows leave noise to average away. Trees
            # fit that noise sooner where all the rows of a group repeat it.
            n_groups = n_rows if groups is None else len(pd.unique(groups))
            are_few = n_groups < SMALL_TABLE_ROWS * n_rows / n_groups
            n_permutations = SMALL_TABLE_PERMUTATIONS if are_few else 1

    if settings.scheme == "time":
        in_time = schemes.by_time(n_rows, train.time)
        return Sharing([in_time], weights, groups, hides_future=settings.is_guarded)
    return Sharing(_permutations(settings, n_permutations, n_rows, groups, rng), weights, groups)


def regroup(
    sharing: Sharing, groups: Indices, settings: EncodingSettings, rng: np.random.Generator
) -> Sharing:
    """Return the sharing with the same weights, under groups that hold the former ones whole."""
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
    """Return a function that scales weights like these to effective rows.

    The scaled `weights` sum to `(Σ w)² / Σ w²`, the number of equal rows that would give a mean as
    precise. The few heaviest are clipped first. Otherwise the keys without a heavy row would count
    for next to nothing.
    """
    n_clipped = min(MAX_CLIPPED_WEIGHTS, int(np.count_nonzero(weights)) // ROWS_PER_CLIPPED_WEIGHT)
    most = np.partition(weights, -1 - n_clipped)[-1 - n_clipped]
    shares = (weights / most).clip(max=1)
    factor = shares.sum() / np.square(shares).sum()
    return lambda any_weights: (any_weights / most).clip(max=1) * factor
