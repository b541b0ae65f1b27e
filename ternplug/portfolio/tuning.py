"""The constants of `mode="best"` that were chosen by measurement or judgement.

A *total rate* is the sum of a fit's learning rates, over all its stages.
"""

from typing import Literal, NamedTuple

# --- The candidates ---

Borders = Literal["host's", "coarse", "fine"]
CategoryTreatment = Literal["as in fast", "one-hot", "no combinations", "ordered"]


class Variation(NamedTuple):
    """How one candidate departs from the fast mode's plan."""

    # "mixed" takes three branches wherever they gain at all, until the exported levels run out.
    shape: Literal["auto", "binary", "mixed"]
    more_levels: int = 0
    l2_factor: float = 1.0
    # Along the path, leaves are pulled towards their parents. See `PathLeaves`.
    is_along_path: bool = False
    decay: float = 0.0
    # The next three are shares. With `rows_per_tree` below 1, a plain random share of the rows
    # takes the place of the plan's sample.
    columns_per_tree: float = 1.0
    columns_per_level: float = 1.0
    rows_per_tree: float = 1.0
    borders: Borders = "host's"
    categories: CategoryTreatment = "as in fast"
    # Trees may be oblivious even if the host's are not. No deep variation is, since it would double
    # the export.
    is_oblivious: bool = False


# In a candidate that decays, each stage shrinks the earlier ones by this times its learning rate.
CANDIDATE_DECAY = 0.01
# The candidates are meant to err differently. They are tried in this order, which matters under a
# time limit.
VARIATIONS = (
    Variation("auto"),
    Variation("binary", more_levels=2, is_along_path=True, decay=CANDIDATE_DECAY),
    Variation("mixed", more_levels=-1, l2_factor=0.3, categories="one-hot"),
    Variation(
        "auto",
        l2_factor=0.4,
        decay=CANDIDATE_DECAY,
        columns_per_tree=0.6,
        categories="ordered",
        is_oblivious=True,
    ),
    Variation("binary", more_levels=-3, l2_factor=0.3, borders="fine", is_oblivious=True),
    Variation("binary", more_levels=1, l2_factor=0.15, columns_per_level=0.25),
    Variation(
        "auto",
        l2_factor=0.5,
        is_along_path=True,
        decay=CANDIDATE_DECAY,
        borders="fine",
        is_oblivious=True,
    ),
    Variation("mixed", more_levels=-2, l2_factor=0.2, categories="no combinations"),
    Variation("binary", more_levels=2),
    Variation("binary", l2_factor=0.3, borders="coarse", categories="one-hot"),
    Variation("mixed", more_levels=-1, l2_factor=5.0, columns_per_level=0.3, categories="ordered"),
    Variation("auto", more_levels=-1, rows_per_tree=0.35, is_oblivious=True),
)
# Under `arity=2`, these further levels give a binary tree about as many leaves as a mixed one.
BINARY_LEVELS_FOR_MIXED = 2
# Coarse borders smooth a column, and fine ones, which are added to the host's, resolve more of it.
N_COARSE_BORDERS = 24
N_FINE_BORDERS = 768
# A column with fewer borders has few values, and keeps the host's borders in every candidate.
MIN_BORDERS_TO_VARY = 2 * N_COARSE_BORDERS
# Unless there are this many times as many fine borders, the host's part nearly all values already.
MIN_FINE_BORDER_RATIO = 1.25
# A column with more categories keeps its statistics, since each category would get few rows.
MAX_ONE_HOT_CATEGORIES = 250
# Each node of a path adds a step, so leaves along the path get this many times the plan's `l2`.
PATH_L2_FACTOR = 4.0
# Trees that grow node by node may become oblivious only within this many exported levels, since
# each level doubles their size.
MAX_OBLIVIOUS_LEVELS = 8
# With more sums than this in a node's histograms, no candidate gets more levels or finer borders.
# Two more levels, or fine borders, would make the histograms four times larger.
MAX_HISTOGRAM_SUMS_TO_GROW = 100_000

# --- The folds ---


# --- A trial on one fold ---

# A trial's rate is its total rate so far over this, within the range. So it finds a small total
# precisely, and reaches a large one quickly.
TRIAL_TOTAL_PER_RATE = 100
TRIAL_RATE_RANGE = 0.12, 0.4
# If the user set the stages, a trial's rate is at least what reaches this total rate within them.
USUAL_TOTAL_RATE = 20.0
# The loss is first measured at this total rate, and then whenever the total has grown by the
# factor. More checks would place the lowest loss better, and cost time.
FIRST_CHECK_TOTAL = 0.5
CHECK_GROWTH_FACTOR = 1.22
# A trial goes this many checks beyond the lowest loss. The first has no other folds to rely on.
FIRST_TRIAL_PATIENCE = 2
LATER_TRIAL_PATIENCE = 1
# Early trees are noisy, so a lowest loss before this total rate proves nothing.
MIN_TRIAL_TOTAL = 4.0

# --- Choosing and weighting the members ---

# This many candidates are kept after the first fold, and from the second on. Keeping more would
# cost time, and would drop fewer by bad luck.
N_CANDIDATES_KEPT = 8, 6
# With one greedy step for each member, half of the weight is shared equally whatever the folds
# say, so that a small table cannot overfit the weights.
BLEND_STEPS_PER_MEMBER = 1

# --- A member's fit on all the rows ---

# More rows, a lower rate and a mean of models all bear a higher total rate than a trial's, so that
# is multiplied by a factor. The longer the folds went on learning, the less there is to lose by
# overshooting. So the factor is the trials' total over this, within the limits below.
MEMBER_TOTAL_PER_FACTOR = 10.0
MIN_MEMBER_TOTAL_FACTOR = 1.15
MAX_MEMBER_TOTAL_FACTOR = 1.5
# Overshooting costs least without a link, as in a pilot. A member whose trials ended while it was
# still learning gets this factor too.
MAX_MEMBER_TOTAL_FACTOR_WITHOUT_LINK = 2.0
# A member aims at this rate, with at least this many stages. A lower rate would cost time and size.
MEMBER_RATE = 0.05
MIN_MEMBER_STAGES = 60
# The members share about this many stages by weight, which bounds the model's size.
MAX_PORTFOLIO_STAGES = 4000
# A member that the deadline cut short is left out, unless it has this share of its stages.
MIN_FINISHED_SHARE = 0.7

# --- Time and memory ---

# One fold may take this share of the time that is left, which leaves some for the others.
FOLD_TIME_SHARE = 0.35
# A member's fit on all the rows takes about as long as this many trials.
MEMBER_COST_IN_TRIALS = 2.5
# A stage on all the rows takes about this many times as long as a trial's.
STAGE_TIME_OVER_TRIAL = 1.3
# The members may take this share of the time that is left after the trials. The rest is for adding
# up the trees and for reporting, which takes longer if each stage is measured.
MEMBERS_TIME_SHARE = 0.92
MEMBERS_TIME_SHARE_WITH_STAGED_METRICS = 0.7
# A progress bar appears after this many seconds, so that a short fit shows none.
PROGRESS_BAR_DELAY = 1.0
# Fits that run in parallel hold at most this many margins in all, which bounds their memory.
MAX_PARALLEL_MARGINS = 2_000_000
