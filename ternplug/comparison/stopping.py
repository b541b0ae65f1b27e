"""Which rows of a fold's training part decide when to stop."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import model_selection

from ternplug.arrays import Ints
from ternplug.comparison.sample import Sample

STOP_SHARE = 0.15  # of each training part
MIN_TRAINING_ROWS = 10


def split_off_stop(sample: Sample, rest: Ints, seed: int, is_in_order: bool) -> tuple[Ints, Ints]:
    """The rows to train on and those to stop on. `is_in_order` says that they follow time."""
    n_classes = 0 if sample.classes is None else len(sample.classes)
    if len(rest) < max(MIN_TRAINING_ROWS, n_classes / STOP_SHARE):
        raise ValueError(f"{len(rest)} training rows in a fold are too few to compare on")
    if sample.groups is not None and len(np.unique(sample.groups[rest])) < 2:
        raise ValueError("a fold trains on one group, and early stopping needs another")
    if sample.time is not None:
        train, stop = _split_off_latest(sample.time, rest)
    elif is_in_order:
        train, stop = _split_off_last(sample, sample.in_order(rest))
    elif sample.groups is not None:
        splitter = model_selection.GroupShuffleSplit(1, test_size=STOP_SHARE, random_state=seed)
        train, stop = (rest[at] for at in next(splitter.split(rest, groups=sample.groups[rest])))
    else:
        sample.require_classes(rest, 2, "a fold's training part")
        strata = sample.targets.values[rest] if n_classes else None
        train, stop = model_selection.train_test_split(
            rest, test_size=STOP_SHARE, stratify=strata, random_state=seed
        )
    sample.require_classes(train, 1, "a fold's training part")
    return train, stop


def _split_off_latest(time: NDArray[Any], rest: Ints) -> tuple[Ints, Ints]:
    rest = rest[np.argsort(time[rest], kind="stable")]
    starts = np.unique(time[rest], return_index=True)[1][1:]
    if not len(starts):
        raise ValueError("a fold's training rows have one time, and early stopping needs a later")
    cut = starts[np.abs(starts - (1 - STOP_SHARE) * len(rest)).argmin()]
    return rest[:cut], rest[cut:]


def _split_off_last(sample: Sample, rest: Ints) -> tuple[Ints, Ints]:
    """The last rows, or the groups that begin last."""
    units = rest if sample.groups is None else sample.groups[rest]
    in_order = pd.unique(units)
    stops = np.isin(units, in_order[-math.ceil(STOP_SHARE * len(in_order)) :])
    if sample.classes is not None:
        # No host can be stopped on a class that it never saw, so a late one's first row trains.
        labels = sample.targets.values[rest]
        classes, firsts = np.unique(labels, return_index=True)
        stops &= ~np.isin(units, units[firsts[~np.isin(classes, labels[~stops])]])
        if not stops.any():
            raise ValueError("a fold's latest rows are of new classes, so none is left to stop on")
    return rest[~stops], rest[stops]
