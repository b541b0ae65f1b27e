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
from ternplug.cli.options import FileOptions
from ternplug.cli.tuning import MAX_LISTED_VALUES, MAX_QUOTED_CHARACTERS, NUMBERS_PER_STRAY_WORD
from ternplug.data.columns import Markers, some_of
from ternplug.data.dates import holds_dates
from ternplug.data.labels import Labelled, label_column
from ternplug.data.tuning import MAX_STRAY_WORDS
from ternplug.errors import warn
from ternplug.support.caching import cached_property

# Among numbers these words mean missing. Among words they are categories like any other.
_NOT_A_NUMBER = r"(?i)^(na|n/a|#n/a|<na>|nan|null|none)$"
_BOOLEAN_DIGITS = {"true": "1", "false": "0"}
_LEADING_ZERO = r"^0\d+$"
_WHOLE_FLOAT = r"^(-?\d+)\.0$"

# Text in these notations is meant as a number. Each entry has a pattern, a finding and a
# remedy for the error message. The most specific comes first, since the first wins a tie.
_UNREAD_NOTATIONS = (
    (
        r"^[+-]?(\d+|[1-9]\d{0,2},\d{3})$",
        "holds numbers with commas",
        "use --decimal , or --thousands , whichever they are",
    ),
    (r"^[+-]?\d*,?\d+([eE][+-]?\d+)?$", "holds numbers with decimal commas", "use --decimal ,"),
    (
        r"^[+-]?\d[\d.,'’ \x{a0}\x{202f}]*$",  # noqa: RUF001
        "holds numbers in another notation",
        "give their marks with --decimal and --thousands",
    ),
    (
        r"^['(]?[+−–-]?\p{Sc}?\s?-?\d[\d.,' \x{a0}\x{202f}]*[%\p{Sc})-]?$",
        "holds numbers with signs or units",
        "save them as plain numbers",
    ),
)


class Cells:
    """One column of a sheet. All the work is done on its distinct values, which are its labels.

    A label that is neither a number nor missing is called a word.
    """

    def __init__(self, values: pd.Series, options: FileOptions, markers: Markers) -> None:
        self.name, self._values, self._options = str(values.name), values, options
        self._markers = markers
        self._is_typed = values.dtype.kind in "biuf" or infer_dtype(values) == "decimal"
        self._labelled: Labelled | None = None

    def is_categorical(self, remedy: str = "") -> bool:
        """Infer whether a column that the user has not listed holds categories.

        Words are categories, and so are digits with leading zeros. Numbers with a few words among
        them, and numbers in another notation, raise an error that ends with `remedy`.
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
        if (has_few_words and has_more_numbers) or self._likeliest_notation(is_word):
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
                times = self._date_texts.instants(self._options.date_order)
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
            numbers = self._as_numerals().numbers()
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
        codes, text = Labelled.merging(codes, pa.array(labels, text.type))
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
        return pc.match_substring_regex(self._text().labels, pattern).to_numpy(zero_copy_only=False)

    def _as_numerals(self) -> Labelled:
        """Return the codes and the labels, with numbers spelled as Python spells them."""
        codes, labels = self._text()
        options = self._options
        labels = pc.replace_substring(labels, "−", "-")
        if options.thousands:
            mark = r"[ \x{a0}\x{202f}]" if options.thousands == " " else _escaped(options.thousands)
            decimals = rf"({_escaped(options.decimal_mark)}\d*)?"
            grouped = rf"^[+-]?[1-9]\d{{0,2}}({mark}\d{{3}})+{decimals}$"
            bare = pc.replace_substring_regex(labels, mark, "")
            labels = pc.if_else(self._matches(grouped), bare, labels)
        if options.decimal_mark != ".":
            # A point is then no decimal mark, and must not pass for one.
            labels = pc.replace_substring(labels, ".", "?")
            labels = pc.replace_substring(labels, options.decimal_mark, ".")
        if self._matches(f"(?i)^(true|false)$|{_NOT_A_NUMBER}").all():
            labels = pa.array([_canonical(label) for label in labels.to_pylist()], labels.type)
        return Labelled(codes, labels)

    def _numbers_and_words(self) -> tuple[Mask, Mask]:
        """Return a mask of the labels that are numbers, and one of those that are words."""
        is_numeral, is_missing = self._as_numerals().is_numeral(), self._matches(_NOT_A_NUMBER)
        return is_numeral & ~is_missing, ~is_numeral & ~is_missing

    def _likeliest_notation(self, is_word: Mask) -> tuple[Mask, str, str] | None:
        """Find the notation that explains the most rows with words, if it explains over half.

        Return a mask of the labels that it explains, its finding and its remedy.
        """
        counts = self._counts() * is_word
        pattern, finding, remedy = max(
            _UNREAD_NOTATIONS, key=lambda notation: counts @ self._matches(notation[0])
        )
        explained = self._matches(pattern) & is_word
        if 2 * counts @ explained <= counts.sum():
            return None
        return explained, finding, remedy.format(name=shlex.quote(self.name))

    def _error_message(self) -> str:
        """Explain why the column cannot be read as numbers, and what the user can do."""
        codes, labels = self._text()
        is_number, is_word = self._numbers_and_words()
        word = shlex.quote(labels[int(is_word.argmax())].as_py()[:MAX_QUOTED_CHARACTERS])
        # If the column has several words and no number, the words are values and not gaps.
        are_labels = not is_number.any() and is_word.sum() > 1
        is_offending, finding, remedy = self._likeliest_notation(is_word) or (
            is_word,
            "holds words where numbers are expected",
            "write them as numbers, such as 1 and 0 for yes and no"
            if are_labels
            else f"if they mean missing, use --na {word}",
        )
        examples = some_of(labels.filter(is_offending).to_pylist(), MAX_LISTED_VALUES)
        row = self.first_row(np.append(is_offending, False)[codes])
        mark = self._options.decimal_mark  # The user may not know it, if it is the model's.
        return (
            f"column {self.name!r} {finding} ({examples}, first in data row {row:,}): "
            f"{remedy}{'' if mark == '.' else f' (it was read with --decimal {mark})'}"
        )


def _escaped(mark: str) -> str:
    """Return a character as an escape for pyarrow's regular expressions."""
    return rf"\x{{{ord(mark):x}}}"


def _folded(label: str) -> str:
    """Return a label without differences of case, Unicode form or final full stops."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def _canonical(label: str) -> str:
    """Return the label that the same value would have in a data frame, in one Unicode form."""
    label = unicodedata.normalize("NFC", label.strip())
    return _BOOLEAN_DIGITS.get(label.lower()) or re.sub(_WHOLE_FLOAT, r"\1", label)
