"""Users' losses and metrics in ternplug, and ternplug's losses in CatBoost."""

import pickle

import numpy as np
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor, MultiTargetCustomObjective
from scipy.special import softmax

import ternplug
from ternplug_catboost import objective_hook
from ternplug_catboost.losses import hooks
from tests.catboost.training import DETERMINISTIC, assert_same_margins, fit_both, generated, plan_of

SETTINGS = DETERMINISTIC | {"iterations": 6, "depth": 3}
WEIGHTS = np.linspace(0.5, 2.0, 300)


class LoopedLogloss:
    def calc_ders_range(self, approxes, targets, weights):
        result = []
        for index in range(len(targets)):
            p = 1 / (1 + np.exp(-approxes[index]))
            weight = 1.0 if weights is None else weights[index]
            result.append((weight * (targets[index] - p), -weight * p * (1 - p)))
        return result


class UncompiledLogloss(LoopedLogloss):
    no_jit = True  # spares the tests CatBoost's compilation


class LopsidedError:
    no_jit = True

    def __init__(self, factor):
        self.factor = factor

    def calc_ders_range(self, approxes, targets, weights):
        error = targets - approxes
        slope = np.where(error > 0, self.factor, 1.0) * (1 if weights is None else weights)
        return list(zip(slope * error, -slope, strict=True))


class SmoothedSoftmax:
    no_jit = True

    def calc_ders_multi(self, approx, target, weight):
        p = softmax(approx)
        wanted = 0.85 * (np.arange(len(p)) == target) + 0.05
        return weight * (wanted - p), weight * (np.outer(p, p) - np.diag(p))


class MeanMargin:
    no_jit = True

    def is_max_optimal(self):
        return True

    def evaluate(self, approxes, target, weight):
        weight = np.ones(len(target)) if weight is None else weight.astype(float)
        return float((weight * approxes[0] * (target - 0.5)).sum()), float(weight.sum())

    def get_final_error(self, error, weight):
        return error / weight


def rows(target, n_rows=300):
    return generated(n_rows, target=target, categorical=False)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    ("target", "parameters"),
    [
        ("binary", {"loss_function": UncompiledLogloss(), "eval_metric": "AUC"}),
        ("binary", {"loss_function": UncompiledLogloss(), "eval_metric": MeanMargin()}),
        ("binary", {"eval_metric": MeanMargin(), "leaf_estimation_iterations": 2}),
        ("number", {"loss_function": LopsidedError(3.0), "eval_metric": "RMSE"}),
        ("classes", {"loss_function": SmoothedSoftmax(), "eval_metric": "MultiClass"}),
    ],
)
def test_users_objects_train_the_model_that_they_train_in_catboost(target, parameters, weights):
    X, y = rows(target)
    kind = CatBoostRegressor if target == "number" else CatBoostClassifier
    estimator = kind(**SETTINGS, **parameters)
    host, ours = fit_both(estimator, X, y, sample_weight=weights, eval_set=(X, y))
    assert_same_margins(host, ours, X)
    assert_same_margins(ours.to_host(), ours, X)
    for rows_name, history in host.evals_result_.items():
        assert ours.evals_result_.get(rows_name, {}).keys() == history.keys()
    for name, values in host.evals_result_["validation"].items():
        assert ours.evals_result_["validation"][name] == pytest.approx(values, rel=1e-6)


@pytest.mark.parametrize(
    ("loss", "target"),
    [
        ("Logloss", "binary"),
        ("RMSE", "number"),
        ("Huber:delta=4", "number"),
        ("Poisson", "positive"),
        ("Tweedie:variance_power=1.4", "positive"),
        ("MultiClass", "classes"),
        ("MultiClassOneVsAll", "classes"),
    ],
)
def test_with_our_derivatives_catboost_trains_what_it_trains_with_its_own(loss, target):
    X, y = rows(target)
    kind = CatBoostClassifier if target in ("binary", "classes") else CatBoostRegressor
    settings = SETTINGS | {"learning_rate": 0.2, "leaf_estimation_iterations": 1}
    built_in, hooked = (
        kind(**settings, loss_function=given, eval_metric=loss, boost_from_average=False)
        .fit(X, y, sample_weight=WEIGHTS)
        .predict(X, prediction_type="RawFormulaVal")
        for given in (loss, pickle.loads(pickle.dumps(objective_hook(loss))))
    )
    assert np.ptp(built_in) > 0.1
    np.testing.assert_allclose(hooked, built_in, atol=1e-6)


@pytest.mark.parametrize(
    ("target", "hook", "metric"),
    [("binary", UncompiledLogloss(), "AUC"), ("classes", SmoothedSoftmax(), "MultiClass")],
)
def test_a_hook_gets_the_defaults_that_catboost_gives_it(target, hook, metric):
    plan = plan_of(CatBoostClassifier(loss_function=hook, eval_metric=metric), *rows(target))
    assert (plan.learning_rate, plan.sampler.share) == pytest.approx((0.03, 0.8))
    assert (plan.leaves.n_steps, plan.leaves.backtracks) == (1, False)


@pytest.mark.slow
def test_a_loop_over_many_rows_is_compiled_unless_it_reads_self():
    margin, y = np.linspace(-2, 2, 5), np.float32([0, 1, 1, 0, 1])
    method = LoopedLogloss().calc_ders_range
    compiled = hooks._compiled(method, (margin, y, None))
    assert compiled != method
    for weights in (None, y + 1):
        np.testing.assert_allclose(compiled(margin, y, weights), method(margin, y, weights), 1e-6)
    method = LopsidedError(2.0).calc_ders_range
    assert hooks._compiled(method, (margin, y, None)) == method


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda pairs: pairs[1:], r"at stage 2, calc_ders_range .*\(299, 2\)"),
        (lambda pairs: [*pairs[1:], (1.0,)], "at stage 2, calc_ders_range .* not as numbers"),
        (lambda pairs: [*pairs[1:], (np.nan, -1.0)], "at stage 2, .* not finite"),
    ],
)
def test_unusable_derivatives_name_the_stage(spoil, message):
    class Failing(LopsidedError):
        n_calls = 0

        def calc_ders_range(self, *arguments):
            self.n_calls += 1
            pairs = super().calc_ders_range(*arguments)
            return spoil(pairs) if self.n_calls > 2 else pairs

    hook = Failing(1.0)
    host = CatBoostRegressor(**SETTINGS, loss_function=hook, eval_metric="RMSE")
    with pytest.raises(ValueError, match=message):
        ternplug.wrap(host).fit(*rows("number"))
    assert hook.n_calls == 0


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"loss_function": len}, "neither a name nor an object"),
        ({"loss_function": MultiTargetCustomObjective()}, "several targets"),
        ({"loss_function": LopsidedError(1.0)}, "eval metric"),
        ({"eval_metric": len}, "lacks the method evaluate"),
    ],
)
def test_objects_that_are_not_hooks_are_refused(parameters, message):
    with pytest.raises(ternplug.UnsupportedConfigError, match=message):
        ternplug.wrap(CatBoostRegressor(**SETTINGS, **parameters)).fit(*rows("number"))
