"""Random numbers for kernels. Each is a hash of a seed and a number, so threads share no state."""

import numpy as np

from ternplug.compute.kernels import inlined


@inlined
def hashed(seed: int, number: int) -> int:
    """Return 32 random bits. The arithmetic stays within 32 bits, so that loops vectorise."""
    bits = (number * 0x1E3779B1 + seed) & 0xFFFFFFFF
    bits = ((bits ^ (bits >> 16)) * 0x21F0AAAD) & 0xFFFFFFFF
    return ((bits ^ (bits >> 15)) * 0x735A2D97) & 0xFFFFFFFF


@inlined
def uniform(seed: int, number: int) -> np.float32:
    """Return a uniform number in `[0, 1)`, made from the top 24 bits of `hashed`."""
    return np.float32(np.int32(hashed(seed, number) >> 8)) * np.float32(2.0**-24)
