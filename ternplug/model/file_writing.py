"""Turning an ensemble into the description and the arrays of a model file.

Fields are spelled out, not taken from the classes, so that the format outlives a renaming.
"""

from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ternplug.data.schema import Schema
from ternplug.model.bands import Bands, NumberBands
from ternplug.model.conditions import Condition, Exceeds, IsIn, Lookup
from ternplug.model.ensemble import Ensemble
from ternplug.model.terms import TermTree
from ternplug.model.trees import NodeTree, Tree

_Record = dict[str, Any]


def write_ensemble(ensemble: Ensemble) -> tuple[_Record, bytes]:
    """Return the model's description as JSON data, and the bytes of the arrays that it names."""
    writer = _Writer()
    trees = [writer.tree(tree) for tree in ensemble.trees]
    description = {
        "host": ensemble.host,
        "host_settings": dict(ensemble.host_settings),
        "link": ensemble.link,
        "classes": None if ensemble.classes is None else _classes(ensemble.classes),
        "bias": writer.array(ensemble.bias, "<f8"),
        "trees_per_stage": ensemble.trees_per_stage,
        "class_threshold": ensemble.class_threshold,
        "quantiles": ensemble.quantiles,
        "has_offset": ensemble.has_offset,
        "offset_column": ensemble.offset_column,
        "schema": _schema(ensemble.schema),
        "key_lists": writer.key_lists,
        "lookups": writer.lookups,
        "conditions": writer.conditions,
        "trees": trees,
        "profiles": [
            {"bands": writer.axis(each.bands), "n_rows": writer.array(each.n_rows, "<i8")}
            for each in ensemble.profiles
        ],
    }
    return description, bytes(writer.arrays)


def _classes(classes: NDArray[Any]) -> _Record:
    label_type = "str" if classes.dtype.kind == "U" else classes.dtype.name
    return {"type": label_type, "labels": classes.tolist()}


def _schema(schema: Schema) -> _Record:
    return {
        "key_function": schema.key_function,
        "is_named": schema.is_named,
        "missing_values": schema.missing_values,
        "reads_as_host": schema.reads_as_host,
        "zero_is_missing": schema.zero_is_missing,
        "notation": asdict(schema.notation),
        "columns": [
            {
                "name": column.name,
                "is_categorical": column.is_categorical,
                "had_missing": column.had_missing,
                "labels": column.labels,
                "integer_type": column.integer_type,
                "unused_labels": column.unused_labels,
                "unseen_share": column.unseen_share,
                "lacks_zeros": column.lacks_zeros,
                "is_ignored": column.is_ignored,
                "unseen_basis": column.unseen_basis,
                "date_part": column.date_part and asdict(column.date_part),
            }
            for column in schema.columns
        ],
    }


class _Writer:
    """A writer that lists each condition, lookup and list of keys once, in order of first use."""

    def __init__(self) -> None:
        self.arrays = bytearray()
        self.key_lists: list[list[int]] = []
        self.lookups: list[_Record] = []
        self.conditions: list[_Record] = []
        self._numbers: dict[Condition | Lookup | bytes, int] = {}

    def array(self, values: ArrayLike, dtype: str) -> list[int]:
        """Append an array, padded to 8 bytes. Return its byte offset and its count of items."""
        array = np.asarray(values, dtype)
        offset = len(self.arrays)
        self.arrays += array.tobytes() + bytes(-array.nbytes % 8)
        return [offset, array.size]

    def tree(self, tree: Tree) -> _Record:
        if isinstance(tree, TermTree):
            return self._term(tree)
        return {
            "splits": [
                [[self._condition(c) for c in split.conditions], split.branch_of]
                for split in tree.splits
            ],
            "children": self.array(tree.children, "<i4") if isinstance(tree, NodeTree) else None,
            "first_output": tree.first_output,
            "values": self.array(tree.values, "<f8"),
            "covers": self.array(tree.covers, "<f8"),
            "gains": self.array(tree.gains, "<f8"),
        }

    def _term(self, tree: TermTree) -> _Record:
        """Return a term as its table, from which its tree can be built again."""
        return {
            "axes": [self.axis(axis) for axis in tree.axes],
            "arity": tree.arity,
            "effects": self.array(tree.term.effects, "<f8"),
            "covers": self.array(tree.cell_covers, "<f8"),
            "n_rows": self.array(tree.facts.n_rows, "<i8"),
            "mean_targets": self.array(tree.facts.mean_targets, "<f8"),
        }

    def axis(self, axis: Bands) -> _Record:
        if isinstance(axis, NumberBands):
            return {
                "column": axis.column,
                "cuts": self.array(axis.cuts, "<f4"),
                "missing_band": axis.missing_band,
                "missing_side": axis.missing_side,
            }
        return {
            "column": axis.column,
            "keys": self.array(axis.keys, "<i8"),
            "band_of_key": self.array(axis.band_of_key, "<u2"),
            "unseen_band": axis.unseen_band,
            "n_ordered": axis.n_ordered,
        }

    def _condition(self, condition: Condition) -> int:
        if condition not in self._numbers:
            self._numbers[condition] = len(self.conditions)
            self.conditions.append(self._describe(condition))
        return self._numbers[condition]

    def _describe(self, condition: Condition) -> _Record:
        if isinstance(condition, Exceeds):
            return {
                "kind": "exceeds",
                "column": condition.column,
                "threshold": float(condition.threshold),
                "if_missing": condition.if_missing,
            }
        if isinstance(condition, IsIn):
            keys = self.array(condition.keys, "<i8")
            return {"kind": "is_in", "column": condition.column, "keys": keys}
        lookup = self._lookup(condition.lookup)
        return {"kind": "lookup_exceeds", "lookup": lookup, "threshold": condition.threshold}

    def _lookup(self, lookup: Lookup) -> int:
        if lookup not in self._numbers:
            self._numbers[lookup] = len(self.lookups)
            self.lookups.append(
                {
                    "name": lookup.name,
                    "categorical": lookup.projection.categorical,
                    "conditions": [self._describe(c) for c in lookup.projection.conditions],
                    "key_list": self._key_list(lookup),
                    "bins": self.array(lookup.bins, "<u2"),
                    "unseen_bin": lookup.unseen_bin,
                    "edges": self.array(lookup.edges, "<f8"),
                    "credit": lookup.credit,
                }
            )
        return self._numbers[lookup]

    def _key_list(self, lookup: Lookup) -> int:
        content = lookup.keys.tobytes()
        if content not in self._numbers:
            self._numbers[content] = len(self.key_lists)
            self.key_lists.append(self.array(lookup.keys, "<i8"))
        return self._numbers[content]
