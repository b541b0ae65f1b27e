"""The protocol of a back end's grower, and the split search that every grower holds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.sizes import (
    INITIAL_HISTOGRAM_SLOTS,
    INITIAL_NODES,
    MAX_DEPTH_PER_CALL,
    MAX_SPLITS_PER_ROUND,
    MAX_WORK_PER_CALL,
    WORK_PER_CUT,
    WORK_PER_SQUARED_THREAD,
)
from ternplug.compute.team import MAX_TEAM
from ternplug.compute.workers import Workers
from ternplug.encoding.binned import BinnedRows
from ternplug.encoding.features import Feature
from ternplug.encoding.settings import EncodingSettings
from ternplug.objectives.base import DerivativesError
from ternplug.tree import state, steps, workspace
from ternplug.tree.column_sampler import ColumnSampler
from ternplug.tree.packing import share_histograms
from ternplug.tree.params import SamplerParams, TreeParams, count_packs
from ternplug.tree.sampling import RowSampler
from ternplug.tree.settings import TreeSettings
from ternplug.tree.structure import NodeStructure, ObliviousStructure, Structure
from ternplug.tree.warm_up import compile_on_two_cores


class GrowthSettings(NamedTuple):
    """The part of a plan that decides how its trees grow."""

    n_outputs: int  # One tree serves this many outputs.
    tree: TreeSettings
    sampler: RowSampler | None
    encoding: EncodingSettings


class NextTree(NamedTuple):
    """The inputs that change from one tree of a fit to the next."""

    permutation: int  # Its bins and derivatives choose the splits.
    outputs: slice
    random_strength: float
    last_leaf_size: float = math.nan  # The row sampler reads the last tree's mean absolute leaf.


class Grower(Protocol):
    """A back end's way to grow trees. A whole tree is one call, so that it can stay compiled."""

    def grow(self, next_tree: NextTree) -> Structure:
        """Return a tree without leaf values, for the derivatives that the rows now have."""


