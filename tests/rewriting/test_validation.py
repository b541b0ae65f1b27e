"""A refinement is kept only for a gain that noise does not explain."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import ternplug
from ternplug.rewriting.noise import paired_standard_error
from tests.rewriting.test_api import band, host_model, rmse


def test_for_a_mean_over_rows_the_noise_is_that_of_a_paired_t_test():
    first, second = np.random.default_rng(1).normal([[[0.0]], [[5.0]]], size=(2, 1, 500))
    noise = paired_standard_error(np.mean, first, second, False)
    assert noise == pytest.approx(stats.sem((first - second)[0]), rel=0.25)


def test_the_noise_of_a_metric_of_ranks_is_its_spread_over_fresh_rows():
    def draw(seed):
        signal, *errors = np.random.default_rng(seed).normal(size=(4, 1, 400))
        return (signal + errors[0] > 0)[0], signal + errors[1] / 2, signal + errors[2] / 3

    draws = list(map(draw, range(60)))
    gaps = [roc_auc_score(y, a[0]) - roc_auc_score(y, b[0]) for y, a, b in draws]
    y, first, second = draws[0]
    noise = paired_standard_error(lambda margin: roc_auc_score(y, margin[0]), first, second, False)
    assert noise == pytest.approx(np.std(gaps), rel=0.3)


def test_rows_that_err_together_in_time_are_less_evidence():
    drifting = np.random.default_rng(0).normal(size=(1, 20)).repeat(50, axis=1)
    apart, together = (paired_standard_error(np.mean, drifting, 0 * drifting, t) for t in (0, 1))
    assert together > 5 * apart


def test_refining_on_noise_is_rarely_kept_and_a_real_gain_is():
    def noise(seed):
        return band(seed, 150)[0], np.random.default_rng([seed, 1]).normal(size=150)

    def report(rows, eval_set):
        return ternplug.rewrite(native, *rows, eval_set=eval_set).rewrite_report_

    # Too lightly trained to have errors of its own for refining to mend.
    native = host_model("xgboost", trees=4, learning_rate=0.05, base_score=0).fit(*noise(0))
    on_noise = [report(noise(seed), noise(seed + 100)) for seed in range(1, 41)]
    lucky = [each for each in on_noise if each.trials[0].gain > 0]
    assert len(lucky) >= 5
    assert sum(each.is_refined for each in on_noise) <= 2
    refused = next(each for each in lucky if not each.is_refined)
    assert f"standard error {refused.trials[0].noise:.2g}" in str(refused)
    assert "may be noise" in str(refused)
    assert all(report(band(seed, 150), band(seed + 100, 150)).is_refined for seed in range(5))


def test_with_has_time_the_latest_fifth_judges():
    X, y = band(0, 500)
    native = host_model("oblivious", trees=1, has_time=True).fit(X, y)
    (trial,) = ternplug.rewrite(native, X, y).rewrite_report_.trials
    assert trial.rows == "100 latest rows"
    assert trial.fused == pytest.approx(rmse(native, X[400:], y[400:]), rel=1e-5)


@pytest.mark.filterwarnings("ignore:approximated")
@pytest.mark.parametrize("eval_set", [None, band(1, 70), [band(2, 30), band(1, 70)]])
def test_the_configs_own_share_does_not_choose_the_judges(eval_set):
    X, y = band(0, 500)
    native = host_model("oblivious", trees=1, eval_fraction=0.4).fit(X, y)
    report = ternplug.rewrite(native, X, y, eval_set=eval_set).rewrite_report_
    assert report.trials[0].rows == ("70 rows of eval_set" if eval_set else "100 held-out rows")
    assert report.is_refined
