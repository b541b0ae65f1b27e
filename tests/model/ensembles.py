"""Random ensembles of every form, tables to score, and the slow way to score them."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from ternplug.data.frames import read_table, read_training_table
from ternplug.data.table import Table
from ternplug.model.conditions import Exceeds, IsIn, Lookup, LookupExceeds, Projection, Split
from ternplug.model.ensemble import Ensemble
from ternplug.model.trees import NodeTree, ObliviousTree

FLOAT_MAX = float(np.finfo(np.float32).max)
EXTREMES = (-np.inf, -FLOAT_MAX, FLOAT_MAX, np.inf)
NUMERIC, CATEGORICAL = (0, 2, 5), (1, 3, 4)


def naive_leaves(tree, table):
    branches = [split.branches(table).astype(np.int64) for split in tree.splits]
    if isinstance(tree, ObliviousTree):
        leaves = np.zeros(table.n_rows, np.int64)
        for split, branch in reversed(list(zip(tree.splits, branches, strict=True))):
            leaves = leaves * split.n_branches + branch
        return leaves
    nodes = np.full(table.n_rows, 0 if tree.splits else ~0)
    for node, branch in enumerate(branches):
        nodes = np.where(nodes == node, tree.children[node][branch], nodes)
    return ~nodes


def naive_margins(ensemble, table):
    margins = np.tile(ensemble.bias, (table.n_rows, 1))
    for tree in ensemble.trees:
        margins[:, tree.outputs] += tree.values[naive_leaves(tree, table)]
    return margins


def random_frame(rng, n_rows, *, is_new=False):
    """Six columns of both kinds. New rows also hold extreme numbers and unseen categories."""
    numbers = [*np.linspace(-2, 2, 17), np.nan, *(EXTREMES if is_new else ())]
    words = [*"abcdefg", "größe", None, *(["new", ""] if is_new else [])]
    return pd.DataFrame(
        {
            f"number {column}" if column in NUMERIC else f"word {column}": rng.choice(
                np.array(numbers, np.float32) if column in NUMERIC else np.array(words), n_rows
            )
            for column in range(6)
        }
    )


def random_table(rng, n_rows=200, key_function="city32"):
    frame = random_frame(rng, n_rows)
    categorical = [frame.columns[column] for column in CATEGORICAL]
    return read_training_table(
        frame, categorical=categorical, key_function=key_function, missing_values=()
    )


def new_table(rng, schema, n_rows=200):
    return read_table(random_frame(rng, n_rows, is_new=True), schema)


@dataclass
class Builder:
    """Draws the parts of a model of a table from `random_table`."""

    rng: np.random.Generator
    table: Table
    one_missing_side: bool = False  # per column, as in the models that CatBoost's recipe gives
    lookups: list[Lookup] = field(default_factory=list)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def exceeds(self, column=None):
        column = self.pick(NUMERIC) if column is None else column
        threshold = self.pick([*np.linspace(-2, 2, 9).tolist(), *EXTREMES])
        if self.one_missing_side:
            # Where missing values lie beyond every number, no infinite threshold sets them apart.
            threshold = float(np.clip(threshold, -FLOAT_MAX, FLOAT_MAX))
            return Exceeds(column, threshold, column == NUMERIC[0])
        return Exceeds(column, threshold, self.pick([False, True]))

    def is_in(self, column=None, size=None):
        column = self.pick(CATEGORICAL) if column is None else column
        keys = np.unique(self.table.categories(column).keys)
        chosen = self.rng.choice(keys, size or self.pick([1, 1, 2, 4]), replace=False)
        return IsIn(column, tuple(sorted(chosen.tolist())))

    def projection(self):
        columns = self.rng.choice(CATEGORICAL, self.pick([1, 1, 2, 3]), replace=False)
        conditions = [self.exceeds() for _ in range(self.pick([0, 0, 0, 1, 2]))]
        conditions += [self.is_in(size=1) for _ in range(self.pick([0, 0, 0, 1]))]
        return Projection(tuple(sorted(columns.tolist())), tuple(dict.fromkeys(conditions)))

    def lookup(self, projection=None):
        if projection is None and self.lookups and self.rng.random() < 0.5:
            return self.pick(self.lookups)
        projection = projection or self.projection()
        keys = np.unique(projection.keys(self.table))
        keys = keys[self.rng.random(len(keys)) < self.pick([0.7, 1.0])]
        bins = self.rng.integers(8, size=len(keys), dtype=np.uint16)
        edges = np.linspace(0, 1, 9)[1:-1]
        self.lookups.append(Lookup(projection, keys, bins, self.pick(range(8)), "rate", edges))
        return self.lookups[-1]

    def lookup_exceeds(self, lookup=None):
        return LookupExceeds(lookup or self.lookup(), self.pick(range(7)))

    def split(self):
        kind = self.pick(["binary", "binary", "numbers", "statistic", "sets", "set apart"])
        if kind == "binary":
            return Split.ladder(self.pick([self.exceeds, self.is_in, self.lookup_exceeds])())
        if kind == "sets":
            first = self.is_in()
            others = set(self.is_in(first.column, 5).keys) - set(first.keys)
            return Split((first, IsIn(first.column, tuple(sorted(others)))), (0, 1, 2, 1))
        if kind == "numbers":
            first = self.exceeds()
            pair = [first, self.exceeds(first.column)]
            return Split.ladder(*sorted(pair, key=lambda condition: condition.threshold))
        if kind == "statistic":
            lookup = self.lookup()
            thresholds = sorted(self.rng.choice(7, 2, replace=False).tolist())
            return Split.ladder(*(LookupExceeds(lookup, t) for t in thresholds))
        cut = self.lookup_exceeds()
        projection = cut.lookup.projection
        if self.rng.random() < 0.5:
            return Split((self.is_in(projection.categorical[0], 1), cut), (0, 2, 1, 2))
        return Split((self.lookup_exceeds(self.lookup(projection)), cut), (2, 0, 2, 1))

    def children(self, splits):
        """Hang each split on a free branch of an earlier one, and leaves on the rest."""
        children, free = np.zeros((len(splits), 3), np.int32), []
        for node, split in enumerate(splits):
            if node:
                children[free.pop(self.rng.integers(len(free)))] = node
            free += [(node, branch) for branch in range(split.n_branches)]
        for leaf, place in enumerate(free):
            children[place] = ~leaf
        return children

    def tree(self, is_oblivious, width=1, first_output=0, splits=None):
        if splits is None:
            splits = tuple(self.split() for _ in range(self.rng.integers(4 if is_oblivious else 8)))
        branches = [split.n_branches for split in splits]
        n_leaves = int(np.prod(branches)) if is_oblivious else sum(branches) - len(splits) + 1
        tree = tree_of_either_kind(
            splits,
            None if is_oblivious else self.children(splits),
            self.rng.normal(size=(n_leaves, width)),
            np.zeros(n_leaves),
            self.rng.random(len(splits)),
            first_output,
        )
        tree.covers[:] = np.bincount(naive_leaves(tree, self.table), minlength=n_leaves)
        return tree


def random_ensemble(
    seed,
    *,
    growth="oblivious",  # or "node by node", or "mixed"
    n_outputs=1,
    tree_per_output=False,
    n_stages=4,
    one_missing_side=False,
    host="catboost",
    key_function="city32",
):
    """An ensemble, the table whose rows its covers count, and a table of new rows."""
    rng = np.random.default_rng(seed)
    table = random_table(rng, key_function=key_function)
    builder = Builder(rng, table, one_missing_side)
    shapes = [(1, output) for output in range(n_outputs)] if tree_per_output else [(n_outputs, 0)]
    kinds = {"oblivious": [True], "node by node": [False], "mixed": [True, False]}[growth]
    trees = [builder.tree(builder.pick(kinds), *s) for _ in range(n_stages) for s in shapes]
    ensemble = Ensemble(
        schema=table.schema,
        trees=tuple(trees),
        bias=rng.normal(size=n_outputs),
        link="identity" if n_outputs == 1 else "softmax",
        host=host,
        classes=None if n_outputs == 1 else np.arange(n_outputs),
        trees_per_stage=len(shapes),
    )
    return ensemble, table, new_table(rng, table.schema)


def ensemble_of(conditions, table, host="catboost"):
    """A regressor with a tree of one binary split for each condition."""
    rng = np.random.default_rng(0)
    trees = tuple(
        ObliviousTree((Split.ladder(condition),), rng.normal(size=(2, 1)), np.ones(2), np.ones(1))
        for condition in conditions
    )
    return Ensemble(table.schema, trees, np.zeros(1), "identity", host)


def table_of(key_function="city32", **columns):
    return read_training_table(
        pd.DataFrame(columns), categorical=(), key_function=key_function, missing_values=()
    )


def ensembles(**fixed):
    """A strategy for the results of `random_ensemble`, with some of its arguments fixed."""
    arguments = {
        "growth": st.sampled_from(["oblivious", "node by node", "mixed"]),
        "n_outputs": st.sampled_from([1, 3]),
        "tree_per_output": st.booleans(),
        "n_stages": st.sampled_from([4, 1, 0, 7]),
    } | {name: st.just(value) for name, value in fixed.items()}
    return st.builds(random_ensemble, st.integers(0, 2**32), **arguments)


def tree_of_either_kind(splits, children, *leaves, **more):
    if children is None:
        return ObliviousTree(splits, *leaves, **more)
    return NodeTree(splits, *leaves, **more, children=children)
