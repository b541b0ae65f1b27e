"""The policy of growth: which nodes are searched, which are split, and when the tree ends.

An oblivious tree splits a whole level at once. Other trees keep a list of pending nodes. With a
limit on leaves the order matters, so they are split one at a time: the best, or else the oldest.
Without one, the newest are split in batches, which keeps few histograms alive.
"""

import numpy as np

from ternplug.arrays import Ints, Mask
from ternplug.compute.kernels import inlined, subroutine
from ternplug.tree.params import NO_LIMIT, TreeParams
from ternplug.tree.state import NONE, Grown, Nodes, Record, Sample, Search

MAX_BATCH = 64  # nodes that are split in one round

# What `split_nodes` and `open_children` return, if not 0.
NEEDS_NODES, NEEDS_SLOTS = 1, 2


@subroutine
def open_root(sample: Sample, nodes: Nodes, search: Search, tree: Record) -> None:
    for block in range(len(nodes.slices)):
        nodes.slices[block, 0, 0] = sample.starts[block]
        nodes.slices[block, 0, 1] = sample.starts[block + 1]
    tree.n_free_slots = len(nodes.free_slots) - 1
    for slot in range(1, len(nodes.free_slots)):
        nodes.free_slots[tree.n_free_slots - slot] = slot
    for feature in search.features:
        feature.next_discount = feature.discount
    root = nodes.table[0]
    root.parent, root.depth, root.n_rows, root.number = NONE, 0, sample.starts[-1], 0
    root.slot, root.subtracts_from, root.is_built, root.first_child = 0, NONE, True, NONE
    nodes.open[0], nodes.open_slots[0] = 0, 0
    tree.n_nodes = tree.n_open = tree.n_searches = tree.n_leaves = 1
    tree.n_pending = tree.n_made = tree.n_ternary = 0


@subroutine
def split_nodes(nodes: Nodes, search: Search, tree: Record, params: TreeParams) -> int:
    """After a round of searches, make splits, and list the nodes whose rows must be divided.

    The tree is finished if none are listed.
    """
    tree.n_splitting = 0
    for index in range(tree.n_open):
        number = nodes.open[index]
        node = nodes.table[number]
        node.split = 2 * (nodes.open[0] if params.is_oblivious else number)
        nodes.pending[tree.n_pending] = number
        tree.n_pending += 1

    while tree.n_pending and not tree.n_splitting:
        _drop_hopeless(nodes, search, tree, params)
        n_taken = tree.n_pending if params.is_oblivious else min(tree.n_pending, MAX_BATCH)
        if params.max_leaves < NO_LIMIT and n_taken:
            n_taken = 1
            _move_next_to_end(nodes, search, tree, params)
        tree.n_pending -= n_taken
        if tree.n_nodes + 3 * n_taken > len(nodes.table):
            return NEEDS_NODES
        for index in range(n_taken):
            number = nodes.pending[tree.n_pending + index]
            _add_children(nodes, search, tree, params, number, index == 0)
    return 0


@inlined
def _drop_hopeless(nodes: Nodes, search: Search, tree: Record, params: TreeParams) -> None:
    """Keep the pending nodes whose split gains enough, and fits in what is left of the leaves."""
    n_spare, n_kept = params.max_leaves - tree.n_leaves, 0
    for index in range(tree.n_pending):
        node = nodes.table[nodes.pending[index]]
        node.split |= n_spare == 1  # the binary one
        split = search.splits[node.split]
        pays = split.net_gain > 0 if params.is_oblivious else split.net_gain >= 0
        is_worth = split.score_gain > params.min_gain and (pays or params.gamma == 0)
        if n_spare > 0 and split.feature != NONE and is_worth:
            nodes.pending[n_kept] = nodes.pending[index]
            n_kept += 1
        else:
            _release(nodes, tree, node.slot)
    tree.n_pending = n_kept


