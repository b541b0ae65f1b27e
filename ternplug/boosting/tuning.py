"""The constants of boosting that were chosen by measurement or judgement.

A *total rate* is the sum of a fit's learning rates, over all its stages.
"""

from typing import NamedTuple

import numpy as np

# --- The third branch under arity="auto" ---
# The first four prices are in units of the noise in a gain. A third branch must gain their sum.

# A useless cut adds this much in each node.
THIRD_BRANCH_PER_NODE = 1.0
# Thin branches overfit, so this price is divided by the square root of a node's rows.
THIRD_BRANCH_IN_SMALL_NODES = 400.0
# A split on another feature than the best binary split's pays this too. By luck alone, the best of
# `n` cuts adds `2 ln n`.
THIRD_BRANCH_PER_SEARCH = 16.0
# A small table has no use for more leaves, so a split pays the square of this over the rows.
THIRD_BRANCH_SMALL_TABLE_ROWS = 12_000
# That price is at most the rows over this. However small the table, a cut that explains a tenth of
# what is left is no accident.
THIRD_BRANCH_ROWS_PER_PRICE = 10
# Each exported level doubles the size of an oblivious tree. So a tree may export as this many
# levels, or as its depth plus the extra ones if that is more.
AUTO_EXPORTED_LEVELS = 8
AUTO_EXTRA_EXPORTED_LEVELS = 2

# --- The fast mode's search and leaves ---

# The cosine score all but ignores `l2`, so the score that replaces it gets only this share of it.
SEARCH_L2_SHARE = 0.3
# Under Tweedie and gamma losses, `l2` starts at this many times the dispersion. Log loss has a
# dispersion of 1.
L2_PER_DISPERSION = 4.0
# Noise slows a fit down, so it grows with the total rate. See `TreeSettings.relative_noise`.
SCORE_NOISE_PER_TOTAL_RATE = 0.25
# The noise is capped. More would help node-by-node trees too, but they would take longer.
MAX_SCORE_NOISE = 4.0
MAX_OBLIVIOUS_SCORE_NOISE = 6.0

# --- The fast mode's row sample ---
# A smaller sample makes the search faster, and its splits noisier.

# A table with fewer rows keeps the host's sample.
MIN_ROWS_TO_SAMPLE = 3000
# The share is `(SAMPLE_SHARE_ROWS / rows) ** SAMPLE_SHARE_POWER`, which is half of 16,000 rows.
SAMPLE_SHARE_ROWS = 1000
SAMPLE_SHARE_POWER = 0.25
# However large the table, at least this share of its rows is searched.
MIN_SAMPLE_SHARE = 0.15

# --- The fast mode's categories ---

# Each tree may use this share of the pool of combinations. The user's own columns are never
# thinned out.
COMBINATIONS_PER_TREE = 0.3
# Trees can reach a common key through its columns. So a combination must beat them by up to this
# many standard deviations of a useless split's gain.
COMBINATION_PENALTY = 3.0
# A combination has at most this many columns. More would lengthen the search for the pool.
MAX_COMBINATION_SIZE = 4
# This many of a column's categories may take a branch of their own. Rarer ones seldom earn one.
N_OWN_BRANCHES = 2
# An ordered column with more levels is taken for ids that someone sorted.
MAX_ORDERED_LEVELS = 254
# A search among sets of categories overfits as they grow in number. It is free up to the first
# number of bins, restricted up to the second, and left out beyond that.
MAX_FREE_SET_BINS = 32
MAX_SET_BINS = 1024
# A restricted search pays this many standard deviations of a useless split's gain for each bin.
SET_PENALTY_PER_BIN = 0.35
# A restricted search is open only to this many levels from the root.
MAX_SET_DEPTH = 2

# --- The fast mode's target statistics ---

# A statistic starts with this many borders. More would let trees fit its noise.
STATISTIC_BORDERS = 15
# Every tree gets the statistics of up to this many classes or outputs. With more, the statistic of
# each is open to some trees only, which bounds the cost of a tree.
MAX_SHARED_STATISTICS = 8
# Above this correlation, a gradient is the target on a different scale.
LINEAR_CORRELATION = 1 - 1e-6
# Above this correlation, a second statistic would add little to the first.
REDUNDANT_CORRELATION = 0.9

