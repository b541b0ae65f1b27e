"""A model whose categories have become small numbers, so that its trees only compare numbers.

ONNX and SQL have no CityHash, so labels are hashed here. A combination's key is linear in the keys
of its parts, so those formats can still compute it.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ternplug.arrays import Ints, Keys, Mask
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.names import unused_text
from ternplug.data.schema import Column, Schema
from ternplug.model.conditions import (
    KEY_MULTIPLIER,
    Condition,
    IsIn,
    Lookup,
    LookupExceeds,
    Projection,
    mix_keys,
)
from ternplug.model.ensemble import Ensemble
from ternplug.model.markers import labels_among
from ternplug.support.caching import cached_property

# Each column's first two codes are for these. Its labels follow.
UNSEEN_CODE, MISSING_CODE = 0, 1


@dataclass(frozen=True, eq=False)
class Codes:
    """The labels of one categorical column, and the key of each code."""

    labels: tuple[str, ...]
    keys: Keys  # (labels + 2,)
    # These labels are read as missing.
    markers: tuple[str, ...]

    @classmethod
    def of(cls, column: Column, schema: Schema) -> Self:
        markers = tuple(labels_among(schema.missing_values))
        labels = tuple(label for label in column.labels if label not in markers)
        unseen = unused_text("(unseen)", {*labels, *markers})
        return cls(labels, KEY_FUNCTIONS[schema.key_function]((unseen, None, *labels)), markers)

    @cached_property
    def code_of(self) -> dict[str, int]:
        """The code of each label and marker."""
        codes = {label: code for code, label in enumerate(self.labels, start=2)}
        return codes | dict.fromkeys(self.markers, MISSING_CODE)

    def among(self, condition: IsIn) -> Mask:
        """Return whether the condition holds for each code."""
        return np.isin(self.keys, condition.keys)


class RankTable(NamedTuple):
    """The lookups of one projection. A rank counts the trees' thresholds that a key's bin exceeds.

    Row 0 is for unseen keys. One column's further rows are by code. A combination's are those of
    its `keys`, which leave out any that rank as unseen ones do.
    """

    projection: Projection
    keys: Keys | None
    ranks: Ints  # (rows, lookups)


class RankAbove(NamedTuple):
    """The condition that a lookup of one of the tables has a rank above `rank`."""

    table: int
    lookup: int
    rank: int


class FlatModel:
    """An ensemble with the codes of its categories, and the tables that its conditions read."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble, self.schema = ensemble, ensemble.schema
        self.conditions = ensemble.conditions()
        self.columns = columns_read(ensemble)
        described = self.schema.columns
        self.codes = {
            c: Codes.of(described[c], self.schema)
            for c in self.columns
            if described[c].is_categorical
        }
        thresholds: dict[Projection, dict[Lookup, set[int]]] = defaultdict(lambda: defaultdict(set))
        for condition in self.conditions:
            if isinstance(condition, LookupExceeds):
                thresholds[condition.lookup.projection][condition.lookup].add(condition.threshold)
        self.tables: list[RankTable] = []
        self.ranked: dict[Condition, RankAbove] = {}
        for projection, of_lookups in thresholds.items():
            self._add_table(projection, {lookup: sorted(own) for lookup, own in of_lookups.items()})

    def _add_table(self, projection: Projection, thresholds: Mapping[Lookup, list[int]]) -> None:
        is_single = len(projection.columns) == 1
        if is_single:
            keys = mix_keys([self.codes[projection.columns[0]].keys[1:]])
        else:
            keys = np.unique(np.concatenate([lookup.keys for lookup in thresholds]))
        ranks = np.column_stack(
            [
                np.searchsorted(own, np.append(x.unseen_bin, x.bins_of(keys)))
                for x, own in thresholds.items()
            ]
        )
        differs = (ranks != ranks[0]).any(axis=1)
        for number, (lookup, own) in enumerate(thresholds.items()):
            for rank, threshold in enumerate(own):
                self.ranked[LookupExceeds(lookup, threshold)] = RankAbove(
                    len(self.tables), number, rank
                )
        if is_single:
            self.tables.append(RankTable(projection, None, ranks))
        else:
            self.tables.append(
                RankTable(projection, keys[differs[1:]], np.vstack([ranks[:1], ranks[differs]]))
            )


def columns_read(ensemble: Ensemble) -> list[int]:
    """Return the columns that the trees read. A constant reads one too, to know how many rows."""
    columns = {column for split in ensemble.splits() for column in split.columns}
    present = [at for at, column in enumerate(ensemble.schema.columns) if not column.is_ignored]
    return sorted(columns) or present[:1] or [0]


def factors_of(projection: Projection) -> list[int]:
    """Return what each part's key is multiplied by in the projection's, modulo 2**64."""
    n_parts = len(projection.columns)
    return [pow(KEY_MULTIPLIER, n_parts + 1 - part, 2**64) for part in range(n_parts)]


def with_all_markers(ensemble: Ensemble) -> Ensemble:
    """Return the model with any zero that it reads as missing among its `missing_values`."""
    schema = replace(ensemble.schema, missing_values=ensemble.schema.markers, zero_is_missing=False)
    return replace(ensemble, schema=schema)


def check_size(name: str, n_bytes: int, limit: int) -> None:
    """Refuse a model whose estimated size is past a format's limit."""
    if n_bytes > limit:
        raise ValueError(
            f"as {name} this model would take about {n_bytes / 1e6:,.0f} MB, and the limit is "
            f"{limit / 1e6:,.0f} MB; train fewer or shallower trees, with fewer combinations of "
            "categories, or export it to its host"
        )


def count_lookup_keys(ensemble: Ensemble) -> int:
    """Return about how many keys the model's tables hold, without building them."""
    conditions = ensemble.conditions()
    sizes = {
        c.lookup.projection: len(c.lookup.keys) for c in conditions if isinstance(c, LookupExceeds)
    }
    return sum(sizes.values())
