"""Growing a tree from sums over its rows, with the same search as for rows in memory."""

import operator
from collections.abc import Sequence
from functools import reduce
from itertools import chain

import numpy as np

from ternplug.arrays import Floats, Ints
from ternplug.compute.blocks import total
from ternplug.compute.workers import Workers
from ternplug.encoding.binned import BinnedRows
from ternplug.encoding.features import Feature
from ternplug.tree import state, steps
from ternplug.tree.gradients import LOW_HALF
from ternplug.tree.grower import GrowthSettings, NextTree, TreeSearch
from ternplug.tree.sampling import PROBE_ROWS, GradientSampler, list_probed_rows
from ternplug.tree.structure import Structure
from ternplug.tree.sums import Division, FitLayout, RowSums, TreeLayout


class SumsGrower:
    """A `Grower` that has only `RowSums`. Its workspace has one block, which stands for the table.

    Where a step would read rows, their sums are written in its place. One question both divides a
    level and builds the next, so the child to leave out is told from its parent's sums.
    """

    def __init__(
        self,
        *,
        sums: RowSums,
        features: Sequence[Feature],
        settings: GrowthSettings,
        permutations: Sequence[BinnedRows],
        n_outputs: int,
        sample_weights: Floats,
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        """`permutations` need hold no rows, and `n_outputs` are those of the whole model.

        `sample_weights` are those of a sample, which must show whether any row has none.
        """
        self._sums, self._weighs_all_rows = sums, bool(sample_weights.all())
        self._reads_probe = isinstance(settings.sampler, GradientSampler)
        self._probed = np.empty(min(sums.n_rows, PROBE_ROWS), np.int64)
        # The search reads no other rows than those that the row sampler probes.
        gradients, hessians = np.zeros((2, len(permutations) * n_outputs, len(self._probed)))
        probed_rows = state.Rows(
            bins=permutations[0],
            first_row=0,
            n_rows=sums.n_rows,
            per_block=PROBE_ROWS,
            gradients=gradients,
            hessians=hessians,
            weights=np.ones(len(self._probed)),
            mean_weight=float(sample_weights.mean()),
        )
        self.search = search = TreeSearch(
            features=features,
            settings=settings,
            permutations=permutations,
            rows=probed_rows,
            rng=rng,
            workers=workers,
            n_builders=sums.most_threads,
        )
        sums.prepare(
            FitLayout(
                params=search.params,
                sampler=search.sampler,
                columns=search.space.columns,
                n_packs=len(search.sample.packs),
                n_builders=search.n_builders,
            )
        )

    def grow(self, next_tree: NextTree) -> Structure:
        return self.search.grow(
            next_tree, sum_squares=self._sum_squares, take_all_steps=self._take_all_steps
        )

    def _sum_squares(self, outputs: slice) -> Floats:
        return total([*chain(*self._sums.sum_squares(outputs))])

    def _take_all_steps(self) -> int:
        sample = self.search.sample
        self.search.tree["lacks_rows"] = True
        if self._reads_probe:
            self._probe()
        built: dict[int, Ints] = {}
        while (step := self._search_until_rows_are_needed()) < steps.DONE:
            if step == steps.SAMPLE:
                blocks = np.concatenate(self._sums.sample(self._layout()))
                sample.totals[0] = blocks.cumsum(axis=0)[-1]  # They add in order, as in memory.
            elif step == steps.GATHER and self.search.params.max_depth:
                built = dict(enumerate(_added(self._sums.build_root(sample.units))))
            elif step == steps.PARTITION:
                built = self._divide()
            elif step == steps.BUILD:
                self._write_histograms(built)
        return step

    def _search_until_rows_are_needed(self) -> int:
        has_histograms = self.search.tree["step"] == steps.BUILD
        step = self.search.take_steps(with_helpers=has_histograms, pauses=False)
        self.search.recall_helpers()  # The runs of rows may need the same cores.
        return step

    def _probe(self) -> None:
        search, first = self.search, self.search.tree["first_output"]
        outputs = slice(first, first + search.params.n_outputs)
        list_probed_rows(search.tree["seed"], self._sums.n_rows, self._probed)
        search.rows.gradients[outputs] = sum(self._sums.probe(outputs, self._probed))

    def _layout(self) -> TreeLayout:
        search = self.search
        return TreeLayout(
            tree=search.space.tree,
            features=search.features,
            groups=search.sample.groups,
            members=search.sample.members,
            location=search.rows.bins.location,
            n_nodes=len(search.space.nodes.table),
            n_slots=len(search.space.nodes.histograms),
        )

    def _divide(self) -> dict[int, Ints]:
        """Fill in the children's sizes, and return the histograms of the lighter ones."""
        nodes, search, tree = self.search.space.nodes, self.search.space.search, self.search.tree
        parents = nodes.splitting[: tree["n_splitting"]]
        own = nodes.table[parents]
        masses = self._weigh_branches(own)
        children = slice(own["first_child"][0], tree["n_nodes"])
        is_last = self.search.params.is_oblivious and tree["n_made"] == self.search.params.max_depth
        if is_last and self._weighs_all_rows:  # all that matters is which leaves are empty
            sizes = masses[:, : search.splits["n_branches"][own["split"][0]]].ravel()
            nodes.slices[0, children, 0], nodes.slices[0, children, 1] = 0, sizes
            return {}
        self._heaviest = own["first_child"] + masses.argmax(axis=1)
        masses[np.arange(len(own)), masses.argmax(axis=1)] = 0
        built = (own["first_child"][:, None] + np.arange(3))[(masses > 0) & (not is_last)]

        numbers = np.unique(own["split"])
        division = Division(
            parents=parents,
            nodes=own,
            numbers=numbers,
            splits=search.splits[numbers],
            branches=search.branches[numbers],
            children=children,
            built=built,
        )
        answers = self._sums.divide(division)
        sizes, histograms = map(_added, zip(*answers, strict=True))
        nodes.slices[0, children, 0], nodes.slices[0, children, 1] = 0, sizes
        return dict(zip(built.tolist(), histograms, strict=True))

    def _weigh_branches(self, parents: state.Records) -> Ints:
        """`(parents, 3)`, in the low half of the last pack, to which each row adds at least 1."""
        search, histograms = self.search.space.search, self.search.space.nodes.histograms
        features = self.search.features[search.splits["feature"][parents["split"]]]
        bins = np.arange(features["n_bins"].max())
        entries = (features["offset"][:, None] + bins).clip(max=histograms.shape[2] - 1)
        masses = histograms[parents["slot"][:, None], -1, entries] & LOW_HALF
        masses[bins >= features["n_bins"][:, None]] = 0
        branches = search.branches[parents["split"], : len(bins)]
        return np.column_stack([(masses * (branches == at)).sum(axis=1) for at in range(3)])

    def _write_histograms(self, built: dict[int, Ints]) -> None:
        """Those of the open nodes that the search expects to be built."""
        nodes, tree = self.search.space.nodes, self.search.tree
        n_entries = self.search.sample.groups["n_entries"][: tree["n_groups"]].sum()
        pool, table = nodes.histograms[:, :, :n_entries], nodes.table
        opened = nodes.open[: tree["n_open"]]
        for number in opened[table["is_built"][opened] != 0].tolist():
            node = table[number]
            if number in built or number not in self._heaviest:
                pool[node["slot"]] = built.get(number, 0)
            else:  # it has the most weight, but not the most rows
                parent = table[node["parent"]]
                n_branches = self.search.space.search.splits[parent["split"]]["n_branches"]
                siblings = (built.get(parent["first_child"] + at, 0) for at in range(n_branches))
                pool[node["slot"]] = pool[node["subtracts_from"]] - sum(siblings)


def _added(parts: Sequence[Ints]) -> Ints:
    """Into the first, which is ours to change."""
    return reduce(operator.iadd, parts)
