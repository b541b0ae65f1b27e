"""The policy of growth: which nodes are searched, which are split, and when the tree ends.

An oblivious tree splits a whole level at once. Other trees keep a list of pending nodes. With a
limit on leaves the order matters, so those are split one at a time: the best first if the tree is
grown by loss, and otherwise the oldest. Without a limit, the newest are split in batches, which
keeps few histograms alive.
"""

import numpy as np

from ternplug.arrays import Ints, Mask
from ternplug.compute.kernels import inlined, subroutine
from ternplug.compute.sizes import MAX_SPLITS_PER_ROUND
from ternplug.tree.params import NO_LIMIT, TreeParams
from ternplug.tree.state import NONE, GrownArrays, Nodes, Record, Sample, Search

# `split_nodes` and `open_children` return one of these if the workspace is too small, and else 0.
NEEDS_NODES, NEEDS_SLOTS = 1, 2


@subroutine
def open_root(sample: Sample, nodes: Nodes, search: Search, tree: Record) -> None:
    """Start a tree whose only node is the root, which is open and holds the whole sample.

    The root takes slot 0, and all other slots are freed. This also resets the counts in `tree`, and
    each feature's `next_discount`.
    """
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
    """Make the open nodes pending, now that they are searched, and split the next pending ones.

    The nodes whose rows must then be divided are listed in `nodes.splitting`, and the tree is
    finished if there are none. Return `NEEDS_NODES` if `nodes.table` is too short, and else 0.
    """
    tree.n_splitting = 0
    for index in range(tree.n_open):
        number = nodes.open[index]
        node = nodes.table[number]
        node.split = 2 * (nodes.open[0] if params.is_oblivious else number)
        nodes.pending[tree.n_pending] = number
        tree.n_pending += 1

    while tree.n_pending and not tree.n_splitting:
        _drop_unsplittable(nodes, search, tree, params)
        n_taken = (
            tree.n_pending if params.is_oblivious else min(tree.n_pending, MAX_SPLITS_PER_ROUND)
        )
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
def _drop_unsplittable(nodes: Nodes, search: Search, tree: Record, params: TreeParams) -> None:
    """Remove from `nodes.pending` the nodes that will stay leaves, and free their slots.

    A node stays pending if the tree may have another leaf, its split's score rises by more than
    `min_gain`, and the split pays gamma.
    """
    n_spare, n_kept = params.max_leaves - tree.n_leaves, 0
    for index in range(tree.n_pending):
        node = nodes.table[nodes.pending[index]]
        node.split |= n_spare == 1  # With one leaf to spare, only the binary split fits.
        split = search.splits[node.split]
        pays = split.net_gain > 0 if params.is_oblivious else split.net_gain >= 0
        gains_enough = split.score_gain > params.min_gain and (pays or params.gamma == 0)
        if n_spare > 0 and split.feature != NONE and gains_enough:
            nodes.pending[n_kept] = nodes.pending[index]
            n_kept += 1
        else:
            _release(nodes, tree, node.slot)
    tree.n_pending = n_kept


@inlined
def _move_next_to_end(nodes: Nodes, search: Search, tree: Record, params: TreeParams) -> None:
    """Move the node to split next to the end of `nodes.pending`, and keep the others in order.

    That is the oldest node or, if growth is best first, the one with the highest
    `score_gain / (n_branches - 1)`, which is its gain for each leaf that it adds.
    """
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
    """Split the node `number`: append its children to `nodes.table`, and update the counts.

    An oblivious level is recorded in `nodes.made` only once, by the node that `is_first`. The node
    joins `nodes.splitting` if its children's rows are needed, and otherwise its slot is freed.
    """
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
    """Set `next_discount` to 1 for all the features that share a table with the `used` one.

    CatBoost's `model_size_reg` counts against a statistic only until its table is first used.
    """
    for index in range(len(search.features) if used.next_discount != 1 else 0):
        if search.features[index].table == used.table:
            search.features[index].next_discount = 1.0


@inlined
def _release(nodes: Nodes, tree: Record, slot: int) -> None:
    """Put a histogram's slot back on the stack of free ones."""
    nodes.free_slots[tree.n_free_slots] = slot
    tree.n_free_slots += 1


@subroutine
def open_children(nodes: Nodes, search: Search, tree: Record, params: TreeParams) -> int:
    """After a partition, count the rows of the new children, and list them in `nodes.open`.

    Each node's largest child inherits its slot, and gets its histogram by subtraction. Any other
    child is opened only if it has rows, and takes a free slot in which to be built.

    The tree is finished if no node is opened, as after an oblivious tree's last level or a
    redundant one. Return `NEEDS_SLOTS` if the slots run out, and else 0.
    """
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
    """Delete the first redundant level from `nodes.made`, and return whether there was one.

    By CatBoost's rule, a level is redundant if no two leaves with rows differ in that level alone.
    The leaves are the nodes from `first_leaf` on, and `nodes.is_filled` is set from them.
    """
    is_filled, place = nodes.is_filled[: tree.n_leaves], 1
    for leaf in range(len(is_filled)):
        is_filled[leaf] = False
    for number in range(first_leaf, tree.n_nodes):
        is_filled[nodes.table[number].number] = nodes.table[number].n_rows > 0
    for level in range(tree.n_made):
        split = search.splits[nodes.table[nodes.made[level]].split]
        if not _separates_rows(is_filled, (place, split.n_branches), (1, 1)):
            tree.n_made -= 1
            for later in range(level, tree.n_made):
                nodes.made[later] = nodes.made[later + 1]
            _redistribute_gain(
                nodes, search, is_filled, split, place, nodes.made[level : tree.n_made]
            )
            return True
        place *= split.n_branches
    return False


@subroutine
def _redistribute_gain(
    nodes: Nodes, search: Search, is_filled: Mask, dropped: Record, place: int, later: Ints
) -> None:
    """Share a `dropped` level's gain equally among the `later` levels that do its work.

    Those are the levels without which it would separate rows. `place` is its place value in a
    leaf's number, and `later` holds one node of each level below it.
    """
    n_needed = 0
    # The first pass counts those levels, and the second adds to their gains.
    for is_counted in (False, True):
        later_place = place * dropped.n_branches
        for number in later:
            split = search.splits[nodes.table[number].split]
            if _separates_rows(
                is_filled, (place, dropped.n_branches), (later_place, split.n_branches)
            ):
                split.gain += dropped.gain / n_needed if is_counted else 0.0
                n_needed += not is_counted
            later_place *= split.n_branches


@subroutine
def _separates_rows(is_filled: Mask, level: tuple[int, int], ignored: tuple[int, int]) -> bool:
    """Return whether two leaves with rows differ in `level`, and otherwise at most in `ignored`.

    A level is given as the place value of its digit in a leaf's number, and its number of branches.
    `(1, 1)` ignores nothing. `is_filled (leaves,)` marks the leaves that have rows.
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
    nodes: Nodes, search: Search, tree: Record, params: TreeParams, grown: GrownArrays
) -> None:
    """Copy the splits that were made into `grown`, numbered as in `ternplug.model.trees`.

    `grown.branches` gets the branch of each bin for one split after another, each with one more
    entry for unseen keys. A ternary root on 4 bins, whose middle child is split on 3 bins, gives:

        split   start   branches      children
        0       0       0 1 1 2 2     ~0   1  ~1
        1       5       0 0 1 1       ~2  ~3   0

    An oblivious tree has no `children`. The discounts that the tree waived become permanent.
    """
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
        # Unseen keys follow the last bin, until `ternplug.tree.unseen` chooses their branch.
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
