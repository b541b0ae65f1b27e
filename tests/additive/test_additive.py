"""The additive mode, judged by its own table, by the hosts and by the truth behind the rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import ternplug
from ternplug.errors import UnsupportedConfigError
from tests.hosts import both_hosts, classifier, regressor

RNG, N = np.random.default_rng(0), 1500
X = pd.DataFrame(
    {
        "age": RNG.integers(18, 80, N).astype(float),
        "debt": np.where(RNG.random(N) < 0.15, np.nan, RNG.beta(2, 5, N)),
        "job": pd.Series(RNG.choice(["a", "b", "c", "d", None], N)),
        "noise": RNG.normal(size=N),
    }
)
MEAN = (((X.age - 50) / 25) ** 2 + (3 * X.debt).fillna(-1) + (X.job == "a") - 1).to_numpy()
Y = MEAN + RNG.normal(0, 0.4, N)
NEW = X[:300].assign(
    job=np.resize(["a", "new", None, "c"], 300), age=np.resize([np.nan, 5, 40, 99, 50], 300)
)
pytestmark = pytest.mark.filterwarnings("ignore::ternplug.TernplugWarning")


def additive(config, y=Y, rows=X, roles=None, **options):
    return ternplug.wrap(config, mode="additive", **options).fit(rows, y, **(roles or {}))


def by_table(effects, rows, column="effect"):
    """Look each row up as a person would."""
    total = np.zeros(len(rows))
    for name, bands in effects.groupby("term"):
        values, n_found = rows[name], 0
        seen = [label for labels in bands.categories.dropna() for label in labels]
        for band in bands.itertuples():
            is_in = values.isna() & ("missing" in band.band and "not missing" not in band.band)
            if seen:
                is_new = values.notna() & ~values.isin(seen)
                is_in |= values.isin(band.categories) | (is_new & ("unseen" in band.band))
            else:
                is_in |= (values > band.lower) & (values <= band.upper)
            total[is_in] += getattr(band, column)
            n_found += is_in
        assert (n_found == 1).all()
    return total


@both_hosts
@pytest.mark.parametrize("max_bands", [None, 14])
def test_the_table_is_the_model_in_every_form(host, max_bands, tmp_path):
    model = additive(regressor(host), max_bands=max_bands)
    effects, margins = model.effects(), model.predict_margin(NEW)
    np.testing.assert_allclose(by_table(effects, NEW) + effects.attrs["base"], margins, atol=1e-12)
    np.testing.assert_allclose(model.contributions(NEW).sum(axis=1), margins, atol=1e-12)
    np.testing.assert_allclose(
        model.to_host().predict(model.to_host_input(NEW)), margins, atol=1e-5
    )
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(ternplug.load(tmp_path / "model").effects(), effects)
    assert model.n_trees_ == effects.term.nunique()
    assert (effects.groupby("term").rows.sum() == N).all()
    missing = effects.set_index("band").loc["debt missing"]
    assert missing.rows == X.debt.isna().sum()
    assert missing.mean_target == pytest.approx(Y[X.debt.isna()].mean())
    assert np.std(model.predict(X) - MEAN) < (0.27 if max_bands else 0.15)


@pytest.mark.parametrize("max_bands", [2, 5, 12, 20])
def test_a_page_is_short_and_round(max_bands):
    model = additive(regressor("xgboost"), max_bands=max_bands)
    effects = model.effects()
    assert len(effects) <= max_bands
    assert effects.rows.min() >= 30
    assert "noise" not in set(effects.term)
    cuts = effects.upper[np.isfinite(effects.upper)]
    assert all(cut == float(f"{cut:.3g}") for cut in cuts)
    assert model.settings_.set_index("name").value["cost of max_bands"] > 0


@both_hosts
@pytest.mark.parametrize("options", [{}, {"max_bands": 25}, {"pairs": 3}])
def test_shapes_and_constraints_hold_exactly(host, options):
    config = regressor(host, monotone_constraints={"noise": -1})
    y = Y + np.sin(3 * X.noise) - X.noise + X.noise * X.debt.fillna(0)
    model = additive(config, y, shapes={"age": "valley", "debt": "rising"}, **options)

    def steps(name, grid):
        return np.diff(model.predict(X.iloc[[0] * len(grid)].assign(**{name: grid})))

    assert (steps("noise", np.linspace(-4, 4, 300)) <= 0).all()
    assert (steps("debt", np.linspace(0, 1, 300)) >= 0).all()
    signs = np.sign(steps("age", np.arange(18.0, 80)))
    assert (np.diff(signs[signs != 0]) >= 0).all()
    assert np.flatnonzero(signs < 0).max() + 18 < 52
    assert np.flatnonzero(signs > 0).min() + 18 > 46


@both_hosts
@pytest.mark.parametrize("max_bands", [None, 40])
def test_a_pair_is_found(host, max_bands):
    y = Y + 2 * ((X.noise > 0) ^ (X.job == "b"))
    model = additive(regressor(host), y, pairs=1, max_bands=max_bands)
    assert [term for term in model.effects().term.unique() if "×" in term] == ["job × noise"]
    assert len(model.effects()) <= (max_bands or np.inf)
    assert np.std(model.predict(X) - y) < 0.6
    exported = model.to_host().predict(model.to_host_input(NEW))
    np.testing.assert_allclose(exported, model.contributions(NEW).sum(axis=1), atol=1e-5)


@both_hosts
def test_points_and_reasons(host):
    rng = np.random.default_rng(1)
    y = np.where(rng.random(N) < expit(2 * MEAN - 2), "late", "fine")
    model = additive(classifier(host), y, max_bands=15)
    p = model.predict_proba(NEW)
    wanted = 500 + 40 * np.log2(p[:, 0] / p[:, 1] / 10)
    assert np.abs(by_table(model.scorecard(500, 10, 40), NEW, "points") - wanted).max() <= 2.5
    parts, reasons = model.contributions(X).drop(columns="base"), model.reasons(X, top=5)
    has_reason = parts.max(axis=1) > 0
    assert reasons.reason_1[has_reason].tolist() == parts.idxmax(axis=1)[has_reason].tolist()
    assert reasons.reason_1[~has_reason].isna().all()
    assert reasons.reason_5.isna().all()
    of_age = reasons[reasons.reason_1 == "age"]
    assert of_age.value_1.tolist() == X.age[of_age.index].tolist()
    assert set(of_age.band_1) <= set(model.effects().band)
    calibrated = model.calibrate(X[:400].assign(noise=0.5), y[:400])
    effects = calibrated.effects()
    np.testing.assert_allclose(
        by_table(effects, NEW) + effects.attrs["base"], calibrated.predict_margin(NEW)
    )


@both_hosts
def test_counts_with_an_offset_weights_groups_time_and_dates(host):
    rng = np.random.default_rng(1)
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(N) // 5, "D")
    rows = X.assign(when=when, log_hours=np.log(rng.uniform(1, 9, N)))
    rate = np.exp(MEAN / 3 + (when.day_of_week >= 5))
    config = regressor(host, "Poisson" if host == "catboost" else "count:poisson")
    roles = {"offset": "log_hours", "time": "when", "sample_weight": rng.uniform(0.5, 2, N)}
    for more in ({}, {"groups": np.arange(N) // 3}):
        model = additive(
            config, rng.poisson(rate * np.exp(rows.log_hours)), rows, roles | more, max_bands=20
        )
        assert np.std(model.predict_margin(rows) - rows.log_hours - np.log(rate)) < 0.17
        np.testing.assert_allclose(
            model.contributions(rows).sum(axis=1), model.predict_margin(rows)
        )
        assert any("weekday < Sat" in band for band in model.effects().query("term == 'when'").band)


@both_hosts
@pytest.mark.parametrize("max_bands", [None, 20])
def test_a_quantile(host, max_bands):
    rng = np.random.default_rng(1)
    losses = {
        "catboost": {"loss": "Quantile:alpha=0.9"},
        "xgboost": {"loss": "reg:quantileerror", "quantile_alpha": 0.9},
    }
    model = additive(regressor(host, **losses[host]), max_bands=max_bands)
    assert 0.86 < np.mean(MEAN + rng.normal(0, 0.4, N) <= model.predict(X)) < 0.93
    assert np.std(model.predict(X) - MEAN) < 0.3


def test_nothing_to_learn_gives_a_constant():
    model = additive(regressor("xgboost"), np.full(N, 3.0), max_bands=10)
    assert model.effects().band.tolist() == ["all rows"]
    np.testing.assert_allclose(model.to_host().predict(model.to_host_input(X)), 3)


def test_ordered_levels_merge_only_with_their_neighbours():
    rng = np.random.default_rng(1)
    grade = pd.Categorical(rng.choice(list("EDCBA"), N), list("EDCBA"), ordered=True)
    y = np.isin(grade, ["E", "D", "A"]) + rng.normal(0, 0.1, N)
    model = additive(regressor("catboost"), y, pd.DataFrame({"grade": grade}), max_bands=3)
    assert model.effects().categories.tolist() == [["D", "E"], ["B", "C"], ["A"]]


@pytest.mark.parametrize(
    ("options", "y", "error", "message"),
    [
        ({"mode": "additive"}, np.arange(N) % 3, UnsupportedConfigError, "3 outputs"),
        ({"pairs": 2}, Y > 0, ValueError, "pairs needs mode='additive'"),
        ({"mode": "additive", "max_bands": 1}, Y > 0, ValueError, "max_bands"),
        ({"mode": "additive", "shapes": {"agee": "peak"}}, Y > 0, ValueError, "'agee'"),
        ({"mode": "additive", "shapes": {"job": "peak"}}, Y > 0, ValueError, "no order"),
        ({"mode": "additive", "shapes": {"age": "up"}}, Y > 0, ValueError, "'up'"),
    ],
)
def test_what_cannot_be_done_is_named(options, y, error, message):
    with pytest.raises(error, match=message):
        ternplug.wrap(classifier("catboost"), **options).fit(X, y)


def test_compare_shows_what_readability_costs():
    y = Y + 2 * X.noise * (X.job == "a")
    result = ternplug.compare(
        regressor("xgboost"), X, y, cv=2, extra_arms=["additive"], progress=False
    )
    losses = result.to_frame().groupby("arm").loss.mean()
    assert losses["additive"] > 1.2 * losses["auto"]
    assert "additive" in repr(result)
    assert "additive mode" in result._repr_html_()
