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
from ternplug.rewriting.encoded_table import count_keys


class OrderedStatistic(NamedTuple):
    """A statistic computed again from some rows, in the bins of the `frozen` one.

    `rows` holds each row's bin, computed from the rows before it. `for_others` is computed from all
    the rows, to score other rows. `knows_all_keys` says whether the frozen statistic has every key
    of the rows, as it would if it had come from them.
    """

    frozen: Lookup
    rows: Bins
    for_others: Lookup
    knows_all_keys: bool


def ordered_statistics(
    ensemble: Ensemble, rows: Dataset, plan: TrainingPlan
) -> Iterator[OrderedStatistic]:
    """Yield a statistic for each of the model's lookups. `rows` are those of the plan."""
    recipe = (*plan.encoding.statistics, *plan.encoding.combination_statistics)
    if not recipe:
        return
    n_rows = rows.table.n_rows
    rng = np.random.default_rng(plan.seed % 2**64)
    order = by_time(n_rows, rows.time) if plan.encoding.scheme == "time" else shuffled(n_rows, rng)
    sharing = Sharing([order], np.ones(n_rows))
    for projection, lookups in _by_projection(ensemble).items():
        keys, codes, counts = count_keys(projection, rows.table)
        encoded = [statistic.encode(KeyedRows(codes, sharing)) for statistic in recipe]
        yield from (_in_frozen_bins(lookup, keys, counts, encoded) for lookup in lookups)


def _by_projection(ensemble: Ensemble) -> dict[Projection, list[Lookup]]:
    """Return the model's distinct lookups, grouped by the projection that they read."""
    conditions = (condition for split in ensemble.splits() for condition in split.conditions)
    groups = defaultdict(list)
    for lookup in dict.fromkeys(c.lookup for c in conditions if isinstance(c, LookupExceeds)):
        groups[lookup.projection].append(lookup)
    return groups


def _in_frozen_bins(
    lookup: Lookup, keys: Keys, counts: Ints, encoded: Sequence[Encoded]
) -> OrderedStatistic:
    """Choose the statistic that correlates best with the lookup, and map it to the lookup's bins.

    `keys` are the distinct keys of the rows, and `counts` holds the number of rows with each.
    """
    # An unseen key counts as one more row, which tells priors apart.
    weights = np.append(counts, 1)
    frozen = np.append(lookup.bins_of(keys), lookup.unseen_bin)
    sources = [np.append(candidate.keys, candidate.unseen) for candidate in encoded]
    best = int(np.argmax([_correlation(source, frozen, weights) for source in sources]))

    # Each bin of the chosen statistic maps to the mean frozen bin of the rows that fall in it.
    n_bins = len(encoded[best].edges) + 1
    rows = np.bincount(sources[best], weights, minlength=n_bins)
    totals = np.bincount(sources[best], weights * frozen, minlength=n_bins)
    filled = np.flatnonzero(rows)
    means = np.interp(range(n_bins), filled, totals[filled] / rows[filled])
    as_frozen = means.round().astype(np.uint16)
    return OrderedStatistic(
        frozen=lookup,
        rows=as_frozen[encoded[best].rows[0]],
        for_others=replace(lookup, keys=keys, bins=as_frozen[encoded[best].keys]),
        knows_all_keys=bool(np.isin(keys, lookup.keys, assume_unique=True).all()),
    )


def _correlation(first: Bins, second: Bins, weights: Ints) -> float:
    """Return the weighted Pearson correlation, or 0 if either side is constant."""
    a, b = (values - np.average(values, weights=weights) for values in (first, second))
    spread = np.sqrt((weights * a * a).sum() * (weights * b * b).sum())
    return float((weights * a * b).sum() / spread) if spread else 0.0
