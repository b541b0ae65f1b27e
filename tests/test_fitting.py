import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from ternplug import wrap
from ternplug.boosting.options import Options
from ternplug.fitting import api
from ternplug.host import load_host
from ternplug.reading.request import FitArguments, Request
from ternplug.reading.roles import Roles
from tests.estimators.cases import START, config, loan_classes, loans, on_both_hosts
from tests.hosts import classifier, regressor

X, Y = loans()
CLASSES = loan_classes()[1]


@on_both_hosts
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": pd.Series(["bad"] * 400, name="risk")}, "'risk' has only one class, 'bad'"),
        ({"sample_weight": CLASSES == "good"}, "one class among the rows with a weight, 'good'"),
        ({"y": np.where(Y > 4, np.nan, Y > 0)}, r"the target y is missing \(NaN\)"),
        ({"y": None}, "the target y is None"),
        ({"X": X.assign(age=["old", *X.age[1:]])}, "column 'age' mixes numbers with 'old'"),
        ({"X": X[:0], "y": []}, "X has no rows"),
        ({"eval_set": [(X[:2], ["bad", "ugly"])]}, "in eval_set 0: the target y holds 'ugly'"),
        ({"eval_set": [(X[["age"]], CLASSES)]}, "in eval_set 0: X lacks columns .*'debt'"),
        ({"eval_set": [(X[:0], [])]}, "in eval_set 0: X has no rows"),
    ],
)
def test_mistakes_are_named(host, arguments, message):
    with pytest.raises(ValueError, match=message):
        wrap(config(host)).fit(**{"X": X, "y": CLASSES} | arguments)


@pytest.mark.parametrize(("host", "name"), [("catboost", "baseline"), ("xgboost", "base_margin")])
def test_a_baseline_needs_a_value_for_each_output(host, name):
    with pytest.raises(ValueError, match=r"offset .* has 3 value.* per row, but .* has 1"):
        wrap(config(host)).fit(X, CLASSES, **{name: np.ones((400, 3))})


def test_cross_entropy_learns_probabilities():
    chance = np.where(Y > 0, 0.8, 0.3)
    model = wrap(config("catboost", n_stages=30, loss_function="CrossEntropy")).fit(X, chance)
    assert model.classes_.tolist() == [0, 1]
    assert np.abs(model.predict_proba(X)[:, 1] - chance).mean() < 0.06


def test_the_config_can_fix_the_order_of_classes():
    model = wrap(config("catboost", class_names=["good", "bad"])).fit(X, CLASSES)
    assert model.classes_.tolist() == ["good", "bad"]
    assert model.predict_margin(X)[CLASSES == "bad"].mean() > 0
    assert model.score(X, CLASSES) > 0.9


def test_the_stage_callback_replaces_progress_lines_and_can_stop(capsys):
    host, seen = load_host("catboost"), []
    call = host.read_fit_call(config("catboost", "regression", verbose=1), X, Y)

    def on_stage(done, most):
        seen.append((done, most))
        return done == 3

    ensemble = api.fit(Request(host, call, Options(), on_stage)).ensemble
    assert (seen, ensemble.n_stages) == ([(1, 8), (2, 8), (3, 8)], 3)
    assert capsys.readouterr().out == ""


