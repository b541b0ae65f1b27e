"""The two kinds of tree: oblivious trees, and trees that are grown node by node."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Ints
from ternplug.model.conditions import Split


@dataclass(frozen=True, eq=False)
class Tree:
    """The fields and methods that both kinds of tree have. Without splits, a tree has one leaf.

    `values` have the learning rate applied, and go to the `width` outputs from `first_output` on. A
    leaf's cover is its training weight or hessian, as the host counts it. A split's gain is the
    fall in the objective, before gamma.
    """

    splits: tuple[Split, ...]
    values: Floats  # (leaves, width)
    covers: Floats  # (leaves,)
    gains: Floats  # (splits,)
    first_output: int = 0

    @property
    def n_leaves(self) -> int:
        return len(self.values)

    @property
    def outputs(self) -> slice:
        return slice(self.first_output, self.first_output + self.values.shape[1])

    @property
    @abstractmethod
    def depth(self) -> int:
        """The largest number of splits on the way to a leaf."""

    @abstractmethod
    def follow(self, split: int, leaf: int, branch: int) -> tuple[int, int]:
        """Take one step down a branch, and return the next `(split, leaf)`.

        A walk starts from `(0, 0)`. Once the split is past the last one, the leaf is reached.
        """

    @abstractmethod
    def path_to(self, split: int) -> list[tuple[int, int]]:
        """Return the splits, each with its branch, that a row must take to come to this split."""

    @abstractmethod
    def final_leaves(self, split: int, branch: int) -> Ints:
        """Return the leaves beyond a branch that could be cut again without copying a subtree."""

    @abstractmethod
    def by_node(self) -> "NodeTree":
        """Return a tree that scores the same, with a split of its own at each node."""

    @abstractmethod
    def as_grown(self) -> "Tree":
        """Return the tree without the levels of `missing_levels`, which hold no training rows."""

    def _is_added(self, index: int) -> bool:
        """Return whether a split was added after training, so that half the leaves are copies."""
        if not self.splits or self.gains[index] or self.covers[: self.n_leaves // 2].any():
            return False
        return self.splits[index].is_by_presence


@dataclass(frozen=True, eq=False)
class ObliviousTree(Tree):
    """A tree with one split for each level.

    A leaf's index is its path as a mixed-radix number, with the lowest digit first.
    """

    @property
    def depth(self) -> int:
        return len(self.splits)

    def nodes_at(self, level: int) -> int:
        """Return the number of nodes in a level, which is the place value of its digit."""
        return prod(split.n_branches for split in self.splits[:level])

    def follow(self, split: int, leaf: int, branch: int) -> tuple[int, int]:
        return split + 1, leaf + branch * self.nodes_at(split)

    def path_to(self, split: int) -> list[tuple[int, int]]:
        return []

    def final_leaves(self, split: int, branch: int) -> Ints:
        digits = np.arange(self.n_leaves) // self.nodes_at(split) % self.splits[split].n_branches
        return np.flatnonzero(digits == branch)

    def as_grown(self) -> Tree:
        if not self._is_added(-1):
            return self
        own = slice(self.n_leaves // 2, None)
        return ObliviousTree(
            splits=self.splits[:-1],
            values=self.values[own],
            covers=self.covers[own],
            gains=self.gains[:-1],
            first_output=self.first_output,
        ).as_grown()

    def by_node(self) -> "NodeTree":
        """Return the tree node by node, with one leaf for any node whose leaves are all alike.

        The nodes of a level share its gain in proportion to their covers.
        """
        splits: list[Split] = []
        is_leaf, values, covers, level_gains = [], [], [], []
        # Each node of the present level is known by the index of its first leaf.
        nodes = np.zeros(1, np.intp)
        for level in range(self.depth + 1):
            width = self.nodes_at(level)
            below = self.values.reshape(-1, width, self.values.shape[1])[:, nodes]
            is_leaf.append((below == below[0]).all(axis=(0, 2)))
            values.append(below[0])
            covers.append(self.covers.reshape(-1, width).sum(axis=0)[nodes])
            parents = nodes[~is_leaf[-1]]
            if not len(parents):
                break
            weights = covers[-1][~is_leaf[-1]]
            level_gains.append(self.gains[level] * weights / (weights.sum() or 1.0))
            splits += [self.splits[level]] * len(parents)
            nodes = (parents[:, None] + width * np.arange(self.splits[level].n_branches)).ravel()

        # Breadth first, the nodes after the root are the splits' children in turn.
        leaves = np.concatenate(is_leaf)
        children = np.zeros((len(splits), 3), np.int32)
        numbers = np.where(leaves, ~(leaves.cumsum() - 1), (~leaves).cumsum() - 1)
        n_branches = np.array([split.n_branches for split in splits])
        children[np.arange(3) < n_branches[:, None]] = numbers[1:]
        return NodeTree(
            splits=tuple(splits),
            values=np.concatenate(values)[leaves],
            covers=np.concatenate(covers)[leaves],
            gains=np.concatenate([self.gains[:0], *level_gains]),
            first_output=self.first_output,
            children=children,
        )


@dataclass(frozen=True, eq=False)
class NodeTree(Tree):
    """A tree that was grown node by node. Split 0 is the root.

    `children[split, branch]` is a later split or, if negative, `~leaf`. A binary split leaves its
    third entry 0.
    """

    children: NDArray[np.int32] = field(kw_only=True)  # (splits, 3)

    @property
    def depth(self) -> int:
        return max(self.heights(), default=0)

    def heights(self) -> list[int]:
        """Return, for each split, the largest number of splits on a path from it to a leaf."""
        height = [0] * len(self.splits)
        for node, children in reversed(list(enumerate(self.children.tolist()))):
            height[node] = 1 + max((height[child] for child in children if child > 0), default=0)
        return height

    def follow(self, split: int, leaf: int, branch: int) -> tuple[int, int]:
        child = int(self.children[split, branch])
        return (child, 0) if child >= 0 else (len(self.splits), ~child)

    def path_to(self, split: int) -> list[tuple[int, int]]:
        path = []
        while split > 0:
            split, branch = np.argwhere(self.children == split)[0].tolist()
            path.append((split, branch))
        return path

    def final_leaves(self, split: int, branch: int) -> Ints:
        child = self.children[split, branch : branch + 1].astype(np.int64)
        return ~child[child < 0]

    def as_grown(self) -> Tree:
        first = len(self.splits) // 2 + 1  # An added root is followed by a copy, then the original.
        if not self._is_added(0) or self.children[0, 1] != first:
            return self
        own = slice(self.n_leaves // 2, None)
        return NodeTree(
            splits=self.splits[first:],
            values=self.values[own],
            covers=self.covers[own],
            gains=self.gains[first:],
            first_output=self.first_output,
            children=renumbered(self.children[first:], by_splits=-first, by_leaves=-own.start),
        ).as_grown()

    def by_node(self) -> "NodeTree":
        return self


def renumbered(children: NDArray[np.int32], by_splits: int, by_leaves: int) -> NDArray[np.int32]:
    """Return `NodeTree.children` with `by_splits` added to each split, `by_leaves` to each leaf."""
    return np.select([children > 0, children < 0], [children + by_splits, children - by_leaves])


def scaled_trees(trees: Sequence[Tree], factor: float) -> tuple[Tree, ...]:
    """Return the trees with their leaves multiplied by the factor."""
    return tuple(replace(tree, values=tree.values * factor) for tree in trees)
