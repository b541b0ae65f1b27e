"""The steps of growing one tree, and the compiled loop in which a team of threads takes them.

    SAMPLE → GATHER → BUILD → SCREEN → FIND → SELECT → ROUTE
                        ↑_________ PARTITION _________|

    step        a task is             it writes
    SAMPLE      a block of rows       what each row counts for, and the block's totals
    GATHER      a block of rows       the sampled rows' packs and bins
    BUILD       a group of features   the histograms of all children but the largest
    SCREEN      a group of features   the largest child's histogram, and each feature's estimate
    FIND        a group of features   each remaining feature's binary and ternary candidate
    SELECT      a search              the split of its node or level
    PARTITION   a block of rows       each child's slice of the row indices
    ROUTE       a block of rows       the leaf of every row, sampled or not

The tree may be finished after SELECT or after PARTITION, and ROUTE then follows.

The tasks of a step write to places of their own, so the result has the same bits whichever thread
does which. Between two steps the leader alone decides what comes next.
"""

from ternplug.compute.kernels import inlined, lean_kernel, merged, subroutine
from ternplug.compute.random_bits import hashed
from ternplug.compute.team import NO_JOB, announce, await_job, claim, read_job, report_done
from ternplug.tree.column_sampler import mark_allowed_features
from ternplug.tree.gain import scale_noise
from ternplug.tree.gradients import choose_units, pack_block, sum_block
from ternplug.tree.growth import NEEDS_NODES, open_children, open_root, split_nodes, write_tree
from ternplug.tree.histogram import build_histograms, subtract_histograms
from ternplug.tree.packing import group_features, pack_bins
from ternplug.tree.partition import partition_block
from ternplug.tree.routing import route_by_level, route_by_node
from ternplug.tree.sampling import choose_threshold, draw_rows
from ternplug.tree.screening import estimate_best_cut, shortlist_features
from ternplug.tree.search import SearchNodes, find_candidates, select_split
from ternplug.tree.state import Record, Records, Scan, Workspace
from ternplug.tree.tuning import NOISE_FEATURE_OFFSETS, NOISE_FEATURE_STRIDE, NOISE_POOL_SIZE

START, SAMPLE, GATHER, BUILD, SCREEN, FIND, SELECT, PARTITION, ROUTE = range(9)
# A tree ends in one of these. With too few nodes or slots, it is grown again in a larger workspace.
DONE, TOO_FEW_NODES, TOO_FEW_SLOTS, NOT_FINITE = range(9, 13)


def count_noise(features: Records) -> int:
    """Return how many normal numbers a fit needs.

    Each search reads a window of them, which starts anywhere in the pool. The window's first half
    has room for the cuts of any feature, and its second half has a number for each feature.
    """
    n_cuts = 2 * features["n_bins"].max(initial=1) + NOISE_FEATURE_OFFSETS
    return NOISE_POOL_SIZE + 2 * max(n_cuts, len(features))