# --- Targets of any size ---

# Log loss gives a row a hessian of up to this, so the hosts' limits suit any from here on.
USUAL_HESSIAN = 0.25
# The hosts' least gain is absolute, so it is capped at this share of what a useless split gains at
# the start.
MAX_MIN_GAIN_SHARE = 1e-5

# --- Missing numbers ---

# A column's missing values are too few to learn from below both this count and this share of rows.
FEW_MISSING_ROWS = 50
FEW_MISSING_SHARE = 0.05
# They are learned after all if they fill at least this many rows, and their mean gradient is more
# than this many standard errors from that of all rows.
MIN_INFORMATIVE_MISSING_ROWS = 10
INFORMATIVE_MISSING_ERRORS = 4.0
# A median is taken from a sample of this many rows, which bounds its cost.
MEDIAN_SAMPLE_ROWS = 20_000

# --- The pilot's rows ---

# Holding out more rows makes the pilot's loss less noisy, and its fit less like the real one.
PILOT_HELD_OUT_SHARE = 0.2
# With fewer rows or fewer stages there is no pilot, and the host's values stand.
PILOT_MIN_ROWS = 500
PILOT_MIN_STAGES = 50
# A small table gets several pilots, which together hold out about this many rows.
PILOT_HELD_OUT_ROWS = 2000
# The held-out rows stand for new ones only if their weight is within these multiples of the share
# that was asked for.
PILOT_HELD_OUT_WEIGHT_RANGE = 0.25, 2
# If more than this share of the rows repeat others, a pilot is rewarded for memorising them.
PILOT_MAX_REPEATED_SHARE = 0.05

# --- Folds ---

# More folds give a less noisy loss, and each costs more fits.
N_TRIAL_FOLDS = 5

# Copies stay in one fold if more than this share of a class's distinct rows have any. If fewer
# rows have copies, however many, new rows will have them too.
MAX_COPIED_SHARE = 0.25

# If folds along time would hold out less than this share of the rows, since the groups last, the
# groups are held out in turn for this latest share of the rows.
LATE_ROWS_SHARE = 1 / 3

# --- Rows in the order of time ---

# One period may be a freak, so a pilot is judged on this many of the latest folds together.
N_PILOT_PERIODS = 3
# With more rows than this, a pilot has one period, and the parts of dates are tried on a sample.
MAX_ROWS_FOR_PERIODS = 60_000
# A number counts as elapsed time if its ranks correlate this well with those of the rows' times,
# on a sample of this many rows.
CLOCK_CORRELATION = 0.98
CLOCK_SAMPLE_ROWS = 2000
# Parts are left out if that lowers the periods' mean loss by this many standard errors.
UNUSED_PARTS_ERRORS = 1.5
# Leaving out elapsed time alone bets that the level will come back, which a few periods often
# suggest by chance.
UNUSED_TREND_ERRORS = 3.0

# --- Intervals ---

# Folds are added until about this many rows are held out. Their coverage is then known to 0.6%.
COVERAGE_ROWS = 4000
# A fit on such a fold reaches the plan's total rate in at most this many stages.
MAX_COVERAGE_STAGES = 200
# A fit on all the rows overfits less than one on four fifths, by about the root of that share. A
# forecast keeps the whole shift, since more rows do not lessen drift.
COVERAGE_SHIFT_SHARE = 0.88

# --- The pilot's fit ---


class PilotEffort(NamedTuple):
    """How much time pilots spend on finding the best total rate."""

    max_pilots: int
    # A pilot's rate is its total rate so far over this, within the range. So it finds a small total
    # precisely, and reaches a large one quickly.
    total_per_rate: float
    rate_range: tuple[float, float]
    # A pilot stops at `patience_factor * best + patience`, where `best` is the total rate with the
    # lowest loss so far. Going further costs time, and may find a lower loss.
    patience_factor: float
    patience: float


