"""Reading a column's cells as numbers, dates or categories. What would be a guess is an error."""

import re
import shlex
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype

from ternplug.arrays import Floats, Mask
from ternplug.cli.dates import DATE_PATTERN, TIME_PATTERN, DateTexts, read_durations
from ternplug.cli.marks import checked_format, decimal_of
from ternplug.cli.numbers import NumberTexts, matches
from ternplug.cli.options import DateOrder
from ternplug.cli.sheets import Sheet
from ternplug.cli.tuning import MAX_LISTED_VALUES, MAX_QUOTED_CHARACTERS, NUMBERS_PER_STRAY_WORD
from ternplug.data.columns import Markers, some_of
from ternplug.data.dates import holds_dates
from ternplug.data.labels import Labelled, label_column
from ternplug.data.tuning import MAX_STRAY_WORDS
from ternplug.errors import warn
from ternplug.support.caching import cached_property

# A spreadsheet writes these, in one language or another, where a formula has failed.
_ERROR = r"#(n/a|n/d|nv|n/b|[¡¿]?(div/0|[a-z]{3,10})[!?])"
# Among numbers these words mean missing. Among words they are categories like any other.
_NOT_A_NUMBER = rf"(?i)^(na|n/a|<na>|nan|null|none|{_ERROR})$"
_LIKE_A_NUMBER = r"^[-+(\p{Sc} ]*\d[\d.,' ]*[%\p{Sc}) ]*$"
_BOOLEAN_DIGITS = {"true": "1", "false": "0"}
_LEADING_ZERO = r"^0\d+$"
_WHOLE_FLOAT = r"^(-?\d+)\.0$"


