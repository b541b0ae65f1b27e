"""What a CatBoost model says of itself: its parameters, classes, metadata and training record."""

import json
import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import zip_longest
from typing import Any

import numpy as np
from catboost import CatBoostError
from numpy.typing import NDArray

import ternplug
from ternplug.model.ensemble import Ensemble
from ternplug.model.trees import ObliviousTree
from ternplug.objectives.monitor import History, TrainingRecord
from ternplug_catboost.config.parameters import MAIN_NAME
from ternplug_catboost.internals import is_maximizable_metric
from ternplug_catboost.losses.built_in import parse_description

_Json = dict[str, Any]

THRESHOLD_KEY = "binclass_probability_threshold"
# These entries of a model's metadata are not the user's.
RESERVED_KEYS = frozenset(
    {"params", "output_options", "class_params", "training", "ternplug", THRESHOLD_KEY}
    | {"catboost_version_info", "model_guid", "train_finish_time", "multiclass_params"}
)

_MAIN_PARAMETERS = ("iterations", "learning_rate", "depth", "l2_leaf_reg", "random_seed")
_LABEL_TYPES = {bool: "Boolean", int: "Integer", float: "Float"}
# For each link, these built-in losses predict as it does, with one output and with several.
_LOSSES_OF_LINK = {
    "identity": ("RMSE", "MultiRMSE"),
    "exp": ("Poisson", "Poisson"),
    "logistic": ("Logloss", "MultiClassOneVsAll"),
    "softmax": ("MultiClass", "MultiClass"),
    "multilabel": ("MultiLogloss", "MultiLogloss"),
    "normal": ("RMSEWithUncertainty", "RMSEWithUncertainty"),
    "ranking": ("QueryRMSE", "QueryRMSE"),
}


def model_info(ensemble: Ensemble, record: TrainingRecord | None) -> dict[str, str]:
    """Return the entries of the export's metadata, the user's own among them.

    Each of ours is JSON text, since CatBoost would round the numbers in an object.
    """
    settings = ensemble.host_settings
    info: _Json = {
        "params": _params(ensemble),
        "output_options": settings.get("output_options", {}),
        "ternplug": {
            "version": ternplug.__version__,
            "ternary_share": ensemble.ternary_share,
            "has_offset": ensemble.has_offset,
        },
    }
    if ensemble.classes is not None:
        info["class_params"] = _class_params(ensemble.classes, info["params"])
    elif ensemble.link == "multilabel":
        names = settings.get("parameters", {}).get("class_names", range(ensemble.n_outputs))
        info["class_params"] = _class_params(np.array(names), info["params"])
    if ensemble.class_threshold != 0.5:
        info[THRESHOLD_KEY] = ensemble.class_threshold
    if record is not None and record.history:
        info["training"] = {"metrics": _training(record, best_scores(record.history, settings))}
    texts = {k: json.dumps(v, separators=(",", ":"), ensure_ascii=False) for k, v in info.items()}
    return {**settings.get("metadata", {}), **texts}


