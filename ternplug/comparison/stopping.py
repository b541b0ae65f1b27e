"""Which rows of a fold's training part decide when to stop."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import model_selection

from ternplug.arrays import Indices, Ints
from ternplug.comparison.sample import ComparedRows
from ternplug.comparison.tuning import (
    EARLY_STOPPING_SHARE,
    GROUPS_TO_STOP_ON_SHARE,
    MIN_FOLD_TRAINING_ROWS,
)
from ternplug.data.holdout import cut_between_times, forms_panel


def split_off_stop(
    sample: ComparedRows, rest: Ints, seed: int, is_in_order: bool
) -> tuple[Ints, Ints]:
    """Divide a fold's training part, `rest`, into the rows to train on and those to stop on.

    `is_in_order` says that the order of the rows is that of time.
    """
    n_classes = 0 if sample.classes is None else len(sample.classes)
    if len(rest) < max(MIN_FOLD_TRAINING_ROWS, n_classes / EARLY_STOPPING_SHARE):
        raise ValueError(f"{len(rest)} training rows in a fold are too few to compare on")
    if sample.groups is not None and len(np.unique(sample.groups[rest])) < 2:
        raise ValueError("a fold trains on one group, and early stopping needs another")
    if sample.time is not None:
        train, stop = _split_off_latest(sample.time, rest)
        if sample.groups is not None:
            train, stop = _with_groups_apart(sample.groups, train, stop, seed)
    elif is_in_order:
        train, stop = _split_off_last(sample, sample.in_order(rest))
    elif sample.groups is not None:
        splitter = model_selection.GroupShuffleSplit(
            n_splits=1, test_size=EARLY_STOPPING_SHARE, random_state=seed
        )
        train, stop = (rest[at] for at in next(splitter.split(rest, groups=sample.groups[rest])))
    else:
        sample.require_classes(rest, least=2, where="a fold's training part")
        strata = sample.targets.values[rest] if n_classes else None
        train, stop = model_selection.train_test_split(
            rest, test_size=EARLY_STOPPING_SHARE, stratify=strata, random_state=seed
        )
    sample.require_classes(train, least=1, where="a fold's training part")
    return train, stop


def _split_off_latest(time: NDArray[Any], rest: Ints) -> tuple[Ints, Ints]:
    """Stop on the rows with the latest times, and keep rows of equal time together."""
    rest = rest[np.argsort(time[rest], kind="stable")]
    cut = _cut(time[rest], math.ceil((1 - EARLY_STOPPING_SHARE) * len(rest) - 0.5))
    return rest[:cut], rest[cut:]


def _with_groups_apart(groups: Indices, train: Ints, stop: Ints, seed: int) -> tuple[Ints, Ints]:
    """Stop only on groups that are not trained on. If few are new, others give up their past."""
    if np.isin(groups[stop], groups[train]).mean() > 1 - GROUPS_TO_STOP_ON_SHARE:
        known = np.random.default_rng(seed).permutation(np.intersect1d(groups[train], groups[stop]))
        given_up = known[: math.ceil(GROUPS_TO_STOP_ON_SHARE * len(known))]
        train = train[~np.isin(groups[train], given_up)]
    if not len(train):
        raise ValueError("a fold trains on one group, and early stopping needs another")
    return train, stop[~np.isin(groups[stop], groups[train])]


def _cut(times: NDArray[Any], wanted: int, is_panel: bool = False) -> int:
    """Return the position near `wanted` at which the sorted times change."""
    if (cut := cut_between_times(times, wanted, is_panel)) is None:
        raise ValueError("a fold's training rows have one time, and early stopping needs a later")
    return cut


def _split_off_last(sample: ComparedRows, rest: Ints) -> tuple[Ints, Ints]:
    """Stop on the last rows or, if there are groups, on the groups that begin last."""
    groups = None if sample.groups is None else sample.groups[rest]
    units = rest if groups is None else groups
    begins = np.sort(np.unique(units, return_index=True)[1])
    cut = len(begins) - math.ceil(EARLY_STOPPING_SHARE * len(begins))
    if (time := sample.time_at(rest)) is not None:
        cut = _cut(time[begins], cut, is_panel=forms_panel(groups, time))
    stops = np.isin(units, units[begins[cut:]])
    if sample.classes is not None:
        # No host can stop on a class that it never saw, so a late class's first row is trained on.
        labels = sample.targets.values[rest]
        classes, firsts = np.unique(labels, return_index=True)
        stops &= ~np.isin(units, units[firsts[~np.isin(classes, labels[~stops])]])
        if not stops.any():
            raise ValueError("a fold's latest rows are of new classes, so none is left to stop on")
    return rest[~stops], rest[stops]
