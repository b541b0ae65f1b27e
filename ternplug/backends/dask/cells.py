"""A projection's statistics, computed from exact sums over its cells.

A *cell* holds the rows that have one key, lie in one fold, and either all read as new or all do
not. They all get the same bins. So the encoder is given just two rows for each cell, which together
have the cell's weight, mean and variance.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ternplug.arrays import Bins, Floats, Indices, Ints, Keys
from ternplug.backends.dask.partitions import Unit
from ternplug.backends.tuning import N_TYPICAL_ROWS, TARGET_HEADROOM
from ternplug.data.table import Table, Targets
from ternplug.encoding.dense_codes import row_of_each
from ternplug.encoding.encoder import fit_projection
from ternplug.encoding.features import Feature
from ternplug.encoding.guards import Guards
from ternplug.encoding.keyed_rows import KeyedRows, Sharing
from ternplug.encoding.schemes import OutOfFold
from ternplug.encoding.settings import EncodingSettings
from ternplug.encoding.statistics import Statistic, TargetOf
from ternplug.encoding.tuning import STATISTIC_FOLDS
from ternplug.model.conditions import Projection, mix_keys
from ternplug.support.caching import cached_property

_Array = TypeVar("_Array", bound=NDArray[Any])


class Tally(NamedTuple):
    """Exact sums over the rows of each cell.

    A cell's `parts` are its key in each column, and then `fold + N_FOLDS * is_new`. Its id is the
    hash of those parts, and the ids ascend.
    """

    ids: Keys  # (cells,)
    parts: Keys  # (columns + 1, cells)
    sums: Ints  # (summands, cells)

    @classmethod
    def of(cls, parts: list[Keys], summands: Iterable[tuple[Unit, Floats]]) -> Self:
        """Sum each summand by cell, in its unit. Each of `parts` has a value for each row."""
        ids, cells = np.unique(mix_keys(parts), return_inverse=True)
        some_row = row_of_each(cells, len(ids))
        sums = [unit.sum_by(cells, values, len(ids)) for unit, values in summands]
        return cls(ids, np.array([part[some_row] for part in parts]), np.array(sums))

    @classmethod
    def merged(cls, tallies: list[Self]) -> Self:
        """Return the tally of all the rows of these tallies."""
        every_id, parts, sums = (np.hstack(each) for each in zip(*tallies, strict=True))
        ids, cells = np.unique(every_id, return_inverse=True)
        totals = np.zeros((len(sums), len(ids)), np.int64)
        for total, partial_sums in zip(totals, sums, strict=True):
            np.add.at(total, cells, partial_sums)
        return cls(ids, parts[:, row_of_each(cells, len(ids))], totals)


def find_cells(ids: Keys, parts: list[Keys]) -> Ints:
    """Return the position of each row's cell among the ascending `ids`."""
    distinct, codes = np.unique(mix_keys(parts), return_inverse=True)
    return ids.searchsorted(distinct)[codes]


class _TargetUnits(NamedTuple):
    """The value that is subtracted from a target, and the units of its sums and of its squares."""

    centre: float
    sum_unit: Unit
    square_unit: Unit


