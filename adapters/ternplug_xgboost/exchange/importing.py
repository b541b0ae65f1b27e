"""A trained XGBoost model as an ensemble."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from ternplug.arrays import Floats, Keys
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.schema import Column, Schema
from ternplug.errors import UnsupportedConfigError, warn
from ternplug.model.conditions import Exceeds, IsIn, Split
from ternplug.model.ensemble import Ensemble, Task
from ternplug.model.trees import NodeTree, Tree
from ternplug_xgboost.config.estimators import (
    HOST_NAME,
    KEY_FUNCTION,
    booster_of,
    kept_rounds,
    missing_values_of,
    parameters_of,
    task_of_class,
)
from ternplug_xgboost.exchange.containers import garbled_names_error
from ternplug_xgboost.exchange.documents import NOTES_ATTRIBUTE, learner_of, model_of, start_margin
from ternplug_xgboost.exchange.records import host_settings, quantiles_of
from ternplug_xgboost.internals import (
    ESTIMATOR_ATTRIBUTE,
    HOST_VERSION,
    SORTS_QUANTILES,
    Configuration,
    Document,
    saved_estimator_type,
)
from ternplug_xgboost.losses.built_in import PREDICTING_CLASSES, model_link

# These describe how the trees were trained, and not the plain boosted model that an import is.
_DROPPED_PARAMETERS = ("base_score", "booster", "multi_strategy", "num_parallel_tree")
# A model file names the kind of estimator that saved it by these words.
ESTIMATOR_TYPES: dict[Task, str] = {
    "classification": "classifier",
    "regression": "regressor",
    "ranking": "ranker",
}
_TASKS = {name: task for task, name in ESTIMATOR_TYPES.items()}


def import_model(native: xgboost.XGBModel | xgboost.Booster) -> Ensemble:
    """Return the trees that the model's own `predict` uses, as an ensemble.

    An estimator's trees end at its best iteration.
    """
    learner = learner_of(booster_of(native))
    if learner["gradient_booster"]["name"] == "gblinear":
        raise UnsupportedConfigError("booster='gblinear' has no trees; train with 'gbtree'")
    model, objective = model_of(learner), learner["objective"]
    config = Configuration.of(booster_of(native))
    attributes = dict(learner["attributes"])
    attributes.pop(ESTIMATOR_ATTRIBUTE, None)
    notes = json.loads(attributes.pop(NOTES_ATTRIBUTE, "{}"))
    columns, coded = _columns(learner, notes)
    base_score = json.loads(learner["learner_model_param"]["base_score"])
    bias = start_margin(objective, np.broadcast_to(base_score, config.n_outputs).tolist())

    # A forest's round becomes several stages, so that each stage has one tree per output.
    trees_of: list[list[Tree]] = [[] for _ in bias]
    weights = model.get("weight_drop", np.ones(len(model["trees"])))
    for index in range(model["iteration_indptr"][kept_rounds(native)]):
        first_output = int(model["tree_info"][index])
        for tree in _trees(model["trees"][index], coded, float(weights[index]), first_output):
            trees_of[tree.first_output].append(tree)

    classes = classes_of(native)
    task = trained_task(native)
    parameters = parameters_of(native)
    ensemble = Ensemble(
        schema=Schema(
            columns=columns,
            key_function=KEY_FUNCTION,
            is_named=bool(learner["feature_names"]),
            missing_values=missing_values_of(parameters),
            zero_is_missing=notes.get("zero_is_missing", False),
        ),
        trees=tuple(tree for stage in zip(*trees_of, strict=True) for tree in stage),
        bias=bias,
        link=model_link(objective["name"], task, has_classes=classes is not None),
        host=HOST_NAME,
        host_settings=host_settings(
            objective,
            {k: v for k, v in parameters.items() if k not in _DROPPED_PARAMETERS},
            metrics=config.metric_names,
            attributes=attributes,
            column_names={ours: name for name, ours in notes.get("original_names", {}).items()},
        ),
        classes=classes,
        trees_per_stage=len(bias),
        has_offset=notes.get("has_offset"),
    )
    is_sorted = ensemble.n_outputs > 1 and (SORTS_QUANTILES or notes.get("sorts_quantiles"))
    return replace(ensemble, quantiles=quantiles_of(ensemble)) if is_sorted else ensemble


def trained_task(native: xgboost.XGBModel | xgboost.Booster) -> Task:
    """Return the task of the estimator that trained or saved the model, or one that suits it."""
    booster = booster_of(native)
    config = Configuration.of(booster)
    objective = config.objective["name"]
    if _noted_classes(booster) or (
        objective in PREDICTING_CLASSES and not _is_multi_target(config)
    ):
        return "classification"
    if isinstance(native, xgboost.XGBModel):
        return task_of_class(native)
    if saved_by := saved_estimator_type(booster):
        return _TASKS.get(saved_by, "regression")
    if objective.startswith(("binary:", "multi:")) and not _is_multi_target(config):
        return "classification"
    return "ranking" if objective.startswith("rank:") else "regression"


def classes_of(native: xgboost.XGBModel | xgboost.Booster) -> NDArray[Any] | None:
    """Return the label of each class, or None unless the model gives each row one class."""
    config = Configuration.of(booster_of(native))
    if trained_task(native) != "classification" or _is_multi_target(config):
        return None
    return np.array(_noted_classes(booster_of(native)) or range(max(config.n_outputs, 2)))


def _noted_classes(booster: xgboost.Booster) -> list[Any] | None:
    """Return the labels that an export of ours noted on the booster, if any."""
    return json.loads(booster.attr(NOTES_ATTRIBUTE) or "{}").get("classes")


def _is_multi_target(config: Configuration) -> bool:
    """Return whether the model has an output for each of several targets or labels."""
    return config.n_outputs > 1 and not config.objective["name"].startswith("multi:")


@dataclass(frozen=True, eq=False)
class _CategoryCodes:
    """A categorical column's key for each code, and its code for unseen keys if it has one."""

    keys: Keys
    missing_key: int
    unseen_code: int | None

    def split(self, column: int, codes: NDArray[Any], default_left: bool) -> tuple[Split, bool]:
        """Return the split that sends these codes right, and whether branch 1 is XGBoost's left."""
        is_flipped = self.unseen_code is not None and self.unseen_code in codes
        if is_flipped:
            codes = np.setdiff1d(np.arange(len(self.keys)), codes)
        keys = self.keys[codes[codes < len(self.keys)]].tolist()
        if default_left == is_flipped:
            keys.append(self.missing_key)
        return Split.ladder(IsIn(column, tuple(sorted(keys)))), is_flipped


