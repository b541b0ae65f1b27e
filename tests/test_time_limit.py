"""`time_limit` and the progress bar. The clock here is a count of stages, so nothing is timed."""

import signal
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from catboost import CatBoostRegressor
from numpy.testing import assert_array_equal
from xgboost import XGBRegressor

from ternplug import TernplugWarning, wrap
from ternplug.boosting.booster import Booster
from ternplug.portfolio import halving, training
from ternplug.support import progress
from tests.catboost.training import QUIET
from tests.losses import rows_for

X, y, *_ = rows_for("number", 800)
NEW = rows_for("number", 2000, seed=1)
CONFIGS = {
    "catboost": CatBoostRegressor(**QUIET),
    "xgboost": XGBRegressor(n_jobs=1, enable_categorical=True),
}


@pytest.fixture
def clock(monkeypatch):
    """Each stage of any fit takes a second. `clock.alarm` is called after each."""
    clock, add_stage = SimpleNamespace(now=0.0, alarm=lambda: None), Booster.add_stage

    def timed(booster, rate):
        add_stage(booster, rate)
        clock.now += 1
        clock.alarm()

    monkeypatch.setattr(Booster, "add_stage", timed)
    for name, module in list(sys.modules.items()):
        if name.startswith("ternplug.") and hasattr(module, "perf_counter"):
            monkeypatch.setattr(module, "perf_counter", lambda: clock.now)
    return clock


@pytest.mark.parametrize(
    ("mode", "limit"), [("reference", 60), ("fast", 60), ("best", 60), ("best", 300), ("best", 900)]
)
@pytest.mark.parametrize("host", CONFIGS)
def test_a_limit_is_kept_with_a_warning_and_a_useful_model(clock, host, mode, limit):
    with pytest.warns(TernplugWarning, match=f"time_limit={limit} cut the fit short"):
        model = wrap(CONFIGS[host], mode=mode, time_limit=limit).fit(X, y)
    assert 0.3 * limit < clock.now <= 1.1 * limit
    assert model.score(NEW.X, NEW.y) > 0.6  # noise leaves 0.76 to explain
    model.to_host()


@pytest.mark.parametrize("host", CONFIGS)
def test_a_trial_that_is_cut_short_does_not_stop_its_member_early(clock, monkeypatch, host):
    class SlowBins(halving.SharedBins):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            clock.now += 40  # all of a fold's share

    monkeypatch.setattr(halving, "SharedBins", SlowBins)
    with pytest.warns(TernplugWarning, match="time_limit"):
        model = wrap(CONFIGS[host], mode="best", time_limit=100).fit(X, y)
    assert model.score(NEW.X, NEW.y) > 0.6


@pytest.mark.parametrize("mode", ["reference", "fast", "best"])
def test_a_limit_that_has_passed_still_gives_a_model(mode):
    model = wrap(CONFIGS["catboost"], mode=mode, time_limit=1e-9)
    with pytest.warns(TernplugWarning, match="time_limit"):
        model.fit(X, y, eval_set=(NEW.X, NEW.y))
    assert model.n_trees_ == 1
    assert len(model.evals_result_["validation"]["RMSE"]) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mode", ["fast", "best"])
def test_an_ample_limit_changes_nothing(clock, mode):
    config = CatBoostRegressor(**QUIET, iterations=50)
    free = wrap(config, mode=mode).fit(X, y)
    limited = wrap(config, mode=mode, time_limit=2 * clock.now).fit(X, y)
    assert_array_equal(limited.predict(X), free.predict(X))


@pytest.mark.parametrize("limit", [0, -1, np.nan, "60", True])
def test_a_limit_must_be_seconds(limit):
    with pytest.raises(ValueError, match="time_limit must be"):
        wrap(CONFIGS["catboost"], time_limit=limit).fit(X, y)


@pytest.mark.parametrize("after", [10, 700])
def test_ctrl_c_stops_every_member_and_leaves_the_estimator_as_it_was(clock, ctrl_c, after):
    model = wrap(CatBoostRegressor(**QUIET | {"iterations": 5, "thread_count": 2})).fit(X, y)
    before, n_threads, has_rung = model.predict(X), threading.active_count(), threading.Event()

    def ring():
        if clock.now > after and not has_rung.is_set():
            has_rung.set()
            signal.raise_signal(signal.SIGINT)

    clock.alarm = ring
    with pytest.raises(KeyboardInterrupt):
        model.set_params(mode="best", iterations=None).fit(X, y)
    assert clock.now < after + 150
    assert threading.active_count() == n_threads
    assert_array_equal(model.predict(X), before)


@pytest.fixture
def eager_bar(monkeypatch):
    monkeypatch.setattr(training, "PROGRESS_BAR_DELAY", 0.0)
    monkeypatch.setattr(progress, "_REFRESH_SECONDS", 0.005)


@pytest.mark.usefixtures("eager_bar")
@pytest.mark.parametrize(
    ("config", "is_terminal", "shows"),
    [
        (CatBoostRegressor(iterations=20), True, True),
        (CatBoostRegressor(iterations=20), False, False),
        (CatBoostRegressor(iterations=20, verbose=False), True, False),
        (XGBRegressor(n_estimators=20), True, True),
        (XGBRegressor(n_estimators=20, verbosity=0), True, False),
    ],
)
def test_a_terminal_gets_a_bar_unless_the_config_is_silent(
    monkeypatch, capsys, config, is_terminal, shows
):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(is_terminal)))
    monkeypatch.setenv("TERM", "xterm")
    wrap(config, mode="best").fit(X, y)
    printed = capsys.readouterr()
    assert ("best loss so far" in printed.err, bool(printed.err), printed.out) == (shows, shows, "")


@pytest.mark.usefixtures("eager_bar")
def test_a_notebook_gets_a_bar(monkeypatch):
    shown = []

    def show(what, raw=False):
        shown.append(what if raw else what._repr_mimebundle_(None, None))

    display = SimpleNamespace(DisplayHandle=lambda: SimpleNamespace(display=show, update=show))
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    wrap(CatBoostRegressor(iterations=20), mode="best").fit(X, y)
    assert any("best loss so far" in each["text/html"] for each in shown[:-1])
    assert shown[-1] == {"text/plain": ""}


def test_the_time_that_a_callback_takes_counts_against_the_limit(clock):
    class Slow:
        def after_iteration(self, _):
            clock.now += 19
            return True

    model = wrap(CatBoostRegressor(**QUIET, learning_rate=0.1), time_limit=30)
    with pytest.warns(TernplugWarning, match="time_limit=30"):
        model.fit(X, y, callbacks=[Slow()])
    assert (model.n_trees_, clock.now) == (1, 20)
