"""The values that were chosen, by measurement or by judgement, for reading and checking tables."""

# Reading columns

# A numeric column with up to this many distinct words is refused, since the words most likely mean
# "missing". With more words, it is read as categories.
MAX_STRAY_WORDS = 10
# A column of many numbers may have more stray words: one for each so many distinct numbers.
NUMBERS_PER_STRAY_WORD = 100
# Scoring single rows keeps this many hashed categories, which trades memory for time.
SINGLE_ROW_CACHE_SIZE = 4096

# Sparse tables

# Where sparse input must be made dense, more cells than this are refused. They are 1 GB of float32.
MAX_DENSE_CELLS = 250_000_000
# A sparse table of up to this many cells is quicker to read as an array than column by column.
SMALL_TABLE_CELLS = 1 << 22
# With more than this share of their cells filled, numbers take less memory as an array.
MAX_SPARSE_FILL = 1 / 3

# Zeros that a sparse matrix left out

# A column without zeros may have lost them if it is missing in this share of the training rows.
LEFT_OUT_MIN_MISSING_SHARE = 0.2
# New rows are refused if this share of their cells in such columns are zeros. Fewer may be real.
LEFT_OUT_MIN_ZERO_SHARE = 0.1
# The refusal also needs this many zeros, so that a single real zero does not cause it.
LEFT_OUT_MIN_ZEROS = 2

# The warning about columns that a model cannot learn from

# Numbers are reviewed on a sample of this many rows, which bounds the cost on a large table.
REVIEW_SAMPLE_ROWS = 50_000
# An id needs this many rows, since among fewer the categories may well all differ by chance.
ID_MIN_ROWS = 50
# A column looks like an id if this share of the rows have a value of their own.
ID_UNIQUE_SHARE = 0.9
# Categories need this many more such rows, since a small table seldom repeats even real ones.
ID_EXTRA_UNIQUE_ROWS = 20
# Where the values are sentences, this smaller share of unique values shows free text.
FREE_TEXT_UNIQUE_SHARE = 0.5
# Values count as sentences, and not as names, if they have this many words on average.
FREE_TEXT_MIN_WORDS = 6
# A sparse matrix seems to store zeros or NaN on purpose if they exceed this share of its entries.
MAX_STORED_ZERO_SHARE = 0.05
# A column gets a closer look if float32 has fewer steps than about this from its least value to
# its greatest.
COARSE_FLOAT32_STEPS = 1024
# Arithmetic in float64 may leave this relative gap between equal values, which may safely merge.
FLOAT64_ROUNDING_NOISE = 1e-10
# Float32 may merge this share of a column's distinct values, since among many measurements a few
# always round to the same number.
MAX_MERGED_SHARE = 0.25
# Whole numbers are often codes or dates, so a smaller share of them may merge.
MAX_MERGED_WHOLE_SHARE = 0.05
# Whole numbers are far from zero if their range is under this share of their size. Then none of
# them may merge.
FAR_FROM_ZERO_RANGE_SHARE = 0.25

# The warning about unseen categories

# Unseen categories must exceed their expected share by this share of the rows, since a smaller
# excess is not worth a warning.
UNSEEN_MIN_EXCESS_SHARE = 0.01
# The excess must also have a lower probability than this, so that chance seldom causes a warning.
UNSEEN_MAX_P_VALUE = 1e-4
# A model that does not record how many rows its expected share rests on is taken to have seen this
# many. They are so few that only a large excess causes a warning.
DEFAULT_UNSEEN_BASIS = 100

# Holding out the latest rows

# A cut between two times must leave this share of the wanted training rows, or it is refused.
HOLDOUT_MIN_TRAIN_SHARE = 0.5
# A panel's groups share later times wherever it is cut. So its cut moves to a change of time only
# if that alters the ratio of the two sides by less than this factor.
PANEL_MAX_RATIO_CHANGE = 2

# Dask

# A list of more items than this holds rows, and not sets of rows, so it is not searched for
# collections.
MAX_SEARCHED_LIST_LENGTH = 100
# The user is warned after this many seconds on a cluster that has no worker and has asked for none.
NO_WORKER_WARNING_SECONDS = 2.0
# The warning waits longer while a worker is starting.
STARTING_WORKER_WARNING_SECONDS = 30.0
# The workers are counted this many times within the shorter wait, so that the warning is on time.
WORKER_POLLS_PER_WARNING = 4

# Messages, which must stay short enough to read

# A message quotes this many values, and counts the rest.
MAX_QUOTED_VALUES = 5
# A message that lists columns to mend quotes more, since the user needs their names.
MAX_QUOTED_COLUMNS = 20
# A quoted value is cut after this many characters, since a cell may hold a whole document.
MAX_QUOTED_CHARACTERS = 200

# A date gives a part only if the training rows span this many days. A part whose cycle has not come
# round is a second count of elapsed time, which jumps back when the next cycle begins.
MIN_DAYS_FOR_PART = {"hour": 1.5, "weekday": 13, "day": 60, "month": 365, "day_of_year": 730}
# float32 holds whole numbers up to 2²⁴, so this leaves room for three times as long after training.
MAX_ELAPSED_UNITS = 2**22

# A fit keeps the hashes of this many rows, in at most this many columns, which bounds their cost.
FINGERPRINT_ROWS = 2000
FINGERPRINT_COLUMNS = 32
# Rows to calibrate on are refused if more than this share of them were trained on.
MAX_TRAINED_ON_SHARE = 0.25
