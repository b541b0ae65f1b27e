"""Contributions, plots and the card of models that are not additive."""

import html

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import ternplug
from tests.hosts import both_hosts, classifier, regressor

RNG = np.random.default_rng(0)
ODD = '<script>$x_{1$ & "q"</script>'
X = pd.DataFrame(
    {"x": RNG.normal(size=600), ODD: RNG.choice([ODD, "b", "c"], 600), "z": RNG.normal(size=600)}
)
Y = 2 * X.x + 3 * (X[ODD] == ODD) + RNG.normal(0, 0.1, 600)


@both_hosts
def test_contributions_are_shap_values(host):
    model = ternplug.wrap(regressor(host)).fit(X, Y)
    parts = model.contributions(X[5:50])
    assert list(parts) == [*X, "base"]
    assert parts.index[0] == 5
    np.testing.assert_allclose(parts.sum(axis=1), model.predict(X[5:50]), atol=1e-4)
    assert model.reasons(X[(X[ODD] == ODD) & (X.x < 0)]).value_1.eq(ODD).all()
    with pytest.raises(ValueError, match="mode='additive'"):
        model.effects()


@both_hosts
def test_partial_dependence_shows_the_effect(host):
    model = ternplug.wrap(regressor(host)).fit(X, Y)
    figure = model.plot_effects(X, columns=[ODD])
    heights = np.sort(figure.axes[0].lines[0].get_ydata())
    pyplot.close(figure)
    assert heights[2] - heights[0] == pytest.approx(3, abs=0.15)
    with pytest.raises(ValueError, match="needs rows X"):
        model.plot_effects()


@pytest.mark.parametrize(("mode", "n_classes"), [("fast", 3), ("additive", 2)])
def test_the_card_keeps_text_as_text(mode, n_classes, tmp_path):
    y = np.array([ODD, "b", "c"])[pd.qcut(Y, n_classes, labels=False)]
    model = ternplug.wrap(classifier("catboost"), mode=mode).fit(X, y)
    for rows in ((), (X,), (X, y)):
        model.to_html(tmp_path / "card.html", *rows)
        page = (tmp_path / "card.html").read_text(encoding="utf-8")
        assert "<script" not in page
        assert "http" not in page.replace("http-equiv", "").split("base64")[0]
        assert ODD in html.unescape(page)
        assert ("log loss" in page) == (len(rows) == 2)


@pytest.mark.parametrize("mode", ["fast", "additive"])
def test_catboosts_plots_of_a_number_beside_categories(mode):
    model = ternplug.wrap(regressor("catboost"), mode=mode).fit(X, Y)
    means, _ = model.plot_partial_dependence(X, "x", plot=False)
    assert means[-1] == pytest.approx(model.predict(X.assign(x=99.0)).mean())
    by_row, _ = model.plot_predictions(X[:2], ["x"], plot=False)
    assert [row[0][-1] for row in by_row] == pytest.approx(model.predict(X[:2].assign(x=99.0)))


def test_catboosts_plots_are_its_own_on_numbers():
    numbers = X[["x", "z"]]
    model = ternplug.wrap(regressor("catboost", n_estimators=8), mode="reference").fit(
        numbers, Y * X.z
    )
    for features in ("z", ["x", "z"]):
        ours, theirs = (
            m.plot_partial_dependence(numbers, features, plot=False)[0]
            for m in (model, model.to_host())
        )
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
