"""The `TrainingPlan` that describes CatBoost's method, for one config and its data."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ternplug.adapter_kit import (
    BayesianSampler,
    BernoulliSampler,
    GradientSampler,
    Growth,
    LeafMethod,
    NewtonLeaves,
    Penalty,
    RowSampler,
    TreeSettings,
    Workers,
    count_threads,
)
from ternplug.arrays import Floats, Numbers
from ternplug.data.table import Targets
from ternplug.data.targets import check_bounds, check_events, check_rankable
from ternplug.encoding.features import NumericFeature
from ternplug.encoding.settings import EncodingSettings
from ternplug.errors import UnsupportedConfigError
from ternplug.host import Problem
from ternplug.plan import TrainingPlan
from ternplug_catboost.config import borders
from ternplug_catboost.config.choices import spell
from ternplug_catboost.config.estimators import HOST_NAME
from ternplug_catboost.config.given import GivenParameters, max_threads
from ternplug_catboost.config.resolving import ResolvedOptions, resolve, starts_from_margins
from ternplug_catboost.exchange.records import host_settings
from ternplug_catboost.losses.built_in import Loss, built_in_loss, default_loss
from ternplug_catboost.losses.hooks import hook_loss
from ternplug_catboost.losses.metrics import query_weights
from ternplug_catboost.losses.quirks import RELATIVE_LEAVES, UnweightedLeaves
from ternplug_catboost.losses.ranking import Centred
from ternplug_catboost.training.monitoring import check_subgroups, monitor
from ternplug_catboost.training.statistics import StatisticsRecipe, encoding_settings
from ternplug_catboost.tuning import ABSENT_CLASS_MARGIN, MAX_TARGET_ROUNDING_PER_DEVIATION

_GROWTH: Mapping[str, Growth] = {
    "SymmetricTree": "oblivious",
    "Depthwise": "depthwise",
    "Lossguide": "lossguide",
}
# With any of these parameters, the user has chosen on which side missing values go.
_NAN_SIDE_PARAMETERS = ("nan_mode", "per_float_feature_quantization", "input_borders")
_MIN_NODE_GAIN = 1e-9  # In a tree that is not oblivious, CatBoost splits no node for less.


def plan(problem: Problem) -> TrainingPlan:
    """Return the plan for a fit, or raise `UnsupportedConfigError` if its config is refused."""
    config: GivenParameters = problem.call.config["parameters"]
    loss = loss_of(problem)
    _check_start(problem, loss)
    resolved = resolve(config, problem, loss)
    class_weights = _class_weights(config, resolved, problem)
    in_float32 = problem.needs_parity or _suits_float32(problem.train.targets)
    prepare = partial(_host_targets, class_weights=class_weights, in_float32=in_float32)
    targets, *eval_targets = (prepare(rows.targets) for rows in (problem.train, *problem.evals))
    for each in (targets, *eval_targets):
        _check_targets(loss, each, is_trained=each is targets)
    table, seed = problem.train.table, resolved["random_seed"]
    has_labels = problem.classes is not None and not problem.call.soft_labels
    n_classes = max(loss.n_outputs, 2) if has_labels else None
    recipe = StatisticsRecipe(targets, n_classes, seed)
    encoding = encoding_settings(table, _numeric_features(problem, resolved), recipe, resolved)
    penalty = Penalty(l2=_to_float32(resolved["l2_leaf_reg"]) * targets.total_weight / table.n_rows)
    new_monitor = partial(monitor, config, resolved, loss, evals=eval_targets, prepare=prepare)
    watching = new_monitor(targets)
    metrics = [metric for rows in (watching.train, *watching.evals) for metric in rows.metrics]
    check_subgroups(watching, problem.call.config["eval_sets"])
    config.warn_of_approximations()
    return TrainingPlan(
        objective=loss.objective,
        link="ranking" if problem.call.task == "ranking" else loss.link,
        bias=_bias(problem, resolved, loss, targets),
        n_stages=resolved["iterations"],
        learning_rate=_to_float32(resolved["learning_rate"]),
        encoding=encoding,
        tree=_tree_settings(resolved, penalty, loss),
        leaves=_leaf_method(config, resolved, penalty, loss, problem.needs_parity),
        new_monitor=new_monitor,
        host=HOST_NAME,
        prepare=prepare,
        sampler=_sampler(resolved),
        quantiles=loss.quantiles,
        start=problem.start,
        seed=seed,
        max_threads=max_threads(config),
        chosen=config.chosen | loss.needs,
        settings=config.settings,
        parity_obstacles=tuple(_parity_obstacles(config, resolved, loss, encoding, table.n_rows)),
        spell=partial(spell, mean_weight=targets.total_weight / table.n_rows),
        describe=partial(host_settings, problem, resolved, loss, class_weights, metrics),
    )


def _to_float32(value: float) -> float:
    """Round a value to float32, in which CatBoost holds its settings, targets and weights."""
    return float(np.float32(value))


def loss_of(problem: Problem) -> Loss:
    """Return the loss that the config names, or else CatBoost's default for the target."""
    call, n_targets = problem.call, problem.train.targets.n_columns
    n_classes = 0 if problem.classes is None else len(problem.classes)
    given = call.config["parameters"].get(
        "loss_function", default_loss(call.task, n_targets, n_classes)
    )
    if isinstance(given, str):
        spread = float(np.nan_to_num(problem.train.targets.values, posinf=0.0).std())
        loss = built_in_loss(
            given,
            n_outputs=n_classes or n_targets,
            needs_parity=problem.needs_parity,
            seed=call.seed,
            spread=spread,
        )
    else:
        loss = hook_loss(given, n_classes)
    if n_classes > 2 and loss.n_outputs == 1:
        raise UnsupportedConfigError(
            f"loss_function {given!r} is for two classes, and the target has {n_classes}; "
            "use 'MultiClass', or set target_border"
        )
    return loss