class TreeSearch:
    """The workspace in which one tree after another is grown, and the columns that each may use.

    A grower takes the steps of `ternplug.tree.steps` in it, in its own way.
    """

    def __init__(
        self,
        *,
        features: Sequence[Feature],
        settings: GrowthSettings,
        permutations: Sequence[BinnedRows],
        rows: state.Rows,
        rng: np.random.Generator,
        workers: Workers,
        sharing: tuple[int, int] | None = None,
    ) -> None:
        """Allocate the workspace, and choose how many threads will grow each tree.

        `rows` has the first permutation's bins, and the derivatives of all permutations in turn.
        `sharing` is that of `share_histograms`, by default for the search's own rows and threads.
        """
        self._permutations, self._rng, self._workers = permutations, rng, workers
        tree = settings.tree
        self.params = TreeParams.of(tree, settings.n_outputs)
        self.sampler = SamplerParams() if settings.sampler is None else settings.sampler.params
        self._columns = ColumnSampler(features, settings.encoding, tree)
        self._is_sample_fixed = settings.sampler is None and self._columns.is_fixed
        sources = self._columns.source_of_feature
        self.features = workspace.tabulate_features(features, sources, tree, settings.encoding)
        self._noise = rng.standard_normal(steps.count_noise(self.features))
        # Permutations differ only in `location`, so the workspace has one view that is rewritten.
        self.rows = replace(rows, bins=rows.bins.with_own_location())
        self._permutation = 0

        n_bins = self.features["n_bins"]
        n_cuts = int((n_bins**2 // 4 if tree.exhaustive and tree.arity != 2 else n_bins).sum())
        n_cells = rows.gradients.shape[1] * len(features)
        work = settings.n_outputs * (n_cells + WORK_PER_CUT * n_cuts)
        n_useful = max(math.isqrt(work // WORK_PER_SQUARED_THREAD), 1)
        self._n_threads = min(workers.n_threads, n_useful, MAX_TEAM)
        self.n_builders, self.n_parts = sharing or share_histograms(
            rows.bins.block, rows.n_rows, self._n_threads, tree.quantised
        )
        self.is_long = work > MAX_WORK_PER_CALL or self.params.max_depth > MAX_DEPTH_PER_CALL
        n_packs = count_packs(tree, settings.n_outputs)
        self.sample = workspace.new_sample(self.rows, self.params, n_packs, self.n_builders)
        n_binary_leaves = 2 ** min(self.params.max_depth, 30)  # The depth may be `NO_LIMIT`.
        self._allocate(n_nodes=INITIAL_NODES, n_slots=min(INITIAL_HISTOGRAM_SLOTS, n_binary_leaves))
        if workers.n_threads > 1:
            compile_on_two_cores(self.space)
        self._kernels = steps.StepKernels.of(self.space)

    def grow(
        self,
        next_tree: NextTree,
        *,
        sum_squares: Callable[[slice], Floats],
        take_all_steps: Callable[[], int],
    ) -> Structure:
        """Draw the tree's columns, have the grower take its steps, and return what was grown.

        `sum_squares(outputs)` returns the sum of each of those outputs' squared gradients.
        `take_all_steps` returns the step that ended the tree. If that tells of a lack of room, the
        workspace is doubled and `take_all_steps` is called again.
        """
        permutation, outputs = next_tree.permutation, next_tree.outputs
        if permutation != self._permutation:
            self.rows.bins.location[:] = self._permutations[permutation].location
            self._permutation = permutation
            self.tree["is_packed"] = False
        first = permutation * len(self.rows.gradients) // len(self._permutations) + outputs.start
        seed = int(self._rng.random() * 2**31)
        squares = partial(sum_squares, slice(first, first + self.params.n_outputs))
        self._columns.draw_for_tree(outputs, squares, self._rng, self.space.columns)
        while True:
            tree = self.tree
            tree["seed"], tree["first_output"], tree["step"] = seed, first, steps.START
            tree["random_strength"] = next_tree.random_strength
            tree["last_leaf_size"] = next_tree.last_leaf_size
            outcome = take_all_steps()
            if outcome == steps.DONE:
                tree["is_packed"] = self._is_sample_fixed
                return self._structure()
            if outcome == steps.NOT_FINITE:
                raise DerivativesError
            full, lacks_nodes = self.space, outcome == steps.TOO_FEW_NODES
            self._allocate(
                n_nodes=len(full.nodes.table) * (2 if lacks_nodes else 1),
                n_slots=len(full.nodes.histograms) * (1 if lacks_nodes else 2),
            )
            self.space.columns.in_tree[:] = full.columns.in_tree

    def take_steps(self, *, with_helpers: bool, pauses: bool) -> int:
        """Take steps in one compiled call, or only one if it `pauses`, and return the last."""
        team = self._workers.team(self._n_threads if with_helpers else 1)
        return steps.take_steps(team, self._kernels, self.space, pauses)

    def recall_helpers(self) -> None:
        """Stop the helper threads from waiting for the next step, which frees their cores."""
        self._workers.recall()

    def _structure(self) -> Structure:
        grown = self.space.grown
        n_made, n_entries, n_leaves = grown.sizes.tolist()
        # The splits are copied as bytes, since numpy copies records field by field.
        split_bytes = bytearray(self._split_bytes[: n_made * state.SPLIT.itemsize])
        splits = np.frombuffer(split_bytes, state.SPLIT)
        branches = grown.branches[:n_entries].copy()
        if self.params.is_oblivious:
            return ObliviousStructure(splits, branches, n_leaves)
        return NodeStructure(splits, branches, n_leaves, grown.children[:n_made].copy())

    def _allocate(self, n_nodes: int, n_slots: int) -> None:
        """Make a workspace with room for `n_nodes` nodes, and for `n_slots` histograms at once."""
        n_searches = 1 if self.params.is_oblivious else min(n_slots, 3 * MAX_SPLITS_PER_ROUND)
        self.space = space = workspace.new_workspace(
            params=self.params,
            sampler=self.sampler,
            columns=self._columns.allocate(n_searches),
            rows=self.rows,
            sample=self.sample,
            search=workspace.new_search(self.features, self._noise, n_searches, n_nodes),
            n_slots=n_slots,
            n_parts=self.n_parts,
            n_threads=self._n_threads,
        )
        self.tree = space.tree[0]
        self._split_bytes = space.grown.splits.view(np.uint8).data
        self.tree["n_builders"], self.tree["n_parts"] = self.n_builders, self.n_parts
