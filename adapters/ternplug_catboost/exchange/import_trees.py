"""The trees of a CatBoost model's JSON.

CatBoost stores no gains. A split's is estimated from the leaves below it, as half the weighted
squared spread of its branches' steps, which is what it gains under squared error.
"""

from collections.abc import Sequence

import numpy as np

from ternplug.arrays import Floats
from ternplug.model.conditions import Condition, Split
from ternplug.model.trees import NodeTree, ObliviousTree, Tree
from ternplug_catboost.exchange.import_features import Json


def read_trees(
    document: Json, conditions: Sequence[Condition], learning_rate: float
) -> tuple[Tree, ...]:
    """Return the trees, with the model's scale in their leaves."""
    splits = [Split.ladder(condition) for condition in conditions]
    scale = document["scale_and_bias"][0]
    if "trees" in document:
        return tuple(_nested(tree, splits, scale, learning_rate) for tree in document["trees"])
    trees = document["oblivious_trees"]
    return tuple(_oblivious(tree, splits, scale, learning_rate) for tree in trees)


def _oblivious(tree: Json, splits: Sequence[Split], scale: float, learning_rate: float) -> Tree:
    levels = tuple(splits[level["split_index"]] for level in tree["splits"] or ())
    n_leaves = 2 ** len(levels)
    values = scale * np.array(tree["leaf_values"], np.float64).reshape(n_leaves, -1)
    covers = np.array(tree.get("leaf_weights", np.zeros(n_leaves)), np.float64)
    sums = _leaf_sums(values / learning_rate, covers)
    scores = [
        _scores(sums.reshape(-1, 2**depth, sums.shape[1]).sum(axis=0)).sum()
        for depth in range(len(levels) + 1)
    ]
    return ObliviousTree(levels, values, covers, np.diff(scores).clip(min=0))


def _nested(root: Json, splits: Sequence[Split], scale: float, learning_rate: float) -> Tree:
    nodes: list[Json] = []
    leaves: list[Json] = []

    def number(node: Json) -> int:
        group = nodes if "split" in node else leaves
        group.append(node)
        return len(nodes) - 1 if group is nodes else ~(len(leaves) - 1)

    number(root)
    # The loop also reaches the nodes that it appends.
    rows = [(number(node["left"]), number(node["right"]), 0) for node in nodes]
    children = np.array(rows, np.int32).reshape(-1, 3)
    values = scale * np.array([np.atleast_1d(leaf["value"]) for leaf in leaves], np.float64)
    covers = np.array([leaf["weight"] for leaf in leaves], np.float64)

    # Leaves go last and in reverse, so that an entry of `children` indexes either kind.
    sums = np.pad(_leaf_sums(values / learning_rate, covers)[::-1], ((len(nodes), 0), (0, 0)))
    for node in reversed(range(len(nodes))):
        sums[node] = sums[rows[node][0]] + sums[rows[node][1]]
    scores = _scores(sums)
    gains = scores[children[:, :2]].sum(axis=1) - scores[: len(nodes)]
    node_splits = tuple(splits[node["split"]["split_index"]] for node in nodes)
    return NodeTree(node_splits, values, covers, gains.clip(min=0), children=children)


def _leaf_sums(steps: Floats, covers: Floats) -> Floats:
    """Return each leaf's weight and then its weighted steps, as `(leaves, 1 + outputs)`."""
    return np.column_stack([covers, steps * covers[:, None]])


def _scores(sums: Floats) -> Floats:
    """Return `Σ s² / (2 w)` for each node with a weight `w` and weighted steps `s`.

    `sums` is laid out as by `_leaf_sums`. A node without weight scores 0.
    """
    squares, weights = np.square(sums[:, 1:]).sum(axis=1), sums[:, 0]
    return np.divide(squares, 2 * weights, out=np.zeros(len(sums)), where=weights > 0)
