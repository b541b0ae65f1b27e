"""The steps of growing one tree, and the compiled loop in which a team of threads takes them.

    SAMPLE → GATHER → BUILD → FIND → SELECT → PARTITION
                        ↑________________________|

Each step is a set of tasks that write to places of their own, so the result has the same bits
whoever does which. Between two steps the leader alone decides what comes next.
"""

from typing import NamedTuple

import numpy as np

from ternplug.arrays import Floats
from ternplug.kernels import inlined, lean_kernel, merged
from ternplug.team import DISMISSED, Team, announce, await_job, claim, read_job, report
from ternplug.tree.column_sampler import offer_features
from ternplug.tree.gain import NO_SCORE
from ternplug.tree.gradients import choose_units, pack_block, sum_block
from ternplug.tree.growth import NEEDS_NODES, open_children, open_root, split_nodes, write_tree
from ternplug.tree.histogram import (
    build_histograms,
    group_features,
    members_of,
    pack_bins,
    subtract_histograms,
)
from ternplug.tree.params import TreeParams
from ternplug.tree.partition import partition_block
from ternplug.tree.sampling import SamplerParams, choose_threshold, draw_rows, hashed
from ternplug.tree.search import Searched, find_candidates, select_split
from ternplug.tree.state import (
    ROWS_PER_BLOCK,
    Columns,
    Grown,
    Nodes,
    Record,
    Records,
    Rows,
    Sample,
    Scan,
    Search,
)

START, SAMPLE, GATHER, BUILD, FIND, SELECT, PARTITION = range(7)
# How it ends. With too few nodes or slots, the tree is grown again in a larger workspace.
DONE, TOO_FEW_NODES, TOO_FEW_SLOTS, NOT_FINITE = range(7, 11)

NOISE_POOL = 1 << 16  # normal numbers, drawn once and read from a new place for each search


class Workspace(NamedTuple):
    params: TreeParams
    sampler: SamplerParams
    team: Team
    tree: Records  # (1,) of TREE
    probe: Floats
    rows: Rows
    sample: Sample
    nodes: Nodes
    columns: Columns
    search: Search
    scans: Scan
    grown: Grown


@lean_kernel
def take_steps(space: Workspace, thread: int, pauses: bool) -> int:
    """As thread 0, grow the tree from `tree.step` to its end, or by one step if it `pauses`.

    Any other thread helps, tree after tree, until it is dismissed. Return the last step.
    """
    team, tree, job = space.team, space.tree[0], int(np.int64(0))
    line, running, sums, terms = space.scans
    scan = Scan(line[thread], running[thread], sums[thread], terms[thread])
    while True:
        if thread == 0:
            tree.step, n_tasks = _after_step(space, tree)
            if tree.step >= DONE:
                return tree.step
            job = announce(team, tree.step, n_tasks)
        else:
            job = await_job(team, job)
            if job == DISMISSED:
                return DONE
        step, n_tasks = read_job(job)
        n_done = 0
        for turn in range(n_tasks):
            # A thread starts at its own share, whose memory is still in its cache.
            task = (turn + thread * n_tasks // team.size) % n_tasks
            if claim(team, job, task):
                _do_task(space, tree, scan, step, task)
                n_done += 1
        report(team, job, n_done, thread == 0)
        if pauses:
            return step


@merged
def _after_step(space: Workspace, tree: Record) -> tuple[int, int]:
    """The leader's part. Return the next step, and its number of tasks."""
    params, sample, nodes, search = space.params, space.sample, space.nodes, space.search
    n_blocks, step, shortage = len(nodes.slices), tree.step, 0
    if step == START:
        gradients = space.rows.gradients[tree.first_output : tree.first_output + params.n_outputs]
        choose_threshold(space.sampler, gradients, tree, space.probe)
        group_features(search.features, space.columns.in_tree, space.team.size, sample.groups, tree)
        return SAMPLE, n_blocks
    if step == SAMPLE:
        return (GATHER if choose_units(space.rows, sample, tree, params) else NOT_FINITE), n_blocks
    if step == BUILD:
        return FIND, tree.n_groups
    if step == FIND:
        return SELECT, tree.n_searches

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
        offer_features(space.columns, nodes, search, tree, params, index)
    return BUILD, tree.n_groups


@merged
def _do_task(space: Workspace, tree: Record, scan: Scan, step: int, task: int) -> None:
    params, rows, sample, nodes, search = (
        space.params, space.rows, space.sample, space.nodes, space.search
    )  # fmt: skip
    if step == SAMPLE:  # a block of rows
        gradients = rows.gradients[tree.first_output : tree.first_output + params.n_outputs]
        first = task * ROWS_PER_BLOCK
        draw_rows(
            space.sampler, gradients, tree, first, sample.factors[first : first + ROWS_PER_BLOCK]
        )
        sum_block(rows, sample, tree, params.n_outputs, task)
    elif step == GATHER:  # a block of rows
        pack_block(rows, sample, tree, params, task)
        pack_bins(rows, sample, search.features, tree, task)
        indices = nodes.indices[0, sample.starts[task] : sample.starts[task + 1]]
        first = sample.starts[task]
        for position in range(len(indices)):
            indices[position] = first + position
    elif step == BUILD:  # a group of features
        build_histograms(sample, nodes, search.features, tree, task)
    elif step == FIND:  # a group of features
        for member in members_of(sample, task):
            feature = search.features[member]
            subtract_histograms(nodes, feature, tree.n_open)
            for index in range(tree.n_searches):
                if space.columns.is_offered[index, member]:
                    searched = _searched(sample, nodes, search, tree, index)
                    noise = searched.noise[member * 61 % (len(searched.noise) // 2) :]
                    best = search.candidates[index, member]
                    best[0].score = best[1].score = NO_SCORE
                    find_candidates(searched, feature, noise, tree, params, scan, best)
    elif step == SELECT:  # a search
        candidates, first = search.candidates[task], 2 * nodes.open[task]
        for member in range(len(candidates)):
            if not space.columns.is_offered[task, member]:
                candidates[member, 0].score = candidates[member, 1].score = NO_SCORE
        searched = _searched(sample, nodes, search, tree, task)
        splits, branches = search.splits[first : first + 2], search.branches[first : first + 2]
        select_split(searched, search.features, candidates, tree, params, scan, splits, branches)
    else:  # a block of rows
        partition_block(sample, nodes, search, tree, task)


@inlined
def _searched(sample: Sample, nodes: Nodes, search: Search, tree: Record, index: int) -> Searched:
    n_nodes = tree.n_open // tree.n_searches
    start = hashed(tree.seed + 4, nodes.open[index]) % NOISE_POOL
    noise = search.noise[start : start + len(search.noise) - NOISE_POOL]
    slots = nodes.open_slots[index * n_nodes : (index + 1) * n_nodes]
    return Searched(nodes.histograms, slots, sample.units, noise)
