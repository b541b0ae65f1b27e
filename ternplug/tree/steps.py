"""The steps of growing one tree, and the compiled loop in which a team of threads takes them.

    SAMPLE → GATHER → BUILD → SCREEN → FIND → SELECT
                        ↑_________ PARTITION _________|

    step        a task is             it writes
    SAMPLE      a block of rows       what each row counts for, and the block's totals
    GATHER      a block of rows       the sampled rows' packs and bins
    BUILD       a group of features   the histograms of all children but the largest
                in a part of the rows
    SCREEN      a run of features     the largest child's histogram, and each feature's estimate
    FIND        a run of features     each remaining feature's binary and ternary candidate
    SELECT      a search              the split of its node or level
    PARTITION   a block of rows       each child's slice of the row indices

The tree may be finished after SELECT or after PARTITION.

The tasks of a step write to places of their own, so the result has the same bits whichever thread
does which. Between two steps the leader alone decides what comes next.
"""

from dataclasses import dataclass
from typing import Self

from ternplug.arrays import Ints
from ternplug.compute.calls import Callee, call
from ternplug.compute.kernels import inlined, lean_kernel, merged, subroutine
from ternplug.compute.random_bits import hashed
from ternplug.compute.structs import Struct
from ternplug.compute.team import Team, share_out
from ternplug.tree.column_sampler import mark_allowed_features
from ternplug.tree.gain import scale_noise
from ternplug.tree.gradients import choose_units, pack_block, sum_block
from ternplug.tree.growth import NEEDS_NODES, open_children, open_root, split_nodes, write_tree
from ternplug.tree.histogram import add_spares, build_histograms, subtract_histograms
from ternplug.tree.packing import group_features, pack_bins
from ternplug.tree.partition import partition_block
from ternplug.tree.sampling import choose_threshold, draw_rows
from ternplug.tree.screening import estimate_best_cut, scale_for_screening, shortlist_features
from ternplug.tree.search import SearchNodes, find_candidates, select_split
from ternplug.tree.state import Record, Records, Scan, Workspace
from ternplug.tree.tuning import NOISE_FEATURE_OFFSETS, NOISE_FEATURE_STRIDE, NOISE_POOL_SIZE

START, SAMPLE, GATHER, BUILD, SCREEN, FIND, SELECT, PARTITION = range(8)
# A tree ends in one of these. With too few nodes or slots, it is grown again in a larger workspace.
DONE, TOO_FEW_NODES, TOO_FEW_SLOTS, NOT_FINITE = range(8, 12)


def count_noise(features: Records) -> int:
    """Return how many normal numbers a fit needs.

    Each search reads a window of them, which starts anywhere in the pool. The window's first half
    has room for the cuts of any feature, and its second half has a number for each feature.
    """
    n_cuts = 2 * features["n_bins"].max(initial=1) + NOISE_FEATURE_OFFSETS
    return NOISE_POOL_SIZE + 2 * max(n_cuts, len(features))


@dataclass(frozen=True, eq=False)
class StepKernels(Struct):
    """The kernels that do the steps' tasks. They are compiled apart, even on two cores."""

    read_rows: Callee
    search: Callee

    @classmethod
    def of(cls, space: Workspace) -> Self:
        return cls(Callee(read_rows, space, 0, 0), Callee(search_histograms, space, 0, 0))


@lean_kernel
def take_steps(team: Team, kernels: StepKernels, space: Workspace, pauses: bool) -> int:
    """Lead a team from `tree.step` to the end of the tree, or by one step if it `pauses`.

    Return the step or the ending that was reached. If the tree `lacks_rows`, this returns before
    each step that reads rows, and the caller fills in that step's results.
    """
    tree = space.tree[0]
    while True:
        tree.step, n_tasks = _after_step(space, tree)
        is_search = SCREEN <= tree.step <= SELECT
        if tree.step >= DONE or (tree.lacks_rows and not is_search):
            return tree.step
        kernel = kernels.search if is_search else kernels.read_rows
        share_out(team, n_tasks, _take_task, (kernel, space))
        if pauses:
            return tree.step


@lean_kernel
def take_step(team: Team, kernel: Callee, space: Workspace, n_tasks: int) -> None:
    """Do the tasks of `tree.step` alone, for a tree that is searched elsewhere."""
    share_out(team, n_tasks, _take_task, (kernel, space))


@subroutine
def _take_task(task: int, thread: int, kernel: Callee, space: Workspace) -> None:
    call(kernel, (space, task, thread))


@inlined
def _count_runs(space: Workspace, tree: Record) -> int:
    """Return the number of runs in which the tree's features are searched."""
    return min(tree.n_members, space.n_search_tasks)


