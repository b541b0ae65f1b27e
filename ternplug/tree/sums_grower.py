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
from ternplug.tree.packing import share_histograms
from ternplug.tree.sampling import GradientSampler, list_probed_rows
from ternplug.tree.structure import Structure
from ternplug.tree.sums import Division, FitLayout, RowSums, TreeLayout
from ternplug.tree.tuning import PROBE_ROWS


class SumsGrower:
    """A `Grower` that has only `RowSums`. Its workspace has one block, which stands for the table.

    Where a step would read rows, the runs' sums are written in its place. To save a round trip, one
    request both divides a level and builds the next. The children's sizes are not yet known then,
    so the child to leave for subtraction is chosen from its parent's histogram.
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
        """Set up the search, and prepare each run of rows for the fit.

        `permutations` need hold no rows, and `n_outputs` counts the outputs of the whole model.
        `sample_weights` are a sample's. They must contain a 0 if any row of the table weighs 0.
        """
        self._sums = sums
        self._weighs_all_rows = bool(sample_weights.all())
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
            sharing=share_histograms(
                permutations[0].block, sums.n_rows, sums.most_threads, settings.tree.quantised
            ),
        )
        sums.prepare(
            FitLayout(
                params=search.params,
                sampler=search.sampler,
                columns=search.space.columns,
                n_packs=len(search.sample.packs),
                n_builders=search.n_builders,
                n_parts=search.n_parts,
            )
        )

    def grow(self, next_tree: NextTree) -> Structure:
        return self.search.grow(
            next_tree, sum_squares=self._sum_squares, take_all_steps=self._take_all_steps
        )

    def _sum_squares(self, outputs: slice) -> Floats:
        return total([*chain(*self._sums.sum_squares(outputs))])

    def _take_all_steps(self) -> int:
        """Grow a tree, asking the runs for each step that reads rows, and return how it ended."""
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
                built = dict(enumerate(_sum_in_place(self._sums.build_root(sample.units))))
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
        """Fetch the gradients from which the search solves the threshold of the row sample."""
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
        """Fill in the children's sizes, and return the histograms of all but the heaviest ones."""
        nodes, search = self.search.space.nodes, self.search.space.search
        tree = self.search.tree
        parents = nodes.splitting[: tree["n_splitting"]]
        own = nodes.table[parents]
        masses = self._weigh_branches(own)
        children = slice(own["first_child"][0], tree["n_nodes"])
        is_last = self.search.params.is_oblivious and tree["n_made"] == self.search.params.max_depth
        # After the last level, all that matters is which leaves are empty, and the masses show
        # that.
        if is_last and self._weighs_all_rows:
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
        sizes, histograms = map(_sum_in_place, zip(*answers, strict=True))
        nodes.slices[0, children, 0], nodes.slices[0, children, 1] = 0, sizes
        return dict(zip(built.tolist(), histograms, strict=True))

    def _weigh_branches(self, parents: state.Records) -> Ints:
        """Return the mass `(parents, 3)` in each branch of these nodes' splits.

        It is the low half of the last pack, to which each row with weight adds at least 1.
        """
        search, histograms = self.search.space.search, self.search.space.nodes.histograms
        features = self.search.features[search.splits["feature"][parents["split"]]]
        bins = np.arange(features["n_bins"].max())
        entries = (features["offset"][:, None] + bins).clip(max=histograms.shape[2] - 1)
        masses = histograms[parents["slot"][:, None], -1, entries] & LOW_HALF
        masses[bins >= features["n_bins"][:, None]] = 0
        branches = search.branches[parents["split"], : len(bins)]
        return np.column_stack([(masses * (branches == at)).sum(axis=1) for at in range(3)])

    def _write_histograms(self, built: dict[int, Ints]) -> None:
        """Fill the slot of each open node that the search expects to be built from its rows."""
        nodes, tree = self.search.space.nodes, self.search.tree
        n_entries = self.search.sample.groups["n_entries"][: tree["n_groups"]].sum()
        pool, table = nodes.histograms[:, :, :n_entries], nodes.table
        opened = nodes.open[: tree["n_open"]]
        for number in opened[table["is_built"][opened] != 0].tolist():
            node = table[number]
            if number in built or number not in self._heaviest:
                pool[node["slot"]] = built.get(number, 0)
            else:
                # This child has the most mass but not the most rows, so no run has built it.
                parent = table[node["parent"]]
                n_branches = self.search.space.search.splits[parent["split"]]["n_branches"]
                siblings = (built.get(parent["first_child"] + at, 0) for at in range(n_branches))
                pool[node["slot"]] = pool[node["subtracts_from"]] - sum(siblings)


def _sum_in_place(parts: Sequence[Ints]) -> Ints:
    """Return the sum of the parts, which overwrites the first. No caller needs that part again."""
    return reduce(operator.iadd, parts)
