"""Reading numbers as spreadsheets write them: with currencies, percent signs and marks."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ternplug.arrays import Floats, Mask
from ternplug.data.labels import Labelled
from ternplug.support.caching import cached_property

_SPACE = r"[ \x{a0}\x{202f}]"
_CODES = "USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|SEK|NOK|DKK|PLN|CZK|BRL|kr\\.?|zł|Kč|Fr\\."
_SYMBOL = r"[A-Z]{0,2}\p{Sc}"
_SIGN = rf"[-+(]?{_SPACE}*"
# An accountant's negative is in brackets or has its sign last, and a dash alone is zero.
_DECORATED = (
    rf"^'?(?P<first>{_SIGN})(?P<before>{_SYMBOL}|(?:{_CODES}){_SPACE})?{_SPACE}*(?P<second>{_SIGN})"
    rf"(?P<digits>[\d.,](?:[\d.,'’]|{_SPACE}\d)*(?:[eE][-+]?\d+)?|-\??\??)(?P<closed>\)?)"  # noqa: RUF001
    rf"(?P<after>{_SPACE}*(?:%|{_SYMBOL})|{_SPACE}(?:{_CODES}))?(?P<last>[-)]?)$"
)
_OTHER_MARK = {".": ",", ",": "."}


class NumberTexts:
    """Distinct texts, each cut into a sign, a unit and digits whose marks are still to be read."""

    def __init__(
        self, texts: pa.Array, decimal: str | None = None, thousands: str | None = None
    ) -> None:
        """The marks matter only if they are neither a point nor a comma."""
        for unusual, usual in (("−", "-"), ("–", "-"), (thousands, "'"), (decimal, ".")):
            if unusual not in (None, ".", ","):
                texts = pc.replace_substring(texts, unusual, usual)
        self._digits, self._by_mark = texts, dict[str, Labelled]()
        self.units = np.full(len(texts), "", object)
        self._signs = np.ones(len(texts))
        if (is_decorated := ~Labelled(np.empty(0, np.int32), texts).is_numeral()).any():
            self._undress(is_decorated)

    def is_number(self, decimal: str) -> Mask:
        """Return whether each text is a number under this decimal mark."""
        return self._numerals(decimal).is_numeral()

    def values(self, decimal: str) -> Floats:
        """Return each text's value under this decimal mark, or NaN."""
        numerals = self._numerals(decimal)
        if (is_percent := self.units == "%").any():
            # Moving the point in the text gives the very number that 0.123 would.
            has_exponent = matches(numerals.labels, "[eE]")
            moved = pc.binary_join_element_wise(
                numerals.labels, *pa.array(["e-2", ""], numerals.labels.type)
            )
            numerals = numerals._replace(
                labels=pc.if_else(is_percent & ~has_exponent, moved, numerals.labels)
            )
            return self._signs * numerals.numbers() / np.where(is_percent & has_exponent, 100, 1)
        return self._signs * numerals.numbers()

    @cached_property
    def proofs(self) -> dict[str, Mask]:
        """For each decimal mark, the texts that are numbers under it alone."""
        return {
            mark: self.is_number(mark) & ~self.is_number(other)
            for mark, other in _OTHER_MARK.items()
        }

    @cached_property
    def is_unclear(self) -> Mask:
        """Whether each text, like 1.250, is one number under a point and another under a comma."""
        return self.is_number(".") & self.is_number(",") & matches(self._digits, "[.,]")

    def _undress(self, rows: Mask) -> None:
        found = pc.extract_regex(self._digits.filter(rows), _DECORATED)
        parts = {field.name: own for field, own in zip(found.type, found.flatten(), strict=True)}

        def joined(*names: str) -> pa.Array:
            whole = pc.binary_join_element_wise(
                *(parts[name] for name in names), pa.scalar("", self._digits.type)
            )
            return pc.replace_substring_regex(whole, _SPACE, "").fill_null("")

        signs, units = joined("first", "second", "closed", "last"), joined("before", "after")
        is_dash = matches(parts["digits"].fill_null(""), "^-")
        is_sound = found.is_valid().to_numpy(zero_copy_only=False) & matches(
            signs, r"^(|[-+]|\(\))$"
        )
        is_sound &= ~is_dash | matches(units, "[^%]")
        digits = pc.if_else(is_sound, pc.if_else(is_dash, "0", parts["digits"]), "?")
        self._digits = pc.replace_with_mask(
            self._digits, pa.array(rows), digits.cast(self._digits.type)
        )
        self._signs[rows] = np.where(matches(signs, "[-(]"), -1, 1)
        self.units[rows] = units.to_numpy(zero_copy_only=False)

    def _numerals(self, decimal: str) -> Labelled:
        """Return the digits as Python spells numbers."""
        if decimal not in self._by_mark:
            digits, other = self._digits, _OTHER_MARK[decimal]
            mark = rf"(?:[{other}'’]|{_SPACE})"  # noqa: RUF001
            if pc.any(pc.match_substring_regex(digits, mark)).as_py():
                # In India, the groups before the last have two digits.
                groups = rf"(?:[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
                is_grouped = matches(digits, rf"^[+-]?{groups}(?:[{decimal}]\d*)?$")
                digits = pc.if_else(
                    is_grouped, pc.replace_substring_regex(digits, mark, ""), digits
                )
            if decimal != ".":
                # A point that is left is no decimal mark, and must not pass for one.
                digits = pc.replace_substring(pc.replace_substring(digits, ".", "?"), ",", ".")
            self._by_mark[decimal] = Labelled(np.arange(len(digits)), digits)
        return self._by_mark[decimal]


def matches(texts: pa.Array, pattern: str) -> Mask:
    """Return whether each text matches a regular expression."""
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)
