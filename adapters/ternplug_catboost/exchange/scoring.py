"""A native model's margins, predictions and SHAP values, as CatBoost gives them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoost, CatBoostClassifier, CatBoostRegressor, Pool

from ternplug.arrays import Floats
from ternplug.data.table import Categories, Table


def native_input(table: Table) -> pd.DataFrame:
    """Return the table as a frame of float32 and text, with "nan" for a missing category."""
    columns = [_text(c) if isinstance(c, Categories) else c for c in table.dense_columns()]
    names = [column.name for column in table.schema.columns]
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


def table_pool(table: Table, **columns: Any) -> Pool:
    """Return the table as a `Pool`. `columns` are further arguments for it, such as `label`."""
    categorical = [i for i, column in enumerate(table.schema.columns) if column.is_categorical]
    return Pool(native_input(table), cat_features=categorical, **columns)


def native_margins(native: CatBoost, table: Table) -> Floats:
    """Return the margins `(rows, outputs)`."""
    # The base class's method is called, since a ranker's `predict` takes no type.
    margins = CatBoost.predict(native, table_pool(table), "RawFormulaVal")
    return margins.reshape(table.n_rows, -1)


def native_staged_margins(
    native: CatBoost, table: Table, stages: Sequence[int]
) -> Iterator[Floats]:
    """Yield the margins `(rows, outputs)` after each of the ascending numbers of `stages`."""
    pool = table_pool(table)
    bias = np.atleast_1d(native.get_scale_and_bias()[1])
    margins, done = np.tile(bias, (table.n_rows, 1)), 0
    for stage in stages:
        if stage > done:  # An end of 0 would mean all the trees.
            more = CatBoost.predict(
                native, pool, "RawFormulaVal", ntree_start=done, ntree_end=stage
            )
            # CatBoost adds the bias to a range that starts at the first tree, and to no other.
            margins = more.reshape(margins.shape) + (margins if done else 0.0)
        done = stage
        yield margins


def native_predictions(native: CatBoost, table: Table) -> Floats | None:
    """Return the predictions `(rows, outputs)` of a classifier or a regressor, or else None.

    A classifier gives probabilities. With one output, that is the second class's alone.
    """
    pool = table_pool(table)
    if isinstance(native, CatBoostClassifier):
        n_outputs = CatBoost.predict(native, pool, "RawFormulaVal").size // table.n_rows
        return native.predict_proba(pool)[:, -n_outputs:]
    # The base class predicts margins, whatever its loss.
    has_link = isinstance(native, CatBoostRegressor)
    return native.predict(pool).reshape(table.n_rows, -1) if has_link else None


def native_shap_values(native: CatBoost, table: Table) -> Floats:
    """Return the SHAP values `(rows, outputs, columns + 1)`, with the expected margin last."""
    values = native.get_feature_importance(table_pool(table), type="ShapValues")
    return values.reshape(table.n_rows, -1, len(table.columns) + 1)


def _text(categories: Categories) -> pd.Categorical:
    seen = categories.labels[:-1]
    labels = seen if "nan" in seen else (*seen, "nan")
    codes = np.append(np.arange(len(seen)), labels.index("nan"))[categories.codes]
    # CatBoost reads the labels one by one, which is slow from pandas' own string type.
    return pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object))
