"""A quick check of whether a `Pool` holds anything that ternplug's reader would match or warn of.

Reading a Pool takes many times as long as letting the export score it. So two small models of
CatBoost's look first, and only a Pool in which they find something is read.
"""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
from catboost import CatBoost, Pool

from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.table import Column, Schema
from ternplug.data.unseen import has_excess_unseen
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
from ternplug.model.trees import ObliviousTree
from ternplug_catboost.config.borders import LARGEST
from ternplug_catboost.config.estimators import HOST_NAME
from ternplug_catboost.exchange.exporting import export

# A notable category is a missing value where training had none, or another spelling of a code.
_SEEN, _UNSEEN, _NOTABLE = range(3)


class PoolScreen:
    """The two models that check a Pool for one ensemble.

    One has a stump for each numeric column that must not be missing. The other has a tree for each
    categorical column, which sorts its values into seen, unseen and notable ones.
    """

    def __init__(self, ensemble: Ensemble) -> None:
        schema = ensemble.schema
        split_on = {column for split in ensemble.splits() for column in split.columns}
        read = [(p, c) for p, c in enumerate(schema.columns) if not c.is_ignored]
        never_missing = [
            p for p, c in read if p in split_on and not (c.is_categorical or c.had_missing)
        ]
        self._categorical = {p: c for p, c in read if c.is_categorical and c.labels}
        # Only a missing value, or infinity, is above the largest number.
        stumps = [[Exceeds(p, float(LARGEST), if_missing=True)] for p in never_missing]
        self._numbers = _counting_model(schema, stumps, ensemble.n_outputs)
        sorters = [_sorter(p, column, schema) for p, column in self._categorical.items()]
        self._categories = _counting_model(schema, sorters, n_outputs=1)

    def passes(self, pool: Pool, n_threads: int) -> bool:
        """Return whether the Pool holds nothing that calls for reading it."""
        return not (
            self._has_missing_numbers(pool, n_threads)
            or self._has_unexpected_categories(pool, n_threads)
        )

    def _has_missing_numbers(self, pool: Pool, n_threads: int) -> bool:
        if self._numbers is None:
            return False
        counts = CatBoost.predict(self._numbers, pool, "RawFormulaVal", thread_count=n_threads)
        if (baseline := pool.get_baseline()).size:
            counts = counts - baseline.reshape(counts.shape)
        return bool((counts > 0.5).any())

    def _has_unexpected_categories(self, pool: Pool, n_threads: int) -> bool:
        """Return whether any category is notable, or far more are unseen than expected."""
        if self._categories is None:
            return False
        leaves = self._categories.calc_leaf_indexes(pool, thread_count=n_threads)
        n_unseen = np.count_nonzero(leaves, axis=0).tolist()
        return bool((leaves > _UNSEEN).any()) or any(
            has_excess_unseen(column, count, pool.num_row())
            for column, count in zip(self._categorical.values(), n_unseen, strict=True)
        )


_SCREENS: WeakKeyDictionary[Ensemble, PoolScreen] = WeakKeyDictionary()


def screen_of(ensemble: Ensemble) -> PoolScreen:
    """Return the ensemble's screen, which is made once and kept while the ensemble lives."""
    if ensemble not in _SCREENS:
        _SCREENS[ensemble] = PoolScreen(ensemble)
    return _SCREENS[ensemble]


def _sorter(position: int, column: Column, schema: Schema) -> list[Condition]:
    """Return two conditions that sort a column's categories.

    Neither holds for a seen category, the first for an unseen one, and both for a notable one.
    """
    kinds: dict[str | None, int] = dict.fromkeys(column.spellings.variants(), _NOTABLE)
    kinds |= dict.fromkeys(column.seen_labels, _SEEN)
    kinds[None] = _SEEN if column.had_missing else _NOTABLE
    hashes = mix_keys([KEY_FUNCTIONS[schema.key_function](list(kinds))])
    keys, firsts = np.unique(hashes, return_index=True)
    bins = np.array(list(kinds.values()), np.uint16)[firsts]
    lookup = Lookup(
        Projection((position,)),
        keys,
        bins,
        unseen_bin=_UNSEEN,
        name="kind",
        edges=np.array([0.5, 1.5]),
    )
    return [LookupExceeds(lookup, _SEEN), LookupExceeds(lookup, _UNSEEN)]


def _counting_model(
    schema: Schema, levels: Sequence[Sequence[Condition]], n_outputs: int
) -> CatBoost | None:
    """Return a model with a tree for each list of conditions, or None if there is no list.

    A leaf's value is its index.
    """
    if not levels:
        return None

    def tree(conditions: Sequence[Condition]) -> ObliviousTree:
        leaves = np.arange(2.0 ** len(conditions))
        splits = tuple(map(Split.ladder, conditions))
        values = leaves[:, None].repeat(n_outputs, axis=1)
        return ObliviousTree(
            splits, values, covers=np.ones(len(leaves)), gains=np.zeros(len(splits))
        )

    trees = tuple(map(tree, levels))
    return export(
        Ensemble(schema, trees, bias=np.zeros(n_outputs), link="identity", host=HOST_NAME)
    )
