"""Histograms and split search behind one door, for every grower."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ternplug.arrays import Bytes, Floats, Indices, Ints, Mask, Numbers
from ternplug.data.table import Targets
from ternplug.encoding.binned import BinnedRows
from ternplug.encoding.features import Feature
from ternplug.objectives.base import Derivatives
from ternplug.tree.channels import count_lanes, fill_channels
from ternplug.tree.choice import CHOICE, N_FINALISTS, NO_FEATURE, choose_splits
from ternplug.tree.histogram import Histograms
from ternplug.tree.layouts import DIRECTION, N_BINS, Nodes
from ternplug.tree.offers import Offers
from ternplug.tree.rules import make_rules
from ternplug.tree.search import NO_SCORE, search_features
from ternplug.tree.settings import TreeSettings
from ternplug.tree.words import Words
from ternplug.workers import Workers

_NOISE_POOL = 1 << 16  # normal numbers, drawn once and read from a new place for each search
_ROWS_PER_BIN = 60  # searching a bin, down a whole tree, takes as long as summing this many rows
_MIN_SHARE = 750_000  # in those rows: less is done about as soon as another thread has woken


class Choice(NamedTuple):
    """A split of binned rows. The fields after the first are those of `choice.CHOICE`."""

    branch_of_bin: Bytes
    feature: int
    n_branches: int
    score: float
    score_rise: float
    gain: float
    net_gain: float


class Splitter:
    """Holds the buffers of a fit, and serves one tree at a time."""

    def __init__(
        self,
        features: Sequence[Feature],
        offers: Offers,
        settings: TreeSettings,
        n_outputs: int,
        n_rows: int,
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        self.offers, self.settings, self.rng, self.workers = offers, settings, rng, workers
        lane_type = np.int64 if settings.quantised else np.float64
        self._lanes = np.empty((count_lanes(settings, n_outputs), n_rows), lane_type)
        n_bins = np.array([feature.shape.n_bins for feature in features], np.int64)
        self.histograms = Histograms(n_bins, self._lanes, workers)
        self._shapes = _tabulate(features, self.histograms.offsets, settings)
        self._most_bins = int(n_bins.max(initial=1))
        self._search_costs = _ROWS_PER_BIN * n_bins
        self._noise_length = 2 * max(self._most_bins, len(features))
        self._noise = rng.standard_normal(_NOISE_POOL + self._noise_length)

    def direction_of(self, feature: int) -> int:
        return int(self._shapes[feature, DIRECTION])

    def begin_tree(
        self,
        bins: BinnedRows,
        derivatives: Derivatives,
        targets: Targets,
        factors: Numbers,
        noise_strength: float,
        outputs: slice,
    ) -> tuple[Indices, Ints]:
        """Put all rows in the root. Return each row's node, and each node's slot."""
        self._shares: list[Words] = []  # frees the last tree's before this one's are made
        self.bins, weights = bins, targets.weights
        self.channels = channels = fill_channels(
            self._lanes, derivatives, weights, factors, self.workers
        )
        mean_weight = targets.total_weight / len(weights)
        self._rules = make_rules(self.settings, channels, mean_weight, noise_strength)
        self.sources = self.offers.for_tree(self.settings, self.rng)
        is_needed = self.offers.for_outputs(outputs, derivatives.gradient, self.rng)
        shares = self._share_out((self.offers.features_of(self.sources) & is_needed).nonzero()[0])
        self._shares = self.workers.map(lambda part: Words.pack(bins, part, channels.rows), shares)
        return np.zeros(len(weights), np.uint32), self.histograms.open_root(channels)

    def find(self, groups: Ints, is_offered: Mask, allows_ternary: bool) -> list[Choice | None]:
        """The best split for each of `groups (groups, nodes)` of slots that were just opened."""
        shapes, rules = self._shapes, self._rules
        sums = self.histograms.cells, self.channels.scales, groups
        candidates = np.full((*is_offered.shape, 2, 4), NO_SCORE)
        noise = self._draw_noise()

        def search(words: Words) -> None:
            nodes = Nodes.with_scratch(*sums, self._most_bins)
            self.histograms.update(words)
            search_features(
                words.features, shapes, nodes, is_offered, allows_ternary, rules, noise, candidates
            )

        self.workers.map(search, self._shares)
        finalists = np.empty((len(groups), N_FINALISTS), CHOICE)
        tables = np.empty((*finalists.shape, self._most_bins), np.uint8)
        winners = np.empty(len(groups), np.int64)
        nodes = Nodes.with_scratch(*sums, self._most_bins)
        standings = candidates, self.offers.handicaps, self.offers.discounts, self._draw_noise()
        choose_splits(*standings, shapes, nodes, rules, finalists, tables, winners)
        return [self._choice(finalists.item(*place), tables[place]) for place in enumerate(winners)]

    def _choice(self, fields: Any, branch_of_bin: Bytes) -> Choice | None:
        if fields[0] == NO_FEATURE:
            return None
        return Choice(branch_of_bin[: self._shapes[fields[0], N_BINS]].copy(), *fields)

    def _draw_noise(self) -> Floats:
        start = int(self.rng.random() * _NOISE_POOL)
        return self._noise[start : start + self._noise_length]

    def _share_out(self, features: Ints) -> list[Ints]:
        """A part for each thread that is worth waking, of about equal work."""
        costs = len(self.channels.rows) + self._search_costs[features]
        total = int(costs.sum())
        n_parts = min(self.workers.n_threads, max(1, total // _MIN_SHARE))
        if n_parts == 1:
            return [features]
        ends = (costs.cumsum() - costs / 2).searchsorted(np.arange(n_parts + 1) * total / n_parts)
        return [features[start:stop] for start, stop in pairwise(ends.tolist()) if stop > start]


def _tabulate(features: Sequence[Feature], offsets: Ints, settings: TreeSettings) -> Ints:
    """The table of shapes, with the columns that `layouts` names."""
    shapes = np.empty((len(features), 6), np.int64)
    for index, feature in enumerate(features):
        shape, direction = feature.shape, settings.monotone.get(feature.columns[0], 0)
        fields = shape.kind, shape.n_bins, shape.has_missing_bin, shape.width
        shapes[index] = (*fields, offsets[index], direction)
    return shapes
