"""Key functions: from a category's label to the integer that a model knows it by.

Both rest on the first version of CityHash64 (Pike and Alakuijala), which CatBoost and ClickHouse
use. Later versions give other values. Models are saved with keys, so a key function never
changes once it has a name.
"""

from collections.abc import Callable, Sequence

import numpy as np
from clickhouse_cityhash.cityhash import CityHash64
from numpy.typing import NDArray

from ternplug.arrays import Keys

KeyFunction = Callable[[Sequence[str | None]], Keys]  # None is the missing value.


def city32(labels: Sequence[str | None]) -> Keys:
    """Return CatBoost's hash of each label, which is the low 32 bits, signed.

    CatBoost has no missing category, so a missing value is hashed as the text "nan".
    """
    return _city_hashes(labels, missing=b"nan").astype(np.int32).astype(np.int64)


def city64(labels: Sequence[str | None]) -> Keys:
    """Return all 64 bits of each hash. A missing value is a byte that no UTF-8 text holds."""
    return _city_hashes(labels, missing=b"\xff").view(np.int64)


KEY_FUNCTIONS: dict[str, KeyFunction] = {"city32": city32, "city64": city64}


def _city_hashes(labels: Sequence[str | None], missing: bytes) -> NDArray[np.uint64]:
    texts = (missing if label is None else label for label in labels)
    return np.fromiter(map(CityHash64, texts), np.uint64, len(labels))
