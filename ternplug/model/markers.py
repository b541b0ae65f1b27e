"""What a host's model needs in order to send a marker, such as -999, where it sends NaN.

We turn markers into missing values as we read a table. A host does not, so its model must ask for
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
from ternplug.data.table import Column
from ternplug.model.conditions import Exceeds, Split
from ternplug.model.ensemble import Ensemble
from ternplug.model.importance import gain_shares

INTEGER = re.compile("0|-?[1-9][0-9]*")  # as a label
# A model may grow by this factor, and beyond that by what takes a few seconds to export.
GROWTH = 4
# The part of a cover that goes to a marker's branch. With none, it would have no SHAP values.
_MARKER_SHARE = 1e-6


class TooLargeError(Exception):
    """The model would outgrow its limit."""


class MarkedModel(NamedTuple):
    ensemble: Ensemble
    left_out: Collection[int]  # the columns in which it takes a marker for an ordinary value


class Isolation(NamedTuple):
    """A split that gives a marker a branch of its own, between the lower and the higher numbers."""

    split: Split
    marker: float
    branch: int

    @property
    def shares(self) -> list[float]:
        """Each branch's part of the cover."""
        of_side = (1 - _MARKER_SHARE) / (self.split.n_branches - 1)
        return [
            _MARKER_SHARE if b == self.branch else of_side for b in range(self.split.n_branches)
        ]


def numbers_among(markers: Markers) -> dict[str | float, float]:
    """The markers that a numeric column can hold, each with its value in float32."""
    numbers = {}
    for marker in markers:
        with suppress(ValueError), np.errstate(over="ignore"):  # a word marks no number
            numbers[marker] = float(np.float32(float(marker)))
    return {marker: number for marker, number in numbers.items() if not np.isnan(number)}


def labels_among(markers: Markers) -> list[str]:
    """The markers as a categorical column holds them."""
    return list(dict.fromkeys(str(label_of(marker)) for marker in markers))


def labels_in(column: Column, markers: Markers) -> list[str]:
    """Those that one column can hold: if it came as integers, the integers that fit its type."""
    labels = labels_among(markers)
    if not (labels and column.integer_type and all(map(INTEGER.fullmatch, column.labels))):
        return labels
    limits = np.iinfo(column.integer_type)
    return [
        each for each in labels if INTEGER.fullmatch(each) and limits.min <= int(each) <= limits.max
    ]


def holds_for(condition: Exceeds, number: float) -> bool:
    if np.isnan(number):
        return condition.if_missing
    return number > float(np.float32(condition.threshold))


@lru_cache(maxsize=1 << 12)
def isolating(column: int, marker: float, if_missing: bool) -> Isolation:
    """Thresholds just below the marker and on it. An infinite one has only one side."""
    with np.errstate(over="ignore"):
        below = float(np.nextafter(np.float32(marker), np.float32(-np.inf)))
    thresholds = [below] * (marker > -np.inf) + [marker] * (marker < np.inf)
    split = Split.ladder(*(Exceeds(column, threshold, if_missing) for threshold in thresholds))
    return Isolation(split, marker, int(marker > -np.inf))


def within_limit(
    ensemble: Ensemble, columns: Collection[int], mark: Callable[[frozenset[int]], Ensemble]
) -> MarkedModel:
    """Have `mark` teach the model the markers of all these columns or, if too large, of fewer.

    Those that had missing values in training are given up last, and the important ones last of all.
    """
    if not columns:
        return MarkedModel(ensemble, ())
    about, shares = ensemble.schema.columns, gain_shares(ensemble)
    ranked = sorted(columns, key=lambda at: (not about[at].had_missing, -shares[at], at))
    n_kept, n_with_missing = len(ranked), sum(about[at].had_missing for at in ranked)
    while n_kept:
        with suppress(TooLargeError):
            return MarkedModel(mark(frozenset(ranked[:n_kept])), ranked[n_kept:])
        n_kept = n_with_missing if n_kept > n_with_missing else n_kept // 2
    return MarkedModel(ensemble, ranked)
