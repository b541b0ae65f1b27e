import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as reference

from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives import metrics

RNG = np.random.default_rng(0)
MARGINS = RNG.normal(size=(3, 300)).round(1)  # with many ties
WEIGHTS = RNG.uniform(0, 2, 300) * (RNG.random(300) < 0.9)
BINARY, CLASSES, NUMBERS = (
    RNG.integers(2, size=300),
    RNG.integers(3, size=300),
    RNG.normal(size=300),
)


@pytest.mark.parametrize(
    ("ours", "theirs", "y", "prediction"),
    [
        (metrics.log_loss, reference.log_loss, BINARY, expit(MARGINS[0])),
        (metrics.log_loss, reference.log_loss, CLASSES, softmax(MARGINS, axis=0).T),
        (metrics.root_mean_squared_error, reference.root_mean_squared_error, NUMBERS, MARGINS[0]),
        (metrics.mean_absolute_error, reference.mean_absolute_error, NUMBERS, MARGINS[0]),
        (metrics.accuracy, reference.accuracy_score, BINARY, MARGINS[0] > 0),
        (metrics.accuracy, reference.accuracy_score, CLASSES, MARGINS.argmax(axis=0)),
        (metrics.area_under_curve, reference.roc_auc_score, BINARY, MARGINS[0]),
    ],
)
def test_equals_scikit_learn(ours, theirs, y, prediction):
    margin = MARGINS if y is CLASSES else MARGINS[:1]
    value = ours(margin, Targets(y.astype(float), WEIGHTS), Workers())
    assert value == pytest.approx(theirs(y, prediction, sample_weight=WEIGHTS), rel=1e-12)


def test_auc_counts_a_soft_target_as_a_row_of_each_class():
    y = expit(NUMBERS)
    value = metrics.area_under_curve(MARGINS[:1], Targets(y, WEIGHTS), Workers())
    doubled = np.repeat([1, 0], len(y)), np.tile(MARGINS[0], 2)
    weights = np.append(WEIGHTS * y, WEIGHTS * (1 - y))
    assert value == pytest.approx(reference.roc_auc_score(*doubled, sample_weight=weights))


def test_auc_of_one_class_is_not_a_number():
    assert np.isnan(
        metrics.area_under_curve(MARGINS[:1], Targets(np.ones(300), WEIGHTS), Workers())
    )
