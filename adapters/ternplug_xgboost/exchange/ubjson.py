"""The part of Universal Binary JSON that XGBoost's models use, with typed arrays as numpy's.

A model whose nodes hold category sets has millions of integers, which as text are slow to write
and to read.
"""

import struct
from io import BytesIO
from typing import Any

import numpy as np

_TYPES = {b"i": ">i1", b"U": ">u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}
_MARKERS = {np.dtype(name).newbyteorder("="): marker for marker, name in _TYPES.items()}
_CONSTANTS = {b"T": True, b"F": False, b"Z": None}


def dumps(value: Any) -> bytearray:
    """Encode dicts, lists, text, integers and one-dimensional arrays."""
    out = bytearray()
    _write(value, out)
    return out


def loads(data: bytes | bytearray) -> Any:
    """Decode what XGBoost wrote. Files from elsewhere go through XGBoost first."""
    stream = BytesIO(data)
    return _read(stream.read(1), stream)


def _integer(value: int) -> bytes:
    return b"L" + struct.pack(">q", value)


def _text(value: str) -> bytes:
    encoded = value.encode()
    return _integer(len(encoded)) + encoded


def _write(value: Any, out: bytearray) -> None:
    if isinstance(value, np.ndarray):
        marker = _MARKERS[value.dtype]
        out += b"[$" + marker + b"#" + _integer(len(value)) + value.astype(_TYPES[marker]).tobytes()
    elif isinstance(value, dict):
        out += b"{"
        for key, item in value.items():
            out += _text(key)
            _write(item, out)
        out += b"}"
    elif isinstance(value, list):
        out += b"[#" + _integer(len(value))
        for item in value:
            _write(item, out)
    else:
        out += b"S" + _text(value) if isinstance(value, str) else _integer(value)


def _read(marker: bytes, stream: BytesIO) -> Any:
    """Return the value that begins with `marker`, reading the rest of it from the stream."""
    if marker == b"{":
        keys = iter(lambda: stream.read(1), b"}")
        return {_read_text(key, stream): _read(stream.read(1), stream) for key in keys}
    if marker == b"[":
        return _read_array(stream)
    if marker == b"S":
        return _read_text(stream.read(1), stream)
    if marker in _CONSTANTS:
        return _CONSTANTS[marker]
    return _read_numbers(marker, 1, stream).item()


def _read_text(length_marker: bytes, stream: BytesIO) -> str:
    return stream.read(_read(length_marker, stream)).decode()


def _read_array(stream: BytesIO) -> Any:
    """Return a list or, if the array declares one type for its items, a numpy array."""
    if stream.read(1) == b"#":
        return [_read(stream.read(1), stream) for _ in range(_read(stream.read(1), stream))]
    marker, _ = stream.read(1), stream.read(1)  # The type's marker lies between "$" and "#".
    return _read_numbers(marker, _read(stream.read(1), stream), stream)


def _read_numbers(marker: bytes, count: int, stream: BytesIO) -> Any:
    stored = np.dtype(_TYPES[marker])
    return np.frombuffer(stream.read(count * stored.itemsize), stored).astype(stored.str[1:])
