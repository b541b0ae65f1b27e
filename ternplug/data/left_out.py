"""Models for which a matrix's absent entries were missing values, though they may have been zeros.

That is so after training on a container that hides which they were, and in a model that was
continued from a host's own. Such a model would take the same rows' dense zeros for numbers.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ternplug.data.columns import some_of
from ternplug.data.sparse import SparseCells, SparseNumbers
from ternplug.data.table import Categories, Table, Values

_MANY_GAPS = 0.2  # of a column's training rows
_MANY_ZEROS, _FEWEST_ZEROS = 0.1, 2  # a share of the cells in such columns, and a count


def with_left_out_noted(table: Table, X: Any) -> Table:
    """Return the training table, with each column marked that had many gaps and never a zero."""
    schema = table.schema
    if not (isinstance(X, SparseCells) and math.isnan(X.absent)) or schema.zero_is_missing:
        return table
    if X.left_out == "zeros" and schema.absent_is_zero:  # They were read as zeros.
        return table

    def lacks_zeros(values: Values) -> bool:
        n_missing, n_zeros = _count_gaps_and_zeros(values, table.n_rows)
        return n_zeros == 0 and _MANY_GAPS * table.n_rows <= n_missing < table.n_rows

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
    if not n_missing and n_zeros >= max(_MANY_ZEROS * table.n_rows * len(counts), _FEWEST_ZEROS):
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
    return n_missing + n_absent * math.isnan(values.absent), n_zeros + n_absent * (
        values.absent == 0
    )
