"""The division of a combination's importance among its columns."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from ternplug.arrays import Floats, Mask
from ternplug.data.table import Table
from ternplug.encoding.dense_codes import dense_codes
from ternplug.encoding.keyed_rows import KeyedRows, Sharing, standardise
from ternplug.encoding.tuning import CREDIT_SAMPLE_ROWS
from ternplug.model.conditions import Projection

Columns = tuple[int, ...]


def share_credit(
    combinations: Sequence[Columns], table: Table, target: Floats | Mask | None, sharing: Sharing
) -> dict[Columns, tuple[float, ...]]:
    """Return each column's share in the importance of each combination.

    A share is proportional to the variance that the column explains alone, plus the variance that
    the combination loses without it.
    """
    if target is None or not combinations:
        return {}
    rows = np.flatnonzero(sharing.weights)
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), CREDIT_SAMPLE_ROWS), dtype=int)]
    groups = None if sharing.groups is None else sharing.groups[rows]
    sample = table.take(rows, only={column for columns in combinations for column in columns})
    in_sample = Sharing(permutations=(), weights=sharing.weights[rows], groups=groups)
    centred = standardise(target[rows], in_sample.weights)[0]

    @cache
    def explained(columns: Columns) -> float:
        codes = dense_codes(Projection(columns).keys(sample))
        return KeyedRows(codes, in_sample).share_between(centred)

    def shares(columns: Columns) -> tuple[float, ...]:
        without = [explained(tuple(c for c in columns if c != each)) for each in columns]
        alone = np.array([explained((each,)) for each in columns])
        claims = alone + (explained(columns) - np.array(without)).clip(min=0)
        return tuple((claims / claims.sum()).tolist())

    return {columns: shares(columns) for columns in combinations}
