"""The values of rewriting that were chosen by judgement, and for which others would also work."""

# Third branches

# Noise alone passes for a third branch with this chance, over all the cuts of one candidate
# feature. A lower level would add fewer useless branches, and miss more useful ones.
CUT_SIGNIFICANCE_LEVEL = 0.05
# A third branch may set apart the keys that were seen at most one of these numbers of times. The
# counts double, so that a few bins cover every degree of rarity.
RARE_KEY_COUNTS = (0, 1, 2, 4, 8, 16)

# Validating the refined model

# Without an eval set, this share of the rows is held out. More would detect a smaller gain, and
# leave fewer rows to refine on.
REFINING_HOLDOUT_SHARE = 0.2
# With fewer rows than this, too few would be held out to compare two models on.
MIN_ROWS_TO_HOLD_OUT = 10
# The refined model must gain more than this many standard errors. A model that is no better then
# passes about one trial in forty.
MIN_GAIN_IN_STANDARD_ERRORS = 2
# The standard error comes from this many random swaps of the two models' margins. Each makes it
# steadier, and evaluates the metric twice.
N_MARGIN_SWAPS = 50
# Rows in time order are swapped in this many periods. More would give a steadier standard error,
# but would part more neighbours that err together.
N_SWAPPED_PERIODS = 20

# Memory

# Rows are routed in chunks that hold about this many outcomes of splits, of one byte each. The
# size bounds the memory, and changes no result.
MAX_OUTCOMES_PER_CHUNK = 1 << 26
