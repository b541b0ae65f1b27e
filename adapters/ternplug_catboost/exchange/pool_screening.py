"""A quick check of whether a `Pool` holds anything that ternplug's reader would match or warn of.

Reading a Pool takes many times as long as letting the export score it. So CatBoost looks through it
for us, and only a Pool in which it finds something is read.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from catboost import CatBoost, Pool

from ternplug.arrays import Floats
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.schema import Column, Schema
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
from ternplug_catboost.config.estimators import HOST_NAME
from ternplug_catboost.exchange.exporting import export

# A notable category is a missing value where training had none, or another spelling of a code.
_SEEN, _UNSEEN, _NOTABLE = range(3)
# A missing number adds this to a row's margin, which no real margin comes near.
_ALARM = 1e200


class PoolScreen:
    """The two models that score and check a Pool for one ensemble.

    One is the ensemble, followed by a stump for each numeric column that must not be missing. The
    other has a tree for each categorical column, which sorts its values into seen, unseen and
    notable ones.
    """

    def __init__(self, ensemble: Ensemble) -> None:
        schema, self._n_trees = ensemble.schema, len(ensemble.trees)
        cuts = (cut for split in ensemble.splits() for cut in split.conditions)
        is_high = {cut.column: cut.if_missing for cut in cuts if isinstance(cut, Exceeds)}
        alarm = np.outer([_ALARM, 0.0], np.ones(ensemble.n_outputs))
        stumps = tuple(
            ObliviousTree(
                (Split.by_presence(at, side),), alarm, covers=np.ones(2), gains=np.zeros(1)
            )
            for at, side in is_high.items()
            if not schema.columns[at].had_missing
        )
        self._has_stumps = bool(stumps)
        self._scorer = export(replace(ensemble, trees=ensemble.trees + stumps))
        self._categorical = {
            p: c for p, c in enumerate(schema.columns) if c.labels and not c.is_ignored
        }
        sorters = [_sorter(p, column, schema) for p, column in self._categorical.items()]
        self._categories = _counting_model(schema, sorters)

    def margins(self, pool: Pool, start: int, end: int, n_threads: int) -> Floats | None:
        """Return the margins of the trees from `start` to `end`, or None for a Pool to read."""
        if self._has_unexpected_categories(pool, n_threads):
            return None
        predict = partial(
            CatBoost.predict, self._scorer, pool, "RawFormulaVal", thread_count=n_threads
        )
        if end == self._n_trees:  # The stumps come next, so one pass over the rows serves both.
            margins = alarms = predict(ntree_start=start)
        else:
            margins = predict(ntree_start=start, ntree_end=end)
            alarms = predict(ntree_start=self._n_trees) if self._has_stumps else margins
        return None if alarms.max(initial=0) > _ALARM / 2 else margins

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


def _counting_model(schema: Schema, levels: Sequence[Sequence[Condition]]) -> CatBoost | None:
    """Return a model with a tree for each list of conditions, or None if there is no list.

    A leaf's value is its index.
    """
    if not levels:
        return None

    def tree(conditions: Sequence[Condition]) -> ObliviousTree:
        leaves = np.arange(2.0 ** len(conditions))
        splits = tuple(map(Split.ladder, conditions))
        return ObliviousTree(
            splits, leaves[:, None], covers=np.ones(len(leaves)), gains=np.zeros(len(splits))
        )

    trees = tuple(map(tree, levels))
    return export(Ensemble(schema, trees, bias=np.zeros(1), link="identity", host=HOST_NAME))
