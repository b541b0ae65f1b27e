"""The work of one run of rows in growing a tree: sampling, dividing, and summing histograms."""

import numpy as np

from ternplug.arrays import Floats, Ints
from ternplug.compute.blocks import Blocks, PartialSum, rows_per_task, shortened
from ternplug.compute.calls import Callee
from ternplug.compute.workers import Workers
from ternplug.encoding.binned import BinnedRows
from ternplug.objectives.base import Derivatives
from ternplug.tree import state, steps, workspace
from ternplug.tree.gradients import N_SAMPLED
from ternplug.tree.leaf_problem import sum_squares
from ternplug.tree.sums import Division, FitLayout, TreeLayout


class RunSums:
    """One run of a table's rows, which takes the steps of `ternplug.tree.steps` that read them."""

    def __init__(
        self,
        fit: FitLayout,
        *,
        bins: BinnedRows,
        derivatives: Derivatives,
        weights: Floats,
        first_row: int,
        n_table_rows: int,
        workers: Workers,
    ) -> None:
        """Hold the run that starts at the table's `first_row`, which must begin a block."""
        self._fit, self._workers = fit, workers
        self._blocks = Blocks.of(n_table_rows, first_row, first_row + len(weights))
        self._rows = state.Rows(
            bins=bins.with_own_location(),
            first_row=first_row,
            n_rows=n_table_rows,
            per_block=rows_per_task(n_table_rows),
            gradients=derivatives.gradient,
            hessians=derivatives.hessian,
            weights=shortened(weights),
            mean_weight=1.0,
        )
        self._sample = workspace.new_sample(self._rows, fit.params, fit.n_packs, fit.n_builders)
        self._sizes = 0, 0  # The workspace has room for this many nodes and slots.
        self._is_packed = False

    def sum_squares(self, outputs: slice) -> list[PartialSum]:
        """Return the sums of these outputs' squared gradients, by block."""
        return sum_squares(self._rows.gradients[outputs], self._blocks)

    def probe(self, outputs: slice, positions: Ints) -> Floats:
        """Return the gradients of these rows of the table, with 0 for a row of another run."""
        own = positions - self._rows.first_row
        gradients = self._rows.gradients[outputs].take(own, axis=1, mode="clip")
        return np.where((own >= 0) & (own < len(self._sample.rows)), gradients, 0.0)

    def sample(self, layout: TreeLayout) -> Floats:
        """Begin a tree: draw the run's rows, and return each block's `Sample.totals`."""
        if self._sizes != (layout.n_nodes, layout.n_slots):
            self._allocate(layout)
        space, sample = self._space, self._sample
        space.tree[:], space.search.features[:] = layout.tree, layout.features
        space.tree["is_packed"] &= self._is_packed
        sample.groups[:], sample.members[:] = layout.groups, layout.members
        self._rows.bins.location[:] = layout.location
        self._take(steps.SAMPLE, len(sample.totals))
        return sample.totals

    def build_root(self, units: Floats) -> Ints:
        """Pack the sample in these units, and return the root's histogram `(1, packs, entries)`."""
        sample, slices = self._sample, self._space.nodes.slices
        sample.units[:] = units
        sample.starts[:] = np.append(0, sample.totals[:, 0, N_SAMPLED].cumsum())
        self._take(steps.GATHER, len(sample.totals))
        self._is_packed = True
        slices[:, 0, 0], slices[:, 0, 1] = sample.starts[:-1], sample.starts[1:]
        self._space.nodes.table["n_rows"][0] = sample.starts[-1]
        return self._build(np.zeros(1, np.int64))

    def divide(self, division: Division) -> tuple[Ints, Ints]:
        """Divide the rows, and return the number in each child and the wanted histograms."""
        space, nodes, parents = self._space, self._space.nodes, division.parents
        nodes.table[parents], nodes.splitting[: len(parents)] = division.nodes, parents
        space.search.splits[division.numbers] = division.splits
        space.search.branches[division.numbers] = division.branches
        space.tree["n_splitting"], space.tree["n_searches"] = len(parents), len(division.numbers)
        self._take(steps.PARTITION, len(nodes.slices))
        ends = nodes.slices[:, division.children].sum(axis=0)
        nodes.table["n_rows"][division.children] = sizes = ends[:, 1] - ends[:, 0]
        return sizes, self._build(division.built)

    def _build(self, built: Ints) -> Ints:
        """Return these nodes' histograms `(nodes, packs, entries)`, in a buffer that is reused."""
        nodes, tree = self._space.nodes, self._space.tree[0]
        nodes.table["slot"][built] = np.arange(len(built))
        nodes.table["is_built"][built] = True
        nodes.open[: len(built)], tree["n_open"] = built, len(built)
        self._take(steps.BUILD, tree["n_groups"] * tree["n_parts"] if len(built) else 0)
        n_entries = self._sample.groups["n_entries"][: tree["n_groups"]].sum()
        used = nodes.histograms[: len(built), :, :n_entries]
        answer = self._outgoing[: used.size].reshape(used.shape)
        answer[:] = used
        for spare, slot in zip(nodes.spares, nodes.spare_slots, strict=True):
            if slot != state.NONE and len(built):
                answer[slot] += spare[:, :n_entries]
        return answer

    def _take(self, step: int, n_tasks: int) -> None:
        self._space.tree["step"] = step
        steps.take_step(self._workers.team(n_tasks), self._read_rows, self._space, n_tasks)

    def _allocate(self, layout: TreeLayout) -> None:
        self._sizes = layout.n_nodes, layout.n_slots
        search = workspace.new_search(
            layout.features, noise=np.empty(0), n_searches=1, n_nodes=layout.n_nodes
        )
        # Each node that is split has a histogram at the search, and at most two children to build.
        self._space = workspace.new_workspace(
            params=self._fit.params,
            sampler=self._fit.sampler,
            columns=self._fit.columns,
            rows=self._rows,
            sample=self._sample,
            search=search,
            n_slots=2 * layout.n_slots,
            n_parts=self._fit.n_parts,
            n_threads=self._workers.n_threads,
        )
        self._read_rows = Callee(steps.read_rows, self._space, 0, 0)
        # One buffer serves all the answers, since fresh memory would cost page faults.
        self._outgoing = np.empty(self._space.nodes.histograms.size, np.int64)
