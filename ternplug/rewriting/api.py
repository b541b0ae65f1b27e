"""A trained host model as a ternplug estimator."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from ternplug.estimators.api import Estimator, from_ensemble
from ternplug.fitting import read_problem
from ternplug.host import host_of
from ternplug.rewriting.files import load_host_model
from ternplug.rewriting.fusing import fuse
from ternplug.rewriting.judging import refine_and_try
from ternplug.rewriting.report import RewriteReport
from ternplug.rewriting.size import Size


def rewrite(
    fitted_host: Any, X: Any = None, y: Any = None, *, eval_set: Any = None, groups: Any = None
) -> Estimator:
    """A trained CatBoost or XGBoost model as a fitted ternplug estimator.

    Without data, pairs of splits on one feature are fused into ternary splits, and no prediction
    changes. With data the model is also refined: splits gain a third branch where it pays, and
    leaves are refitted. The refined model is returned only if it beats the fused one, by more
    than noise would, on rows that did not shape it. The result's `rewrite_report_` tells what
    happened.

    Parameters
    ----------
    fitted_host
        The model, or the path of its file. It is never changed.
    X, y
        Rows to refine on, in any form that `fit` takes. New rows have the most to teach.
    eval_set
        `(X, y)` of rows to judge on, which the model was not trained on. Without it, a fifth of
        `X` is held out: the last, if the model's config says that rows come in time order.
    groups
        Each row's group, which stays whole when rows are held out. For a ranker it is the query,
        unless `X` is the host's own container and holds that.
    """
    if X is None and not (y is None and eval_set is None and groups is None):
        raise ValueError("y, eval_set and groups are for refining, which needs X as well")
    if isinstance(fitted_host, str | PathLike):
        fitted_host = load_host_model(Path(fitted_host))
    host = host_of(fitted_host)
    original = host.import_model(fitted_host)
    config = host.new_estimator(original.task, host.parameters_of(fitted_host))
    fused = fuse(original)
    report = RewriteReport(Size.of(original), Size.of(fused))
    if X is None:
        return from_ensemble(fused, config, report=report)

    call = replace(host.read_fit_call(config, X, y, eval_set=eval_set, start=fused), holdout=0.0)
    refined, trials = refine_and_try(fused, host, read_problem(host, call, groups=groups))
    report = replace(report, refined=Size.of(refined), trials=trials)
    return from_ensemble(refined if report.is_refined else fused, config, report=report)
