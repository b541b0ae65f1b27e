"""From a column's cells to numbers or categories, with an error wherever that would be a guess."""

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
from ternplug.cli.options import FileOptions
from ternplug.data.columns import FEW_WORDS, Markers, some_of
from ternplug.data.labels import Labelled, label_column
from ternplug.errors import warn

# Among numbers these mean missing. Among words they are categories like any other.
_NOT_A_NUMBER = r"(?i)^(na|n/a|#n/a|<na>|nan|null|none)$"
_TRUTH = {"true": "1", "false": "0"}
_CODE = r"^0\d+$"
_WHOLE_FLOAT = r"^(-?\d+)\.0$"

# Text that is meant as a number or a date, most specific first, and what to do about it.
_NEAR_MISSES = (
    (
        r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.](\d\d?|[A-Z][a-z]{2})[-/.]\d{2,4})([ T]\d.*)?$",
        "holds dates",
        "turn them into numbers, or use --drop {name}",
    ),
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
    """One column of a sheet. The work is done on its distinct values."""

    def __init__(self, values: pd.Series, options: FileOptions, markers: Markers) -> None:
        self.name, self._values, self._options = str(values.name), values, options
        self._markers = markers
        self._is_typed = values.dtype.kind in "biuf" or infer_dtype(values) == "decimal"
        self._labelled: Labelled | None = None

    def is_categorical(self, way_out: str = "") -> bool:
        """The typing rule, for a column that the user has not listed."""
        if self._is_typed:
            return False
        if isinstance(self._values.dtype, pd.CategoricalDtype):
            return True
        is_number, is_word = self._numbers_and_words()
        if not is_word.any():
            return bool(self._matches(_CODE).any() or not (is_number.any() or self._is_empty()))
        counts, n_words = self._counts(), is_word.sum()
        has_few_words = n_words <= max(FEW_WORDS, is_number.sum() // 100)
        has_more_numbers = n_words < is_number.sum() or counts @ is_word < counts @ is_number
        if (has_few_words and has_more_numbers) or self._near_miss(is_word):
            way_out = way_out or f"if it holds categories, use --cat {shlex.quote(self.name)}"
            raise ValueError(f"{self._complaint()}; {way_out}")
        return True

    def holds_words(self) -> bool:
        """Whether it is text, and not all numbers. Unlike the typing rule, it refuses nothing."""
        if isinstance(self._values.dtype, pd.CategoricalDtype):
            return True
        return pd.api.types.is_string_dtype(self._values) and not self.is_all_numbers()

    def is_all_numbers(self) -> bool:
        return self._is_typed or not self._numbers_and_words()[1].any()

    def numbers(self) -> Floats:
        if self._is_typed:
            numbers = self._values.to_numpy(np.float64, na_value=np.nan)
        elif self.is_all_numbers():
            numbers = self._as_numerals().numbers()
        else:
            raise ValueError(self._complaint())
        marked = label_column(pd.Series(self._markers, dtype=object)).numbers()
        return np.where(np.isin(numbers, marked), np.nan, numbers)

    def categories(self, known: Sequence[str] = ()) -> pd.Categorical:
        """Labels as they are written, but as the model spells those that it knows."""
        codes, text = self._text()
        labels = text.to_pylist()
        if self._matches(_WHOLE_FLOAT).all():  # ids that a missing value once turned into floats
            labels = list(map(_plain, labels))
        spelling = {_plain(label): label for label in known} | {label: label for label in known}
        labels = [spelling.get(label) or spelling.get(_plain(label), label) for label in labels]
        codes, text = Labelled.merging(codes, pa.array(labels, text.type))
        self._warn_of_twins(labels, known)
        is_ordered = getattr(self._values.dtype, "ordered", False)
        return pd.Categorical.from_codes(
            codes, pd.Index(text.to_pylist(), dtype=object), is_ordered
        )

    def _warn_of_twins(self, labels: Sequence[str], known: Sequence[str]) -> None:
        """A host tells apart labels that people would not, so we do too, and say so."""
        first_of = {_folded(label): label for label in known}
        for label in sorted(set(labels).difference(known)):
            if (twin := first_of.setdefault(_folded(label), label)) != label:
                warn(
                    f"in column {self.name!r}, labels such as {twin!r} and {label!r} look alike "
                    "but are different categories"
                )
                return

    def row_of(self, is_there: Mask) -> int:
        return int(self._values.index[is_there.argmax()])

    def _text(self) -> Labelled:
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
        codes, labels = self._text()
        return np.bincount(codes + 1, minlength=len(labels) + 1)[1:].astype(np.float64)

    def _matches(self, pattern: str) -> Mask:
        return pc.match_substring_regex(self._text().labels, pattern).to_numpy(zero_copy_only=False)

    def _as_numerals(self) -> Labelled:
        """With numbers spelled as Python spells them."""
        (codes, labels), options = self._text(), self._options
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
            labels = pa.array([_plain(label) for label in labels.to_pylist()], labels.type)
        return Labelled(codes, labels)

    def _numbers_and_words(self) -> tuple[Mask, Mask]:
        is_numeral, is_missing = self._as_numerals().is_numeral(), self._matches(_NOT_A_NUMBER)
        return is_numeral & ~is_missing, ~is_numeral & ~is_missing

    def _near_miss(self, is_word: Mask) -> tuple[Mask, str, str] | None:
        """The notation that explains the most of the column's words, if one explains over half."""
        counts = self._counts() * is_word
        pattern, finding, remedy = max(
            _NEAR_MISSES, key=lambda miss: counts @ self._matches(miss[0])
        )
        explained = self._matches(pattern) & is_word
        if 2 * counts @ explained <= counts.sum():
            return None
        return explained, finding, remedy.format(name=shlex.quote(self.name))

    def _complaint(self) -> str:
        (codes, labels), (is_number, is_word) = self._text(), self._numbers_and_words()
        word = shlex.quote(labels[int(is_word.argmax())].as_py()[:40])
        # Where several words are all that there is, they are the values, and none means missing.
        are_labels = not is_number.any() and is_word.sum() > 1
        odd, finding, remedy = self._near_miss(is_word) or (
            is_word,
            "holds words where numbers are expected",
            "write them as numbers, such as 1 and 0 for yes and no"
            if are_labels
            else f"if they mean missing, use --na {word}",
        )
        examples, row = labels.filter(odd).to_pylist(), self.row_of(np.append(odd, False)[codes])
        mark = self._options.decimal_mark  # which the user may not know, if it is the model's
        return (
            f"column {self.name!r} {finding} ({some_of(examples, 3)}, first in data row {row:,}): "
            f"{remedy}{'' if mark == '.' else f' (it was read with --decimal {mark})'}"
        )


def _escaped(mark: str) -> str:
    return rf"\x{{{ord(mark):x}}}"


def _folded(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def _plain(label: str) -> str:
    """The label that the same value has when it comes from a data frame, in one Unicode form."""
    label = unicodedata.normalize("NFC", label.strip())
    return _TRUTH.get(label.lower()) or re.sub(_WHOLE_FLOAT, r"\1", label)
