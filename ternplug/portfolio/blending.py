"""Choosing and weighting members by the out-of-fold loss of their mean margin."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ternplug.arrays import Floats
from ternplug.portfolio.trials import CandidateTrials, HeldOutLoss
from ternplug.portfolio.tuning import BLEND_STEPS_PER_MEMBER

# A blend is a mean of candidates, in which each is counted some number of times.
Counts = dict[CandidateTrials, int]


@dataclass(eq=False)
class Blender:
    """The folds that have been run so far, on which any blend of candidates can be scored.

    Each fold has a loss function in `losses`, and the total weight of its held-out rows in
    `weights`.
    """

    losses: list[HeldOutLoss] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    _loss_cache: dict[tuple[object, ...], float] = field(default_factory=dict)

    def margin(self, counts: Counts, fold: int) -> Floats:
        """Return the blend's margins `(outputs, rows)` on a fold's held-out rows."""
        total = sum(np.float64(n) * each.trials[fold].margin for each, n in counts.items())
        return np.asarray(total / sum(counts.values()))

    def loss(self, counts: Counts, folds: Sequence[int] | None = None) -> float:
        """Return the blend's weighted mean loss on these folds, or by default on all of them."""
        folds = range(len(self.losses)) if folds is None else folds
        losses = [self._fold_loss(counts, fold) for fold in folds]
        return float(np.average(losses, weights=[self.weights[fold] for fold in folds]))

    def eliminate(self, members: Sequence[CandidateTrials], n_kept: int) -> list[CandidateTrials]:
        """Return `n_kept` members, after dropping one by one whichever the mean needs least.

        That keeps a member which is weak alone but errs differently, as ranking by loss would not.
        """
        kept = list(members)
        while len(kept) > n_kept:
            kept.remove(min(reversed(kept), key=lambda each: self.loss(_without(kept, each))))
        return kept

    def select_weights(self, members: Sequence[CandidateTrials], folds: Sequence[int]) -> Counts:
        """Return the blend that Caruana's ensemble selection finds on these folds.

        First, a member is dropped if the mean is better without it on every fold. Then, from equal
        weights, the member that helps most is added again and again.
        """
        kept = list(members)
        while len(folds) > 1 and len(kept) > 1:
            worst = min(reversed(kept), key=lambda each: self.loss(_without(kept, each), folds))
            whole, rest = dict.fromkeys(kept, 1), _without(kept, worst)
            if any(self._fold_loss(rest, fold) > self._fold_loss(whole, fold) for fold in folds):
                break
            kept.remove(worst)
        counts = dict.fromkeys(kept, 1)
        if not folds:
            return counts
        for _ in range(BLEND_STEPS_PER_MEMBER * len(kept)):
            options = (counts | {each: counts[each] + 1} for each in kept)
            counts = min(options, key=lambda option: self.loss(option, folds))
        return counts

    def _fold_loss(self, counts: Counts, fold: int) -> float:
        key = (fold, *counts.items())
        if key not in self._loss_cache:
            self._loss_cache[key] = self.losses[fold](self.margin(counts, fold))
        return self._loss_cache[key]


def _without(members: Sequence[CandidateTrials], left_out: CandidateTrials) -> Counts:
    return {each: 1 for each in members if each is not left_out}
