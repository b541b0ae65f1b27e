"""All arms on all folds. A fold is the unit of parallel work."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any

import joblib

from ternplug.arrays import Mask
from ternplug.comparison.arms import ARITIES, Deployed, FoldRunner, Outcome, Study
from ternplug.comparison.folds import Fold
from ternplug.comparison.inspection import of_whole_queries, subgroups_of, valuable_splits
from ternplug.comparison.metrics import Scored
from ternplug.host import NativeFacts
from ternplug.plan import Setting, TrainingPlan
from ternplug.support.progress import progress_bar

Tell = Callable[[str, int], None]  # the arm being fitted, and its stages so far

_warmed_up: set[str] = set()  # the tokens of studies, in this process


@dataclass(eq=False)
class FoldResult:
    subgroups: dict[str, Mask]  # of the test rows
    warm_up_seconds: float = 0.0
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    # The predictions of "host" and "binary" under each of the fold's check seeds.
    reseeded: dict[str, list[Scored]] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)  # as the host resolved them
    settings: tuple[Setting, ...] = ()
    splits: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # on the first fold


def run_folds(
    study: Study, folds: Sequence[Fold], n_jobs: int | None, shows_progress: bool
) -> list[FoldResult]:
    with progress_bar("compiling", shows_progress) as bar:

        def tell(arm: str, stages: int) -> None:
            bar.show(f"fold {len(results) + 1} of {len(folds)}: {arm}, {stages:,} trees")

        # Other processes cannot reach the bar.
        teller = tell if joblib.effective_n_jobs(n_jobs) == 1 else _tell_nobody
        jobs = (joblib.delayed(run_fold)(study, fold, teller) for fold in folds)
        results: list[FoldResult] = []
        for result in joblib.Parallel(n_jobs, return_as="generator")(jobs):
            results.append(result)
            bar.show(f"{len(results)} of {len(folds)} folds done", len(results), len(folds))
    return results


def _tell_nobody(arm: str, stages: int) -> None:
    pass


def run_fold(study: Study, fold: Fold, tell: Tell) -> FoldResult:
    started, runner = perf_counter(), FoldRunner(study, fold)
    result = FoldResult(subgroups_of(runner.test.table, runner.problem.train.table))
    if runner.task == "ranking":
        result.subgroups = of_whole_queries(result.subgroups, runner.test.targets)
    if study.token not in _warmed_up:
        runner.warm_up()
        _warmed_up.add(study.token)
        result.warm_up_seconds = perf_counter() - started
    estimator = runner.configured(study.estimator, fold.seed)
    is_first = fold.number == fold.repeat == 0  # exports are slow, so only its models are exported
    plan = _run_our_arms(runner, estimator, result, tell, is_first)

    def run_host_arm(arm: str, config: Any) -> NativeFacts:
        indicators = arm == "host_indicators"
        outcome, native, facts = runner.fit_host(config, plan, partial(tell, arm), indicators)
        if is_first:
            deployed = Deployed(runner.file_size(native), outcome.score_seconds)
            outcome = replace(outcome, deployed=deployed)
        result.outcomes[arm] = outcome
        return facts

    facts = run_host_arm("host", estimator)
    result.parameters = facts.parameters
    # The host's defaults move with the data, so the extra arms get those of the plain fit.
    resolved = runner.host.new_estimator(runner.task, facts.parameters)
    for arm in study.extra_arms:
        depth = _matched_depth(facts.depth, result.outcomes) if arm == "host_matched" else None
        run_host_arm(arm, runner.configured(resolved, fold.seed, depth))

    for seed in fold.check_seeds:
        reseeded, telling = runner.configured(estimator, seed), partial(tell, "another seed")
        for arm, outcome in {
            "host": runner.fit_host(reseeded, plan, telling)[0],
            "binary": runner.fit_ours(reseeded, ARITIES["binary"], telling)[0],
        }.items():
            result.reseeded.setdefault(arm, []).append(outcome.scored)
    return result


def _run_our_arms(
    runner: FoldRunner, estimator: Any, result: FoldResult, tell: Tell, is_first: bool
) -> TrainingPlan:
    for arm, arity in ARITIES.items():
        outcome, fitted = runner.fit_ours(estimator, arity, partial(tell, arm))
        if is_first:
            outcome = replace(outcome, deployed=runner.export(fitted))
            result.splits[arm] = valuable_splits(
                fitted.ensemble, runner.test, runner.measures.predicts_targets
            )
        result.outcomes[arm], result.settings = outcome, fitted.plan.settings
    return fitted.plan


def _matched_depth(host_depth: int, outcomes: dict[str, Outcome]) -> int:
    """Enough depth for as many leaves per tree as any arm of ours has, if a level doubles them."""
    ours = max(outcomes[arm].leaves_per_tree for arm in ARITIES)
    return max(host_depth + math.ceil(math.log2(ours / outcomes["host"].leaves_per_tree)), 1)
