"""The two kinds of tree."""

from abc import abstractmethod
from dataclasses import dataclass, field
from math import prod

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Ints
from ternplug.model.conditions import Split


@dataclass(frozen=True, eq=False)
class Tree:
    """Without splits, a tree has one leaf."""

    splits: tuple[Split, ...]
    values: Floats  # (leaves, width), with the learning rate applied
    covers: Floats  # (leaves,): the training weight or hessian in each, as the host counts it
    gains: Floats  # (splits,): the fall in the objective, before gamma
    first_output: int = 0  # values go to outputs `first_output : first_output + width`

    @property
    def n_leaves(self) -> int:
        return len(self.values)

    @property
    def outputs(self) -> slice:
        return slice(self.first_output, self.first_output + self.values.shape[1])

    @property
    @abstractmethod
    def depth(self) -> int:
        """The most splits on the way to a leaf."""

    @abstractmethod
    def follow(self, split: int, leaf: int, branch: int) -> tuple[int, int]:
        """One step down, from `(0, 0)`. Once the split is past the last, the leaf is reached."""

    @abstractmethod
    def path_to(self, split: int) -> list[tuple[int, int]]:
        """The splits, each with its branch, that a row must take to come to this one."""

    @abstractmethod
    def final_leaves(self, split: int, branch: int) -> Ints:
        """The leaves beyond a branch that could be cut again without copying a subtree."""

    @abstractmethod
    def by_node(self) -> "NodeTree":
        """A tree that scores the same, with a split of its own at each node."""

    @abstractmethod
    def as_grown(self) -> "Tree":
        """Return it without the levels of `missing_levels`, which no training row has a part in."""

    def _is_added(self, index: int) -> bool:
        """Whether that split was added, and so the first half of the leaves is a copy."""
        if not self.splits or self.gains[index] or self.covers[: self.n_leaves // 2].any():
            return False
        return self.splits[index].is_by_presence


@dataclass(frozen=True, eq=False)
class ObliviousTree(Tree):
    """A split per level. A leaf's index is its path as a mixed-radix number, lowest digit first."""

    @property
    def depth(self) -> int:
        return len(self.splits)

    def nodes_at(self, level: int) -> int:
        """How many a level has, which is the place value of its digit."""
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
            self.splits[:-1], self.values[own], self.covers[own], self.gains[:-1], self.first_output
        ).as_grown()

    def by_node(self) -> "NodeTree":
        """A node whose leaves are all alike is a leaf. Nodes share their level's gain by cover."""
        splits: list[Split] = []
        is_leaf, values, covers, level_gains = [], [], [], []
        nodes = np.zeros(1, np.intp)  # of one level, each as the index of its first leaf
        for level in range(self.depth + 1):
            width = self.nodes_at(level)
            below = self.values.reshape(-1, width, self.values.shape[1])[:, nodes]
            is_leaf.append((below == below[0]).all(axis=(0, 2)))
            values.append(below[0])
            covers.append(self.covers.reshape(-1, width).sum(axis=0)[nodes])
            if not len(parents := nodes[~is_leaf[-1]]):
                break
            weights = covers[-1][~is_leaf[-1]]
            level_gains.append(self.gains[level] * weights / (weights.sum() or 1.0))
            splits += [self.splits[level]] * len(parents)
            nodes = (parents[:, None] + width * np.arange(self.splits[level].n_branches)).ravel()

        # Breadth first, the nodes after the root are the splits' children in turn.
        leaves, children = np.concatenate(is_leaf), np.zeros((len(splits), 3), np.int32)
        numbers = np.where(leaves, ~(leaves.cumsum() - 1), (~leaves).cumsum() - 1)
        n_branches = np.array([split.n_branches for split in splits])
        children[np.arange(3) < n_branches[:, None]] = numbers[1:]
        of_leaves = np.concatenate(values)[leaves], np.concatenate(covers)[leaves]
        gains = np.concatenate([self.gains[:0], *level_gains])
        return NodeTree(tuple(splits), *of_leaves, gains, self.first_output, children=children)


@dataclass(frozen=True, eq=False)
class NodeTree(Tree):
    """Grown node by node. Split 0 is the root.

    `children[split, branch]` is a later split or, if negative, `~leaf`. A binary split leaves its
    third entry 0.
    """

    children: NDArray[np.int32] = field(kw_only=True)  # (splits, 3)

    @property
    def depth(self) -> int:
        return max(self.heights(), default=0)

    def heights(self) -> list[int]:
        """For each split, the most on a path from it to a leaf."""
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
        if not self._is_added(0) or self.children[0, 1] != (first := len(self.splits) // 2 + 1):
            return self
        own = slice(self.n_leaves // 2, None)
        return NodeTree(
            self.splits[first:],
            self.values[own],
            self.covers[own],
            self.gains[first:],
            self.first_output,
            children=renumbered(self.children[first:], -first, -own.start),
        ).as_grown()

    def by_node(self) -> "NodeTree":
        return self


def renumbered(children: NDArray[np.int32], by_splits: int, by_leaves: int) -> NDArray[np.int32]:
    """Return `NodeTree.children` with so much added to the number of each split and each leaf."""
    return np.select([children > 0, children < 0], [children + by_splits, children - by_leaves])
