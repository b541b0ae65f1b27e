"""Splits of a categorical column as XGBoost's binary nodes, which test sets of codes."""

from collections.abc import Iterable

import numpy as np

from ternplug.arrays import Keys
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.table import Categories, Schema
from ternplug.model.binary import LoweredSplit
from ternplug.model.conditions import IsIn, LookupExceeds, Split, mix_keys
from ternplug.model.lowering import ValueTest, branches_of_values, by_sets
from ternplug_xgboost.exchange.codebook import Codebook

# XGBoost has no empty set. A code this far past the last stands in for one.
_SPARE_CODE_GAP = 1000
_FEW_CATEGORIES = 256  # either side of so few makes a small set


class CategoryLowering:
    """Its work for a split grows with the categories that the trees use, not with all of them."""

    def __init__(self, schema: Schema, column: int, splits: Iterable[Split]) -> None:
        self._schema, self._column = schema, column
        key_of = KEY_FUNCTIONS[schema.key_function]
        used_keys = _used_keys(splits, key_of([*schema.columns[column].labels, None]))
        self.codebook = book = Codebook.of(schema, column, used_keys)
        is_used = np.isin(book.keys, used_keys)
        self._used_codes = np.flatnonzero(is_used).astype(np.int32)
        self._other_codes = np.flatnonzero(~is_used).astype(np.int32)
        # One row for each used code, then an unseen category and a missing one.
        keys = np.concatenate([book.keys[is_used], book.keys[[book.unseen_code]], key_of([None])])
        self._kinds = Categories(np.arange(len(keys), dtype=np.uint32), (None,) * len(keys), keys)

    def __call__(self, split: Split) -> LoweredSplit[ValueTest]:
        branches = branches_of_values(split, self._schema, self._kinds, len(self._kinds.keys))
        of_used, (of_unseen, of_missing) = branches[:-2], branches[-2:].tolist()
        sizes = np.bincount(of_used, minlength=3).astype(np.float64)
        # XGBoost's own set splits have the unseen on the left. Then `apply` numbers leaves alike.
        is_one_set = [type(condition) for condition in split.conditions] == [IsIn]
        is_small = len(self.codebook.names) <= _FEW_CATEGORIES
        sends_unseen_left = self.codebook.is_by_value or (is_one_set and is_small)
        sizes[of_unseen] += np.inf if sends_unseen_left else len(self._other_codes)
        # The largest branch is the one that needs no set.
        # One that only training rows reached stays, with an empty set, and keeps its cover.
        *first, last = sorted(range(split.n_branches), key=lambda branch: sizes[branch])
        sets = {}
        for branch in first:
            codes = self._used_codes[of_used == branch]
            if branch == of_unseen:
                codes = np.union1d(codes, self._other_codes)
            if not len(codes):
                codes = np.array([len(self.codebook.names) + _SPARE_CODE_GAP], np.int32)
            sets[branch] = codes
        return by_sets(self._column, sets, last_branch=last, of_missing=of_missing)


def _used_keys(splits: Iterable[Split], known_keys: Keys) -> Keys:
    """The keys that some condition tells apart from an unseen one."""
    conditions = {condition for split in splits for condition in split.conditions}
    listed = set().union(*(c.keys for c in conditions if isinstance(c, IsIn)))
    used = [np.array(list(listed), np.int64)]
    for lookup in {c.lookup for c in conditions if isinstance(c, LookupExceeds)}:
        used.append(known_keys[lookup.bins_of(mix_keys([known_keys])) != lookup.unseen_bin])
    return np.concatenate(used)
