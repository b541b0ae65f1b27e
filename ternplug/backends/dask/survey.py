"""What a sample lacks of the whole table: the unusual rows, and the counts."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.sizeof import sizeof

from ternplug.arrays import Floats, Ints
from ternplug.backends.dask.partitions import Partitions, Place, Unit
from ternplug.data.frames import with_labels_first
from ternplug.data.table import Categories, Dataset, Table


def find_extremes(rows: Partitions, has_classes: bool) -> Ints:
    """Return the positions of the rows that a sample must not miss.

    They are the first row of each class, and the rows with each column's least, largest and first
    missing value. With these in the sample, a host sees all that it must refuse or make room for.
    """
    found = rows.cluster.reduce(_most_extreme, rows.map(partial(_extremes, has_classes)))
    return np.unique(rows.cluster.result(found)["position"])


def with_whole_counts(sample: Dataset, rows: Partitions) -> Dataset:
    """Return the sample with all the categories of the whole table, and the table's counts."""
    table, cluster = sample.table, rows.cluster
    counted = cluster.result(cluster.reduce(_add_counts, rows.map(_count_labels)))
    columns, described = list(table.columns), list(table.schema.columns)
    for at, (counts, n_missing) in counted.items():
        known = described[at].labels
        labels = (*known, *counts.index.difference(pd.Index(known, dtype=object)))
        whole = np.append(counts.reindex(labels, fill_value=0).to_numpy(np.int64), n_missing)
        values = with_labels_first(labels, table.categories(at), table.schema.key_function)
        columns[at] = replace(values, whole_counts=whole)
        has_missing = described[at].had_missing or whole[values.keys == values.missing_key].any()
        described[at] = replace(described[at], labels=labels, had_missing=bool(has_missing))
    schema = replace(table.schema, columns=tuple(described))
    return replace(sample, table=Table(schema, tuple(columns), table.n_rows))


def weigh_classes(sample: Dataset, rows: Partitions, n_classes: int) -> Floats:
    """Return the total weight of each class in the whole table."""
    unit = Unit.of(sample.targets.weights.max(), rows.n_rows)
    sums = rows.cluster.gather(rows.map(partial(_weigh_classes, unit, n_classes)))
    return unit.size * np.sum(sums, axis=0)


def checksum(_: Place, rows: Dataset) -> int:
    """Return a checksum, which shows whether a partition that was computed again is the same."""
    result = 0
    for values in _arrays(rows):
        result = zlib.crc32(np.ascontiguousarray(values).data, result)
    return result


def _extremes(has_classes: bool, place: Place, rows: Dataset) -> pd.DataFrame:
    """Return a partition's most extreme row of each `kind`, with its `position` and `score`.

    The lower the score, the more extreme the row. Numeric column `n` has the kinds `3n`, `3n + 1`
    and `3n + 2`, for a missing, the least and the largest value. The targets and the weights count
    as further columns. Class `k` has the kind `-1 - k`, and prefers a row with a weight.
    """
    targets, table = rows.targets, rows.table
    columns = [
        table.numbers(at) for at, c in enumerate(table.schema.columns) if not c.is_categorical
    ]
    found = []
    for number, values in enumerate([*columns, *np.atleast_2d(targets.values.T), targets.weights]):
        least, most = values.argmin(), values.argmax()
        if np.isnan(values[least]):  # Both searches have stopped at the first NaN.
            found.append((3 * number, 0.0, least))
            least, most = (np.fmin(sign * values, np.inf).argmin() for sign in (1, -1))
        found += [(3 * number + 1, values[least], least), (3 * number + 2, -values[most], most)]
    for score, is_among in enumerate((targets.weights > 0, targets.weights == 0)):
        firsts = pd.Series(targets.values if has_classes else 0.0, range(len(is_among)))
        found += [(-1 - k, score, at) for at, k in firsts[is_among].drop_duplicates().items()]
    frame = pd.DataFrame(found, columns=["kind", "score", "position"])
    return frame.assign(position=frame["position"] + place.first_row)


def _most_extreme(found: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(found).sort_values(["score", "position"]).drop_duplicates("kind")


def _count_labels(_: Place, rows: Dataset) -> dict[int, tuple[pd.Series, int]]:
    """Return, by column, the number of rows with each label and the number with none."""
    counted = {}
    for at, values in enumerate(rows.table.columns):
        if isinstance(values, Categories):
            counts, labels = values.counts(), pd.Index(values.labels[:-1], dtype=object)
            counted[at] = pd.Series(counts[:-1], labels)[counts[:-1] > 0], int(counts[-1])
    return counted


def _add_counts(found: list[dict[int, tuple[pd.Series, int]]]) -> dict[int, tuple[pd.Series, int]]:
    return {
        at: (
            pd.concat([each[at][0] for each in found]).groupby(level=0).sum(),
            sum(each[at][1] for each in found),
        )
        for at in found[0]
    }


def _weigh_classes(unit: Unit, n_classes: int, _: Place, rows: Dataset) -> Ints:
    return unit.sum_by(rows.targets.values.astype(np.int64), rows.targets.weights, n_classes)


def _arrays(rows: Dataset) -> Iterator[Any]:
    for values in rows.table.columns:
        if isinstance(values, Categories):
            yield from (values.codes, values.keys)
        else:
            yield values if isinstance(values, np.ndarray) else values.values
    yield from (rows.targets.values, rows.targets.weights)
    if rows.baseline is not None:
        yield rows.baseline


@sizeof.register(Dataset)
def _size_of_dataset(rows: Dataset) -> int:
    return sum(values.nbytes for values in _arrays(rows))
