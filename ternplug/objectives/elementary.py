"""`exp` and `log` in plain arithmetic, for kernels.

A call to the C library would keep a loop from being vectorised.
"""

import numpy as np

from ternplug.compute.kernels import inlined

# ln 2 is held in two parts, so that whole multiples of the first are exact.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
# Adding this number rounds a float to an integer, which lands in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = 0x4338000000000000
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@inlined
def exp(x: float) -> float:
    """Return `e^x`, with `x` clipped to ±700, beyond which the result would soon leave float64.

    It computes `2^power e^r`, where `x = power ln 2 + r` and `|r| <= ln 2 / 2`.
    """
    x = -700.0 if x < -700.0 else x
    x = 700.0 if x > 700.0 else x
    rounded = x * 1.4426950408889634 + _ROUNDER
    power = rounded - _ROUNDER
    r = x - power * _LN2_HIGH - power * _LN2_LOW
    r2 = r * r
    r4 = r2 * r2
    # Taylor's series is summed up to r**11, in groups that do not wait for each other.
    low = (1.0 + r) + r2 * (1 / 2 + r * (1 / 6))
    middle = (1 / 24 + r * (1 / 120)) + r2 * (1 / 720 + r * (1 / 5040))
    high = (1 / 40320 + r * (1 / 362880)) + r2 * (1 / 3628800 + r * (1 / 39916800))
    exponent = np.float64(rounded).view(np.int64) - _ROUNDER_BITS + 1023
    return float((low + r4 * (middle + r4 * high)) * np.int64(exponent << 52).view(np.float64))


@inlined
def log(x: float) -> float:
    """Return the natural logarithm of `x`, which must be positive and not subnormal.

    It computes `power ln 2 + ln mantissa`, where `x = 2^power mantissa`.
    """
    bits = np.float64(x).view(np.int64)
    power = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (power << 52)).view(np.float64)  # It lies between √½ and √2.
    s = (mantissa - 1.0) / (mantissa + 1.0)
    s2 = s * s
    s4 = s2 * s2
    # The series of `ln mantissa = 2 artanh s` is summed up to s**17.
    low = (1.0 + s2 * (1 / 3)) + s4 * (1 / 5 + s2 * (1 / 7))
    high = (1 / 9 + s2 * (1 / 11)) + s4 * (1 / 13 + s2 * (1 / 15) + s4 * (1 / 17))
    whole = np.int64(power + _ROUNDER_BITS).view(np.float64) - _ROUNDER
    return float(2.0 * s * (low + s4 * s4 * high) + whole * 0.6931471805599453)
