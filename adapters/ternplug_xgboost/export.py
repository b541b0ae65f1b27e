"""An ensemble as a native XGBoost model, each ternary node as two nested ones."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xgboost
from scipy.special import expit

from ternplug.arrays import Floats
from ternplug.data.table import Schema
from ternplug.errors import warn
from ternplug.host import Task
from ternplug.model.conditions import Split
from ternplug.model.ensemble import Ensemble, Tree
from ternplug.objectives.monitor import Record
from ternplug_xgboost.codebook import Codebook, feature_names
from ternplug_xgboost.documents import (
    NOTES_ATTRIBUTE,
    Document,
    encode,
    learner_document,
    start_margin,
    tree_document,
)
from ternplug_xgboost.estimators import new_estimator
from ternplug_xgboost.losses import link_of
from ternplug_xgboost.nesting import CategoryNester, Cut, Nest, NumberNester

_MIN_COVER = 1e-12  # SHAP divides by covers
_MAX_BASE_MARGIN = 13.0  # beyond it a probability is too near 1 for float32


def export(ensemble: Ensemble, record: Record | None = None) -> xgboost.XGBModel:
    """A fitted `XGBClassifier` or `XGBRegressor` with the same margins."""
    task: Task = "regression" if ensemble.classes is None else "classification"
    parameters = dict(ensemble.host_settings["parameters"])
    if ensemble.schema.has_categories and parameters.get("missing", -1) >= 0:
        warn(
            f"the export has no missing={parameters.pop('missing')}, since XGBoost would apply it "
            "to the codes of categories; give it NaN for that value, as to_host_input does"
        )
    estimator = new_estimator(task, parameters)
    estimator.load_model(encode(_learner(ensemble)))
    return estimator


def _learner(ensemble: Ensemble) -> Document:
    schema, objective = ensemble.schema, ensemble.host_settings["objective"]
    base_score = _base_score(objective["name"], ensemble.bias)
    # What float32 and the link lose of the bias goes into the first stage's leaves.
    remainder = ensemble.bias - start_margin(objective, base_score)
    nests, codebooks = _nest_splits(ensemble)
    trees = [
        _tree(tree, nests, remainder[index] if index < len(remainder) else 0.0, len(schema.columns))
        for index, tree in enumerate(ensemble.trees)
    ]
    learner = learner_document(objective, base_score, len(schema.columns), trees)
    learner["attributes"] = {NOTES_ATTRIBUTE: json.dumps(_notes(ensemble, codebooks), default=str)}
    if schema.is_named:
        learner["feature_names"] = feature_names(schema)
    if schema.is_named or codebooks:
        learner["feature_types"] = ["c" if c.is_categorical else "float" for c in schema.columns]
    if codebooks:
        learner["gradient_booster"]["model"]["cats"] = _recoder(schema, codebooks)
    return learner


def _base_score(objective: str, bias: Floats) -> list[float]:
    link = link_of(objective)
    if link == "logistic":
        return expit(bias.clip(-_MAX_BASE_MARGIN, _MAX_BASE_MARGIN)).tolist()
    return (np.exp(bias) if link == "exp" else bias).tolist()


def _nest_splits(ensemble: Ensemble) -> tuple[dict[Split, Nest], dict[int, Codebook]]:
    for index, tree in enumerate(ensemble.trees):
        is_in_turn = tree.first_output == index % ensemble.n_outputs
        if tree.children is None or tree.values.shape[1] > 1 or not is_in_turn:
            raise ValueError("XGBoost's export takes node-by-node trees, one per output in turn")
    splits_of = defaultdict(set)
    for split in ensemble.splits():
        if len(split.columns) > 1:
            raise ValueError("XGBoost cannot hold a split that reads a combination of columns")
        splits_of[split.columns[0]].add(split)

    schema, codebooks = ensemble.schema, {}
    nests: dict[Split, Nest] = {}
    for index, column in enumerate(schema.columns):
        nester: CategoryNester | NumberNester = NumberNester(schema, index)
        if column.is_categorical:
            nester = CategoryNester(schema, index, splits_of[index])
            codebooks[index] = nester.codebook
        nests |= {split: nester.nest(split) for split in splits_of[index]}
    return nests, codebooks


def _tree(tree: Tree, nests: Mapping[Split, Nest], shift: float, n_features: int) -> Document:
    own_nests = [nests[split] for split in tree.splits]
    sources, cuts, left = _lay_out(tree, own_nests)
    is_leaf = sources < 0
    means, covers = np.zeros(len(left)), np.zeros(len(left))
    means[is_leaf] = tree.values[~sources[is_leaf], 0] + shift
    covers[is_leaf] = np.maximum(tree.covers[~sources[is_leaf]], _MIN_COVER)
    spreads = _sum_upwards(left, covers, means)

    # A ternary split's gain is shared between its two nodes by the variance that each explains.
    splits, gains = sources[~is_leaf], np.zeros(len(left))
    spreads = spreads[~is_leaf] + np.finfo(np.float64).tiny
    shares = spreads / np.bincount(splits, spreads)[splits]
    gains[~is_leaf] = 2 * tree.gains[splits] * shares  # XGBoost's gain lacks the half
    return tree_document(
        n_features,
        left,
        [cut.threshold if cut else mean for cut, mean in zip(cuts, means, strict=True)],
        columns=[own_nests[source].column if source >= 0 else 0 for source in sources.tolist()],
        default_left=[cut is not None and cut.default_left for cut in cuts],
        sets={node: cut.codes for node, cut in enumerate(cuts) if cut and cut.codes is not None},
        covers=covers,
        means=means,
        gains=gains,
    )


def _lay_out(tree: Tree, nests: Sequence[Nest]) -> tuple[Any, list[Cut | None], list[int]]:
    """For each node, breadth first: its split or `~leaf`, its cut, and its left child."""
    assert tree.children is not None
    children = tree.children.tolist()
    pending = [(0 if nests else ~0, 0)]  # a split or `~leaf`, and the cuts already made of it
    sources: list[int] = []
    cuts: list[Cut | None] = []
    left: list[int] = []
    for source, n_made in pending:  # grows as we go
        while source >= 0 and n_made == len(nests[source].cuts):
            source, n_made = children[source][nests[source].last_branch], 0
        cut = nests[source].cuts[n_made] if source >= 0 else None
        sources.append(source)
        cuts.append(cut)
        left.append(len(pending) if cut else -1)
        if cut:
            sent_off, rest = (children[source][cut.branch], 0), (source, n_made + 1)
            pending += [sent_off, rest] if cut.codes is None else [rest, sent_off]
    return np.array(sources), cuts, left


def _sum_upwards(left: Sequence[int], covers: Floats, means: Floats) -> Floats:
    """Fill in the inner nodes. Return the sum of squares between each one's two children."""
    spreads = np.zeros(len(left))
    for node in reversed(range(len(left))):
        if (child := left[node]) >= 0:
            covers[node] = covers[child] + covers[child + 1]
            right_share, step = covers[child + 1] / covers[node], means[child + 1] - means[child]
            means[node] = means[child] + right_share * step
            spreads[node] = covers[child] * right_share * step**2
    return spreads


def _recoder(schema: Schema, codebooks: Mapping[int, Codebook]) -> Document:
    """What lets XGBoost match a frame's categories to the model's by name."""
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
    pairs = zip(feature_names(ensemble.schema), ensemble.schema.columns, strict=True)
    return {
        "classes": None if ensemble.classes is None else ensemble.classes.tolist(),
        "original_names": {name: column.name for name, column in pairs if name != column.name},
        "unseen_codes": {str(column): book.unseen_code for column, book in codebooks.items()},
    }