@dataclass(frozen=True, eq=False)
class CellRecipe:
    """What is summed in each cell, and how its sums become bins.

    The recipe is sent to the workers, so `settings` and `table` hold none of the sample's rows.
    """

    settings: EncodingSettings
    table: Table
    count_unit: Unit
    weight_unit: Unit
    scales: Mapping[TargetOf, _TargetUnits]

    @classmethod
    def of(cls, settings: EncodingSettings, sample: Table, max_weight: float, n_rows: int) -> Self:
        """Return a recipe whose units suit the sample's targets, in a table of `n_rows`."""
        scales = {}
        for statistic in (*settings.statistics, *settings.combination_statistics):
            if statistic.target is not None and statistic.target_of is not None:
                centre = float(np.mean(statistic.target))
                reach = TARGET_HEADROOM * (float(np.abs(statistic.target - centre).max()) or 1.0)
                scales[statistic.target_of] = _TargetUnits(
                    centre=centre,
                    sum_unit=Unit.of(max_weight * reach, n_rows),
                    square_unit=Unit.of(max_weight * reach**2, n_rows),
                )
        no_rows = np.arange(0)
        return cls(
            settings=settings.take(no_rows),
            table=sample.take(no_rows),
            count_unit=Unit.of(1.0, n_rows),
            weight_unit=Unit.of(max_weight, n_rows),
            scales=scales,
        )

    def tally(self, parts: list[Keys], counts: Floats, weights: Floats, targets: Targets) -> Tally:
        """Sum the counts, the weights, and then each centred target and its square, by cell."""

        def summands() -> Iterable[tuple[Unit, Floats]]:
            yield self.count_unit, counts
            yield self.weight_unit, weights
            for target_of in self._targets(len(parts) - 1):
                centre, sum_unit, square_unit = self.scales[target_of]
                centred = target_of(targets) - centre
                yield sum_unit, weights * centred
                yield square_unit, weights * centred**2

        return Tally.of(parts, summands())

    def fit(self, projection: Projection, credit: tuple[float, ...], tally: Tally) -> "FittedCells":
        """Fit the projection's statistics on two rows for each cell of the whole table's tally."""
        counts = tally.sums[0] * self.count_unit.size
        weights = tally.sums[1] * self.weight_unit.size
        n_columns = len(projection.categorical)
        # A cell's two rows lie one standard deviation below its mean, and one above it.
        targets = {}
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

        keys, slots = tally.parts[:-1], np.tile(tally.parts[-1].astype(np.uint8), 2)
        columns = list(self.table.columns)
        for at, column_keys in zip(projection.categorical, keys, strict=True):
            distinct, codes = np.unique(self.table.categories(at).keys, return_index=True)
            found = np.tile(codes.astype(np.uint32)[pd.Index(distinct).get_indexer(column_keys)], 2)
            columns[at] = replace(self.table.categories(at), codes=found)
        table = Table(self.table.schema, tuple(columns), len(slots))
        sharing = _CellSharing(
            [OutOfFold(slots % STATISTIC_FOLDS)], np.tile(weights / 2, 2), counts=counts
        )
        guards = Guards(sharing, {projection.categorical[0]: slots >= STATISTIC_FOLDS})
        fitted = fit_projection(projection, credit, settings, table, guards)
        bins = [each.bins[0][: len(counts)].copy() for each in fitted]
        return FittedCells([each.feature for each in fitted], tally.ids, bins)

    def _statistics(self, n_columns: int) -> Sequence[Statistic]:
        return self.settings.statistics if n_columns == 1 else self.settings.combination_statistics

    def _targets(self, n_columns: int) -> list[TargetOf]:
        return [*dict.fromkeys(s.target_of for s in self._statistics(n_columns) if s.target_of)]


class FittedCells(NamedTuple):
    """A projection's features, and for each feature the bin of each cell in `ids`."""

    features: list[Feature]
    ids: Keys
    bins: list[Bins]


@dataclass(frozen=True, eq=False)
class _CellSharing(Sharing):
    """The `Sharing` of two rows for each cell. All the first rows come before all the second."""

    # Each cell stands for this many independent rows.
    counts: Floats = field(kw_only=True)

    def keyed(self, codes: Indices) -> KeyedRows:
        return _KeyedCells(codes, self)


class _KeyedCells(KeyedRows):
    """`KeyedRows` that answer for the table's real rows, and not for the two of each cell."""

    sharing: _CellSharing

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self._cell_codes, self.sharing.counts).round().astype(np.int64)

    def typical(self, values: _Array) -> _Array:
        ends = self.sharing.counts.cumsum()
        places = (np.arange(N_TYPICAL_ROWS) + 0.5) * (ends[-1] / N_TYPICAL_ROWS)
        return cast(_Array, values[ends.searchsorted(places)])

    def variances(self, centred: Floats) -> tuple[float, float]:
        weights = self.sharing.weights
        cells = KeyedRows(self._cell_codes, Sharing((), weights.reshape(2, -1).sum(axis=0)))
        _, between = cells.variances(centred.reshape(2, -1).mean(axis=0))
        return max(np.average(centred**2, weights=weights) - between, 0.0), between

    @property
    def _cell_codes(self) -> Indices:
        return self.codes[: len(self.codes) // 2]
