"""The values that were chosen, by measurement or by judgement, for working with a trained model.

`ternplug.compute.kernels` compiles some of these in.
"""

# Prediction

# With fewer rows than this, walking each row down a tree beats putting every split to every row.
MIN_ROWS_TO_SWEEP = 16
# A key table has a byte for each key and channel. This limit bounds its size by that of the
# conditions in it.
MAX_CHANNELS_PER_KEY_TABLE = 64

# Levels that score a missing number as its median

# The corrections are fitted on this many training rows, which trades their precision for time.
MISSING_LEVEL_SAMPLE_ROWS = 1000
# The mean squared error that may be left is a sum of two terms. The first is this share of the mean
# squared change that the median itself makes in the margins.
MISSING_LEVEL_FILL_TOLERANCE = 0.03
# The second is this share of the variance of the margins, which spares columns that hardly matter.
MISSING_LEVEL_VARIANCE_TOLERANCE = 0.002
# A level doubles its tree, so it must remove this share of the error that may be left.
MISSING_LEVEL_MIN_IMPROVEMENT = 0.08
# A leaf's correction is shrunk to the mean as if by this many rows, since a leaf may have few.
MISSING_LEVEL_SMOOTHING_ROWS = 2.0
# Only this many columns, those with the most gain, are corrected, since each costs time and size.
MISSING_LEVEL_MAX_COLUMNS = 64
# A column tries twice as many trees as it may take, so that it has a choice among them.
MISSING_LEVEL_CANDIDATES_PER_TREE = 2
# A column that may take few trees still tries this many.
MISSING_LEVEL_MIN_CANDIDATES = 8
# The model has a budget of this many added levels for each of its trees, which bounds its size.
MISSING_LEVEL_BUDGET_PER_TREE = 0.3
# A column may take this share of the budget that is left, so that later columns get some too. It
# may always take one level.
MISSING_LEVEL_BUDGET_SHARE = 0.15
# However large the budget is, one column changes at most this many trees.
MISSING_LEVEL_MAX_TREES_PER_COLUMN = 20
# One tree gets at most this many levels, since each doubles it.
MISSING_LEVEL_MAX_PER_TREE = 3
# A node-by-node tree with more leaves than this is too large to be doubled.
MISSING_LEVEL_MAX_NODE_LEAVES = 1 << 14

# Markers of missing values in an export

# A model may grow by this factor in order to tell markers from numbers.
MARKER_GROWTH_FACTOR = 4
# Beyond that, oblivious trees may gain this many leaf values, which take a few seconds to export.
MARKER_SPARE_OBLIVIOUS_VALUES = 1 << 22
# Node-by-node trees may gain this many leaves, for the same reason.
MARKER_SPARE_LEAVES = 1 << 18
# A marker's branch gets this share of the cover. With none, it would have no SHAP values.
MARKER_COVER_SHARE = 1e-6
# This many splits that isolate a marker are cached, since many trees ask for the same ones.
MARKER_SPLIT_CACHE_SIZE = 1 << 12

# The rows on which an export is checked

# Even a small model is checked on this many rows, so that its columns meet in many combinations.
MIN_PROBE_ROWS = 512
# For every so many values of a column, one more is missing, and one more is an unseen category.
PROBE_VALUES_PER_SPECIAL = 8
# The search for a known combination draws this many rows. The costly draw follows only a failure.
PROBE_SEARCH_ROWS = (256, 8192)
# Each projection adds this many rows with a known combination, so that many projections stay cheap.
PROBE_ROWS_PER_PROJECTION = 4

# Descriptions and plots, which must stay short enough to read

# A split on a statistic of a column with up to this many categories is described by listing them.
MAX_LISTED_CATEGORIES = 50
# A line of text or a picture names this many categories, and counts the rest.
MAX_CATEGORIES_PER_LINE = 4
# A summary names this many columns, those with the most gain.
MAX_SUMMARY_COLUMNS = 10
# A threshold is shown as the next float32 if that is shorter by more than this many characters,
# since it was then meant as that round number.
ROUND_THRESHOLD_SAVED_CHARACTERS = 2
# A plot has at most this many lines. Levels that would need more are folded into their parents.
MAX_PLOT_LINES = 150
# Levels beyond this many are folded too, which bounds the plot's width.
MAX_PLOT_LEVELS = 10

# Calibration needs this many rows, and this many expected beyond the outermost quantile.
CALIBRATION_MIN_ROWS = 50
CALIBRATION_ROWS_PER_TAIL = 5
# Sorted quantiles are shifted this many times, after which the shifts have all but settled.
CALIBRATION_SORTED_ROUNDS = 20
# A variance is scaled so that the central interval of this probability covers it.
CALIBRATED_COVERAGE = 0.8
# Before any rows are seen, a shift and the logarithm of the scale have a deviation of 2.
CALIBRATION_PRIOR_PRECISION = 0.25


# The cuts are the quantiles of a sample of this many rows.
CUT_SAMPLE_ROWS = 100_000

# A model keeps the shares of its training rows in this many bands of each column, to tell drift.
# They are counted on a sample, in at most this many columns.
PROFILE_BANDS = 10
PROFILE_ROWS = 2000
MAX_PROFILED_COLUMNS = 200


# Half of the probe dates are drawn from this many days, which hold a leap year.
PROBE_DAYS = 1500
