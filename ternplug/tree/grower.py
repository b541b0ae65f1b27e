"""Growing one tree after another in a workspace that is allocated once."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats
from ternplug.encoding.binned import BinnedRows
from ternplug.encoding.features import Feature, StatisticFeature
from ternplug.encoding.settings import EncodingSettings
from ternplug.model.ensemble import MAX_EXPORTED_LEVELS
from ternplug.objectives.base import Derivatives, DerivativesError
from ternplug.team import MAX_TEAM, Team
from ternplug.tree import state, steps
from ternplug.tree.column_sampler import ColumnSampler
from ternplug.tree.gain import N_TERMS
from ternplug.tree.growth import MAX_BATCH
from ternplug.tree.packing import count_groups
from ternplug.tree.params import NO_LIMIT, TreeParams, count_packs
from ternplug.tree.sampling import PROBE_ROWS, RowSampler, SamplerParams
from ternplug.tree.settings import TreeSettings
from ternplug.tree.state import ENTRIES_PER_LINE, Records
from ternplug.tree.structure import NodeStructure, ObliviousStructure, Structure
from ternplug.workers import Workers

_MIN_BLOCKS, _BLOCK_LIMITS = 4, (1024, 32768)  # rows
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
        self._settings, self._rng, self._workers = settings, rng, workers
        self._params = TreeParams.of(settings, n_outputs)
        self._sampler = SamplerParams() if sampler is None else sampler.params
        self._columns = ColumnSampler(features, encoding, settings)
        self.features = _tabulate(features, self._columns, settings, encoding)
        self._bins, own_view = bins, replace(bins, location=bins.location.copy())
        per_block = int(np.clip(-(-len(weights) // _MIN_BLOCKS), *_BLOCK_LIMITS))
        self._rows = state.Rows(own_view, per_block, *derivatives, weights, float(weights.mean()))
        self.leaf_of_row = np.empty(len(weights), np.uint32)  # in the last tree
        self._is_sample_fixed = sampler is None and self._columns.is_fixed
        self._max_bins = int(self.features["n_bins"].max(initial=1))
        self._noise = rng.standard_normal(
            steps.NOISE_POOL + 2 * (2 * self._max_bins + 1024 + len(features))
        )

        n_bins = self.features["n_bins"]
        searched = (n_bins**2 // 4 if settings.exhaustive and settings.arity != 2 else n_bins).sum()
        work = n_outputs * (len(weights) * len(features) + _ROWS_PER_BIN * int(searched))
        self._n_threads = min(workers.n_threads, 1 + work // _WORK_PER_THREAD, MAX_TEAM)
        self._pauses = work > _WORK_PER_CALL or self._params.max_depth > 10
        self._is_compiled = False
        self._sample = self._allocate_sample()
        self._allocate(_FIRST_NODES, min(_FIRST_SLOTS, 2 ** min(self._params.max_depth, 30)))

    def grow(
        self,
        bins: BinnedRows,
        first_derivative: int,
        outputs: slice,
        random_strength: float,
        last_leaf_size: float = math.nan,
        after_step: Callable[[steps.Workspace, int], None] | None = None,
    ) -> Structure:
        """The next tree, from the derivatives in the rows from `first_derivative` on.

        With `after_step(workspace, step)` it is grown one step to a call, with the same result.
        """
        if bins is not self._bins:
            self._bins, self._rows.bins.location[:] = bins, bins.location
            self._tree["is_packed"] = False
        gradients = self._rows.gradients[first_derivative:][: self._params.n_outputs]
        seed, step = int(self._rng.random() * 2**31), steps.START
        self._columns.draw_for_tree(outputs, gradients, self._rng, self._space.columns)
        while step != steps.DONE:
            space, tree = self._space, self._tree
            tree["seed"], tree["first_output"], tree["step"] = seed, first_derivative, steps.START
            tree["random_strength"], tree["last_leaf_size"] = random_strength, last_leaf_size
            step = steps.START
            while step < steps.DONE:
                if self._is_compiled:  # or a helper might do the compiling, deaf to Ctrl-C
                    self._workers.keep_busy(self._help, self._n_threads)
                step = steps.take_steps(
                    space, self._scans[0], 0, self._pauses or after_step is not None
                )
                self._is_compiled = True
                if after_step is not None:
                    after_step(space, step)
            if step == steps.NOT_FINITE:
                raise DerivativesError
            if step != steps.DONE:
                n_nodes, n_slots = len(space.nodes.table), len(space.nodes.histograms)
                has_slots = step == steps.TOO_FEW_NODES
                self._allocate(n_nodes << has_slots, n_slots << (not has_slots))
                self._space.columns.in_tree[:] = space.columns.in_tree

        grown, self._tree["is_packed"] = self._space.grown, self._is_sample_fixed
        n_made, n_entries, n_leaves = grown.sizes.tolist()
        # As bytes, since numpy copies records field by field.
        splits = np.frombuffer(
            bytearray(self._split_bytes[: n_made * state.SPLIT.itemsize]), state.SPLIT
        )
        parts = self.features, splits, grown.branches[:n_entries].copy(), n_leaves
        if self._params.is_oblivious:
            return ObliviousStructure(*parts)
        return NodeStructure(*parts, grown.children[:n_made].copy())

    def _allocate_sample(self) -> state.Sample:
        """Each array has room for all rows, but memory that is never written costs nothing."""
        n_rows, params = len(self._rows.weights), self._params
        n_blocks, n_pairs = -(-n_rows // self._rows.per_block), params.n_outputs + params.has_counts
        n_groups = count_groups(self._bins, self._n_threads)
        kind = np.int64 if params.is_quantised else np.float64
        return state.Sample(
            factors=np.empty(n_rows, np.float32),
            totals=np.empty((n_blocks, n_pairs, 8)),
            starts=np.empty(n_blocks + 1, np.int64),
            rows=np.empty(n_rows, np.uint32),
            packs=np.empty((count_packs(self._settings, params.n_outputs), n_rows), kind),
            units=np.empty(2 * n_pairs),
            groups=np.empty(n_groups, state.GROUP),
            members=np.empty(2 * len(self.features) + 1, np.int64),
            words=np.empty((n_groups, n_rows), np.uint64),
        )

    def _allocate(self, n_nodes: int, n_slots: int) -> None:
        """A workspace with room for so many nodes, and histograms of so many at once."""
        sample, params, n_threads = self._sample, self._params, self._n_threads
        n_blocks, n_packs, kind = len(sample.totals), len(sample.packs), sample.packs.dtype
        n_searches, n_together = (
            (1, n_slots) if params.is_oblivious else (min(n_slots, 3 * MAX_BATCH), 1)
        )
        n_entries = _odd_lines(
            self.features["n_bins"].sum() + ENTRIES_PER_LINE * len(sample.groups)
        )
        n_bins, n_cuts = _odd_lines(self._max_bins + 1), _odd_lines(2 * self._max_bins)
        nodes = state.Nodes(
            table=np.zeros(n_nodes, state.NODE),
            slices=np.empty((n_blocks, n_nodes, 2), np.int64),
            indices=np.empty((3, len(sample.rows)), np.uint32),
            histograms=_aligned((n_slots, n_packs, n_entries), kind),
            free_slots=np.empty(n_slots, np.int64),
            **{name: np.empty(n_nodes, np.int64) for name in _NODE_LISTS},
            is_filled=np.empty(2**MAX_EXPORTED_LEVELS, np.bool_),
        )
        search = state.Search(
            features=self.features,
            noise=self._noise,
            estimates=_aligned((n_searches, len(self.features)), state.ESTIMATE),
            candidates=_aligned((n_searches, len(self.features), 2), state.CANDIDATE),
            splits=np.zeros(2 * n_nodes, state.SPLIT),
            branches=np.empty((2 * n_nodes, n_bins), np.uint8),
        )
        self._scans = [
            state.Scan(
                line=_aligned((3, 2 * n_bins), np.dtype(np.uint32)),
                running=_aligned((n_packs, n_cuts), kind),
                sums=_aligned((n_together, len(sample.units), n_bins), np.dtype(float)),
                terms=_aligned((N_TERMS, n_cuts), np.dtype(float)),
                rough=_aligned((2, 2 * n_cuts), np.dtype(np.float32)),
            )
            for _ in range(n_threads)
        ]
        grown = state.Grown(
            np.zeros(n_nodes, state.SPLIT),
            np.empty(n_nodes * n_bins, np.uint8),
            np.empty((n_nodes, 3), np.int32),
            np.empty(3, np.int64),
            self.leaf_of_row,
        )
        n_tasks = max(n_blocks, len(sample.groups), n_searches)
        self._space = steps.Workspace(
            params=params,
            sampler=self._sampler,
            team=Team.of(n_threads, n_tasks, self._workers.is_recalled),
            tree=np.zeros(1, state.TREE),
            probe=np.empty(PROBE_ROWS),
            rows=self._rows,
            sample=sample,
            nodes=nodes,
            columns=self._columns.allocate(n_searches),
            search=search,
            grown=grown,
        )
        self._tree, self._split_bytes = self._space.tree[0], grown.splits.view(np.uint8).data
        self._help = partial(_help, self._space, self._scans)


_NODE_LISTS = ("open", "open_slots", "pending", "splitting", "made")


def _help(space: steps.Workspace, scans: list[state.Scan], thread: int) -> None:
    steps.take_steps(space, scans[thread], thread, False)


def _tabulate(
    features: Sequence[Feature],
    columns: ColumnSampler,
    settings: TreeSettings,
    encoding: EncodingSettings,
) -> Records:
    table = np.zeros(len(features), state.FEATURE)
    shapes = [feature.shape for feature in features]
    for name in (
        "kind",
        "n_bins",
        "has_missing_bin",
        "width",
        "unseen_bin",
        "neutral_bin",
        "allows_sets",
    ):
        table[name] = [getattr(shape, name) for shape in shapes]
    table["source"] = columns.source_of_feature
    table["monotone"] = [settings.monotone.get(feature.columns[0], 0) for feature in features]
    table["max_depth"] = [feature.max_depth or NO_LIMIT for feature in features]
    table["penalty"] = [feature.penalty for feature in features]

    statistics = [f if isinstance(f, StatisticFeature) else None for f in features]
    numbers: dict[Hashable, int] = {}
    stored = (s and (s.recipe, s.lookup.projection) for s in statistics)
    table["table"] = [numbers.setdefault(each, len(numbers)) for each in stored]
    n_keys = np.array([len(s.lookup.keys) if s else 0 for s in statistics])
    table["discount"] = (1 + n_keys / n_keys.max(initial=1)) ** -encoding.size_penalty
    return table


def _odd_lines(n_entries: int) -> int:
    """Rows of an odd number of lines do not compete for the same sets of the cache."""
    return int(-(-n_entries // ENTRIES_PER_LINE) | 1) * ENTRIES_PER_LINE


def _aligned(shape: tuple[int, ...], kind: np.dtype) -> NDArray[Any]:
    n_bytes = math.prod(shape) * kind.itemsize
    spare = np.zeros(n_bytes + 64, np.uint8)
    return spare[-spare.ctypes.data % 64 :][:n_bytes].view(kind).reshape(shape)
