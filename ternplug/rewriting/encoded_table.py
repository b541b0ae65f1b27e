"""Rows as a model's trees see them. Unlike in scoring, a statistic's bins can be replaced."""

from dataclasses import dataclass, field

import numpy as np

from ternplug.arrays import Bins, Floats, Indices, Ints, Keys, Mask
from ternplug.compute.workers import Workers
from ternplug.data.table import Table
from ternplug.encoding.binned import BinnedRows
from ternplug.encoding.features import bin_type
from ternplug.model.conditions import Condition, Lookup, LookupExceeds, Projection
from ternplug.model.ensemble import Ensemble
from ternplug.model.trees import Tree
from ternplug.rewriting.tuning import MAX_OUTCOMES_PER_CHUNK
from ternplug.tree.structure import Structure


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """A table, with its rows' bins in each lookup.

    The bins are looked up when they are first needed, unless `set_bins` has given others.
    """

    table: Table
    _bins: dict[Lookup, Bins] = field(default_factory=dict)

    def bins(self, lookup: Lookup) -> Bins:
        if lookup not in self._bins:
            self.set_bins(lookup, lookup.bins_of(lookup.projection.keys(self.table)))
        return self._bins[lookup]

    def set_bins(self, lookup: Lookup, bins: Bins) -> None:
        self._bins[lookup] = bins.astype(bin_type(len(lookup.edges) + 1))

    def leaves(self, tree: Tree) -> Indices:
        """Return the leaf of each row."""
        structure = Structure.of(tree)
        leaves = np.empty(self.table.n_rows, np.uint32)
        step = MAX_OUTCOMES_PER_CHUNK // max(len(tree.splits), 1) + 1
        for start in range(0, len(leaves), step):
            rows = slice(start, start + step)
            part = self if step >= len(leaves) else self._part(rows)
            outcomes = np.zeros((len(tree.splits), part.table.n_rows), np.uint8)
            for outcome, split in zip(outcomes, tree.splits, strict=True):
                for bit, condition in enumerate(split.conditions):
                    outcome |= part.holds(condition).view(np.uint8) * np.uint8(1 << bit)
            structure.route(BinnedRows.of_bytes(outcomes), leaves[rows], Workers())
        return leaves

    def _part(self, rows: slice) -> "EncodedTable":
        table = self.table.take(np.arange(*rows.indices(self.table.n_rows)))
        return EncodedTable(table, {lookup: bins[rows] for lookup, bins in self._bins.items()})

    def margin(self, ensemble: Ensemble, offset: Floats | float) -> Floats:
        """Return the model's margins plus the offset, as `(outputs, rows)`."""
        margin = ensemble.bias[:, None].repeat(self.table.n_rows, axis=1)
        for tree in ensemble.trees:
            margin[tree.outputs] += tree.values.T[:, self.leaves(tree)]
        return margin + offset

    def holds(self, condition: Condition) -> Mask:
        """Return a mask of the rows for which the condition holds."""
        if isinstance(condition, LookupExceeds):
            return self.bins(condition.lookup) > condition.threshold
        return condition.holds(self.table)


def count_keys(projection: Projection, table: Table) -> tuple[Keys, Indices, Ints]:
    """Return the distinct keys, each row's position among them, and each key's number of rows."""
    keys, codes, counts = np.unique(projection.keys(table), return_inverse=True, return_counts=True)
    return keys, codes.astype(np.uint32), counts