class Cells:
    """One column of a sheet. All the work is done on its distinct values, which are its labels.

    A label that is neither a number nor missing is called a word.
    """

    def __init__(self, sheet: Sheet, name: str, markers: Markers = ()) -> None:
        """`markers` mean missing, as the words of `--na` do."""
        values = sheet.cells[name]
        self.name, self._values, self._sheet, self._options = name, values, sheet, sheet.options
        self._markers = (*markers, *sheet.options.missing_words)
        self._is_typed = values.dtype.kind in "biuf" or infer_dtype(values) == "decimal"
        self._labelled: Labelled | None = None

    def is_categorical(self, remedy: str = "") -> bool:
        """Infer whether a column that the user has not listed holds categories.

        Words are categories, and so are digits with leading zeros. Numbers with a few words among
        them raise an error that ends with `remedy`.
        """
        if self._is_typed:
            return False
        if isinstance(self._values.dtype, pd.CategoricalDtype):
            return True
        is_number, is_word = self._numbers_and_words()
        if not is_word.any():
            return bool(
                self._matches(_LEADING_ZERO).any() or not (is_number.any() or self._is_empty())
            )
        counts, n_words = self._counts(), is_word.sum()
        has_few_words = n_words <= max(MAX_STRAY_WORDS, is_number.sum() // NUMBERS_PER_STRAY_WORD)
        has_more_numbers = n_words < is_number.sum() or counts @ is_word < counts @ is_number
        looks_numeric = 2 * counts @ (is_word & self._matches(_LIKE_A_NUMBER)) > counts @ is_word
        if (has_few_words and has_more_numbers) or (looks_numeric and is_number.any()):
            remedy = remedy or f"if it holds categories, use --cat {shlex.quote(self.name)}"
            raise ValueError(f"{self._error_message()}; {remedy}")
        return True

    def holds_dates(self) -> bool:
        """Return whether most cells hold dates, or all hold times of day."""
        if self._is_typed or self._are_typed_dates:
            return self._are_typed_dates
        if isinstance(self._values.dtype, pd.CategoricalDtype) or self._is_empty():
            return False
        counts = self._counts() * ~self._matches(_NOT_A_NUMBER)
        return bool(2 * counts @ self._matches(DATE_PATTERN) > counts.sum() or self._holds_times())

    def date_texts(self) -> DateTexts | None:
        """Return the labels as dates, unless the file has stored its values as such."""
        return None if self._is_typed or self._are_typed_dates else self._date_texts

    def dates(self, are_durations: bool | None = None) -> pd.Series:
        """Return the values as times or durations. Raise an error if any is neither."""
        if self._are_typed_dates:
            return self._values.reset_index(drop=True)
        codes, labels = self._text()
        try:
            if self._holds_times() if are_durations is None else are_durations:
                times = read_durations(labels)
            else:
                # If the order is not settled yet, that is another problem, and is reported apart.
                orders = self._date_texts.possible_orders() or [DateOrder.dmy]
                times = self._date_texts.instants(self._options.date_order or orders[0])
        except ValueError as error:
            raise ValueError(f"column {self.name!r} {error}") from None
        if (is_unread := times.isna() & ~self._matches(_NOT_A_NUMBER)).any():
            examples = some_of(labels.filter(is_unread).to_pylist(), MAX_LISTED_VALUES)
            row = self.first_row(np.append(is_unread, False)[codes])
            order = self._options.date_order
            raise ValueError(
                f"column {self.name!r} holds dates, but also {examples} (first in data row "
                f"{row:,}{f', read as --date-order {order}' if order else ''}): mend that or, if "
                "it means missing, list it in --na"
            )
        return pd.Series(times.take(codes, allow_fill=True, fill_value=pd.NaT))

    @cached_property
    def _are_typed_dates(self) -> bool:
        return holds_dates(self._values)

    @cached_property
    def _date_texts(self) -> DateTexts:
        return DateTexts(self._text().labels)

    def _holds_times(self) -> bool:
        is_time = self._matches(TIME_PATTERN)
        return bool(is_time.any() and (is_time | self._matches(_NOT_A_NUMBER)).all())

    def holds_words(self) -> bool:
        """Return whether the column is text and not all numbers, without refusing any mixture."""
        if isinstance(self._values.dtype, pd.CategoricalDtype):
            return True
        return pd.api.types.is_string_dtype(self._values) and not self.is_all_numbers()

    def is_all_numbers(self) -> bool:
        return self._is_typed or not self._numbers_and_words()[1].any()

    def numbers(self) -> Floats:
        """Return the values, with NaN for the missing ones. Raise an error if any is a word."""
        if self._is_typed:
            numbers = self._values.to_numpy(np.float64, na_value=np.nan)
        elif self.is_all_numbers():
            numbers = self._read_numbers()
        else:
            raise ValueError(self._error_message())
        marked = label_column(pd.Series(self._markers, dtype=object)).numbers()
        return np.where(np.isin(numbers, marked), np.nan, numbers)

    def categories(self, known: Sequence[str] = ()) -> pd.Categorical:
        """Return the labels as they are written, but spell the `known` ones as the model does."""
        codes, text = self._text()
        labels = text.to_pylist()
        if self._matches(_WHOLE_FLOAT).all():  # A missing value can turn whole ids into floats.
            labels = list(map(_canonical, labels))
        spelling = {_canonical(label): label for label in known} | {label: label for label in known}
        labels = [spelling.get(label) or spelling.get(_canonical(label), label) for label in labels]
        is_error = self._matches(f"(?i)^{_ERROR}$") & ~pd.Index(labels).isin(known)
        codes, text = Labelled.merging(codes, pa.array(labels, text.type, mask=is_error))
        self._warn_of_lookalikes(labels, known)
        is_ordered = getattr(self._values.dtype, "ordered", False)
        return pd.Categorical.from_codes(
            codes, pd.Index(text.to_pylist(), dtype=object), is_ordered
        )

    def _warn_of_lookalikes(self, labels: Sequence[str], known: Sequence[str]) -> None:
        """Warn once of labels that look the same. They stay apart, as they would in a host."""
        first_of = {_folded(label): label for label in known}
        for label in sorted(set(labels).difference(known)):
            if (lookalike := first_of.setdefault(_folded(label), label)) != label:
                warn(
                    f"in column {self.name!r}, labels such as {lookalike!r} and {label!r} look "
                    "alike but are different categories"
                )
                return

    def first_row(self, mask: Mask) -> int:
        """Return the number in the file of the first data row that the mask selects."""
        return int(self._values.index[mask.argmax()])

    def _text(self) -> Labelled:
        """Return the rows' codes and the trimmed labels. Blanks and markers count as missing."""
        if self._labelled is None:
            try:
                codes, labels = label_column(self._values)
            except (TypeError, NotImplementedError):
                raise ValueError(
                    f"column {self.name!r} holds lists or records; --drop it"
                ) from None
            trimmed = Labelled.merging(codes, pc.utf8_trim_whitespace(labels))
            self._labelled = trimmed.without(("", *self._markers))
        return self._labelled

    def _is_empty(self) -> bool:
        return len(self._text().labels) == 0

    def _counts(self) -> Floats:
        """Return the number of rows with each label."""
        codes, labels = self._text()
        return np.bincount(codes + 1, minlength=len(labels) + 1)[1:].astype(np.float64)

    def _matches(self, pattern: str) -> Mask:
        """Return a mask of the labels that match a regular expression."""
        return matches(self._text().labels, pattern)

    @cached_property
    def _number_texts(self) -> NumberTexts:
        labels = self._text().labels
        if self._matches(f"(?i)^(true|false)$|{_NOT_A_NUMBER}").all():
            labels = pa.array([_canonical(label) for label in labels.to_pylist()], labels.type)
        return NumberTexts(labels, self._options.decimal, self._options.thousands)

    @cached_property
    def _likeliest_decimal(self) -> str:
        """The decimal mark under which most labels are numbers. It may not be the only one."""
        texts = self._number_texts
        if given := self._options.given_decimal:
            return given
        return (
            "." if texts.is_number(".").all() else max(".,", key=lambda x: texts.is_number(x).sum())
        )

    def _read_numbers(self) -> Floats:
        """Return the rows' values, and note in the sheet how they are written."""
        (codes, labels), texts = self._text(), self._number_texts
        decimal = decimal_of(self._sheet, self.name, texts, labels)
        values = np.where(self._matches(_NOT_A_NUMBER), np.nan, texts.values(decimal))
        numbers = np.append(values, np.nan)[codes]
        # A column of whole numbers says nothing of the mark.
        shown = decimal if self._matches("[.,]").any() else ""
        units = texts.units[np.abs(values) > 0]
        self._sheet.formats[self.name] = checked_format(
            self._sheet, self.name, shown, units, numbers
        )
        return numbers

    def _numbers_and_words(self) -> tuple[Mask, Mask]:
        """Return a mask of the labels that are numbers, and one of those that are words."""
        is_numeral = self._number_texts.is_number(self._likeliest_decimal)
        is_missing = self._matches(_NOT_A_NUMBER)
        return is_numeral & ~is_missing, ~is_numeral & ~is_missing

    def _error_message(self) -> str:
        """Explain why the column cannot be read as numbers, and what the user can do."""
        codes, labels = self._text()
        is_number, is_word = self._numbers_and_words()
        words = labels.filter(is_word).to_pylist()
        finding = "words where numbers are expected"
        remedy = f"if they mean missing, use --na {shlex.quote(words[0][:MAX_QUOTED_CHARACTERS])}"
        if self._matches(_LIKE_A_NUMBER)[is_word].all():
            finding = f"numbers that do not fit the decimal mark {self._likeliest_decimal!r}"
            remedy = "mend them, or give the marks with --decimal and --thousands"
        elif not is_number.any() and len(words) > 1:  # Such words are values, and not gaps.
            remedy = "write them as numbers, such as 1 and 0 for yes and no"
        row = self.first_row(np.append(is_word, False)[codes])
        examples = some_of(words, MAX_LISTED_VALUES)
        return (
            f"column {self.name!r} holds {finding} ({examples}, first in data row {row:,}): "
            f"{remedy}"
        )


def _folded(label: str) -> str:
    """Return a label without differences of case, Unicode form or final full stops."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def _canonical(label: str) -> str:
    """Return the label that the same value would have in a data frame, in one Unicode form."""
    label = unicodedata.normalize("NFC", label.strip())
    return _BOOLEAN_DIGITS.get(label.lower()) or re.sub(_WHOLE_FLOAT, r"\1", label)
