"""Where ternplug and CatBoost first choose different splits, and what each split scores.

Scores are computed here from the rows, by CatBoost's formula and with none of the learner's code.
"""

from typing import NamedTuple

import numpy as np

from ternplug.model.trees import ObliviousTree


class Fork(NamedTuple):
    """The stage at which two models part, and the score of each one's split there."""

    stage: int
    host_score: float
    our_score: float


def first_fork(host, ours, table, gradient_at, weights, l2, score_function):
    """The first differing split of two ensembles on numeric columns, or None if there is none.

    `gradient_at(stage)` is `(outputs, rows)`. A split that a model did not make scores as no split.
    """
    for stage, (host_tree, our_tree) in enumerate(zip(host.trees, ours.trees, strict=True)):
        find = _level_fork if isinstance(host_tree, ObliviousTree) else _node_fork
        if found := find(host_tree, our_tree, table):
            rows, partitions = found
            gradient = gradient_at(stage)[:, rows]
            scores = (
                _score(p[rows], gradient, weights[rows], l2, score_function) for p in partitions
            )
            return Fork(stage, *scores)
    return None


def _score(leaf_of_row, gradient, weights, l2, score_function):
    sums = np.array([np.bincount(leaf_of_row, output) for output in gradient])
    mass = np.bincount(leaf_of_row, weights)
    step = np.divide(sums, mass + l2, out=np.zeros_like(sums), where=mass > 0)
    gain = (step * sums).sum()
    return gain if score_function == "L2" else gain / np.sqrt((step**2 * mass).sum() + 1e-100)


def _rule(split):
    (condition,) = split.conditions
    return condition.column, np.float32(condition.threshold)


def _level_fork(host_tree, our_tree, table):
    """A tree drops a split that later ones make redundant, so shared splits need not lead."""
    by_rule = [{_rule(split): split for split in tree.splits} for tree in (host_tree, our_tree)]
    if by_rule[0].keys() == by_rule[1].keys():
        return None

    def partition(splits):
        leaves = np.zeros(table.n_rows, int)
        for split in splits:
            leaves = 2 * leaves + split.branches(table)
        return leaves

    trees = host_tree.splits, our_tree.splits
    n_shared = 0
    while n_shared < min(map(len, trees)) and len({_rule(s[n_shared]) for s in trees}) == 1:
        n_shared += 1
    return slice(None), [partition(splits[: n_shared + 1]) for splits in trees]


def _node_fork(host_tree, our_tree, table):
    trees = host_tree, our_tree
    queue = [(np.ones(table.n_rows, bool), *(0 if tree.splits else -1 for tree in trees))]
    for rows, *nodes in queue:
        splits = [tree.splits[n] if n >= 0 else None for tree, n in zip(trees, nodes, strict=True)]
        branches = [s.branches(table) if s else np.zeros(table.n_rows, int) for s in splits]
        if len({split and _rule(split) for split in splits}) > 1:
            return rows, branches
        for branch in (0, 1) if splits[0] else ():
            children = (tree.children[n, branch] for tree, n in zip(trees, nodes, strict=True))
            queue.append((rows & (branches[0] == branch), *children))
    return None
