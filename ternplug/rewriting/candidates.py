"""The candidate features on which a binary split can be cut a second time.

Each is derived from the split's own feature: its value, its key's count, or whether it is missing.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from ternplug.arrays import Bins
from ternplug.encoding.features import ColumnFeature, NumericFeature
from ternplug.model.conditions import Condition, Exceeds, IsIn, Lookup, LookupExceeds, Projection
from ternplug.rewriting.encoded_table import EncodedTable, count_keys
from ternplug.rewriting.tuning import RARE_KEY_COUNTS

_RARE_COUNTS = np.array(RARE_KEY_COUNTS)
_LARGEST = np.finfo(np.float32).max


@dataclass(frozen=True, eq=False)
class CandidateFeature:
    """Each row's bin on an ordered scale. The condition `above(b)` holds beyond bin `b`."""

    bins: Bins
    n_bins: int
    above: Callable[[int], Condition]


class CandidateFeatures:
    """The candidate features of one set of rows, each binned when it is first asked for."""

    def __init__(self, encoded: EncodedTable, features: Iterable[ColumnFeature]) -> None:
        self._encoded = encoded
        self._numeric = {f.column: f for f in features if isinstance(f, NumericFeature)}
        self._number, self._statistic = cache(self._bin_number), cache(self._bin_statistic)
        self._count, self._missing = cache(self._bin_count), cache(self._bin_missing)

    def for_condition(self, condition: Condition) -> list[CandidateFeature]:
        """Return the features that can add a second condition to this one.

        They give another threshold on the same value, or set apart its missing or rare values.
        """
        if isinstance(condition, Exceeds):
            if condition.column not in self._numeric:
                return []
            return [self._number(condition.column, condition.if_missing)]
        if isinstance(condition, IsIn):
            return self._of_keys(Projection(condition.columns))
        return [self._statistic(condition.lookup), *self._of_keys(condition.lookup.projection)]

    def _of_keys(self, projection: Projection) -> list[CandidateFeature]:
        """Return the features that set apart a projection's rare keys and its missing values."""
        missing = self._missing(projection.columns[0]) if len(projection.columns) == 1 else None
        return [feature for feature in (self._count(projection), missing) if feature is not None]

    def _bin_number(self, column: int, if_missing: bool) -> CandidateFeature:
        """Bin a numeric column. Missing values get their own bin, at the model's end for them."""
        feature = self._numeric[column]
        values = self._encoded.table.numbers(column)
        # A border outside the numbers would send later, more extreme ones along with the missing.
        borders = feature.borders[feature.borders >= np.fmin.reduce(values)]
        borders = borders[borders < np.fmax.reduce(values)]
        borders = np.union1d(borders, [_LARGEST if if_missing else -_LARGEST])
        feature = replace(feature, borders=borders, missing="high" if if_missing else "low")
        return CandidateFeature(
            bins=feature.bins(self._encoded.table),
            n_bins=len(borders) + 1,
            above=lambda cut: Exceeds(column, float(borders[cut]), if_missing),
        )

    def _bin_statistic(self, lookup: Lookup) -> CandidateFeature:
        bins = self._encoded.bins(lookup)
        return CandidateFeature(bins, len(lookup.edges) + 1, partial(LookupExceeds, lookup))

    def _bin_count(self, projection: Projection) -> CandidateFeature | None:
        """Bin the rows by how often their key occurs, or return None if no key is rare."""
        keys, codes, counts = count_keys(projection, self._encoded.table)
        if counts.min() > _RARE_COUNTS[-1]:
            return None
        bins = _RARE_COUNTS.searchsorted(counts).astype(np.uint16)
        lookup = Lookup(
            projection,
            keys,
            bins,
            unseen_bin=0,
            name="count",
            edges=_RARE_COUNTS.astype(np.float64),
        )
        # A new row is not in its key's count, so these rows must leave themselves out too.
        self._encoded.set_bins(lookup, _RARE_COUNTS.searchsorted(counts - 1)[codes])
        return self._bin_statistic(lookup)

    def _bin_missing(self, column: int) -> CandidateFeature | None:
        """Bin the rows by whether their category is missing, or return None if none is."""
        condition = IsIn(column, (self._encoded.table.categories(column).missing_key,))
        is_missing = self._encoded.holds(condition)
        if not is_missing.any():
            return None
        return CandidateFeature(is_missing.view(np.uint8), n_bins=2, above=lambda _: condition)
