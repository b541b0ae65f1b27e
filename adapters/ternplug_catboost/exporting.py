"""An ensemble as a CatBoost model, and CatBoost's own answers about it."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoost, CatBoostClassifier, CatBoostRegressor, Pool
from numpy.typing import NDArray

from ternplug.arrays import Floats
from ternplug.data.table import Categories, Table
from ternplug.model.ensemble import Ensemble
from ternplug.objectives.monitor import Record
from ternplug_catboost.export_features import Features
from ternplug_catboost.export_splits import SplitTranslator
from ternplug_catboost.export_trees import TreeWriter, whole_trees
from ternplug_catboost.losses import parse_description
from ternplug_catboost.parameters import MAIN_NAME

_Json = dict[str, Any]

# Each load of the model would print a warning for every parameter that only Python understands.
_KEPT = ("iterations", "learning_rate", "depth", "l2_leaf_reg", "random_seed")
_LABEL_TYPES = {bool: "Boolean", int: "Integer", float: "Float"}
# The built-in loss that predicts as a link does, with one output and with several.
_LOSSES = {
    "identity": ("RMSE", "MultiRMSE"),
    "exp": ("Poisson", "Poisson"),
    "logistic": ("Logloss", "MultiClassOneVsAll"),
    "softmax": ("MultiClass", "MultiClass"),
}


def export(ensemble: Ensemble, record: Record | None = None) -> CatBoost:
    """A fitted estimator with the same margins."""
    native = CatBoostRegressor() if ensemble.classes is None else CatBoostClassifier()
    with TemporaryDirectory() as folder:  # CatBoost reads JSON only from a file
        path = Path(folder, "model.json")
        path.write_text(json.dumps(_model(ensemble), separators=(",", ":"), allow_nan=False))
        native.load_model(str(path), format="json")
    native.get_feature_importance(type="PredictionValuesChange")  # fills `feature_importances_`
    return native


def save_native(native: CatBoost, path: Path) -> None:
    native.save_model(str(path), format="json" if path.suffix.lower() == ".json" else "cbm")


def native_input(table: Table) -> pd.DataFrame:
    """Numbers in float32, and categories as text with "nan" for a missing one."""
    columns = [_text(c) if isinstance(c, Categories) else c for c in table.columns]
    names = [column.name for column in table.schema.columns]
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


def native_margins(native: CatBoost, table: Table) -> Floats:
    margins = native.predict(_pool(table), prediction_type="RawFormulaVal")
    return margins.reshape(table.n_rows, -1)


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


def _model(ensemble: Ensemble) -> _Json:
    trees, translate = whole_trees(ensemble), SplitTranslator()
    splits = [list(map(translate, tree.splits)) for tree in trees]
    features = Features(ensemble.schema, (c for tree in splits for s in tree for c in s.conditions))
    writers = [TreeWriter(*pair, features.split_index) for pair in zip(trees, splits, strict=True)]
    model: _Json = {
        "model_info": _model_info(ensemble),
        "features_info": features.info,
        "scale_and_bias": [1, [0] * ensemble.n_outputs],
    }
    # A single leaf is of both kinds, and CatBoost's SHAP crashes on a nested model with no split.
    if all(tree.children is None or not tree.splits for tree in trees):
        model["oblivious_trees"] = [writer.oblivious() for writer in writers]
    else:
        model["trees"] = [writer.nested() for writer in writers]
    if features.tables:
        model["ctr_data"] = features.tables
    return model


def _model_info(ensemble: Ensemble) -> dict[str, str]:
    """Each entry is JSON text: given an object, CatBoost would round its numbers."""
    info = {"params": _params(ensemble), "output_options": {}}
    if ensemble.classes is not None:
        info["class_params"] = _class_params(ensemble.classes)
    return {key: json.dumps(value) for key, value in info.items()}


def _params(ensemble: Ensemble) -> _Json:
    """The least that lets `get_params`, `get_all_params` and shap's explainer work."""
    given = ensemble.host_settings.get("parameters", {})
    kept = {MAIN_NAME[name]: given[name] for name in given if MAIN_NAME.get(name) in _KEPT}
    loss = _loss(ensemble)
    loss_type, loss_parameters = parse_description(loss)
    levels = [sum(len(split.conditions) for split in tree.splits) for tree in ensemble.trees]
    boosting = {name: kept[name] for name in ("iterations", "learning_rate") if name in kept}
    return {
        "flat_params": kept | {"loss_function": loss},
        "loss_function": {"type": loss_type, "params": loss_parameters},
        "boosting_options": boosting | {"boosting_type": "Plain", "od_config": {"type": "None"}},
        "tree_learner_options": {"depth": max(levels, default=0)},
    }


def _loss(ensemble: Ensemble) -> str:
    """CatBoost picks the link by the loss's name, so a user's own loss takes a built-in one's."""
    loss = ensemble.host_settings.get("loss_function", "")
    if loss and not loss.startswith("PythonUserDefined"):
        return loss
    return _LOSSES[ensemble.link][ensemble.n_outputs > 1]


def _class_params(classes: NDArray[Any]) -> _Json:
    labels = classes.tolist()
    label_type = _LABEL_TYPES.get(type(labels[0]), "String")
    return {
        "class_label_type": label_type,
        "class_names": list(map(str, classes)) if label_type == "String" else labels,
        "class_to_label": list(range(len(labels))),
        "classes_count": 0,
    }
