"""A trained CatBoost model as an `Ensemble` with the same margins.

The model is read from its JSON form, which writes every number at full precision.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from catboost import CatBoost, CatBoostError, CatBoostRanker
from numpy.typing import NDArray

from ternplug.errors import UnsupportedConfigError
from ternplug.model.ensemble import Ensemble, Link
from ternplug_catboost.config.estimators import ESTIMATORS, HOST_NAME
from ternplug_catboost.exchange.export_info import RESERVED_KEYS, THRESHOLD_KEY
from ternplug_catboost.exchange.exporting import export
from ternplug_catboost.exchange.import_features import (
    MEAN_TYPES,
    Json,
    read_conditions,
    read_schema,
)
from ternplug_catboost.exchange.import_trees import read_trees
from ternplug_catboost.exchange.saving import saved_bytes
from ternplug_catboost.losses.built_in import link_of, task_of_loss

_CBM_MAGIC = b"CBM1"
_MULTI_TARGET_LOSSES = (
    "MultiRMSE",
    "MultiRMSEWithMissingValues",
    "SurvivalAft",
    "MultiLogloss",
    "MultiCrossEntropy",
)
_CLASSIFIER_LOSSES = ("Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll")


def import_model(native: Any) -> Ensemble:
    """Read a fitted `CatBoost`, `CatBoostClassifier`, `CatBoostRegressor` or `CatBoostRanker`."""
    if not native.is_fitted():
        raise ValueError(f"this {type(native).__name__} is not fitted; fit it or load a model")
    _refuse_unreadable(native)
    return _read(json.loads(saved_bytes(native, "json")), native)


def load_native(path: Path) -> Any:
    """Return the classifier, regressor or ranker in a .cbm or .json file."""
    # `save_model("model.json")` writes a .cbm file unless told otherwise, so the name is no guide.
    with path.open("rb") as file:
        model_format = "cbm" if file.read(len(_CBM_MAGIC)) == _CBM_MAGIC else "json"
    try:
        model = CatBoost().load_model(str(path), format=model_format)
    except CatBoostError as error:
        raise ValueError(f"{path} is not a CatBoost model that can be loaded: {error}") from None
    # CatBoost takes any JSON at all for an empty model.
    if not model.feature_names_:
        raise ValueError(f"{path} is not a CatBoost model: it describes no features")
    if model_format == "json":
        document = json.loads(path.read_bytes())
        if _has_mean_tables(document):
            # CatBoost writes fractional sums to such tables but reads only integers, and so
            # predicts wrongly.
            return export(_read(document, model))
    task = "classification" if len(model.classes_) else task_of_loss(_loss(model)["type"])
    return ESTIMATORS[task or "regression"]().load_model(str(path), format=model_format)


def _has_mean_tables(document: Json) -> bool:
    return any(ctr["ctr_type"] in MEAN_TYPES for ctr in document["features_info"].get("ctrs", ()))


def _read(document: Json, native: Any) -> Ensemble:
    loss = _loss(native)
    _refuse_shared_tables(document, loss["type"])
    trees = read_trees(document, read_conditions(document), native.learning_rate_ or 1.0)
    bias = np.array(document["scale_and_bias"][1] or [0.0], np.float64)
    n_outputs = trees[0].values.shape[1] if trees else len(bias)
    entries, options = dict(native.get_metadata()), _metadata(native, "params")
    return Ensemble(
        schema=read_schema(document["features_info"]),
        trees=trees,
        bias=np.broadcast_to(bias, n_outputs).copy(),
        link=_link(native, n_outputs),
        host=HOST_NAME,
        host_settings={
            "loss_function": _describe(loss),
            "parameters": options.get("flat_params") or {},
            "options": options if "tree_learner_options" in options else {},
            "output_options": _metadata(native, "output_options"),
            "metadata": {key: entries[key] for key in sorted(entries.keys() - RESERVED_KEYS)},
        },
        classes=_classes(native),
        class_threshold=float(entries.get(THRESHOLD_KEY, 0.5)),
        has_offset=_metadata(native, "ternplug").get("has_offset"),
    )


def _link(native: Any, n_outputs: int) -> Link:
    loss = _loss(native)["type"]
    if isinstance(native, CatBoostRanker) or task_of_loss(loss) == "ranking":
        return "ranking"
    by_classes: Link = "logistic" if n_outputs == 1 else "softmax"
    return link_of(loss) or ("identity" if _classes(native) is None else by_classes)


def _metadata(native: Any, name: str) -> Json:
    return json.loads(native.get_metadata().get(name, "") or "{}")


def _loss(native: Any) -> Json:
    """Return the loss's type and parameters.

    A sum of models may name no loss, and then its number of classes decides.
    """
    if loss := _metadata(native, "params").get("loss_function"):
        return loss
    n_classes = len(native.classes_)
    return {"type": "MultiClass" if n_classes > 2 else "Logloss" if n_classes else "RMSE"}


def _describe(loss: Json) -> str:
    """Return the loss as text, such as "Quantile:alpha=0.1"."""
    given = (loss.get("params") or {}).items()
    arguments = ";".join(f"{name}={value}" for name, value in given if name != "__params_key_order")
    return f"{loss['type']}:{arguments}" if arguments else loss["type"]


def _classes(native: Any) -> NDArray[Any] | None:
    labels = np.asarray(native.classes_)
    if link_of(_loss(native)["type"]) == "multilabel":
        return None
    if not len(labels):
        return np.arange(2) if _loss(native)["type"] in _CLASSIFIER_LOSSES else None
    # Classes that were declared but had no training rows have no margin either.
    trained = np.array(_metadata(native, "class_params").get("class_to_label", ()), np.intp)
    return labels[trained] if 1 < len(trained) < len(labels) else labels


def _refuse_unreadable(native: Any) -> None:
    for kind, positions in (
        ("text", native.get_text_feature_indices()),
        ("embedding", native.get_embedding_feature_indices()),
    ):
        if positions:
            names = ", ".join(repr(native.feature_names_[position]) for position in positions)
            raise UnsupportedConfigError(
                f"ternplug cannot read a model with {kind}_features ({names}); "
                "turn them into numeric or categorical columns and train it again"
            )


def _refuse_shared_tables(document: Json, loss: str) -> None:
    """Refuse a model that has several tables of one type on one projection.

    CatBoost's JSON has room for only one of them, and drops the others.
    """
    ctrs = document["features_info"].get("ctrs", ())
    types = {ctr["ctr_type"] for ctr in ctrs}
    settings = document["model_info"].get("params", {}).get("cat_feature_params", {})
    recipes = [settings.get("simple_ctrs", ()), settings.get("combinations_ctrs", ())]
    recipes += settings.get("per_feature_ctrs", {}).values()
    # In our own exports, one table holds the statistics of all the targets.
    ours = {"Buckets"} if "ternplug" in document["model_info"] else set()
    if loss in _MULTI_TARGET_LOSSES and types - {"Counter", "FeatureFreq"} - ours:
        cause = f"loss_function={loss!r} gives each target a table; train it with ternplug.wrap"
    elif any(_cuts_target_twice(recipe, kind) for recipe in recipes for kind in types):
        cause = "ctrs of one type differ in TargetBorderCount or TargetBorderType; make them agree"
    elif len({repr({**ctr, "borders": None}) for ctr in ctrs}) < len(ctrs):
        cause = "it is a sum with ctr_merge_policy='KeepAllTables'; sum with another policy"
    else:
        return
    raise UnsupportedConfigError(f"ternplug cannot read this model's statistics, because {cause}")


def _cuts_target_twice(recipe: Sequence[Json], kind: str) -> bool:
    cuts = {repr(ctr.get("target_binarization")) for ctr in recipe if ctr["ctr_type"] == kind}
    return len(cuts) > 1
