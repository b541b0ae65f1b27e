"""A split as XGBoost's binary nodes: each node but the last hands the rest on to the next.

The nodes are made from where the split sends each kind of value, not from its conditions, so any
split of one column exports, whatever it was made of.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Keys, Numbers
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.table import Categories, Schema, Table
from ternplug.model.conditions import Exceeds, IsIn, LookupExceeds, Split, mix_keys
from ternplug_xgboost.exchange.codebook import Codebook

# XGBoost has no empty set. A code this far past the last stands in for one.
_SPARE_CODE_GAP = 1000
_LOWEST = float(np.finfo(np.float32).min)
_FEW_CATEGORIES = 256  # either side of so few makes a small set


class Cut(NamedTuple):
    """A node that sends off one branch: numbers below `threshold` left, or else `codes` right."""

    branch: int
    default_left: bool
    threshold: float = 0.0
    codes: NDArray[np.int32] | None = None
    sends_to_copy: bool = False  # of a branch that the rest reach too


class Nest(NamedTuple):
    column: int
    cuts: Sequence[Cut]
    last_branch: int  # of the rows that no cut sent off


class NumberNester:
    def __init__(self, schema: Schema, column: int) -> None:
        self._schema, self._column = schema, column

    def nest(self, split: Split) -> Nest:
        # Each interval is tried at its top, which belongs to it.
        thresholds = [c.threshold for c in split.conditions if isinstance(c, Exceeds)]
        tops = np.unique(np.array([*thresholds, np.inf], np.float32))
        values = np.append(tops, np.float32(np.nan))
        *of_interval, of_missing = _branches(split, self._schema, values, len(values)).tolist()
        with np.errstate(over="ignore"):
            ends = np.nextafter(tops, np.float32(np.inf)).tolist()  # `x <= t` is `x < next(t)`
        end_of = dict(zip(of_interval, ends, strict=True))
        if len(end_of) < len(list(groupby(of_interval))):
            raise ValueError("XGBoost cannot hold a branch that is made of two separate intervals")
        *first, last = end_of
        cuts = [Cut(branch, branch == of_missing, end_of[branch]) for branch in first]
        if of_missing not in end_of:
            # Only missing values go left at a cut that no number is below. JSON has no infinity,
            # so that is the cut just made. Without one, a first cut takes -inf out of the way.
            cuts = cuts or [Cut(last, False, _LOWEST, sends_to_copy=True)]
            cuts.insert(1, Cut(of_missing, True, cuts[0].threshold))
        return Nest(self._column, cuts, last)


class CategoryNester:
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

    def nest(self, split: Split) -> Nest:
        branches = _branches(split, self._schema, self._kinds, len(self._kinds.keys))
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
        cuts = []
        for branch in first:
            codes = self._used_codes[of_used == branch]
            if branch == of_unseen:
                codes = np.union1d(codes, self._other_codes)
            if not len(codes):
                codes = np.array([len(self.codebook.names) + _SPARE_CODE_GAP], np.int32)
            cuts.append(Cut(branch, branch != of_missing, codes=codes))
        return Nest(self._column, cuts, last)


def _branches(split: Split, schema: Schema, values: Numbers | Categories, n_rows: int) -> Bytes:
    """Where a split of one column sends some values of it."""
    return split.branches(Table(schema, (values,) * (split.columns[0] + 1), n_rows))


def _used_keys(splits: Iterable[Split], known_keys: Keys) -> Keys:
    """The keys that some condition tells apart from an unseen one."""
    conditions = {condition for split in splits for condition in split.conditions}
    listed = set().union(*(c.keys for c in conditions if isinstance(c, IsIn)))
    used = [np.array(list(listed), np.int64)]
    for lookup in {c.lookup for c in conditions if isinstance(c, LookupExceeds)}:
        used.append(known_keys[lookup.bins_of(mix_keys([known_keys])) != lookup.unseen_bin])
    return np.concatenate(used)
