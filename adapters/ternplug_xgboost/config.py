"""A config, resolved by XGBoost itself, as a training plan."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, cast

import joblib
import numpy as np
import xgboost
from xgboost.callback import TrainingCallback

from ternplug.arrays import Floats
from ternplug.data.table import Categories, Schema, Targets
from ternplug.encoding.settings import EncodingSettings
from ternplug.errors import UnsupportedConfigError
from ternplug.host import Problem
from ternplug.objectives.base import Objective
from ternplug.plan import Setting, TrainingPlan
from ternplug.tree.leaves import LeafMethod, NewtonLeaves
from ternplug.tree.quantile_leaves import QuantileLeaves
from ternplug.tree.sampling import BernoulliSampler, GradientSampler, RowSampler
from ternplug.tree.settings import Growth, Penalty, TreeSettings
from ternplug.workers import Workers
from ternplug_xgboost import borders, constraints, losses
from ternplug_xgboost.calls import Config, listed_metrics
from ternplug_xgboost.containers import RowFacts, row_facts, stand_in
from ternplug_xgboost.documents import HOST_VERSION, Document, plain_errors
from ternplug_xgboost.estimators import HOST_NAME, host_settings, objective_parameters
from ternplug_xgboost.gradients import HostObjective
from ternplug_xgboost.hooks import UserObjective, weigh_positives
from ternplug_xgboost.metrics import CallbackMonitor
from ternplug_xgboost.parameters import booster_parameters, classify

_MIN_GAIN = 1e-6  # XGBoost's own
_SAMPLING = ("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode")
# These set the sample, or are limits on sums that a sample would only estimate.
_KEEP_HOST_SAMPLE = {"subsample", "sampling_method", "min_child_weight", "gamma", "min_split_loss"}
# After 3.2, a clipped score pays for `alpha`, light categories sort by their own value, and
# absolute and quantile error are smoothed.
_HAS_OLD_RULES = HOST_VERSION < (3, 3)


@dataclass(frozen=True, eq=False)
class _Resolved:
    """What XGBoost makes of a config and the labels."""

    objective: Document
    of_trees: Mapping[str, str]
    seed: int
    start_margin: Floats

    @property
    def name(self) -> str:
        return self.objective["name"]

    @property
    def of_objective(self) -> dict[str, str]:
        return objective_parameters(self.objective)

    def number(self, name: str) -> float:
        return float(self.of_trees[name])


def plan(problem: Problem) -> TrainingPlan:
    config = cast(Config, problem.call.config)
    given = config["parameters"]
    settings = classify(given, of_estimator=config["of_estimator"])
    _check_loop(config)
    facts, *eval_facts = _facts(problem, config)
    parameters = _booster_parameters(problem, config)
    resolved = _resolve(parameters, facts, is_custom=config["objective"] is not None)
    n_threads = _n_threads(given)
    encoding = _encoding(problem, config, resolved, facts, n_threads)
    tree = _tree_settings(resolved, given, problem.train.table.schema)
    objective, targets, leaves = _loss(problem, config, resolved, facts, tree.penalty)
    bias = _bias(problem, resolved)
    start_bias = 0.0 if problem.start is None else problem.start.bias
    return TrainingPlan(
        objective=objective,
        targets=targets,
        link=losses.link_of(resolved.name, has_classes=problem.classes is not None),
        bias=bias - start_bias,
        n_stages=int(config["n_rounds"]),
        learning_rate=resolved.number("learning_rate"),
        encoding=encoding,
        tree=tree,
        leaves=leaves,
        monitor=CallbackMonitor(problem, config, parameters, eval_facts, bias),
        host=HOST_NAME,
        sampler=_sampler(resolved, given),
        tree_per_output=True,
        cover="hessian",
        start=problem.start,
        seed=resolved.seed % 2**64,
        n_threads=n_threads,
        chosen=frozenset({"sample"} if given.keys() & _KEEP_HOST_SAMPLE else ()),
        settings=settings,
        parity_obstacles=tuple(_parity_obstacles(problem, resolved, tree, leaves, settings)),
        host_settings=host_settings(resolved.objective, given),
    )


def _check_loop(config: Config) -> None:
    """XGBoost's library checks the other parameters, but never sees these."""
    n_rounds, patience = config["n_rounds"], config["patience"]
    if not isinstance(n_rounds, Integral) or n_rounds < 0:
        raise ValueError(f"the number of rounds (n_estimators) must be 0 or more, not {n_rounds!r}")
    if not isinstance(patience, Real | None):
        raise ValueError(f"early_stopping_rounds must be a number, not {patience!r}")
    if others := [each for each in config["callbacks"] if not isinstance(each, TrainingCallback)]:
        raise ValueError(f"callbacks: {others[0]!r} is not a TrainingCallback")


