"""The training plan for a config, once XGBoost itself has resolved that config."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import xgboost
from xgboost.callback import LearningRateScheduler

from ternplug.adapter_kit import (
    BernoulliSampler,
    GradientSampler,
    Growth,
    LeafMethod,
    Penalty,
    QuantileLeaves,
    RowSampler,
    TreeSettings,
    Workers,
    count_threads,
)
from ternplug.arrays import Floats
from ternplug.data.table import Categories, Targets
from ternplug.data.targets import check_events, check_rankable
from ternplug.encoding.levels import level_features
from ternplug.encoding.settings import EncodingSettings
from ternplug.errors import UnsupportedConfigError, warn
from ternplug.host import Problem
from ternplug.plan import Choice, Setting, TrainingPlan
from ternplug_xgboost.config import borders, constraints
from ternplug_xgboost.config.choices import spell
from ternplug_xgboost.config.estimators import HOST_NAME, max_threads_of
from ternplug_xgboost.config.given import CallConfig
from ternplug_xgboost.config.parameters import classify, spellings
from ternplug_xgboost.config.resolving import ResolvedParameters, passed_parameters, resolve
from ternplug_xgboost.errors import plain_errors
from ternplug_xgboost.exchange import records
from ternplug_xgboost.internals import HOST_VERSION, SORTS_QUANTILES, warn_of_unchecked_version
from ternplug_xgboost.losses import built_in
from ternplug_xgboost.losses.matrices import MetaInfo
from ternplug_xgboost.training.calls import check_loop
from ternplug_xgboost.training.monitoring import CallbackMonitor
from ternplug_xgboost.training.objectives import choose_loss
from ternplug_xgboost.training.row_sets import check_metrics, row_sets
from ternplug_xgboost.tuning import MAX_SET_CATEGORIES, MAX_STATISTIC_CATEGORIES, SMALL_MEAN_WEIGHT

_MIN_GAIN = 1e-6  # The value is XGBoost's own.
_COLUMN_SAMPLING = ("colsample_bytree", "colsample_bylevel", "colsample_bynode")
_SAMPLING = ("subsample", *_COLUMN_SAMPLING)
# After 3.2, a clipped score pays for `alpha`, light categories sort by their own value, and
# absolute and quantile error are smoothed.
_HAS_OLD_RULES = HOST_VERSION < (3, 3)


def plan(problem: Problem) -> TrainingPlan:
    """Return the plan of XGBoost's own method for this config, or raise if it is refused."""
    warn_of_unchecked_version()
    config = cast(CallConfig, problem.call.config)
    given = config["parameters"]
    settings = _settings(config)
    check_loop(config["n_rounds"], config["patience"], config["callbacks"])
    train, *evals = row_sets(problem, config)
    parameters = passed_parameters(problem, config)
    resolved = resolve(parameters, train.info, is_custom=config["objective"] is not None)
    for rows in evals:
        check_metrics(resolved.metrics, rows)
    if not problem.needs_parity:
        _check_learnable(resolved.name, train.rows.targets)
    max_threads = max_threads_of(given)
    encoding = _encoding(
        problem, config, resolved, train.info, n_threads=count_threads(max_threads)
    )
    names = {} if problem.start is None else records.column_names_of(problem.start)
    names = {**names, **config["column_names"]}
    shares_trees = (
        given.get("multi_strategy") == "multi_output_tree" and len(resolved.start_margin) > 1
    )
    tree = _tree_settings(problem, resolved, given, names)
    if shares_trees and HOST_VERSION < (3, 4):
        tree = _for_vector_leaves(tree)
    objective, prepare, leaves = choose_loss(
        train, config, resolved, penalty=tree.penalty, needs_parity=problem.needs_parity
    )
    quantiles = built_in.leaf_quantiles(resolved.name, resolved.objective_params)
    bias = _bias(problem, resolved, config)
    start_bias = 0.0 if problem.start is None else problem.start.bias
    rate = resolved.number("learning_rate")
    n_rounds = int(config["n_rounds"])

    def describe(used: TrainingPlan, attributes: Mapping[str, str]) -> dict[str, Any]:
        """Return the model's `host_settings`, with a pilot's choices as if the user gave them."""
        piloted: dict[str, Any] = {}
        if used.learning_rate != rate:
            piloted["learning_rate"] = used.learning_rate
        if used.n_stages not in (0, n_rounds):
            piloted["n_estimators"] = used.n_stages
        return records.host_settings(
            resolved.objective,
            {**given, **piloted},
            metrics=resolved.metrics,
            attributes=attributes,
            column_names=names,
        )

    return TrainingPlan(
        objective=objective,
        prepare=prepare,
        link=built_in.model_link(
            resolved.name, problem.call.task, has_classes=problem.classes is not None
        ),
        bias=bias - start_bias,
        n_stages=n_rounds,
        learning_rate=rate,
        encoding=encoding,
        tree=tree,
        leaves=leaves,
        new_monitor=partial(CallbackMonitor, problem, config, parameters, evals, bias),
        host=HOST_NAME,
        sampler=_sampler(resolved, given),
        tree_per_output=not shares_trees,
        quantiles=quantiles if len(quantiles) > 1 else (),
        sorts_quantiles=SORTS_QUANTILES,
        cover="hessian",
        start=problem.start,
        seed=resolved.seed % 2**64,
        max_threads=max_threads,
        chosen=frozenset(_choices(problem, config, resolved)),
        settings=settings,
        parity_obstacles=tuple(
            _parity_obstacles(problem, resolved, tree, leaves, settings, shares_trees)
        ),
        spell=partial(spell, objective=resolved.name),
        describe=describe,
    )


