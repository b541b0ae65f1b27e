"""A projection's statistics, from a tally of its cells.

A cell is the rows with one key, in one fold, that all read as new or all do not. They all get the
same bins. So the encoder is given two rows for each cell, which have its weight, mean and variance.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ternplug.arrays import Bins, Floats, Indices, Ints, Keys
from ternplug.backends.dask.partitions import Unit
from ternplug.data.table import Table, Targets
from ternplug.encoding.encoder import fit_projection
from ternplug.encoding.features import Feature
from ternplug.encoding.guards import Guards
from ternplug.encoding.keyed_rows import KeyedRows, Sharing
from ternplug.encoding.schemes import N_FOLDS, OutOfFold
from ternplug.encoding.settings import EncodingSettings
from ternplug.encoding.statistics import Statistic, TargetOf
from ternplug.model.conditions import Projection, mix_keys
from ternplug.support.caching import cached_property

_Array = TypeVar("_Array", bound=NDArray[Any])

_TYPICAL_ROWS = 20_000
_HEADROOM = 4.0  # over the sample's largest value


class Tally(NamedTuple):
    ids: Keys  # of the cells, ascending
    parts: Keys  # (columns + 1, cells): each column's key, then `fold + N_FOLDS * is_new`
    sums: Ints  # (summands, cells)

    @classmethod
    def of(cls, parts: list[Keys], summands: Iterable[tuple[Unit, Floats]]) -> Self:
        cells, ids = pd.factorize(mix_keys(parts), sort=True)
        some_row = _some_row(cells, len(ids))
        sums = [unit.sum_by(cells, values, len(ids)) for unit, values in summands]
        return cls(ids, np.array([part[some_row] for part in parts]), np.array(sums))

    @classmethod
    def merged(cls, tallies: list[Self]) -> Self:
        every_id, parts, sums = (np.hstack(each) for each in zip(*tallies, strict=True))
        cells, ids = pd.factorize(every_id, sort=True)
        totals = np.zeros((len(sums), len(ids)), np.int64)
        for total, own in zip(totals, sums, strict=True):
            np.add.at(total, cells, own)
        return cls(ids, parts[:, _some_row(cells, len(ids))], totals)


def find_cells(ids: Keys, parts: list[Keys]) -> Ints:
    """Each row's cell."""
    codes, distinct = pd.factorize(mix_keys(parts), sort=True)
    return ids.searchsorted(distinct)[codes]


class _TargetUnits(NamedTuple):
    centre: float
    of_sums: Unit
    of_squares: Unit


