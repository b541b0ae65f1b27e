"""How much of what a combination tells is owed to each of its columns."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from ternplug.arrays import Floats, Mask
from ternplug.data.table import Table
from ternplug.encoding.keyed_rows import KeyedRows, Sharing
from ternplug.encoding.statistics import standardise
from ternplug.model.conditions import Projection

_MAX_ROWS = 10_000

Columns = tuple[int, ...]


def share_credit(
    combinations: Sequence[Columns], table: Table, target: Floats | Mask | None, sharing: Sharing
) -> dict[Columns, tuple[float, ...]]:
    """A column claims the variance that it explains alone, and that which is lost without it."""
    if target is None or not combinations:
        return {}
    rows = np.flatnonzero(sharing.weights)
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MAX_ROWS), dtype=int)]
    groups = None if sharing.groups is None else sharing.groups[rows]
    sample, in_sample = table.take(rows), Sharing((), sharing.weights[rows], groups)
    centred = standardise(target[rows], in_sample.weights)[0]

    @cache
    def explained(columns: Columns) -> float:
        codes = pd.factorize(Projection(columns).keys(sample))[0].astype(np.uint32)
        return KeyedRows(codes, in_sample).share_between(centred)

    def shares(columns: Columns) -> tuple[float, ...]:
        without = [explained(tuple(c for c in columns if c != each)) for each in columns]
        alone = np.array([explained((each,)) for each in columns])
        claims = alone + (explained(columns) - np.array(without)).clip(min=0)
        return tuple((claims / claims.sum()).tolist())

    return {columns: shares(columns) for columns in combinations}
