"""Turning the description and the arrays of a model file into an ensemble.

Kernels check no bounds, so every index and length is checked here.
"""

import math
import reprlib
from collections.abc import Sequence
from typing import Any, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Keys
from ternplug.data.date_parts import DatePart, PartName, Unit
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.notation import Notation
from ternplug.data.schema import Column, Schema
from ternplug.model.bands import Bands, CategoryBands, MissingSide, NumberBands
from ternplug.model.conditions import (
    Condition,
    Exceeds,
    IsIn,
    Lookup,
    LookupExceeds,
    Projection,
    Split,
)
from ternplug.model.ensemble import Ensemble, Link
from ternplug.model.profiles import Profile
from ternplug.model.terms import CellFacts, Term, TermTree
from ternplug.model.trees import NodeTree, ObliviousTree, Tree

_Value = TypeVar("_Value")

_N_BINS = 1 << 16  # A lookup's bins are uint16.
_INTEGER_TYPES = (None, *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))


def read_ensemble(model: Any, arrays: bytes) -> Ensemble:
    """Return the ensemble that a model file describes.

    Invalid data raises `ValueError`, or `KeyError` or `TypeError` if it has the wrong structure.
    """
    schema = _schema(model["schema"])
    reader = _Reader(schema, arrays)
    bias = reader.finite(model["bias"], "the bias")
    _require(len(bias) > 0, "it has no outputs")
    key_lists = [reader.keys(span) for span in model["key_lists"]]
    lookups = [reader.lookup(record, key_lists) for record in model["lookups"]]
    conditions = [reader.condition(record, lookups) for record in model["conditions"]]
    trees = tuple(reader.tree(record, conditions, len(bias)) for record in model["trees"])
    trees_per_stage = _typed(model["trees_per_stage"], int)
    _require(trees_per_stage > 0 and not len(trees) % trees_per_stage, "a stage is incomplete")
    link: Link = _one_of(model["link"], get_args(Link), "link")
    _require(link != "normal" or len(bias) == 2, "a mean and a variance need two outputs")
    quantiles = tuple(map(_share, _typed(model["quantiles"], list)))
    _require(len(quantiles) in (0, len(bias)), "the quantiles do not match the outputs")
    return Ensemble(
        schema=schema,
        trees=trees,
        bias=bias,
        link=link,
        host=_typed(model["host"], str),
        host_settings=_typed(model["host_settings"], dict),
        classes=None if model["classes"] is None else _classes(model["classes"], len(bias)),
        trees_per_stage=trees_per_stage,
        class_threshold=_share(model["class_threshold"]),
        quantiles=quantiles,
        has_offset=_optional(model["has_offset"], bool),
        offset_column=_optional(model["offset_column"], str),
        profiles=tuple(map(reader.profile, model["profiles"])),
    )


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _typed(value: Any, kind: type[_Value]) -> _Value:
    if type(value) is not kind:
        raise ValueError(f"{reprlib.repr(value)} is not of type {kind.__name__}")
    return value


def _optional(value: Any, kind: type[_Value]) -> _Value | None:
    return None if value is None else _typed(value, kind)


def _one_of(value: Any, options: Sequence[_Value], what: str) -> _Value:
    _require(value in options, f"the {what} {reprlib.repr(value)} is unknown")
    return value


def _index(value: Any, count: int, what: str) -> int:
    _require(0 <= _typed(value, int) < count, f"{what} {value} is out of range")
    return value


def _item(items: Sequence[_Value], index: Any, what: str) -> _Value:
    return items[_index(index, len(items), what)]


def _schema(record: Any) -> Schema:
    columns = tuple(
        Column(
            name=_typed(column["name"], str),
            is_categorical=_typed(column["is_categorical"], bool),
            had_missing=_typed(column["had_missing"], bool),
            labels=_labels(column["labels"]),
            integer_type=_one_of(column["integer_type"], _INTEGER_TYPES, "integer type"),
            unused_labels=_labels(column["unused_labels"]),
            unseen_share=None if column["unseen_share"] is None else _share(column["unseen_share"]),
            lacks_zeros=_typed(column["lacks_zeros"], bool),
            is_ignored=_typed(column["is_ignored"], bool),
            unseen_basis=_index(column["unseen_basis"], 2**63, "count of rows"),
            date_part=_date_part(column["date_part"], position),
        )
        for position, column in enumerate(record["columns"])
    )
    for part in (column.date_part for column in columns if column.date_part):
        first = columns[part.source].date_part
        is_alike = first is not None and (first.source, first.zone) == (part.source, part.zone)
        _require(is_alike, "a part of a date has no date")
    _require(len({column.name for column in columns}) == len(columns), "column names repeat")
    return Schema(
        columns=columns,
        key_function=_one_of(record["key_function"], list(KEY_FUNCTIONS), "key function"),
        is_named=_typed(record["is_named"], bool),
        missing_values=tuple(_scalars(record["missing_values"])),
        reads_as_host=_typed(record["reads_as_host"], bool),
        zero_is_missing=_typed(record["zero_is_missing"], bool),
        notation=Notation.from_json(dict(record["notation"])),
    )


