"""The command line's values that were chosen by judgement, and for which others would also work."""

# Host configs

# `fit` and `compare` use this config without `--config`. Both hosts know these names. Early
# stopping is meant to end the fit before the limit of trees does.
DEFAULT_HOST_PARAMETERS = {
    "n_estimators": 2000,
    "learning_rate": 0.08,
    "early_stopping_rounds": 100,
}
# The demo grows a few small trees, so that a user's first run takes seconds.
DEMO_HOST_PARAMETERS = {
    "n_estimators": 80,
    "max_depth": 4,
    "learning_rate": 0.15,
    "early_stopping_rounds": 20,
}

# It then times a default config on this many rows, and shows a model of this many bands.
DEMO_RACE_ROWS = 4000
DEMO_BANDS = 14

# Inferring the types of columns

# A target of whole numbers is taken for classes if it has at most this many distinct values. With
# more, it is likelier to be a count or an amount.
MAX_NUMBERED_CLASSES = 10
# A target with more classes is refused, since it is likelier to be an id or free text.
MAX_CLASSES = 1000
# A column with at least this many distinct numbers for each distinct word is taken for numbers
# with stray words among them. It is refused, so that it does not become categories in silence.
NUMBERS_PER_STRAY_WORD = 100

# A year of two digits is taken to lie in the hundred years from this one.
FIRST_SHORT_YEAR = 1950

# The other columns of a file show its decimal mark in this many rows.
MARK_SAMPLE_ROWS = 2000
# The header is sought among this many first lines, and the separator is told from as many.
HEADER_SEARCH_LINES = 60

# Detecting mistakes in a file

# A column that has lost or gained percent signs since training is refused if its size has moved by
# more than this, which is halfway to a hundredfold.
PERCENT_MAX_RATIO = 10

# A last row is taken for totals only below at least this many nonzero values. Fewer might add up
# to the next value by chance.
TOTALS_MIN_VALUES = 10
# A total may differ from the sum by this share, since the values in a file are rounded.
TOTALS_TOLERANCE = 1e-5
# The check for stray quotes learns what rows look like from at most this many, evenly spaced.
# More would show rarer kinds of value, and take longer.
QUOTE_CHECK_ROWS = 1000
# The check for a wrong encoding joins this many non-ASCII cells of each column, to bound its work.
ENCODING_CHECK_CELLS = 100

# Memory

# The lines of a text file are scanned in chunks of this size, so that the file is not held twice.
LINES_PER_CHUNK = 50_000
# `predict` gives a cluster this many files at a time for each thread. More would keep the workers
# busier, and hold more predictions in memory.
FILES_PER_WORKER_THREAD = 2

# The length of messages, which should show enough to find a mistake and still be easy to read

# A message, or the table of columns, lists this many of a column's values.
MAX_LISTED_VALUES = 3
# An error about an absent column lists this many of the file's columns.
MAX_LISTED_COLUMNS = 25
# An error quotes this many characters of a cell.
MAX_QUOTED_CHARACTERS = 40
# The table of columns shows this many characters of a category.
MAX_LABEL_CHARACTERS = 20