def _facts(problem: Problem, config: Config) -> list[RowFacts]:
    datasets, raw = (problem.train, *problem.evals), (problem.call.train, *problem.call.evals)
    return [
        row_facts(dataset.targets, rows.weight is not None, matrix)
        for dataset, rows, matrix in zip(datasets, raw, config["matrices"], strict=True)
    ]


def _booster_parameters(problem: Problem, config: Config) -> dict[str, Any]:
    """What an estimator's `fit` would pass on. One thread, since OpenMP does not survive a fork."""
    parameters = booster_parameters(config["parameters"]) | {"nthread": 1}
    metrics = listed_metrics(parameters.pop("eval_metric", None))
    parameters["eval_metric"] = [metric for metric in metrics if not callable(metric)]
    if callable(parameters.get("objective")):
        del parameters["objective"]
    if problem.classes is not None:
        objective = parameters.setdefault("objective", "binary:logistic")
        if len(problem.classes) > 2 and objective != "multi:softmax":
            parameters["objective"] = "multi:softprob"
        if str(parameters["objective"]).startswith("multi:"):
            parameters["num_class"] = len(problem.classes)
    elif config["of_estimator"] and parameters.get("objective") in losses.PREDICTING_CLASSES:
        raise UnsupportedConfigError(
            f"objective={parameters['objective']!r} predicts classes; wrap an XGBClassifier"
        )
    return parameters


def _resolve(parameters: Mapping[str, Any], facts: RowFacts, *, is_custom: bool) -> _Resolved:
    """Let XGBoost train one empty round, in which it checks the labels and estimates its start."""
    matrix = stand_in(facts)
    # XGBoost does not always say which value it could not read.
    given = ", ".join(f"{name}={v!r}" for name, v in parameters.items() if isinstance(v, str))
    with plain_errors(f" (given {given})" if given else ""):
        booster = xgboost.Booster(dict(parameters), [matrix])
        config = json.loads(booster.save_config())["learner"]
    with plain_errors():
        booster.set_param({"eta": 0, "learning_rate": 0, "validate_parameters": False})
        booster.update(matrix, 0, _no_derivatives if is_custom else None)
        margin = booster.inplace_predict(np.zeros((1, 1), np.float32), predict_type="margin")
    return _Resolved(
        config["objective"],
        config["gradient_booster"]["tree_train_param"],
        int(config["generic_param"]["seed"]),
        margin.ravel().astype(np.float64),
    )


def _no_derivatives(margin: Floats, _matrix: xgboost.DMatrix) -> tuple[Floats, Floats]:
    """Under any custom objective, XGBoost estimates no start."""
    return np.zeros_like(margin), np.zeros_like(margin)


def _bias(problem: Problem, resolved: _Resolved) -> Floats:
    """The whole model's. A base margin takes its place, and a model to continue brings its own."""
    bias = resolved.start_margin
    if problem.start is not None:
        if problem.start.n_outputs != len(bias):
            raise ValueError(
                f"xgb_model has {problem.start.n_outputs} outputs, and this config {len(bias)}"
            )
        bias = problem.start.bias
    return bias if problem.train.baseline is None else np.zeros_like(bias)


def _n_threads(given: Mapping[str, Any]) -> int:
    wanted, cores = given.get("nthread", given.get("n_jobs", 0)), joblib.cpu_count()
    if not str(wanted).removeprefix("-").isdigit():
        raise ValueError(f"n_jobs (nthread) must be a whole number, not {wanted!r}")
    return min(int(wanted), cores) if int(wanted) > 0 else cores


