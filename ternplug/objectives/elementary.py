"""`exp` and `log` as plain arithmetic, to within rounding. A call to libm stops vectorising."""

import numpy as np

from ternplug.compute.kernels import inlined

_LN2_HIGH = 0.6931471803691238  # ln 2 in two parts; whole multiples of the first are exact
_LN2_LOW = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to an integer, which lands in the low bits
_ROUNDER_BITS = 0x4338000000000000
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@inlined
def exp(x: float) -> float:
    """Saturates beyond ±700, where the result would soon leave float64."""
    x = -700.0 if x < -700.0 else x
    x = 700.0 if x > 700.0 else x
    rounded = x * 1.4426950408889634 + _ROUNDER
    power = rounded - _ROUNDER
    r = x - power * _LN2_HIGH - power * _LN2_LOW
    r2 = r * r
    r4 = r2 * r2
    # Taylor's series to r**11, in groups that do not wait for each other.
    low = (1.0 + r) + r2 * (1 / 2 + r * (1 / 6))
    middle = (1 / 24 + r * (1 / 120)) + r2 * (1 / 720 + r * (1 / 5040))
    high = (1 / 40320 + r * (1 / 362880)) + r2 * (1 / 3628800 + r * (1 / 39916800))
    exponent = np.float64(rounded).view(np.int64) - _ROUNDER_BITS + 1023
    return float((low + r4 * (middle + r4 * high)) * np.int64(exponent << 52).view(np.float64))


@inlined
def log(x: float) -> float:
    """For positive, normal `x`."""
    bits = np.float64(x).view(np.int64)
    power = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (power << 52)).view(np.float64)  # between √½ and √2
    s = (mantissa - 1.0) / (mantissa + 1.0)
    s2 = s * s
    s4 = s2 * s2
    # ln m = 2 artanh s, to s**17.
    low = (1.0 + s2 * (1 / 3)) + s4 * (1 / 5 + s2 * (1 / 7))
    high = (1 / 9 + s2 * (1 / 11)) + s4 * (1 / 13 + s2 * (1 / 15) + s4 * (1 / 17))
    whole = np.int64(power + _ROUNDER_BITS).view(np.float64) - _ROUNDER
    return float(2.0 * s * (low + s4 * s4 * high) + whole * 0.6931471805599453)
