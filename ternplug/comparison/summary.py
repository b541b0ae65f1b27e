"""All figures of a comparison as plain JSON data, from which the text and the report are made."""

import math
import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from importlib import import_module
from importlib.metadata import version
from typing import Any

import numpy as np

from ternplug.arrays import Floats
from ternplug.comparison import predictions
from ternplug.comparison.arms import ARITIES, ArmResult, FoldRunner, Study
from ternplug.comparison.folds import FoldDesign
from ternplug.comparison.inspection import SUBGROUPS
from ternplug.comparison.running import FoldResult
from ternplug.comparison.scores import Scores
from ternplug.comparison.tuning import (
    EARLY_STOPPING_SHARE,
    INTERVAL_CONFIDENCE,
    LARGE_PROBABILITY_CHANGE,
    LARGE_VALUE_CHANGE,
    OUT_OF_TREES_FOLD_SHARE,
)
from ternplug.evaluation.calibration import calibration
from ternplug.evaluation.metrics import variance

Summary = dict[str, Any]

# Each pair is (arm, baseline). The first asks whether ternplug is better than the host, and the
# others whether the third branch is the cause.
QUESTIONS = (("auto", "host"), ("ternary", "binary"), ("auto", "binary"))

_METRIC_FIELDS = ("key", "title", "higher_is_better", "ideal", "is_shown")
_PACKAGES = ("ternplug", "numba", "numpy", "pandas", "scikit-learn")