def _check_learnable(objective: str, targets: Targets) -> None:
    """Refuse targets on which XGBoost would train and learn nothing."""
    if objective == "survival:cox":
        check_events(targets)
    if objective.startswith("rank:"):
        check_rankable(targets)


def _settings(config: CallConfig) -> tuple[Setting, ...]:
    """Return the treatment of each parameter, and of any feature weights in the DMatrix."""
    settings = classify(config["given"], of_estimator=config["of_estimator"])
    matrix = config["matrices"][0]
    if matrix is not None and len(weights := matrix.get_float_info("feature_weights")):
        settings += classify({"feature_weights": weights}, of_estimator=True)
    return settings


def _bias(problem: Problem, resolved: ResolvedParameters, config: CallConfig) -> Floats:
    """Return the bias `(outputs,)` of the whole model.

    A model to continue brings its own, unless `base_score` is given. A base margin takes the place
    of the bias, which is then zero.
    """
    bias, start = resolved.start_margin, problem.start
    if start is not None:
        if start.n_outputs != len(bias):
            raise ValueError(
                f"xgb_model has {start.n_outputs} outputs, and this config {len(bias)}"
            )
        earlier = records.objective_of(start)
        if built_in.link_of(earlier) != built_in.link_of(resolved.name):
            mismatch = (
                f"xgb_model was trained for {earlier!r}, so its margins are on another scale than "
                f"those of objective={resolved.name!r}; name the model's objective to keep it"
            )
            if not (problem.needs_parity or "objective" in config["given"]):
                raise UnsupportedConfigError(mismatch)
            warn(mismatch)
        if "base_score" not in config["parameters"]:
            bias = start.bias
    return bias if problem.train.baseline is None else np.zeros_like(bias)


def _encoding(
    problem: Problem,
    config: CallConfig,
    resolved: ResolvedParameters,
    info: MetaInfo,
    n_threads: int,
) -> EncodingSettings:
    """Return the bins of each column as XGBoost would make them, and what its export can hold."""
    table, matrix = problem.train.table, config["matrices"][0]
    if isinstance(matrix, xgboost.QuantileDMatrix):
        cuts = borders.matrix_cuts(matrix)
    else:
        max_bin = int(resolved.tree_params["max_bin"])
        if max_bin > borders.MAX_NUMERIC_BINS:
            raise UnsupportedConfigError(
                f"max_bin={max_bin} is refused: use up to {borders.MAX_NUMERIC_BINS:,}"
            )
        with Workers(n_threads) as workers, plain_errors():
            cuts = borders.sketched_cuts(
                table, info, max_bin, workers, is_exact=problem.needs_parity
            )
    features = borders.features_of(
        table,
        cuts,
        max_cat_to_onehot=int(resolved.tree_params["max_cat_to_onehot"]),
        max_cat_threshold=int(resolved.tree_params["max_cat_threshold"]),
        needs_parity=problem.needs_parity,
    )
    categorical = [index for index, c in enumerate(table.schema.columns) if c.is_categorical]
    return EncodingSettings(
        features,
        statistic_columns=tuple(categorical),
        levels=level_features(table),
        can_export_combinations=False,
        max_statistic_keys=MAX_STATISTIC_CATEGORIES,
    )


def _tree_settings(
    problem: Problem,
    resolved: ResolvedParameters,
    given: Mapping[str, Any],
    names: constraints.Names,
) -> TreeSettings:
    number, schema = resolved.number, problem.train.table.schema
    depth = int(number("max_depth")) or None
    max_leaves = int(number("max_leaves")) or None
    signs = constraints.monotone_signs(given.get("monotone_constraints"), schema, names)
    unit = _unit_of_weight(problem)

    def limit(name: str) -> float:
        """Return a limit on sums of hessians, scaled to the weights unless the user set it."""
        return number(name) * (1.0 if given.keys() & spellings(name) else unit)

    return TreeSettings(
        growth=cast(Growth, resolved.tree_params["grow_policy"]),
        depth=depth,
        max_leaves=max_leaves,
        penalty=Penalty(
            l2=limit("reg_lambda"),
            l1=number("reg_alpha"),
            max_step=number("max_delta_step") or math.inf,
            min_hessian=limit("min_child_weight"),
        ),
        score="NewtonL2",
        gamma=number("min_split_loss") / 2,  # XGBoost's gain lacks the half.
        min_gain=_MIN_GAIN * unit,
        features_per_tree=number("colsample_bytree"),
        features_per_level=number("colsample_bylevel"),
        features_per_node=number("colsample_bynode"),
        monotone=constraints.ordered_signs(signs, problem),
        interactions=constraints.interaction_groups(
            given.get("interaction_constraints"), schema, names
        ),
        l1_in_clipped_score=not _HAS_OLD_RULES,
        light_categories_sort_as_zero=_HAS_OLD_RULES,
    )


