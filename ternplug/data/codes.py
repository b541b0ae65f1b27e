"""Codes such as "01234", which lose their leading zeros when a program takes them for numbers.

Dask respells values in the other direction: it makes text of any object, so True becomes "True",
and a decimal keeps its last zeros.
"""

import re
from collections.abc import Sequence
from itertools import chain

from ternplug.support.caching import cached_property

# A padded number is a whole one with zeros in front, or has zeros at the end of its fraction.
_PADDED = re.compile(r"0[0-9]+|-?[0-9]+\.[0-9]*0")
BOOLEANS = {"False": "0", "True": "1"}


class Spellings:
    """A column's labels in training, indexed by the number that each spells."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = labels
        self._padded: dict[str, list[str]] = {}
        for label in filter(_is_respelt, labels):
            self._padded.setdefault(_plain(label), []).append(label)

    def meant_by(self, label: str, *, is_number: bool = False) -> Sequence[str]:
        """Return the known labels that a label may stand for, or none if it can only be itself.

        Text that is known always stands for itself. The number 7 may once have been "007", even if
        "7" is known.
        """
        is_padded = _is_respelt(label)
        if not (is_padded or label in self._padded):
            return ()
        if label in self._known and not is_number:
            return ()
        plain = _plain(label) if is_padded else label
        meant = self._padded.get(plain, []) + [plain] * (plain in self._known)
        # As text, "3.10" may be another version than "3.1".
        return [*meant, label] if meant and "." in plain and not is_number else meant

    def variants(self) -> set[str]:
        """Return the usual other spellings: unpadded, as a float, and padded to the widest code."""
        numerals = [*self._padded, *(x for x in self._labels if x.isascii() and x.isdigit())]
        plain = set(map(_plain, numerals))
        width = max(map(len, numerals), default=0)
        words = (word for word, number in BOOLEANS.items() if number in plain)
        return set(chain(words, *((x, f"{x}.0", x.zfill(width)) for x in plain))) - self._known

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self._labels)


def _is_respelt(label: str) -> bool:
    return label in BOOLEANS or _PADDED.fullmatch(label) is not None


def _plain(label: str) -> str:
    """Return the label as a number without padding, so that "007" is "7" and "True" is "1"."""
    whole, _, fraction = BOOLEANS.get(label, label).partition(".")
    return f"{whole.lstrip('0') or '0'}.{fraction.rstrip('0')}".removesuffix(".")
