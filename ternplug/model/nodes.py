"""Either kind of tree as nodes that a person can walk, each with its cover and mean value."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ternplug.arrays import Floats, Mask
from ternplug.data.table import Table
from ternplug.model.ensemble import Ensemble
from ternplug.model.trees import NodeTree, ObliviousTree, Tree


@dataclass(frozen=True, eq=False)
class Node:
    """A leaf, or a split and the nodes below it.

    `value` is the mean of the node's leaves, weighted by cover. `split` is an index into the tree's
    splits, or None at a leaf.
    """

    cover: float
    value: Floats  # (width,)
    split: int | None = None
    children: tuple["Node", ...] = ()


class Branches(NamedTuple):
    """The covers and effects of one split's branches, over all the nodes that use the split.

    A branch's effect is its mean value, less that of its parent.
    """

    covers: Floats  # (branches,)
    effects: Floats  # (branches, width)


def tree_at(ensemble: Ensemble, index: int) -> Tree:
    """Return one tree as it was grown. A negative index counts from the end."""
    if not -len(ensemble.trees) <= index < len(ensemble.trees):
        raise ValueError(f"there is no tree {index}: the model has {len(ensemble.trees)}, from 0")
    return ensemble.trees[index].as_grown()


def root_of(tree: Tree) -> Node:
    """Return the tree's root, from which all its nodes can be reached."""
    if isinstance(tree, NodeTree) and tree.splits:
        return _grown_nodes(tree)[0]
    return _oblivious_node(tree, level=0, first_leaf=0)


def branches_of(tree: Tree) -> list[Branches]:
    """Return the covers and effects of the branches, for each of the tree's splits."""
    if isinstance(tree, ObliviousTree):
        return [_level_branches(tree, level) for level in range(len(tree.splits))]
    assert isinstance(tree, NodeTree)
    return [
        Branches(
            np.array([child.cover for child in node.children]),
            np.array([(child.value - node.value) * (child.cover > 0) for child in node.children]),
        )
        for node in _grown_nodes(tree)
    ]


def rows_at(tree: Tree, split: int, table: Table) -> Mask:
    """Return which rows reach a split. All of them reach each level of an oblivious tree."""
    reaches = np.ones(table.n_rows, np.bool_)
    for above, branch in tree.path_to(split):
        reaches &= tree.splits[above].branches(table) == branch
    return reaches


def _leaf(tree: Tree, leaf: int) -> Node:
    return Node(float(tree.covers[leaf]), tree.values[leaf])


def _parent(split: int, children: list[Node]) -> Node:
    cover = sum(child.cover for child in children)
    total = np.sum([child.cover * child.value for child in children], axis=0)
    return Node(cover, total / (cover or 1.0), split, tuple(children))


def _grown_nodes(tree: NodeTree) -> list[Node]:
    """Return the node of each split. They are built backwards, as children follow their parent."""
    nodes: dict[int, Node] = {}
    for index in reversed(range(len(tree.splits))):
        children = tree.children[index, : tree.splits[index].n_branches].tolist()
        nodes[index] = _parent(index, [nodes[c] if c >= 0 else _leaf(tree, ~c) for c in children])
    return list(reversed(nodes.values()))


def _oblivious_node(tree: Tree, level: int, first_leaf: int) -> Node:
    if level == len(tree.splits):
        return _leaf(tree, first_leaf)
    steps = [tree.follow(level, first_leaf, b) for b in range(tree.splits[level].n_branches)]
    return _parent(level, [_oblivious_node(tree, below, leaf) for below, leaf in steps])


def _level_branches(tree: ObliviousTree, level: int) -> Branches:
    # The leaves get the axes (levels below, this level's branch, node above, width).
    shape = (-1, tree.splits[level].n_branches, tree.nodes_at(level))
    covers = tree.covers.reshape(*shape, 1).sum(axis=0)
    totals = (tree.covers[:, None] * tree.values).reshape(*shape, tree.values.shape[1]).sum(axis=0)
    excess = totals - covers * _ratio(totals.sum(axis=0), covers.sum(axis=0))
    return Branches(covers.sum(axis=(1, 2)), _ratio(excess.sum(axis=1), covers.sum(axis=1)))


def _ratio(totals: Floats, covers: Floats) -> Floats:
    return np.divide(totals, covers, out=np.zeros_like(totals), where=covers > 0)
