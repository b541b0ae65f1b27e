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
from ternplug.support.deadline import Deadline

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MARGINS_AT_ONCE = 2_000_000  # bounds the memory of fits that run side by side


class SharedBins:
    """Rows that are encoded once, with all that any of some candidates reads."""

    def __init__(
        self,
        plan: TrainingPlan,
        candidates: Sequence[Candidate],
        train: TrainingSet,
        *evals: Dataset,
    ) -> None:
        self._plain = tuple(dict.fromkeys(f for c in candidates for f in c.plan.encoding.features))
        wanted = (plan.encoding.scheme, 0), *(each.arrangement for each in candidates)
        self._arrangements = list(dict.fromkeys(wanted))
        further = tuple(scheme for scheme, _ in self._arrangements[1:])
        encoding = replace(plan.encoding, features=self._plain, further_schemes=further)
        with Workers(plan.n_threads) as workers:
            self.store = MemoryStore.of(replace(plan, encoding=encoding), train, evals, workers)

    def view(self, candidate: Candidate) -> MemoryStore:
        """The candidate's own features, under its own arrangement. No dense bins are copied."""
        wanted, encoding = candidate.plan.encoding, self.store.encoding
        own, columns = set(wanted.features), set(wanted.statistic_columns)
        is_kept = [feature in own for feature in self._plain] + [
            columns.issuperset(each.columns) and len(each.columns) <= wanted.max_combination_size
            for each in encoding.features[len(self._plain) :]
        ]
        kept, views = np.flatnonzero(is_kept), encoding.permutations
        if n_own := len(views) // len(self._arrangements):  # without statistics there is one view
            views = views[n_own * self._arrangements.index(candidate.arrangement) :][:n_own]
        return MemoryStore(
            self.store.train,
            replace(
                encoding,
                features=tuple(encoding.features[at] for at in kept),
                permutations=[bins.select(kept) for bins in views],
            ),
            [(rows, bins.select(kept)) for rows, bins in self.store.evals],
        )


def count_at_once(plan: TrainingPlan, train: TrainingSet) -> int:
    """A user's hook is called from the user's own thread only."""
    n_margins = train.n_rows * len(plan.bias)
    most = max(_MARGINS_AT_ONCE // n_margins, 1) if plan.objective.is_pure else 1
    return min(plan.n_threads, most)


def side_by_side(
    fit: Callable[[_Item, Workers], _Result],
    items: Sequence[_Item],
    plan: TrainingPlan,
    train: TrainingSet,
    deadline: Deadline,
) -> list[_Result]:
    """`fit` of each item, on its share of the threads. It must heed the deadline."""
    n_at_once = min(count_at_once(plan, train), len(items))

    def run(item: _Item) -> _Result:
        with Workers(plan.n_threads // n_at_once) as own, deadline.cancelled_on_error():
            return fit(item, own)

    with Workers(n_at_once) as workers, deadline.cancelled_on_error():
        return workers.map(run, items)
