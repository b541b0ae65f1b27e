"""Choosing the pool of category combinations, by what each adds to its parts.

The target is first explained by each column alone. A combination is then worth what the residuals
have in common among rows with the same key, or with about the same count of their key. That is
nothing, on average, if the columns do not interact.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ternplug.arrays import Floats, Indices, Numbers
from ternplug.compute.kernels import lean_kernel
from ternplug.compute.workers import Workers
from ternplug.data.table import Table
from ternplug.encoding.keyed_rows import KeyedRows, Sharing
from ternplug.encoding.schemes import Ordered, by_time, shuffled
from ternplug.encoding.settings import EncodingSettings
from ternplug.encoding.statistics import standardise

# These bound the time and memory, whatever the size of the table.
MAX_ROWS = 50_000
MAX_COLUMNS = 20  # the most telling ones
COLUMNS_PER_SIZE = 48  # so 24 pairs, 16 triples, 12 of four columns
MAX_EXTENDED = 8  # the best of one size grow by a column into the candidates for the next

MIN_EVIDENCE = 2.0  # in standard errors
_MIN_GROWTH = 1.02  # in keys, over each part
_SMOOTHING = 5.0  # rows

Columns = tuple[int, ...]


class _Worth(NamedTuple):
    gain: float
    error: float
    n_keys: int


def choose_combinations(
    settings: EncodingSettings,
    table: Table,
    sharing: Sharing,
    rng: np.random.Generator,
    workers: Workers,
) -> list[Columns]:
    targets = {id(s.target): s.target for s in settings.combination_statistics}.values()
    known = [target for target in targets if target is not None]
    if settings.max_combination_size < 2 or len(settings.statistic_columns) < 2 or not known:
        return []
    rows, in_sample = _sample(sharing, rng)
    codes = {c: _dense(table.categories(c).codes[rows]) for c in settings.statistic_columns}
    centred = [standardise(target[rows], in_sample.weights)[0] for target in known]
    judge = _Judge(codes, np.array(centred), in_sample)

    pool: list[Columns] = []
    bases: list[Columns] = [(column,) for column in judge.columns]
    for size in range(2, settings.max_combination_size + 1):
        candidates = _extend(bases, judge.columns)
        # Combinations of the same worth divide the rows in the same way, so one stands for all.
        by_worth = dict(zip(workers.map(judge.worth, candidates), candidates, strict=True))
        ranked = [by_worth[worth] for worth in sorted(by_worth, reverse=True)]
        admitted = [each for each in ranked if judge.admits(each)]
        pool += admitted[: COLUMNS_PER_SIZE // size]
        bases = admitted[:MAX_EXTENDED]
    return pool


def _sample(sharing: Sharing, rng: np.random.Generator) -> tuple[Indices, Sharing]:
    """Rows with a weight, in an order in which each may read those of earlier runs."""
    order = sharing.permutations[0]
    if not (sharing.hides_future and isinstance(order, Ordered)):
        order = shuffled(len(sharing.weights), rng, sharing.groups)
    (places,) = np.nonzero(sharing.weights[order.order])
    rows, runs = order.order[places[-MAX_ROWS:]], order.starts_run.cumsum()[places[-MAX_ROWS:]]
    # Groups that are runs already need no more care.
    groups = None if sharing.groups is None or order.keeps_groups_whole else sharing.groups[rows]
    in_order = [by_time(len(rows), runs)]
    return rows, Sharing(in_order, sharing.weights[rows], groups, sharing.hides_future)


def _extend(bases: Iterable[Columns], columns: Sequence[int]) -> list[Columns]:
    return sorted({tuple(sorted({*base, c})) for base in bases for c in columns if c not in base})


class _Judge:
    """A sample of rows, with each column's own effect taken from its targets."""

    def __init__(self, codes: dict[int, Indices], residuals: Floats, sharing: Sharing) -> None:
        self._codes, self._residuals, self._sharing = codes, residuals, sharing
        by_strength = sorted(codes, key=lambda column: -self._agreement(codes[column]).gain)
        self.columns = by_strength[:MAX_COLUMNS]
        # Twice, since removing a column's effect brings back some of that of one it goes with.
        for column in (*by_strength, *self.columns):
            self._remove_effect(codes[column])
        self._worths: dict[Columns, _Worth] = {
            (column,): self._agreement(codes[column]) for column in self.columns
        }

    def worth(self, combination: Columns) -> _Worth:
        joint = self._codes[combination[0]]
        for column in combination[1:]:
            joint = _dense(joint.astype(np.int64) * len(joint) + self._codes[column])
        by_key = self._agreement(joint)
        counts = KeyedRows(joint, self._sharing).other_counts
        by_count = self._agreement(np.frexp(counts + 1)[1].astype(np.uint32))
        left_over = sum(max(self._worths[column,].gain, 0.0) for column in combination)
        self._worths[combination] = max(
            by_key._replace(gain=by_key.gain - left_over), by_count._replace(n_keys=by_key.n_keys)
        )
        return self._worths[combination]

    def admits(self, combination: Columns) -> bool:
        """It needs evidence, and more keys than its parts, or one column follows from the rest."""
        worth, parts = self._worths[combination], combinations(combination, len(combination) - 1)
        most_keys = max(self._worths[part].n_keys for part in parts if part in self._worths)
        return worth.gain > MIN_EVIDENCE * worth.error and worth.n_keys > _MIN_GROWTH * most_keys

    def _remove_effect(self, codes: Indices) -> None:
        """Take from each row the mean of the earlier rows of its group.

        The mean of all of them would leave a group's residuals at odds, and hide what they share.
        """
        rows = KeyedRows(codes, self._sharing)
        for residual in self._residuals:
            ((sums, sizes),) = rows.histories(residual)
            residual -= sums / (sizes + rows.smoothing(residual))
            residual -= np.average(residual, weights=self._sharing.weights)

    def _agreement(self, codes: Indices) -> _Worth:
        rows, weights = KeyedRows(codes, self._sharing), self._sharing.weights
        products = [_sum_products(r, weights, *rows.histories(r)) for r in self._residuals]
        gain, variance = np.sum(products, axis=0)
        return _Worth(gain, np.sqrt(variance), rows.n_keys)


def _dense(values: NDArray[Any]) -> Indices:
    return pd.factorize(values)[0].astype(np.uint32)


@lean_kernel
def _sum_products(residual: Floats, weights: Floats, seen: Numbers) -> tuple[float, float]:
    """What the statistic from `seen (2, rows)` explains of `residual (rows,)`, and its variance."""
    gain = variance = 0.0
    for row in range(len(residual)):
        product = weights[row] * residual[row] * seen[0, row] / (seen[1, row] + _SMOOTHING)
        gain += product
        variance += product * product
    return gain, variance
