"""Columns as an XGBoost model names them, and categories as it codes them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ternplug.arrays import Keys
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.names import unused_text
from ternplug.data.schema import Column, Schema
from ternplug.data.table import Categories, Table
from ternplug.model.markers import INTEGER, labels_among, labels_in
from ternplug_xgboost.internals import Document
from ternplug_xgboost.tuning import MAX_CHEAP_CATEGORY_CODE

UNSEEN = "(unseen)"

MAX_CODE = 1 << 24  # XGBoost holds the codes of categories in float32.

# Every supported version can save these integer types. The format has a number for each.
_TYPE_NUMBERS = {"int8": 9, "uint8": 10, "int16": 11, "int32": 13, "int64": 15}
# XGBoost compares names as signed bytes. With the top bit flipped, Python orders them alike.
_FLIP_SIGN = bytes(byte ^ 0x80 for byte in range(256))


@dataclass(frozen=True, eq=False)
class Codebook:
    """The categories that an exported model knows by name: the column's own, then "unseen".

    The markers of missing values count among the column's own, with the key of a missing value.

    XGBoost 3.2 garbles a name from pandas unless it is ASCII. Such a category has a second code,
    under an escaped name, and `native_input` uses that one.
    """

    # A category's code is its position in `names` and in `keys`.
    names: Sequence[str]
    keys: Keys
    unseen_code: int
    integer_type: str | None
    # If each category's code is its own value, an array of numbers can be scored as it is. Any
    # code may then turn up, and XGBoost sends those that it does not know to the left.
    is_by_value: bool

    @classmethod
    def of(cls, schema: Schema, column: int, used_keys: Keys) -> Self:
        """Return the codebook of one categorical column.

        `used_keys` are the keys that the trees single out. They get the lowest codes if the column
        has more categories than there are cheap codes.
        """
        key_of = KEY_FUNCTIONS[schema.key_function]
        labels = known_labels(schema.columns[column], schema)
        unseen, integer_type = _unseen_name(labels, schema.columns[column].integer_type)
        escaped = _escaped_names(labels)
        is_by_value = integer_type is not None and _are_codes(labels, schema.is_named)
        if is_by_value:
            labels = [str(code) for code in range(int(unseen))]
        elif len(labels) > MAX_CHEAP_CATEGORY_CODE:
            order = np.argsort(~np.isin(key_of(labels), used_keys), kind="stable")
            labels = [labels[code] for code in order.tolist()]
        names = [*labels, unseen, *escaped.values()]
        markers = labels_among(schema.missing_values)
        keys = key_of([None if name in markers else name for name in (*labels, unseen, *escaped)])
        return cls(
            names=names,
            keys=keys,
            unseen_code=len(labels),
            integer_type=integer_type,
            is_by_value=is_by_value,
        )

    def encoding(self) -> tuple[Document, NDArray[np.intp]]:
        """Return the names in the model's format, and the order in which XGBoost bisects them."""
        if self.integer_type is not None:
            values = _integers(self.names, self.integer_type)
            return {"type": _TYPE_NUMBERS[self.integer_type], "values": values}, values.argsort()
        encoded = [name.encode() for name in self.names]
        signed = np.array([name.translate(_FLIP_SIGN) for name in encoded], object)
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
        text = np.frombuffer(b"".join(encoded), np.int8)
        return {"offsets": offsets, "values": text}, signed.argsort()


def known_labels(column: Column, schema: Schema) -> list[str]:
    """Return a column's labels, and then the markers that it can hold and that can have a code."""
    left_out = markers_without_code(column, schema)
    markers = [each for each in labels_in(column, schema.missing_values) if each not in left_out]
    return list(dict.fromkeys([*column.labels, *markers]))


def markers_without_code(column: Column, schema: Schema) -> list[str]:
    """Return the markers of missing values that a column of integer categories cannot code.

    A marker must fit the column's type, and leave a larger integer free for "unseen". In an array a
    category is its own code, so there a marker must also be a cheap code.
    """
    markers = labels_in(column, schema.missing_values)
    if not markers:
        return []
    _, integer_type = _unseen_name(column.labels, column.integer_type)
    if not integer_type:
        return []
    limits = np.iinfo(integer_type)
    lowest, end = limits.min, limits.max
    if not schema.is_named and _are_codes(column.labels, is_named=False):
        lowest, end = 0, min(MAX_CHEAP_CATEGORY_CODE, limits.max)
    return [label for label in markers if not lowest <= int(label) < end]


