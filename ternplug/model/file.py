"""Our model file: a fixed header, a JSON description, raw arrays and a checksum.

Nothing in it is compressed or executable, so loading takes memory in proportion to the file.
"""

import json
import os
import struct
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from ternplug.model.ensemble import Ensemble
from ternplug.model.file_reading import read_ensemble
from ternplug.model.file_writing import write_ensemble
from ternplug.model.migration import upgrade
from ternplug.support.files import atomic_write

MAGIC = b"TERNPLUG"
VERSION = 4
# The format has these limits, which bound the memory that loading a file can take.
MAX_FILE_BYTES = 4 << 30
MAX_DESCRIPTION_BYTES = 512 << 20

# The header holds the magic, the version, and the sizes in bytes of the description and the arrays.
_HEADER = struct.Struct("<8sQQQ")
_CHECKSUM_BYTES = sha256().digest_size


def save_model(
    ensemble: Ensemble, path: str | os.PathLike[str], extras: Mapping[str, Any] | None = None
) -> None:
    """Write the model, and `extras`, which is any JSON data, for `load_model` to give back."""
    model, arrays = write_ensemble(ensemble)
    try:
        description = json.dumps(
            {"model": model, "extras": dict(extras or {})}, separators=(",", ":"), default=_plain
        ).encode()
        description += b" " * (-len(description) % 8)
        _check_size(len(description), len(arrays))
        _read_contents(description, arrays)  # A file that cannot be loaded is never written.
    except ValueError as error:
        raise ValueError(f"cannot save {path}: {error}") from None

    checksum = sha256()
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        header = _HEADER.pack(MAGIC, VERSION, len(description), len(arrays))
        for part in (header, description, arrays):
            checksum.update(part)
            file.write(part)
        file.write(checksum.digest())


def load_model(path: str | os.PathLike[str]) -> tuple[Ensemble, dict[str, Any]]:
    """Return the model and its extras, or raise a `ValueError` that says what is wrong."""
    try:
        description, arrays = _read_sections(Path(path))
        return _read_contents(description, arrays)
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Return whether the file begins as our model files do, whatever its name."""
    with Path(path).open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise ValueError(f"{value!r} is not plain data")


def _check_size(description_bytes: int, array_bytes: int) -> int:
    """Return the size of the whole file in bytes, or refuse it if it is too large."""
    total = _HEADER.size + description_bytes + array_bytes + _CHECKSUM_BYTES
    if total > MAX_FILE_BYTES or description_bytes > MAX_DESCRIPTION_BYTES:
        raise ValueError(
            f"the model is too large: a file holds at most {MAX_FILE_BYTES:,} bytes, "
            f"of which {MAX_DESCRIPTION_BYTES:,} may be names and structure"
        )
    return total


def _read_sections(path: Path) -> tuple[bytes, bytes]:
    with path.open("rb") as file:
        header = file.read(_HEADER.size)
        _check_header(header, os.fstat(file.fileno()).st_size)
        description, arrays = map(file.read, _HEADER.unpack(header)[2:])
        checksum = sha256()
        for part in (header, description, arrays):
            checksum.update(part)
        if checksum.digest() != file.read(_CHECKSUM_BYTES):
            raise ValueError("the file was altered or damaged: its checksum does not match")
    return description, arrays


def _check_header(header: bytes, file_bytes: int) -> None:
    if not header:
        raise ValueError("the file is empty")
    if not MAGIC.startswith(header[: len(MAGIC)]):
        raise ValueError(
            "it is not a ternplug model file (a host's own model comes in through `rewrite`)"
        )
    if len(header) < _HEADER.size:
        raise ValueError("the file is truncated within its header")
    _, version, description_bytes, array_bytes = _HEADER.unpack(header)
    if version > VERSION:
        raise ValueError(
            f"its format version is {version}, newer than this release's {VERSION}; "
            "upgrade ternplug"
        )
    if version < 1:
        raise ValueError("the file is damaged: there is no format version 0")
    expected = _check_size(description_bytes, array_bytes)
    if file_bytes != expected:
        problem = "truncated" if file_bytes < expected else "oversized"
        raise ValueError(f"the file is {problem}: it has {file_bytes:,} bytes, not {expected:,}")


def _read_contents(description: bytes, arrays: bytes) -> tuple[Ensemble, dict[str, Any]]:
    try:
        contents = json.loads(description)
        upgrade(contents)
        return read_ensemble(contents["model"], arrays), dict(contents["extras"])
    except KeyError as error:
        raise ValueError(f"the model is invalid: it lacks the field {error}") from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f"the model is invalid: {error}") from None
