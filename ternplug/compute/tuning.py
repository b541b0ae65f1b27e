"""The tuned constants of waiting and sorting. The sizes of blocks and tasks are in `sizes.py`.

`ternplug.compute.kernels` compiles some of these in.
"""

# Waiting in a spin
# -----------------

# A waiting thread yields its core after this many spins. That trades a quick response against the
# time that other threads get on the same core.
SPINS_PER_YIELD = 128
# A helper thread stops waiting for a step after this many spins. They take a millisecond or two,
# which is longer than Python takes between two trees.
MAX_HELPER_SPINS = 400 * SPINS_PER_YIELD

# Sorting
# -------

# Up to this many keys, comparing all pairs is quicker than Shell's sort, because it vectorises.
MAX_KEYS_SORTED_BY_COUNTING = 256
