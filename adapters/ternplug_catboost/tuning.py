"""The adapter's constants that were chosen by measurement or judgement.

Values that are copied from CatBoost, or that a format imposes, lie beside the code that reads them.
"""

# Targets and losses

# Outside reference mode, a quantile's default `delta` is at most this many standard deviations of
# the target. Errors below `delta` count as none, and CatBoost's default could cover them all.
MAX_QUANTILE_DELTA_PER_DEVIATION = 1e-4
# Outside reference mode, targets stay in float64 if float32 would move them by more than this many
# standard deviations on average. Rounding erases targets that lie close together and far from 0.
MAX_TARGET_ROUNDING_PER_DEVIATION = 1e-4
# A declared class without rows starts at this margin, which is finite but leaves it no probability.
ABSENT_CLASS_MARGIN = -50.0
# A user's loss or metric is compiled from this many rows on. With fewer, compiling does not pay.
MIN_ROWS_TO_COMPILE_HOOK = 2000

# Resolving a config

# The fit on dummy rows takes at least this `subsample`. A small share could draw none of those few
# rows, which is an error in CatBoost.
MIN_DUMMY_SUBSAMPLE = 0.5

# Borders

# A large table's sample is thinned to about this many quantiles for each border. Fewer make the
# search for borders quicker, and more place the borders more exactly.
QUANTILES_PER_BORDER = 64
# Sparse columns are quantized in Pools of at most this many cells. That bounds the memory, since
# CatBoost may spend a byte on each zero.
MAX_CELLS_PER_SPARSE_POOL = 1 << 25

# Reading a Pool

# A category's number is read in up to four digits of this base, with a search tree for each digit.
# A larger base needs fewer trees, but larger ones.
CATEGORY_DIGIT_BASE = 256
# The search for equal timestamps ends once this many orders in a row show no further tie. Each
# order costs a fit of one stump, and makes it less likely that a tie is missed.
TIMESTAMP_TIE_PATIENCE = 3

# Exports

# Markers of missing values may add this many keys to the tables of combinations, beyond the growth
# that is allowed in proportion to the model. More keys cover more columns, but slow the export.
MARKER_SPARE_KEYS = 1 << 20