def _loss(
    problem: Problem, config: Config, resolved: _Resolved, facts: RowFacts, penalty: Penalty
) -> tuple[Objective, Targets, LeafMethod]:
    targets, leaves = problem.train.targets, NewtonLeaves(penalty)
    if config["objective"] is not None:
        matrix = config["matrices"][0]
        matrix = stand_in(facts) if matrix is None else matrix
        return UserObjective(config["objective"], matrix), targets, leaves
    if resolved.name not in losses.OWN_LOSSES:
        if len(resolved.start_margin) > 1:
            raise UnsupportedConfigError(
                f"objective={resolved.name!r} has several outputs here; train a model for each"
            )
        return HostObjective(resolved.objective, facts, resolved.seed), targets, leaves
    objective = losses.OWN_LOSSES[resolved.name](resolved.of_objective)
    if (alpha := losses.leaf_quantile(resolved.name, resolved.of_objective)) is not None:
        return objective, targets, QuantileLeaves(alpha, interpolates="weight" not in facts)
    scale_pos_weight = float(resolved.of_objective.get("scale_pos_weight", 1))
    return objective, weigh_positives(targets, scale_pos_weight), leaves


def _encoding(
    problem: Problem, config: Config, resolved: _Resolved, facts: RowFacts, n_threads: int
) -> EncodingSettings:
    table, matrix = problem.train.table, config["matrices"][0]
    if isinstance(matrix, xgboost.QuantileDMatrix):
        cuts = borders.matrix_cuts(matrix)
    else:
        max_bin = int(resolved.of_trees["max_bin"])
        if max_bin > borders.MAX_NUMERIC_BINS:
            raise UnsupportedConfigError(
                f"max_bin={max_bin} is refused: use up to {borders.MAX_NUMERIC_BINS:,}"
            )
        with Workers(n_threads) as workers, plain_errors():
            cuts = borders.sketched_cuts(
                table, facts, max_bin, workers, is_exact=problem.needs_parity
            )
    limits = (int(resolved.of_trees[name]) for name in ("max_cat_to_onehot", "max_cat_threshold"))
    categorical = [index for index, c in enumerate(table.schema.columns) if c.is_categorical]
    return EncodingSettings(
        borders.features_of(table, cuts, *limits),
        statistic_columns=tuple(categorical) if losses.has_plain_targets(resolved.name) else (),
        can_export_combinations=False,
        max_statistic_keys=borders.MAX_STATISTIC_CATEGORIES,
    )


def _tree_settings(resolved: _Resolved, given: Mapping[str, Any], schema: Schema) -> TreeSettings:
    number = resolved.number
    depth, max_leaves = int(number("max_depth")) or None, int(number("max_leaves")) or None
    signs = constraints.monotone_signs(given.get("monotone_constraints"), schema)
    return TreeSettings(
        growth=cast(Growth, resolved.of_trees["grow_policy"]),
        depth=depth,
        max_leaves=max_leaves,
        penalty=Penalty(
            l2=number("reg_lambda"),
            l1=number("reg_alpha"),
            max_step=number("max_delta_step") or math.inf,
            min_hessian=number("min_child_weight"),
        ),
        score="NewtonL2",
        gamma=number("min_split_loss") / 2,  # XGBoost compares it with a gain that lacks the half
        min_gain=_MIN_GAIN,
        features_per_tree=number("colsample_bytree"),
        features_per_level=number("colsample_bylevel"),
        features_per_node=number("colsample_bynode"),
        monotone=constraints.numeric_signs(signs, schema),
        interactions=constraints.interaction_groups(given.get("interaction_constraints"), schema),
        l1_in_clipped_score=not _HAS_OLD_RULES,
        light_categories_sort_as_zero=_HAS_OLD_RULES,
    )


def _sampler(resolved: _Resolved, given: Mapping[str, Any]) -> RowSampler | None:
    if (share := resolved.number("subsample")) == 1:
        return None
    is_by_gradient = given.get("sampling_method") == "gradient_based"
    return GradientSampler(share) if is_by_gradient else BernoulliSampler(share)


def _parity_obstacles(
    problem: Problem,
    resolved: _Resolved,
    tree: TreeSettings,
    leaves: LeafMethod,
    settings: tuple[Setting, ...],
) -> Iterator[str]:
    yield from (f"{s.name}={s.value!r}" for s in settings if s.treatment == "approximated")
    yield from (f"{n}={resolved.number(n):g}" for n in _SAMPLING if resolved.number(n) < 1)
    if tree.monotone:
        yield "monotone_constraints"
    if isinstance(leaves, QuantileLeaves) and not _HAS_OLD_RULES:
        yield f"objective={resolved.name!r}"
    table = problem.train.table
    for column, values in zip(table.schema.columns, table.columns, strict=True):
        if isinstance(values, Categories) and borders.n_codes(values) > borders.MAX_SET_CATEGORIES:
            yield f"over {borders.MAX_SET_CATEGORIES:,} categories in {column.name!r}"
