"""Trees as nodes of a graph: gathers for oblivious trees, and ONNX's own operator for others."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np

from ternplug.arrays import Floats
from ternplug.export.onnx.features import Features
from ternplug.export.onnx.graph import Graph
from ternplug.export.tuning import ONNX_MAX_PADDED_LEAVES
from ternplug.model.binary import BinaryTree
from ternplug.model.lowering import SplitOutcomes, by_conditions
from ternplug.model.trees import ObliviousTree, Tree


def sum_of_trees(graph: Graph, features: Features, trees: Sequence[Tree], n_outputs: int) -> str:
    """Return the sum of the trees' leaves as float64 `(rows, outputs)`. All must have splits."""
    oblivious = [tree for tree in trees if isinstance(tree, ObliviousTree)]
    others = [tree for tree in trees if not isinstance(tree, ObliviousTree)]
    sums = [_gathered(graph, features, oblivious, n_outputs)] if oblivious else []
    sums += [_by_operator(graph, features, others, n_outputs)] if others else []
    return graph.total(sums)


def estimated_bytes(tree: Tree, n_outputs: int) -> int:
    """Return about how much a tree adds to a graph."""
    if isinstance(tree, ObliviousTree):
        return 8 * n_outputs * 2 ** _n_conditions(tree)
    return tree.n_leaves * (45 + 25 * tree.values.shape[1])


def _n_conditions(tree: Tree) -> int:
    return sum(len(split.conditions) for split in tree.splits)


def _gathered(graph: Graph, features: Features, trees: Sequence[Tree], n_outputs: int) -> str:
    """Test each condition once. A tree's outcomes are then the bits of its leaf's position."""
    conditions = dict.fromkeys(
        c for tree in trees for split in tree.splits for c in split.conditions
    )
    place = {condition: at for at, condition in enumerate(conditions)}
    outcomes = features.outcomes(list(conditions))
    sums = []
    for group in _by_depth(trees):
        n_bits = _n_conditions(group[0])
        # A shallower tree asks its conditions over again, and its leaves repeat to match.
        listed = ([place[c] for split in tree.splits for c in split.conditions] for tree in group)
        asked = np.column_stack([np.resize(own, n_bits) for own in listed])
        positions = []
        for first in range(0, n_bits, 8):
            own = asked[first : first + 8]
            bits = graph.add("Reshape", graph.add("Gather", outcomes, own), [len(own), -1])
            byte = graph.add(
                "MatMulInteger", (1 << np.arange(len(own))).astype(np.uint8)[None], bits
            )
            positions.append(graph.add("Mul", byte, np.int32(1 << first)) if first else byte)
        position = graph.add("Reshape", graph.total(positions), [len(group), -1])
        leaves = np.array(
            [
                np.resize(_leaves_by_outcome(tree, n_outputs), (2**n_bits, n_outputs))
                for tree in group
            ]
        )
        of_outputs = [
            graph.add(
                "ReduceSum", graph.add("GatherElements", leaves[..., output], position, axis=1), [0]
            )
            for output in range(n_outputs)
        ]
        sums.append(graph.add("Concat", *of_outputs, axis=0) if n_outputs > 1 else of_outputs[0])
    return graph.add("Transpose", graph.total(sums))


def _by_depth(trees: Sequence[Tree]) -> list[list[Tree]]:
    """Return groups of trees, each with its deepest first. A few shallow ones join the last."""
    groups: list[list[Tree]] = []
    for _, alike in groupby(sorted(trees, key=_n_conditions, reverse=True), _n_conditions):
        own = list(alike)
        if groups and len(own) << _n_conditions(groups[-1][0]) <= ONNX_MAX_PADDED_LEAVES:
            groups[-1] += own
        else:
            groups.append(own)
    return groups


def _leaves_by_outcome(tree: Tree, n_outputs: int) -> Floats:
    leaves, place_value = np.zeros(1, np.intp), 1
    for split in tree.splits:
        leaves = np.add.outer(place_value * np.array(split.branch_of), leaves).ravel()
        place_value *= split.n_branches
    values = np.zeros((len(leaves), n_outputs))
    values[:, tree.outputs] = tree.values[leaves]
    return values


def _by_operator(graph: Graph, features: Features, trees: Sequence[Tree], n_outputs: int) -> str:
    """Use TreeEnsembleRegressor, which adds in float32.

    So each value goes in as two targets: a multiple of a unit so large that all its sums are exact,
    and the small rest.
    """
    reach = sum(float(np.abs(tree.values).max()) for tree in trees) or 1.0
    unit = 2.0 ** (math.ceil(math.log2(reach)) - 22)
    lowered = cache(lambda split: by_conditions(SplitOutcomes.of(split)))
    nodes: list[tuple[Any, ...]] = []
    targets: list[tuple[Any, ...]] = []
    for number, tree in enumerate(trees):
        binary = BinaryTree.of(tree, list(map(lowered, tree.splits)))
        coarse = np.round(tree.values / unit) * unit
        parts = np.hstack([coarse, tree.values - coarse]).tolist()
        outputs = [*range(n_outputs)[tree.outputs], *range(n_outputs, 2 * n_outputs)[tree.outputs]]
        for node, (left, test, source) in enumerate(
            zip(binary.left, binary.tests, binary.sources, strict=True)
        ):
            if test is None:
                nodes.append((number, node, "LEAF", 0, 0.0, 0, 0, 0))
                targets += [
                    (number, node, *each) for each in zip(outputs, parts[~source], strict=True)
                ]
            else:
                feature, threshold, if_missing = features.comparison(test)
                nodes.append(
                    (
                        number,
                        node,
                        "BRANCH_GT",
                        feature,
                        float(threshold),
                        int(if_missing),
                        left + 1,
                        left,
                    )
                )
    of_nodes = (
        "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    )
    names = [f"nodes_{name}" for name in of_nodes.split()]
    names += [f"target_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    lists: dict[str, Any] = dict(
        zip(names, (*zip(*nodes, strict=True), *zip(*targets, strict=True)), strict=True)
    )
    rows = graph.add("Transpose", features.matrix)
    sums = graph.cast(
        graph.add("TreeEnsembleRegressor", rows, n_targets=2 * n_outputs, **lists), np.float64
    )
    return graph.add("ReduceSum", graph.add("Reshape", sums, [-1, 2, n_outputs]), [1], keepdims=0)
