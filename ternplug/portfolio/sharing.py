"""What candidates share: one encoding of the rows, and the host's threads."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ternplug.backends.memory.store import MemoryStore
from ternplug.boosting.rows import TrainingSet
from ternplug.compute.workers import Workers
from ternplug.data.table import Dataset
from ternplug.plan import TrainingPlan
from ternplug.portfolio.candidates import Candidate
from ternplug.portfolio.tuning import MAX_PARALLEL_MARGINS
from ternplug.support.deadline import Deadline

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class SharedBins:
    """Rows that are encoded once, with every feature that any of the candidates reads."""

    def __init__(
        self,
        plan: TrainingPlan,
        candidates: Sequence[Candidate],
        train: TrainingSet,
        *evals: Dataset,
    ) -> None:
        features = (feature for each in candidates for feature in each.plan.encoding.features)
        self._column_features = tuple(dict.fromkeys(features))
        wanted = (plan.encoding.scheme, 0), *(each.arrangement for each in candidates)
        self._arrangements = list(dict.fromkeys(wanted))
        further = tuple(scheme for scheme, _ in self._arrangements[1:])
        encoding = replace(plan.encoding, features=self._column_features, further_schemes=further)
        with Workers(plan.n_threads) as workers:
            self.store = MemoryStore.of(replace(plan, encoding=encoding), train, evals, workers)

    def view(self, candidate: Candidate) -> MemoryStore:
        """Return a store of the candidate's features and arrangement. No dense bins are copied."""
        wanted, encoding = candidate.plan.encoding, self.store.encoding
        features, columns = set(wanted.features), set(wanted.statistic_columns)
        # In the encoding, the statistics come after the columns' own features.
        is_kept = [feature in features for feature in self._column_features] + [
            columns.issuperset(each.columns) and len(each.columns) <= wanted.max_combination_size
            for each in encoding.features[len(self._column_features) :]
        ]
        kept, views = np.flatnonzero(is_kept), encoding.permutations
        n_views = len(views) // len(self._arrangements)
        if n_views:  # Without statistics, all the arrangements share one view.
            first = n_views * self._arrangements.index(candidate.arrangement)
            views = views[first : first + n_views]
        return MemoryStore(
            self.store.train,
            replace(
                encoding,
                features=tuple(encoding.features[at] for at in kept),
                permutations=[bins.select(kept) for bins in views],
            ),
            [(rows, bins.select(kept)) for rows, bins in self.store.evals],
        )


def count_parallel_fits(plan: TrainingPlan, train: TrainingSet) -> int:
    """Return how many fits may run at once. A user's hook is called from the user's thread only."""
    n_margins = train.n_rows * len(plan.bias)
    max_fits = max(MAX_PARALLEL_MARGINS // n_margins, 1) if plan.objective.is_pure else 1
    return min(plan.n_threads, max_fits)


def fit_in_parallel(
    fit: Callable[[_Item, Workers], _Result],
    items: Sequence[_Item],
    plan: TrainingPlan,
    train: TrainingSet,
    deadline: Deadline,
) -> list[_Result]:
    """Return `fit(item, workers)` for each item, with the threads shared out among the fits.

    `fit` must heed the deadline, which is cancelled if any fit raises.
    """
    n_parallel = min(count_parallel_fits(plan, train), len(items))

    def run(item: _Item) -> _Result:
        with Workers(plan.n_threads // n_parallel) as fit_workers, deadline.cancelled_on_error():
            return fit(item, fit_workers)

    with Workers(n_parallel) as workers, deadline.cancelled_on_error():
        return workers.map(run, items)