class TestTime:
    def test_times_order_the_rows_for_statistics(self):
        host = config("catboost", "regression", bootstrap_type="No", random_strength=0)
        order = np.random.default_rng(0).permutation(400)
        days = pd.date_range("2024-01-01", periods=400)
        in_order = wrap(host, scheme="time", mode="reference").fit(X, Y).predict(X)
        shuffled = wrap(host, mode="reference").fit(X.iloc[order], Y[order], time=days[order])
        backwards = wrap(host, mode="reference").fit(X, Y, time=days[::-1])
        np.testing.assert_allclose(shuffled.predict(X), in_order, atol=1e-9)
        assert not np.allclose(backwards.predict(X), in_order, atol=1e-3)

    @on_both_hosts
    def test_the_mean_of_a_lasting_category_does_not_tell_the_day(self, host):
        rng = np.random.default_rng(0)
        day = np.sort(rng.integers(0, 100, 4000))
        rows = pd.DataFrame({"x": rng.normal(size=4000), "van": rng.choice(list("pqrstuvw"), 4000)})
        y = rows.x + rng.normal(size=100)[day]
        shares = [
            wrap(regressor(host), **options).fit(rows, y, time=day).feature_importances_[1]
            for options in ({}, {"scheme": "time"})
        ]
        assert shares[0] < shares[1] / 2

    @on_both_hosts
    @pytest.mark.parametrize("mean_rows", [3, 12])
    def test_a_customers_later_rows_do_not_give_away_the_last(self, host, mean_rows):
        rng = np.random.default_rng(0)
        lengths = rng.geometric(1 / mean_rows, 9000 // mean_rows)
        customer = np.repeat(np.arange(len(lengths)), lengths)
        month = pd.Series(customer).groupby(customer).cumcount().to_numpy()
        leaves = month == lengths[customer] - 1
        month = month + rng.integers(0, 60, len(lengths))[customer]
        rows = pd.DataFrame(
            {"customer": pd.Categorical(customer), "x": rng.normal(size=len(month))}
        )
        past, soon = month < 45, (month >= 45) & (month < 49)
        model = wrap(classifier(host, learning_rate=0.05))
        model.fit(rows[past], leaves[past], time=month[past])
        constant = log_loss(leaves[soon], np.full(soon.sum(), leaves[past].mean()))
        assert log_loss(leaves[soon], model.predict_proba(rows[soon])) < 1.1 * constant

    def test_a_pilots_rows_read_no_label_of_its_held_out_rows(self):
        def bins_of_pilot(y):
            arguments = FitArguments.of(
                regressor("xgboost"), X, y, roles=Roles(time=np.arange(400))
            )
            with api.start(Request(load_host("xgboost"), arguments, Options())) as running:
                store = running._store.split(np.arange(300), np.arange(300, 400))
            lookups = (getattr(feature, "lookup", None) for feature in store.encoding.features)
            return [lookup.bins.tolist() for lookup in lookups if lookup]

        y = np.asarray(Y)
        assert bins_of_pilot(y) == bins_of_pilot(np.append(y[:300], y[:299:-1])) != []


class TestContinuing:
    @on_both_hosts
    @pytest.mark.parametrize("form", ["ours", "our file", "native", "native file"])
    def test_new_stages_follow_the_old_ones(self, host, form, tmp_path):
        first = wrap(config(host, "regression", n_stages=2)).fit(X, Y)
        start = first if form.startswith("our") else first.to_host()
        if form == "our file":
            first.save(start := tmp_path / "model.ternplug")
        elif form == "native file":
            start = str(tmp_path / f"model{load_host(host).model_suffixes[0]}")
            first.to_host().save_model(start)

        more = X.replace({"town": {"town 3": "new town"}})
        model = wrap(config(host, "regression")).fit(more, Y, **{START[host]: start})
        stages = list(model.staged_predict(more))
        assert len(stages) == 2 + 8
        np.testing.assert_allclose(stages[1], first.predict(more), atol=1e-5)
        assert model.score(more, Y) > first.score(more, Y) + 0.1
        exported = model.to_host().predict(model.to_host_input(more))
        np.testing.assert_allclose(exported, stages[-1], atol=1e-5)

    @on_both_hosts
    def test_the_old_models_classes_hold(self, host):
        three = np.digitize(Y, [-1, 1])
        first = wrap(config(host)).fit(X, three)
        model = wrap(config(host)).fit(X[three > 0], three[three > 0], **{START[host]: first})
        assert model.classes_.tolist() == [0, 1, 2]
        with pytest.raises(ValueError, match="holds '3', but the classes are 0, 1, 2"):
            wrap(config(host)).fit(X, three + 1, **{START[host]: first})

    def test_the_config_cannot_reorder_them(self):
        first = wrap(config("catboost")).fit(X, CLASSES)
        with pytest.raises(ValueError, match="model to continue has the classes 'bad', 'good'"):
            wrap(config("catboost", class_names=["good", "bad"])).fit(X, CLASSES, init_model=first)

    @on_both_hosts
    def test_the_outputs_must_match(self, host):
        three = np.digitize(Y, [-1, 1])
        classifier, regressor = wrap(config(host)), wrap(config(host, "regression"))
        with pytest.raises(ValueError, match="has 3 outputs"):
            regressor.fit(X, Y, **{START[host]: classifier.fit(X, three)})
        with pytest.raises(ValueError, match="has 1 outputs"):
            classifier.fit(X, three, **{START[host]: regressor.fit(X, Y)})

    def test_what_is_no_model_is_refused(self):
        with pytest.raises(TypeError, match=r"model to continue must be .* not a dict"):
            wrap(config("catboost")).fit(X, CLASSES, init_model={})

    def test_hosts_do_not_mix(self):
        first = wrap(config("xgboost", "regression")).fit(X, Y)
        with pytest.raises(ValueError, match="from xgboost cannot be continued with a catboost"):
            wrap(config("catboost", "regression")).fit(X, Y, init_model=first)


@pytest.mark.parametrize("role", ["time", "groups"])
def test_a_named_column_gives_the_role_and_is_no_feature(role):
    day, host = np.arange(len(X)) // 8, config("catboost", "regression")
    by_name = wrap(host).fit(X.assign(day=day), Y, **{role: "day"})
    by_values = wrap(host).fit(X.assign(day=0), Y, **{role: day})
    np.testing.assert_array_equal(by_name.predict(X), by_values.predict(X.assign(day=0)))
