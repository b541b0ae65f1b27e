"""The constants of the additive mode that were chosen by measurement or judgement."""

from ternplug.boosting.tuning import PilotEffort

# --- One-column terms ---

# A number starts with at most this many cuts, and a column's categories in this many groups.
MAX_FINE_BANDS = 1000
# Stumps stop once their held-out loss has not fallen for this long. Their rate rises as they go on.
STUMP_EFFORT = PilotEffort(
    max_pilots=1, total_per_rate=60, rate_range=(0.25, 0.7), patience_factor=1.25, patience=10
)
# The loss is measured after each round of this many trees.
TREES_PER_ROUND = 10
# Without a number of trees from the user, a fold grows at most this many.
MAX_TREES = 3000
# A stump sees this share of the columns, so that columns which say the same share their effect.
COLUMNS_PER_STUMP = 0.25
# Noise on the scores spreads the cuts, and so smooths the steps. See `TreeSettings.relative_noise`.
STUMP_NOISE = 3.0
# Folds are used until they hold out this many rows, but two at least.
FOLD_ROWS = 40_000
# A band of missing values with this many rows takes half of the step to its own best effect.
MISSING_PRIOR_ROWS = 20

# --- Pairs ---

# Pairs are sought among this many of the strongest columns, on a sample of this many rows.
MAX_PAIR_COLUMNS = 40
PAIR_SAMPLE_ROWS = 30_000
# A pair is judged on a table with this many bands on each side, and is trained on the finer one.
RANKING_BANDS = 8
PAIR_BANDS = 60
# In that judgement, a cell's effect is shrunk as if it had this many more rows of no effect.
RANKING_PRIOR_ROWS = 15
# A pair needs a held-out gain of this many standard errors. Early stopping is the stricter judge.
PAIR_MIN_ERRORS = 0.5
# Once a pair is chosen, this many of the next best are judged again without what it explains.
RERANKED_PAIRS = 40
PAIR_EFFORT = PilotEffort(
    max_pilots=1, total_per_rate=100, rate_range=(0.1, 0.5), patience_factor=1.4, patience=6
)
PAIR_NOISE = 4.0

# --- Merging bands ---
# Prices are in units of the noise, which is what a useless band gains by chance.

# Even without a limit, bands merge if that costs less than this, which keeps the model small.
MERGE_PRICE = 0.05
# A page is made from at most this many of the strongest terms for each band that it may have.
TERMS_PER_BAND = 2
# Its price of a band rises by these factors, far from its limit and near it, and then falls by the
# last for some sweeps, to spend the bands that are left. Slower changes find a better page.
FAR_PRICE_FACTOR, NEAR_PRICE_FACTOR, FALLING_PRICE_FACTOR = 1.8, 1.2, 0.85
N_FALLING_SWEEPS = 10
# A band on a page has this share of the rows, kept within these counts.
MIN_BAND_SHARE = 0.01
MIN_BAND_ROWS = 30, 1000
# A cut moves to a rounder number if that costs less than the noise, or this share of a band's
# price.
ROUNDING_PRICE_SHARE = 0.05
# The effects are then fitted again, in this many sweeps over the terms.
N_REFIT_SWEEPS = 2
# Categories with fewer rows each were grouped by their own labels, so a new fit would flatter them.
MIN_ROWS_PER_REFITTED_CATEGORY = 50
# The cost of a page is measured on as many folds as hold out this many rows.
COST_ROWS = 2000


# A fit shows its progress once it has taken this many seconds.
PROGRESS_BAR_DELAY = 2.0
