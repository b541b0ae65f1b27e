"""All that growing a tree reads and changes, as records and named arrays.

It is allocated once for a fit. Kernels allocate nothing and keep no state of their own.
`ternplug.compute.kernels` compiles these definitions in.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Floats, Indices, Ints, Mask, Numbers
from ternplug.compute.structs import Struct
from ternplug.compute.team import Team
from ternplug.encoding.binned import BinnedRows
from ternplug.tree.params import SamplerParams, TreeParams

Records = NDArray[Any]
Record = Any

NONE = -1  # for a feature, a node or a place in the pool
ENTRIES_PER_LINE = 8  # of the processor's cache


def _record(integers: str, floats: str = "") -> np.dtype:
    fields = [(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()]
    return np.dtype((np.record, fields))


FEATURE = _record(
    "kind n_bins has_missing_bin width unseen_bin neutral_bin allows_sets "  # see `FeatureInfo`
    "missing_bin "  # likewise, but NONE unless a constraint leaves it free
    "monotone "  # +1, -1 or 0
    "source "  # numbers its column or combination, whose features are sampled together
    "table "  # numbers the table that a host stores for its statistic
    "max_depth "
    "group shift offset",  # in this tree: where its bins are in a word, and in a histogram
    "penalty "  # what it must gain over a plain column, in standard deviations of a useless gain
    "discount next_discount",  # a factor on its score, as the tree began and as it is now
)
GROUP = _record("block first_member n_members first_entry n_entries")
NODE = _record(
    "parent depth n_rows "  # rows of the sample
    "slot "  # of its histogram in the pool
    "subtracts_from "  # the slot of its largest sibling, if it is built from rows beside one
    "is_built "  # from rows, and not by subtraction
    "split "  # in `Search.splits`
    "first_child "
    "number"  # of its leaf in an oblivious tree; else of its split, once that is made
)
# A feature's best cuts in one of its layouts. A binary split has the same first and last.
CANDIDATE = _record("layout first_cut last_cut", "score")
ESTIMATE = _record("", "score gain")
SPLIT = _record(
    "feature n_branches start",  # of the branch of each bin, in `Structure.branches`
    "score "  # the host's
    "score_gain "  # over the nodes left whole
    "gain "  # the fall in the objective
    "net_gain",  # less gamma for each non-empty leaf added
)
TREE = _record(
    "seed first_output step is_packed is_screened "
    "n_builders "  # the threads that share the groups of features
    "lacks_rows "  # other machines have them, and take the steps that read them
    "n_groups n_nodes n_open n_searches n_pending n_splitting n_free_slots "
    "n_made n_leaves n_ternary",
    "random_strength last_leaf_size "  # given for each tree
    "threshold regulariser "  # of the row sample
    "gain_noise "  # what a useless cut adds to one node's leaf scores, on average
    "gain_spread score_spread "  # its standard deviation, also as the host's score weighs leaves
    "score_noise "  # the standard deviation of the noise that is added to scores
    "one_row",  # in the units of the statistic that counts rows
)


@dataclass(frozen=True, eq=False)
class Rows(Struct):
    """The training rows, or a run of them. Kernels only read them."""

    bins: BinnedRows
    first_row: int  # its position in the whole table
    n_rows: int  # of the whole table
    per_block: int  # a block is a task of the steps that go by rows
    gradients: Floats  # (outputs of all permutations, rows)
    hessians: Floats
    weights: Floats
    mean_weight: float


@dataclass(frozen=True, eq=False)
class Sample(Struct):
    """The rows that choose one tree's splits, packed so that a level reads little memory."""

    factors: Numbers  # (rows,): what each row counts for, 0 if it is left out
    totals: Floats  # (blocks, pairs of statistics, a cache line): see `gradients.sum_block`
    starts: Ints  # (blocks + 1,): where each block's rows begin in the sample
    rows: Indices  # (sample,): ascending
    packs: NDArray[Any]  # (packs, sample): what each adds to a histogram
    units: Floats  # (statistics,): what 1 stands for in each
    groups: Records  # of GROUP: see `ternplug.tree.packing`
    members: Ints  # (2 × features,): the features of each group in turn, and then scratch
    words: NDArray[np.uint64]  # (groups, sample): a group's bins, from the low bits up


@dataclass(frozen=True, eq=False)
class Nodes(Struct):
    """A node's rows are one slice of `indices` in each block, in ascending order."""

    table: Records  # (nodes,) of NODE
    slices: Ints  # (blocks, nodes, 2)
    indices: Indices  # (3, sample): places in the sample, and two rows of scratch
    histograms: NDArray[Any]  # (slots, packs, bins of all features): the pool
    free_slots: Ints
    # Lists of nodes, whose lengths are in TREE.
    open: Ints  # to be searched in this round
    open_slots: Ints  # of those
    pending: Ints  # searched, and worth splitting
    splitting: Ints  # whose rows are divided in this round
    made: Ints  # split, in order; for an oblivious tree, one node of each level
    is_filled: Mask  # (leaves,) of an oblivious tree


@dataclass(frozen=True, eq=False)
class Columns(Struct):
    """Which features may be used where. A source is a column or a combination of columns."""

    in_tree: Mask  # (features,)
    drawn: Mask  # (sources,): scratch
    combination: Ints  # (sources,): its number among the combinations, or NONE
    extends: Mask  # (sources, combinations): offered below that source; empty if all always are
    in_group: Mask  # (sources, interaction groups), where the last is that of no column
    is_offered: Mask  # (searches, features)


@dataclass(frozen=True, eq=False)
class Search(Struct):
    """A search finds one split for the open nodes that share it: a level, or a single node."""

    features: Records  # (features,) of FEATURE
    noise: Floats  # standard normal numbers
    estimates: Records  # (searches, features) of ESTIMATE
    candidates: Records  # (searches, features, 2) of CANDIDATE: binary, then ternary
    splits: Records  # (2 × nodes,) of SPLIT: a search's winner, then its best binary split
    branches: Bytes  # (2 × nodes, bins + 1): the branch of each bin in those


@dataclass(frozen=True, eq=False)
class Scan(Struct):
    """One thread's scratch for one feature."""

    line: Indices  # (3, bins): the bin and the segment at each position; the segments with rows
    running: NDArray[Any]  # (packs, bins)
    sums: Floats  # (nodes, statistics, bins): each is a sum over the segments up to there
    terms: Floats  # (9, bins): see `ternplug.tree.gain`
    screen_terms: Numbers  # (2, bins): see `ternplug.tree.screening`


@dataclass(frozen=True, eq=False)
class Grown(Struct):
    """The finished tree, as `Structure` holds it."""

    splits: Records
    branches: Bytes
    children: NDArray[np.int32]
    sizes: Ints  # (3,): of `splits` and of `branches`, and the number of leaves
    leaf_of_row: Indices  # (rows,)


@dataclass(frozen=True, eq=False)
class Workspace(Struct):
    params: TreeParams
    sampler: SamplerParams
    team: Team
    tree: Records  # (1,) of TREE
    probe: Floats  # scratch for the threshold of the row sample
    rows: Rows
    sample: Sample
    nodes: Nodes
    columns: Columns
    search: Search
    grown: Grown
