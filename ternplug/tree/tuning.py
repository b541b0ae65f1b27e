"""The tuned constants of growing a tree and of fitting its leaves.

The sizes of blocks and tasks are in `ternplug.compute.sizes`. `ternplug.compute.kernels` compiles
some of these in.
"""

# Sampling rows and features
# --------------------------

# The threshold of a gradient-based sample is solved on at most this many rows. More rows would
# bring the sample nearer to its share, but one thread reads them all before each tree.
PROBE_ROWS = 1024
# A tree may search the target statistics of at most this many outputs. Each one adds features, and
# so time.
MAX_STATISTIC_OUTPUTS_PER_TREE = 8

# The search for two cuts
# -----------------------

# The quick search scores every partner of this many evenly spaced cuts. A finer grid misses fewer
# narrow bands, and each of its cuts costs one pass over the bins.
PAIR_GRID_CUTS = 8
# The quick search tries all pairs in a line of up to this many cuts, where a grid saves little.
MAX_CUTS_FOR_ALL_PAIRS = 3 * PAIR_GRID_CUTS
# The quick search improves a pair by moving one cut at a time, at most this many times. Each move
# costs one pass over the bins.
MAX_PAIR_MOVES = 4
# A second cut seldom adds much more than the first. So the fast mode looks for one only where the
# first gains this share of what is asked of the second.
MIN_FIRST_CUT_GAIN_SHARE = 0.4
# The exhaustive search tries all pairs only where the quick search's pair adds this share of what
# a third branch must add. Elsewhere the best pair is unlikely to add enough.
MIN_QUICK_PAIR_GAIN_SHARE = 0.7

# Screening
# ---------

# A feature is searched for a ternary split only if its best cut gains more than this, in units of
# the noise in a gain. It is about what the best cut of a useless feature gains.
SCREEN_CHANCE_GAIN = 4.0
# That cut must also gain this share of the best feature's gain, since a ternary split has to beat
# the best binary one. One cut of a band that holds a share `p` of the rows gains `p / (1 + p)` of
# what two cuts do, so a narrower band than this must gain more to be found.
SCREEN_SHARE_OF_BEST_GAIN = 0.1
# Cuts are screened in whole multiples of this, so that no slow loop is needed for the last few.
SCREEN_VECTOR_CUTS = 16
# Screening adds this many standard deviations to its noise, which keeps noisy scores positive.
SCREEN_NOISE_SHIFT = 6.0

# Noise on scores
# ---------------

# Normal numbers are drawn once for a fit, and each search reads them from one of this many places.
# A larger pool repeats itself less, and takes more of the cache.
NOISE_POOL_SIZE = 1 << 16
# Each feature's cuts read their noise from one of this many further offsets, so that features do
# not all get the same noise.
NOISE_FEATURE_OFFSETS = 1024
# The offsets of consecutive features lie this far apart. The stride has no factor in common with
# the number of offsets, so all of them are used before one repeats.
NOISE_FEATURE_STRIDE = 61
# Noise that has faded to about this share of its strength is turned off, since a search without
# noise is quicker.
MIN_NOISE_SHARE = 0.01

# Leaves
# ------

# `EasedLeaves` stands for more than one Newton step once less than this share of the variance is
# unexplained. Further steps help on a clean table, and fit noise on any other.
EASING_UNEXPLAINED_SHARE = 0.6
# Below that share, the number of steps rises with this power. A higher one reaches the most sooner.
EASING_POWER = 3
# A leaf keeps its value if it has more than this share of `min_hessian`. The search saw hessians
# that were sampled, rounded and never negative, so the exact sum may fall a little short.
MIN_HESSIAN_SHARE_IN_LEAF = 0.99
# The limit on a small quantile leaf starts from this percentile of the absolute residuals, which
# is large, but which a few outliers cannot set.
LARGE_RESIDUAL_PERCENTILE = 98
# That percentile is found from at most this many rows, which trades its precision for time.
LARGE_RESIDUAL_SAMPLE_ROWS = 2000

# Monotone constraints
# --------------------

# The projection onto the constraints makes at most this many sweeps. More would come nearer to the
# exact projection, but the constraints hold after any number.
MAX_PROJECTION_SWEEPS = 200
# Each leaf weighs at least this share of the mean, so that empty ones do not slow the projection.
MIN_PROJECTION_MASS_SHARE = 1e-3

# Caches
# ------

# The histogram loop prefetches the row that it will add this many rows later. That is about as long
# as a load from the L3 cache takes.
PREFETCH_DISTANCE = 24
# The node tables of this many shapes of oblivious tree are kept, which trades memory for time.
CACHED_TREE_SHAPES = 256
