"""A signature on an export's statistics tables, which keeps them apart from other models' tables.

`sum_models` and `init_model` average tables of the same type and combination, and an average of our
bin numbers means nothing. So each combination gets a further part for each of its categorical
columns, which asks for a category that does not exist. That category is a digest of the tables:
two exports share it only if their tables are equal, and then so is the average.
"""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import blake2b

import numpy as np

from ternplug.arrays import Keys
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.schema import Schema
from ternplug.model.conditions import Condition, Exceeds, IsIn, Lookup, LookupExceeds
from ternplug.model.lowering import SplitOutcomes
from ternplug_catboost.exchange.combined_keys import with_more_parts, without_last_parts


def with_signed_tables(
    trees: Sequence[Sequence[SplitOutcomes]], schema: Schema
) -> list[list[SplitOutcomes]]:
    """Return each tree's splits with the signature in every lookup."""
    conditions = dict.fromkeys(c for tree in trees for split in tree for c in split.conditions)
    on_tables = [condition for condition in conditions if isinstance(condition, LookupExceeds)]
    signature = _signature(on_tables, schema)
    lookups = {lookup: _signed(lookup, signature) for lookup in {c.lookup for c in on_tables}}
    signed: dict[Condition, Condition] = {
        c: replace(c, lookup=lookups[c.lookup]) for c in on_tables
    }
    return [
        [replace(s, conditions=tuple(signed.get(c, c) for c in s.conditions)) for s in tree]
        for tree in trees
    ]


def unsigned(lookup: Lookup) -> Lookup:
    """Return the lookup of an imported table without its signature, if it has one.

    CatBoost itself never asks a column for one category in a combination that holds all of them, so
    such parts can only be a signature.
    """
    columns, conditions = lookup.projection.categorical, lookup.projection.conditions
    own, last = conditions[: -len(columns)], conditions[-len(columns) :]
    if not (last and isinstance(last[0], IsIn) and last == _parts(columns, last[0].keys[0])):
        return lookup
    return _rekeyed(lookup, own, without_last_parts(lookup.keys, [0] * len(columns)))


def _signed(lookup: Lookup, signature: int) -> Lookup:
    columns = lookup.projection.categorical
    conditions = lookup.projection.conditions + _parts(columns, signature)
    return _rekeyed(lookup, conditions, with_more_parts(lookup.keys, [0] * len(columns)))


def _rekeyed(lookup: Lookup, conditions: tuple[Exceeds | IsIn, ...], keys: Keys) -> Lookup:
    """Return the lookup with these conditions and keys, sorted again for searching by key."""
    order, projection = keys.argsort(), replace(lookup.projection, conditions=conditions)
    return replace(lookup, projection=projection, keys=keys[order], bins=lookup.bins[order])


def _parts(columns: Sequence[int], signature: int) -> tuple[IsIn, ...]:
    """Return the signature's parts.

    Each column gets one, since CatBoost shares a combination's importance among its parts.
    """
    return tuple(IsIn(column, (signature,)) for column in columns)


def _signature(conditions: Sequence[LookupExceeds], schema: Schema) -> int:
    """Return a 32-bit digest of the conditions and their tables that is no category's key."""
    digest = blake2b(digest_size=4)
    lookups = {x: number for number, x in enumerate(dict.fromkeys(c.lookup for c in conditions))}
    digest.update(np.array([(lookups[c.lookup], c.threshold) for c in conditions], "<i8").tobytes())
    for lookup in lookups:
        for numbers in (lookup.projection.columns, lookup.keys, lookup.bins, lookup.unseen_bin):
            digest.update(np.asarray(numbers, "<i8").tobytes())
    labels = [label for column in schema.columns for label in column.labels]
    taken = KEY_FUNCTIONS[schema.key_function]([*labels, None])
    while (signature := int.from_bytes(digest.digest(), "little", signed=True)) in taken:
        digest.update(b"\0")
    return signature
