"""Ways in which real tables are harder than shuffled, tidy ones.

A spoiler takes a table and returns a `Trial`, or None if it does not suit that table.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from protocol import Dataset

TRAIN_ROWS, TEST_ROWS = 5000, 10_000


@dataclass(frozen=True)
class Trial:
    X: pd.DataFrame
    y: np.ndarray
    train: np.ndarray  # positions, which may repeat
    test: np.ndarray
    loss: str  # "log loss", "RMSE", "MAE" or "Tweedie"
    weights: np.ndarray | None = None  # of the training rows, as are the next
    told: dict = field(default_factory=dict)  # `time` or `groups`, for ternplug's `fit`


def unspoilt(data: Dataset, rng, n_train=TRAIN_ROWS) -> Trial:
    rows = rng.permutation(len(data.y))
    n_train = min(n_train, len(rows) * 6 // 10)
    loss = "RMSE" if data.is_regression else "log loss"
    y = data.y.astype(float) if data.is_regression else data.y.copy()
    return Trial(data.X, y, rows[:n_train], rows[n_train:][:TEST_ROWS], loss)


def _is_binary(data: Dataset) -> bool:
    return not data.is_regression and data.y.max() == 1


def _labels(codes) -> pd.Categorical:
    return pd.Categorical(np.char.add("k", np.asarray(codes).astype(str)))


def _widest(data: Dataset) -> str:
    return data.X[data.categorical].nunique().idxmax()


def new_customers(data: Dataset, rng) -> Trial:
    """Each row becomes a customer with an id and five visits, on which the numbers vary."""
    trial = unspoilt(data, rng, TRAIN_ROWS // 5)
    customers = np.concatenate([trial.train.repeat(5), trial.test])
    X = data.X.iloc[customers].assign(customer=_labels(customers), hour=0.0)
    for name in X.select_dtypes("number"):
        X[name] = X[name] + rng.normal(0, 0.1 * X[name].std() or 1, len(X))
    train, test = np.split(np.arange(len(X)), [5 * len(trial.train)])
    return Trial(X, trial.y[customers], rng.permutation(train), test, trial.loss)


def new_customers_with_groups(data: Dataset, rng) -> Trial:
    trial = new_customers(data, rng)
    return replace(trial, told={"groups": trial.X["customer"].iloc[trial.train]})


def new_categories(data: Dataset, rng) -> Trial:
    """A quarter of the widest column's levels, never the commonest, are absent from training."""
    column, trial = data.X[_widest(data)], unspoilt(data, rng)
    levels = column.value_counts().index[1:]
    is_new = column.isin(rng.choice(levels, -(-len(levels) // 4), replace=False)).to_numpy()
    return replace(trial, train=trial.train[~is_new[trial.train]])


def next_period(data: Dataset, rng) -> Trial:
    """The rows as they come, in twelve periods that are a category. The test is the next one."""
    period, last = np.arange(len(data.y)) * 12 // len(data.y), rng.integers(3, 10)
    past = np.flatnonzero(period <= last)
    train = np.sort(rng.permutation(past)[:TRAIN_ROWS])
    X, test = data.X.assign(period=_labels(period)), np.flatnonzero(period == last + 1)
    return replace(unspoilt(data, rng), X=X, train=train, test=test)


def next_period_with_time(data: Dataset, rng) -> Trial:
    trial = next_period(data, rng)
    return replace(trial, told={"time": trial.train})


def oversampled(data: Dataset, rng) -> Trial | None:
    if not _is_binary(data):
        return None
    trial = unspoilt(data, rng)
    few, many = sorted((trial.train[trial.y[trial.train] == k] for k in (0, 1)), key=len)
    return replace(trial, train=rng.permutation(np.append(many, rng.choice(few, len(many)))))


def bootstrap(data: Dataset, rng) -> Trial:
    trial = unspoilt(data, rng)
    return replace(trial, train=rng.choice(trial.train, len(trial.train)))


def joined(data: Dataset, rng) -> Trial:
    """A join has repeated each row from one to five times."""
    trial = unspoilt(data, rng, TRAIN_ROWS // 3)
    return replace(trial, train=trial.train.repeat(rng.integers(1, 6, len(trial.train))))


def thirty_classes(data: Dataset, rng) -> Trial | None:
    if not data.is_regression:
        return None
    ranks = np.argsort(np.lexsort([rng.random(len(data.y)), data.y]))
    classes = rng.permutation(30)[ranks * 30 // len(ranks)]
    return replace(unspoilt(data, rng, 3000), y=classes, loss="log loss")


def outliers_under_mae(data: Dataset, rng) -> Trial | None:
    if not data.is_regression:
        return None
    trial = unspoilt(data, rng)
    trial.y[trial.train[:10]] *= 1000
    return replace(trial, loss="MAE")


def junk_of_no_weight(data: Dataset, rng) -> Trial:
    trial = unspoilt(data, rng)
    is_junk = rng.random(len(trial.train)) < 0.2
    trial.y[trial.train[is_junk]] = trial.y.max() * (100 if data.is_regression else 1)
    return replace(trial, weights=np.where(is_junk, 1e-9, 1.0))


def uneven_weights(data: Dataset, rng) -> Trial:
    trial = unspoilt(data, rng)
    return replace(trial, weights=rng.lognormal(-0.5, 1, len(trial.train)))


def rare_positives(data: Dataset, rng) -> Trial | None:
    """One row in a hundred is of the smaller class."""
    if not _is_binary(data):
        return None
    few, many = sorted((np.flatnonzero(data.y == k) for k in (0, 1)), key=len)
    rows = np.append(many, rng.permutation(few)[: len(many) // 99])
    return unspoilt(replace(data, X=data.X.iloc[rows], y=data.y[rows]), rng)


def zero_inflated(data: Dataset, rng) -> Trial | None:
    """Claims: nine in ten are zero, and the rest have a long tail. The mean is the old target."""
    if not data.is_regression:
        return None
    claims = rng.poisson(0.1 * data.y / data.y.mean())
    return replace(unspoilt(data, rng), y=rng.gamma(0.8 * claims, 10.0), loss="Tweedie")


def _scaled(data: Dataset, rng, factor: float) -> Trial | None:
    return unspoilt(replace(data, y=data.y * factor), rng) if data.is_regression else None


def tiny_targets(data: Dataset, rng) -> Trial | None:
    return _scaled(data, rng, 1e-25)


def huge_targets(data: Dataset, rng) -> Trial | None:
    return _scaled(data, rng, 1e10)


def drifting_category(data: Dataset, rng) -> Trial:
    """As time passes, more and more rows have the widest column's levels under other names."""
    trial, name = unspoilt(data, rng), _widest(data)
    time = np.ones(len(data.y))
    time[trial.train] = np.linspace(0, 1, len(trial.train))
    codes = data.X[name].cat.codes.to_numpy()
    renamed = rng.permutation(codes.max() + 1)[codes]
    X = data.X.assign(**{name: _labels(np.where(rng.random(len(time)) < time, renamed, codes))})
    return replace(trial, X=X, told={"time": time[trial.train]})


def sorted_by_category(data: Dataset, rng) -> Trial:
    trial, codes = unspoilt(data, rng), data.X[_widest(data)].cat.codes.to_numpy()
    return replace(trial, train=trial.train[np.argsort(codes[trial.train], kind="stable")])


def label_noise(data: Dataset, rng) -> Trial:
    trial = unspoilt(data, rng)
    noisy = trial.train[: len(trial.train) // 5]
    trial.y[noisy] = rng.choice(trial.y, len(noisy))
    return trial


def column_of_ids(data: Dataset, rng) -> Trial:
    return replace(unspoilt(data, rng), X=data.X.assign(row=_labels(range(len(data.y)))))


def a_hundred_rows(data: Dataset, rng) -> Trial:
    trial = unspoilt(data, rng)
    if data.is_regression:
        return replace(trial, train=trial.train[:100])
    firsts = np.unique(trial.y[trial.train], return_index=True)[1]  # so that no class is absent
    return replace(trial, train=trial.train[np.union1d(firsts, range(100))])


def a_thousand_single_levels(data: Dataset, rng) -> Trial:
    """In a fifth of the rows, the widest column holds a level that no other row has."""
    name = _widest(data)
    codes = data.X[name].cat.codes.to_numpy()
    codes = np.where(rng.random(len(codes)) < 0.2, -1 - np.arange(len(codes)), codes)
    return replace(unspoilt(data, rng), X=data.X.assign(**{name: _labels(codes)}))


SPOILERS = {
    spoiler.__name__.replace("_", " "): spoiler
    for spoiler in (
        *(unspoilt, new_customers, new_customers_with_groups, new_categories, next_period),
        *(next_period_with_time, oversampled, bootstrap, joined, thirty_classes),
        *(outliers_under_mae, junk_of_no_weight, uneven_weights, rare_positives, zero_inflated),
        *(tiny_targets, huge_targets, drifting_category, label_noise, column_of_ids),
        *(sorted_by_category, a_hundred_rows, a_thousand_single_levels),
    )
}
