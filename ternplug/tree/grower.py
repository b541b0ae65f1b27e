"""Growing one tree after another in a workspace that is allocated once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ternplug.arrays import Floats, Indices
from ternplug.compute.blocks import Blocks, rows_per_task, total
from ternplug.compute.team import MAX_TEAM, Team
from ternplug.compute.workers import Workers
from ternplug.encoding.binned import BinnedRows
from ternplug.encoding.features import Feature
from ternplug.encoding.settings import EncodingSettings
from ternplug.objectives.base import Derivatives, DerivativesError
from ternplug.tree import state, steps, workspace
from ternplug.tree.column_sampler import ColumnSampler
from ternplug.tree.growth import MAX_BATCH
from ternplug.tree.leaf_problem import sum_squares
from ternplug.tree.params import SamplerParams, TreeParams, count_packs
from ternplug.tree.sampling import RowSampler
from ternplug.tree.settings import TreeSettings
from ternplug.tree.structure import NodeStructure, ObliviousStructure, Structure

_FIRST_NODES, _FIRST_SLOTS = 1024, 64
# Work is counted in rows times features. Searching a bin down a tree is as long as so many rows.
_ROWS_PER_BIN = 30
_WORK_PER_THREAD = 15_000  # less is not worth the traffic between two cores
_WORK_PER_CALL = 30_000_000  # beyond it, Python looks in after each step, so that Ctrl-C is seen


class Grower:
    """`derivatives` holds the outputs of each permutation in turn, and changes with each stage."""

    def __init__(
        self,
        features: Sequence[Feature],
        bins: BinnedRows,
        derivatives: Derivatives,
        weights: Floats,
        n_outputs: int,
        settings: TreeSettings,
        sampler: RowSampler | None,
        encoding: EncodingSettings,
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        self._rng, self._workers = rng, workers
        self._params = params = TreeParams.of(settings, n_outputs)
        self._sampler = SamplerParams() if sampler is None else sampler.params
        self._columns = ColumnSampler(features, encoding, settings)
        self._is_sample_fixed = sampler is None and self._columns.is_fixed
        sources = self._columns.source_of_feature
        self.features = workspace.tabulate_features(features, sources, settings, encoding)
        n_bins = self.features["n_bins"]
        self._noise = rng.standard_normal(steps.count_noise(self.features))

        # Permutations differ only in `location`, so the workspace has one view that is rewritten.
        self._bins, view = bins, replace(bins, location=bins.location.copy())
        self._rows = self._new_rows(view, derivatives, weights)

        searched = (n_bins**2 // 4 if settings.exhaustive and settings.arity != 2 else n_bins).sum()
        work = n_outputs * (len(weights) * len(features) + _ROWS_PER_BIN * int(searched))
        self._n_threads = min(workers.n_threads, 1 + work // _WORK_PER_THREAD, MAX_TEAM)
        self._pauses = work > _WORK_PER_CALL or params.max_depth > 10
        self._is_compiled = False
        n_packs = count_packs(settings, n_outputs)
        self._sample = workspace.new_sample(self._rows, params, n_packs, self._n_builders)
        self._allocate(_FIRST_NODES, min(_FIRST_SLOTS, 2 ** min(params.max_depth, 30)))

    @property
    def leaf_of_row(self) -> Indices:
        """In the last tree, for the bins that it was grown on."""
        return self._space.grown.leaf_of_row

    def grow(
        self,
        bins: BinnedRows,
        first_derivative: int,
        outputs: slice,
        random_strength: float,
        last_leaf_size: float = math.nan,
        after_step: Callable[[state.Workspace, int], None] | None = None,
    ) -> Structure:
        """The next tree, from the derivatives in the rows from `first_derivative` on.

        With `after_step(workspace, step)` it is grown one step to a call, with the same result.
        """
        if bins is not self._bins:
            self._bins, self._rows.bins.location[:] = bins, bins.location
            self._tree["is_packed"] = False
        seed = int(self._rng.random() * 2**31)
        squares = partial(self._sum_squares, first_derivative)
        self._columns.draw_for_tree(outputs, squares, self._rng, self._space.columns)
        while True:
            tree = self._tree
            tree["seed"], tree["first_output"], tree["step"] = seed, first_derivative, steps.START
            tree["random_strength"], tree["last_leaf_size"] = random_strength, last_leaf_size
            if (outcome := self._take_steps(after_step)) == steps.DONE:
                tree["is_packed"] = self._is_sample_fixed
                return self._structure()
            if outcome == steps.NOT_FINITE:
                raise DerivativesError
            full, lacks_nodes = self._space, outcome == steps.TOO_FEW_NODES
            n_nodes, n_slots = len(full.nodes.table), len(full.nodes.histograms)
            self._allocate(*(2 * n_nodes, n_slots) if lacks_nodes else (n_nodes, 2 * n_slots))
            self._space.columns.in_tree[:] = full.columns.in_tree

    @property
    def _n_builders(self) -> int:
        return self._n_threads

    def _new_rows(self, bins: BinnedRows, derivatives: Derivatives, weights: Floats) -> state.Rows:
        place = 0, len(weights), rows_per_task(len(weights))
        return state.Rows(bins, *place, *derivatives, weights, float(weights.mean()))

    def _sum_squares(self, first_derivative: int) -> Floats:
        gradients = self._rows.gradients[first_derivative:][: self._params.n_outputs]
        return total(sum_squares(gradients, Blocks.of(self._rows.n_rows)))

    def _take_steps(self, after_step: Callable[[state.Workspace, int], None] | None) -> int:
        step, pauses = steps.START, self._pauses or after_step is not None
        while step < steps.DONE:
            if self._is_compiled:  # or a helper might do the compiling, deaf to Ctrl-C
                self._workers.keep_busy(self._help, self._n_threads)
            step = steps.take_steps(self._space, self._scans[0], 0, pauses)
            self._is_compiled = True
            if after_step is not None:
                after_step(self._space, step)
        return step

    def _structure(self) -> Structure:
        grown = self._space.grown
        n_made, n_entries, n_leaves = grown.sizes.tolist()
        # As bytes, since numpy copies records field by field.
        splits = bytearray(self._split_bytes[: n_made * state.SPLIT.itemsize])
        parts = np.frombuffer(splits, state.SPLIT), grown.branches[:n_entries].copy(), n_leaves
        if self._params.is_oblivious:
            return ObliviousStructure(*parts)
        return NodeStructure(*parts, grown.children[:n_made].copy())

    def _allocate(self, n_nodes: int, n_slots: int) -> None:
        sample = self._sample
        n_searches = 1 if self._params.is_oblivious else min(n_slots, 3 * MAX_BATCH)
        n_tasks = max(len(sample.totals), len(sample.groups), n_searches)
        team = Team.of(self._n_threads, n_tasks, self._workers.is_recalled)
        search = workspace.new_search(self.features, self._noise, n_searches, n_nodes)
        settings = self._params, self._sampler, self._columns.allocate(n_searches)
        self._space = space = workspace.new_workspace(
            *settings, team, self._rows, sample, search, n_slots
        )
        self._scans = scans = [workspace.new_scan(space) for _ in range(self._n_threads)]
        self._tree, self._split_bytes = space.tree[0], space.grown.splits.view(np.uint8).data
        self._tree["n_builders"] = self._n_builders
        self._help = lambda thread: steps.take_steps(space, scans[thread], thread, False)
