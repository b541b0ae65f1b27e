"""How many unseen categories training gives reason to expect, and whether new rows exceed that."""

from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.stats import betabinom

from ternplug.arrays import Indices
from ternplug.data.table import Categories, Column, Dataset, Schema, Table

_MIN_EXCESS = 0.01  # of the rows, beyond the expected share
_MAX_CHANCE = 1e-4


def with_expectations(train: Dataset, earlier: Schema | None) -> Schema:
    """The table's schema, with what its rows, and those of a model that it continues, have seen."""
    columns = list(train.table.schema.columns)
    n_groups = None if train.groups is None else int(np.count_nonzero(np.bincount(train.groups)))
    for index, values in enumerate(train.table.columns):
        before = earlier.columns[index] if earlier and index < len(earlier.columns) else None
        is_unknown = before is not None and before.unseen_share is None
        if not isinstance(values, Categories) or columns[index].is_ignored or is_unknown:
            continue
        known = () if before is None else before.seen_labels
        counts = values.counts()
        absent = compress(columns[index].labels, counts == 0)
        columns[index] = replace(
            columns[index],
            unused_labels=tuple(label for label in absent if label not in known),
            unseen_share=_lone_share(values, train.groups),
            unseen_basis=n_groups
            if n_groups and values.whole_counts is None
            else int(counts.sum()),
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
            if is_surprise(column, n_unseen, table.n_rows):
                share = n_unseen / table.n_rows
                phrases.append(f"{column.name!r} ({share:.0%} of rows, expected {expected:.0%})")
    return phrases


def _count_unseen(column: Column, values: Categories) -> int:
    is_seen = np.fromiter(map(column.seen_labels.__contains__, values.labels), np.bool_)
    return int(values.counts()[~is_seen & (values.keys != values.missing_key)].sum())


def is_surprise(column: Column, n_unseen: int, n_rows: int) -> bool:
    """Twice the expected share, or halfway from it to all rows, and not by chance."""
    expected, basis = column.unseen_share, column.unseen_basis
    if expected is None or n_unseen < 2:
        return False
    excess = max(_MIN_EXCESS, min(expected, (1 - expected) / 2))
    if n_unseen <= (expected + excess) * n_rows:
        return False
    # The expected share is itself an estimate, and the rougher the less training saw.
    n_lone = expected * basis
    return bool(betabinom.sf(n_unseen - 1, n_rows, n_lone + 1, basis - n_lone + 1) < _MAX_CHANCE)
