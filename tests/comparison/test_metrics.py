import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from ternplug.comparison import predictions
from ternplug.data.table import Targets
from ternplug.evaluation.calibration import calibration
from ternplug.evaluation.metrics import CLASSIFICATION, REGRESSION


def classified(n_classes):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(n_classes), 300)
    y = np.array([rng.choice(n_classes, p=row) for row in probabilities])
    return probabilities, y, rng.uniform(0.5, 2, 300)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_weighted_classification_metrics_are_scikit_learns(n_classes):
    probabilities, y, weights = classified(n_classes)
    ours = {m.key: m(probabilities, Targets(y.astype(float), weights)) for m in CLASSIFICATION}
    scores = probabilities[:, 1] if n_classes == 2 else probabilities
    auc = metrics.roc_auc_score(y, scores, sample_weight=weights, multi_class="ovr")
    briers = [
        metrics.brier_score_loss(y == c, probabilities[:, c], sample_weight=weights)
        for c in range(n_classes)
    ]
    assert ours["loss"] == pytest.approx(metrics.log_loss(y, probabilities, sample_weight=weights))
    assert ours["auc"] == pytest.approx(auc)
    assert ours["brier"] == pytest.approx(briers[1] if n_classes == 2 else sum(briers))


def test_ks_is_the_two_sample_statistic():
    probabilities, y, _ = classified(2)
    expected = stats.ks_2samp(probabilities[y == 1, 1], probabilities[y == 0, 1]).statistic
    ks = CLASSIFICATION[2](probabilities, Targets(y.astype(float), np.ones(len(y))))
    assert ks == pytest.approx(expected)


def test_weighted_regression_metrics_are_scikit_learns():
    y, noise, weights = np.random.default_rng(0).uniform(1, 2, (3, 100))
    theirs = (metrics.root_mean_squared_error, metrics.r2_score, metrics.mean_absolute_error)
    ours = [metric((y * noise)[:, None], Targets(y, weights)) for metric in REGRESSION]
    assert ours == pytest.approx([f(y, y * noise, sample_weight=weights) for f in theirs])


def test_undefined_metrics_are_nan():
    one_class, no_rows = Targets(np.ones(3), np.ones(3)), Targets(np.ones(0), np.ones(0))
    assert np.isnan(CLASSIFICATION[1](np.full((3, 2), 0.5), one_class))
    assert np.isnan(REGRESSION[1](np.zeros((3, 1)), one_class))
    assert np.isnan(CLASSIFICATION[0](np.zeros((0, 2)), no_rows))


def test_calibration_keeps_equal_predictions_in_one_bin():
    second = np.repeat([0.2, 0.9], 10)
    y = np.array([1] * 4 + [0] * 6 + [1] * 9 + [0], float)
    bins = calibration(np.c_[1 - second, second], Targets(y, np.ones(20)))
    assert bins["predicted"] == pytest.approx([0.2, 0.9])
    assert bins["observed"] == pytest.approx([0.4, 0.9])
    assert bins["error"] == pytest.approx(0.1)


def test_changes_count_rows():
    before, after = np.array([0.49, 0.2, 0.7, 0.9]), np.array([0.51, 0.3, 0.6, 0.9])
    figures = predictions.changes(np.c_[1 - before, before], np.c_[1 - after, after], 0.05, True)
    assert figures == pytest.approx({"mean_change": 0.055, "large_share": 0.5, "class_share": 0.25})