def _columns(
    learner: Document, notes: Document
) -> tuple[tuple[Column, ...], dict[int, _CategoryCodes]]:
    """Return the model's columns, and the codes of each categorical one by its position."""
    model = model_of(learner)
    n_columns = int(learner["learner_model_param"]["num_feature"])
    names = learner["feature_names"] or map(str, range(n_columns))
    names = [notes.get("original_names", {}).get(name, name) for name in names]
    n_codes = _codes_in_sets(model["trees"])
    encodings = model.get("cats", {}).get("enc") or [None] * n_columns
    columns, coded = [], {}
    for index, (name, encoding) in enumerate(zip(names, encodings, strict=True)):
        if index not in n_codes and learner["feature_types"][index : index + 1] != ["c"]:
            columns.append(Column(name, is_categorical=False, had_missing=True))
            continue
        unseen_code = notes.get("unseen_codes", {}).get(str(index))
        labels, integer_type = _labels(name, encoding, n_codes.get(index, 0), unseen_code)
        keys = KEY_FUNCTIONS[KEY_FUNCTION]([*labels, None])
        columns.append(
            Column(
                name,
                is_categorical=True,
                had_missing=True,
                labels=labels,
                integer_type=integer_type,
            )
        )
        coded[index] = _CategoryCodes(keys[:-1], missing_key=int(keys[-1]), unseen_code=unseen_code)
    if coded and learner["feature_names"] and encodings[0] is None:
        warn(
            "this XGBoost model holds no names for its categories, so give each categorical column "
            "as the codes that the model was trained on"
        )
    return tuple(columns), coded


