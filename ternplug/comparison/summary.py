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
from ternplug.comparison.arms import ARITIES, FoldRunner, Outcome, Study
from ternplug.comparison.folds import FoldDesign
from ternplug.comparison.inspection import SUBGROUPS
from ternplug.comparison.intervals import CONFIDENCE
from ternplug.comparison.metrics import variance
from ternplug.comparison.running import FoldResult
from ternplug.comparison.scores import Scores
from ternplug.comparison.stopping import STOP_SHARE

Summary = dict[str, Any]

# The two questions, as (arm, baseline): is ternplug better, and is the third branch the cause?
QUESTIONS = (("auto", "host"), ("ternary", "binary"), ("auto", "binary"))

_OF_A_METRIC = ("key", "title", "higher_is_better", "ideal", "is_shown")
_PACKAGES = ("ternplug", "numba", "numpy", "pandas", "scikit-learn")


class Summariser:
    def __init__(self, study: Study, design: FoldDesign, results: Sequence[FoldResult]) -> None:
        self._study, self._sample, self._design = study, study.sample, design
        self._results = results
        self._bench = FoldRunner(study, design.folds[0])
        self._metrics, self._headline = self._bench.measures.metrics, self._bench.measures.headline
        self._scores = [Scores(study.sample, design, results, m) for m in self._metrics]
        # Figures that pool rows read the first repeat, so that no row is counted again.
        self._first_repeat = results[: design.n_folds]
        rows = np.concatenate([fold.test for fold in design.folds[: design.n_folds]])
        self._targets = study.sample.targets_at(rows)

    def summary(self, **about: Any) -> Summary:
        arms, first = self._study.arms, self._results[0]
        return plain(
            {
                "verdict": self._verdict(),
                "headline": self._headline.key,
                "metrics": [{key: getattr(m, key) for key in _OF_A_METRIC} for m in self._metrics],
                "arms": {arm: self._arm(arm) for arm in arms},
                "differences": list(self._differences()),
                "folds": list(self._folds()),
                "curves": {arm: _mean_curve(self._outcomes(arm)) for arm in arms},
                "calibration": {
                    arm: predictions.calibration(self._pooled(arm), self._targets)
                    for arm in arms
                    if self._bench.measures.predicts_targets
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
            # A lone fold can still be improving by chance.
            "out_of_trees": [
                arm
                for arm in self._study.arms
                if np.mean([outcome.is_out_of_trees for outcome in self._outcomes(arm)]) >= 0.5
            ],
        }

    def _fit_speed(self, arm: str, baseline: str) -> float:
        """How many times as fast as the baseline the arm fits."""
        own, other = (sum(o.fit_seconds for o in self._outcomes(name)) for name in (arm, baseline))
        return other / own

    def _outcomes(self, arm: str) -> list[Outcome]:
        return [result.outcomes[arm] for result in self._results]

    def _pooled(self, arm: str) -> Floats:
        return np.concatenate([r.outcomes[arm].scored.predictions for r in self._first_repeat])

    def _folds(self) -> Iterator[Summary]:
        for arm in self._study.arms:
            for index, outcome in enumerate(self._outcomes(arm)):
                fold = self._design.folds[index]
                yield {
                    "arm": arm,
                    "repeat": fold.repeat,
                    "fold": fold.number,
                    **{scores.metric.key: scores.by_arm[arm][index] for scores in self._scores},
                    **_costs(outcome),
                    "train_rows": len(fold.train),
                    "stop_rows": len(fold.stop),
                    "test_rows": len(fold.test),
                }

    def _arm(self, arm: str) -> Summary:
        outcomes = self._outcomes(arm)
        costs, deployed = list(map(_costs, outcomes)), outcomes[0].deployed
        assert deployed is not None
        return {
            **{scores.metric.key: scores.mean(arm) for scores in self._scores},
            **{key: np.mean([cost[key] for cost in costs]) for key in costs[0]},
            "native_bytes": deployed.n_bytes,
            "native_score_seconds": deployed.score_seconds,
        }

    def _differences(self) -> Iterator[Summary]:
        pairs = [(arm, "host") for arm in ("auto", "ternary", "binary", *self._study.extra_arms)]
        pairs += [(arm, "binary") for arm in ARITIES if arm != "binary"]
        pairs += [("auto", arm) for arm in self._study.extra_arms]
        judged = [scores for scores in self._scores if scores.metric.ideal is None]
        for pair in pairs:
            speed = {"fit_speed": self._fit_speed(*pair)}
            yield from (_difference(scores, *pair) | speed for scores in judged)

    def _subgroup(self, name: str) -> Summary:
        scores, headline = (
            Scores(self._sample, self._design, self._results, metric, name)
            for metric in (self._metrics[0], self._headline)
        )
        return {
            "name": name,
            "title": SUBGROUPS[name],
            "rows": sum(result.subgroups[name].sum() for result in self._first_repeat),
            "loss": {arm: scores.mean(arm) for arm in self._study.arms},
            "differences": [_difference(scores, *pair) for pair in QUESTIONS],
            "headline": {arm: headline.mean(arm) for arm in self._study.arms},
            "headline_differences": [_difference(headline, *pair) for pair in QUESTIONS],
        }

    def _changes(self) -> Summary:
        large = predictions.LARGE_PROBABILITY_CHANGE
        if not self._bench.measures.predicts_targets:
            large = predictions.LARGE_VALUE_CHANGE * float(self._pooled("host").std())
        elif self._bench.task != "classification":
            columns = map(self._targets.of_output, range(self._targets.n_columns))
            spread = np.mean([variance(each) ** 0.5 for each in columns if each.total_weight])
            large = predictions.LARGE_VALUE_CHANGE * float(spread)
        changes = partial(
            predictions.changes, large=large, has_classes=self._sample.classes is not None
        )

        def by_seed(arm: str) -> dict[str, float]:
            pairs = [
                (result.outcomes[arm].scored.predictions, again.predictions)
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
        columns = [c for c in sample.schema.columns if c.name not in sample.set_aside]
        features = [column for column in columns if not column.is_ignored]
        return {
            "rows": len(sample.X),
            "tested_rows": len(self._targets.values),
            "numeric": [column.name for column in features if not column.is_categorical],
            "categorical": [column.name for column in features if column.is_categorical],
            "set_aside": sample.set_aside,
            "ignored": [column.name for column in columns if column.is_ignored],
            "task": self._bench.task,
            "classes": sample.classes,
            "targets": 1
            if self._bench.problem.call.target_kind == "bounds"
            else sample.targets.n_columns,
            "queries": None
            if sample.targets.queries is None
            else len(sample.targets.query_starts) - 1,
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
            "stop_share": STOP_SHARE,
            "stops_on_latest": design.stops_on_latest,
            "confidence": CONFIDENCE,
            "interval": "corrected resampled t" if design.blocks is None else "jackknife and seeds",
            "model_seeds": [fold.seed for fold in design.folds[:: design.n_folds]],
            "check_seeds": [seed for fold in design.folds for seed in fold.check_seeds],
            "warm_up_seconds": max(result.warm_up_seconds for result in self._results),
        }

    def _settings(self) -> Summary:
        options = asdict(self._study.options)
        del options["holdout"], options["missing_values"]  # The folds and the schema have these.
        del options["arity"], options["time_limit"]
        return {
            "host": self._study.host_name,
            "estimator": type(self._study.estimator).__name__,
            "options": options | {"missing_values": self._sample.schema.missing_values or None},
            "given": [setting._asdict() for setting in self._results[0].settings],
            "resolved": [result.parameters for result in self._results],
        }

    def _versions(self) -> dict[str, str]:
        # Asked of the module, since a host's distribution may go by another name.
        host = self._study.host_name
        versions = {name: version(name) for name in _PACKAGES}
        return versions | {
            host: import_module(host).__version__,
            "python": platform.python_version(),
        }


def _costs(outcome: Outcome) -> dict[str, float]:
    return {
        "trees": outcome.n_trees,
        "leaves": outcome.n_leaves,
        "ternary_share": outcome.ternary_share,
        "fit_seconds": outcome.fit_seconds,
        "score_seconds": outcome.score_seconds,
        "out_of_trees": outcome.is_out_of_trees,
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


def _mean_curve(outcomes: Sequence[Outcome]) -> Summary:
    """The mean over folds. One that has stopped keeps its last loss and time."""
    curves = [outcome.curve for outcome in outcomes]
    stages = max((curve.stages for curve in curves), key=max)
    return {
        "stages": stages.astype(np.int64),
        "loss": np.mean([np.interp(stages, c.stages, c.losses) for c in curves], axis=0),
        "headline": np.mean([np.interp(stages, c.stages, c.headlines) for c in curves], axis=0),
        "seconds": np.mean([np.interp(stages, c.stages, c.seconds) for c in curves], axis=0),
    }


def plain(value: Any) -> Any:
    """As strict JSON holds it: null for NaN, and a name for an object such as a user's loss."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return f"<{getattr(value, '__name__', type(value).__name__)}>"
