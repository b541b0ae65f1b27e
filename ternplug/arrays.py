"""The array types that cross module boundaries, each chosen once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Margins, derivatives, sums and leaves are kept in double precision.
Floats = NDArray[np.float64]
# Feature values and borders are in single precision, in which both hosts compare them.
Numbers = NDArray[np.float32]
Ints = NDArray[np.int64]
# A key is the hash of a category, or of a combination of categories.
Keys = NDArray[np.int64]
# Indices are unsigned, so that kernels skip the check for negative ones.
Indices = NDArray[np.uint32]
Bytes = NDArray[np.uint8]
# Bins are uint8 where they fit, and uint16 otherwise.
Bins = NDArray[Any]
Mask = NDArray[np.bool_]


def as_plain_array(values: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
    """Return the values as a contiguous and writable array, copied only if they are not one.

    A kernel would be compiled again for any other kind of array.
    """
    array = np.ascontiguousarray(values, dtype)
    return array if array.flags.writeable else array.copy()