@lean_kernel
def take_steps(space: Workspace, scan: Scan, thread: int, pauses: bool) -> int:
    """Take the steps of a tree as one thread of the team, with `scan` as that thread's scratch.

    Thread 0 leads. It goes on from `tree.step` to the end of the tree, or by one step if it
    `pauses`, and returns the step or the ending that it reached. If the tree `lacks_rows`, it
    returns before each step that reads rows, and the caller fills in that step's results.

    Any other thread helps with tree after tree, and returns `DONE` when it gets no more jobs.
    """
    team, tree, job = space.team, space.tree[0], 0
    while True:
        if thread == 0:
            tree.step, n_tasks = _after_step(space, tree)
            if tree.step >= DONE or (tree.lacks_rows and not _is_search(tree.step)):
                return tree.step
            job = announce(team, tree.step, n_tasks)
        else:
            job = await_job(team, job)
            if job == NO_JOB:
                return DONE
        step, n_tasks = read_job(job)
        n_done = 0
        for turn in range(n_tasks):
            # A thread starts at its own share, whose memory is still in its cache.
            task = (turn + thread * n_tasks // team.size) % n_tasks
            if claim(team, job, task):
                if _is_search(step):
                    _search(space, tree, scan, step, task)
                elif step == ROUTE:
                    _route(space, task)
                else:
                    _read_rows(space, tree, step, task)
                n_done += 1
        report_done(team, job, n_done, thread == 0)
        if pauses:
            return step


@lean_kernel
def take_task(space: Workspace, step: int, task: int) -> None:
    """Do one task of SAMPLE, GATHER, BUILD or PARTITION, for a tree that is searched elsewhere."""
    _read_rows(space, space.tree[0], step, task)


@inlined
def _is_search(step: int) -> bool:
    """Return whether a step reads only histograms, and no rows."""
    return SCREEN <= step <= SELECT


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
        return (GATHER if choose_units(space.rows, sample, tree, params) else NOT_FINITE), n_blocks
    if step == BUILD:
        return SCREEN, tree.n_groups
    if step == SCREEN:
        for index in range(tree.n_searches if tree.is_screened else 0):
            searched, is_allowed = (
                _search_nodes(space, tree, index),
                space.columns.is_allowed[index],
            )
            shortlist_features(
                searched, search.features, search.estimates[index], tree, params, is_allowed
            )
        return FIND, tree.n_groups
    if step == FIND:
        return SELECT, tree.n_searches
    if step == ROUTE:
        return DONE, 0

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
        return ROUTE, n_blocks
    for index in range(tree.n_searches):
        mark_allowed_features(space.columns, nodes, search, tree, params, index)
    scale_noise(tree.n_open // tree.n_searches, tree, params)
    return BUILD, tree.n_groups


@subroutine
def _read_rows(space: Workspace, tree: Record, step: int, task: int) -> None:
    """Do one task of a step that reads rows: a block of rows or, for BUILD, a group of features."""
    params, rows, sample, nodes = space.params, space.rows, space.sample, space.nodes
    search, first_row = space.search, task * rows.per_block
    if step == SAMPLE:
        gradients = rows.gradients[tree.first_output : tree.first_output + params.n_outputs]
        factors = sample.factors[first_row : first_row + rows.per_block]
        draw_rows(space.sampler, gradients, tree, first_row, rows.first_row + first_row, factors)
        sum_block(rows, sample, tree, params.n_outputs, task)
    elif step == GATHER:
        pack_block(rows, sample, tree, params, task)
        if not tree.is_packed:
            pack_bins(rows.bins, sample, tree, task)
        # The root holds every position in the sample.
        first = sample.starts[task]
        indices = nodes.indices[0, first : sample.starts[task + 1]]
        for position in range(len(indices)):
            indices[position] = first + position
    elif step == BUILD:
        build_histograms(rows.bins, sample, nodes, search.features, tree, task)
    else:
        partition_block(rows.bins, sample, nodes, search, tree, task)


@subroutine
def _search(space: Workspace, tree: Record, scan: Scan, step: int, task: int) -> None:
    """Do one task of a step that reads histograms: a group of features or, for SELECT, a search."""
    params, sample, nodes, search = space.params, space.sample, space.nodes, space.search
    if step == SCREEN:
        subtract_histograms(nodes, sample.groups[task], tree.n_open)
        if tree.is_screened:
            _scan_group(space, tree, scan, step, sample.groups[task])
    elif step == FIND:
        _scan_group(space, tree, scan, step, sample.groups[task])
    else:
        first, is_allowed = 2 * nodes.open[task], space.columns.is_allowed[task]
        splits, branches = search.splits[first : first + 2], search.branches[first : first + 2]
        select_split(
            _search_nodes(space, tree, task), search.features, search.candidates[task], is_allowed,
            tree, params, scan, splits, branches,
        )  # fmt: skip


@subroutine
def _route(space: Workspace, block: int) -> None:
    """Fill one block of `grown.leaf_of_row`. The nodes' indices and slices serve as scratch."""
    rows, grown, spare = space.rows, space.grown, space.nodes.indices
    first_row = block * rows.per_block
    rest = slice(first_row, first_row + rows.per_block)
    splits, branches = grown.splits[: grown.sizes[0]], grown.branches[: grown.sizes[1]]
    if space.params.is_oblivious:
        route_by_level(rows.bins, splits, branches, first_row, grown.leaf_of_row[rest])
    else:
        route_by_node(
            rows.bins, splits, branches, grown.children, first_row, grown.leaf_of_row[rest],
            (spare[0, rest], spare[1, rest], spare[2, rest]), space.nodes.slices[block],
        )  # fmt: skip


@subroutine
def _scan_group(space: Workspace, tree: Record, scan: Scan, step: int, group: Record) -> None:
    """Screen or search each feature of a group, in every search that may use the feature.

    SCREEN writes `search.estimates[search, feature]`, and FIND writes `search.candidates` there.
    """
    params, search = space.params, space.search
    members = space.sample.members[group.first_member : group.first_member + group.n_members]
    for index in range(tree.n_searches):
        searched, is_allowed = _search_nodes(space, tree, index), space.columns.is_allowed[index]
        for member in members:
            if is_allowed[member]:
                feature, noise = (
                    search.features[member],
                    searched.noise[member * NOISE_FEATURE_STRIDE % NOISE_FEATURE_OFFSETS :],
                )
                if step == SCREEN:
                    result = search.estimates[index, member]
                    estimate_best_cut(searched, feature, noise, tree, params, scan, result)
                else:
                    best = search.candidates[index, member]
                    find_candidates(searched, feature, noise, tree, params, scan, best)


@merged
def _search_nodes(space: Workspace, tree: Record, index: int) -> SearchNodes:
    """Return the nodes of search `index`, with the window of noise that its first node picks."""
    n_nodes, nodes, pool = tree.n_open // tree.n_searches, space.nodes, space.search.noise
    start = hashed(tree.seed + 4, nodes.open[index]) % NOISE_POOL_SIZE
    slots = nodes.open_slots[index * n_nodes : (index + 1) * n_nodes]
    noise = pool[start : start + len(pool) - NOISE_POOL_SIZE]
    n_rows = space.sample.starts[-1] if n_nodes > 1 else nodes.table[nodes.open[index]].n_rows
    return SearchNodes(nodes.histograms, slots, space.sample.units, noise, n_rows)
