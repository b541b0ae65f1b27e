"""Deciding whether one column holds numbers or categories, and reading it as either."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from ternplug.arrays import Numbers
from ternplug.data.codes import BOOLEANS, Spellings
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.labels import Labelled, label_column
from ternplug.data.table import Categories
from ternplug.data.tuning import (
    MAX_QUOTED_CHARACTERS,
    MAX_QUOTED_VALUES,
    MAX_STRAY_WORDS,
    NUMBERS_PER_STRAY_WORD,
)

# Markers are the values that the user counts as missing.
Markers = tuple[str | float, ...]

# "numerals" is text in which every value spells a number.
Kind = Literal["numbers", "categories", "numerals"]


_NUMBER_OBJECTS = {"boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"}
_TEXT_OBJECTS = {"bytes", "categorical", "string"}
_CELL_TYPES = (str, bytes, int, float, Decimal, np.integer, np.floating, np.bool_)
_TIME_TYPES = (date, time, timedelta, pd.Period, np.datetime64, np.timedelta64)
# Only a label that begins like a number, or is a boolean word, can have another spelling.
_MAY_BE_RESPELT = rf"^(-?\d|({'|'.join(BOOLEANS)})$)"


class RawColumn:
    """A column as the user gave it. It is labelled at most once, however it is then read.

    Error messages call the column `subject`.
    """

    def __init__(self, values: pd.Series, subject: str, markers: Markers = ()) -> None:
        self._values = values
        self._subject = subject
        self._markers = markers
        self._content = infer_dtype(values)
        self._labelled: Labelled | None = None
        self._has_markers = False

    @property
    def is_text(self) -> bool:
        return self._content in _TEXT_OBJECTS

    def kind(self) -> Kind:
        """Return how to read a column that the user has not listed as categorical."""
        if self._content == "categorical":
            return "categories"
        if self._content in _NUMBER_OBJECTS:
            # An empty column of objects is most likely text, in a fold that happens to have none.
            is_empty_text = self._values.dtype == object and self._values.isna().all()
            return "categories" if is_empty_text else "numbers"
        self._refuse_other_types()
        is_numeral = self.labelled().is_numeral()
        n_numbers = int(is_numeral.sum())
        n_words = len(is_numeral) - n_numbers
        if n_words == 0 and n_numbers > 0:
            # Markers explain why numbers came as text, unless the text is plainly a code.
            is_explained = self._has_markers or self._content not in _TEXT_OBJECTS
            is_code = self.labelled().has_leading_zeros()
            return "numbers" if is_explained and not is_code else "numerals"
        max_stray_words = max(MAX_STRAY_WORDS, n_numbers // NUMBERS_PER_STRAY_WORD)
        if n_words < n_numbers and n_words <= max_stray_words:
            raise ValueError(
                f"{self._subject} mixes numbers with {some_of(self.labelled().words())}; list "
                "such words in missing_values if they mean that, or the column in cat_features"
            )
        return "categories"

    def exact_numbers(self) -> NDArray[Any]:
        """Return the values in their own precision, with NaN where missing. Markers may remain."""
        values = self._values
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
            return values.to_numpy()
        if self._content in _NUMBER_OBJECTS:
            is_single = values.dtype.kind == "f" and values.dtype.itemsize == 4
            return values.to_numpy(np.float32 if is_single else np.float64, na_value=np.nan)
        self._refuse_other_types()
        if (words := self.labelled().words()) and BOOLEANS.keys() >= {*words}:
            self.respell(BOOLEANS)
        elif words:
            raise ValueError(f"{self._subject} must hold numbers, but holds {some_of(words)}")
        return self.labelled().numbers()

    def numbers(self) -> Numbers:
        """Return the values in float32, with NaN for missing values and for markers."""
        return to_float32(self.exact_numbers(), self._markers)

    def categories(self, key_function: str) -> Categories:
        codes, text = self.labelled()
        labels = (*text.to_pylist(), None)
        unsigned = codes.astype(np.uint32).clip(max=len(text))  # -1 wraps around to the largest.
        is_ordered = getattr(self._values.dtype, "ordered", False)
        order = np.arange(len(text)) if is_ordered else None
        return Categories(unsigned, labels, KEY_FUNCTIONS[key_function](labels), order)

    def other_spellings(self, known: Spellings) -> dict[str, Sequence[str]]:
        """Return the known labels that each code may mean, unless it can only mean itself."""
        text = self.labelled().labels
        is_number = self._content in _NUMBER_OBJECTS or self.integer_type() is not None
        candidates = text.filter(pc.match_substring_regex(text, _MAY_BE_RESPELT)).to_pylist()
        return {
            label: meant
            for label in candidates
            if (meant := known.meant_by(label, is_number=is_number))
        }

    def respell(self, spelling: Mapping[str, str]) -> None:
        """Replace the labels that `spelling` lists, and merge any that become equal."""
        codes, text = self.labelled()
        labels = [spelling.get(label, label) for label in text.to_pylist()]
        self._labelled = Labelled.merging(codes, pa.array(labels, text.type))

    def integer_type(self) -> str | None:
        """Return the name of a dtype for the categories, if they came as whole numbers."""
        values = self._values
        distinct = values.cat.categories if self._content == "categorical" else values
        if distinct.dtype.kind in "iu":
            return np.dtype(f"{distinct.dtype.kind}{distinct.dtype.itemsize}").name
        is_whole = infer_dtype(distinct) in _NUMBER_OBJECTS and self.labelled().are_integers()
        return "int64" if is_whole else None

    def labelled(self) -> Labelled:
        """Return the column as codes and labels, with the markers counted as missing."""
        if self._labelled is None:
            try:
                labelled = label_column(self._values)
            except UnicodeError as error:
                raise ValueError(f"{self._subject} holds broken text: {error}") from None
            except (TypeError, NotImplementedError):  # Lists and the like cannot be told apart.
                self._refuse_other_types()
                raise
            self._labelled = labelled.without(self._markers)
            self._has_markers = len(self._labelled.labels) < len(labelled.labels)
        return self._labelled

    def _refuse_other_types(self) -> None:
        if self._content in _TEXT_OBJECTS:
            return
        for value in self._values.dropna():
            if isinstance(value, _CELL_TYPES):
                continue
            if isinstance(value, complex | np.complexfloating):
                raise ValueError(f"Complex data not supported: {self._subject} holds {value}")
            if isinstance(value, _TIME_TYPES):
                raise ValueError(
                    f"{self._subject} holds dates or times, such as {value}, where numbers or "
                    "categories are expected"
                )
            raise TypeError(
                f"{self._subject} holds the {type(value).__name__} {some_of([value])}, but "
                "the argument must be made of strings and numbers"
            )


def read_markers(missing_values: Any) -> Markers:
    """Return the `missing_values` option as plain values. NaN and None are missing in any case."""
    if missing_values is None:
        return ()
    is_single = isinstance(missing_values, str) or not isinstance(missing_values, Iterable)
    markers = [missing_values] if is_single else list(missing_values)
    if isinstance(missing_values, Mapping) or not all(map(_is_marker, markers)):
        raise ValueError(f"missing_values must list text or numbers, not {missing_values!r}")
    plain = (marker.item() if isinstance(marker, np.generic) else marker for marker in markers)
    return tuple(marker for marker in plain if not pd.isna(marker))


def _is_marker(value: Any) -> bool:
    return isinstance(value, str | Real) or pd.isna(value) is True


def to_float32(values: NDArray[Any], markers: Markers, out: Numbers | None = None) -> Numbers:
    """Return a C-ordered copy with NaN for markers. As in the hosts, too large a value is inf."""
    numbers = np.empty(values.shape, np.float32) if out is None else out
    if values.dtype == np.float32 and not markers:  # Setting numpy's error state would take longer.
        numbers[...] = values
        return numbers
    with np.errstate(over="ignore"):
        numbers[...] = values
        for marker in markers:
            with suppress(ValueError):  # A word marks no number.
                numbers[values == float(marker)] = np.nan
    return numbers


def some_of(values: Sequence[Any], limit: int = MAX_QUOTED_VALUES) -> str:
    """Return the first few values, quoted for a message."""
    shown = ", ".join(repr(value)[:MAX_QUOTED_CHARACTERS] for value in values[:limit])
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"
