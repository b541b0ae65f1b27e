"""Trees with binary nodes only, which is what other programs' formats hold.

An exporter first lowers each split to a few binary nodes, by one of the functions in
`ternplug.model.lowering`. `BinaryTree.of` then puts those together in the shape of the tree.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

from ternplug.model.trees import Tree

_Test = TypeVar("_Test")


@dataclass(frozen=True)
class BranchEnd:
    """The place at which rows leave a lowered split, by one of the branches of the original."""

    branch: int
    share: float = 1.0  # If several ends lead to one branch, they share its cover.


@dataclass(frozen=True)
class BinaryNode(Generic[_Test]):
    """A yes-or-no test in a lowered split. The kind of test says which rows go left."""

    test: _Test
    left: "BinaryNode[_Test] | BranchEnd"
    right: "BinaryNode[_Test] | BranchEnd"


LoweredSplit = BinaryNode[_Test] | BranchEnd


@dataclass(frozen=True, eq=False)
class BinaryTree(Generic[_Test]):
    """A tree as lists with an entry for each node.

    Node 0 is the root, and children follow their parent. `left` holds a node's left child, or -1 at
    a leaf, and the right child comes next after the left. `sources` holds an index into the
    original tree's `splits` or, at a leaf, the complement `~index` of one into its `values`.
    `covers` are 0 except at the leaves.

    A subtree that several ends lead to is copied for each of them.
    """

    left: list[int]
    tests: list[_Test | None]
    sources: list[int]
    covers: list[float]

    @classmethod
    def of(cls, tree: Tree, lowered: Sequence[LoweredSplit[_Test]]) -> Self:
        """Join the lowered forms of a tree's splits.

        Nodes are numbered in the order in which their parents were split, as XGBoost's are.
        """
        binary = cls(left=[], tests=[], sources=[], covers=[])
        pending: list[tuple[int, int, int, int, float, BinaryNode[_Test]]] = []

        def add_node(
            split: int, leaf: int, part: LoweredSplit[_Test] | None, depth: int, share: float
        ) -> None:
            """Add the node that rows come to from `part`, which lies `depth` tests into `split`."""
            while isinstance(part, BranchEnd):
                share *= part.share
                split, leaf = tree.follow(split, leaf, part.branch)
                part = lowered[split] if split < len(lowered) else None
                depth = 0
            if part is not None:
                heapq.heappush(pending, (split, depth, len(binary.left), leaf, share, part))
            binary.left.append(-1)
            binary.tests.append(None if part is None else part.test)
            binary.sources.append(~leaf if part is None else split)
            binary.covers.append(share * float(tree.covers[leaf]) if part is None else 0.0)

        add_node(split=0, leaf=0, part=lowered[0] if lowered else None, depth=0, share=1.0)
        while pending:
            split, depth, node, leaf, share, part = heapq.heappop(pending)
            binary.left[node] = len(binary.left)
            for side in (part.left, part.right):
                add_node(split, leaf, part=side, depth=depth + 1, share=share)
        return binary


def ends_of(part: LoweredSplit[_Test]) -> list[BranchEnd]:
    """Return the ends of a lowered split, from left to right."""
    return [part] if isinstance(part, BranchEnd) else ends_of(part.left) + ends_of(part.right)
