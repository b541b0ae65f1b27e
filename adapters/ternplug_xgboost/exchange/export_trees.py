"""A tree as XGBoost's numbered nodes, with the covers, means and gains that explain it."""

from collections.abc import Mapping, Sequence

import numpy as np

from ternplug.arrays import Floats
from ternplug.model.binary import BinaryNode, BinaryTree, BranchEnd, LoweredSplit, ends_of
from ternplug.model.conditions import Split
from ternplug.model.lowering import ValueTest
from ternplug.model.trees import NodeTree, Tree
from ternplug_xgboost.exchange.documents import tree_document
from ternplug_xgboost.internals import Document
from ternplug_xgboost.tuning import MAX_EXPORT_LEAF_GROWTH, MAX_SMALL_TREE_LEAVES

_Lowered = LoweredSplit[ValueTest]

_MIN_COVER = 1e-12  # SHAP divides by covers.


def binary_tree_document(
    tree: Tree, lowered_splits: Mapping[Split, _Lowered], shift: float, n_features: int
) -> Document:
    """Return the tree as XGBoost stores it, with `shift` added to every leaf."""
    tree = tree.by_node()
    lowered = [lowered_splits[split] for split in tree.splits]
    max_leaves = max(MAX_EXPORT_LEAF_GROWTH * tree.n_leaves, MAX_SMALL_TREE_LEAVES)
    if _count_leaves(tree, lowered) > max_leaves:
        lowered = list(map(_without_copy, lowered))
    binary = BinaryTree.of(tree, lowered)
    sources, tests = np.array(binary.sources), binary.tests

    is_leaf = sources < 0
    means = np.zeros(len(sources))
    covers = np.maximum(binary.covers, _MIN_COVER)
    means[is_leaf] = tree.values[~sources[is_leaf], 0] + shift
    spreads = _sum_upwards(binary.left, covers, means)

    # A ternary split's gain is shared between its two nodes by the variance that each explains.
    splits = sources[~is_leaf]
    gains = np.zeros(len(sources))
    spreads = spreads[~is_leaf] + np.finfo(np.float64).tiny
    shares = spreads / np.bincount(splits, spreads)[splits]
    gains[~is_leaf] = 2 * tree.gains[splits] * shares  # XGBoost's gain lacks the half.

    return tree_document(
        n_features,
        binary.left,
        [test.threshold if test else mean for test, mean in zip(tests, means, strict=True)],
        columns=[test.column if test else 0 for test in tests],
        default_left=[test is not None and test.default_left for test in tests],
        sets={at: test.codes for at, test in enumerate(tests) if test and test.codes is not None},
        covers=covers,
        means=means,
        gains=gains,
    )


def _without_copy(split: _Lowered) -> _Lowered:
    """Return the split without the node that serves only -inf, which then goes where NaN goes.

    Little is lost, since a DMatrix refuses -inf anyway.
    """
    match split:
        case BinaryNode(left=BranchEnd(share=0.0), right=rest):
            return rest
    return split


def _count_leaves(tree: NodeTree, lowered: Sequence[_Lowered]) -> int:
    """Count the leaves of the binary tree, including those of copied subtrees."""
    counts = [1] * (len(lowered) or 1)
    # A split's children come after it, so going backwards counts them first.
    for source, children in reversed(list(enumerate(tree.children.tolist()))):
        reached = (children[end.branch] for end in ends_of(lowered[source]))
        counts[source] = sum(1 if child < 0 else counts[child] for child in reached)
    return counts[0]


def _sum_upwards(left: Sequence[int], covers: Floats, means: Floats) -> Floats:
    """Fill in `covers` and `means` of the inner nodes, from those of the leaves.

    Return each node's sum of squares between its two children, which is 0 for a leaf.
    """
    spreads = np.zeros(len(left))
    for node in reversed(range(len(left))):
        if (child := left[node]) >= 0:
            covers[node] = covers[child] + covers[child + 1]
            right_share = covers[child + 1] / covers[node]
            step = means[child + 1] - means[child]
            means[node] = means[child] + right_share * step
            spreads[node] = covers[child] * right_share * step**2
    return spreads
