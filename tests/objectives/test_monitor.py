import numpy as np
import pytest

from ternplug.objectives.base import Metric
from ternplug.objectives.monitor import Monitor, MonitoredSet

CURVE = [5.0, 3.0, 4.0, 2.0, 2.0, 6.0, 7.0, 1.0]


def follow(curve=CURVE, higher_is_better=False, **settings):
    """Run a monitor along the curve. Return it, and how many stages it let run."""
    metric = Metric("m", lambda margin, *_: float(margin[0]), higher_is_better)
    monitor = Monitor(
        MonitoredSet("train", None, ()), [MonitoredSet("eval", None, [metric])], **settings
    )
    for stage, value in enumerate(curve):
        if monitor.after_stage(stage, len(curve), [None, np.array([value])], None, lambda: False):
            break
    return monitor, stage + 1


@pytest.mark.parametrize(
    ("settings", "trained", "kept"),
    [
        ({}, 8, 8),
        ({"patience": 1}, 3, 3),
        ({"patience": 2, "keeps_best": True}, 6, 4),
        ({"patience": 2, "keeps_best": True, "metric_period": 4}, 6, 4),
        ({"patience": 2, "keeps_best": True, "min_stages": 5}, 6, 5),
        ({"keeps_best": True, "higher_is_better": True}, 8, 7),
        ({"callbacks": [lambda stage, history: history["eval"]["m"][-1] == 4]}, 3, 3),
    ],
)
def test_stopping_and_truncation(settings, trained, kept):
    monitor, n_trained = follow(**settings)
    assert (n_trained, monitor.stages_to_keep(n_trained)) == (trained, kept)


def test_a_period_thins_out_the_history_unless_the_metric_must_stop_the_fit():
    assert follow(metric_period=3)[0].history == {"eval": {"m": [5.0, 2.0, 7.0, 1.0]}}
    assert follow(metric_period=3, patience=9)[0].history == {"eval": {"m": list(CURVE)}}


def test_a_metric_that_is_not_a_number_is_never_the_best():
    monitor, _ = follow(curve=[np.nan, 3.0, 2.0, np.nan], keeps_best=True)
    assert monitor.stages_to_keep(4) == 3
