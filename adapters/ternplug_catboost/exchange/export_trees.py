"""Trees as CatBoost's JSON model holds them: all oblivious, or all nested."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ternplug.model.binary import BinaryTree
from ternplug.model.conditions import Condition
from ternplug.model.ensemble import Ensemble
from ternplug.model.lowering import SplitOutcomes, by_conditions
from ternplug.model.trees import ObliviousTree, Tree

_Json = dict[str, Any]

# If any leaf has a value and no weight, CatBoost weighs leaves by the rows that it is explaining,
# and a row's SHAP values then depend on its batch.
_EMPTY_LEAF_WEIGHT = 1e-6
# CatBoost keeps the distance to a child in 16 bits.
_MAX_NESTED_NODES = 1 << 16


def whole_trees(ensemble: Ensemble) -> list[Tree]:
    """Return at least one tree, each with a value for every output, and the bias in the first.

    CatBoost's ONNX export misplaces a classifier's bias, and shap's own explainer leaves it out.
    """
    stump = ObliviousTree((), np.zeros((1, ensemble.n_outputs)), np.ones(1), np.zeros(0))
    trees: list[Tree] = []
    for index, tree in enumerate(ensemble.trees or [stump]):
        values = np.zeros((tree.n_leaves, ensemble.n_outputs))
        values[:, tree.outputs] = tree.values
        values += ensemble.bias if index == 0 else 0.0
        trees.append(replace(tree, values=values, first_output=0))
    return trees


def add_idle_nodes(roots: Sequence[_Json], split_indexes: Iterable[int]) -> None:
    """Turn a leaf of these nested trees into a node for each split, with that leaf on both sides.

    CatBoost cannot sum or continue such trees if a part of a combination is no node's split.
    """
    nodes = deque(roots)
    for split_index in split_indexes:
        while "split" in (node := nodes.popleft()):
            nodes += node["left"], node["right"]
        leaf = {"value": node.pop("value"), "weight": node.pop("weight") / 2}
        node |= {"split": {"split_index": split_index}, "left": leaf, "right": leaf.copy()}
        nodes.append(node)


@dataclass(frozen=True)
class TreeWriter:
    """The writer of one tree as JSON. `splits` has an entry for each of the tree's own splits."""

    tree: Tree
    splits: Sequence[SplitOutcomes]
    split_index: Mapping[Condition, int]

    def oblivious(self) -> _Json:
        """Return the tree as an oblivious one, with a level for each condition.

        The first condition is the lowest bit of the leaf index.
        """
        # For each exported leaf, these hold our leaf and its share of that leaf's weight.
        leaves, shares = np.zeros(1, np.intp), np.ones(1)
        place_value = 1
        for split in self.splits:
            leaves = np.add.outer(place_value * np.array(split.branch_of), leaves).ravel()
            shares = np.outer(split.shares, shares).ravel()
            place_value *= len(split.conditions) + 1
        values = np.where(shares[:, None] > 0, self.tree.values[leaves], 0.0)
        weights = shares * self.tree.covers[leaves]
        weights[(weights <= 0) & values.any(axis=1)] = _EMPTY_LEAF_WEIGHT
        return {
            "splits": [self._split(c) for split in self.splits for c in split.conditions],
            "leaf_values": values.ravel().tolist(),
            "leaf_weights": weights.tolist(),
        }

    def nested(self) -> _Json:
        """Return the root of the tree as binary nodes, each of which holds its children."""
        if 2 * self.tree.n_leaves > _MAX_NESTED_NODES:
            raise ValueError(
                f"CatBoost cannot hold this model: a tree has {self.tree.n_leaves:,} leaves, and "
                f"one that is not oblivious may have {_MAX_NESTED_NODES // 2:,}"
            )
        binary = BinaryTree.of(self.tree, list(map(by_conditions, self.splits)))
        nodes: list[_Json] = [{} for _ in binary.left]
        for number, node in enumerate(nodes):
            if (test := binary.tests[number]) is not None:
                left = binary.left[number]
                node |= {"split": self._split(test), "left": nodes[left], "right": nodes[left + 1]}
            else:
                values = self.tree.values[~binary.sources[number]]
                node["value"] = values.tolist() if len(values) > 1 else values.item()
                node["weight"] = binary.covers[number] or _EMPTY_LEAF_WEIGHT
        return nodes[0]

    def _split(self, condition: Condition) -> _Json:
        return {"split_index": self.split_index[condition]}