def _labels(
    name: str, encoding: Document | None, n_codes: int, unseen_code: int | None
) -> tuple[tuple[str, ...], str | None]:
    """Return the label of each code, and the labels' integer type if they have one.

    The labels of an export of ours end at `unseen_code`.
    """
    if encoding is None:
        return tuple(map(str, range(n_codes if unseen_code is None else unseen_code))), "int64"
    if "offsets" not in encoding:
        values = encoding["values"][:unseen_code]
        return tuple(map(str, values.tolist())), values.dtype.name
    text, offsets = encoding["values"].tobytes(), encoding["offsets"].tolist()
    if unseen_code is None and HOST_VERSION < (3, 3) and not text.isascii():
        raise garbled_names_error(name)
    try:
        return tuple(text[a:b].decode() for a, b in pairwise(offsets))[:unseen_code], None
    except UnicodeDecodeError:
        raise garbled_names_error(name) from None


def _sets(tree: Document) -> dict[int, NDArray[np.int32]]:
    """Return the category codes of each node that tests a set."""
    spans = zip(
        *(tree[f"categories_{part}"] for part in ("nodes", "segments", "sizes")), strict=True
    )
    return {int(node): tree["categories"][start : start + size] for node, start, size in spans}


def _codes_in_sets(trees: Sequence[Document]) -> dict[int, int]:
    """Return one more than the largest code in any set, for each column that has a set."""
    n_codes: dict[int, int] = {}
    for tree in trees:
        for node, codes in _sets(tree).items():
            column = int(tree["split_indices"][node])
            n_codes[column] = max(n_codes.get(column, 0), int(codes.max(initial=0)) + 1)
    return n_codes


def _trees(
    tree: Document, coded: dict[int, _CategoryCodes], weight: float, first_output: int
) -> list[Tree]:
    """Return XGBoost's tree as one of ours, or as one for each output if its leaves are vectors."""
    left, right = tree["left_children"].tolist(), tree["right_children"].tolist()
    sets = _sets(tree)
    # The walk goes from the root down, since pruning leaves dead nodes in the arrays.
    inner, leaves = ([0], []) if left[0] >= 0 else ([], [0])
    splits, children = [], []
    for node in inner:  # The loop appends to this list.
        column, default_left = int(tree["split_indices"][node]), bool(tree["default_left"][node])
        if node in sets:
            split, is_flipped = coded[column].split(column, sets[node], default_left)
        else:
            split, is_flipped = _number_split(column, tree["split_conditions"][node], default_left)
        branches = []
        for child in (right[node], left[node]) if is_flipped else (left[node], right[node]):
            branches.append(len(inner) if left[child] >= 0 else ~len(leaves))
            (inner if left[child] >= 0 else leaves).append(child)
        splits.append(split)
        children.append([*branches, 0])

    values = weight * _leaf_values(tree, leaves)
    covers = tree["sum_hessian"][leaves].astype(np.float64)
    gains = tree["loss_changes"][inner].astype(np.float64) / 2 / values.shape[1]
    nodes = np.array(children, np.int32).reshape(-1, 3)
    return [
        NodeTree(
            splits=tuple(splits),
            values=values[:, [output]],
            covers=covers,
            gains=gains,
            first_output=first_output + output,
            children=nodes,
        )
        for output in range(values.shape[1])
    ]


def _number_split(column: int, threshold: np.float32, default_left: bool) -> tuple[Split, bool]:
    """Return the split that `x < threshold` makes, and whether its branch 1 is XGBoost's left."""
    if threshold == -np.inf:
        # No number goes left. A threshold of ours can only say that none goes right, so the
        # sides are swapped.
        return Split.ladder(Exceeds(column, np.inf, if_missing=default_left)), True
    with np.errstate(over="ignore"):
        below = np.nextafter(threshold, np.float32(-np.inf))
    return Split.ladder(Exceeds(column, float(below), if_missing=not default_left)), False


def _leaf_values(tree: Document, leaves: list[int]) -> Floats:
    """Return the values `(leaves, outputs)` of the nodes with these numbers."""
    width = max(int(tree["tree_param"]["size_leaf_vector"]), 1)
    if width == 1:
        return tree["split_conditions"][leaves, None].astype(np.float64)
    # Vector leaves are stored apart, and a leaf's "right child" is its place among them.
    return (
        tree["leaf_weights"].reshape(-1, width)[tree["right_children"][leaves]].astype(np.float64)
    )
