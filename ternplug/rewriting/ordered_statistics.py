"""A model's frozen statistics, computed again so that no row sees its own label.

A frozen target statistic has seen the label of every row that the host trained on. On those rows
it predicts far better than it will on new ones, and leaves fitted to them come to trust it too
much. A model records neither its rows nor each statistic's recipe, so we take the statistic in the
host's recipe that is most like the frozen one on the rows at hand.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ternplug.arrays import Bins, Ints, Keys
from ternplug.data.table import Dataset
from ternplug.encoding.keyed_rows import KeyedRows, Sharing
from ternplug.encoding.schemes import by_time, shuffled
from ternplug.encoding.statistics import Encoded
from ternplug.model.conditions import Lookup, LookupExceeds, Projection
from ternplug.model.ensemble import Ensemble
from ternplug.plan import TrainingPlan
from ternplug.rewriting.reading import count_keys


class OrderedStatistic(NamedTuple):
    """A statistic of some rows, in the bins of the frozen one."""

    frozen: Lookup
    rows: Bins  # of those rows, each from the ones before it
    for_others: Lookup
    knows_all_keys: bool  # the frozen one does, as it would if it came from those rows


def ordered_statistics(
    ensemble: Ensemble, rows: Dataset, plan: TrainingPlan
) -> Iterator[OrderedStatistic]:
    """One for each of the model's lookups, from the rows that the plan was made for."""
    recipe = (*plan.encoding.statistics, *plan.encoding.combination_statistics)
    if not recipe:
        return
    n_rows, rng = rows.table.n_rows, np.random.default_rng(plan.seed % 2**64)
    order = by_time(n_rows, rows.time) if plan.encoding.scheme == "time" else shuffled(n_rows, rng)
    sharing = Sharing([order], np.ones(n_rows))
    for projection, lookups in _by_projection(ensemble).items():
        keys, codes, counts = count_keys(projection, rows.table)
        encoded = [statistic.encode(KeyedRows(codes, sharing)) for statistic in recipe]
        yield from (_in_frozen_bins(lookup, keys, counts, encoded) for lookup in lookups)


def _by_projection(ensemble: Ensemble) -> dict[Projection, list[Lookup]]:
    conditions = (condition for split in ensemble.splits() for condition in split.conditions)
    groups = defaultdict(list)
    for lookup in dict.fromkeys(c.lookup for c in conditions if isinstance(c, LookupExceeds)):
        groups[lookup.projection].append(lookup)
    return groups


def _in_frozen_bins(
    lookup: Lookup, keys: Keys, counts: Ints, encoded: Sequence[Encoded]
) -> OrderedStatistic:
    # An unseen key counts as one more row, which tells priors apart.
    weights, frozen = np.append(counts, 1), np.append(lookup.bins_of(keys), lookup.unseen_bin)
    sources = [np.append(candidate.keys, candidate.unseen) for candidate in encoded]
    best = int(np.argmax([_correlation(source, frozen, weights) for source in sources]))

    # Each bin of the recipe's stands for the mean frozen bin of the rows that fall in it.
    n_bins = len(encoded[best].edges) + 1
    rows, totals = (np.bincount(sources[best], w, n_bins) for w in (weights, weights * frozen))
    filled = np.flatnonzero(rows)
    means = np.interp(range(n_bins), filled, totals[filled] / rows[filled])
    as_frozen = means.round().astype(np.uint16)
    return OrderedStatistic(
        lookup,
        as_frozen[encoded[best].rows[0]],
        replace(lookup, keys=keys, bins=as_frozen[encoded[best].keys]),
        bool(np.isin(keys, lookup.keys, assume_unique=True).all()),
    )


def _correlation(first: Bins, second: Bins, weights: Ints) -> float:
    """Pearson's, weighted, or 0 if either side is constant."""
    a, b = (values - np.average(values, weights=weights) for values in (first, second))
    spread = np.sqrt((weights * a * a).sum() * (weights * b * b).sum())
    return float((weights * a * b).sum() / spread) if spread else 0.0
