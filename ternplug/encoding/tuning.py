"""The constants of the encoding that were chosen by measurement or judgement.

`ternplug.compute.kernels` compiles some of these in.
"""

# --- Storing and finding bins ---

# A feature stays sparse up to this share of stored rows. The histograms of a fuller one are built
# sooner from a dense block.
MAX_SPARSE_FILL = 1 / 8

# --- Folds and weights of target statistics ---

# Out of fold, a row reads all the folds but its own. With more folds it reads more of the rows, but
# its statistic comes nearer to leave-one-out, from which trees can read its label.
STATISTIC_FOLDS = 5
# Out-of-fold statistics are noisy with fewer rows than this, or with fewer groups than this for
# each row of the mean group.
SMALL_TABLE_ROWS = 500
# Such a table gets this many arrangements of its rows, which average the noise away.
SMALL_TABLE_PERMUTATIONS = 4
# Up to this many of the heaviest weights are clipped. Otherwise the keys without a heavy row would
# count for next to nothing.
MAX_CLIPPED_WEIGHTS = 30
# At most one weight in this many is clipped, so that a small table keeps most of its weights.
ROWS_PER_CLIPPED_WEIGHT = 20

# --- Smoothing and borders of target statistics ---

# The prior counts for at least this many rows, so that one row never sets a key's mean alone.
MIN_SMOOTHING_ROWS = 0.25
# The prior counts for at most this many rows, even in a column that seems to explain nothing.
MAX_SMOOTHING_ROWS = 100.0
# A mean's number of borders is multiplied by this over `sqrt(smoothing)`, where that exceeds 1. The
# less the rows of a key vary, the more bins its mean deserves.
MEAN_BORDER_FACTOR = 2
# A mean's bins lie halfway between equal rows (0) and equal widths (1). Quantiles alone leave a
# rare class's few high rates, which matter most, in a single bin.
MEAN_BORDER_EVENNESS = 0.5
# A mean's borders lie at least this many standard errors apart. Out of fold, a key's mean is lower
# where its own rows are high, so trees that can cut between its folds would read the labels.
MEAN_BORDER_MIN_GAP = 0.5
# Borders are chosen from a sample of this many rows, which bounds the time of sorting.
BORDER_SAMPLE_ROWS = 20_000
# A key with at least this many rows is scored within the range of its training rows' statistics.
# With fewer rows, that range says little.
MIN_ROWS_TO_CLIP_MEAN = 20
# A count that fewer keys share serves trees as an identifier, so those keys must keep their bin.
MIN_KEYS_SHARING_A_COUNT = 10

# --- Rare and unseen categories ---

# A category with fewer training rows is rare: too small for a branch of its own, so the rare ones
# may share one.
RARE_CATEGORY_ROWS = 5
# Trees can learn what an unseen key means from this many training rows that read as unseen.
ENOUGH_UNSEEN_ROWS = 30
# In a small table, this share of the rows is enough.
ENOUGH_UNSEEN_SHARE = 0.05
# This many rows of each category read as unseen, if the column explains the whole target and is a
# proxy for all the others. More rows prepare trees better, but teach them less about the category.
UNSEEN_ROWS_PER_CATEGORY = 2.0
# New categories are looked for in this last share of the rows, which stands for the future.
ARRIVAL_LATE_SHARE = 1 / 3
# Categories count as arriving if the late rows' share of new ones exceeds chance by this much.
MIN_ARRIVAL_SHARE = 0.1
# Arrivals make at most this share of the rows read as unseen, so that the column stays of use.
MAX_ARRIVAL_SHARE = 0.3
# Arrivals count only in a column that holds more than this share of the other columns' effects.
# That spares a table which is merely sorted by an independent column.
MIN_ARRIVAL_PROXY_SHARE = 0.02
# A column without statistics is cut into at most this many bins to estimate its effect, so that
# each bin has enough rows.
EFFECT_BINS = 16
# At most this many such columns have their effect estimated, which bounds the time on wide tables.
MAX_EFFECT_COLUMNS = 200

# --- Undeclared groups ---

# A column can group the rows only if it explains more than this share of the target's variance.
# Below that, the rows of a category reveal less of each other's labels.
GROUPING_MIN_EXPLAINED = 0.5
# A category of up to this many rows is small enough to be one entity, such as a customer.
GROUPING_MAX_ROWS = 30
# More than this share of the rows must lie in such small categories. A few may be larger.
GROUPING_MIN_SMALL_SHARE = 0.8

# --- Copies of rows ---

# Equal rows are copies if chance would repeat such a row less than once in 50 tables.
COPY_MAX_CHANCE = 0.02
# Copies never differ in their label. So rows with equal columns are taken to be independent if
# their labels differ more than this share as often as those of any two rows.
COPY_MAX_LABEL_DISAGREEMENT = 0.2
# A table has no copies if it has at most this many distinct rows for each repeat of the median one,
# since those rows will come again. So 100 rows are few if each comes ten times.
FEW_DISTINCT_ROWS_PER_REPEAT = 10

# --- Combinations of columns ---

# The search reads at most this many rows, which bounds its time and memory on any table.
COMBINATION_SEARCH_ROWS = 50_000
# For the same reason, it combines only this many of the most predictive columns.
COMBINATION_SEARCH_COLUMNS = 20
# Only this many of the best combinations of one size are extended into candidates for the next.
COMBINATION_BEAM_WIDTH = 8
# The combinations of each size hold this many columns in all: 24 pairs, 16 triples and 12 of four.
# Each combination costs training time and memory.
COMBINATION_COLUMNS_PER_SIZE = 48
# A combination's gain must exceed this many standard errors, so that few pass by luck.
COMBINATION_MIN_STANDARD_ERRORS = 2.0
# It must have this many times the keys of its parts. Otherwise one column follows from the others.
COMBINATION_MIN_KEY_RATIO = 1.02
# The search smooths a key's mean residual by this many rows, which damps the keys with few.
COMBINATION_SMOOTHING_ROWS = 5.0
# Trees can reach a key with this many rows through its columns, so its statistic adds only noise.
COMBINATION_COMMON_KEY_ROWS = 50
# A combination's importance is divided among its columns on this many rows, which bounds the time.
CREDIT_SAMPLE_ROWS = 10_000

# Codes are renumbered through a table if that needs at most this many places for each row. A larger
# one would take longer to clear, and more memory, than hashing does.
CODE_TABLE_PLACES_PER_ROW = 4

# This many standardised targets are kept for all projections. Each takes eight bytes for each row.
MAX_KEPT_TARGETS = 4

# A column's categories last if, for a mean row, its category spans this share of the rows in time.
LASTING_CATEGORY_SPAN = 0.8