def _check_start(problem: Problem, loss: Loss) -> None:
    """Refuse, outside reference mode, to continue a model of logarithms under RMSE.

    A regressor names RMSE by default, so the user may not mean to leave the loss of `init_model`.
    """
    start = problem.start
    if problem.needs_parity or start is None or loss.name != "RMSE" or start.link != "exp":
        return
    raise UnsupportedConfigError(
        f"init_model was trained for {start.host_settings.get('loss_function')!r}, so its margins "
        "are logarithms and those of RMSE are not; name the model's loss_function to keep it"
    )


def _class_weights(
    config: GivenParameters, resolved: ResolvedOptions, problem: Problem
) -> Floats | None:
    """Return the weight of each class, given or automatic, or None if there are no weights."""
    kind = config.get("auto_class_weights", "None")
    if kind == "None" or problem.classes is None:
        return np.array(resolved["class_weights"]) if resolved.get("class_weights") else None
    totals = problem.weigh_classes()
    if problem.needs_parity:
        # CatBoost passes the totals on as integers.
        totals = np.floor(totals.astype(np.float32))
    ratios = np.divide(totals.max(), totals, out=np.ones_like(totals), where=totals > 0)
    return np.sqrt(ratios) if kind == "SqrtBalanced" else ratios


def _suits_float32(targets: Targets) -> bool:
    """Return whether the targets can be rounded to float32, as in CatBoost, without harm.

    Rounding would erase targets that lie close together and far from 0.
    """
    if (targets.values.astype(np.float32) == targets.values).all():
        return True
    values = np.nan_to_num(targets.values, posinf=0.0)
    errors = np.abs(values.astype(np.float32) - values)
    return bool(
        (errors.mean(axis=0) <= MAX_TARGET_ROUNDING_PER_DEVIATION * values.std(axis=0)).all()
    )


