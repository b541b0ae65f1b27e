"""XGBoost's model format, as the dicts and arrays that `ubjson` reads and writes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xgboost
from numpy.typing import ArrayLike, NDArray

from ternplug.arrays import Floats
from ternplug_xgboost.exchange import ubjson
from ternplug_xgboost.internals import Document

# In this attribute of the booster, an export notes as JSON what XGBoost has no place for.
NOTES_ATTRIBUTE = "ternplug"

_FORMAT_VERSION = [3, 2, 0]
_NO_PARENT = 2**31 - 1  # XGBoost writes this as the parent of the root.


def tree_document(
    n_features: int,
    left: ArrayLike,
    values: ArrayLike,
    *,
    columns: ArrayLike = 0,
    default_left: ArrayLike = False,
    sets: Mapping[int, NDArray[np.int32]] | None = None,
    covers: ArrayLike = 1.0,
    means: ArrayLike = 0.0,
    gains: ArrayLike = 0.0,
) -> Document:
    """Return a tree in XGBoost's format, from arrays with an entry for each node.

    `left` holds each node's left child, or -1 for a leaf. The right child is always the node after
    the left one, as XGBoost assumes when it scores single rows. `values` holds the thresholds of
    inner nodes and the values of leaves. `sets` holds, by node, the category codes that go right.
    """
    left = np.asarray(left, np.int32)
    sets = sets or {}

    def per_node(entries: ArrayLike, dtype: type) -> NDArray[Any]:
        return np.broadcast_to(entries, left.shape).astype(dtype)

    inner = np.flatnonzero(left >= 0)
    parents = per_node(_NO_PARENT, np.int32)
    parents[left[inner]] = parents[left[inner] + 1] = inner
    is_set = np.zeros(left.shape, np.uint8)
    is_set[list(sets)] = True
    sizes = np.array([len(codes) for codes in sets.values()], np.int64)
    return {
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(n_features),
            "num_nodes": str(len(left)),
            "size_leaf_vector": "1",
        },
        "left_children": left,
        "right_children": per_node(left + (left >= 0), np.int32),
        "parents": parents,
        "split_indices": per_node(columns, np.int32),
        "split_conditions": per_node(values, np.float32),
        "split_type": is_set,
        "default_left": per_node(default_left, np.uint8),
        "base_weights": per_node(means, np.float32),
        "loss_changes": per_node(gains, np.float32),
        "sum_hessian": per_node(covers, np.float32),
        "categories": np.concatenate([np.empty(0, np.int32), *sets.values()]),
        "categories_nodes": np.array(list(sets), np.int32),
        "categories_segments": sizes.cumsum() - sizes,
        "categories_sizes": sizes,
    }


def learner_document(
    objective: Document,
    base_score: Sequence[float],
    n_features: int,
    trees: Sequence[Document] = (),
) -> Document:
    """Return a model whose trees take the outputs in turn, with a `base_score` for each output."""
    n_outputs = len(base_score)
    has_classes = objective["name"].startswith("multi:")
    model = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(0, len(trees) + 1, n_outputs)),
        "tree_info": [index % n_outputs for index in range(len(trees))],
        "trees": [tree | {"id": index} for index, tree in enumerate(trees)],
    }
    return {
        "attributes": {},
        "objective": objective,
        "learner_model_param": {
            "base_score": str([float(score) for score in base_score]).replace(" ", ""),
            "boost_from_average": "0",
            "num_class": str(n_outputs if has_classes else 0),
            "num_target": str(1 if has_classes else n_outputs),
            "num_feature": str(n_features),
        },
        "gradient_booster": {"name": "gbtree", "model": model},
    }


def encode(learner: Document) -> bytearray:
    """Return a model as the contents of a `.ubj` file, which XGBoost can load."""
    return ubjson.dumps({"learner": learner, "version": _FORMAT_VERSION})


def learner_of(booster: xgboost.Booster) -> Document:
    """Return the booster's whole model as a document."""
    return ubjson.loads(booster.save_raw("ubj"))["learner"]


def model_of(learner: Document) -> Document:
    """Return the part of a model that holds the trees.

    The weights of dart's trees are put into that part too, where newer versions keep them.
    """
    booster = learner["gradient_booster"]
    if booster["name"] == "dart":
        return booster["gbtree"]["model"] | {"weight_drop": booster["weight_drop"]}
    return booster["model"]


def start_margin(objective: Document, base_score: Sequence[float]) -> Floats:
    """Return the margin `(outputs,)` that XGBoost makes of a `base_score`."""
    learner = learner_document(objective, base_score, n_features=1)
    booster = xgboost.Booster({"nthread": 1}, cache=[], model_file=encode(learner))
    margin = booster.inplace_predict(np.zeros((1, 1), np.float32), predict_type="margin")
    return margin.ravel().astype(np.float64)
