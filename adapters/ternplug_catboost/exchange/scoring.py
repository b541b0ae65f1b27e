"""A native model's margins, predictions and SHAP values, as CatBoost gives them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoost, CatBoostClassifier, CatBoostRegressor, Pool

from ternplug.arrays import Floats
from ternplug.data.table import Categories, Table


def native_input(table: Table) -> pd.DataFrame:
    """Numbers in float32, and categories as text with "nan" for a missing one."""
    columns = [_text(c) if isinstance(c, Categories) else c for c in table.dense_columns()]
    names = [column.name for column in table.schema.columns]
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


def table_pool(table: Table, **columns: Any) -> Pool:
    categorical = [i for i, column in enumerate(table.schema.columns) if column.is_categorical]
    return Pool(native_input(table), cat_features=categorical, **columns)


def native_margins(native: CatBoost, table: Table) -> Floats:
    margins = CatBoost.predict(
        native, table_pool(table), "RawFormulaVal"
    )  # a ranker's takes no type
    return margins.reshape(table.n_rows, -1)


def native_staged_margins(
    native: CatBoost, table: Table, stages: Sequence[int]
) -> Iterator[Floats]:
    pool = table_pool(table)
    bias = np.atleast_1d(native.get_scale_and_bias()[1])
    margins, done = np.tile(bias, (table.n_rows, 1)), 0
    for stage in stages:
        if stage > done:  # an end of 0 would mean all trees
            more = CatBoost.predict(native, pool, "RawFormulaVal", done, stage)
            # CatBoost adds the bias to a range that starts at the first tree, and to no other.
            margins = more.reshape(margins.shape) + (margins if done else 0.0)
        done = stage
        yield margins


def native_predictions(native: CatBoost, table: Table) -> Floats | None:
    pool = table_pool(table)
    if isinstance(native, CatBoostClassifier):
        n_outputs = CatBoost.predict(native, pool, "RawFormulaVal").size // table.n_rows
        return native.predict_proba(pool)[:, -n_outputs:]
    # The base class predicts margins, whatever its loss.
    has_link = isinstance(native, CatBoostRegressor)
    return native.predict(pool).reshape(table.n_rows, -1) if has_link else None


def native_shap_values(native: CatBoost, table: Table) -> Floats:
    values = native.get_feature_importance(table_pool(table), type="ShapValues")
    return values.reshape(table.n_rows, -1, len(table.columns) + 1)


def _text(categories: Categories) -> pd.Categorical:
    seen = categories.labels[:-1]
    labels = seen if "nan" in seen else (*seen, "nan")
    codes = np.append(np.arange(len(seen)), labels.index("nan"))[categories.codes]
    # CatBoost reads the labels one by one, which is slow from pandas' own string type.
    return pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object))
