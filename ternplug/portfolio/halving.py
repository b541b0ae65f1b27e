"""Successive halving: trying the candidates fold by fold, and dropping those that add least."""

from dataclasses import replace
from time import perf_counter

import numpy as np

from ternplug.arrays import Floats
from ternplug.boosting.folds import TrialFold
from ternplug.boosting.rows import TrainingSet
from ternplug.compute.workers import Workers
from ternplug.plan import TrainingPlan
from ternplug.portfolio.blending import Blender
from ternplug.portfolio.candidates import Candidate
from ternplug.portfolio.sharing import SharedBins, fit_in_parallel
from ternplug.portfolio.trials import CandidateTrials, Schedule, Trial, held_out_loss, run_trial
from ternplug.portfolio.tuning import FOLD_TIME_SHARE, MEMBER_COST_IN_TRIALS, N_CANDIDATES_KEPT
from ternplug.support.deadline import Deadline
from ternplug.support.progress import Bar


class SuccessiveHalving:
    """The trials of a portfolio's candidates.

    `tried` holds every candidate with its trials so far, and `kept` those that have not been
    dropped. Despite the method's name, fewer than half are dropped after a fold.
    """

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
        self._schedule, self.blender = schedule, Blender()
        self.tried = [CandidateTrials(candidate) for candidate in candidates]
        self.kept = self.tried
        # The progress bar counts work in trials.
        n_later_trials = sum(_max_kept_after(number) for number in range(len(folds) - 1))
        members_cost = MEMBER_COST_IN_TRIALS * N_CANDIDATES_KEPT[-1]
        self._work = len(candidates) + n_later_trials + members_cost
        self._work_done = 0.0
        self._best_loss_text = ""

    @property
    def folds_run(self) -> range:
        return range(len(self.blender.losses))

    def run(self, encoding_seconds: float, deadline: Deadline) -> None:
        """Run the folds in turn, each of which spends about `encoding_seconds` on its bins.

        Under a deadline, first fewer candidates are kept, and then fewer folds are run.
        """
        trial_seconds = 0.0
        for number, fold in enumerate(self._folds):
            fold_deadline = deadline.part(FOLD_TIME_SHARE)
            if not fold_deadline.allows(encoding_seconds + trial_seconds * len(self.kept)):
                break
            started = perf_counter()
            if not self._run_fold(fold, fold_deadline):
                break
            seconds = max(perf_counter() - started - encoding_seconds, 0.0)
            trial_seconds = seconds / len(self.kept)
            n_left = len(self._folds) - 1 - number
            n_kept = min(_max_kept_after(number), len(self.kept))
            # A candidate that is kept costs its trials, its fit and its share of the encoding.
            seconds_each = trial_seconds * (n_left + MEMBER_COST_IN_TRIALS)
            seconds_each += encoding_seconds * n_left / n_kept
            n_kept = max(deadline.affordable(n_kept, seconds_each), 1)
            self.kept = self.blender.eliminate(self.kept, n_kept)
            loss = self.blender.loss(dict.fromkeys(self.kept, 1))
            self._best_loss_text = f", best loss so far {loss:.5g}"
        if not self.folds_run:
            self.kept = self.tried[:1]

    def advance(self, doing: str, work: float = 0.0) -> None:
        """Move the progress bar by `work` trials, and show what the fit is doing."""
        self._work_done += work
        self._bar.show(doing + self._best_loss_text, self._work_done, self._work)

    def out_of_fold_margin(self) -> Floats:
        """Return the blend's margins `(outputs, rows)`, with NaN where no fold held a row out.

        A fold has no say in its own blend. If it helped to choose which candidates were kept, all
        that ran on it count alike. Otherwise the other folds set the weights.
        """
        margin = np.full((len(self._plan.bias), self._train.n_rows), np.nan)
        for number in self.folds_run:
            counts = {each: 1 for each in self.tried if len(each.trials) > number}
            if len(counts) == len(self.kept):
                others = [fold for fold in self.folds_run if fold != number]
                counts = self.blender.select_weights(self.kept, others)
            margin[:, self._folds[number].held_out] = self.blender.margin(counts, number)
        return margin

    def _run_fold(self, fold: TrialFold, deadline: Deadline) -> bool:
        """Try the kept candidates on a fold, and return whether the fold counts.

        The first fold always counts. A later one counts only if the deadline cut no trial short.
        """
        plan, is_first = self._plan, not self.folds_run
        doing = f"fold {len(self.folds_run) + 1} of {len(self._folds)}"
        self.advance(doing)
        # Held-out rows are read as new rows are, so nothing in a trial has seen their labels.
        bins = SharedBins(
            replace(plan, encoding=plan.encoding.take(fold.trained)),
            [each.candidate for each in self.kept],
            self._train.take(fold.trained),
            self._train.rows.take(fold.held_out),
        )
        loss = held_out_loss(plan, self._train.targets, fold)
        losses_so_far = [np.inf]

        def run(tried: CandidateTrials, workers: Workers) -> Trial | None:
            if tried is not self.kept[0] and not deadline.allows():
                return None
            trial = run_trial(
                tried,
                fold=fold,
                store=bins.view(tried.candidate),
                all_targets=self._train.targets,
                loss=loss,
                schedule=self._schedule,
                workers=workers,
                deadline=deadline,
            )
            if is_first:
                losses_so_far.append(loss(trial.margin))
                self._best_loss_text = f", best loss so far {min(losses_so_far):.5g}"
            self.advance(doing, work=1)
            return trial

        # The longest go first, so that the threads end together.
        queue = sorted(self.kept, key=lambda each: -sum(t.seconds for t in each.trials))
        results = fit_in_parallel(run, queue, plan, self._train, deadline)
        trials = dict(zip(queue, results, strict=True))
        whole = [each for each in self.kept if (trial := trials[each]) and trial.is_whole]
        if not is_first and whole != self.kept:
            return False
        self.kept = whole or self.kept[:1]
        for each in self.kept:
            if trial := trials[each]:
                each.trials.append(trial)
        self.blender.losses.append(loss)
        self.blender.weights.append(float(self._train.targets.weights[fold.held_out].sum()))
        return True


def _max_kept_after(fold_number: int) -> int:
    return N_CANDIDATES_KEPT[min(fold_number, len(N_CANDIDATES_KEPT) - 1)]
