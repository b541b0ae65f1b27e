"""Labels: the one text that stands for a value, whatever type it came in.

They are what CatBoost hashes when it is given raw columns: an integer is its decimal digits and
True is "1". It refuses floats; here a whole one is an integer, so that 2 and 2.0 are one category.
"""

from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from ternplug.arrays import Floats, Mask

_NUMERAL = r"(?i)^\s*[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)\s*$"
_TEXT = pa.large_string()


class Labelled(NamedTuple):
    """A column as codes and distinct labels.

    Row `i` holds `labels[codes[i]]`, or a missing value if its code is -1.
    """

    codes: NDArray[np.integer]
    labels: pa.Array

    @classmethod
    def merging(cls, codes: NDArray[np.integer], labels: pa.Array) -> Self:
        """Build a column from labels that may repeat, and are null where a value is missing."""
        distinct = labels.dictionary_encode()
        recode = np.append(distinct.indices.fill_null(-1).to_numpy(), np.int32(-1))
        return cls(recode[codes], distinct.dictionary)

    def without(self, markers: Sequence[Any]) -> Self:
        """Return the column with the markers counted as missing."""
        if not markers:
            return self
        is_marker = pc.is_in(self.labels, pa.array(map(label_of, markers), _TEXT))
        return self.merging(self.codes, pc.if_else(is_marker, None, self.labels))

    def is_numeral(self) -> Mask:
        """Return whether each label spells a number."""
        return pc.match_substring_regex(self.labels, _NUMERAL).to_numpy(zero_copy_only=False)

    def are_integers(self) -> bool:
        """Return whether there are labels, and all spell integers that surely fit in 64 bits."""
        return bool(pc.all(pc.match_substring_regex(self.labels, r"^-?\d{1,18}$")).as_py())

    def has_leading_zeros(self) -> bool:
        """Return whether some label, like "007", would not survive as a number."""
        return bool(pc.any(pc.match_substring_regex(self.labels, r"^0\d")).as_py())

    def words(self) -> list[str]:
        """Return the labels that are in some row and spell no number."""
        is_used = np.bincount(self.codes + 1, minlength=len(self.labels) + 1)[1:] > 0
        return self.labels.filter(is_used & ~self.is_numeral()).to_pylist()

    def numbers(self) -> Floats:
        """Return each row's number, which is NaN for a missing value or a word."""
        numerals = pc.utf8_trim_whitespace(pc.if_else(self.is_numeral(), self.labels, None))
        numbers = numerals.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return np.append(numbers, np.nan)[self.codes]


def label_of(value: Any) -> str | None:
    """Return the label of one value, or None if it is missing."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, int | np.integer | np.bool_):
        return str(int(value))
    if pd.isna(value) is True:
        return None
    if not isinstance(value, float | np.floating | Decimal):
        return str(value)
    number = float(value)
    if number.is_integer():
        return str(int(value))
    # The float32 nearest to 0.1 is "0.1" too, even after it has been widened.
    is_single = abs(number) < 2**24 and float(np.float32(number)) == number
    return str(float(str(np.float32(number))) if is_single else number)


def label_column(values: pd.Series) -> Labelled:
    """Label a column, in the order of its category dtype or else in the order of its values."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return Labelled.merging(values.array.codes, _labels_of(values.dtype.categories))
    if infer_dtype(values) == "string":
        return _label_text(values)
    codes, distinct = pd.factorize(values, sort=values.dtype != object)
    if values.dtype == object:
        order = sorted(range(len(distinct)), key=lambda code: _sort_key(distinct[code]))
        codes, distinct = np.append(np.argsort(order), -1)[codes], distinct[order]
    return Labelled.merging(codes, _labels_of(distinct))


def _label_text(values: pd.Series) -> Labelled:
    text = pa.chunked_array(pa.array(values, _TEXT, from_pandas=True)).combine_chunks()
    encoded = text.cast(_TEXT).dictionary_encode()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    recode = np.full(len(order) + 1, -1)
    recode[order] = np.arange(len(order))
    return Labelled(
        recode[encoded.indices.fill_null(-1).to_numpy()], encoded.dictionary.take(order)
    )


def _sort_key(value: Any) -> tuple[bool, Any]:
    """Return a key that orders values of any types, with numbers first."""
    is_number = isinstance(value, Real | Decimal | np.bool_)
    return (False, value) if is_number else (True, str(value))


def _labels_of(distinct: pd.Index) -> pa.Array:
    """Return `label_of` each value. Text and whole numbers need no Python call for each."""
    if infer_dtype(distinct) == "string":
        return pa.chunked_array(pa.array(distinct, _TEXT)).combine_chunks().cast(_TEXT)
    if distinct.dtype.kind not in "iuf":
        return pa.array(map(label_of, distinct), _TEXT)
    numbers = distinct.to_numpy()
    if numbers.dtype.kind == "f":
        if not (np.abs(numbers) < 2.0**63).all() or (numbers % 1).any():
            return pa.array(map(label_of, numbers), _TEXT)
        numbers = numbers.astype(np.int64)
    return pa.array(numbers).cast(_TEXT)