def best_scores(history: History, settings: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """Return each metric's best value on each set of rows, given the model's `host_settings`."""

    def best(name: str, values: Sequence[float]) -> float:
        choose = max if _is_maximised(name, settings) else min
        return choose((value for value in values if not math.isnan(value)), default=math.nan)

    return {rows: {n: best(n, v) for n, v in own.items()} for rows, own in history.items()}


def _is_maximised(name: str, settings: Mapping[str, Any]) -> bool:
    if "maximised_metrics" in settings:
        return name in settings["maximised_metrics"]
    try:
        return bool(is_maximizable_metric(name))
    # The metric is a user's own, in a model that was not trained here.
    except CatBoostError:
        return False


def _training(record: TrainingRecord, best: Mapping[str, Mapping[str, float]]) -> _Json:
    """Return the metrics' history and best values in CatBoost's layout, with finite values only."""

    def finite(names: Any, values: Any) -> _Json:
        pairs = zip(names, values, strict=True)
        return {name: value for name, value in pairs if value is not None and math.isfinite(value)}

    def by_stage(rows: str) -> list[_Json]:
        metrics = record.history.get(rows, {})
        return [finite(metrics, values) for values in zip_longest(*metrics.values())]

    evals = [rows for rows in record.history if rows != "learn"]
    bests = {rows: finite(own, own.values()) for rows, own in best.items()}
    stages = list(zip_longest(*map(by_stage, ["learn", *evals]), fillvalue={}))
    training = {
        "learn_metrics_history": [stage[0] for stage in stages],
        "test_metrics_history": [stage[1:] for stage in stages if evals],
        "learn_best_error": bests.get("learn", {}),
        "test_best_error": [bests[rows] for rows in evals],
    }
    is_known = record.best_iteration is not None
    return training | ({"best_iteration": record.best_iteration} if is_known else {})


def _params(ensemble: Ensemble) -> _Json:
    """Return the resolved options, with a built-in loss and a depth that holds the trees."""
    params = deepcopy(ensemble.host_settings.get("options")) or _minimal_params(ensemble)
    loss = _loss(ensemble)
    loss_type, loss_parameters = parse_description(loss)
    params.setdefault("flat_params", {})["loss_function"] = loss
    params["loss_function"] = {"type": loss_type, "params": loss_parameters}
    if "metrics" in params:
        params["metrics"]["objective_metric"] = params["loss_function"]
    # shap's explainer sizes its arrays by the depth.
    levels = [sum(len(split.conditions) for split in tree.splits) for tree in ensemble.trees]
    if all(isinstance(tree, ObliviousTree) for tree in ensemble.trees):
        trees = params.setdefault("tree_learner_options", {})
        trees["depth"] = max([*levels, trees.get("depth", 0)])
        if "max_leaves" in trees:
            trees["max_leaves"] = 1 << trees["depth"]
    return params


def _minimal_params(ensemble: Ensemble) -> _Json:
    """Return enough options for `get_all_params`, for a model whose resolved ones are unknown."""
    given = ensemble.host_settings.get("parameters", {})
    kept = {MAIN_NAME[n]: given[n] for n in given if MAIN_NAME.get(n) in _MAIN_PARAMETERS}
    boosting = {name: kept[name] for name in ("iterations", "learning_rate") if name in kept}
    return {
        "flat_params": kept,
        "boosting_options": boosting | {"boosting_type": "Plain", "od_config": {"type": "None"}},
        "tree_learner_options": {"depth": kept.get("depth", 0)},
    }


def _loss(ensemble: Ensemble) -> str:
    """Return the loss that the export names.

    CatBoost picks the link by the loss's name, so a user's own loss takes a built-in one's.
    """
    loss = ensemble.host_settings.get("loss_function", "")
    if loss and not loss.startswith("PythonUserDefined"):
        return loss
    return _LOSSES_OF_LINK[ensemble.link][ensemble.n_outputs > 1]


def _class_params(classes: NDArray[Any], params: _Json) -> _Json:
    """Return the classes exactly as CatBoost writes them.

    CatBoost continues a model only if its text for them agrees to the letter.
    """
    labels, data = classes.tolist(), params.get("data_processing_options", {})
    label_type = _LABEL_TYPES.get(type(labels[0]), "String")
    if label_type == "String":
        labels = list(map(str, classes))
    elif label_type == "Float":
        labels = [int(label) if label.is_integer() else label for label in labels]
    is_numbered = label_type == "Integer" and labels == list(range(len(labels)))
    # CatBoost names no classes if the target was cut at a border or held probabilities, or if the
    # config gave `classes_count`.
    has_no_names = is_numbered and data.get("class_names") == []
    return {
        "classes_count": data.get("classes_count", 0) if has_no_names else 0,
        "class_names": [] if has_no_names else labels,
        "class_to_label": list(range(len(labels))),
        "class_label_type": label_type,
    }
