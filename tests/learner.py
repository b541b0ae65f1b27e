"""Driving the learner with no host: data sets, plans and single trees with given derivatives."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from ternplug.backends.memory.store import MemoryStore
from ternplug.boosting.booster import Booster, ensemble_of
from ternplug.boosting.limits import check_limits
from ternplug.boosting.loop import StageLoop
from ternplug.boosting.options import Options, apply_options
from ternplug.boosting.rows import TrainingSet
from ternplug.compute.workers import Workers
from ternplug.data.frames import read_training_table
from ternplug.data.table import Dataset, Targets
from ternplug.encoding.binned import SPARSE
from ternplug.encoding.features import CategoryFeature, NumericFeature
from ternplug.encoding.settings import EncodingSettings
from ternplug.model.trees import ObliviousTree
from ternplug.objectives import pointwise
from ternplug.objectives.base import Objective
from ternplug.objectives.monitor import Monitor, MonitoredSet
from ternplug.plan import TrainingPlan
from ternplug.support.deadline import Deadline
from ternplug.tree.grower import NextTree
from ternplug.tree.leaves import NewtonLeaves
from ternplug.tree.settings import Penalty, TreeSettings


def dataset(columns, y=None, weights=None):
    frame = pd.DataFrame(columns)
    table = read_training_table(frame, categorical=(), key_function="city64", missing_values=())
    y = np.zeros(len(frame)) if y is None else np.asarray(y, float)
    return Dataset(table, Targets(y, np.ones(len(frame)) if weights is None else weights))


def column_features(table, max_set_size=None):
    """A bin for each distinct value, and a learned direction wherever values are missing."""
    features = []
    for index, column in enumerate(table.schema.columns):
        if column.is_categorical:
            categories = table.categories(index)
            missing_key = categories.missing_key if column.had_missing else None
            features.append(CategoryFeature(index, categories.keys[:-1], missing_key, max_set_size))
        else:
            values = table.numbers(index)
            borders = np.unique(values[~np.isnan(values)])[:-1]
            features.append(
                NumericFeature(index, borders, "learned" if column.had_missing else "high")
            )
    return tuple(features)


def plan_for(data, *, objective=None, encoding=None, l2=1.0, penalty=None, tree=None, **changes):
    penalty = penalty or Penalty(l2)
    settings = TreeSettings("oblivious", 3, penalty, "NewtonL2")
    plan = TrainingPlan(
        objective=objective or pointwise.squared_error(),
        link="identity",
        bias=np.zeros(1),
        n_stages=1,
        learning_rate=1.0,
        encoding=encoding or EncodingSettings(column_features(data.table)),
        tree=replace(settings, **(tree or {})),
        leaves=NewtonLeaves(penalty),
        new_monitor=lambda targets: Monitor(MonitoredSet("train", targets, ())),
        host="none",
    )
    return replace(plan, **changes)


@dataclass(frozen=True)
class Given(Objective):
    """The same derivatives at any margin."""

    gradient: np.ndarray
    hessian: np.ndarray

    def derive(self, margin, targets, out, workers):
        out.gradient[:], out.hessian[:] = self.gradient, self.hessian


def with_options(plan, data, **options):
    return apply_options(plan, Options(**options), TrainingSet.of(plan, data))


def store_for(plan, data, evals=()):
    return MemoryStore.of(plan, TrainingSet.of(plan, data), evals, Workers())


def boost(plan, data, evals=(), classes=None):
    train = TrainingSet.of(plan, data)
    check_limits(plan, train, given_depth=plan.tree.depth, has_evals=bool(evals))
    with Workers(plan.n_threads) as workers:
        store = MemoryStore.of(plan, train, evals, workers)
        loop = StageLoop(Booster(plan, store, workers), plan.new_monitor(train.targets), Deadline())
        while loop.step():
            pass
    return ensemble_of(plan, store, loop.booster.trees(loop.finish()), classes, {})


def grow_one(data, gradient, hessian, **settings):
    """The first tree for these derivatives: its structure, and its form in the model."""
    plan = plan_for(data, objective=Given(gradient, hessian), **settings)
    booster = Booster(plan, store_for(plan, data), Workers())
    booster.add_stage(plan.learning_rate)
    return booster.grown[0][0], booster.trees(1)[0]


def grower_for(data, gradient, hessian, **settings):
    """A function that grows one structure for these derivatives, and the binned rows."""
    n_outputs = len(np.atleast_2d(gradient))
    given = {"objective": Given(gradient, hessian), "bias": np.zeros(n_outputs)}
    plan = plan_for(data, **given, **settings)
    rows = store_for(plan, data).begin(plan, np.random.default_rng(0), Workers())
    (margins,) = rows.permutations
    margins.derive()
    return partial(rows.grower.grow, NextTree(0, slice(0, n_outputs), 0.0)), margins.bins


def leaves_of(tree, table):
    """Each row's leaf, by the definitions of the conditions."""
    branches = [split.branches(table).astype(int) for split in tree.splits]
    if isinstance(tree, ObliviousTree):
        places = np.cumprod([1, *(split.n_branches for split in tree.splits)])
        return sum(map(np.multiply, places, branches), np.zeros(table.n_rows, int))
    node = np.full(table.n_rows, 0 if tree.splits else -1)
    for split, branch in enumerate(branches):
        node = np.where(node == split, tree.children[split][branch], node)
    return ~node


def dense_bins(bins):
    """An array for each feature, whichever block holds it."""
    rows = np.repeat(np.arange(bins.n_rows), np.diff(bins.row_starts))
    features = []
    for feature, (block, location) in enumerate(zip(bins.block, bins.location, strict=True)):
        if block == SPARSE:
            own = bins.entry_features == feature
            features.append(np.full(bins.n_rows, location))
            features[-1][rows[own]] = bins.entry_bins[own]
        else:
            features.append((bins.narrow, bins.wide)[block][location])
    return features