@subroutine
def _after_step(space: Workspace, tree: Record) -> tuple[int, int]:
    """Do the leader's work after `tree.step`, and return the next step and its number of tasks.

    That work is all that is not shared out: setting up the sample, shortlisting features, making
    splits, opening nodes and writing out the finished tree.
    """
    params, sample, nodes, search = space.params, space.sample, space.nodes, space.search
    n_blocks, step, shortage = len(nodes.slices), tree.step, 0
    if step == START:
        gradients = space.rows.gradients[tree.first_output : tree.first_output + params.n_outputs]
        choose_threshold(space.sampler, gradients, tree, space.probe)
        in_tree = space.columns.in_tree
        group_features(space.rows.bins, search.features, in_tree, tree.n_builders, sample, tree)
        return SAMPLE, n_blocks
    if step == SAMPLE:
        if not choose_units(space.rows, sample, tree, params):
            return NOT_FINITE, 0
        scale_for_screening(sample, tree, params)
        return GATHER, n_blocks
    if step == BUILD:
        return SCREEN, _count_runs(space, tree)
    if step == SCREEN:
        for index in range(tree.n_searches if tree.is_screened else 0):
            searched, is_allowed = (
                _search_nodes(space, tree, index),
                space.columns.is_allowed[index],
            )
            shortlist_features(
                searched, search.features, search.estimates[index], tree, params, is_allowed
            )
        return FIND, _count_runs(space, tree)
    if step == FIND:
        return SELECT, tree.n_searches

    # After GATHER, SELECT or PARTITION, the set of nodes changes.
    if step == GATHER:
        open_root(sample, nodes, search, tree)
    elif step == SELECT:
        shortage = split_nodes(nodes, search, tree, params)
        if tree.n_splitting and not shortage:
            return PARTITION, n_blocks
    else:
        shortage = open_children(nodes, search, tree, params)
    if shortage:
        return (TOO_FEW_NODES if shortage == NEEDS_NODES else TOO_FEW_SLOTS), 0
    if step == SELECT or tree.n_open == 0 or params.max_depth == 0:
        write_tree(nodes, search, tree, params, space.grown)
        return DONE, 0
    for index in range(tree.n_searches):
        mark_allowed_features(space.columns, nodes, search, tree, params, index)
    scale_noise(tree.n_open // tree.n_searches, tree, params)
    return BUILD, tree.n_groups * tree.n_parts


@lean_kernel
def read_rows(space: Workspace, task: int, thread: int) -> None:
    """Do one task of SAMPLE, GATHER, BUILD or PARTITION, whichever `tree.step` is."""
    params, rows, sample, nodes = space.params, space.rows, space.sample, space.nodes
    tree, search, first_row = space.tree[0], space.search, task * rows.per_block
    step, scan = tree.step, space.scans[thread]
    if step == SAMPLE:
        gradients = rows.gradients[tree.first_output : tree.first_output + params.n_outputs]
        factors = sample.factors[first_row : first_row + rows.per_block]
        draw_rows(space.sampler, gradients, tree, first_row, rows.first_row + first_row, factors)
        sum_block(rows, sample, tree, params.n_outputs, task)
    elif step == GATHER:
        pack_block(rows, sample, tree, params, task, scan)
        if not tree.is_packed:
            pack_bins(rows.bins, sample, tree, task)
        # The root holds every position in the sample.
        first = sample.starts[task]
        indices = nodes.indices[first : sample.starts[task + 1]]
        for position in range(len(indices)):
            indices[position] = first + position
    elif step == BUILD:
        part, group = task // tree.n_groups, task % tree.n_groups
        build_histograms(
            rows.bins, sample, nodes, search.features, tree, group, part, scan.positions
        )
    else:
        partition_block(rows.bins, sample, nodes, search, tree, task, scan)


@lean_kernel
def search_histograms(space: Workspace, task: int, thread: int) -> None:
    """Do one task of SCREEN, FIND or SELECT, whichever `tree.step` is."""
    params, nodes, search = space.params, space.nodes, space.search
    tree, scan = space.tree[0], space.scans[thread]
    if tree.step != SELECT:
        n_members, n_runs = tree.n_members, _count_runs(space, tree)
        members = space.sample.members[
            task * n_members // n_runs : (task + 1) * n_members // n_runs
        ]
        if tree.step == SCREEN:
            lowest, highest = search.features[members[0]], search.features[members[-1]]
            add_spares(nodes, lowest.offset, highest.offset + highest.n_bins)
            subtract_histograms(nodes, tree.n_open, lowest.offset, highest.offset + highest.n_bins)
        if tree.is_screened or tree.step == FIND:
            _scan_features(space, tree, scan, members)
    else:
        first, is_allowed = 2 * nodes.open[task], space.columns.is_allowed[task]
        splits, branches = search.splits[first : first + 2], search.branches[first : first + 2]
        select_split(
            _search_nodes(space, tree, task), search.features, search.candidates[task], is_allowed,
            tree, params, scan, splits, branches,
        )  # fmt: skip


@subroutine
def _scan_features(space: Workspace, tree: Record, scan: Scan, members: Ints) -> None:
    """Screen or search each of these features, in every search that may use the feature.

    SCREEN writes `search.estimates[search, feature]`, and FIND writes `search.candidates` there.
    """
    params, search = space.params, space.search
    for index in range(tree.n_searches):
        searched, is_allowed = _search_nodes(space, tree, index), space.columns.is_allowed[index]
        for member in members:
            if is_allowed[member]:
                feature, noise = (
                    search.features[member],
                    searched.noise[member * NOISE_FEATURE_STRIDE % NOISE_FEATURE_OFFSETS :],
                )
                if tree.step == SCREEN:
                    result = search.estimates[index, member]
                    estimate_best_cut(searched, feature, noise, tree, params, scan, result)
                else:
                    best = search.candidates[index, member]
                    find_candidates(searched, feature, noise, tree, params, scan, best)


@merged
def _search_nodes(space: Workspace, tree: Record, index: int) -> SearchNodes:
    """Return the nodes of search `index`, with the window of noise that its first node picks."""
    n_nodes = tree.n_open if space.params.is_oblivious else 1
    nodes, pool = space.nodes, space.search.noise
    start = hashed(tree.seed + 4, nodes.open[index]) % NOISE_POOL_SIZE
    slots = nodes.open_slots[index * n_nodes : (index + 1) * n_nodes]
    noise = pool[start : start + len(pool) - NOISE_POOL_SIZE]
    n_rows = space.sample.starts[-1] if n_nodes > 1 else nodes.table[nodes.open[index]].n_rows
    return SearchNodes(
        nodes.histograms, slots, space.sample.units, space.sample.scales, noise, n_rows
    )