def _host_targets(targets: Targets, class_weights: Floats | None, in_float32: bool) -> Targets:
    """Return the targets as CatBoost trains on them: weighted by class, and rounded."""
    if targets.queries is not None:  # The weights of classes weigh no query.
        targets = replace(targets, query_weights=query_weights(targets))
    weights = targets.weights.astype(np.float32)
    if class_weights is not None:
        weights *= class_weights.astype(np.float32)[targets.values.astype(np.intp)]
    values = (
        _widened(targets.values.astype(np.float32), targets.values)
        if in_float32
        else targets.values
    )
    return replace(targets, values=values, weights=_widened(weights, targets.weights))


def _widened(rounded: Numbers, original: Floats) -> Floats:
    """Return rounded values as float64. If they equal the `original`, that saves a copy."""
    return original if np.array_equal(rounded, original) else rounded.astype(np.float64)


def _check_targets(loss: Loss, targets: Targets, is_trained: bool) -> None:
    """Refuse targets that the loss cannot take. `is_trained` is False for an eval set."""
    values = targets.values
    needs_no_negatives = (loss.link == "exp" and is_trained) or loss.name == "QuerySoftMax"
    if needs_no_negatives and (least := values.min()) < 0:
        raise ValueError(f"the target holds {least:g}, and {loss.description} needs 0 or more")
    if loss.name == "SurvivalAft":
        check_bounds(values, open_end=-1)
    if is_trained and loss.name == "Cox":
        check_events(targets)
    if is_trained and loss.name == "RMSPE" and not values.all():
        raise ValueError("the target holds 0, by which RMSPE would divide")
    if is_trained and loss.link == "ranking" and targets.pairs is None:
        check_rankable(targets)


def _bias(problem: Problem, resolved: ResolvedOptions, loss: Loss, targets: Targets) -> Floats:
    """Return the margin `(outputs,)` at which CatBoost starts."""
    if resolved["boost_from_average"] or (
        loss.link == "normal" and not starts_from_margins(problem)
    ):
        return loss.best_constant(targets)
    if loss.n_outputs == 1 or problem.call.classes is None or problem.start is not None:
        return np.zeros(loss.n_outputs)
    # CatBoost gives no probability to a declared class without rows.
    has_rows = np.bincount(targets.values.astype(np.intp), minlength=loss.n_outputs) > 0
    return np.where(has_rows, 0.0, ABSENT_CLASS_MARGIN)


def _numeric_features(problem: Problem, resolved: ResolvedOptions) -> dict[int, NumericFeature]:
    """Return the numeric features by column, and write their borders if the config asks."""
    config, table = problem.call.config["parameters"], problem.train.table
    # If a Pool hid its numbers, the borders by which it was read are fixed already.
    features = problem.call.config["borders"]
    if features is None:
        with Workers(count_threads(max_threads(config))).for_rows(table.n_rows) as workers:
            features = borders.numeric_features(
                table, problem.n_rows, resolved, config.get("input_borders"), workers
            )
        if not (problem.needs_parity or any(name in config for name in _NAN_SIDE_PARAMETERS)):
            features = borders.with_nan_beside_markers(features, table, problem.start)
    elif not all(isinstance(value, str) for value in table.schema.missing_values):
        raise UnsupportedConfigError(
            "numbers in missing_values cannot be found in a Pool with categorical columns; give a "
            "data frame"
        )
    if "output_borders" in config:
        borders.write_borders(features, config.get("output_borders"))
    return features