class Summariser:
    """The builder of a summary, with one method for each of its sections."""

    def __init__(self, study: Study, design: FoldDesign, results: Sequence[FoldResult]) -> None:
        self._study, self._design, self._results = study, design, results
        self._sample = study.sample
        self._runner = FoldRunner(study, design.folds[0])
        self._metrics = self._runner.metric_set.metrics
        self._headline = self._runner.metric_set.headline
        self._scores = [Scores(study.sample, design, results, m) for m in self._metrics]
        # Figures that pool rows read the first repeat, so that no row is counted again.
        self._first_repeat = results[: design.n_folds]
        rows = np.concatenate([fold.test for fold in design.folds[: design.n_folds]])
        self._targets = study.sample.targets_at(rows)

    def summary(self, **about: Any) -> Summary:
        """Return the whole summary. `about` is added to its "protocol" section."""
        arms, first = self._study.arms, self._results[0]
        return _as_json(
            {
                "verdict": self._verdict(),
                "headline": self._headline.key,
                "metrics": [
                    {key: getattr(m, key) for key in _METRIC_FIELDS} for m in self._metrics
                ],
                "arms": {arm: self._arm(arm) for arm in arms},
                "differences": list(self._differences()),
                "folds": list(self._folds()),
                "curves": {arm: _mean_curve(self._results_of(arm)) for arm in arms},
                "calibration": {
                    arm: calibration(self._pooled(arm), self._targets)
                    for arm in arms
                    if self._runner.metric_set.predicts_targets
                },
                "subgroups": [self._subgroup(name) for name in SUBGROUPS],
                "changes": self._changes(),
                "splits": {arm: first.splits[arm] for arm in ("auto", "ternary")},
                "data": self._data(),
                "protocol": self._protocol() | about,
                "settings": self._settings(),
                "versions": self._versions(),
            }
        )

    def _verdict(self) -> Summary:
        headline = self._scores[self._metrics.index(self._headline)].difference("auto", "host")
        return {
            "loss": self._scores[0].difference("auto", "host").verdict(),
            "headline": headline.verdict(self._headline.higher_is_better),
            "fit_speed": self._fit_speed("auto", "host"),
            "out_of_trees": [
                arm
                for arm in self._study.arms
                if np.mean([each.is_out_of_trees for each in self._results_of(arm)])
                >= OUT_OF_TREES_FOLD_SHARE
            ],
        }

    def _fit_speed(self, arm: str, baseline: str) -> float:
        """Return the baseline's fit time over the arm's, so that 2 means twice as fast."""
        arm_seconds = sum(each.fit_seconds for each in self._results_of(arm))
        return sum(each.fit_seconds for each in self._results_of(baseline)) / arm_seconds

    def _results_of(self, arm: str) -> list[ArmResult]:
        return [result.by_arm[arm] for result in self._results]

    def _pooled(self, arm: str) -> Floats:
        """Return the arm's predictions for all the test rows of the first repeat."""
        return np.concatenate([r.by_arm[arm].output.predictions for r in self._first_repeat])

    def _folds(self) -> Iterator[Summary]:
        for arm in self._study.arms:
            for index, arm_result in enumerate(self._results_of(arm)):
                fold = self._design.folds[index]
                yield {
                    "arm": arm,
                    "repeat": fold.repeat,
                    "fold": fold.number,
                    **{scores.metric.key: scores.by_arm[arm][index] for scores in self._scores},
                    **_costs(arm_result),
                    "train_rows": len(fold.train),
                    "stop_rows": len(fold.stop),
                    "test_rows": len(fold.test),
                }

    def _arm(self, arm: str) -> Summary:
        results = self._results_of(arm)
        costs = list(map(_costs, results))
        native_costs = results[0].native_costs
        assert native_costs is not None
        return {
            **{scores.metric.key: scores.mean(arm) for scores in self._scores},
            **{key: np.mean([cost[key] for cost in costs]) for key in costs[0]},
            "native_bytes": native_costs.n_bytes,
            "native_score_seconds": native_costs.score_seconds,
        }

    def _differences(self) -> Iterator[Summary]:
        pairs = [(arm, "host") for arm in ("auto", "ternary", "binary", *self._study.extra_arms)]
        pairs += [(arm, "binary") for arm in ARITIES if arm != "binary"]
        pairs += [("auto", arm) for arm in self._study.extra_arms]
        with_verdict = [scores for scores in self._scores if scores.metric.ideal is None]
        for arm, baseline in pairs:
            speed = {"fit_speed": self._fit_speed(arm, baseline)}
            for scores in with_verdict:
                yield _difference(scores, arm, baseline) | speed

    def _subgroup(self, name: str) -> Summary:
        scores, headline = (
            Scores(self._sample, self._design, self._results, metric, subgroup=name)
            for metric in (self._metrics[0], self._headline)
        )
        return {
            "name": name,
            "title": SUBGROUPS[name],
            "rows": sum(result.subgroups[name].sum() for result in self._first_repeat),
            "loss": {arm: scores.mean(arm) for arm in self._study.arms},
            "differences": [_difference(scores, arm, baseline) for arm, baseline in QUESTIONS],
            "headline": {arm: headline.mean(arm) for arm in self._study.arms},
            "headline_differences": [
                _difference(headline, arm, baseline) for arm, baseline in QUESTIONS
            ],
        }

    def _changes(self) -> Summary:
        """Return how far the predictions move between arms, and between seeds of one arm."""
        large = LARGE_PROBABILITY_CHANGE
        if not self._runner.metric_set.predicts_targets:
            large = LARGE_VALUE_CHANGE * float(self._pooled("host").std())
        elif self._runner.task != "classification":
            columns = map(self._targets.of_output, range(self._targets.n_columns))
            spread = np.mean([variance(each) ** 0.5 for each in columns if each.total_weight])
            large = LARGE_VALUE_CHANGE * float(spread)
        changes = partial(
            predictions.changes, large=large, has_classes=self._sample.classes is not None
        )

        def by_seed(arm: str) -> dict[str, float]:
            pairs = [
                (result.by_arm[arm].output.predictions, again.predictions)
                for result in self._results
                for again in result.reseeded.get(arm, ())
            ]
            before, after = map(np.concatenate, zip(*pairs, strict=True))
            return changes(before, after)

        return {
            "large": large,
            "pairs": [
                {"arm": arm, "baseline": baseline}
                | changes(self._pooled(baseline), self._pooled(arm))
                for arm, baseline in QUESTIONS
            ],
            "by_seed": {arm: by_seed(arm) for arm in ("host", "binary")},
        }

    def _data(self) -> Summary:
        sample = self._sample
        columns = [c for c in sample.schema.inputs if c.name not in sample.set_aside]
        features = [column for column in columns if not column.is_ignored]
        has_bounds = self._runner.problem.call.target_kind == "bounds"
        has_queries = sample.targets.queries is not None
        return {
            "rows": len(sample.X),
            "tested_rows": len(self._targets.values),
            "numeric": [column.name for column in features if not column.is_categorical],
            "categorical": [column.name for column in features if column.is_categorical],
            "set_aside": sample.set_aside,
            "ignored": [column.name for column in columns if column.is_ignored],
            "task": self._runner.task,
            "classes": sample.classes,
            "targets": 1 if has_bounds else sample.targets.n_columns,
            "queries": len(sample.targets.query_starts) - 1 if has_queries else None,
            "has_offset": sample.baseline is not None,
            "is_weighted": (sample.targets.weights != 1).any(),
            "sha256": sample.fingerprint(),
        }

    def _protocol(self) -> Summary:
        design = self._design
        return {
            "folds": design.description,
            "n_folds": design.n_folds,
            "repeats": design.n_repeats,
            "stop_share": EARLY_STOPPING_SHARE,
            "stops_on_latest": design.stops_on_latest,
            "confidence": INTERVAL_CONFIDENCE,
            "interval": "corrected resampled t" if design.blocks is None else "jackknife and seeds",
            "model_seeds": [fold.seed for fold in design.folds[:: design.n_folds]],
            "check_seeds": [seed for fold in design.folds for seed in fold.check_seeds],
            "warm_up_seconds": max(result.warm_up_seconds for result in self._results),
        }

    def _settings(self) -> Summary:
        options = asdict(self._study.options)
        del options["holdout"], options["missing_values"]  # The folds and the schema have these.
        for name in ("arity", "time_limit", "pairs", "max_bands", "shapes"):
            del options[name]
        return {
            "host": self._study.host_name,
            "estimator": type(self._study.estimator).__name__,
            "options": options | {"missing_values": self._sample.schema.missing_values or None},
            "given": [setting._asdict() for setting in self._results[0].settings],
            "resolved": [result.parameters for result in self._results],
        }

    def _versions(self) -> dict[str, str]:
        # The host's version is read from its module, since its distribution may have another name.
        host = self._study.host_name
        versions = {name: version(name) for name in _PACKAGES}
        return versions | {
            host: import_module(host).__version__,
            "python": platform.python_version(),
        }


