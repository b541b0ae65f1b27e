"""Growing a tree whose rows are on the workers. The search is the one that runs in memory."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from ternplug.arrays import Floats, Ints
from ternplug.backends.dask.shards import Shards
from ternplug.compute.workers import Workers
from ternplug.encoding.binned import BinnedRows
from ternplug.encoding.features import Feature
from ternplug.objectives.base import Derivatives
from ternplug.plan import TrainingPlan
from ternplug.tree import state, steps
from ternplug.tree.gradients import LOW_HALF
from ternplug.tree.grower import Grower
from ternplug.tree.row_sums import Division, FitLayout, TreeLayout
from ternplug.tree.sampling import PROBE_ROWS, GradientSampler, list_probed_rows


class ClusterGrower(Grower):
    """Its workspace has one block, which stands for the whole table.

    Where a step would read rows, the workers' sums are written in its place. One round trip both
    divides a level and builds the next, so the child to leave out is told from its parent's sums.
    """

    def __init__(
        self,
        plan: TrainingPlan,
        features: Sequence[Feature],
        views: Sequence[BinnedRows],
        shards: Shards,
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        self._shards, self._mean_weight = shards, float(plan.targets.weights.mean())
        self._weighs_all_rows = bool(plan.targets.weights.all())
        self._reads_probe = isinstance(plan.sampler, GradientSampler)
        self._probed = np.empty(min(shards.n_rows, PROBE_ROWS), np.int64)
        derivatives = Derivatives(*np.zeros((2, len(views) * len(plan.bias), len(self._probed))))
        super().__init__(
            *(features, views[0], derivatives, np.ones(len(self._probed)), plan.outputs_per_tree),
            *(plan.tree, plan.sampler, plan.encoding, rng, workers),
        )
        sizes = len(self._sample.packs), self._n_builders
        layout = FitLayout(self._params, self._sampler, self._space.columns, *sizes)
        shards.tell("prepare_to_grow", layout, lasts=True)

    @property
    def _n_builders(self) -> int:
        return self._shards.most_threads

    def _new_rows(self, bins: BinnedRows, derivatives: Derivatives, weights: Floats) -> state.Rows:
        place = 0, self._shards.n_rows, PROBE_ROWS
        return state.Rows(bins, *place, *derivatives, weights, self._mean_weight)

    def _sum_squares(self, first_derivative: int) -> Floats:
        outputs = slice(first_derivative, first_derivative + self._params.n_outputs)
        return self._shards.total("sum_squares", outputs)

    def _take_steps(self, after_step: Callable[[state.Workspace, int], None] | None) -> int:
        space, shards = self._space, self._shards
        self._tree["lacks_rows"] = True
        if self._reads_probe:
            self._probe()
        built: dict[int, Ints] = {}
        while (step := self._search()) < steps.DONE:
            if step == steps.SAMPLE:
                blocks = np.concatenate(shards.ask("builder.sample", self._layout()))
                space.sample.totals[0] = blocks.cumsum(axis=0)[-1]  # in order, as in memory
            elif step == steps.GATHER and self._params.max_depth:
                built = dict(
                    enumerate(_added(shards.ask("builder.build_root", space.sample.units)))
                )
            elif step == steps.PARTITION:
                built = self._divide()
            elif step == steps.BUILD:
                self._write_histograms(built)
        return step

    def _search(self) -> int:
        """Up to the next step that reads rows. Helpers then stop: workers may need the cores."""
        if self._is_compiled and self._tree["step"] == steps.BUILD:
            self._workers.keep_busy(self._help, self._n_threads)
        step = steps.take_steps(self._space, self._scans[0], 0, False)
        self._is_compiled, self._workers.is_recalled[0] = True, True
        return step

    def _probe(self) -> None:
        first = self._tree["first_output"]
        outputs = slice(first, first + self._params.n_outputs)
        list_probed_rows(self._tree["seed"], self._shards.n_rows, self._probed)
        self._rows.gradients[outputs] = sum(self._shards.ask("probe", outputs, self._probed))

    def _layout(self) -> TreeLayout:
        space, sample = self._space, self._sample
        features = self.features, sample.groups, sample.members, self._rows.bins.location
        return TreeLayout(
            space.tree, *features, len(space.nodes.table), len(space.nodes.histograms)
        )

    def _divide(self) -> dict[int, Ints]:
        """Fill in the children's sizes, and return the histograms of the lighter ones."""
        nodes, search, tree = self._space.nodes, self._space.search, self._tree
        parents = nodes.splitting[: tree["n_splitting"]]
        own = nodes.table[parents]
        masses = self._weigh_branches(own)
        children = slice(own["first_child"][0], tree["n_nodes"])
        is_last = self._params.is_oblivious and tree["n_made"] == self._params.max_depth
        if is_last and self._weighs_all_rows:  # all that matters is which leaves are empty
            sizes = masses[:, : search.splits["n_branches"][own["split"][0]]].ravel()
            nodes.slices[0, children, 0], nodes.slices[0, children, 1] = 0, sizes
            return {}
        self._heaviest = own["first_child"] + masses.argmax(axis=1)
        masses[np.arange(len(own)), masses.argmax(axis=1)] = 0
        built = (own["first_child"][:, None] + np.arange(3))[(masses > 0) & (not is_last)]

        numbers = np.unique(own["split"])
        splits = numbers, search.splits[numbers], search.branches[numbers]
        answers = self._shards.ask(
            "builder.divide", Division(parents, own, *splits, children, built)
        )
        sizes, histograms = map(_added, zip(*answers, strict=True))
        nodes.slices[0, children, 0], nodes.slices[0, children, 1] = 0, sizes
        return dict(zip(built.tolist(), histograms, strict=True))

    def _weigh_branches(self, parents: state.Records) -> Ints:
        """`(parents, 3)`, in the low half of the last pack, to which each row adds at least 1."""
        search, histograms = self._space.search, self._space.nodes.histograms
        features = self.features[search.splits["feature"][parents["split"]]]
        bins = np.arange(features["n_bins"].max())
        entries = (features["offset"][:, None] + bins).clip(max=histograms.shape[2] - 1)
        masses = histograms[parents["slot"][:, None], -1, entries] & LOW_HALF
        masses[bins >= features["n_bins"][:, None]] = 0
        branches = search.branches[parents["split"], : len(bins)]
        return np.column_stack([(masses * (branches == at)).sum(axis=1) for at in range(3)])

    def _write_histograms(self, built: dict[int, Ints]) -> None:
        """Those of the open nodes that the search expects to be built."""
        nodes, tree = self._space.nodes, self._tree
        n_entries = self._sample.groups["n_entries"][: tree["n_groups"]].sum()
        pool, table = nodes.histograms[:, :, :n_entries], nodes.table
        opened = nodes.open[: tree["n_open"]]
        for number in opened[table["is_built"][opened] != 0].tolist():
            node = table[number]
            if number in built or number not in self._heaviest:
                pool[node["slot"]] = built.get(number, 0)
            else:  # it has the most weight, but not the most rows
                parent = table[node["parent"]]
                n_branches = self._space.search.splits[parent["split"]]["n_branches"]
                siblings = (built.get(parent["first_child"] + at, 0) for at in range(n_branches))
                pool[node["slot"]] = pool[node["subtracts_from"]] - sum(siblings)


def _added(parts: Sequence[Ints]) -> Ints:
    """Into the first, which is ours to change."""
    return reduce(operator.iadd, parts)
