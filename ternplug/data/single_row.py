"""Reading one row, as a service does for each request.

Column by column, pandas and Arrow would spend many times longer setting up than the predictor
spends on the whole row. The result is the same as theirs.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ternplug.data.columns import to_float32
from ternplug.data.labels import label_of
from ternplug.data.schema import Schema
from ternplug.data.table import Categories, Table
from ternplug.data.tuning import SINGLE_ROW_CACHE_SIZE

_NUMBER_TYPES = frozenset({float, int, bool, type(None), np.float64, np.float32, np.int64})
_LABEL_TYPES = _NUMBER_TYPES | {str}


def read_single_row(cells: Sequence[Any], schema: Schema) -> tuple[Table, bool] | None:
    """Return the row and whether it misses a value, or None if a cell needs the general reader."""
    if markers := set(map(label_of, schema.markers)):
        cells = [None if label_of(cell) in markers else cell for cell in cells]
    numbers: list[Any] = []
    labels: list[str | None] = []
    for cell, column in zip(cells, schema.columns, strict=True):
        if not column.is_categorical and type(cell) in _NUMBER_TYPES:
            numbers.append(cell)
        elif column.is_categorical and type(cell) in _LABEL_TYPES:
            label = label_of(cell)
            if label and column.spellings.meant_by(label, is_number=type(cell) is not str):
                return None
            labels.append(label)
        else:
            return None

    block = to_float32(np.array(numbers, np.float64)[:, None], schema.markers)
    numeric = iter(block)
    categorical = (_category(label, schema.key_function) for label in labels)
    columns = [next(categorical if c.is_categorical else numeric) for c in schema.columns]
    return Table(schema, tuple(columns), n_rows=1), None in labels or bool(np.isnan(block).any())


@lru_cache(maxsize=SINGLE_ROW_CACHE_SIZE)
def _category(label: str | None, key_function: str) -> Categories:
    return Categories.constant(label, n_rows=1, key_function=key_function)
