"""The values of a comparison that were chosen by judgement, and for which others would also work.

The report's fixed wording repeats the confidence, the calibration bins and the large value change.
"""

# Folds and early stopping

# More folds would give narrower intervals, and cost more fits.
DEFAULT_FOLDS = 5
# This share of each training part decides when to stop. More would make that decision steadier,
# and leave fewer rows to train on.
EARLY_STOPPING_SHARE = 0.15
# A fold with fewer training rows is refused, since too few would be left to stop on.
MIN_FOLD_TRAINING_ROWS = 10

# Intervals

# At this customary level, about one interval in twenty leaves out the true difference.
INTERVAL_CONFIDENCE = 0.95
# Each baseline is fitted this many more times, to show what the seed alone changes. Each refit
# makes that figure steadier, and costs two fits.
N_SEED_CHECKS = 3
# A single test set is cut into this many blocks for the jackknife. More would give it more degrees
# of freedom, but would part more rows that depend on each other.
N_JACKKNIFE_BLOCKS = 10

# Timing

# Each arm is first run for this many stages, to compile its kernels before any clock starts.
WARM_UP_STAGES = 3
# Fit times within this ratio are called about equal, since wall times so close tell nothing.
SAME_SPEED_RATIO = 1.1

# Learning curves

# Each stage at which a curve is measured is this many times the last. The loss changes fastest in
# the first stages, and each point costs a scoring.
CURVE_STAGE_RATIO = 1.35
# An arm ran out of trees if this last share of its stages still lowered the loss.
LATE_STAGE_SHARE = 0.1
# Those stages must bring more than this share of the whole fall, or the curve counts as flat.
MIN_LATE_GAIN_SHARE = 0.001
# The result says so only if it happened on this share of the folds, since one fold can still be
# improving by chance.
OUT_OF_TREES_FOLD_SHARE = 0.5
# Early losses would flatten the rest of the chart, so its axis ends this share of the whole fall
# beyond the worst final loss.
CHART_SHOWN_FALL = 0.15
# The axis goes on beyond the best loss by this share of its length, to keep curves off the edge.
CHART_PADDING = 0.05

# The report's other sections

# A category with fewer training rows counts as rare, since its statistics rest on few labels.
RARE_SUBGROUP_BELOW = 10
# The report lists this many ternary splits for an arm, which keeps its table short.
N_REPORTED_SPLITS = 8
# The report counts the rows whose probability moves by more than this, as a user might notice.
LARGE_PROBABILITY_CHANGE = 0.05
# For a predicted value the limit is in standard deviations of the target, so that it has no unit.
LARGE_VALUE_CHANGE = 0.1

# With both times and groups, at least this share of the latest rows must be of groups that are not
# trained on, to stop on. A larger share makes stopping less noisy, and costs training rows.
GROUPS_TO_STOP_ON_SHARE = 0.25
