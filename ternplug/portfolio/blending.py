"""Choosing and weighing members by the out-of-fold loss of their mean margin."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ternplug.arrays import Floats
from ternplug.portfolio.trials import CandidateTrials, Loss

_STEPS_PER_MEMBER = 1  # so half of the weight is shared equally, whatever the folds say

Counts = dict[CandidateTrials, int]  # a blend: how many times each member is in the mean


@dataclass(eq=False)
class Blender:
    """Knows the folds that have been run so far."""

    losses: list[Loss] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)  # of each fold's held-out rows
    _known: dict[tuple[object, ...], float] = field(default_factory=dict)

    def margin(self, counts: Counts, fold: int) -> Floats:
        total = sum(np.float64(n) * each.trials[fold].margin for each, n in counts.items())
        return np.asarray(total / sum(counts.values()))

    def loss(self, counts: Counts, folds: Sequence[int] | None = None) -> float:
        folds = range(len(self.losses)) if folds is None else folds
        return self.mean([self._loss(counts, fold) for fold in folds], folds)

    def mean(self, losses: Sequence[float], folds: Sequence[int]) -> float:
        return float(np.average(losses, weights=[self.weights[fold] for fold in folds]))

    def thinned(self, members: Sequence[CandidateTrials], n_kept: int) -> list[CandidateTrials]:
        """Drops, one by one, the member whose mean misses it least.

        That keeps one which is weak alone but errs differently, as ranking by loss would not.
        """
        kept = list(members)
        while len(kept) > n_kept:
            kept.remove(min(reversed(kept), key=lambda each: self.loss(_without(kept, each))))
        return kept

    def weighed(self, members: Sequence[CandidateTrials], folds: Sequence[int]) -> Counts:
        """From equal weights, the member that helps most is added again and again (Caruana).

        Before that, a member goes if the mean is better without it on every fold.
        """
        kept = list(members)
        while len(folds) > 1 and len(kept) > 1:
            worst = min(reversed(kept), key=lambda each: self.loss(_without(kept, each), folds))
            everyone, others = dict.fromkeys(kept, 1), _without(kept, worst)
            if any(self._loss(others, fold) > self._loss(everyone, fold) for fold in folds):
                break
            kept.remove(worst)
        counts = dict.fromkeys(kept, 1)
        for _ in range(_STEPS_PER_MEMBER * len(kept) if folds else 0):
            options = (counts | {each: counts[each] + 1} for each in kept)
            counts = min(options, key=lambda option: self.loss(option, folds))
        return counts

    def _loss(self, counts: Counts, fold: int) -> float:
        if (key := (fold, *counts.items())) not in self._known:
            self._known[key] = self.losses[fold](self.margin(counts, fold))
        return self._known[key]


def _without(members: Sequence[CandidateTrials], left_out: CandidateTrials) -> Counts:
    return {each: 1 for each in members if each is not left_out}