def _tree_settings(resolved: ResolvedOptions, penalty: Penalty, loss: Loss) -> TreeSettings:
    if resolved["depth"] == 0:
        raise UnsupportedConfigError("depth=0 allows no split; use 1 or more")
    growth = _GROWTH[resolved["grow_policy"]]
    score = resolved["score_function"]
    if loss.name == "YetiRank" and not score.startswith("Newton"):
        # CatBoost weighs a row by its drawn pairs, much as the hessian does.
        score = f"Newton{score}"
    return TreeSettings(
        growth=growth,
        depth=resolved["depth"],
        penalty=penalty,
        score=score,
        max_leaves=resolved["max_leaves"] if growth == "lossguide" else None,
        min_gain=0.0 if growth == "oblivious" else _MIN_NODE_GAIN,
        min_node_rows=1 if growth == "oblivious" else resolved["min_data_in_leaf"],
        min_branch_rows=max(resolved["min_data_in_leaf"], 1),
        features_per_level=resolved["rsm"],
        random_strength=resolved["random_strength"],
        monotone=resolved.monotone,
    )


def _leaf_method(
    config: GivenParameters,
    resolved: ResolvedOptions,
    penalty: Penalty,
    loss: Loss,
    needs_parity: bool,
) -> LeafMethod:
    method = resolved["leaf_estimation_method"]
    may_choose = not (needs_parity or loss.is_hook or "leaf_estimation_method" in config)
    if may_choose and method == "Gradient" and loss.link == "identity":
        # A gradient step has the same length whatever the size of the targets.
        method = "Newton" if loss.exact_leaves is None else "Exact"
    if method == "Exact" and loss.exact_leaves is not None:
        if not needs_parity or loss.n_outputs > 1:
            return loss.exact_leaves
        return UnweightedLeaves(RELATIVE_LEAVES.get(loss.name, loss.exact_leaves))
    steps = NewtonLeaves(
        penalty,
        n_steps=resolved["leaf_estimation_iterations"],
        uses_hessian=method != "Gradient",
        backtracks=resolved["leaf_estimation_backtracking"] != "No",
    )
    return Centred(steps) if needs_parity and loss.name in ("PairLogit", "YetiRank") else steps


def _sampler(resolved: ResolvedOptions) -> RowSampler | None:
    kind = resolved["bootstrap_type"]
    if kind == "Bayesian" and resolved["bagging_temperature"] > 0:
        return BayesianSampler(resolved["bagging_temperature"])
    if kind == "Bernoulli" and resolved["subsample"] < 1:
        return BernoulliSampler(resolved["subsample"])
    if kind == "MVS" and resolved["subsample"] < 1:
        return GradientSampler(resolved["subsample"], resolved.get("mvs_reg"))
    return None


def _parity_obstacles(
    config: GivenParameters,
    resolved: ResolvedOptions,
    loss: Loss,
    encoding: EncodingSettings,
    n_rows: int,
) -> Iterator[str]:
    """Yield a phrase for each thing that keeps binary reference mode from matching CatBoost."""
    has_statistics = bool(encoding.statistic_columns)
    is_obstacle = {
        "bootstrap_type": _sampler(resolved) is not None,
        "random_strength": resolved["random_strength"] != 0,
        "rsm": resolved["rsm"] != 1,
        "leaf_estimation_backtracking": resolved["leaf_estimation_iterations"] > 1
        and resolved["leaf_estimation_backtracking"] != "No",
        "has_time": has_statistics and not resolved["has_time"],
        "max_ctr_complexity": encoding.max_combination_size > 1,
        # CatBoost then scores some nodes from the wrong parent's histogram, and misses their best.
        "min_data_in_leaf": resolved["grow_policy"] == "Depthwise"
        and resolved["min_data_in_leaf"] > 1,
        "monotone_constraints": bool(resolved.monotone),
        "loss_function": loss.name == "YetiRank" or "max_pairs" in loss.description,
    }
    known = {**resolved.statistics, **resolved.parameters}
    yield from (f"{name}={known[name]!r}" for name, applies in is_obstacle.items() if applies)
    yield from (f"{setting.name}={setting.value!r}" for setting in config.approximated)
    if loss.name == "Cox" and not (n_rows <= 500 or 10_000 <= n_rows <= 64_000):
        yield f"CatBoost's wrong leaves for Cox on {n_rows:,} rows"
    if n_rows > borders.MAX_ROWS:
        yield f"rows={n_rows}"
