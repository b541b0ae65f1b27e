"""Models for which a matrix's absent entries were missing values, though they may have been zeros.

This happens after training on a container that hides what the entries were, and in a model that was
continued from a host's own. If the same rows came as a dense table, such a model would take their
zeros for numbers.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ternplug.data.columns import some_of
from ternplug.data.sparse import SparseCells, SparseNumbers
from ternplug.data.table import Categories, Table, Values
from ternplug.data.tuning import (
    LEFT_OUT_MIN_MISSING_SHARE,
    LEFT_OUT_MIN_ZERO_SHARE,
    LEFT_OUT_MIN_ZEROS,
)


def with_left_out_noted(table: Table, X: Any) -> Table:
    """Return the training table, with each column marked that had many gaps and never a zero."""
    schema = table.schema
    if not (isinstance(X, SparseCells) and math.isnan(X.absent)) or schema.zero_is_missing:
        return table
    if X.left_out == "zeros" and schema.absent_is_zero:  # The entries were read as zeros.
        return table

    def lacks_zeros(values: Values) -> bool:
        n_missing, n_zeros = _count_gaps_and_zeros(values, table.n_rows)
        return (
            n_zeros == 0 and LEFT_OUT_MIN_MISSING_SHARE * table.n_rows <= n_missing < table.n_rows
        )

    columns = zip(schema.columns, table.columns, strict=True)
    noted = (replace(column, lacks_zeros=lacks_zeros(values)) for column, values in columns)
    return replace(table, schema=replace(schema, columns=tuple(noted)))


def refuse_dense_zeros(table: Table) -> None:
    """Refuse rows that have zeros, and no gaps, just where training had gaps and no zeros."""
    counts = {
        column.name: _count_gaps_and_zeros(values, table.n_rows)
        for column, values in zip(table.schema.columns, table.columns, strict=True)
        if column.lacks_zeros
    }
    n_missing, n_zeros = np.sum([*counts.values()], axis=0)
    min_zeros = max(LEFT_OUT_MIN_ZERO_SHARE * table.n_rows * len(counts), LEFT_OUT_MIN_ZEROS)
    if not n_missing and n_zeros >= min_zeros:
        names = [name for name, (_, n_own) in counts.items() if n_own]
        raise ValueError(
            f"X has zeros in {some_of(names)}, where the model was trained on a matrix that left "
            "its zeros out, and so took them for missing values; give X as a sparse matrix or "
            "with NaN for those zeros, or train afresh on the scipy matrix itself"
        )


def _count_gaps_and_zeros(values: Values, n_rows: int) -> tuple[int, int]:
    if isinstance(values, Categories):
        return 0, 0
    if not isinstance(values, SparseNumbers):
        return int(np.isnan(values).sum()), int((values == 0).sum())
    n_missing, n_zeros = _count_gaps_and_zeros(values.values, n_rows)
    n_absent = n_rows - len(values.rows)
    n_missing += n_absent * math.isnan(values.absent)
    n_zeros += n_absent * (values.absent == 0)
    return n_missing, n_zeros