@inlined
def _move_next_to_end(nodes: Nodes, search: Search, tree: Record, params: TreeParams) -> None:
    """The oldest node or, best first, the one that gains most for each leaf that it adds."""
    chosen, best = 0, -np.inf
    for index in range(tree.n_pending if params.is_best_first else 0):
        split = search.splits[nodes.table[nodes.pending[index]].split]
        if split.score_gain / (split.n_branches - 1) > best:
            chosen, best = index, split.score_gain / (split.n_branches - 1)
    for index in range(chosen, tree.n_pending - 1):
        nodes.pending[index], nodes.pending[index + 1] = (
            nodes.pending[index + 1],
            nodes.pending[index],
        )


@inlined
def _add_children(
    nodes: Nodes, search: Search, tree: Record, params: TreeParams, number: int, is_first: bool
) -> None:
    node = nodes.table[number]
    split = search.splits[node.split]
    if is_first or not params.is_oblivious:
        nodes.made[tree.n_made] = number
        tree.n_made += 1
        tree.n_ternary += split.n_branches == 3
        n_split = tree.n_leaves if params.is_oblivious else 1
        tree.n_leaves += n_split * (split.n_branches - 1)
        _waive_discount(search, search.features[split.feature])
    node.first_child = tree.n_nodes
    for branch in range(split.n_branches):
        child = nodes.table[tree.n_nodes]
        child.parent, child.depth, child.first_child = number, node.depth + 1, NONE
        child.number = node.number + branch * (tree.n_leaves // split.n_branches)
        tree.n_nodes += 1
    # The last level of an oblivious tree is divided too, to see whether a level was redundant.
    if params.is_oblivious or (
        node.depth + 1 < params.max_depth and tree.n_leaves < params.max_leaves
    ):
        nodes.splitting[tree.n_splitting] = number
        tree.n_splitting += 1
    else:
        _release(nodes, tree, node.slot)


@inlined
def _waive_discount(search: Search, used: Record) -> None:
    """CatBoost's `model_size_reg` counts against a statistic only until its table is first used."""
    for index in range(len(search.features) if used.next_discount != 1 else 0):
        if search.features[index].table == used.table:
            search.features[index].next_discount = 1.0


@inlined
def _release(nodes: Nodes, tree: Record, slot: int) -> None:
    nodes.free_slots[tree.n_free_slots] = slot
    tree.n_free_slots += 1


@subroutine
def open_children(nodes: Nodes, search: Search, tree: Record, params: TreeParams) -> int:
    """After a partition, open the children that have rows. The tree is finished if none is open."""
    parents = nodes.splitting[: tree.n_splitting]
    first_child = nodes.table[parents[0]].first_child
    for number in range(first_child, tree.n_nodes):
        nodes.table[number].n_rows = 0
        for block in range(len(nodes.slices)):
            start, stop = nodes.slices[block, number, 0], nodes.slices[block, number, 1]
            nodes.table[number].n_rows += np.int64(stop) - np.int64(start)
    tree.n_open = 0
    if params.is_oblivious:
        is_last, may_drop = tree.n_made == params.max_depth, params.drops_redundant_levels
        if (may_drop and _drop_redundant_level(nodes, search, tree, first_child)) or is_last:
            return 0

    for parent in parents:
        node = nodes.table[parent]
        children = range(node.first_child, node.first_child + search.splits[node.split].n_branches)
        largest = node.first_child
        for number in children:
            if nodes.table[number].n_rows > nodes.table[largest].n_rows:
                largest = number
        for number in children:
            child = nodes.table[number]
            child.is_built = number != largest
            child.slot, child.subtracts_from = node.slot, NONE
            if child.is_built and child.n_rows:
                if tree.n_free_slots == 0:
                    return NEEDS_SLOTS
                tree.n_free_slots -= 1
                child.slot, child.subtracts_from = nodes.free_slots[tree.n_free_slots], node.slot
            if child.n_rows or number == largest:
                nodes.open[tree.n_open], nodes.open_slots[tree.n_open] = number, child.slot
                tree.n_open += 1
    tree.n_searches = 1 if params.is_oblivious else tree.n_open
    return 0


@subroutine
def _drop_redundant_level(nodes: Nodes, search: Search, tree: Record, first_leaf: int) -> bool:
    """CatBoost's rule: delete the first level that parts no two leaves with rows, and stop."""
    is_filled, place = nodes.is_filled[: tree.n_leaves], 1
    for leaf in range(len(is_filled)):
        is_filled[leaf] = False
    for number in range(first_leaf, tree.n_nodes):
        is_filled[nodes.table[number].number] = nodes.table[number].n_rows > 0
    for level in range(tree.n_made):
        split = search.splits[nodes.table[nodes.made[level]].split]
        if not _parts_rows(is_filled, (place, split.n_branches), (1, 1)):
            tree.n_made -= 1
            for later in range(level, tree.n_made):
                nodes.made[later] = nodes.made[later + 1]
            _pass_gain_on(nodes, search, is_filled, split, place, nodes.made[level : tree.n_made])
            return True
        place *= split.n_branches
    return False


@subroutine
def _pass_gain_on(
    nodes: Nodes, search: Search, is_filled: Mask, dropped: Record, place: int, later: Ints
) -> None:
    """To the later levels that together do its work: those without which it would part rows."""
    n_needed = 0
    for is_counted in (False, True):
        later_place = place * dropped.n_branches
        for number in later:
            split = search.splits[nodes.table[number].split]
            if _parts_rows(is_filled, (place, dropped.n_branches), (later_place, split.n_branches)):
                split.gain += dropped.gain / n_needed if is_counted else 0.0
                n_needed += not is_counted
            later_place *= split.n_branches


@subroutine
def _parts_rows(is_filled: Mask, level: tuple[int, int], ignored: tuple[int, int]) -> bool:
    """Whether two leaves with rows differ in one level, and else at most in an `ignored` one.

    A level is the place value of its digit in a leaf's number, and its number of branches.
    """
    for leaf in range(len(is_filled)):
        for step in range(1, level[1] - leaf // level[0] % level[1] if is_filled[leaf] else 0):
            other = leaf + step * level[0] - leaf // ignored[0] % ignored[1] * ignored[0]
            for branch in range(ignored[1]):
                if is_filled[other + branch * ignored[0]]:
                    return True
    return False


@subroutine
def write_tree(
    nodes: Nodes, search: Search, tree: Record, params: TreeParams, grown: Grown
) -> None:
    """Copy the splits that were made, and number the leaves as `ternplug.model.trees` does."""
    for feature in search.features:
        feature.discount = feature.next_discount
    for index in range(tree.n_made):
        nodes.table[nodes.made[index]].number = index
    start, n_leaves = 0, int(params.is_oblivious or tree.n_made == 0)
    for index in range(tree.n_made):
        node = nodes.table[nodes.made[index]]
        grown.splits[index] = search.splits[node.split]
        split = grown.splits[index]
        feature = search.features[split.feature]
        for entry in range(feature.n_bins):
            grown.branches[start + entry] = search.branches[node.split, entry]
        # One more for unseen keys, which are routed later.
        grown.branches[start + feature.n_bins] = grown.branches[start + feature.n_bins - 1]
        split.start, start = start, start + feature.n_bins + 1
        for branch in range(0 if params.is_oblivious else 3):
            grown.children[index, branch] = 0
            if branch < split.n_branches:
                child = nodes.table[node.first_child + branch]
                is_leaf = child.first_child == NONE
                grown.children[index, branch] = ~n_leaves if is_leaf else child.number
                n_leaves += is_leaf
        n_leaves *= split.n_branches if params.is_oblivious else 1
    grown.sizes[0], grown.sizes[1], grown.sizes[2] = tree.n_made, start, n_leaves
