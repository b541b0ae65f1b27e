"""Running all arms on all folds. A fold is the unit of parallel work."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any

import joblib

from ternplug.arrays import Mask
from ternplug.comparison.arms import ARITIES, ArmResult, FoldRunner, NativeCosts, Study
from ternplug.comparison.folds import Fold
from ternplug.comparison.inspection import of_whole_queries, subgroups_of, top_ternary_splits
from ternplug.evaluation.metrics import ModelOutput
from ternplug.host import NativeFacts
from ternplug.plan import Setting, TrainingPlan
from ternplug.support.progress import progress_bar

# Such a callback takes the name of the arm that is being fitted, and its stages so far.
OnProgress = Callable[[str, int], None]

_warmed_up: set[str] = set()  # It holds the token of each study that this process is ready for.


@dataclass(eq=False)
class FoldResult:
    """All that was measured on one fold.

    `subgroups` holds masks of the test rows. `reseeded` holds the outputs of "host" and "binary"
    under each of the fold's check seeds. `parameters` are the config's, as the host resolved them.
    Only the first fold has `splits`.
    """

    subgroups: dict[str, Mask]
    warm_up_seconds: float = 0.0
    by_arm: dict[str, ArmResult] = field(default_factory=dict)
    reseeded: dict[str, list[ModelOutput]] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)
    settings: tuple[Setting, ...] = ()
    splits: dict[str, list[dict[str, Any]]] = field(default_factory=dict)


def run_folds(
    study: Study, folds: Sequence[Fold], n_jobs: int | None, shows_progress: bool
) -> list[FoldResult]:
    """Run the folds through joblib, and return their results in the same order."""
    with progress_bar("compiling", shows_progress) as bar:

        def on_progress(arm: str, stages: int) -> None:
            bar.show(f"fold {len(results) + 1} of {len(folds)}: {arm}, {stages:,} trees")

        # Other processes cannot reach the bar.
        callback = on_progress if joblib.effective_n_jobs(n_jobs) == 1 else _ignore_progress
        jobs = (joblib.delayed(run_fold)(study, fold, callback) for fold in folds)
        results: list[FoldResult] = []
        for result in joblib.Parallel(n_jobs, return_as="generator")(jobs):
            results.append(result)
            bar.show(f"{len(results)} of {len(folds)} folds done", len(results), len(folds))
    return results


def _ignore_progress(arm: str, stages: int) -> None:
    pass


def run_fold(study: Study, fold: Fold, on_progress: OnProgress) -> FoldResult:
    """Fit every arm on one fold, and then refit the baselines with the fold's check seeds."""
    started = perf_counter()
    runner = FoldRunner(study, fold)
    result = FoldResult(subgroups_of(runner.test.table, runner.problem.train.table))
    if runner.task == "ranking":
        result.subgroups = of_whole_queries(result.subgroups, runner.test.targets)
    if study.token not in _warmed_up:
        runner.warm_up()
        _warmed_up.add(study.token)
        result.warm_up_seconds = perf_counter() - started
    estimator = runner.configured(study.estimator, fold.seed)
    # Exports are slow, so only the models of the first fold are exported.
    is_first = fold.number == fold.repeat == 0
    ours = ["additive"] * ("additive" in study.extra_arms) + list(ARITIES)
    plan = _run_our_arms(runner, estimator, ours, result, on_progress, is_first)

    def run_host_arm(arm: str, config: Any) -> NativeFacts:
        indicators = arm == "host_indicators"
        arm_result, native, facts = runner.fit_host(
            config, plan, partial(on_progress, arm), indicators
        )
        if is_first:
            native_costs = NativeCosts(runner.file_size(native), arm_result.score_seconds)
            arm_result = replace(arm_result, native_costs=native_costs)
        result.by_arm[arm] = arm_result
        return facts

    facts = run_host_arm("host", estimator)
    result.parameters = facts.parameters
    # The host's defaults move with the data, so the extra arms get those of the plain fit.
    resolved = runner.host.new_estimator(runner.task, facts.parameters)
    for arm in (arm for arm in study.extra_arms if arm != "additive"):
        depth = _matched_depth(facts.depth, result.by_arm) if arm == "host_matched" else None
        run_host_arm(arm, runner.configured(resolved, fold.seed, depth))

    for seed in fold.check_seeds:
        reseeded = runner.configured(estimator, seed)
        on_refit_progress = partial(on_progress, "another seed")
        host_result = runner.fit_host(reseeded, plan, on_refit_progress)[0]
        binary_result = runner.fit_ours(reseeded, "binary", on_refit_progress)[0]
        result.reseeded.setdefault("host", []).append(host_result.output)
        result.reseeded.setdefault("binary", []).append(binary_result.output)
    return result


def _run_our_arms(
    runner: FoldRunner,
    estimator: Any,
    arms: Sequence[str],
    result: FoldResult,
    on_progress: OnProgress,
    is_first: bool,
) -> TrainingPlan:
    """Fit each of our arms, add the measurements to `result`, and return the last plan."""
    for arm in arms:
        arm_result, fitted = runner.fit_ours(estimator, arm, partial(on_progress, arm))
        if is_first:
            arm_result = replace(arm_result, native_costs=runner.export(fitted))
            result.splits[arm] = top_ternary_splits(
                fitted.ensemble, runner.test, runner.metric_set.predicts_targets
            )
        result.by_arm[arm] = arm_result
        result.settings = fitted.plan.settings
    return fitted.plan


def _matched_depth(host_depth: int, by_arm: dict[str, ArmResult]) -> int:
    """Return the depth that gives the host as many leaves per tree as our largest arm has.

    Each level is assumed to double the leaves.
    """
    ours = max(by_arm[arm].leaves_per_tree for arm in ARITIES)
    return max(host_depth + math.ceil(math.log2(ours / by_arm["host"].leaves_per_tree)), 1)