@dataclass(frozen=True, eq=False)
class CellRecipe:
    """What is summed in each cell, and how its sums become bins."""

    settings: EncodingSettings  # without the sample's targets
    table: Table  # without its rows
    of_counts: Unit
    of_weights: Unit
    scales: Mapping[TargetOf, _TargetUnits]

    @classmethod
    def of(cls, settings: EncodingSettings, sample: Table, most_weight: float, n_rows: int) -> Self:
        scales = {}
        for statistic in (*settings.statistics, *settings.combination_statistics):
            if statistic.target is not None and statistic.target_of is not None:
                centre = float(np.mean(statistic.target))
                reach = _HEADROOM * (float(np.abs(statistic.target - centre).max()) or 1.0)
                units = (Unit.of(most_weight * reach**power, n_rows) for power in (1, 2))
                scales[statistic.target_of] = _TargetUnits(centre, *units)
        nothing, units = np.arange(0), (Unit.of(most, n_rows) for most in (1.0, most_weight))
        return cls(settings.take(nothing), sample.take(nothing), next(units), next(units), scales)

    def tally(self, parts: list[Keys], counts: Floats, weights: Floats, targets: Targets) -> Tally:
        def summands() -> Iterable[tuple[Unit, Floats]]:
            yield from ((self.of_counts, counts), (self.of_weights, weights))
            for target_of in self._targets(len(parts) - 1):
                centre, of_sums, of_squares = self.scales[target_of]
                centred = target_of(targets) - centre
                yield from ((of_sums, weights * centred), (of_squares, weights * centred**2))

        return Tally.of(parts, summands())

    def fit(self, projection: Projection, credit: tuple[float, ...], tally: Tally) -> "FittedCells":
        counts, weights = tally.sums[0] * self.of_counts.size, tally.sums[1] * self.of_weights.size
        targets, n_columns = {}, len(projection.categorical)
        for number, target_of in enumerate(self._targets(n_columns), start=1):
            centre, *units = self.scales[target_of]
            sums = tally.sums[2 * number : 2 * number + 2] * [[unit.size] for unit in units]
            mean, square = np.divide(sums, weights, out=np.zeros_like(sums), where=weights > 0)
            deviation = np.sqrt((square - mean**2).clip(min=0))
            targets[target_of] = centre + np.append(mean - deviation, mean + deviation)
        statistics = tuple(
            each
            if each.target_of is None
            else replace(cast(Any, each), target=targets[each.target_of])
            for each in self._statistics(n_columns)
        )
        settings = replace(self.settings, statistics=statistics, combination_statistics=statistics)

        *keys, slots = np.tile(tally.parts, 2)
        columns = list(self.table.columns)
        for at, own in zip(projection.categorical, keys, strict=True):
            distinct, codes = np.unique(self.table.categories(at).keys, return_index=True)
            found = codes[distinct.searchsorted(own)].astype(np.uint32)
            columns[at] = replace(self.table.categories(at), codes=found)
        table = Table(self.table.schema, tuple(columns), len(slots))
        sharing = _CellSharing([OutOfFold(slots % N_FOLDS)], np.tile(weights / 2, 2), counts=counts)
        guards = Guards(sharing, {projection.categorical[0]: slots >= N_FOLDS})
        fitted = fit_projection(projection, credit, settings, table, guards)
        bins = [each.bins[0][: len(counts)].copy() for each in fitted]
        return FittedCells([each.feature for each in fitted], tally.ids, bins)

    def _statistics(self, n_columns: int) -> Sequence[Statistic]:
        return self.settings.statistics if n_columns == 1 else self.settings.combination_statistics

    def _targets(self, n_columns: int) -> list[TargetOf]:
        return [*dict.fromkeys(s.target_of for s in self._statistics(n_columns) if s.target_of)]


class FittedCells(NamedTuple):
    features: list[Feature]
    ids: Keys
    bins: list[Bins]  # for each feature, of each cell


@dataclass(frozen=True, eq=False)
class _CellSharing(Sharing):
    """Two rows for each cell: all the first, and then all the second."""

    counts: Floats = field(kw_only=True)  # the independent rows of each cell

    def keyed(self, codes: Indices) -> KeyedRows:
        return _KeyedCells(codes, self)


class _KeyedCells(KeyedRows):
    sharing: _CellSharing

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self._of_cells, self.sharing.counts).round().astype(np.int64)

    def typical(self, values: _Array) -> _Array:
        ends = self.sharing.counts.cumsum()
        places = (np.arange(_TYPICAL_ROWS) + 0.5) * (ends[-1] / _TYPICAL_ROWS)
        return cast(_Array, values[ends.searchsorted(places)])

    def variances(self, centred: Floats) -> tuple[float, float]:
        weights = self.sharing.weights
        cells = KeyedRows(self._of_cells, Sharing((), weights.reshape(2, -1).sum(axis=0)))
        _, between = cells.variances(centred.reshape(2, -1).mean(axis=0))
        return max(np.average(centred**2, weights=weights) - between, 0.0), between

    @property
    def _of_cells(self) -> Indices:
        return self.codes[: len(self.codes) // 2]


def _some_row(cells: Ints, n_cells: int) -> Ints:
    rows = np.empty(n_cells, np.int64)
    rows[cells] = np.arange(len(cells))
    return rows
