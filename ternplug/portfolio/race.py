"""Trying the candidates fold by fold, and dropping after each those that add least."""

from dataclasses import replace
from time import perf_counter

import numpy as np

from ternplug.arrays import Floats
from ternplug.boosting.rows import TrainingSet
from ternplug.compute.workers import Workers
from ternplug.plan import TrainingPlan
from ternplug.portfolio.blending import Blender
from ternplug.portfolio.candidates import Candidate
from ternplug.portfolio.folds import TrialFold
from ternplug.portfolio.sharing import SharedBins, side_by_side
from ternplug.portfolio.trials import CandidateTrials, Schedule, Trial, held_out_loss, run_trial
from ternplug.support.deadline import Deadline
from ternplug.support.progress import Bar

SURVIVORS = 8, 6  # after the first fold, and from the second on
FINAL_COST = 2.5  # a member's fit on all rows, in trials
_SHARE_OF_TIME = 0.35  # of what is left, the most that one fold may take


class Race:
    def __init__(
        self,
        plan: TrainingPlan,
        train: TrainingSet,
        candidates: list[Candidate],
        folds: list[TrialFold],
        schedule: Schedule,
        bar: Bar,
    ) -> None:
        self._plan, self._train, self._folds, self._bar = plan, train, folds, bar
        self.schedule, self.blender = schedule, Blender()
        self.entrants = [CandidateTrials(candidate) for candidate in candidates]
        self.survivors = self.entrants
        later = (SURVIVORS[min(fold, len(SURVIVORS) - 1)] for fold in range(len(folds) - 1))
        self._work = len(candidates) + sum(later) + FINAL_COST * SURVIVORS[-1]
        self._work_done, self._best = 0.0, ""

    @property
    def folds_run(self) -> range:
        return range(len(self.blender.losses))

    def run(self, encoding_seconds: float, deadline: Deadline) -> None:
        """Under a deadline, first fewer candidates go on, and then fewer folds are run."""
        trial_seconds = 0.0
        for number, fold in enumerate(self._folds):
            share = deadline.part(_SHARE_OF_TIME)
            if not share.allows(encoding_seconds + trial_seconds * len(self.survivors)):
                break
            started = perf_counter()
            if not self._run_fold(fold, share):
                break
            seconds = max(perf_counter() - started - encoding_seconds, 0.0)
            trial_seconds = seconds / len(self.survivors)
            n_left = len(self._folds) - 1 - number
            n_kept = min(SURVIVORS[min(number, len(SURVIVORS) - 1)], len(self.survivors))
            each = trial_seconds * (n_left + FINAL_COST) + encoding_seconds * n_left / n_kept
            n_kept = max(deadline.affordable(n_kept, each), 1)
            self.survivors = self.blender.thinned(self.survivors, n_kept)
            loss = self.blender.loss(dict.fromkeys(self.survivors, 1))
            self._best = f", best loss so far {loss:.5g}"
        if not self.folds_run:
            self.survivors = self.entrants[:1]

    def advance(self, doing: str, work: float = 0.0) -> None:
        """Move the progress bar by so many trials."""
        self._work_done += work
        self._bar.show(doing + self._best, self._work_done, self._work)

    def out_of_fold_margin(self) -> Floats:
        """`(outputs, rows)`, NaN where no fold held a row out.

        A fold has no say in its own blend. If it helped to choose the survivors, all who ran it
        count alike, and otherwise the other folds set the weights.
        """
        margin = np.full((len(self._plan.bias), self._train.n_rows), np.nan)
        for number in self.folds_run:
            counts = {each: 1 for each in self.entrants if len(each.trials) > number}
            if len(counts) == len(self.survivors):
                others = [fold for fold in self.folds_run if fold != number]
                counts = self.blender.weighed(self.survivors, others)
            margin[:, self._folds[number].held_out] = self.blender.margin(counts, number)
        return margin

    def _run_fold(self, fold: TrialFold, deadline: Deadline) -> bool:
        """Whether it counts. Past the first, a fold needs the whole trial of every survivor."""
        plan, is_first = self._plan, not self.folds_run
        self.advance(doing := f"fold {len(self.folds_run) + 1} of {len(self._folds)}")
        # Held-out rows are read as new rows are, so nothing in a trial has seen their labels.
        bins = SharedBins(
            replace(plan, encoding=plan.encoding.take(fold.trained)),
            [each.candidate for each in self.survivors],
            self._train.take(fold.trained),
            self._train.rows.take(fold.held_out),
        )
        loss, least = held_out_loss(plan, self._train.targets, fold), [np.inf]

        def run(entrant: CandidateTrials, workers: Workers) -> Trial | None:
            if entrant is not self.survivors[0] and not deadline.allows():
                return None
            trial = run_trial(
                entrant,
                fold=fold,
                store=bins.view(entrant.candidate),
                all_targets=self._train.targets,
                loss=loss,
                schedule=self.schedule,
                workers=workers,
                deadline=deadline,
            )
            if is_first:
                least.append(loss(trial.margin))
                self._best = f", best loss so far {min(least):.5g}"
            self.advance(doing, 1)
            return trial

        # The longest go first, so that the threads end together.
        queue = sorted(self.survivors, key=lambda each: -sum(t.seconds for t in each.trials))
        results = side_by_side(run, queue, plan, self._train, deadline)
        trials = dict(zip(queue, results, strict=True))
        whole = [each for each in self.survivors if (trial := trials[each]) and trial.is_whole]
        if not is_first and whole != self.survivors:
            return False
        self.survivors = whole or self.survivors[:1]
        for entrant in self.survivors:
            entrant.trials += filter(None, [trials[entrant]])
        self.blender.losses.append(loss)
        self.blender.weights.append(float(self._train.targets.weights[fold.held_out].sum()))
        return True
