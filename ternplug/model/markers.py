"""The tools to make a host's model send a marker, such as -999, where it sends NaN.

We turn markers into missing values as we read a table. A host does not, so its model must test for
them. That multiplies the model's size with each column, so there is a limit.
"""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ternplug.data.columns import Markers
from ternplug.data.labels import label_of
from ternplug.data.schema import Column
from ternplug.model.conditions import Exceeds, Split
from ternplug.model.ensemble import Ensemble
from ternplug.model.importance import gain_shares
from ternplug.model.tuning import MARKER_COVER_SHARE, MARKER_SPLIT_CACHE_SIZE

INTEGER = re.compile("0|-?[1-9][0-9]*")  # An integer's label has this form.


class TooLargeError(Exception):
    """The model would outgrow its limit."""


class MarkedModel(NamedTuple):
    """A model that tests for markers. In the columns `left_out`, it takes them for real values."""

    ensemble: Ensemble
    left_out: Collection[int]


class Isolation(NamedTuple):
    """A split that gives a marker a branch of its own, between the lower and the higher numbers."""

    split: Split
    marker: float
    branch: int

    @property
    def shares(self) -> list[float]:
        """Each branch's part of the cover."""
        of_side = (1 - MARKER_COVER_SHARE) / (self.split.n_branches - 1)
        return [
            MARKER_COVER_SHARE if b == self.branch else of_side
            for b in range(self.split.n_branches)
        ]


def numbers_among(markers: Markers) -> dict[str | float, float]:
    """Return the markers that a numeric column can hold, each with its value in float32."""
    numbers = {}
    for marker in markers:
        with suppress(ValueError), np.errstate(over="ignore"):  # A word marks no number.
            numbers[marker] = float(np.float32(float(marker)))
    return {marker: number for marker, number in numbers.items() if not np.isnan(number)}


def labels_among(markers: Markers) -> list[str]:
    """Return the markers as the labels that a categorical column would hold."""
    return list(dict.fromkeys(str(label_of(marker)) for marker in markers))


def labels_in(column: Column, markers: Markers) -> list[str]:
    """Return the labels of the markers that one column can hold.

    A column that came as integers can hold only the integers that fit its type.
    """
    labels = labels_among(markers)
    if not (labels and column.integer_type and all(map(INTEGER.fullmatch, column.labels))):
        return labels
    limits = np.iinfo(column.integer_type)
    return [
        each for each in labels if INTEGER.fullmatch(each) and limits.min <= int(each) <= limits.max
    ]


def holds_for(condition: Exceeds, number: float) -> bool:
    """Return the outcome of a condition for one number, which may be NaN."""
    if np.isnan(number):
        return condition.if_missing
    return number > float(np.float32(condition.threshold))


@lru_cache(maxsize=MARKER_SPLIT_CACHE_SIZE)
def isolating(column: int, marker: float, if_missing: bool) -> Isolation:
    """Return the split with one threshold just below the marker and one on it.

    An infinite marker has numbers on only one side, and so needs only one threshold.
    """
    with np.errstate(over="ignore"):
        below = float(np.nextafter(np.float32(marker), np.float32(-np.inf)))
    thresholds = [below] * (marker > -np.inf) + [marker] * (marker < np.inf)
    split = Split.ladder(*(Exceeds(column, threshold, if_missing) for threshold in thresholds))
    return Isolation(split, marker, branch=int(marker > -np.inf))


def within_limit(
    ensemble: Ensemble, columns: Collection[int], mark: Callable[[frozenset[int]], Ensemble]
) -> MarkedModel:
    """Call `mark` to make the model test for the markers in as many of `columns` as fit.

    `mark` raises `TooLargeError` if the model would outgrow its limit, and is then given fewer
    columns. Those that had missing values in training are given up last, and the important ones
    last of all.
    """
    if not columns:
        return MarkedModel(ensemble, left_out=())
    had_missing = [column.had_missing for column in ensemble.schema.columns]
    shares = gain_shares(ensemble)
    ranked = sorted(columns, key=lambda at: (not had_missing[at], -shares[at], at))
    n_kept, n_with_missing = len(ranked), sum(had_missing[at] for at in ranked)
    while n_kept:
        with suppress(TooLargeError):
            return MarkedModel(mark(frozenset(ranked[:n_kept])), ranked[n_kept:])
        n_kept = n_with_missing if n_kept > n_with_missing else n_kept // 2
    return MarkedModel(ensemble, ranked)
