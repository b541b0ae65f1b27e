"""The records and arrays that growing a tree reads and changes.

They are allocated once for a fit, by `ternplug.tree.workspace`. Kernels allocate nothing and keep
no state of their own. `ternplug.compute.kernels` compiles these definitions in.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Floats, Indices, Ints, Mask, Numbers
from ternplug.compute.structs import Struct
from ternplug.encoding.binned import BinnedRows
from ternplug.tree.params import SamplerParams, TreeParams

Records = NDArray[Any]
Record = Any

NONE = -1  # It stands for no feature, node, slot, bin or cut.
ENTRIES_PER_LINE = 8  # A line of the processor's cache holds this many 64-bit numbers.


def _record(integers: str, floats: str = "") -> np.dtype:
    """Return a record type with these int64 and float64 fields. Spaces separate the names."""
    fields = [(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()]
    return np.dtype((np.record, fields))


# A FEATURE is what the kernels know of one feature.
FEATURE = _record(
    # These are copied from `FeatureInfo`.
    "kind n_bins has_missing_bin width unseen_bin neutral_bin allows_sets "
    # `missing_bin` is copied too, but is NONE unless missing values are exempt from a constraint.
    "missing_bin "
    # The constraint is +1 if values must rise with the feature, -1 if they must fall, and else 0.
    "monotone "
    # The features of one column or combination share a source, and are sampled together.
    "source "
    # Features share this number if a host stores their target statistics in one table.
    "table "
    # Only nodes above this depth may use the feature.
    "max_depth "
    # Each tree gives the feature a group, or NONE if it is left out. Its bin starts at the bit
    # `shift` of that group's words, and its bins start at the entry `offset` of a histogram.
    "group shift offset",
    # The feature must gain this much more than a plain column, in standard deviations of a useless
    # split's gain.
    "penalty "
    # The feature's score is multiplied by `next_discount`, which the splits so far may have waived.
    # `discount` keeps the value from the start of the tree.
    "discount next_discount",
)

# A GROUP is a run of `Sample.members`, whose bins fill a run of entries in each histogram. `block`
# says how those features are stored, as in `BinnedRows.block`.
GROUP = _record("block first_member n_members first_entry n_entries")

# A NODE is one node of the tree that is being grown.
NODE = _record(
    # `n_rows` counts only the rows of the sample.
    "parent depth n_rows "
    # The node's histogram is `Nodes.histograms[slot]`.
    "slot "
    # A built histogram is subtracted from the one in this slot, which the node's largest sibling
    # has inherited from their parent. For the root and for a largest child it is NONE.
    "subtracts_from "
    # A built histogram is summed from the node's rows. The others are found by subtraction.
    "is_built "
    # The node's split is `Search.splits[split]`.
    "split "
    # A node's children are consecutive. A leaf has NONE.
    "first_child "
    # In an oblivious tree this is the node's number as a leaf. Once any tree is finished, the nodes
    # in `Nodes.made` have the numbers of their splits here.
    "number"
)

# A CANDIDATE is a feature's best split of one arity, as cuts in one of its layouts. A binary split
# has the same first and last cut.
CANDIDATE = _record("layout first_cut last_cut", "score")

# An ESTIMATE is what screening finds of a feature's best single cut.
ESTIMATE = _record("", "score gain")

# A SCALE holds one output's penalties in its quantised units, and the factor that brings a score in
# those units into units of `TREE.gain_noise`.
SCALE = np.dtype((np.record, [("score", "f4"), ("l1", "f4"), ("l2", "f4"), ("min_hessian", "i4")]))

# A SPLIT is a candidate that was chosen, with its gains.
SPLIT = _record(
    # In a finished tree, the branch of each bin is listed from `Structure.branches[start]` on.
    "feature n_branches start",
    # The score is the host's, and its gain is over the score of the nodes left whole.
    "score score_gain "
    # The gain is the fall in the objective. The net gain pays gamma for each non-empty leaf added.
    "gain net_gain",
)

# A TREE holds the scalars of the tree that is being grown.
TREE = _record(
    # The tree's derivatives start at the row `first_output` of `Rows.gradients`, and `step` is the
    # step that began last. If the tree `is_packed`, the last tree's `Sample.words` still hold.
    "seed first_output step is_packed is_screened "
    # Histograms are shared out among `n_builders` threads by feature, times `n_parts` by row.
    "n_builders n_parts "
    # If this is set, other machines have the rows, and take the steps that read them.
    "lacks_rows "
    # These count what is in use of `Sample.groups` and `Sample.members`, of the arrays in `Nodes`,
    # and of the searches.
    "n_groups n_members n_nodes n_open n_searches n_pending n_splitting n_free_slots n_made "
    # The tree has this many leaves and ternary splits so far. An oblivious level is one split.
    "n_leaves n_ternary",
    # Both are copied from `NextTree`.
    "random_strength last_leaf_size "
    # A gradient-based sample draws rows by these: see `GradientSampler`.
    "threshold regulariser "
    # A useless cut adds this much to the leaf scores of one node, on average.
    "gain_noise "
    # `gain_spread` is the standard deviation of what it adds. `score_spread` is the same where
    # leaves are weighed as in the host's score.
    "gain_spread score_spread "
    # The noise that is added to scores has this standard deviation.
    "score_noise "
    # A row with weight adds at least this much to the statistic that counts rows.
    "one_row",
)


@dataclass(frozen=True, eq=False)
class Rows(Struct):
    """The training rows, or a run of them. Kernels only read them.

    The run starts at `first_row` in a whole table of `n_rows`. It is cut into blocks of `per_block`
    rows, each of which is a task in the steps that go by rows.
    """

    bins: BinnedRows
    first_row: int
    n_rows: int
    per_block: int
    gradients: Floats  # (outputs of all permutations, rows)
    hessians: Floats  # (outputs of all permutations, rows)
    weights: Floats  # (rows,), or fewer if they were `shortened`
    mean_weight: float


@dataclass(frozen=True, eq=False)
class Sample(Struct):
    """The rows that choose one tree's splits, packed so that a level reads little memory.

    Eight rows in two blocks of four might be sampled like this:

        factors   1  0  2  1 | 0  0  4  1     what each row counts for, or 0 if it is left out
        rows      0  2  3 | 6  7              the sampled rows, ascending
        starts    0  3  5                     where each block begins in `rows`, and then the end

    A row's *position in the sample* is its index in `rows`, `packs` and `words`.
    `ternplug.tree.gradients` fills `totals`, `packs` and `units`, and `ternplug.tree.packing` fills
    `groups`, `members` and `words`.
    """

    factors: Numbers  # (rows,)
    totals: Floats  # (blocks, pairs of statistics, ENTRIES_PER_LINE)
    starts: Ints  # (blocks + 1,)
    rows: Indices  # (sample,)
    # A row adds its packs to the histogram entries of its bins.
    packs: NDArray[Any]  # (packs, sample)
    # A packed statistic times its unit is its real value.
    units: Floats  # (statistics,)
    scales: Records  # (outputs,) of SCALE
    groups: Records  # (groups,) of GROUP
    # The features of each group are listed in turn. The second half is scratch.
    members: Ints  # (2 × features + 1,)
    # A word holds one row's bins in all the features of a group, from the low bits up.
    words: NDArray[np.uint64]  # (groups, sample)


@dataclass(frozen=True, eq=False)
class Nodes(Struct):
    """The nodes of the tree that is being grown, with their rows and their histograms.

    `indices` holds positions in the sample. In each block, a
    node's rows are one ascending slice of it, whose start and stop are in `slices`. With a sample
    of eight rows in two blocks, a split of the root into nodes 1, 2 and 3 might leave:

                       block 0                    block 1
        node           1        2        3        1        2        3
        indices        0  3     1        2  4     6                 5  7
        slices         (0, 2)   (2, 3)   (3, 5)   (5, 6)   (6, 6)   (6, 8)

    A node is *open* while it is searched, *pending* until its turn comes to be split, and
    *splitting* while its rows are divided. The lengths of those lists are in the TREE record.
    """

    table: Records  # (nodes,) of NODE
    slices: Ints  # (blocks, nodes, 2)
    indices: Indices  # (sample,)
    histograms: NDArray[Any]  # (slots, packs, bins of all features)
    # If a part of the rows begins inside a node, it sums that node's rows apart, and notes the slot
    # that they belong to, or NONE.
    spares: NDArray[Any]  # (parts, packs, bins of all features)
    spare_slots: Ints  # (parts,)
    free_slots: Ints  # The unused slots form a stack.
    open: Ints
    open_slots: Ints  # Each open node's slot is repeated here, so that a search can take a slice.
    pending: Ints
    splitting: Ints
    # The nodes that were split are listed in order. An oblivious tree lists one of each level.
    made: Ints
    # An oblivious tree notes here which of its leaves hold rows.
    is_filled: Mask  # (leaves,)


@dataclass(frozen=True, eq=False)
class Columns(Struct):
    """The rules on which features may be used where.

    A *source* is a column or a combination of columns. `in_tree` marks the features that were drawn
    for the tree, and `is_allowed` those that each search may use. `drawn` is scratch.
    """

    in_tree: Mask  # (features,)
    drawn: Mask  # (sources,)
    # Each combination has its number among the combinations, and a single column has NONE.
    combination: Ints  # (sources,)
    # A split on the source allows the combination below it. The array is empty if all combinations
    # are allowed everywhere.
    extends: Mask  # (sources, combinations)
    # The group holds all the source's columns. If there are any groups, the last is an empty one.
    in_group: Mask  # (sources, interaction groups)
    is_allowed: Mask  # (searches, features)


@dataclass(frozen=True, eq=False)
class Search(Struct):
    """The inputs and results of the searches.

    A search finds one split for the open nodes that share it, which are a level or a single node.
    If the first of them is node `n`, then `splits[2 * n]` is the best split and `splits[2 * n + 1]`
    the best binary one. The same rows of `branches` give the branch of each bin.
    """

    features: Records  # (features,) of FEATURE
    noise: Floats  # These standard normal numbers are drawn once for a fit.
    estimates: Records  # (searches, features) of ESTIMATE
    # Each feature has a binary candidate and then a ternary one.
    candidates: Records  # (searches, features, 2) of CANDIDATE
    splits: Records  # (2 × nodes,) of SPLIT
    branches: Bytes  # (2 × nodes, bins + 1)


@dataclass(frozen=True, eq=False)
class Scan(Struct):
    """One thread's scratch, for the node that it is summing or the feature that it is searching.

    `ternplug.tree.layouts` describes `line`, `running` and `sums`, `ternplug.tree.gain` describes
    `terms`, and `ternplug.tree.screening` describes the last three.
    """

    positions: Indices  # Some of a node's rows are listed here, by their positions in the sample.
    flags: Bytes  # Each row of a block has one, by which it is selected.
    line: Indices  # (3, bins)
    running: NDArray[Any]  # (packs, bins)
    sums: Floats  # (nodes, statistics, bins)
    terms: Floats  # (N_TERMS, bins)
    screen_sums: Ints  # (cuts,)
    screen_halves: NDArray[np.int32]  # (2, cuts)
    screen_terms: Numbers  # (2, bins)


@dataclass(frozen=True, eq=False)
class GrownArrays(Struct):
    """The finished tree, in arrays of which a `Structure` copies the used part.

    `sizes` holds the used lengths of `splits` and of `branches`, and then the number of leaves.
    """

    splits: Records
    branches: Bytes
    children: NDArray[np.int32]
    sizes: Ints  # (3,)


@dataclass(frozen=True, eq=False)
class Workspace(Struct):
    """Everything that the threads share while they grow a tree."""

    params: TreeParams
    sampler: SamplerParams
    tree: Records  # (1,) of TREE
    # The threshold of the row sample is solved in this scratch.
    probe: Floats
    rows: Rows
    sample: Sample
    nodes: Nodes
    columns: Columns
    search: Search
    grown: GrownArrays
    n_search_tasks: int
    scans: tuple[Scan, ...]  # (threads,)
