"""The writing of CatBoost's files, whole, and even if a border is infinite.

A column that held an infinity may have one as a border. CatBoost refuses to write that as JSON, and
writes source code that does not run. So it gets a finite stand-in, which we then replace.
"""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from catboost import CatBoost, Pool

from ternplug.adapter_kit import write_whole

# JSON has no infinity, but CatBoost rounds this number to infinity.
BEYOND_FLOAT32 = 1e39

_TEXT_FORMATS = ("json", "python", "cpp", "pmml")
# The stand-in is finite in float32, and its digits are easy to find in a text file.
_STAND_IN = 2.7182818e38
_STAND_IN_TEXT = re.compile(rb"2\.71828\d*e\+38")


def save_native(native: CatBoost, path: Path) -> None:
    """Write the model as JSON if the path ends in .json, and otherwise as cbm."""
    save_as(native, path, "json" if path.suffix.lower() == ".json" else "cbm")


def save_as(
    native: CatBoost,
    path: Path,
    model_format: str,
    export_parameters: dict[str, Any] | None = None,
    pool: Pool | None = None,
) -> None:
    """Write the model in any of CatBoost's formats, with the arguments of its `save_model`."""
    borders = native.get_borders().values() if model_format.lower() in _TEXT_FORMATS else ()
    has_infinity = any(np.isinf(own).any() for own in borders)
    model = _with_stand_ins(native) if has_infinity else native
    write_whole(path, lambda to: model.save_model(str(to), model_format, export_parameters, pool))
    if has_infinity:
        path.write_bytes(_STAND_IN_TEXT.sub(b"%r" % BEYOND_FLOAT32, path.read_bytes()))


def saved_bytes(native: CatBoost, model_format: str) -> bytes:
    """Return the contents of the model's file in this format."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "model")
        save_as(native, path, model_format)
        return path.read_bytes()


def _with_stand_ins(native: CatBoost) -> CatBoost:
    """Return a copy of the model with a stand-in for each infinite border.

    CatBoost has no call that sets a border, so we set them among the words of its binary file. A
    border follows the length of its list, the border before it or, in a combination, its column's
    number. That tells it from a hash with the same bits.
    """
    content = bytearray(saved_bytes(native, "cbm"))
    words = np.frombuffer(content, "<u4", count=len(content) // 4)
    before: list[int] = []
    for position, borders in native.get_borders().items():
        if np.isinf(borders).any():
            last_two = np.array(borders[-2:], np.float32).view(np.uint32)
            before += [len(borders), *last_two.tolist(), *range(position + 1)]
    numbers = words.view("<f4")
    places = np.flatnonzero(np.isinf(numbers))
    places = places[np.isin(words[places - 1], before)]
    numbers[places] = np.copysign(_STAND_IN, numbers[places])
    return CatBoost().load_model(blob=bytes(content))
