"""Running numeric code: compiled kernels, threads, and sums whose bits do not depend on them."""
