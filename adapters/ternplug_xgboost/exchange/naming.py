"""The two spellings of a MultiIndex's column names.

The column `("pay", 5)` is "('pay', 5)" to ternplug and "pay 5" to XGBoost.
"""

from dataclasses import replace
from typing import Any

import pandas as pd

from ternplug.data.sparse import SparseCells, with_names
from ternplug.host import RawRows
from ternplug.model.ensemble import Ensemble
from ternplug_xgboost.exchange.records import column_names_of


def joined_names(X: Any) -> dict[str, str]:
    """Return XGBoost's name for each of ours, if the table's columns have several levels."""
    if not (isinstance(X, pd.DataFrame) and isinstance(X.columns, pd.MultiIndex)):
        return {}
    return {str(levels): " ".join(map(str, levels)) for levels in X.columns}


def named_for(ensemble: Ensemble | None, rows: RawRows) -> RawRows:
    """Return the rows under the model's spelling of their columns' names, if they had the other."""
    if ensemble is None or not isinstance(rows.X, pd.DataFrame | SparseCells):
        return rows
    ours = column_names_of(ensemble)
    other = joined_names(rows.X) or {theirs: name for name, theirs in ours.items()}
    if not other:
        return rows
    known = {column.name for column in ensemble.schema.columns}
    names = [str(name) for name in rows.X.columns]
    spelt = [other[n] if n not in known and other.get(n) in known else n for n in names]
    return rows if spelt == names else replace(rows, X=with_names(rows.X, spelt))
