"""The names of categories, which a model that CatBoost trained does not hold."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ternplug.arrays import Keys
from ternplug.data.columns import RawColumn
from ternplug.data.frames import read_table
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.names import match_columns
from ternplug.data.sources import open_table
from ternplug.data.table import Categories
from ternplug.model.conditions import IsIn, LookupExceeds, mix_keys
from ternplug.model.ensemble import Ensemble


def lacks_labels(ensemble: Ensemble) -> bool:
    """Return whether the model has a column of categories of which it may not know every name."""
    return any(c.is_categorical and c.unseen_share is None for c in ensemble.schema.columns)


def with_labels_of(ensemble: Ensemble, X: Any) -> Ensemble:
    """Return the model with the labels that these rows have, after any that it knows."""
    found = read_table(X, ensemble.schema)
    source = open_table(X)
    columns = list(ensemble.schema.columns)
    for at, position in enumerate(match_columns(source, ensemble.schema)):
        column, values = columns[at], found.columns[at]
        # A model that knows which labels it was trained on has them all.
        if isinstance(values, Categories) and position is not None and column.unseen_share is None:
            labels = tuple(
                dict.fromkeys((*column.labels, *cast("tuple[str, ...]", values.labels[:-1])))
            )
            integer_type = RawColumn(source.column(position), column.name).integer_type()
            is_alike = not column.labels or column.integer_type == integer_type
            columns[at] = replace(
                column, labels=labels, integer_type=integer_type if is_alike else None
            )
    return replace(ensemble, schema=replace(ensemble.schema, columns=tuple(columns)))


def count_unnamed_keys(ensemble: Ensemble) -> dict[str, tuple[int, int]]:
    """Return, for each column in which some keys have no label, how many those are of how many.

    Keys that only combinations hold cannot be counted, since those are mixed.
    """
    known: dict[int, list[Keys]] = defaultdict(list)
    conditions = set(ensemble.conditions())
    for lookup in {c.lookup for c in conditions if isinstance(c, LookupExceeds)}:
        conditions.update(lookup.projection.conditions)
        if len(lookup.projection.columns) == 1:
            known[lookup.projection.columns[0]].append(lookup.keys)
    for condition in conditions:
        if isinstance(condition, IsIn):
            known[condition.column].append(mix_keys([np.array(condition.keys, np.int64)]))
    counts, key_of = {}, KEY_FUNCTIONS[ensemble.schema.key_function]
    for at, parts in sorted(known.items()):
        column, keys = ensemble.schema.columns[at], np.unique(np.concatenate(parts))
        if column.unseen_share is None:
            n_named = np.isin(keys, mix_keys([key_of([*column.labels, None])])).sum()
            counts[column.name] = int(len(keys) - n_named), len(keys)
    return {name: own for name, own in counts.items() if own[0]}


def unnamed_text(counts: Mapping[str, tuple[int, int]]) -> str:
    """Return a sentence on the result of `count_unnamed_keys`."""
    listed = ", ".join(f"{n:,} of {total:,} in {name!r}" for name, (n, total) in counts.items())
    n_keys = sum(n for n, _ in counts.values())
    return (
        f"{n_keys:,} of the model's keys have no name ({listed}), so ONNX and SQL read those "
        "categories as unseen"
    )