def _costs(arm_result: ArmResult) -> dict[str, float]:
    return {
        "trees": arm_result.n_trees,
        "leaves": arm_result.n_leaves,
        "ternary_share": arm_result.ternary_share,
        "fit_seconds": arm_result.fit_seconds,
        "score_seconds": arm_result.score_seconds,
        "out_of_trees": arm_result.is_out_of_trees,
    }


def _difference(scores: Scores, arm: str, baseline: str) -> Summary:
    interval = scores.difference(arm, baseline)
    return {
        "arm": arm,
        "baseline": baseline,
        "metric": scores.metric.key,
        "baseline_value": scores.mean(baseline),
        **interval._asdict(),
        "seed_spread": scores.seed_spread("binary" if baseline == "binary" else "host"),
        "verdict": interval.verdict(scores.metric.higher_is_better),
    }


def _mean_curve(results: Sequence[ArmResult]) -> Summary:
    """Return the mean curve over the folds. A fold that has stopped keeps its last values."""
    curves = [result.curve for result in results]
    stages = max((curve.stages for curve in curves), key=max)
    return {
        "stages": stages.astype(np.int64),
        "loss": np.mean([np.interp(stages, c.stages, c.losses) for c in curves], axis=0),
        "headline": np.mean([np.interp(stages, c.stages, c.headlines) for c in curves], axis=0),
        "seconds": np.mean([np.interp(stages, c.stages, c.seconds) for c in curves], axis=0),
    }


def _as_json(value: Any) -> Any:
    """Convert a value to what strict JSON can hold.

    NaN becomes None, an infinity becomes text, and an object such as a user's loss becomes its
    name.
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return f"<{getattr(value, '__name__', type(value).__name__)}>"
