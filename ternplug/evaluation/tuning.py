"""The constants of an evaluation that were chosen by judgement."""

# More calibration bins would show more detail, with fewer rows and so more noise in each.
N_CALIBRATION_BINS = 10

# A confusion table of more classes than this could not be read.
MAX_CONFUSION_CLASSES = 20
# A column has drifted if its population stability index is above this, which is the usual limit,
# and chance would give such an index less often than this.
DRIFT_MIN_INDEX = 0.1
DRIFT_MAX_P_VALUE = 1e-4
# A column gives the target away if it alone explains this share of it, in rows that it did not
# learn from. That is judged on so many bands, in a table of at least so many rows.
LEAK_MIN_SHARE = 0.95
LEAK_BANDS = 100
LEAK_MIN_ROWS = 40
LEAK_SAMPLE_ROWS = 20_000

# A longer text in a table is wrapped in the terminal, and gets the whole width of a page.
MAX_CELL_CHARACTERS = 56
