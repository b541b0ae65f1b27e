"""Choosing the features that a tree, a level and a node may use.

The features of one column, or of one combination of columns, are drawn together as a *source*.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ternplug.arrays import Floats, Ints, Mask
from ternplug.compute.kernels import inlined, subroutine
from ternplug.compute.random_bits import hashed, uniform
from ternplug.encoding.features import Feature
from ternplug.encoding.settings import EncodingSettings
from ternplug.tree.params import TreeParams
from ternplug.tree.settings import TreeSettings
from ternplug.tree.state import NONE, Columns, Nodes, Record, Search
from ternplug.tree.tuning import MAX_STATISTIC_OUTPUTS_PER_TREE


class ColumnSampler:
    """The draw of each tree's features, and the rules that kernels apply within the tree."""

    def __init__(
        self, features: Sequence[Feature], encoding: EncodingSettings, settings: TreeSettings
    ) -> None:
        numbers: dict[frozenset[int], int] = {}
        sources = [numbers.setdefault(frozenset(f.columns), len(numbers)) for f in features]
        self.source_of_feature: Ints = np.array(sources, np.int64)
        self._is_combination = np.array([len(source) > 1 for source in numbers], np.bool_)
        # Single columns and combinations are drawn apart, each kind with a share of its own.
        self._kinds = np.flatnonzero(~self._is_combination), np.flatnonzero(self._is_combination)
        self._shares = settings.features_per_tree, encoding.combinations_per_tree
        self._output = np.array([NONE if f.output is None else f.output for f in features])
        self._is_used = np.array([settings.unused_columns.isdisjoint(f.columns) for f in features])
        self._has_own_outputs = bool((self._output != NONE).any())
        is_thinned = any(
            s < 1 and len(kind) for kind, s in zip(self._kinds, self._shares, strict=True)
        )
        # If the draw is fixed, every tree gets all the features that are used.
        self.is_fixed = not (is_thinned or self._has_own_outputs)

        # CatBoost grows a combination within a tree, by one column at a time.
        grown = [s for s in numbers if len(s) > 1] if encoding.combinations_grow_in_tree else []
        extends = [[base <= each and len(each - base) <= 1 for each in grown] for base in numbers]
        self._extends = np.array(extends, np.bool_).reshape(len(numbers), len(grown))
        groups = () if settings.interactions is None else (*settings.interactions, frozenset())
        in_group = [[source <= group for group in groups] for source in numbers]
        self._in_group = np.array(in_group, np.bool_).reshape(len(numbers), len(groups))

    def allocate(self, n_searches: int) -> Columns:
        """Return the rules as kernels read them, with room for `n_searches` searches at once."""
        n_features, is_combination = len(self._output), self._is_combination
        return Columns(
            in_tree=self._is_used.astype(np.bool_),
            drawn=np.empty(len(is_combination), np.bool_),
            combination=np.where(is_combination, is_combination.cumsum() - 1, NONE),
            extends=self._extends,
            in_group=self._in_group,
            is_allowed=np.empty((n_searches, n_features), np.bool_),
        )

    def draw_for_tree(
        self,
        outputs: slice,
        sum_squares: Callable[[], Floats],
        rng: np.random.Generator,
        columns: Columns,
    ) -> None:
        """Fill `columns.in_tree` with the features of a tree that serves these outputs.

        Where features belong to single outputs, a few outputs are drawn to keep theirs. The draw
        favours those with the most left to learn, by `sum_squares()`, which returns the sum of each
        output's squared gradients.
        """
        if self.is_fixed:
            return
        columns.drawn[:] = True
        for sources, share in zip(self._kinds, self._shares, strict=True):
            if share < 1 and len(sources):
                left_out = rng.permutation(sources)[max(1, int(share * len(sources) + 1e-6)) :]
                columns.drawn[left_out] = False
        columns.drawn.take(self.source_of_feature, out=columns.in_tree)
        columns.in_tree[:] &= self._is_used
        if self._has_own_outputs:
            squares = sum_squares()
            left = squares / rng.exponential(size=len(squares))
            chosen = outputs.start + np.argsort(-left)[:MAX_STATISTIC_OUTPUTS_PER_TREE]
            columns.in_tree[:] &= (self._output == NONE) | np.isin(self._output, chosen)


@subroutine
def mark_allowed_features(
    columns: Columns, nodes: Nodes, search: Search, tree: Record, params: TreeParams, index: int
) -> None:
    """Fill `columns.is_allowed[index]` with the features that search `index` may use.

    The tree's sources are subsampled for the level and then for the node, and must keep to the
    rules on combinations and interactions. A feature is not allowed from its `max_depth` on. Unless
    the tree is oblivious, none is allowed in a node with fewer than `min_node_rows`.
    """
    features, drawn, number = search.features, columns.drawn, nodes.open[index]
    node, is_allowed = nodes.table[number], columns.is_allowed[index]
    for source in range(len(drawn)):
        drawn[source] = False
    for feature in range(len(features)):
        drawn[features[feature].source] |= columns.in_tree[feature]
    _subsample(drawn, params.features_per_level, hashed(tree.seed + 2, node.depth))
    _subsample(drawn, params.features_per_node, hashed(tree.seed + 3, number))
    has_rules = columns.extends.shape[1] + columns.in_group.shape[1] > 0
    for source in range(len(drawn) if has_rules else 0):
        drawn[source] = drawn[source] and _may_follow(columns, nodes, search, node, source)
    has_rows = params.is_oblivious or node.n_rows >= params.min_node_rows
    for feature in range(len(features)):
        is_drawn = columns.in_tree[feature] & drawn[features[feature].source]
        is_allowed[feature] = has_rows & is_drawn & (node.depth < features[feature].max_depth)


@inlined
def _subsample(drawn: Mask, share: float, seed: int) -> None:
    """Keep a random `share` of the marks in `drawn (sources,)`, rounded down but at least one.

    This is Knuth's selection sampling, which keeps each with the chance `n_wanted / n_left`.
    """
    if share >= 1:
        return
    n_left = 0
    for source in range(len(drawn)):
        n_left += drawn[source]
    n_wanted = max(1, int(share * n_left + 1e-6))
    for source in range(len(drawn)):
        if drawn[source]:
            drawn[source] = uniform(seed, source) * n_left < n_wanted
            n_left, n_wanted = n_left - 1, n_wanted - drawn[source]


@inlined
def _may_follow(columns: Columns, nodes: Nodes, search: Search, node: Record, source: int) -> bool:
    """Return whether `node` may split on a source, given the splits above it.

    Where combinations grow within a tree, a combination must extend a source that is used above.
    Where interactions are limited, the source and all those above must lie in one group, unless
    they are all the same single column.
    """
    combination, n_groups = columns.combination[source], columns.in_group.shape[1]
    is_reached = combination == NONE or columns.extends.shape[1] == 0
    is_alone, may_interact = combination == NONE, n_groups == 0
    for group in range(max(n_groups, 1)):
        is_in_group, above = n_groups > 0 and columns.in_group[source, group], node.parent
        while above != NONE:
            used = search.features[search.splits[nodes.table[above].split].feature].source
            is_reached = is_reached or columns.extends[used, combination]
            is_in_group = is_in_group and columns.in_group[used, group]
            is_alone, above = is_alone and used == source, nodes.table[above].parent
        may_interact = may_interact or is_in_group
    return is_reached and (is_alone or may_interact)
