"""Splits of a categorical column as XGBoost's binary nodes, which test sets of codes."""

from collections.abc import Iterable

import numpy as np

from ternplug.arrays import Keys
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.schema import Schema
from ternplug.data.table import Categories
from ternplug.model.binary import LoweredSplit
from ternplug.model.conditions import IsIn, LookupExceeds, Split, mix_keys
from ternplug.model.lowering import ValueTest, branches_of_values, by_sets
from ternplug_xgboost.exchange.codebook import Codebook
from ternplug_xgboost.tuning import EMPTY_SET_CODE_GAP, MAX_SMALL_CODEBOOK_SIZE


class CategoryLowering:
    """A function that writes each split of one categorical column as binary nodes.

    The work for a split grows with the number of categories that the trees use, not with all the
    column's categories.
    """

    def __init__(self, schema: Schema, column: int, splits: Iterable[Split]) -> None:
        self._schema, self._column = schema, column
        key_of = KEY_FUNCTIONS[schema.key_function]
        used_keys = _used_keys(splits, key_of([*schema.columns[column].labels, None]))
        self.codebook = book = Codebook.of(schema, column, used_keys)
        is_used = np.isin(book.keys, used_keys)
        self._used_codes = np.flatnonzero(is_used).astype(np.int32)
        self._other_codes = np.flatnonzero(~is_used).astype(np.int32)
        # Splits are tried on one row for each used code, then an unseen and a missing category.
        keys = np.concatenate([book.keys[is_used], book.keys[[book.unseen_code]], key_of([None])])
        self._probe = Categories(
            codes=np.arange(len(keys), dtype=np.uint32), labels=(None,) * len(keys), keys=keys
        )

    def __call__(self, split: Split) -> LoweredSplit[ValueTest]:
        branches = branches_of_values(split, self._schema, self._probe, len(self._probe.keys))
        used_branches = branches[:-2]
        unseen_branch, missing_branch = branches[-2:].tolist()
        sizes = np.bincount(used_branches, minlength=3).astype(np.float64)
        # XGBoost's own set splits send unseen categories left. Doing the same makes `apply` number
        # the leaves as XGBoost would.
        is_one_set = [type(condition) for condition in split.conditions] == [IsIn]
        is_small = len(self.codebook.names) <= MAX_SMALL_CODEBOOK_SIZE
        sends_unseen_left = self.codebook.is_by_value or (is_one_set and is_small)
        sizes[unseen_branch] += np.inf if sends_unseen_left else len(self._other_codes)
        # The largest branch comes last, since the last needs no set. A branch that only training
        # rows reached stays, with an empty set, and keeps its cover.
        *first, last = sorted(range(split.n_branches), key=lambda branch: sizes[branch])
        sets = {}
        for branch in first:
            codes = self._used_codes[used_branches == branch]
            if branch == unseen_branch:
                codes = np.union1d(codes, self._other_codes)
            if not len(codes):
                codes = np.array([len(self.codebook.names) + EMPTY_SET_CODE_GAP], np.int32)
            sets[branch] = codes
        return by_sets(self._column, sets, last_branch=last, of_missing=missing_branch)


def _used_keys(splits: Iterable[Split], known_keys: Keys) -> Keys:
    """Return the keys that some condition tells apart from an unseen key."""
    conditions = {condition for split in splits for condition in split.conditions}
    listed = set().union(*(c.keys for c in conditions if isinstance(c, IsIn)))
    used = [np.array(list(listed), np.int64)]
    for lookup in {c.lookup for c in conditions if isinstance(c, LookupExceeds)}:
        used.append(known_keys[lookup.bins_of(mix_keys([known_keys])) != lookup.unseen_bin])
    return np.concatenate(used)
