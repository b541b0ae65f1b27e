"""The export of an `Ensemble` as a native CatBoost model, by way of CatBoost's JSON."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from catboost import CatBoost

from ternplug.model.ensemble import Ensemble
from ternplug.model.trees import ObliviousTree
from ternplug.objectives.monitor import TrainingRecord
from ternplug_catboost.config.estimators import ESTIMATORS
from ternplug_catboost.exchange.export_features import ExportedFeatures
from ternplug_catboost.exchange.export_info import model_info
from ternplug_catboost.exchange.export_splits import SplitTranslator
from ternplug_catboost.exchange.export_trees import TreeWriter, add_idle_nodes, whole_trees
from ternplug_catboost.exchange.signatures import with_signed_tables

_Json = dict[str, Any]


def export(
    ensemble: Ensemble, record: TrainingRecord | None = None, *, signs_tables: bool = False
) -> CatBoost:
    """Return a fitted estimator of CatBoost's with the same margins.

    `signs_tables` lets the result be summed with other models, or continued. See `signatures`.
    """
    native = ESTIMATORS[ensemble.task]()
    model = _model(ensemble, record, signs_tables)
    # CatBoost reads JSON only from a file.
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        path.write_text(json.dumps(model, separators=(",", ":"), allow_nan=False))
        native.load_model(str(path), format="json")
    # CatBoost's parser may miss a number's last bit.
    if "oblivious_trees" in model:
        native.set_leaf_values(np.concatenate([t["leaf_values"] for t in model["oblivious_trees"]]))
    # The call fills `feature_importances_`.
    native.get_feature_importance(type="PredictionValuesChange")
    return native


def is_oblivious(ensemble: Ensemble) -> bool:
    """Return whether the model is exported as oblivious trees.

    A single leaf counts as oblivious, since CatBoost's SHAP crashes on a nested model with no
    split.
    """
    return all(isinstance(tree, ObliviousTree) or not tree.splits for tree in ensemble.trees)


def _model(ensemble: Ensemble, record: TrainingRecord | None, signs_tables: bool) -> _Json:
    trees, translate = whole_trees(ensemble), SplitTranslator()
    splits = [list(map(translate, tree.splits)) for tree in trees]
    if signs_tables:
        splits = with_signed_tables(splits, ensemble.schema)
    conditions = [c for tree in splits for split in tree for c in split.conditions]
    features = ExportedFeatures(ensemble.schema, conditions)
    writers = [
        TreeWriter(tree, own, features.split_index) for tree, own in zip(trees, splits, strict=True)
    ]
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
