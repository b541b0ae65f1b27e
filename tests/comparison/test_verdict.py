"""The verdict gives speed beside loss, and says when the trees ran out."""

import numpy as np
import pytest
from catboost import CatBoostRegressor
from xgboost import XGBRegressor

import ternplug
from ternplug.comparison import text
from ternplug.comparison.curves import ran_out_of_trees
from ternplug.comparison.report import render_html


def test_speed_is_the_ratio_of_fit_times_in_every_form(comparison, figures):
    summary, seconds = (
        figures(comparison),
        comparison.to_frame().groupby("arm")["fit_seconds"].sum(),
    )
    ratio = seconds["host"] / seconds["auto"]
    assert summary["verdict"]["fit_speed"] == pytest.approx(ratio)
    assert text.speed(ratio) in str(comparison).splitlines()[-1]

    third_branch = text.headline_differences(summary)["ternary", "binary"]
    assert third_branch["fit_speed"] == pytest.approx(seconds["binary"] / seconds["ternary"])
    third_branch["fit_speed"] = 0.25
    assert "ternary arm takes 4.0 times as long to fit" in render_html(summary)
    assert "0.25x" in text.render_text(summary)


@pytest.mark.parametrize(
    ("n_kept", "n_trained", "last_loss", "expected"),
    [
        (100, 100, 0.4, True),
        (95, 100, 0.4, True),
        (80, 100, 0.4, False),  # the best came well before the limit
        (95, 98, 0.4, False),  # patience ended the fit
        (100, 100, 0.49999, False),  # level
        (100, 100, 0.6, False),  # overfitting, with nothing to stop it
    ],
)
def test_only_a_fit_that_gains_at_its_limit_ran_out(n_kept, n_trained, last_loss, expected):
    def losses_at(stages):
        return np.interp(stages, [1, 90, 100], [1.0, 0.5, last_loss])

    assert ran_out_of_trees(losses_at, n_kept, n_trained, 100) is expected


@pytest.mark.parametrize("kind", [CatBoostRegressor, XGBRegressor])
@pytest.mark.parametrize(("trees", "rate", "runs_out"), [(5, 0.02, True), (200, 0.9, False)])
def test_the_way_out_is_named_when_trees_run_out(loans, figures, kind, trees, rate, runs_out):
    threads = {"n_jobs" if kind is XGBRegressor else "thread_count": 1}
    host = kind(
        n_estimators=trees, learning_rate=rate, max_depth=2, early_stopping_rounds=2, **threads
    )
    result = ternplug.compare(host, loans[0][["age", "debt"]], loans[2], cv=2)
    summary = figures(result)
    assert summary["verdict"]["out_of_trees"] == (list(summary["arms"]) if runs_out else [])
    assert set(result.to_frame()["out_of_trees"]) == {runs_out}
    assert ("more trees" in str(result)) == runs_out


def test_the_report_names_the_arms_that_ran_out(comparison, figures):
    summary = figures(comparison)
    summary["verdict"]["out_of_trees"] = ["host", "binary"]
    assert "(host, binary) ran out of trees while still improving" in render_html(summary)
