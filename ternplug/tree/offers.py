"""Which features a tree, a level and a node may use, and at what discount."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cache

import numpy as np

from ternplug.arrays import Floats, Ints, Mask
from ternplug.encoding.features import Feature, StatisticFeature
from ternplug.encoding.settings import EncodingSettings
from ternplug.tree.settings import TreeSettings

_OUTPUTS_PER_TREE = 8  # whose own statistics one tree may search


class Offers:
    """The features of one column, or of one combination, are drawn together as a *source*."""

    def __init__(self, features: Sequence[Feature], encoding: EncodingSettings) -> None:
        self._columns = [frozenset(feature.columns) for feature in features]
        self._source = _number(self._columns)
        self._is_combination = np.array([len(c) > 1 for c in dict.fromkeys(self._columns)], bool)
        self._pool_share = encoding.combinations_per_tree
        self._must_grow = encoding.combinations_grow_in_tree and self._is_combination.any()
        self._extensions = cache(self._find_extensions)

        statistics = [f if isinstance(f, StatisticFeature) else None for f in features]
        self._table = _number(s and (s.recipe, s.lookup.projection) for s in statistics)
        n_keys = np.array([len(s.lookup.keys) if s else 0 for s in statistics])
        self.discounts: Floats = (1 + n_keys / n_keys.max(initial=1)) ** -encoding.size_penalty
        self.handicaps: Floats = np.array([feature.handicap for feature in features])
        self._max_depth = np.array([feature.max_depth or np.inf for feature in features])
        self._output = np.array([-1 if not s or s.output is None else s.output for s in statistics])

    def for_tree(self, settings: TreeSettings, rng: np.random.Generator) -> Mask:
        """The sources on offer to a new tree."""
        columns = draw(~self._is_combination, settings.features_per_tree, rng)
        return columns | draw(self._is_combination, self._pool_share, rng)

    def for_outputs(self, outputs: slice, gradient: Floats, rng: np.random.Generator) -> Mask:
        """The features that all trees share, and those of the outputs with most left to learn."""
        is_shared = self._output < 0
        if is_shared.all():
            return is_shared
        urgency = np.einsum("ij,ij->i", gradient, gradient) / rng.exponential(size=len(gradient))
        chosen = outputs.start + np.argsort(-urgency)[:_OUTPUTS_PER_TREE]
        return is_shared | np.isin(self._output, chosen)

    def features_of(self, sources: Mask) -> Mask:
        return sources[self._source]

    def for_node(
        self, sources: Mask, path: Sequence[int], settings: TreeSettings, rng: np.random.Generator
    ) -> Mask:
        """The features on offer below the features on `path`, out of the level's sources."""
        offered = self.features_of(draw(sources, settings.features_per_node, rng))
        offered &= len(path) < self._max_depth
        if self._must_grow:
            reachable = [~self.features_of(self._is_combination), *map(self._extensions, path)]
            offered &= np.logical_or.reduce(reachable)
        if settings.interactions is None:
            return offered
        used = frozenset().union(*(self._columns[feature] for feature in path))
        groups = [group for group in settings.interactions if used <= group]
        is_allowed = [
            len(used | columns) == 1 or any(columns <= group for group in groups)
            for columns in self._columns
        ]
        return offered & np.array(is_allowed, np.bool_)

    def _find_extensions(self, feature: int) -> Mask:
        base = self._columns[feature]
        return np.array([base <= each and len(each - base) <= 1 for each in self._columns])

    def note_use(self, feature: int) -> None:
        """A statistic's table is paid for once."""
        if self.discounts[feature] != 1:
            self.discounts[self._table == self._table[feature]] = 1.0


def draw(available: Mask, share: float, rng: np.random.Generator) -> Mask:
    """That share of what is available, rounded down, but at least one."""
    if share >= 1:
        return available
    indices = np.flatnonzero(available)
    drawn = np.zeros_like(available)
    drawn[rng.permutation(indices)[: max(1, int(share * len(indices) + 1e-6))]] = True
    return drawn


def _number(items: Iterable[Hashable]) -> Ints:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(item, len(numbers)) for item in items], np.int64)
