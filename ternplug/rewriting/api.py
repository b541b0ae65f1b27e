"""A trained model, fused and refined, as a ternplug estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ternplug.data.collecting import collected
from ternplug.data.lazy import find_lazy, warn_of_collecting
from ternplug.data.schema import Schema
from ternplug.data.sources import with_pandas_frames
from ternplug.data.targets import check_baseline
from ternplug.errors import warn
from ternplug.estimators.api import Estimator
from ternplug.host import host_name_of, load_host
from ternplug.model.ensemble import Ensemble
from ternplug.model.naming import count_unnamed_keys, lacks_labels, unnamed_text, with_labels_of
from ternplug.model.terms import term_trees
from ternplug.reading.problems import read_problem
from ternplug.reading.request import FitArguments
from ternplug.reading.roles import Roles, check_roles
from ternplug.rewriting.fusing import fuse
from ternplug.rewriting.originals import Original
from ternplug.rewriting.report import RewriteReport, Size
from ternplug.rewriting.validation import refine_and_validate


def rewrite(
    fitted_host: Any,
    X: Any = None,
    y: Any = None,
    *,
    eval_set: Any = None,
    groups: Any = None,
    offset: Any = None,
) -> Estimator:
    """Turn a trained CatBoost, XGBoost or ternplug model into a fitted ternplug estimator.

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
        Rows to refine on, in any form that `fit` takes. New rows have the most to teach. Without
        `y` nothing is refined, and the model only learns the names of its categories from X, as
        `to_onnx` and `to_sql` need of one that CatBoost trained.
    eval_set
        `(X, y)` of rows to validate on, which the model was not trained on. Without it, a fifth of
        `X` is held out: the last, if the model's config says that rows come in time order.
    groups
        Each row's group, which stays whole when rows are held out. For a ranker it is the query,
        unless `X` is the host's own container and holds that.
    offset
        Each row's offset (baseline, base margin). A model that was trained on one needs it.

    `groups` and `offset` are arrays, or names of columns. An `eval_set` has its offsets and its
    queries in those columns, or in the host's own container.
    """
    if X is None and any(given is not None for given in (y, eval_set, groups, offset)):
        raise ValueError("y, eval_set, groups and offset are for refining, which needs X as well")
    original = Original.of(fitted_host)
    if term_trees(original.ensemble):
        raise ValueError(
            "an additive model is not rewritten, since it would no longer be its table"
        )
    host = load_host(original.ensemble.host)
    fused = fuse(original.ensemble)
    report = RewriteReport(Size.of(original.ensemble), Size.of(fused))
    if X is None:
        return original.rewritten(fused, report)

    if find_lazy((X, eval_set)):
        warn_of_collecting("rewrite refines in memory")
    given = {"X": X, "y": y, "eval_set": eval_set, "groups": groups, "offset": offset}
    X, y, eval_set, groups, offset = with_pandas_frames(collected(given)).values()
    trained = original.ensemble
    # A host's own container may hold only hashes too.
    is_plain = host_name_of(X) != host.name

    def named(model: Ensemble, report: RewriteReport) -> tuple[Ensemble, RewriteReport]:
        # Rows that were refined on have been checked already, and may hold only numbers.
        if is_plain and (y is None or lacks_labels(model)):
            model = with_labels_of(model, X)
            report = replace(report, unnamed_keys=count_unnamed_keys(model))
        return model, report

    if y is None and is_plain:
        if any(given is not None for given in (eval_set, groups, offset)):
            raise ValueError("eval_set, groups and offset are for refining, which needs y as well")
        fused, report = named(fused, report)
        if unnamed := report.unnamed_keys:
            warn(f"{unnamed_text(unnamed)}; a table with all the training rows would name them")
        return original.rewritten(fused, report)
    if offset is not None and trained.has_offset is False:
        # The model was trained with its bias, which must stay even if the offset takes its place.
        trained, fused = trained.with_bias_in_trees(), fused.with_bias_in_trees()
    roles = Roles(groups=groups, offset=offset)
    further = {"eval_set": eval_set, "start": fused}
    arguments = FitArguments.of(original.config, X, y, roles=roles, named=further, holdout=0.0)
    call = arguments.with_frames(lambda X: _without_role_columns(X, roles, fused.schema)).read()
    check_roles(call, "eval_set")
    problem = read_problem(host, call)
    has_offset = problem.train.baseline is not None
    if not has_offset and fused.has_offset:
        raise ValueError(
            "the model was trained on an offset, so refining needs it too: give offset="
        )
    for rows in (problem.train, *problem.evals):
        check_baseline(rows.baseline, fused.n_outputs)
    grown = trained.as_grown()
    has_missing_levels = grown.trees != trained.trees
    refined, trials = refine_and_validate(
        fused, host, problem, grown=fuse(grown) if has_missing_levels else None
    )
    report = replace(report, refined=Size.of(refined), trials=trials)
    chosen = refined if report.is_refined else _with_lacks_zeros(fused, problem.train.table.schema)
    if has_offset and host.offset_replaces_bias:  # The model was never scored with that bias.
        chosen = replace(chosen, bias=np.zeros_like(chosen.bias))
    return original.rewritten(*named(replace(chosen, has_offset=has_offset), report))


def _with_lacks_zeros(ensemble: Ensemble, of_rows: Schema) -> Ensemble:
    """Copy each column's `lacks_zeros` from the schema of the given rows to the model.

    The rows may have shown that the model takes a matrix's zeros for missing values.
    """
    pairs = zip(ensemble.schema.columns, of_rows.columns, strict=False)
    columns = tuple(replace(own, lacks_zeros=other.lacks_zeros) for own, other in pairs)
    return replace(ensemble, schema=replace(ensemble.schema, columns=columns))


def _without_role_columns(X: pd.DataFrame, roles: Roles, schema: Schema) -> pd.DataFrame:
    """Drop each column that gave a role, unless the model has it as a feature."""
    features = {column.name for column in schema.columns if schema.is_named}
    names = [name for name in roles.columns if name in X and name not in features]
    return X.drop(columns=names) if names else X  # pandas 2 would copy the frame.
