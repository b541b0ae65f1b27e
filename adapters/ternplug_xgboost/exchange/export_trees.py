"""A tree as XGBoost's numbered nodes, with the covers, means and gains that explain it."""

import heapq
from collections.abc import Mapping, Sequence

import numpy as np

from ternplug.arrays import Floats, Ints
from ternplug.model.conditions import Split
from ternplug.model.trees import NodeTree, Tree
from ternplug_xgboost.exchange.documents import tree_document
from ternplug_xgboost.exchange.export_splits import Cut, Nest
from ternplug_xgboost.internals import Document

_MIN_COVER = 1e-12  # SHAP divides by covers
_MAX_GROWTH, _FEW_LEAVES = 4, 256  # Copies within copies double a tree again and again.


def nested_tree(tree: Tree, nests: Mapping[Split, Nest], shift: float, n_features: int) -> Document:
    """`shift` is added to every leaf."""
    tree = tree.by_node()
    own_nests = [nests[split] for split in tree.splits]
    if _count_leaves(tree, own_nests) > max(_MAX_GROWTH * tree.n_leaves, _FEW_LEAVES):
        # The copies serve only -inf, which a DMatrix refuses. It then goes with missing values.
        own_nests = [n._replace(cuts=[c for c in n.cuts if not c.sends_to_copy]) for n in own_nests]
    sources, cuts, left, is_copy = _lay_out(tree, own_nests)
    is_leaf = sources < 0
    means, covers = np.zeros(len(left)), np.zeros(len(left))
    means[is_leaf] = tree.values[~sources[is_leaf], 0] + shift
    covers[is_leaf] = np.maximum(tree.covers[~sources[is_leaf]], _MIN_COVER)
    covers[is_copy] = _MIN_COVER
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


def _count_leaves(tree: NodeTree, nests: Sequence[Nest]) -> int:
    """With those of copies. A split's children come after it."""
    counts = [1] * (len(nests) or 1)
    for source, children in reversed(list(enumerate(tree.children.tolist()))):
        branches = nests[source].last_branch, *(cut.branch for cut in nests[source].cuts)
        counts[source] = sum(1 if children[b] < 0 else counts[children[b]] for b in branches)
    return counts[0]


def _lay_out(
    tree: NodeTree, nests: Sequence[Nest]
) -> tuple[Ints, list[Cut | None], list[int], list[bool]]:
    """For each node: its split or `~leaf`, its cut, its left child, and whether it is in a copy.

    As in XGBoost, nodes are numbered in the order in which their parents were split.
    """
    children = tree.children.tolist()
    sources: list[int] = []
    cuts: list[Cut | None] = []
    left: list[int] = []
    is_copy: list[bool] = []
    pending: list[tuple[int, int, int]] = []  # a split, the cuts already made of it, and its node

    def add_node(source: int, n_made: int, is_in_copy: bool) -> None:
        while source >= 0 and n_made == len(nests[source].cuts):
            source, n_made = children[source][nests[source].last_branch], 0
        if source >= 0:
            heapq.heappush(pending, (source, n_made, len(sources)))
        sources.append(source)
        cuts.append(None)
        left.append(-1)
        is_copy.append(is_in_copy)

    add_node(0 if nests else ~0, 0, False)
    while pending:
        source, n_made, node = heapq.heappop(pending)
        cut = nests[source].cuts[n_made]
        cuts[node], left[node] = cut, len(sources)
        sent_off = children[source][cut.branch], 0, is_copy[node] or cut.sends_to_copy
        rest = source, n_made + 1, is_copy[node]
        for child in (sent_off, rest) if cut.codes is None else (rest, sent_off):
            add_node(*child)
    return np.array(sources), cuts, left, is_copy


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