def _date_part(record: Any, position: int) -> DatePart | None:
    if record is None:
        return None
    return DatePart(
        name=_one_of(record["name"], get_args(PartName), "part of a date"),
        source=_index(record["source"], position + 1, "column"),
        zone=_optional(record["zone"], str),
        origin=_index(_typed(record["origin"], int) + 2**62, 2**63, "origin") - 2**62,
        unit=_one_of(record["unit"], get_args(Unit), "unit of time"),
    )


def _labels(values: Any) -> tuple[str, ...]:
    return tuple(_typed(label, str) for label in _typed(values, list))


def _share(value: Any) -> float:
    _require(0 <= _typed(value, float) <= 1, "a share is outside 0 to 1")
    return value


def _scalars(values: Any) -> list[Any]:
    is_flat = all(isinstance(value, str | int | float) for value in _typed(values, list))
    _require(is_flat, f"{reprlib.repr(values)} is not a list of text and numbers")
    return values


def _classes(record: Any, n_outputs: int) -> NDArray[Any]:
    dtype = np.dtype(_typed(record["type"], str))
    _require(dtype.kind in "biufOU" and dtype.itemsize <= 8, f"class labels are of type {dtype}")
    labels = _scalars(record["labels"])
    _require(len(labels) == max(n_outputs, 2), "the classes do not match the outputs")
    return np.array(labels, dtype)


def _check_children(children: NDArray[np.int32], splits: Sequence[Split], n_leaves: int) -> None:
    """Require each leaf, and each split but the root, to hang on one branch of an earlier split."""
    is_branch = np.arange(3) < np.array([split.n_branches for split in splits])[:, None]
    parents, targets = np.nonzero(is_branch)[0], children[is_branch]
    expected = np.r_[-n_leaves:0, 1 : len(splits)] if splits else []
    _require(
        np.array_equal(np.sort(targets), expected)
        and np.all((targets < 0) | (targets > parents))
        and not children[~is_branch].any(),
        "a tree's children do not form a tree",
    )


