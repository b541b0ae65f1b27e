"""An ensemble as a native XGBoost model, in which each ternary node is two nested binary ones."""

import copy
import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import xgboost

import ternplug
from ternplug.data.schema import Schema
from ternplug.model.binary import LoweredSplit
from ternplug.model.conditions import Split
from ternplug.model.ensemble import Ensemble
from ternplug.model.lowering import ValueTest, by_intervals
from ternplug.objectives.monitor import TrainingRecord
from ternplug_xgboost.config.estimators import new_estimator
from ternplug_xgboost.exchange import records
from ternplug_xgboost.exchange.codebook import Codebook
from ternplug_xgboost.exchange.documents import (
    NOTES_ATTRIBUTE,
    encode,
    learner_document,
    start_margin,
)
from ternplug_xgboost.exchange.export_splits import CategoryLowering
from ternplug_xgboost.exchange.export_trees import binary_tree_document
from ternplug_xgboost.internals import Document, set_evals_result
from ternplug_xgboost.losses.built_in import base_score_of


def export(ensemble: Ensemble, record: TrainingRecord | None = None) -> xgboost.XGBModel:
    """Return a fitted XGBoost estimator with the ensemble's margins and the record of training."""
    ensemble = with_scalar_leaves(ensemble)
    record = record or TrainingRecord()
    parameters = records.estimator_parameters(ensemble)
    schema, marker = ensemble.schema, float(parameters.get("missing", np.nan))
    # XGBoost would apply its marker to the codes of categories, and to the parts of dates.
    if (schema.has_categories and 0 <= marker < np.inf) or (
        schema.has_dates and np.isfinite(marker)
    ):
        del parameters["missing"]
    estimator = new_estimator(ensemble.task, parameters)
    estimator.load_model(encode(_learner(ensemble)))
    _configure(estimator.get_booster(), ensemble, parameters.get("nthread"))
    estimator.get_booster().set_attr(**_attributes(ensemble, record))
    if record.history:
        set_evals_result(estimator, copy.deepcopy(record.history))
    return estimator


def with_scalar_leaves(ensemble: Ensemble) -> Ensemble:
    """Return the ensemble with a tree for each output.

    XGBoost's own vector leaves take no categories and give no SHAP values.
    """
    return ensemble.by_output() if ensemble.trees_per_stage < ensemble.n_outputs else ensemble


def _configure(booster: xgboost.Booster, ensemble: Ensemble, nthread: Any) -> None:
    """Give the booster the parameters and the metrics that the model was trained with."""
    parameters = records.training_parameters(ensemble)
    metrics = [("eval_metric", name) for name in parameters.pop("eval_metric")]
    # The fit has warned of any parameter that XGBoost does not use, so XGBoost need not.
    parameters |= {"nthread": nthread, "validate_parameters": False}
    booster.set_param([*parameters.items(), *metrics])


def _attributes(ensemble: Ensemble, record: TrainingRecord) -> dict[str, str]:
    """Return the attributes for the exported booster.

    An estimator predicts only up to its best iteration, so that is left out unless it is the last.
    """
    attributes = records.attributes_of(ensemble, record)
    if attributes.get("best_iteration") in (None, str(ensemble.n_stages - 1)):
        return attributes
    return {name: text for name, text in attributes.items() if name not in records.BEST_ATTRIBUTES}


def _learner(ensemble: Ensemble) -> Document:
    """Return the ensemble as a model in XGBoost's format."""
    schema, objective = ensemble.schema, ensemble.host_settings["objective"]
    base_score = base_score_of(objective["name"], ensemble.bias)
    # What float32 and the link lose of the bias goes into the first stage's leaves.
    remainder = ensemble.bias - start_margin(objective, base_score)
    lowered, codebooks = _lower_splits(ensemble)
    trees = [
        binary_tree_document(
            tree,
            lowered,
            shift=remainder[index] if index < len(remainder) else 0.0,
            n_features=len(schema.columns),
        )
        for index, tree in enumerate(ensemble.trees)
    ]
    learner = learner_document(objective, base_score, len(schema.columns), trees)
    learner["attributes"] = {NOTES_ATTRIBUTE: json.dumps(_notes(ensemble, codebooks), default=str)}
    if schema.is_named:
        learner["feature_names"] = records.exported_names(ensemble)
    if schema.is_named or codebooks:
        learner["feature_types"] = ["c" if c.is_categorical else "float" for c in schema.columns]
    if codebooks:
        learner["gradient_booster"]["model"]["cats"] = _recoder(schema, codebooks)
    return learner


def _lower_splits(
    ensemble: Ensemble,
) -> tuple[dict[Split, LoweredSplit[ValueTest]], dict[int, Codebook]]:
    """Return each split as binary nodes, and the codebook of each categorical column."""
    for index, tree in enumerate(ensemble.trees):
        is_in_turn = tree.first_output == index % ensemble.n_outputs
        if tree.values.shape[1] > 1 or not is_in_turn:
            raise ValueError("XGBoost's export takes one tree per output in turn")
    splits_of = defaultdict(set)
    for split in ensemble.splits():
        if len(split.columns) > 1:
            raise ValueError("XGBoost cannot hold a split that reads a combination of columns")
        splits_of[split.columns[0]].add(split)

    schema = ensemble.schema
    codebooks: dict[int, Codebook] = {}
    lowered: dict[Split, LoweredSplit[ValueTest]] = {}
    for index, column in enumerate(schema.columns):
        if column.is_categorical:
            lower = CategoryLowering(schema, index, splits_of[index])
            codebooks[index] = lower.codebook
            lowered |= {split: lower(split) for split in splits_of[index]}
        else:
            lowered |= {split: by_intervals(split, schema) for split in splits_of[index]}
    return lowered, codebooks


def _recoder(schema: Schema, codebooks: Mapping[int, Codebook]) -> Document:
    """Return the tables by which XGBoost matches a frame's categories to the model's by name."""
    no_names = {"offsets": np.empty(0, np.int32), "values": np.empty(0, np.int8)}
    encodings, orders = zip(
        *(
            codebooks[column].encoding() if column in codebooks else (no_names, np.empty(0, int))
            for column in range(len(schema.columns))
        ),
        strict=True,
    )
    return {
        "enc": list(encodings),
        "feature_segments": np.cumsum([0, *map(len, orders)], dtype=np.int32),
        "sorted_idx": np.concatenate(orders).astype(np.int32),
    }


def _notes(ensemble: Ensemble, codebooks: Mapping[int, Codebook]) -> dict[str, Any]:
    """Return the facts about the model that XGBoost's format has no place for."""
    pairs = zip(records.exported_names(ensemble), ensemble.schema.columns, strict=True)
    return {
        "made_by": f"ternplug {ternplug.__version__}",
        "has_offset": ensemble.has_offset,
        "sorts_quantiles": bool(ensemble.quantiles),
        "zero_is_missing": ensemble.schema.zero_is_missing,
        "classes": None if ensemble.classes is None else ensemble.classes.tolist(),
        "original_names": {name: column.name for name, column in pairs if name != column.name},
        "unseen_codes": {str(column): book.unseen_code for column, book in codebooks.items()},
    }