def _unit_of_weight(problem: Problem) -> float:
    """Return the factor for XGBoost's default limits: the mean weight if that is small, or 1.

    The defaults suit weights near 1, and forbid every split if the weights sum to 1.
    """
    targets = problem.train.targets
    mean = float(targets.weights.mean())
    is_light = mean < SMALL_MEAN_WEIGHT and targets.queries is None
    return mean if is_light and not problem.needs_parity else 1.0


def _for_vector_leaves(tree: TreeSettings) -> TreeSettings:
    """Return the settings under which XGBoost before 3.4 grows a tree with vector leaves.

    There `min_child_weight` bars no split, but a leaf gives nothing to an output that falls short
    of it.
    """
    penalty = replace(tree.penalty, min_hessian=0.0, min_output_hessian=tree.penalty.min_hessian)
    return replace(tree, penalty=penalty)


def _sampler(resolved: ResolvedParameters, given: Mapping[str, Any]) -> RowSampler | None:
    if (share := resolved.number("subsample")) == 1:
        return None
    is_by_gradient = given.get("sampling_method") == "gradient_based"
    return GradientSampler(share) if is_by_gradient else BernoulliSampler(share)


def _choices(
    problem: Problem, config: CallConfig, resolved: ResolvedParameters
) -> Iterator[Choice]:
    """Yield the parts of the method that the config sets, which ternplug then leaves alone."""
    given = config["parameters"]
    is_scheduled = any(isinstance(each, LearningRateScheduler) for each in config["callbacks"])
    if is_scheduled or given.keys() & spellings("learning_rate"):
        yield "learning rate"
    if "n_estimators" in given or config["callbacks"] or not config["of_estimator"]:
        yield "stages"  # Callbacks may rely on the number of rounds.
    if given.keys() & spellings("reg_lambda"):
        yield "l2"
    if given.keys() & {"max_depth", "max_leaves"}:
        yield "depth"
    if given.keys() & {"grow_policy", "min_child_weight"}:
        yield "growth"
    if given.keys() & set(_COLUMN_SAMPLING):
        yield "column sample"
    if "max_bin" in given or isinstance(config["matrices"][0], xgboost.QuantileDMatrix):
        yield "borders"
    if given.keys() & {"max_cat_to_onehot", "max_cat_threshold"}:
        yield "sets"
    if _keeps_host_sample(resolved, given):
        yield "sample"
    if given.keys() & {"base_score", "boost_from_average"}:
        yield "start"


def _keeps_host_sample(resolved: ResolvedParameters, given: Mapping[str, Any]) -> bool:
    """Return whether the fast mode must leave the row sample to the config.

    It must if the config sets the sample, or moves a limit on sums that a sample would only
    estimate.
    """
    has_limits = resolved.number("min_child_weight") != 1 or resolved.number("min_split_loss") != 0
    return (
        has_limits or "subsample" in given or given.get("sampling_method", "uniform") != "uniform"
    )


def _parity_obstacles(
    problem: Problem,
    resolved: ResolvedParameters,
    tree: TreeSettings,
    leaves: LeafMethod,
    settings: tuple[Setting, ...],
    shares_trees: bool,
) -> Iterator[str]:
    """Yield each setting that keeps binary reference mode from matching XGBoost exactly."""
    yield from (f"{s.name}={s.value!r}" for s in settings if s.treatment == "approximated")
    yield from (f"{n}={resolved.number(n):g}" for n in _SAMPLING if resolved.number(n) < 1)
    if tree.monotone:
        yield "monotone_constraints"
    if isinstance(leaves, QuantileLeaves) and not _HAS_OLD_RULES:
        yield f"objective={resolved.name!r}"
    if resolved.objective_params.get("lambdarank_pair_method") == "mean" and not _HAS_OLD_RULES:
        yield "lambdarank_pair_method='mean'"
    if shares_trees and math.isfinite(tree.penalty.max_step) and _HAS_OLD_RULES:
        yield f"max_delta_step={tree.penalty.max_step:g} under multi_output_tree"
    table = problem.train.table
    for column, values in zip(table.schema.columns, table.columns, strict=True):
        if isinstance(values, Categories) and borders.n_codes(values) > MAX_SET_CATEGORIES:
            yield f"over {MAX_SET_CATEGORIES:,} categories in {column.name!r}"
