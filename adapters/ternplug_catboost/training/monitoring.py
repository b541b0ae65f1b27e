"""The metrics that CatBoost watches during training, and its rules for printing and stopping."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from catboost import Pool

from ternplug.data.table import Targets
from ternplug.errors import UnsupportedConfigError, warn
from ternplug.objectives.base import Metric
from ternplug.objectives.monitor import History, Monitor, MonitoredSet
from ternplug_catboost.config.given import GivenParameters
from ternplug_catboost.config.resolving import ResolvedOptions
from ternplug_catboost.exchange.row_order import has_subgroups
from ternplug_catboost.losses.built_in import Loss
from ternplug_catboost.losses.hooks import hook_metric
from ternplug_catboost.losses.metrics import has_row_weights, host_metrics
from ternplug_catboost.training.detectors import DETECTORS
from ternplug_catboost.training.progress import LoggingMonitor

_Callback = Callable[[int, History], bool]


def monitor(
    config: GivenParameters,
    resolved: ResolvedOptions,
    loss: Loss,
    train: Targets,
    evals: Sequence[Targets],
    prepare: Callable[[Targets], Targets],
) -> Monitor:
    """Return a monitor for one fit, which records, prints and stops as CatBoost would.

    `train` and `evals` are the targets of the training rows and of each eval set, after `prepare`.
    """
    names = [f"validation_{i}" if len(evals) > 1 else "validation" for i in range(len(evals))]
    is_weighted = has_row_weights(train)
    metrics = _metrics("validation", config, resolved, loss, is_weighted) if evals else []
    has_classes = loss.name.startswith("MultiClass")
    if not has_classes and any(metric.name.partition(":use")[0] == "AUC" for metric in metrics):
        _require_shares(evals)
    callbacks = [_user_callback(callback) for callback in config.get("callbacks", ())]
    period = _count(config, "metric_period", least=1)
    print_period = _print_period(config, period)
    detector = None
    if evals and resolved.get("od_type") in DETECTORS and resolved["od_pval"] > 0:
        detector = DETECTORS[resolved["od_type"]](
            rows=names[-1],
            metric=metrics[0],
            threshold=resolved["od_pval"],
            wait=resolved["od_wait"],
        )
    log = config.get("log_cout")
    return LoggingMonitor(
        MonitoredSet("learn", train, _metrics("learn", config, resolved, loss, is_weighted)),
        [MonitoredSet(name, own, metrics, prepare) for name, own in zip(names, evals, strict=True)],
        patience=resolved["od_wait"] if resolved.get("od_type") == "Iter" else None,
        keeps_best=resolved["use_best_model"],
        min_stages=resolved["best_model_min_trees"],
        metric_period=period,
        print_period=print_period,
        detector=detector,
        callbacks=callbacks,
        write=getattr(log, "write", log),
        tells_rate="learning_rate" not in config,
    )


def check_subgroups(watching: Monitor, eval_sets: Sequence[Any]) -> None:
    """Warn if PFound is watched on a Pool with subgroups, or refuse if it decides when to stop.

    PFound should count one row of each subgroup, but CatBoost does not hand out a Pool's subgroups.
    """
    for rows, given in zip(watching.evals, eval_sets, strict=False):
        is_pfound = [metric.name.startswith("PFound") for metric in rows.metrics]
        if any(is_pfound) and isinstance(given, Pool) and has_subgroups(given):
            problem = f"PFound cannot follow the subgroup_id of the Pool {rows.name!r}"
            if is_pfound[0] and rows is watching.evals[-1] and watching.stops_early:
                raise UnsupportedConfigError(
                    f"{problem}, so the fit would stop at the wrong stage; leave subgroup_id out, "
                    "or choose another eval_metric, such as 'NDCG'"
                )
            warn(f"{problem}, and counts every row")


def _require_shares(evals: Sequence[Targets]) -> None:
    if any(each.values.min() < 0 or each.values.max() > 1 for each in evals):
        raise UnsupportedConfigError(
            "the metric AUC needs targets from 0 to 1; for others use 'AUC:type=Ranking'"
        )


def _metrics(
    rows: str, config: GivenParameters, resolved: ResolvedOptions, loss: Loss, is_weighted: bool
) -> list[Metric]:
    """Return the metrics for the rows "learn" or "validation", with the eval metric first.

    CatBoost skips the costly metrics on the training rows.
    """
    custom = resolved.get("custom_metric", [])
    descriptions = [resolved["eval_metric"], loss.description, *custom]
    metrics = host_metrics(resolved.metric_names.get(rows, []), descriptions, loss, is_weighted)
    hook = config.get("eval_metric", "")
    if isinstance(hook, str):
        return metrics
    if loss.is_hook and loss.description not in custom:
        # The first metric only stood in for the user's while the config was resolved.
        metrics = metrics[1:]
    return [hook_metric(hook), *metrics]


def _count(config: GivenParameters, name: str, least: int) -> int:
    """Return a parameter that must be a whole number from `least` on. Its default is 1."""
    value = config.get(name, 1)
    if not isinstance(value, int) or value < least:
        raise UnsupportedConfigError(
            f"{config.spelling[name]} must be a whole number from {least}, not {value!r}"
        )
    return int(value)


def _print_period(config: GivenParameters, metric_period: int) -> int:
    """Return the number of stages from one line of the log to the next, or 0 for no log."""
    spelling = config.spelling.get("verbose")
    if spelling == "logging_level":
        level = config.get("verbose")
        if level not in ("Silent", "Verbose", "Info", "Debug"):
            raise UnsupportedConfigError(
                f"logging_level must be 'Silent', 'Verbose', 'Info' or 'Debug', not {level!r}"
            )
        return 0 if level == "Silent" else metric_period
    period = _count(config, "verbose", least=0)
    # A line shows the latest recorded values, so it is printed at a stage that records.
    return int(np.lcm(int(not period) if spelling == "silent" else period, metric_period))


def _user_callback(callback: Any) -> _Callback:
    """Return a callback of CatBoost's as one of ours, which returns True to stop."""
    if not hasattr(callback, "after_iteration"):
        raise UnsupportedConfigError(f"callbacks: {callback!r} lacks the method after_iteration")

    def stops(stage: int, history: History) -> bool:
        return not callback.after_iteration(SimpleNamespace(iteration=stage + 1, metrics=history))

    return stops
