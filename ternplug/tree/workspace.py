"""Allocating the arrays that `ternplug.tree.state` describes."""

from collections.abc import Hashable, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Ints
from ternplug.compute.aligned import aligned_empty, aligned_zeros
from ternplug.compute.sizes import MAX_SUM_BLOCK_ROWS, SEARCH_TASKS_PER_THREAD
from ternplug.compute.vectors import SELECTION_SLACK
from ternplug.encoding.features import Feature, FeatureInfo, StatisticFeature
from ternplug.encoding.settings import EncodingSettings
from ternplug.model.ensemble import MAX_EXPORTED_LEVELS
from ternplug.tree import state
from ternplug.tree.gain import N_TERMS
from ternplug.tree.packing import count_groups
from ternplug.tree.params import NO_LIMIT, SamplerParams, TreeParams
from ternplug.tree.settings import TreeSettings
from ternplug.tree.state import ENTRIES_PER_LINE, Records
from ternplug.tree.tuning import PREFETCH_DISTANCE, PROBE_ROWS, SCREEN_VECTOR_CUTS


def tabulate_features(
    features: Sequence[Feature], sources: Ints, settings: TreeSettings, encoding: EncodingSettings
) -> Records:
    """Return a FEATURE record for each feature, given the number of each one's source."""
    table = np.zeros(len(features), state.FEATURE)
    for field in fields(FeatureInfo):
        table[field.name] = [getattr(feature.info, field.name) for feature in features]
    table["source"] = sources
    table["monotone"] = [settings.monotone.get(feature.columns[0], 0) for feature in features]
    table["missing_bin"][(table["monotone"] == 0) | (not settings.frees_missing)] = state.NONE
    table["max_depth"] = [feature.max_depth or NO_LIMIT for feature in features]
    table["penalty"] = [feature.penalty for feature in features]

    statistics = [f if isinstance(f, StatisticFeature) else None for f in features]
    numbers: dict[Hashable, int] = {}
    stored = (s and (s.recipe, s.lookup.projection) for s in statistics)
    table["table"] = [numbers.setdefault(each, len(numbers)) for each in stored]
    # As with CatBoost's `model_size_reg`, a statistic is discounted by the size of its table.
    n_keys = np.array([len(s.lookup.keys) if s else 0 for s in statistics])
    table["discount"] = (1 + n_keys / n_keys.max(initial=1)) ** -encoding.size_penalty
    return table


def new_workspace(
    params: TreeParams,
    sampler: SamplerParams,
    columns: state.Columns,
    rows: state.Rows,
    sample: state.Sample,
    search: state.Search,
    *,
    n_slots: int,
    n_parts: int,
    n_threads: int,
) -> state.Workspace:
    """Return a workspace around these parts, with room for `n_slots` histograms at once."""
    n_together = n_slots if params.is_oblivious else 1
    return state.Workspace(
        params=params,
        sampler=sampler,
        tree=np.zeros(1, state.TREE),
        probe=np.empty(PROBE_ROWS),
        rows=rows,
        sample=sample,
        nodes=_new_nodes(sample, search, n_slots, n_parts),
        columns=columns,
        search=search,
        grown=_new_grown(search),
        n_search_tasks=SEARCH_TASKS_PER_THREAD * n_threads,
        scans=tuple(_new_scan(sample, search, n_together) for _ in range(n_threads)),
    )