class _Reader:
    """A reader of a file's records, which checks each against the schema and the arrays."""

    def __init__(self, schema: Schema, arrays: bytes) -> None:
        self._schema = schema
        self._arrays = arrays
        self._unread_bytes = len(arrays)

    def array(self, span: Any, dtype: str) -> NDArray[Any]:
        """Return a copy of the array at `span`, which is a byte offset and a count of items."""
        offset, count = (_typed(number, int) for number in span)
        stored = np.dtype(dtype)
        n_bytes = count * stored.itemsize
        _require(0 <= offset <= offset + n_bytes <= len(self._arrays), "an array is out of range")
        # Otherwise a small file could name the same bytes until memory ran out.
        self._unread_bytes -= n_bytes
        _require(self._unread_bytes >= 0, "arrays overlap")
        return np.frombuffer(self._arrays, stored, count, offset).astype(stored.type)

    def finite(self, span: Any, what: str) -> Floats:
        values = self.array(span, "<f8")
        _require(np.isfinite(values).all(), f"{what} is not finite")
        return values

    def keys(self, span: Any) -> Keys:
        keys = self.array(span, "<i8")
        _require(np.all(keys[:-1] <= keys[1:]), "keys are not in ascending order")
        return keys

    def lookup(self, record: Any, key_lists: Sequence[Keys]) -> Lookup:
        columns = tuple(self._column(c, is_categorical=True) for c in record["categorical"])
        _require(columns, "a lookup has no categorical column")
        keys = _item(key_lists, record["key_list"], "key list")
        bins = self.array(record["bins"], "<u2")
        _require(len(bins) == len(keys), "a lookup's bins do not match its keys")
        credit = tuple(map(_share, _typed(record["credit"], list)))
        _require(len(credit) in (0, len(columns)), "a lookup's credit does not match its columns")
        return Lookup(
            projection=Projection(columns, tuple(map(self._on_column, record["conditions"]))),
            keys=keys,
            bins=bins,
            unseen_bin=_index(record["unseen_bin"], _N_BINS, "bin"),
            name=_typed(record["name"], str),
            edges=self.array(record["edges"], "<f8"),
            credit=credit,
        )

    def condition(self, record: Any, lookups: Sequence[Lookup]) -> Condition:
        if record["kind"] != "lookup_exceeds":
            return self._on_column(record)
        lookup = _item(lookups, record["lookup"], "lookup")
        return LookupExceeds(lookup, _index(record["threshold"], len(lookup.edges), "bin"))

    def tree(self, record: Any, conditions: Sequence[Condition], n_outputs: int) -> Tree:
        if "axes" in record:
            _require(n_outputs == 1, "a term serves one output")
            return self._term(record)
        splits = tuple(self._split(split, conditions) for split in record["splits"])
        covers = self.finite(record["covers"], "a cover")
        values = self.finite(record["values"], "a leaf value")
        gains = self.array(record["gains"], "<f8")
        _require(len(gains) == len(splits), "a tree's gains do not match its splits")

        is_oblivious = record["children"] is None
        if is_oblivious:
            # Each level at least doubles the leaves, so a longer product need not be worked out.
            n_leaves = math.prod(split.n_branches for split in splits[:64])
        else:
            n_leaves = 1 + sum(split.n_branches - 1 for split in splits)
        width, remainder = divmod(len(values), n_leaves)
        _require(
            len(covers) == n_leaves and width and not remainder,
            "a tree's leaves do not match its splits",
        )
        first_output = _index(record["first_output"], n_outputs - width + 1, "output")

        values = values.reshape(-1, width)
        if is_oblivious:
            return ObliviousTree(splits, values, covers, gains, first_output)
        children = self.array(record["children"], "<i4").reshape(len(splits), 3)
        _check_children(children, splits, n_leaves)
        return NodeTree(splits, values, covers, gains, first_output, children=children)

    def profile(self, record: Any) -> Profile:
        profile = Profile(self._axis(record["bands"]), self.array(record["n_rows"], "<i8"))
        _require(len(profile.n_rows) == profile.bands.n_bands, "a profile does not match its bands")
        return profile

    def _term(self, record: Any) -> TermTree:
        _require(len(record["axes"]) <= 2, "a term has more than two columns")
        axes = tuple(map(self._axis, record["axes"]))
        shape = [axis.n_bands for axis in axes]
        effects, covers = (self.finite(record[name], name) for name in ("effects", "covers"))
        facts = CellFacts(
            self.array(record["n_rows"], "<i8"), self.array(record["mean_targets"], "<f8")
        )
        sizes = {len(each) for each in (effects, covers, *facts)}
        _require(sizes == {math.prod(shape)}, "a term's cells do not match its bands")
        arity = _one_of(record["arity"], (2, 3), "arity")
        return TermTree.of(Term(axes, effects.reshape(shape)), facts, covers, arity)

    def _axis(self, record: Any) -> Bands:
        if "cuts" in record:
            cuts = self.array(record["cuts"], "<f4")
            _require(np.isfinite(cuts).all() and np.all(cuts[:-1] < cuts[1:]), "cuts do not ascend")
            return NumberBands(
                column=self._column(record["column"], is_categorical=False),
                cuts=cuts,
                missing_band=_index(record["missing_band"], len(cuts) + 2, "band"),
                missing_side=_one_of(record["missing_side"], get_args(MissingSide), "side"),
            )
        keys, bands = self.keys(record["keys"]), self.array(record["band_of_key"], "<u2")
        _require(len(keys) == len(bands), "a term's bands do not match its keys")
        return CategoryBands(
            column=self._column(record["column"], is_categorical=True),
            keys=keys,
            band_of_key=bands.astype(np.int64),
            unseen_band=_index(record["unseen_band"], _N_BINS, "band"),
            n_ordered=_index(record["n_ordered"], _N_BINS, "band"),
        )

    def _split(self, record: Any, conditions: Sequence[Condition]) -> Split:
        indices, branch_of = record
        _require(
            len(indices) in (1, 2) and len(branch_of) == 2 ** len(indices),
            "a split needs one condition and two outcomes, or two and four",
        )
        return Split(
            tuple(_item(conditions, index, "condition") for index in indices),
            tuple(_index(branch, len(indices) + 1, "branch") for branch in branch_of),
        )

    def _on_column(self, record: Any) -> Exceeds | IsIn:
        if _one_of(record["kind"], ("exceeds", "is_in"), "kind of condition") == "is_in":
            column = self._column(record["column"], is_categorical=True)
            return IsIn(column, tuple(self.keys(record["keys"]).tolist()))
        threshold = _typed(record["threshold"], float)
        _require(not math.isnan(threshold), "a threshold is NaN")
        column = self._column(record["column"], is_categorical=False)
        return Exceeds(column, threshold, _typed(record["if_missing"], bool))

    def _column(self, index: Any, *, is_categorical: bool) -> int:
        column = _item(self._schema.columns, index, "column")
        _require(column.is_categorical == is_categorical, f"column {index} is of the wrong kind")
        return index
