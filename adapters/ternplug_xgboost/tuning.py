"""The adapter's constants that were chosen by measurement or judgement.

Values that are copied from XGBoost, and the limits of its format, lie by the code that uses them.
"""

# --- Cuts of numeric columns ---

# Unless parity is asked for, the cuts come from this many rows. Sketching a million rows takes as
# long as growing dozens of trees.
SKETCH_SAMPLE_ROWS = 100_000
# XGBoost sketches dense columns in batches of about this many cells at most. Larger batches need
# fewer calls, but each batch is copied.
SKETCH_CELLS_PER_BATCH = 1 << 22

# --- Categories ---

# Set splits tell apart this many of a column's most frequent categories. Every node of an export
# stores its own set, so the limit bounds the size of a model.
MAX_SET_CATEGORIES = 8192
# Target statistics tell apart this many. They are exported as sets too, so the same reason holds.
MAX_STATISTIC_CATEGORIES = 4096

# --- Rows and weights ---

# A DMatrix that stores less than this share of its cells, and no zero, probably came from a sparse
# matrix. The gaps of a fuller one may as well be missing values.
MAX_SPARSE_DENSITY = 0.5
# Below this mean weight, XGBoost's default limits are scaled to the weights, since they would
# otherwise forbid most splits.
SMALL_MEAN_WEIGHT = 0.1

# --- Exports ---

# An export's margins may be this far from ours, because XGBoost adds leaves in float32.
EXPORT_TOLERANCE = 1e-5
# A logistic bias is clipped to this margin before it becomes `base_score`. Beyond it, a
# probability is too near 1 for float32.
MAX_BASE_SCORE_MARGIN = 13.0
# A node keeps one bit for each category code up to its largest, so codes from here on are avoided.
MAX_CHEAP_CATEGORY_CODE = 1 << 16
# XGBoost has no empty set of categories. A code this far past the last one stands in for it.
EMPTY_SET_CODE_GAP = 1000
# With at most this many category names, either side of a split makes a small set, so the export
# can afford to put the sides where XGBoost would.
MAX_SMALL_CODEBOOK_SIZE = 256
# A split of missing values from all numbers is exported with a copy of one subtree, for -inf.
# Copies within copies double a tree again and again, so they may multiply its leaves by at most
# this factor.
MAX_EXPORT_LEAF_GROWTH = 4
# An exported tree of at most this many leaves is small, and keeps its copies whatever the factor.
MAX_SMALL_TREE_LEAVES = 256