def feature_names(schema: Schema, renamed: Mapping[str, str] | None = None) -> list[str]:
    """Return the columns' names, with an underscore for each character that XGBoost forbids.

    `renamed` maps our name for a column to XGBoost's, where the two differ.
    """
    names = [column.name for column in schema.columns]
    taken, renamed = set(names), renamed or {}
    for index, name in enumerate(names):
        if (allowed := re.sub(r"[\[\]<]", "_", renamed.get(name, name))) != name:
            names[index] = unused_text(allowed, taken)
            taken.add(names[index])
    return names


def native_input(table: Table, *, declares_unseen: bool = False) -> Any:
    """Return the table as a frame, or as an array of unnamed numbers, for any call of XGBoost's.

    XGBoost refuses a category that its model lacks even if no row has it, so the unseen one is
    listed only where it is needed, or with `declares_unseen` for a model yet to be trained.
    """
    schema, largest = table.schema, np.finfo(np.float32).max
    columns = [
        _categorical(values, column, schema, declares_unseen)
        if isinstance(values, Categories)
        else values.clip(-largest, largest)  # A DMatrix refuses infinity.
        for column, values in zip(schema.columns, table.dense_columns(), strict=True)
    ]
    if not (schema.is_named or schema.has_categories):
        return np.column_stack(columns)
    names = feature_names(schema) if schema.is_named else range(len(columns))
    return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)


def _categorical(
    values: Categories, column: Column, schema: Schema, declares_unseen: bool
) -> pd.Categorical:
    """Return a column under its categories' exported names, with "unseen" for all others."""
    if column not in _VOCABULARIES:
        _VOCABULARIES[column] = _Vocabulary.of(column, schema)
    keys, known, with_unseen = _VOCABULARIES[column]
    code_of = keys.get_indexer(values.keys)
    code_of[code_of < 0] = len(keys)
    code_of[values.keys == values.missing_key] = -1
    codes = code_of[values.codes]
    lists_unseen = declares_unseen or not len(keys) or (codes == len(keys)).any()
    return pd.Categorical.from_codes(codes, dtype=with_unseen if lists_unseen else known)


class _Vocabulary(NamedTuple):
    """A column's keys, and the dtype of their names without and with the unseen one."""

    keys: pd.Index
    known: pd.CategoricalDtype
    with_unseen: pd.CategoricalDtype

    @classmethod
    def of(cls, column: Column, schema: Schema) -> Self:
        labels = known_labels(column, schema)
        unseen, integer_type = _unseen_name(labels, column.integer_type)
        escaped = _escaped_names(labels)
        texts = [*(escaped.get(label, label) for label in labels), unseen]
        names = pd.Index(_integers(texts, integer_type) if integer_type else texts)
        keys = pd.Index(KEY_FUNCTIONS[schema.key_function](labels))
        return cls(keys, pd.CategoricalDtype(names[:-1]), pd.CategoricalDtype(names))


# A vocabulary is kept while its model lives, so that preparing a few rows costs little however
# many categories there are.
_VOCABULARIES: WeakKeyDictionary[Column, _Vocabulary] = WeakKeyDictionary()


def _unseen_name(labels: Sequence[str], given_type: str | None) -> tuple[str, str | None]:
    """Return the name for unseen categories, and an integer type that holds all names, if any."""
    if given_type is not None and all(map(INTEGER.fullmatch, labels)):
        values = [int(label) for label in labels] or [-1]
        for name in (given_type, "int64"):
            limits = np.iinfo(name)
            if name in _TYPE_NUMBERS and limits.min <= min(values) and max(values) < limits.max:
                return str(max(values) + 1), name
    return unused_text(UNSEEN, labels), None


def _integers(names: Sequence[str], integer_type: str) -> NDArray[Any]:
    return np.array([int(name) for name in names], integer_type)


def _are_codes(labels: Sequence[str], is_named: bool) -> bool:
    """Return whether these integer labels can serve as their own codes.

    Labels with gaps waste codes, which pays only if the model must score arrays.
    """
    values = [int(label) for label in labels]
    if min(values, default=-1) < 0:
        return False
    has_gaps = max(values) >= len(values)
    if has_gaps:
        return not is_named and max(values) < MAX_CHEAP_CATEGORY_CODE
    return max(values) < MAX_CODE - 1


def _escaped_names(labels: Sequence[str]) -> dict[str, str]:
    """Return an unused ASCII name for each label that XGBoost 3.2 would garble."""
    awkward = [label for label in labels if not label.isascii() or "\0" in label]
    taken = set(labels) if awkward else set()
    return {label: unused_text(label.encode("unicode_escape").decode(), taken) for label in awkward}
