"""How many unseen categories training gives reason to expect, and whether new rows exceed that."""

from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.special import bdtrc

from ternplug.arrays import Indices
from ternplug.data.table import Categories, Column, Dataset, Schema, Table

_MIN_EXCESS = 0.1  # of the rows, beyond the expected share
_MIN_EXPECTED = 0.02  # so that a stray category among a few rows is no surprise
_MAX_CHANCE = 1e-3


def with_expectations(train: Dataset, earlier: Schema | None) -> Schema:
    """The table's schema, with what its rows, and those of a model that it continues, have seen."""
    columns = list(train.table.schema.columns)
    for index, values in enumerate(train.table.columns):
        before = earlier.columns[index] if earlier and index < len(earlier.columns) else None
        is_unknown = before is not None and before.unseen_share is None
        if not isinstance(values, Categories) or columns[index].is_ignored or is_unknown:
            continue
        known = () if before is None else before.seen_labels
        absent = compress(columns[index].labels, values.counts() == 0)
        columns[index] = replace(
            columns[index],
            unused_labels=tuple(label for label in absent if label not in known),
            unseen_share=_lone_share(values, train.groups),
        )
    return replace(train.table.schema, columns=tuple(columns))


def _lone_share(values: Categories, groups: Indices | None) -> float:
    """The share of rows whose category no other row, or no other group, has (Good and Turing)."""
    counts = values.counts()
    is_lone = counts == 1
    if groups is not None and values.whole_counts is None:
        some_group = np.zeros(len(counts), groups.dtype)
        some_group[values.codes] = groups
        is_lone = np.bincount(values.codes, groups != some_group[values.codes], len(counts)) == 0
    return float(counts[:-1][is_lone[:-1]].sum() / counts.sum())


def describe_surprises(table: Table) -> list[str]:
    """A phrase for each column in which far more rows are unseen than expected."""
    phrases = []
    for column, values in zip(table.schema.columns, table.columns, strict=True):
        if isinstance(values, Categories) and column.unseen_share is not None:
            n_unseen, expected = _count_unseen(column, values), column.unseen_share
            if _is_surprise(n_unseen, table.n_rows, expected):
                share = n_unseen / table.n_rows
                phrases.append(f"{column.name!r} ({share:.0%} of rows, expected {expected:.0%})")
    return phrases


def _count_unseen(column: Column, values: Categories) -> int:
    is_seen = np.fromiter(map(column.seen_labels.__contains__, values.labels), np.bool_)
    return int(values.counts()[~is_seen & (values.keys != values.missing_key)].sum())


def _is_surprise(n_unseen: int, n_rows: int, expected: float) -> bool:
    """Twice the expected share, or halfway from it to all rows, and not by chance."""
    excess = max(_MIN_EXCESS, min(expected, (1 - expected) / 2))
    if n_unseen <= (expected + excess) * n_rows:
        return False
    return bool(bdtrc(n_unseen - 1, n_rows, max(expected, _MIN_EXPECTED)) < _MAX_CHANCE)
