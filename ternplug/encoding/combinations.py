"""The choice of the pool of category combinations, by what each adds to its columns.

Each column's own effect is first taken from the target. A combination is then scored by what the
residuals have in common among rows with the same key, or with about the same count of their key. On
average that is nothing, if the columns do not interact.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ternplug.arrays import Floats, Indices, Numbers
from ternplug.compute.kernels import lean_kernel
from ternplug.compute.workers import Workers
from ternplug.data.table import Table
from ternplug.encoding.dense_codes import dense_codes, joint_codes
from ternplug.encoding.keyed_rows import KeyedRows, Sharing, standardise
from ternplug.encoding.schemes import Ordered, by_time, shuffled
from ternplug.encoding.settings import EncodingSettings
from ternplug.encoding.tuning import (
    COMBINATION_BEAM_WIDTH,
    COMBINATION_COLUMNS_PER_SIZE,
    COMBINATION_MIN_KEY_RATIO,
    COMBINATION_MIN_STANDARD_ERRORS,
    COMBINATION_SEARCH_COLUMNS,
    COMBINATION_SEARCH_ROWS,
    COMBINATION_SMOOTHING_ROWS,
)

Columns = tuple[int, ...]


class _CombinationScore(NamedTuple):
    """What a projection's statistic explains of the residuals, with its standard error."""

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
    """Return the combinations that get statistics, from a beam search over their sizes."""
    targets = {id(s.target): s.target for s in settings.combination_statistics}.values()
    known = [target for target in targets if target is not None]
    if settings.max_combination_size < 2 or len(settings.statistic_columns) < 2 or not known:
        return []
    rows, in_sample = _sample(sharing, rng)
    codes = {c: dense_codes(table.categories(c).codes[rows]) for c in settings.statistic_columns}
    centred = [standardise(target[rows], in_sample.weights)[0] for target in known]
    scorer = _CombinationScorer(codes, np.array(centred), in_sample)

    pool: list[Columns] = []
    bases: list[Columns] = [(column,) for column in scorer.columns]
    for size in range(2, settings.max_combination_size + 1):
        candidates = _extend(bases, scorer.columns)
        # Combinations with equal scores divide the rows in the same way, so one stands for all.
        by_score = dict(zip(workers.map(scorer.score, candidates), candidates, strict=True))
        ranked = [by_score[score] for score in sorted(by_score, reverse=True)]
        admitted = [each for each in ranked if scorer.admits(each)]
        pool += admitted[: COMBINATION_COLUMNS_PER_SIZE // size]
        bases = admitted[:COMBINATION_BEAM_WIDTH]
    return pool


def _sample(sharing: Sharing, rng: np.random.Generator) -> tuple[Indices, Sharing]:
    """Return a sample of the rows that have a weight, and how those rows share their labels.

    The sample is in an order in which each row may read the rows of earlier runs.
    """
    order = sharing.permutations[0]
    if not (sharing.hides_future and isinstance(order, Ordered)):
        order = shuffled(len(sharing.weights), rng, sharing.groups)
    (places,) = np.nonzero(sharing.weights[order.order])
    places = places[-COMBINATION_SEARCH_ROWS:]
    rows, runs = order.order[places], order.starts_run.cumsum()[places]
    # If each group is a run already, no row reads its own group.
    groups = None if sharing.groups is None or order.keeps_groups_whole else sharing.groups[rows]
    in_order = [by_time(len(rows), runs)]
    return rows, Sharing(in_order, sharing.weights[rows], groups, sharing.hides_future)


def _extend(bases: Iterable[Columns], columns: Sequence[int]) -> list[Columns]:
    """Return every combination that adds one of the columns to one of the bases."""
    return sorted({tuple(sorted({*base, c})) for base in bases for c in columns if c not in base})


class _CombinationScorer:
    """Scores combinations on a sample of rows, from whose targets each column's effect is taken."""

    def __init__(self, codes: dict[int, Indices], residuals: Floats, sharing: Sharing) -> None:
        """Take the effects from `residuals (targets, rows)` in place."""
        self._codes, self._residuals, self._sharing = codes, residuals, sharing
        by_strength = sorted(codes, key=lambda column: -self._score_codes(codes[column]).gain)
        self.columns = by_strength[:COMBINATION_SEARCH_COLUMNS]
        # The chosen columns get a second pass, since removing one column's effect brings back some
        # of the effect of a correlated column.
        for column in (*by_strength, *self.columns):
            self._remove_effect(codes[column])
        self._scores: dict[Columns, _CombinationScore] = {
            (column,): self._score_codes(codes[column]) for column in self.columns
        }

    def score(self, combination: Columns) -> _CombinationScore:
        """Return and remember the better of a combination's scores by key and by count."""
        joint = joint_codes([self._codes[column] for column in combination])
        by_key = self._score_codes(joint)
        counts = KeyedRows(joint, self._sharing).other_counts
        # Counts are grouped by their power of two.
        by_count = self._score_codes(np.frexp(counts + 1)[1].astype(np.uint32))
        # What the single columns still explain is no merit of the combination.
        left_over = sum(max(self._scores[column,].gain, 0.0) for column in combination)
        self._scores[combination] = max(
            by_key._replace(gain=by_key.gain - left_over), by_count._replace(n_keys=by_key.n_keys)
        )
        return self._scores[combination]

    def admits(self, combination: Columns) -> bool:
        """Return whether a combination gains significantly, and has more keys than its parts.

        Without more keys, one of its columns follows from the others.
        """
        score = self._scores[combination]
        parts = combinations(combination, len(combination) - 1)
        most_keys = max(self._scores[part].n_keys for part in parts if part in self._scores)
        is_significant = score.gain > COMBINATION_MIN_STANDARD_ERRORS * score.error
        return is_significant and score.n_keys > COMBINATION_MIN_KEY_RATIO * most_keys

    def _remove_effect(self, codes: Indices) -> None:
        """Take from each residual the smoothed mean of the earlier rows of its category.

        Taking the mean of all its rows would make a category's residuals cancel each other, which
        would hide what some of them share.
        """
        rows = KeyedRows(codes, self._sharing)
        for residual in self._residuals:
            ((sums, sizes),) = rows.histories(residual)
            residual -= sums / (sizes + rows.smoothing(residual))
            residual -= np.average(residual, weights=self._sharing.weights)

    def _score_codes(self, codes: Indices) -> _CombinationScore:
        """Return how well the earlier rows with the same code predict each row's residuals."""
        rows, weights = KeyedRows(codes, self._sharing), self._sharing.weights
        products = []
        for residual in self._residuals:
            (seen,) = rows.histories(residual)
            products.append(_sum_products(residual, weights, seen))
        gain, variance = np.sum(products, axis=0)
        return _CombinationScore(gain, np.sqrt(variance), rows.n_keys)


@lean_kernel
def _sum_products(residual: Floats, weights: Floats, seen: Numbers) -> tuple[float, float]:
    """Return a statistic's gain `Σ w r s` on the residuals `r`, and its variance `Σ (w r s)²`.

    `residual` and `weights` are `(rows,)`. `seen (2, rows)` holds the sum and the weight that each
    row may read, and `s = sum / (weight + COMBINATION_SMOOTHING_ROWS)`.
    """
    gain = variance = 0.0
    for row in range(len(residual)):
        product = (
            weights[row]
            * residual[row]
            * seen[0, row]
            / (seen[1, row] + COMBINATION_SMOOTHING_ROWS)
        )
        gain += product
        variance += product * product
    return gain, variance
