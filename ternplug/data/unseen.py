"""The share of unseen categories to expect in new rows, and the test of whether they exceed it."""

from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.stats import betabinom

from ternplug.arrays import Indices
from ternplug.data.schema import Column, Schema
from ternplug.data.table import Categories, Dataset, Table
from ternplug.data.tuning import UNSEEN_MAX_P_VALUE, UNSEEN_MIN_EXCESS_SHARE


def with_unseen_shares(train: Dataset, earlier: Schema | None) -> Schema:
    """Return the table's schema, with each column's unused labels and expected unseen share.

    `earlier` is the schema of a model that is being continued. The labels that its rows had count
    as seen.
    """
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
        has_all_rows = values.whole_counts is None
        columns[index] = replace(
            columns[index],
            unused_labels=tuple(label for label in absent if label not in known),
            unseen_share=_singleton_share(values, train.groups),
            unseen_basis=n_groups if n_groups and has_all_rows else int(counts.sum()),
        )
    return replace(train.table.schema, columns=tuple(columns))


def _singleton_share(values: Categories, groups: Indices | None) -> float:
    """Return the share of rows whose category no other row, or no other group, has.

    This is the Good-Turing estimate of the chance that a new row's category is unseen.
    """
    counts = values.counts()
    is_singleton = counts == 1
    if groups is not None and values.whole_counts is None:
        some_group = np.zeros(len(counts), groups.dtype)
        some_group[values.codes] = groups
        is_in_other_group = groups != some_group[values.codes]
        is_singleton = np.bincount(values.codes, is_in_other_group, minlength=len(counts)) == 0
    return float(counts[:-1][is_singleton[:-1]].sum() / counts.sum())


def describe_excess_unseen(table: Table) -> list[str]:
    """Return a phrase for each column in which far more rows are unseen than expected."""
    phrases = []
    for column, values in zip(table.schema.columns, table.columns, strict=True):
        if isinstance(values, Categories) and column.unseen_share is not None:
            n_unseen, expected = _count_unseen(column, values), column.unseen_share
            if has_excess_unseen(column, n_unseen, table.n_rows):
                share = n_unseen / table.n_rows
                phrases.append(f"{column.name!r} ({share:.0%} of rows, expected {expected:.0%})")
    return phrases


def _count_unseen(column: Column, values: Categories) -> int:
    is_seen = np.fromiter(map(column.seen_labels.__contains__, values.labels), np.bool_)
    return int(values.counts()[~is_seen & (values.keys != values.missing_key)].sum())


def has_excess_unseen(column: Column, n_unseen: int, n_rows: int) -> bool:
    """Return whether far more rows have an unseen category than the column expects.

    Far more is twice the expected share, or halfway from it to all rows, and beyond chance.
    """
    expected, basis = column.unseen_share, column.unseen_basis
    if expected is None or n_unseen < 2:
        return False
    excess = max(UNSEEN_MIN_EXCESS_SHARE, min(expected, (1 - expected) / 2))
    if n_unseen <= (expected + excess) * n_rows:
        return False
    # The expected share is itself an estimate, which is rougher if training saw few rows.
    n_singletons = expected * basis
    p_value = betabinom.sf(n_unseen - 1, n_rows, n_singletons + 1, basis - n_singletons + 1)
    return bool(p_value < UNSEEN_MAX_P_VALUE)
