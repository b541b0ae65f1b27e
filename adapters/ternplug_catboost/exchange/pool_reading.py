"""The features of a `Pool` with categorical columns, which CatBoost does not hand out.

CatBoost does apply any model to them. So each column gets a search tree, and a row's leaf reveals
its category, or between which two thresholds its number lies. A number is then replaced by one that
lies between the same two, which no split at those thresholds can tell from the original.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoost, Pool

from ternplug.arrays import Ints, Numbers
from ternplug.data.schema import Column, Schema
from ternplug.model.conditions import (
    Condition,
    Exceeds,
    Lookup,
    LookupExceeds,
    Projection,
    Split,
    mix_keys,
)
from ternplug.model.ensemble import Ensemble
from ternplug.model.trees import NodeTree, Tree
from ternplug_catboost.config.estimators import HOST_NAME, KEY_FUNCTION
from ternplug_catboost.exchange.exporting import export
from ternplug_catboost.tuning import CATEGORY_DIGIT_BASE


def read_columns(pool: Pool, thresholds: Mapping[int, Numbers]) -> list[Any]:
    """Return an array for each column. `thresholds` ascend, and go by the column's position."""
    categorical = pool.get_cat_feature_indices()
    numeric = [position for position in range(pool.num_col()) if position not in categorical]
    columns = _numbers(pool, {p: thresholds.get(p, np.empty(0, np.float32)) for p in numeric})
    columns |= _categories(pool, categorical)
    return [columns[position] for position in range(pool.num_col())]


def _numbers(pool: Pool, thresholds: Mapping[int, Numbers]) -> dict[int, Any]:
    """Return each numeric column, with every number moved to the top of its interval.

    A number beyond the last threshold becomes the next float32 above that threshold.
    """
    cuts = {position: np.union1d(own, np.float32(0)) for position, own in thresholds.items()}
    low = _search(pool, [[Exceeds(p, t) for t in own.tolist()] for p, own in cuts.items()])
    high = _search(pool, [[Exceeds(p, 0.0, if_missing=True)] for p in cuts])
    columns = {}
    for (position, own), bins, is_high in zip(cuts.items(), low, high, strict=True):
        with np.errstate(over="ignore"):
            values = np.append(own, np.nextafter(own[-1], np.float32(np.inf)))[bins]
        # Only a missing value is above 0 in one search and not in the other.
        columns[position] = np.where((values <= 0) & (is_high == 1), np.float32(np.nan), values)
    return columns


def _categories(pool: Pool, positions: Sequence[int]) -> dict[int, Any]:
    """Return each categorical column.

    The categories are numbered, and a row's number is read digit by digit, which keeps the search
    trees small.
    """
    # CatBoost lists the categories of all the columns together.
    known = _categories_by_hash(pool)
    keys = mix_keys([np.array(list(known), np.uint32).view(np.int32).astype(np.int64)])
    order = keys.argsort()
    labels = np.array(list(known.values()), object)[order]
    places = [
        CATEGORY_DIGIT_BASE**power for power in range(4) if CATEGORY_DIGIT_BASE**power < len(keys)
    ]
    numbers = np.arange(len(keys))

    def ladder(position: int, place: int) -> list[LookupExceeds]:
        digits = (numbers // place % CATEGORY_DIGIT_BASE).astype(np.uint16)
        lookup = Lookup(
            Projection((position,)),
            keys[order],
            bins=digits,
            unseen_bin=0,
            name="digit",
            edges=np.empty(0),
        )
        return [LookupExceeds(lookup, digit) for digit in range(digits.max())]

    columns = {}
    for position in positions:
        codes = np.array(places, np.int64) @ _search(pool, [ladder(position, p) for p in places])
        columns[position] = labels[codes]
    return {position: pd.Categorical(column) for position, column in columns.items()}


def _categories_by_hash(pool: Pool) -> dict[int, str]:
    """Return the Pool's categories, which CatBoost lists in a JSON model that is saved with it."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        _model(pool, []).save_model(str(path), format="json", pool=pool)
        entries = json.loads(path.read_bytes())["features_info"]["cat_features_hash"]
    return {entry["hash"] % 2**32: entry["value"] for entry in entries}


def _search(pool: Pool, ladders: Sequence[Sequence[Condition]]) -> Ints:
    """Return how many conditions of each ladder hold for each row, as `(ladders, rows)`.

    A ladder is a list of conditions of which each implies those before it.
    """
    if not ladders:
        return np.zeros((0, pool.num_row()), np.int64)
    model = _model(pool, [_search_tree(ladder) for ladder in ladders])
    sizes = model.get_tree_leaf_counts()
    leaves = model.calc_leaf_indexes(pool) + (sizes.cumsum() - sizes)
    return model.get_leaf_values().astype(np.int64)[leaves.T]


def _search_tree(ladder: Sequence[Condition]) -> Tree:
    """Return a tree that bisects the ladder, and whose leaves count the conditions that hold."""
    splits: list[Split] = []
    children = np.zeros((len(ladder), 3), np.int32)

    def subtree(first_leaf: int, last_leaf: int) -> int:
        if first_leaf == last_leaf:
            return ~first_leaf
        node, middle = len(splits), (first_leaf + last_leaf) // 2
        splits.append(Split.ladder(ladder[middle]))
        children[node, :2] = subtree(first_leaf, middle), subtree(middle + 1, last_leaf)
        return node

    subtree(0, len(ladder))
    counts = np.arange(len(ladder) + 1.0)
    return NodeTree(
        tuple(splits),
        values=counts[:, None],
        covers=counts + 1,
        gains=np.zeros(len(ladder)),
        children=children,
    )


def _model(pool: Pool, trees: Sequence[Tree]) -> CatBoost:
    categorical = set(pool.get_cat_feature_indices())
    columns = tuple(
        Column(str(p), is_categorical=p in categorical, had_missing=True)
        for p in range(pool.num_col())
    )
    schema = Schema(columns, KEY_FUNCTION, is_named=False)
    return export(Ensemble(schema, tuple(trees), bias=np.zeros(1), link="identity", host=HOST_NAME))
