"""An ensemble as a CatBoost model, and CatBoost's own answers about it."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoost, CatBoostClassifier, CatBoostRegressor, Pool

from ternplug.arrays import Floats
from ternplug.data.table import Categories, Table
from ternplug.model.ensemble import Ensemble
from ternplug.model.trees import ObliviousTree
from ternplug.objectives.monitor import Record
from ternplug_catboost.config import ESTIMATORS
from ternplug_catboost.export_features import Features
from ternplug_catboost.export_info import model_info
from ternplug_catboost.export_splits import SplitTranslator
from ternplug_catboost.export_trees import TreeWriter, add_idle_nodes, whole_trees
from ternplug_catboost.signatures import with_signed_tables

_Json = dict[str, Any]


def export(
    ensemble: Ensemble, record: Record | None = None, *, signs_tables: bool = False
) -> CatBoost:
    """A fitted estimator with the same margins. See `signatures` for `signs_tables`."""
    native = ESTIMATORS[ensemble.task]()
    model = _model(ensemble, record, signs_tables)
    with TemporaryDirectory() as folder:  # CatBoost reads JSON only from a file
        path = Path(folder, "model.json")
        path.write_text(json.dumps(model, separators=(",", ":"), allow_nan=False))
        native.load_model(str(path), format="json")
    if "oblivious_trees" in model:  # CatBoost's parser may miss a number's last bit
        native.set_leaf_values(np.concatenate([t["leaf_values"] for t in model["oblivious_trees"]]))
    native.get_feature_importance(type="PredictionValuesChange")  # fills `feature_importances_`
    return native


def is_oblivious(ensemble: Ensemble) -> bool:
    """A single leaf counts as such: CatBoost's SHAP crashes on a nested model with no split."""
    return all(isinstance(tree, ObliviousTree) or not tree.splits for tree in ensemble.trees)


def native_input(table: Table) -> pd.DataFrame:
    """Numbers in float32, and categories as text with "nan" for a missing one."""
    columns = [_text(c) if isinstance(c, Categories) else c for c in table.dense_columns()]
    names = [column.name for column in table.schema.columns]
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


def native_margins(native: CatBoost, table: Table) -> Floats:
    margins = CatBoost.predict(native, _pool(table), "RawFormulaVal")  # a ranker's takes no type
    return margins.reshape(table.n_rows, -1)


def native_predictions(native: CatBoost, table: Table) -> Floats | None:
    pool = _pool(table)
    if isinstance(native, CatBoostClassifier):
        n_outputs = native_margins(native, table).shape[1]
        return native.predict_proba(pool)[:, -n_outputs:]
    # The base class predicts margins, whatever its loss.
    has_link = isinstance(native, CatBoostRegressor)
    return native.predict(pool).reshape(table.n_rows, -1) if has_link else None


def native_shap_values(native: CatBoost, table: Table) -> Floats:
    values = native.get_feature_importance(_pool(table), type="ShapValues")
    return values.reshape(table.n_rows, -1, len(table.columns) + 1)


def _text(categories: Categories) -> pd.Categorical:
    seen = categories.labels[:-1]
    labels = seen if "nan" in seen else (*seen, "nan")
    codes = np.append(np.arange(len(seen)), labels.index("nan"))[categories.codes]
    # CatBoost reads the labels one by one, which is slow from pandas' own string type.
    return pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object))


def _pool(table: Table) -> Pool:
    categorical = [i for i, column in enumerate(table.schema.columns) if column.is_categorical]
    return Pool(native_input(table), cat_features=categorical)


def _model(ensemble: Ensemble, record: Record | None, signs_tables: bool) -> _Json:
    trees, translate = whole_trees(ensemble), SplitTranslator()
    splits = [list(map(translate, tree.splits)) for tree in trees]
    if signs_tables:
        splits = with_signed_tables(splits, ensemble.schema)
    conditions = [c for tree in splits for split in tree for c in split.conditions]
    features = Features(ensemble.schema, conditions)
    writers = [TreeWriter(*pair, features.split_index) for pair in zip(trees, splits, strict=True)]
    model: _Json = {
        "model_info": model_info(ensemble, record),
        "features_info": features.info,
        "scale_and_bias": [1, [0] * ensemble.n_outputs],
    }
    if is_oblivious(ensemble):
        model["oblivious_trees"] = [writer.oblivious() for writer in writers]
    else:
        model["trees"] = [writer.nested() for writer in writers]
        if signs_tables:
            asked = {features.split_index[condition] for condition in conditions}
            add_idle_nodes(model["trees"], sorted(set(features.split_index.values()) - asked))
    if features.tables:
        model["ctr_data"] = features.tables
    return model
