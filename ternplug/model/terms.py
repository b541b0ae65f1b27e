"""The terms of an additive model: tables of one column or of two, each held as one tree."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from ternplug.arrays import Floats, Ints
from ternplug.data.table import Table
from ternplug.model.bands import Bands, CategoryBands
from ternplug.model.conditions import Split
from ternplug.model.ensemble import Ensemble
from ternplug.model.importance import value_changes
from ternplug.model.trees import NodeTree, Tree


@dataclass(frozen=True, eq=False)
class Term:
    """A table with an axis for each of its columns, and an effect on the margin in each cell."""

    axes: tuple[Bands, ...]
    effects: Floats  # It has a dimension for each axis.

    def cells(self, table: Table) -> Ints:
        """Return each row's position in the flattened table."""
        cells = np.zeros(table.n_rows, np.int64)
        for axis in self.axes:
            cells = cells * axis.n_bands + axis.of(table)
        return cells

    def of(self, table: Table) -> Floats:
        """Return each row's effect."""
        return self.effects.ravel()[self.cells(table)]

    def sum_by_cell(self, cells: Ints, values: Floats | None = None) -> Floats:
        """Return the sum of the rows' values in each cell or, without values, the count of rows."""
        sums = np.bincount(cells, values, self.effects.size)
        return sums.astype(np.float64).reshape(self.effects.shape)


class CellFacts(NamedTuple):
    """What the training rows in each cell of a term were like. Both are flat."""

    n_rows: Ints
    mean_targets: Floats  # It is NaN where there is no weight.


@dataclass(frozen=True, eq=False)
class TermTree(NodeTree):
    """A tree that looks a row up in a term's table. Its leaves alone hold the effects."""

    axes: tuple[Bands, ...] = field(kw_only=True)
    facts: CellFacts = field(kw_only=True)
    arity: int = field(kw_only=True)
    # Each leaf has a cell. A cell that also takes missing values has a further leaf for them.
    cell_of_leaf: Ints = field(kw_only=True)

    @classmethod
    def of(cls, term: Term, facts: CellFacts, covers: Floats, arity: int) -> Self:
        """Return a balanced tree with `arity` branches where there is room, given cells' covers."""
        builder = _Builder(term.axes, arity)
        cells = np.array(builder.cell_of_leaf)
        own_covers = np.zeros(len(cells))
        # Leaves for missing values come before those of numbers, which have the rows.
        own_covers[_last_leaves(cells)] = covers
        tree = cls(
            splits=tuple(builder.splits),
            values=term.effects.ravel()[cells, None],
            covers=own_covers,
            gains=np.zeros(len(builder.splits)),
            children=np.array(builder.children, np.int32).reshape(-1, 3),
            axes=term.axes,
            facts=facts,
            arity=arity,
            cell_of_leaf=cells,
        )
        return replace(tree, gains=np.fromiter(value_changes(tree), np.float64) / 2)

    @property
    def term(self) -> Term:
        shape = [axis.n_bands for axis in self.axes]
        return Term(self.axes, self.values[_last_leaves(self.cell_of_leaf), 0].reshape(shape))

    @property
    def cell_covers(self) -> Floats:
        return self.covers[_last_leaves(self.cell_of_leaf)]

    def as_grown(self) -> Tree:
        return self


def term_trees(ensemble: Ensemble) -> list[TermTree] | None:
    """Return the trees of an additive model, or None for any other model."""
    trees = [tree for tree in ensemble.trees if isinstance(tree, TermTree)]
    return trees if trees and len(trees) == len(ensemble.trees) else None


def _last_leaves(cell_of_leaf: Ints) -> Ints:
    return len(cell_of_leaf) - 1 - np.unique(cell_of_leaf[::-1], return_index=True)[1]


class _Builder:
    """The splits and leaves of a tree that finds a band on each axis in turn."""

    def __init__(self, axes: Sequence[Bands], arity: int) -> None:
        self._axes, self._arity = axes, arity
        self.splits: list[Split] = []
        self.children: list[list[int]] = []
        self.cell_of_leaf: list[int] = []
        self._enter(depth=0, cell=0)

    def _enter(self, depth: int, cell: int) -> int:
        """Add the subtree of the axes from `depth` on, and return it as a child is numbered."""
        if depth == len(self._axes):
            self.cell_of_leaf.append(cell)
            return -len(self.cell_of_leaf)
        axis = self._axes[depth]
        if isinstance(axis, CategoryBands):
            return self._among(range(axis.n_bands), depth, cell)
        missing = range(axis.missing_band, axis.missing_band + 1)
        return self._node(axis.presence, [missing, range(axis.n_ordered)], depth, cell)

    def _among(self, bands: range, depth: int, cell: int) -> int:
        axis = self._axes[depth]
        if len(bands) == 1:
            return self._enter(depth + 1, cell * axis.n_bands + bands[0])
        n_parts = min(self._arity, len(bands))
        ends = [len(bands) * part // n_parts for part in range(n_parts + 1)]
        parts = [bands[start:stop] for start, stop in pairwise(ends)]
        split = Split.ladder(*(axis.above(part[-1]) for part in parts[:-1]))
        return self._node(split, parts, depth, cell)

    def _node(self, split: Split, parts: Sequence[range], depth: int, cell: int) -> int:
        number, children = len(self.splits), [0, 0, 0]
        self.splits.append(split)
        self.children.append(children)
        children[: len(parts)] = [self._among(part, depth, cell) for part in parts]
        return number