THOROUGH_PILOT = PilotEffort(
    max_pilots=3, total_per_rate=100, rate_range=(0.1, 0.4), patience_factor=2, patience=3
)
# Thorough pilots would take longer than a fit of at most `MAX_CHOSEN_STAGES`.
QUICK_PILOT = PilotEffort(
    max_pilots=2, total_per_rate=25, rate_range=(0.2, 0.6), patience_factor=1.5, patience=2
)
# Choosing among the parts of dates takes a dozen fits, so they are rougher still.
ROUGH_PILOT = PilotEffort(
    max_pilots=1, total_per_rate=10, rate_range=(0.25, 0.6), patience_factor=1.5, patience=2
)
# No pilot goes beyond this total rate, which bounds its time.
MAX_PILOT_TOTAL = 80.0
# A pilot whose best total lies beyond this share of its limit was still learning. The fit then
# gets at least the factor times that limit.
STILL_LEARNING_SHARE = 0.85
STILL_LEARNING_FACTOR = 2
# More rows and a lower rate bear a higher total, so the fit's total is the pilot's times this.
PILOT_TOTAL_FACTOR = 1.15
# Without a link, hessians do not shrink as the fit goes on, so overshooting costs less than
# stopping short.
PILOT_TOTAL_FACTOR_WITHOUT_LINK = 2.2

# --- The learning rate and stages that follow from a pilot ---

# An intercept alone takes about this total rate.
MIN_TOTAL_RATE = 2.0
# What the past teaches may all be of no use in the next period, so a forecast may stop sooner.
MIN_FORECAST_TOTAL_RATE = 0.3
# A single model aims at this rate. Below it, more stages gain next to nothing.
SINGLE_MODEL_RATE = 0.03
# A higher rate overshoots, so it is taken only if it is the host's.
MAX_LEARNING_RATE = 0.2
# More stages allow a finer rate, and cost time and size. The upper limit gives way to the host's
# number if that is higher.
MIN_CHOSEN_STAGES = 100
MAX_CHOSEN_STAGES = 300

# --- Time ---

# Beyond this share of a time limit, pilots go on only while there is time for the whole fit.
PILOT_TIME_SHARE = 0.4
# When few stages can be afforded, the rate may rise as far as this to reach the same total.
MAX_RAISED_RATE = 0.5
# A stage on all the rows takes about this many times as long as a pilot's.
STAGE_TIME_OVER_PILOT = 1.35
# `Booster.trees` takes about this long for each split, and a time limit must leave room for it.
SECONDS_TO_CONVERT_A_SPLIT = 5e-6
# With fewer rows, the permutations' threads would mostly wait for Python's lock.
MIN_ROWS_FOR_PARALLEL_PERMUTATIONS = 20_000

# --- Plans that are refused ---

# Histograms and leaves together may take this much memory. A larger plan is refused in advance.
MAX_PLAN_BYTES = 32 * 2**30
# Statistics are not yet computed when the memory is estimated, so each is given this many bins.
ESTIMATED_BINS_PER_STATISTIC = 32
# A deep tree is taken to hold a histogram for at most one node in this many rows.
ESTIMATED_ROWS_PER_OPEN_NODE = 8
# With an eval set to stop on, a huge number of trees only means "until it stops".
MAX_LIKELY_STAGES = 10_000

# --- Fits that are refused ---
# Stricter values would catch more useless fits, and would also refuse some sound ones.

# A loss is far above another if it is higher by more than this share of that other.
FAR_ABOVE_SHARE = 0.5
# A loss that keeps more than this share of its value has not moved.
UNMOVED_LOSS_SHARE = 0.98
# From this `imbalance` on, the errors lie on one side, and the fit needs a closer look.
ONE_SIDED_IMBALANCE = 0.5
# A fit with a lower total rate was made short, and may end anywhere on its way.
MIN_TOTAL_RATE_TO_CONVERGE = 5.0
# The last tree's values are multiplied by each of these, to see whether its step was too short.
LONGER_STEP_FACTORS = 10.0 ** np.arange(2, 13)
# The step was too short if a longer one takes away more than this share of the loss.
LONGER_STEP_GAIN_SHARE = 0.1
# With fewer rows for each leaf, any tree would gain from a longer step.
LONGER_STEP_MIN_ROWS_PER_LEAF = 10