def new_sample(rows: state.Rows, params: TreeParams, n_packs: int, n_threads: int) -> state.Sample:
    """Return an empty sample, whose groups of features `n_threads` threads will share.

    Each array has room for all the rows, but memory that is never written costs nothing.
    """
    n_rows = rows.gradients.shape[1]
    n_pairs = params.n_outputs + params.has_counts
    n_blocks = -(-n_rows // rows.per_block)
    n_groups = count_groups(rows.bins, n_threads)
    return state.Sample(
        factors=np.empty(n_rows, np.float32),
        totals=np.zeros((n_blocks, n_pairs, ENTRIES_PER_LINE)),
        starts=np.empty(n_blocks + 1, np.int64),
        rows=np.empty(n_rows, np.uint32),
        packs=np.empty((n_packs, n_rows), np.int64 if params.is_quantised else np.float64),
        units=np.empty(2 * n_pairs),
        scales=np.empty(params.n_outputs, state.SCALE),
        groups=np.empty(n_groups, state.GROUP),
        members=np.empty(2 * len(rows.bins.block) + 1, np.int64),
        words=np.empty((n_groups, n_rows), np.uint64),
    )


def _new_nodes(
    sample: state.Sample, search: state.Search, n_slots: int, n_parts: int
) -> state.Nodes:
    """Return room for the search's nodes, and for the histograms of `n_slots` of them at once."""
    features, n_nodes = search.features, len(search.splits) // 2
    n_entries = _pad_to_odd_lines(features["n_bins"].sum() + ENTRIES_PER_LINE * len(sample.groups))
    return state.Nodes(
        table=np.zeros(n_nodes, state.NODE),
        slices=np.empty((len(sample.totals), n_nodes, 2), np.int64),
        indices=np.empty(len(sample.rows) + SELECTION_SLACK, np.uint32),
        histograms=aligned_empty((n_slots, len(sample.packs), n_entries), sample.packs.dtype),
        spares=aligned_empty((n_parts, len(sample.packs), n_entries), sample.packs.dtype),
        spare_slots=np.full(n_parts, state.NONE),
        free_slots=np.empty(n_slots, np.int64),
        open=np.empty(n_nodes, np.int64),
        open_slots=np.empty(n_nodes, np.int64),
        pending=np.empty(n_nodes, np.int64),
        splitting=np.empty(n_nodes, np.int64),
        made=np.empty(n_nodes, np.int64),
        is_filled=np.empty(2**MAX_EXPORTED_LEVELS, np.bool_),
    )


def new_search(
    features: Records, noise: NDArray[Any], n_searches: int, n_nodes: int
) -> state.Search:
    """Return room for `n_searches` searches at once, and for the splits of `n_nodes` nodes."""
    return state.Search(
        features=features,
        noise=noise,
        estimates=aligned_zeros((n_searches, len(features)), state.ESTIMATE),
        candidates=aligned_zeros((n_searches, len(features), 2), state.CANDIDATE),
        splits=np.zeros(2 * n_nodes, state.SPLIT),
        branches=np.empty((2 * n_nodes, features["n_bins"].max(initial=1) + 1), np.uint8),
    )


def _new_grown(search: state.Search) -> state.GrownArrays:
    n_nodes = len(search.splits) // 2
    return state.GrownArrays(
        splits=np.zeros(n_nodes, state.SPLIT),
        branches=np.empty(search.branches.size // 2, np.uint8),
        children=np.empty((n_nodes, 3), np.int32),
        sizes=np.empty(3, np.int64),
    )


def _new_scan(sample: state.Sample, search: state.Search, n_together: int) -> state.Scan:
    """Return the scratch for one thread, whose searches are of `n_together` nodes.

    Missing values may go to either side, so a feature has up to twice as many cuts as bins.
    """
    n_bins = _pad_to_odd_lines(search.branches.shape[1])
    n_rows = min(len(sample.rows), MAX_SUM_BLOCK_ROWS) + max(PREFETCH_DISTANCE, SELECTION_SLACK)
    n_cuts = 2 * n_bins + SCREEN_VECTOR_CUTS
    return state.Scan(
        flags=np.empty(n_rows, np.uint8),
        screen_sums=aligned_zeros((n_cuts,), np.int64),
        screen_halves=aligned_zeros((2, n_cuts), np.int32),
        positions=np.zeros(n_rows, np.uint32),
        line=aligned_zeros((3, 2 * n_bins), np.uint32),
        running=aligned_zeros(
            (len(sample.packs), _pad_to_odd_lines(2 * n_bins)), sample.packs.dtype
        ),
        sums=aligned_empty((n_together, len(sample.units), n_bins), float),
        terms=aligned_zeros((N_TERMS, _pad_to_odd_lines(2 * n_bins)), float),
        screen_terms=aligned_zeros((2, n_cuts), np.float32),
    )


def _pad_to_odd_lines(n_entries: int) -> int:
    """Round `n_entries` up to an odd number of cache lines.

    Rows of such a length do not compete for the same sets of the cache.
    """
    return int(-(-n_entries // ENTRIES_PER_LINE) | 1) * ENTRIES_PER_LINE
